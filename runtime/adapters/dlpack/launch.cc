#include <algorithm>
#include <array>

#include "kiln/dlpack.h"

#include "lib/ir/ir.h"
#include "lib/support/error.h"
#include "runtime/adapters/dlpack/tensors.h"

namespace kiln::dlpack {
namespace {

// Launches by name for a typed struct such as `KilnGemvArgs`, in which an absent tensor is null.
void launch_given(const OpKernel& kernel, std::initializer_list<KilnOperand> numbers,
                  std::initializer_list<KilnOperand> tensors, KilnArgs args) {
  std::array<KilnOperand, ir::kMaxParameters> operands;
  const auto is_given = [](const KilnOperand& each) { return each.tensor != nullptr; };
  auto* const end =
      std::ranges::copy(numbers, std::ranges::copy_if(tensors, operands.data(), is_given).out).out;
  args.operands = operands.data();
  args.operand_count = end - operands.data();
  launch(kernel, args);
}

template <typename Args>
KilnArgs common_part(const Args& args, std::string_view defaults) {
  require(args.size == sizeof args, "args must start from {}(), which has the defaults", defaults);
  non_null("x", args.x);  // Without it there might be no rows, and so a launch that does nothing.
  return {sizeof(KilnArgs),     nullptr, 0,           args.parameters,
          args.parameter_count, nullptr, args.stream, args.overlap};
}

}  // namespace

Weights quantize(const DLTensor& matrix, const QuantizeOptions& options) {
  require(matrix.ndim == 2 && matrix.shape != nullptr,
          "the matrix has {} dimensions, but must have 2", matrix.ndim);
  const DType dtype = from_dlpack(matrix.dtype);
  const std::int64_t k = matrix.shape[1];
  const auto [data, n, stride] = Tensors({kDLCPU, 0}).matrix("the matrix", matrix, dtype, k);
  require(n == 0 || stride == k, "the matrix has gaps between its rows; pass a contiguous copy");
  return Weights::quantize(data, dtype, n, k, options);
}

void launch(const OpKernel& kernel, const KilnArgs& args) {
  require(args.size == sizeof args, "args must start from kiln_args(), which has the defaults");
  require(args.parameters != nullptr || args.parameter_count == 0,
          "parameters is null, but parameter_count is {}", args.parameter_count);
  require(args.operand_count <= ir::kMaxParameters, "{} operands are more than any operation has",
          args.operand_count);
  const Tensors tensors(to_dlpack(kernel.device()));
  std::array<NamedArgument, ir::kMaxParameters> named;
  std::optional<std::int64_t> rows;
  for (std::size_t i = 0; i < args.operand_count; ++i) {
    const auto& [name, tensor, number] = non_null("operands", args.operands)[i];
    named[i] = {non_null("an operand's name", name), static_cast<float>(number)};
    if (tensor == nullptr) continue;
    named[i].value = TensorArgument{};
    const auto info = std::ranges::find(kernel.operands(), named[i].name, &OperandInfo::name);
    if (info == kernel.operands().end() || info->kind == OperandKind::Number)
      continue;  // The launch refuses it.
    require(info->present, "{0} is given, but the kernel was compiled without {0}", info->name);
    const bool each_row = info->rows == kEachRow;
    const Matrix matrix =
        tensors.matrix(info->name, *tensor, info->dtype, info->cols, each_row ? rows : info->rows);
    if (each_row) rows = matrix.rows;
    named[i].value = TensorArgument{matrix.data, matrix.stride};
  }
  LaunchOptions options{args.stream, args.overlap != 0};
  if (const DLTensor* const workspace = args.workspace) {
    require(workspace->ndim == 1 && workspace->shape != nullptr,
            "the workspace must have one dimension");
    options.workspace =
        tensors.matrix("the workspace", *workspace, DType::U8, workspace->shape[0]).data;
    options.workspace_size = std::max<std::int64_t>(workspace->shape[0], 0);
  }
  kernel.launch(rows.value_or(1), std::span(named).first(args.operand_count),
                {args.parameters, args.parameter_count}, options);
}

void launch(const GemvKernel& kernel, const KilnGemvArgs& args) {
  const KilnArgs common = common_part(args, "kiln_gemv_args");
  launch_given(kernel, {{"alpha", nullptr, args.alpha}, {"epsilon", nullptr, args.epsilon}},
               {{"x", args.x, 0},
                {"y", args.y, 0},
                {"weights", args.weights, 0},
                {"bias", args.bias, 0},
                {"residual", args.residual, 0},
                {"x_scale", args.x_scale, 0},
                {"x_residual", args.x_residual, 0},
                {"x_sum", args.x_sum, 0}},
               common);
}

void launch(const ActivationKernel& kernel, const KilnActivationArgs& args) {
  const KilnArgs common = common_part(args, "kiln_activation_args");
  launch_given(kernel, {{"multiplier", nullptr, args.multiplier}},
               {{"x", args.x, 0},
                {"y", args.y, 0},
                {"bias", args.bias, 0},
                {"dequant_scales", args.dequant_scales, 0},
                {"shift", args.shift, 0},
                {"smooth", args.smooth, 0},
                {"scales", args.scales, 0}},
               common);
}

void launch(const DequantizeKernel& kernel, const DLTensor& weights, const DLTensor& matrix,
            const LaunchOptions& options) {
  launch_given(
      kernel, {}, {{"matrix", &matrix, 0}, {"weights", &weights, 0}},
      {sizeof(KilnArgs), nullptr, 0, nullptr, 0, nullptr, options.stream, options.overlap});
}

}  // namespace kiln::dlpack
