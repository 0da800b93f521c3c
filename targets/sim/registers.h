#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "lib/ir/instructions.h"
#include "lib/ir/ir.h"

namespace kiln::sim {

/// One value in every thread of a block, as `ir::evaluate` holds scalars: all the threads' lane 0,
/// then all their lane 1, and so on.
class Register {
 public:
  Register() = default;
  Register(ir::Type type, int threads)
      : type_(type), threads_(threads), bits_(static_cast<std::size_t>(type.lanes) * threads) {}

  ir::Type type() const { return type_; }

  std::span<std::uint64_t> all() { return bits_; }
  std::span<const std::uint64_t> all() const { return bits_; }
  std::span<std::uint64_t> lane(int index) { return all().subspan(index * threads_, threads_); }
  std::span<const std::uint64_t> lane(int index) const {
    return all().subspan(index * threads_, threads_);
  }

  std::uint64_t& at(int thread, int lane = 0) { return bits_[lane * threads_ + thread]; }
  std::uint64_t at(int thread, int lane = 0) const { return bits_[lane * threads_ + thread]; }

  /// One thread's value as it lies in memory.
  void to_bytes(int thread, std::byte* bytes) const {
    const int size = ir::bits_of(type_.scalar) / 8;
    for (int i = 0; i < type_.lanes; ++i) {
      std::memcpy(bytes + i * size, &bits_[i * threads_ + thread], size);
    }
  }
  void from_bytes(int thread, const std::byte* bytes) {
    const int size = ir::bits_of(type_.scalar) / 8;
    for (int i = 0; i < type_.lanes; ++i) std::memcpy(&at(thread, i), bytes + i * size, size);
  }

 private:
  ir::Type type_;
  int threads_ = 0;
  std::vector<std::uint64_t> bits_;
};

/// The row-major matrix of `columns` that the threads from `first` on hold.
std::vector<float> gather(const ir::MatrixInstruction& matrix, ir::MatrixInstruction::Place place,
                          int columns, const Register& from, int first);

/// `A * B + C` in the threads from `first` on. `b` is row-major, and `result` may be `c`.
void multiply_matrices(const ir::MatrixInstruction& matrix, const Register& a,
                       std::span<const float> b, const Register& c, Register& result, int first);

}  // namespace kiln::sim
