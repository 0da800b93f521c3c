#include "lib/checkpoint/repack.h"

#include <array>
#include <cstring>

#include "lib/support/math.h"
#include "lib/weights/bits.h"

namespace kiln::checkpoint {
namespace {

using simd::load;
using simd::store;
using simd::Words;

constexpr std::int64_t kWordSize = sizeof(std::uint32_t);
constexpr std::int64_t kVectorSize = sizeof(Words);
constexpr std::int64_t kLanes = kVectorSize / kWordSize;
constexpr std::int64_t kCacheLine = 64;
constexpr std::int64_t kPanelChannels = 128;

// Rows of words, `pitch` bytes apart.
template <typename Byte>
struct Matrix {
  Byte* data;
  std::int64_t pitch;

  Byte* at(std::int64_t row, std::int64_t col) const {
    return data + row * pitch + col * kWordSize;
  }
};

// Stores the columns of the square that has these rows.
void store_transposed(Words a, Words b, Words c, Words d, Matrix<std::byte> to) {
  const Words ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
  const Words ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
  const Words cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
  const Words cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
  store(to.at(0, 0), __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5));
  store(to.at(1, 0), __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7));
  store(to.at(2, 0), __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5));
  store(to.at(3, 0), __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7));
}

// `from` has `rows` and `cols`. Both matrices are walked a few cache lines at a time.
void transpose_words(Matrix<const std::byte> from, std::int64_t rows, std::int64_t cols,
                     Matrix<std::byte> to) {
  constexpr std::int64_t kTileRows = 32;
  const std::int64_t whole_rows = rows / kLanes * kLanes;
  const std::int64_t whole_cols = cols / kLanes * kLanes;
  for (std::int64_t first = 0; first < whole_rows; first += kTileRows) {
    const std::int64_t end = std::min(first + kTileRows, whole_rows);
    for (std::int64_t col = 0; col < whole_cols; col += kLanes) {
      for (std::int64_t row = first; row < end; row += kLanes) {
        const auto line = [&](int i) { return load<Words>(from.at(row + i, col)); };
        store_transposed(line(0), line(1), line(2), line(3), {to.at(col, row), to.pitch});
      }
    }
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t col = row < whole_rows ? whole_cols : 0; col < cols; ++col) {
      std::memcpy(to.at(col, row), from.at(row, col), kWordSize);
    }
  }
}

// In each lane, transposes the square of codes that the words of `row(0)`, `row(1)`, ... make.
template <int kPerWord, typename Row>
[[gnu::always_inline]] inline std::array<Words, kPerWord> transpose_codes(const Row& row) {
  std::array<Words, kPerWord> rows{};
#pragma GCC unroll 8
  for (int i = 0; i < kPerWord; ++i) rows[i] = load<Words>(row(i));
#pragma GCC unroll 3
  for (int step = 1; step < kPerWord; step *= 2) {
    const int distance = step * 32 / kPerWord;
    const std::uint32_t mask = ~0U / ((1U << distance) + 1);  // Every other run of `distance` bits.
#pragma GCC unroll 8
    for (int i = 0; i < kPerWord; ++i) {
      if ((i & step) != 0) continue;
      const Words difference = (rows[i] >> distance ^ rows[i + step]) & mask;
      rows[i] ^= difference << distance;
      rows[i + step] ^= difference;
    }
  }
  return rows;
}

// The codes of a few channels, as `[ceil(K / P), channels]` words. In this form one vector
// instruction moves a code of several channels, and all of it fits the cache.
class Panel {
 public:
  explicit Panel(const WeightType& type)
      : words_(ceil_div(type.k * type.format.bits, 32)),
        width_(
            round_up(std::min(type.n, kPanelChannels), kLanes * (type.format.bits == 8 ? 4 : 8))),
        // The extra cache line keeps a column from falling into a few sets of the cache.
        pitch_(width_ * kWordSize + kCacheLine),
        data_(words_ * pitch_) {}

  std::int64_t words() const { return words_; }
  std::int64_t width() const { return width_; }
  Matrix<std::byte> matrix() { return {data_.data(), pitch_}; }

  void write_rows(std::int64_t channels, Matrix<std::byte> rows) {
    const std::int64_t whole = rows.pitch / kWordSize;
    transpose_words({data_.data(), pitch_}, whole, channels, rows);
    for (std::int64_t channel = 0; whole < words_ && channel < channels; ++channel) {
      std::memcpy(rows.at(channel, whole), matrix().at(whole, channel), rows.pitch % kWordSize);
    }
  }

 private:
  std::int64_t words_;
  std::int64_t width_;
  std::int64_t pitch_;
  std::vector<std::byte> data_;
};

// Makes code j of `panel` what code `order[j]` was. Transposing P vectors gives each k a vector of
// its own, so that permuting is a matter of addresses.
template <int kPerWord>
void reorder(Panel& panel, std::span<const std::int32_t> order) {
  using Square = std::array<Words, kPerWord>;
  const Matrix<std::byte> words = panel.matrix();
  std::vector<Words> by_k(panel.words() * kPerWord);
  constexpr Words kPadding{};
  for (std::int64_t first = 0; first < panel.width(); first += kLanes * kPerWord) {
    for (std::int64_t word = 0; word < panel.words(); ++word) {
      store<Square>(&by_k[word * kPerWord], transpose_codes<kPerWord>([&](int i) {
        return words.at(word, first + i * kLanes);
      }));
    }
    for (std::int64_t word = 0; word < panel.words(); ++word) {
      store<Square>(words.at(word, first), transpose_codes<kPerWord>([&](int i) {
                      const std::int64_t j = word * kPerWord + i;
                      return j < std::ssize(order) ? &by_k[order[j]] : &kPadding;
                    }));
    }
  }
}

