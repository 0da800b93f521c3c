#pragma once

// Kiln for C, and for every language that calls C. Each function does what its namesake in the C++
// headers does. Tensors are DLPack's.
//
// Versions. The binary interface only grows: later versions add functions, and fields at the end
// of a struct. So start each struct from its function of defaults, which records its size.
//
// Errors. A function that can fail returns a status, and then leaves its results untouched. No
// exception leaves any function.
//
// Ownership. Each handle is released once; releasing NULL does nothing. A handle keeps alive what
// it was made from, so they may be released in any order. Any thread may use a handle, several at
// once.

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#include "kiln/export.h"

// NOLINTBEGIN(modernize-use-using, modernize-use-nullptr, readability-identifier-naming): this is
// C.
#ifdef __cplusplus
extern "C" {
#endif

#define KILN_C_API_VERSION 2

/// The `KILN_C_API_VERSION` of the library, which serves programs of that version and earlier ones.
KILN_API int32_t kiln_api_version(void);

typedef int32_t KilnStatus;
enum {
  KILN_OK = 0,
  KILN_INVALID_ARGUMENT = 1,
  KILN_UNSUPPORTED = 2,
  KILN_UNAVAILABLE = 3,
  KILN_COMPILATION_ERROR = 4,
  KILN_DEVICE_ERROR = 5,
  KILN_IO_ERROR = 6,
  KILN_INTERNAL_ERROR = 7,
  KILN_OUT_OF_MEMORY = 8  ///< Of the host.
};

/// The message of this thread's last failure, or "". It lasts until the next one.
KILN_API const char* kiln_last_error(void);

// Devices, and memory for callers without an allocator of their own.

typedef struct KilnDevice KilnDevice;
typedef struct KilnBuffer KilnBuffer;

/// `name` is such as "auto", "cpu" or "cuda:0". `threads` is for a CPU, and 0 for all.
KILN_API KilnStatus kiln_device_open(const char* name, int32_t threads, KilnDevice** device);
/// The name lasts as long as the handle. Either result may be NULL, if it is not wanted.
KILN_API KilnStatus kiln_device_describe(const KilnDevice* device, const char** name,
                                         DLDevice* place);
KILN_API KilnStatus kiln_device_synchronize(const KilnDevice* device, void* stream);
KILN_API void kiln_device_release(KilnDevice* device);

/// `data` receives the address on the device.
KILN_API KilnStatus kiln_buffer_allocate(const KilnDevice* device, size_t size, KilnBuffer** buffer,
                                         void** data);
KILN_API KilnStatus kiln_buffer_write(const KilnBuffer* buffer, size_t offset, const void* source,
                                      size_t size);
KILN_API KilnStatus kiln_buffer_read(const KilnBuffer* buffer, size_t offset, void* destination,
                                     size_t size);
KILN_API void kiln_buffer_release(KilnBuffer* buffer);

// Quantised matrices in host memory, and the checkpoints that hold them.

typedef struct KilnWeights KilnWeights;
typedef struct KilnCheckpoint KilnCheckpoint;

typedef struct {
  size_t size;
  int32_t bits;
  int32_t zero_point;
  int64_t group;  ///< 0 for one scale in each output channel.
} KilnQuantizeOptions;

static inline KilnQuantizeOptions kiln_quantize_options(void) {
  const KilnQuantizeOptions defaults = {sizeof defaults, 4, 0, 128};
  return defaults;
}

/// `matrix` is a dense `[n, k]` in host memory. Here and below, NULL options are the defaults.
KILN_API KilnStatus kiln_weights_quantize(const DLTensor* matrix,
                                          const KilnQuantizeOptions* options,
                                          KilnWeights** weights);
KILN_API KilnStatus kiln_weights_load(const char* file, KilnWeights** weights);
KILN_API KilnStatus kiln_weights_save(const KilnWeights* weights, const char* file);
KILN_API KilnStatus kiln_weights_shape(const KilnWeights* weights, int64_t* n, int64_t* k);
KILN_API KilnStatus kiln_weights_concat_outputs(const KilnWeights* const* parts, size_t count,
                                                KilnWeights** weights);
KILN_API void kiln_weights_release(KilnWeights* weights);

KILN_API KilnStatus kiln_checkpoint_open(const char* path, KilnCheckpoint** checkpoint);
/// The names of its quantised layers, which last as long as the handle.
KILN_API KilnStatus kiln_checkpoint_layers(const KilnCheckpoint* checkpoint,
                                           const char* const** names, size_t* count);
KILN_API KilnStatus kiln_checkpoint_weights(const KilnCheckpoint* checkpoint, const char* name,
                                            KilnWeights** weights);
KILN_API void kiln_checkpoint_release(KilnCheckpoint* checkpoint);

// Kernels. A formula is the name of a built-in activation, or an expression without parameters.
// The tensors of a launch are on the kernel's device. An optional one is NULL if it is absent. The
// elements of a row are adjacent, and all dimensions but the last count as rows.

typedef struct KilnGemv KilnGemv;
typedef struct KilnDequantize KilnDequantize;
typedef struct KilnActivation KilnActivation;

typedef struct {
  size_t size;
  int64_t max_rows;
  int32_t overlap;
  int32_t allow_compiling;
  const char* bundle_file;  ///< Or NULL.
  const char* tuning_file;  ///< Or NULL.
  // From version 2 on. Each may be NULL.
  const char* tuning_json;  ///< The text of a tuning table, in place of its file.
  const char* family;       ///< Such as "portable".
  const char* choices;      ///< A JSON object of integers.
} KilnCompileOptions;

static inline KilnCompileOptions kiln_compile_options(void) {
  const KilnCompileOptions defaults = {
      sizeof defaults, INT32_MAX, 0, 1, NULL, NULL, NULL, NULL, NULL};
  return defaults;
}

typedef struct {
  size_t size;
  DLDataType dtype;
  DLDataType output_dtype;  ///< With 0 bits, the same as `dtype`.
  const char* activation;   ///< Or NULL.
  int32_t bias;
  int32_t residual;
  int32_t x_scale;
  int32_t rms_norm;
  int32_t x_residual;
  int32_t int8_activations;
} KilnGemvOperation;

static inline KilnGemvOperation kiln_gemv_operation(void) {
  const KilnGemvOperation defaults = {
      sizeof defaults, {kDLFloat, 16, 1}, {0, 0, 0}, NULL, 0, 0, 0, 0, 0, 0};
  return defaults;
}

typedef struct {
  size_t size;
  const DLTensor* x;
  const DLTensor* weights;  ///< The packed bytes.
  const DLTensor* y;
  const DLTensor* bias;
  const DLTensor* residual;
  const DLTensor* x_scale;
  const DLTensor* x_residual;
  const DLTensor* x_sum;
  float alpha;
  float epsilon;
  const float* parameters;  ///< Of the activation, in host memory; NULL for their defaults.
  size_t parameter_count;
  void* stream;
  /// It is so wide that the struct ends in no padding, which a later field could hide in.
  int64_t overlap;
} KilnGemvArgs;

static inline KilnGemvArgs kiln_gemv_args(void) {
  const KilnGemvArgs defaults = {sizeof defaults, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1,
                                 1e-6F,           NULL, 0,    NULL, 0};
  return defaults;
}

/// The kernel serves all weights of the shape and format of `like`.
KILN_API KilnStatus kiln_gemv_create(const KilnDevice* device, const KilnWeights* like,
                                     const KilnGemvOperation* operation,
                                     const KilnCompileOptions* options, KilnGemv** gemv);
KILN_API KilnStatus kiln_gemv_packed_size(const KilnGemv* gemv, size_t* size);
/// Fills host memory, which the caller copies to the device.
KILN_API KilnStatus kiln_gemv_pack(const KilnGemv* gemv, const KilnWeights* weights, void* packed,
                                   size_t size);
KILN_API KilnStatus kiln_gemv_launch(const KilnGemv* gemv, const KilnGemvArgs* args);
KILN_API void kiln_gemv_release(KilnGemv* gemv);

/// Writes the `[n, k]` matrix that the packed weights of `gemv` stand for.
KILN_API KilnStatus kiln_dequantize_create(const KilnGemv* gemv, DLDataType dtype,
                                           KilnDequantize** dequantize);
KILN_API KilnStatus kiln_dequantize_launch(const KilnDequantize* dequantize,
                                           const DLTensor* weights, const DLTensor* matrix,
                                           void* stream);
KILN_API void kiln_dequantize_release(KilnDequantize* dequantize);

typedef struct {
  size_t size;
  const char* formula;
  int64_t cols;
  DLDataType dtype;
  DLDataType quantized_dtype;  ///< int8 or float8_e4m3fn; with 0 bits, y is not quantised.
  /// The outputs that share a dynamic scale: 0 for a static scale, -1 for a whole row.
  int64_t scale_group;
  int32_t bias;
  int32_t dequant_scales;
  int32_t shift;
  int32_t smooth;
} KilnActivationOperation;

static inline KilnActivationOperation kiln_activation_operation(void) {
  const KilnActivationOperation defaults = {
      sizeof defaults, "gelu", 0, {kDLFloat, 16, 1}, {0, 0, 0}, 0, 0, 0, 0, 0};
  return defaults;
}

typedef struct {
  size_t size;
  const DLTensor* x;
  const DLTensor* y;
  const DLTensor* bias;
  const DLTensor* dequant_scales;
  const DLTensor* shift;
  const DLTensor* smooth;
  const DLTensor* scales;  ///< Receives the dynamic scales: `[rows, groups]` of f32.
  float multiplier;        ///< The static scale.
  int32_t overlap;
  const float* parameters;
  size_t parameter_count;
  void* stream;
} KilnActivationArgs;

static inline KilnActivationArgs kiln_activation_args(void) {
  const KilnActivationArgs defaults = {
      sizeof defaults, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1, 0, NULL, 0, NULL};
  return defaults;
}

KILN_API KilnStatus kiln_activation_create(const KilnDevice* device,
                                           const KilnActivationOperation* operation,
                                           const KilnCompileOptions* options,
                                           KilnActivation** activation);
KILN_API KilnStatus kiln_activation_launch(const KilnActivation* activation,
                                           const KilnActivationArgs* args);
KILN_API void kiln_activation_release(KilnActivation* activation);

// From version 2 on: any operation, by names. An `operation` is JSON, as in kiln/by_name.h. A
// `target` is a spec such as "h100", or a target's JSON.

typedef struct KilnKernel KilnKernel;
/// JSON, and for some functions bytes as well.
typedef struct KilnResult KilnResult;

/// What it gives lasts as long as the handle. Any of the three may be NULL, if it is not wanted.
KILN_API KilnStatus kiln_result_read(const KilnResult* result, const char** json,
                                     const void** bytes, size_t* size);
KILN_API void kiln_result_release(KilnResult* result);

KILN_API KilnStatus kiln_device_target(const KilnDevice* device, KilnResult** target);
/// The value of an operation's "weights".
KILN_API KilnStatus kiln_weights_type(const KilnWeights* weights, KilnResult** type);
/// The keys of a GGUF file, or the config.json of a directory.
KILN_API KilnStatus kiln_checkpoint_metadata(const KilnCheckpoint* checkpoint,
                                             KilnResult** metadata);
/// A list of all entries, plain ones too, each with its "name", "format", "shape", "dtype",
/// "weights" and "reason". Just one of the last three is not null.
KILN_API KilnStatus kiln_checkpoint_entries(const KilnCheckpoint* checkpoint, KilnResult** entries);
/// A plain tensor's bytes, and an object with its "dtype" and "shape".
KILN_API KilnStatus kiln_checkpoint_tensor(const KilnCheckpoint* checkpoint, const char* name,
                                           KilnResult** tensor);
KILN_API KilnStatus kiln_operands(const char* operation, KilnResult** operands);

/// One of a launch's tensors, or with a NULL tensor one of its numbers.
typedef struct {
  const char* name;
  const DLTensor* tensor;
  double number;
} KilnOperand;

typedef struct {
  size_t size;
  const KilnOperand* operands;
  size_t operand_count;
  const float* parameters;
  size_t parameter_count;
  const DLTensor* workspace;  ///< Bytes, for a kernel that needs any.
  void* stream;
  int64_t overlap;
} KilnArgs;

static inline KilnArgs kiln_args(void) {
  const KilnArgs defaults = {sizeof defaults, NULL, 0, NULL, 0, NULL, NULL, 0};
  return defaults;
}

KILN_API KilnStatus kiln_kernel_create(const KilnDevice* device, const char* operation,
                                       const KilnCompileOptions* options, KilnKernel** kernel);
/// The result's bytes are the packed weights.
KILN_API KilnStatus kiln_kernel_pack(const KilnKernel* kernel, const KilnWeights* weights,
                                     KilnResult** packed);
KILN_API KilnStatus kiln_kernel_workspace_size(const KilnKernel* kernel, int64_t rows,
                                               size_t* size);
KILN_API KilnStatus kiln_kernel_launch(const KilnKernel* kernel, const KilnArgs* args);
KILN_API void kiln_kernel_release(KilnKernel* kernel);

/// An object with the "family" that would serve, or else null and a "reason".
KILN_API KilnStatus kiln_supports(const char* operation, const char* target,
                                  const KilnCompileOptions* options, KilnResult** support);
KILN_API KilnStatus kiln_schedule(const char* operation, const char* target,
                                  const KilnCompileOptions* options, KilnResult** schedules);
/// The result's bytes are the binary, and its JSON is that of `kiln compile --json`.
KILN_API KilnStatus kiln_compile(const char* operation, const char* target,
                                 const KilnCompileOptions* options, KilnResult** binary);
/// The weights as that binary expects them.
KILN_API KilnStatus kiln_pack(const KilnWeights* weights, const char* operation, const char* target,
                              const KilnCompileOptions* options, KilnResult** packed);
KILN_API KilnStatus kiln_compile_bundle(const char* const* operations, size_t count,
                                        const char* target, const KilnCompileOptions* options,
                                        const char* file);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-use-using, modernize-use-nullptr, readability-identifier-naming)
