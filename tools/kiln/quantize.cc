#include "lib/support/error.h"
#include "tools/kiln/commands.h"
#include "tools/kiln/print.h"
#include "tools/kiln/resolve.h"

namespace kiln::cli {

ExitStatus quantize_command(const QuantizeFileOptions& options) {
  require(options.output.ends_with(".safetensors"),
          "the output is '{}', but the name of a weights file must end in .safetensors",
          options.output);
  check_output(options.output);

  io::Tensor matrix = read_float_tensor("the matrix", options.matrix);
  require(matrix.shape().size() == 2, "the matrix '{}' has the shape {}, but must have two axes",
          options.matrix, io::format_shape(matrix.shape()));
  if (options.transpose) matrix = matrix.transposed();
  const Weights weights = Weights::quantize(matrix.bytes().data(), matrix.dtype(),
                                            matrix.shape()[0], matrix.shape()[1], options.format);
  weights.save(options.output);

  const WeightType& type = weights.type();
  fmt::print("{}: {}, {} scales, {:.2f} bits per weight\n", options.output, describe(type),
             to_string(type.format.scale_dtype),
             8 * static_cast<double>(type.bytes()) / static_cast<double>(type.n * type.k));
  return ExitStatus::Success;
}

}  // namespace kiln::cli
