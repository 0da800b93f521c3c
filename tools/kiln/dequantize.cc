#include "lib/io/tensor_file.h"
#include "tools/kiln/commands.h"
#include "tools/kiln/resolve.h"

namespace kiln::cli {

ExitStatus dequantize_command(const DequantizeOptions& options) {
  check_tensor_output(options.output);
  const Weights weights = Weights::load(options.weights);
  const std::vector<float> matrix = weights.dequantize();
  io::write_tensor(options.output, io::Tensor(DType::F32, {weights.type().n, weights.type().k},
                                              std::as_bytes(std::span(matrix)), nullptr));
  return ExitStatus::Success;
}

}  // namespace kiln::cli
