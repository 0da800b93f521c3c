#include "tools/opencl/device.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <vector>

#include <CL/cl_ext.h>
#include <dlfcn.h>

namespace kiln::opencl {
namespace {

template <typename T>
T query(cl_device_id device, cl_device_info what) {
  T value{};
  check(clGetDeviceInfo(device, what, sizeof value, &value, nullptr), "clGetDeviceInfo");
  return value;
}

std::string text_of(cl_device_id device, cl_device_info what) {
  return query_text("clGetDeviceInfo", clGetDeviceInfo, device, what);
}

// A block's threads all lie along the first dimension.
std::size_t max_threads_per_block(cl_device_id device) {
  std::vector<std::size_t> sizes(query<cl_uint>(device, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS));
  check(clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizes.size() * sizeof(std::size_t),
                        sizes.data(), nullptr),
        "clGetDeviceInfo");
  return std::min(sizes.at(0), query<std::size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE));
}

bool has_float_property(cl_device_id device, cl_device_fp_config property) {
  return (query<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) & property) != 0;
}

std::string build_options_for(cl_device_id device) {
  std::string options = "-cl-std=CL1.2 -w";
  if (has_float_property(device, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT)) {
    options += " -cl-fp32-correctly-rounded-divide-sqrt";
  }
  return options;
}

// The loader that the process took first serves all, and that of DPC++ knows only its own drivers.
std::string file_of_loader() {
  Dl_info info{};
  return dladdr(reinterpret_cast<void*>(&clGetPlatformIDs), &info) != 0 ? info.dli_fname
                                                                        : "unknown";
}

std::vector<cl_platform_id> platforms() {
  cl_uint count = 0;
  const cl_int status = clGetPlatformIDs(0, nullptr, &count);
  if (status != CL_PLATFORM_NOT_FOUND_KHR) check(status, "clGetPlatformIDs");
  if (count == 0) {
    throw std::runtime_error("OpenCL finds no platform (its loader is " + file_of_loader() +
                             "); install a driver, such as PoCL, or set OCL_ICD_VENDORS to a "
                             "folder with its .icd file, such as /etc/OpenCL/vendors");
  }
  std::vector<cl_platform_id> ids(count);
  check(clGetPlatformIDs(count, ids.data(), nullptr), "clGetPlatformIDs");
  return ids;
}

// A platform that fails has no devices, so that it does not hide those of the others.
std::vector<cl_device_id> devices_of(cl_platform_id platform) {
  cl_uint count = 0;
  if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<cl_device_id> ids(count);
  if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, ids.data(), nullptr) != CL_SUCCESS) {
    return {};
  }
  return ids;
}

std::deque<Device> find_devices() {
  std::deque<Device> found;
  for (cl_platform_id platform : platforms()) {
    for (cl_device_id id : devices_of(platform)) found.emplace_back(platform, id);
  }
  return found;
}

}  // namespace

Device::Device(cl_platform_id platform, cl_device_id id)
    : id_(id),
      name_(text_of(id, CL_DEVICE_NAME)),
      build_options_(build_options_for(id)),
      compiler_(query_text("clGetPlatformInfo", clGetPlatformInfo, platform, CL_PLATFORM_VERSION) +
                "; " + text_of(id, CL_DRIVER_VERSION) + "; " + name_ + "; " + build_options_) {}

void Device::describe(KilnDeviceDescription& description) const {
  if (query<cl_uint>(id_, CL_DEVICE_ADDRESS_BITS) != 64 ||
      query<cl_bool>(id_, CL_DEVICE_ENDIAN_LITTLE) == CL_FALSE) {
    throw std::runtime_error(name_ + " is not a 64-bit little-endian device");
  }
  static constexpr std::array kFeatures = {"f16", "fma"};
  description.name = name_.c_str();
  description.compiler = compiler_.c_str();
  description.features = kFeatures.data();
  description.feature_count = has_float_property(id_, CL_FP_FMA) ? 2 : 1;
  description.multiprocessors = query<cl_int>(id_, CL_DEVICE_MAX_COMPUTE_UNITS);
  description.max_threads_per_block = static_cast<std::int32_t>(max_threads_per_block(id_));
  description.shared_memory_per_block = query<cl_long>(id_, CL_DEVICE_LOCAL_MEM_SIZE);
  description.l2_cache = query<cl_long>(id_, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE);
}

cl_context Device::context() {
  const std::scoped_lock lock(context_mutex_);
  if (!context_) {
    context_.reset(create("clCreateContext", clCreateContext, nullptr, 1, &id_, nullptr, nullptr));
  }
  return context_.get();
}

cl_command_queue Device::create_stream() {
  const Queue created = create_queue();
  const std::scoped_lock lock(queues_mutex_);
  queues_.emplace(created.get(), created);
  return created.get();
}

void Device::destroy_stream(void* stream) {
  // `synchronize` will no longer know of its work.
  clFinish(static_cast<cl_command_queue>(stream));
  const std::scoped_lock lock(queues_mutex_);
  queues_.erase(stream);
}

cl_command_queue Device::queue(void* stream) {
  const std::scoped_lock lock(queues_mutex_);
  if (const auto found = queues_.find(stream); found != queues_.end()) return found->second.get();
  if (stream != nullptr) throw std::runtime_error("the stream is not one of this device's");
  return queues_.emplace(nullptr, create_queue()).first->second.get();
}

void Device::synchronize() {
  std::unique_lock lock(queues_mutex_);
  const std::map<void*, Queue> queues = queues_;
  lock.unlock();  // Other threads may launch while this one waits.
  for (const auto& [stream, waited] : queues) check(clFinish(waited.get()), "clFinish");
}

Device::Queue Device::create_queue() {
  return {create("clCreateCommandQueue", clCreateCommandQueue, context(), id_, 0),
          clReleaseCommandQueue};
}

// Never destroyed, since the driver may be gone by then.
std::deque<Device>& devices() {
  static auto* const instance = new std::deque<Device>(find_devices());
  return *instance;
}

}  // namespace kiln::opencl
