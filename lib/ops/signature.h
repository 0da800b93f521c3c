#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "kiln/by_name.h"

namespace kiln::ops {

/// Room for the `Args` of any operation.
struct alignas(std::max_align_t) AnyArgs {
  std::array<std::byte, 256> bytes;
};

/// The operands of an operation, and the parameters that its kernels have for them.
///
/// Each call below declares the next parameter, and takes the member of `Args` that a launch has it
/// in. Launches, kernels and bundles then find parameters by name, so their order matters only for
/// speed and for hosts that launch a binary themselves.
class Signature {
 public:
  enum class Role {
    Tensor,
    Stride,
    ColumnStride,
    Rows,
    Index,
    Number,
    OptionalNumber,
    Plane,
    Formula
  };

  struct Parameter {
    std::string name;
    Role role;
    std::size_t member = 0;  ///< Its offset in `Args`.
    int operand = -1;
    int plane = 0;  ///< Each operand of weights has the next `Plane::kCount` numbers.
  };

  /// The members that the calls take are those of `defaults`.
  template <typename Args>
  explicit Signature(const Args& defaults) : start_(reinterpret_cast<std::uintptr_t>(&defaults)) {
    static_assert(std::is_trivially_copyable_v<Args> && sizeof(Args) <= sizeof(AnyArgs));
    std::memcpy(defaults_.bytes.data(), &defaults, sizeof defaults);
  }

  template <typename T>
  void input(const T* const& member, OperandInfo info) {
    add_operand(Role::Tensor, static_cast<const void*>(&member), OperandKind::Input,
                std::move(info));
  }
  template <typename T>
  void output(T* const& member, OperandInfo info) {
    add_operand(Role::Tensor, static_cast<const void*>(&member), OperandKind::Output,
                std::move(info));
  }
  /// Of a tensor that is already declared. Without one, its rows or its columns are dense.
  void stride(const std::int64_t& member, std::string_view name, std::string_view tensor);
  void column_stride(const std::int64_t& member, std::string_view name, std::string_view tensor);
  /// Without it, a launch has one row.
  void rows(const std::int64_t& member);
  void number(const float& member, std::string_view name, std::string_view summary);
  void number(const std::optional<float>& member, std::string_view name, std::string_view summary,
              float fallback);
  /// A parameter for each plane, and for a stack the number "expert".
  void weights(const void* const& member, const std::int64_t& expert, const WeightType& type);
  /// A stack whose matrices the kernel chooses itself. Its planes are named like "up_codes". There
  /// may be no type.
  void stack(const void* const& member, std::string_view name, std::string_view summary,
             const WeightType* type);
  /// Adds the peaks, which only a `Gemm`'s kernels read, to all weights that are declared.
  void add_peaks();
  /// "parameters", which stands for an f32 for each of the formula's. There may be no formula.
  void formula(const std::span<const float>& member, const Formula* formula);

  /// What a launch must satisfy beyond the shapes. `check` takes the `Args`, and throws.
  template <typename Args>
  void require_of(std::function<void(const Args&)> check) {
    checks_.emplace_back(
        [check = std::move(check)](const void* args) { check(*static_cast<const Args*>(args)); });
  }

  const std::vector<OperandInfo>& operands() const { return operands_; }
  const std::vector<Parameter>& parameters() const { return parameters_; }
  std::vector<std::string> names() const;
  const std::vector<float>& formula_defaults() const { return formula_defaults_; }
  void check(const void* args) const {
    for (const auto& each : checks_) each(args);
  }

  /// For a kernel that takes only these operands, with their strides and planes. "rows" and
  /// "parameters" count as operands.
  Signature only(const std::vector<std::string_view>& operands) const;

  /// Throws if there is no such operand.
  int operand_named(std::string_view name) const;
  /// The `Args` that hold what is named, and otherwise their defaults.
  AnyArgs make_args(std::int64_t rows, std::span<const NamedArgument> arguments,
                    std::span<const float> formula_values) const;

 private:
  void add(std::string_view name, Role role, const void* member, int operand = -1, int plane = 0);
  void add_operand(Role role, const void* member, OperandKind kind, OperandInfo info);
  void add_weights(std::string_view name, std::string_view summary, bool present);

  std::uintptr_t start_;
  AnyArgs defaults_{};
  std::vector<OperandInfo> operands_;
  std::vector<Parameter> parameters_;
  std::vector<float> formula_defaults_;
  int planes_ = 0;
  std::vector<std::function<void(const void*)>> checks_;
};

}  // namespace kiln::ops