// `fill(panel, first, channels)` brings those channels into the panel.
template <typename Fill>
std::vector<std::uint8_t> repack_panels(const WeightType& type, std::span<const std::int32_t> order,
                                        const Fill& fill) {
  const std::int64_t row_bytes = type.row_bytes();
  auto codes = large_vector<std::uint8_t>(type.n * row_bytes);
  const std::span<std::byte> rows = std::as_writable_bytes(std::span(codes));
  Panel panel(type);
  for (std::int64_t first = 0; first < type.n; first += kPanelChannels) {
    const std::int64_t channels = std::min(kPanelChannels, type.n - first);
    fill(panel, first, channels);
    if (!order.empty() && type.format.bits % 4 == 0)
      (type.format.bits == 4 ? reorder<8> : reorder<4>)(panel, order);
    panel.write_rows(channels, {&rows[first * row_bytes], row_bytes});
  }
  if (type.format.bits % 4 != 0) reorder_rows(type, order, codes);
  return codes;
}

// Copies the start of a row. Rows are too far apart for the processor to foresee the next ones.
void copy_row(Matrix<const std::byte> from, std::int64_t row, std::int64_t rows, std::int64_t size,
              void* to) {
  const std::byte* const ahead = from.at(std::min(row + 16, rows - 1), 0);
  for (std::int64_t done = 0; done < size; done += kCacheLine) __builtin_prefetch(ahead + done);
  __builtin_prefetch(ahead + size - 1);
  std::memcpy(to, from.at(row, 0), size);
}

// From `k` rows whose words each hold P channels, the even ones first.
template <int kPerWord>
void fill_across_channels(Panel& panel, Matrix<const std::byte> from, std::int64_t k,
                          std::int64_t channels) {
  using Row = std::array<std::uint32_t, kPanelChannels / kPerWord>;
  std::array<Row, kPerWord> rows{};
  for (std::int64_t word = 0; word < panel.words(); ++word) {
    for (int i = 0; i < kPerWord; ++i) {
      const std::int64_t row = word * kPerWord + i;
      if (row < k) {
        copy_row(from, row, k, channels / kPerWord * kWordSize, rows[i].data());
      } else {
        rows[i] = {};
      }
    }
    for (std::int64_t first = 0; first < channels; first += kLanes * kPerWord) {
      const auto square =
          transpose_codes<kPerWord>([&](int i) { return &rows[i][first / kPerWord]; });
#pragma GCC unroll 2
      for (int channel = 0; channel < kPerWord; channel += kLanes) {
        const auto codes = [&](int i) { return square[even_first(channel + i, kPerWord)]; };
        store_transposed(codes(0), codes(1), codes(2), codes(3),
                         {panel.matrix().at(word, first + channel), kPerWord * kWordSize});
      }
    }
  }
}

}  // namespace

void reorder_rows(const WeightType& type, std::span<const std::int32_t> order,
                  std::span<std::uint8_t> codes) {
  std::vector<std::uint8_t> before(order.size());
  std::vector<std::uint8_t> after(order.size());
  for (std::int64_t n = 0; n < type.n && !order.empty(); ++n) {
    std::uint8_t* const row = &codes[n * type.row_bytes()];
    spread_bits(row, type.k, type.format.bits, 8, before.data());
    std::ranges::transform(order, after.begin(), [&](std::int32_t k) { return before[k]; });
    squeeze_bits(after.data(), type.k, type.format.bits, row);
  }
}

std::vector<std::uint8_t> repack_columns(const WeightType& type, std::span<const std::byte> words,
                                         std::span<const std::int32_t> order) {
  return repack_panels(type, order, [&](Panel& panel, std::int64_t first, std::int64_t channels) {
    for (std::int64_t word = 0; word < panel.words(); ++word) {
      copy_row({&words[first * kWordSize], type.n * kWordSize}, word, panel.words(),
               channels * kWordSize, panel.matrix().at(word, 0));
    }
  });
}

std::vector<std::uint8_t> repack_rows(const WeightType& type, std::span<const std::byte> words,
                                      std::span<const std::int32_t> order) {
  const std::int64_t row_bytes = type.row_bytes();
  const std::int64_t pitch = round_up(row_bytes, kWordSize);
  if (order.empty()) {
    auto codes = large_vector<std::uint8_t>(type.n * row_bytes);
    for (std::int64_t n = 0; n < type.n; ++n) {
      std::memcpy(&codes[n * row_bytes], &words[n * pitch], row_bytes);
    }
    return codes;
  }
  return repack_panels(type, order, [&](Panel& panel, std::int64_t first, std::int64_t channels) {
    transpose_words({&words[first * pitch], pitch}, channels, panel.words(), panel.matrix());
  });
}

std::vector<std::uint8_t> repack_across_channels(const WeightType& type,
                                                 std::span<const std::byte> words) {
  const int bits = type.format.bits;
  const auto fill = bits == 4 ? fill_across_channels<8> : fill_across_channels<4>;
  return repack_panels(type, {}, [&](Panel& panel, std::int64_t first, std::int64_t channels) {
    fill(panel, {&words[first * bits / 8], type.n * bits / 8}, type.k, channels);
  });
}

std::vector<std::byte> transpose_floats(const WeightType& type, DType dtype,
                                        std::span<const std::byte> floats) {
  const auto transpose = [&]<typename Bits>(Bits) {
    return by_channel<std::byte>(type.n, type.groups(),
                                 [floats, n = type.n](std::int64_t group, std::int64_t channel) {
                                   return load<Bits>(&floats[(group * n + channel) * sizeof(Bits)]);
                                 });
  };
  return dtype == DType::F32 ? transpose(std::uint32_t{}) : transpose(std::uint16_t{});
}

}  // namespace kiln::checkpoint
