#pragma once

// Tensors on their way to a device and back.

#include <optional>
#include <utility>
#include <vector>

#include "kiln/device.h"

#include "lib/io/tensor.h"

namespace kiln::cli {

/// Holds the inputs of a launch on a device.
class StagedInputs {
 public:
  explicit StagedInputs(Device device) : device_(std::move(device)) {}

  /// The address of a copy of `tensor`, or null if there is none.
  const void* add(const std::optional<io::Tensor>& tensor);

 private:
  Device device_;
  std::vector<Buffer> buffers_;
};

/// Room on a device for a result, which may be empty.
class StagedOutput {
 public:
  StagedOutput(const Device& device, DType dtype, io::Shape shape);

  void* data() const { return buffer_ ? buffer_->data() : nullptr; }
  /// Waits for the launch that writes it.
  io::Tensor read() const;

 private:
  DType dtype_;
  io::Shape shape_;
  std::optional<Buffer> buffer_;
};

}  // namespace kiln::cli
