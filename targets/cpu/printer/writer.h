#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "kiln/target.h"

#include "lib/ir/ir.h"

namespace kiln::cpu {

/// 16-bit floats are held as bits, so that LLVM never computes with them. `scalar` replaces the
/// name of the lanes' type.
std::string llvm_type(ir::Type type, std::string_view scalar = {});

/// A name or a constant, with its type.
struct LlvmValue {
  ir::Type type;
  std::string text;

  /// As an operand is written.
  std::string typed() const { return llvm_type(type) + " " + text; }
};

LlvmValue llvm_constant(ir::Type type, std::uint64_t bits);
/// A vector with the low bits of each of `numbers` in a lane.
LlvmValue llvm_constant(ir::Scalar scalar, std::span<const std::uint32_t> numbers);

/// Collects the body of a function in LLVM's text form, and declares the intrinsics that it calls.
class LlvmWriter {
 public:
  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    body_ += "  " + fmt::format(format, std::forward<Args>(args)...) + "\n";
  }
  /// Writes an instruction and returns the name of its result.
  template <typename... Args>
  std::string let(fmt::format_string<Args...> format, Args&&... args) {
    std::string result = fresh_name("%");
    line("{} = {}", result, fmt::format(format, std::forward<Args>(args)...));
    return result;
  }
  void label(std::string_view stem, std::string_view part);
  std::string fresh_name(std::string_view stem);

  LlvmValue call(ir::Type result, std::string_view intrinsic, std::span<const LlvmValue> arguments);
  /// Calls an intrinsic that has no result. Each argument starts with its type.
  void perform(std::string_view intrinsic, const std::vector<std::string>& arguments);
  /// To any type of the same size.
  LlvmValue bitcast(const LlvmValue& value, ir::Type type);
  /// Picks `lanes` of `a` and `b` laid end to end.
  LlvmValue shuffle(const LlvmValue& a, const LlvmValue& b, std::span<const std::uint32_t> lanes);

  const std::string& body() const { return body_; }
  const std::set<std::string>& declarations() const { return declarations_; }

 private:
  std::string body_;
  std::set<std::string> declarations_;
  int next_name_ = 0;
};

// Dot products and lookups. LLVM ends the process on an intrinsic that the processor lacks, so
// these rely on the verifier's check of `ir::has_instruction`.

LlvmValue print_dot(LlvmWriter& out, const Target& target, ir::Op op,
                    std::span<const LlvmValue> operands);
LlvmValue print_lookup(LlvmWriter& out, const Target& target, ir::Op op, const ir::Table& table,
                       const LlvmValue& index);

}  // namespace kiln::cpu
