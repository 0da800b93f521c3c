#include "lib/ir/passes.h"
#include "lib/ir/passes/rewriter.h"

namespace kiln::ir {
namespace {

using enum Scalar;

constexpr std::uint32_t kF32Magnitude = 0x7fffffff;
constexpr std::uint32_t kF32Infinity = 0x7f800000;
constexpr std::uint32_t kF16Rebias = (127 - 15) << 23;

// These four map the bits of one format to the bits of another, both held in u32.

Value widen_bf16(Value bits) { return bits << 16; }

Value narrow_bf16(Value bits) {
  return select((bits & kF32Magnitude) > kF32Infinity, 0x7fff, round_off(bits, 16));
}

Value widen_f16(Value bits) {
  const Value magnitude = bits & 0x7fff;
  const Value normal = (magnitude << 13) + kF16Rebias;
  const Value subnormal = reinterpret(convert(reinterpret(magnitude, I32), F32) * 0x1p-24, U32);
  const Value large = select(magnitude < 0x7c00, normal, normal + kF16Rebias);
  return select(magnitude < 0x400, subnormal, large) | ((bits & 0x8000) << 16);
}

Value narrow_f16(Value bits) {
  const Value magnitude = bits & kF32Magnitude;
  // From 0.5 up, floats are spaced like f16's subnormals, so the addition does the rounding.
  const Value subnormal = reinterpret(reinterpret(magnitude, F32) + 0.5, U32) & 0x7ff;
  const Value normal = min(round_off(magnitude - kF16Rebias, 13), 0x7c00);
  const Value number = select(magnitude < kF16Rebias + (1 << 23), subnormal, normal);
  return select(magnitude > kF32Infinity, 0x7e00, number) | ((bits >> 16) & 0x8000);
}

class ConversionExpander : public Rewriter {
 public:
  ConversionExpander(const Kernel& kernel, const Target& target)
      : Rewriter(kernel), target_(target) {}

 private:
  Value rewrite(const Instruction& instruction, std::span<const Value> operands) override {
    if (instruction.op == Op::Convert) {
      const Scalar from = operands[0].type.scalar;
      const Scalar to = instruction.type.scalar;
      // Widening bf16 is a shift, which no instruction improves on.
      if (from == BF16 || (from == F16 && !target_.has(feature::kF16))) {
        const Value bits = convert(reinterpret(operands[0], U16), U32);
        return reinterpret(from == F16 ? widen_f16(bits) : widen_bf16(bits), F32);
      }
      if (is_half(to) && !target_.has(to == F16 ? feature::kF16 : feature::kBF16)) {
        const Value bits = reinterpret(operands[0], U32);
        return reinterpret(convert(to == F16 ? narrow_f16(bits) : narrow_bf16(bits), U16), to);
      }
    }
    return Rewriter::rewrite(instruction, operands);
  }

  const Target& target_;
};

}  // namespace

Kernel expand_conversions(const Kernel& kernel, const Target& target) {
  return ConversionExpander(kernel, target).run();
}

}  // namespace kiln::ir
