#include <cmath>
#include <limits>
#include <string_view>

#include <fmt/format.h>

#include "kiln/paddle.h"

#include "lib/support/error.h"
#include "lib/support/floats.h"
#include "lib/support/text.h"

namespace kiln::paddle {
namespace {

Formula formula_of(const FusedBiasActOptions& options) {
  const std::string method = lower_case(options.act_method);
  require(method == "swiglu" || method == "geglu" || method == "gelu" || method == "relu",
          "act_method is '{}', but must be swiglu, geglu, gelu or relu", options.act_method);
  return Formula::named(method == "gelu" && options.use_fast_math ? "gelu_tanh" : method);
}

std::string compute_dtype_name(DType dtype) {
  switch (dtype) {
    case DType::F32: return "fp32";
    case DType::F16: return "fp16";
    case DType::BF16: return "bf16";
    default:
      fail(ErrorCode::InvalidArgument, "the compute dtype is {}, but must be f32, f16 or bf16",
           to_string(dtype));
  }
}

// Nothing for "default".
std::optional<DType> parse_compute_dtype(const std::string& name) {
  for (const DType dtype : {DType::F32, DType::F16, DType::BF16}) {
    if (name == compute_dtype_name(dtype)) return dtype;
  }
  require(name == "default", "compute_dtype is '{}', but must be default, fp32, fp16 or bf16",
          name);
  return std::nullopt;
}

DType dtype_of(const FusedBiasActOptions& options) {
  const std::optional<DType> named = parse_compute_dtype(options.compute_dtype);
  const DType x = options.x_dtype;
  if (x == DType::I32) {
    require(named.has_value(), "x is i32, so compute_dtype must be fp32, fp16 or bf16");
    require(options.dequant_scales, "x is i32, which needs dequant_scales");
    return *named;
  }
  require(is_float(x), "x is {}, but must be f32, f16, bf16 or i32", to_string(x));
  require(named.value_or(x) == x, "compute_dtype is '{}', but x is {}", options.compute_dtype,
          to_string(x));
  require(!options.dequant_scales, "x is {}, but dequant_scales go only with i32", to_string(x));
  return x;
}

DType quantized_dtype(const FusedBiasActOptions& options) {
  const float low = options.quant_min_bound;
  const float high = options.quant_max_bound;
  require(high > 0,
          "quant_scale is positive, but quant_max_bound is {}, which leaves no range for the "
          "output; the usual bounds are -127 and 127, or -448 and 448",
          high);
  require(low < high, "quant_min_bound is {}, but must be below quant_max_bound, {}", low, high);
  if (high == kLargestE4M3 && options.x_dtype != DType::I32) {
    require(low >= -kLargestE4M3, "quant_min_bound is {}, but fp8 ends at -448", low);
    require(!options.shift, "shift and smooth do not go with the fp8 output of a bound of 448");
    return DType::F8E4M3;
  }
  require(low >= -128 && high <= 127 && low == std::trunc(low) && high == std::trunc(high),
          "quant_min_bound and quant_max_bound are {} and {}, but those of int8 must be integers "
          "from -128 to 127; fp8 needs a floating-point x and a quant_max_bound of 448",
          low, high);
  return DType::I8;
}

QuantizationArgs quantization_args(const FusedBiasActOptions& options) {
  const float multiplier = options.quant_max_bound * options.quant_scale;
  require(std::isfinite(multiplier), "quant_scale is {}, which overflows f32 times the bound of {}",
          options.quant_scale, options.quant_max_bound);
  return {.multiplier = multiplier,
          .min_bound = options.quant_min_bound,
          .max_bound = options.quant_max_bound};
}

std::int64_t rows_of(const TensorView& x, const Activation& op) {
  require(x.dtype == op.x_dtype(), "x is {}, but the options ask for {}", to_string(x.dtype),
          to_string(op.x_dtype()));
  require(x.shape.size() >= 2 && x.shape.back() == op.cols,
          "x has the shape [{}], but needs at least two axes, the last of {} columns",
          fmt::join(x.shape, ", "), op.cols);
  std::int64_t rows = 1;
  for (const std::int64_t extent : x.shape.first(x.shape.size() - 1)) {
    require(
        extent == 0 || (extent > 0 && rows <= std::numeric_limits<std::int64_t>::max() / extent),
        "x has the shape [{}], which is negative or too large", fmt::join(x.shape, ", "));
    rows *= extent;
  }
  return rows;
}

const void* vector_data(std::string_view name, const std::optional<TensorView>& vector, bool wanted,
                        DType dtype, std::int64_t length) {
  require(wanted || !vector, "{} is given, but the options leave it out", name);
  if (!wanted) return nullptr;
  require(vector.has_value(), "{} is missing, but the options ask for it", name);
  require(vector->dtype == dtype, "{} is {}, but must be {}", name, to_string(vector->dtype),
          to_string(dtype));
  require(vector->shape.size() == 1 && vector->shape.front() == length,
          "{} has the shape [{}], but must be [{}]", name, fmt::join(vector->shape, ", "), length);
  return vector->data;
}

bool is_fp8(const QuantConfig& config) { return config.name.find("fp8") != std::string::npos; }

std::string paddle_method(std::string_view name) {
  const std::string method = lower_case(name);
  return method == "silu" ? "swiglu" : method;
}

// Throws unless `inputs` are just those that `mapping` describes.
ActivationArgs to_arguments(const Mapping& mapping, const Inputs& inputs, void* out) {
  const Activation& op = mapping.op;
  const std::int64_t outputs = op.output_cols();
  ActivationArgs args{.rows = rows_of(inputs.x, op),
                      .x = inputs.x.data,
                      .y = out,
                      .quantization = mapping.quantization};
  args.dequant_scales = static_cast<const float*>(
      vector_data("dequant_scales", inputs.dequant_scales, op.dequant_scales, DType::F32, op.cols));
  args.shift = vector_data("shift", inputs.shift, op.smooth, op.dtype, outputs);
  args.smooth = vector_data("smooth", inputs.smooth, op.smooth, op.dtype, outputs);
  // Paddle's shift always comes with smooth. One without is a bias after the activation.
  if (op.shift && !op.smooth) {
    args.shift = vector_data("bias", inputs.bias, true, op.dtype, outputs);
  } else {
    args.bias = vector_data("bias", inputs.bias, op.bias, op.dtype, op.cols);
  }
  return args;
}

}  // namespace

Mapping to_activation(const FusedBiasActOptions& options) {
  Activation op{.formula = formula_of(options),
                .cols = options.cols,
                .dtype = dtype_of(options),
                .bias = options.bias,
                .dequant_scales = options.dequant_scales,
                .shift = options.shift,
                .smooth = options.smooth,
                .rounding = options.rounding};
  require(op.cols > 0, "x has {} columns, but needs at least one", op.cols);
  require(!op.formula.gated() || op.cols % 2 == 0, "x has {} columns, but {} needs an even number",
          op.cols, options.act_method);
  require(op.shift == op.smooth, "{} is given without {}; give both or neither",
          op.shift ? "shift" : "smooth", op.shift ? "smooth" : "shift");
  require(!std::isnan(options.quant_scale), "quant_scale is NaN");
  if (options.quant_scale <= 0) return {.op = op};

  const DType dtype = quantized_dtype(options);
  const bool away = dtype == DType::I8 && options.quant_round_type != 0;
  op.quantization = Quantization{.dtype = dtype, .ties = away ? Ties::AwayFromZero : Ties::ToEven};
  return {.op = op, .quantization = quantization_args(options)};
}

FusedBiasAct::FusedBiasAct(const Device& device, const FusedBiasActOptions& options,
                           const CompileOptions& compile_options)
    : mapping_(to_activation(options)), kernel_(device, mapping_.op, compile_options) {}

void FusedBiasAct::launch(const Inputs& inputs, void* out, const LaunchOptions& options) const {
  kernel_.launch(to_arguments(mapping_, inputs, out), options);
}

Mapping to_activation(const SiluAndMulOptions& options) {
  const QuantConfig& config = options.quant_config;
  const bool fp8 = is_fp8(config);
  Mapping mapping =
      to_activation(FusedBiasActOptions{.x_dtype = options.x_dtype.value_or(options.default_dtype),
                                        .cols = options.cols,
                                        .bias = options.bias && !options.bias_after_activation,
                                        .dequant_scales = options.dequant_scales && !fp8,
                                        .shift = options.shift && !fp8,
                                        .smooth = options.smooth && !fp8,
                                        .act_method = paddle_method(options.act_method),
                                        .compute_dtype = compute_dtype_name(options.default_dtype),
                                        .quant_scale = options.quant_scale,
                                        .quant_round_type = config.quant_round_type,
                                        .quant_max_bound = config.quant_max_bound,
                                        .quant_min_bound = config.quant_min_bound,
                                        .use_fast_math = options.use_fast_math,
                                        .rounding = options.rounding});
  if (options.bias && options.bias_after_activation) {
    require(!mapping.op.shift,
            "bias_after_activation does not go with shift and smooth; add the bias to shift");
    mapping.op.shift = true;
  }
  return mapping;
}

SiluAndMul::SiluAndMul(const Device& device, const SiluAndMulOptions& options,
                       const CompileOptions& compile_options)
    : mapping_(to_activation(options)),
      kernel_(device, mapping_.op, compile_options),
      fp8_config_(is_fp8(options.quant_config)) {}

void SiluAndMul::launch(const Inputs& inputs, void* out, const LaunchOptions& options) const {
  const Inputs kept = fp8_config_ ? Inputs{.x = inputs.x, .bias = inputs.bias} : inputs;
  kernel_.launch(to_arguments(mapping_, kept, out), options);
}

}  // namespace kiln::paddle
