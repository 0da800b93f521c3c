#include "targets/cuda/api.h"

#include "lib/support/error.h"

namespace kiln::cuda {
namespace {

std::string describe_result(const Api& driver, Result result) {
  const char* name = nullptr;
  const char* text = nullptr;
  if (driver.error_name(result, &name) != 0 || driver.error_text(result, &text) != 0) {
    return fmt::format("error {}", result);
  }
  return fmt::format("{} ({})", text, name);
}

Api initialized_api() {
  const Api driver;
  if (const Result result = driver.init(0)) {
    fail(ErrorCode::Unavailable, "the CUDA driver does not start: {}",
         describe_result(driver, result));
  }
  return driver;
}

}  // namespace

const Api& api() {
  static const Api driver = initialized_api();
  return driver;
}

void check(Result result, std::string_view action) {
  if (result != 0) {
    fail(ErrorCode::Device, "CUDA could not {}: {}", action, describe_result(api(), result));
  }
}

ContextScope::ContextScope(Context context) {
  Context current = nullptr;
  check(api().current_context(&current), "get the current context");
  if (current == context) return;
  check(api().push_context(context), "enter the device's context");
  pushed_ = true;
}

ContextScope::~ContextScope() {
  Context context = nullptr;
  if (pushed_) api().pop_context(&context);
}

}  // namespace kiln::cuda
