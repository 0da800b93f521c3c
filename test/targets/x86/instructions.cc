#include "test/targets/x86/instructions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include <gtest/gtest.h>

namespace kiln::test {
namespace {

template <typename T>
T element(const void* vector, int index = 0) {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(vector) + index * sizeof value,
              sizeof value);
  return value;
}

template <typename Lane, int Bytes, Lane (*Compute)(const void*, const void*, const void*, int)>
void by_lanes(void* result, const void* a, const void* b, const void* c) {
  for (int i = 0; i < Bytes / int{sizeof(Lane)}; ++i)
    static_cast<Lane*>(result)[i] = Compute(a, b, c, i);
}

template <typename A, typename B>
std::int64_t products(const void* a, const void* b, int lane, int count) {
  std::int64_t sum = 0;
  for (int i = lane * count; i < (lane + 1) * count; ++i)
    sum += element<A>(a, i) * element<B>(b, i);
  return sum;
}

std::uint32_t vpdpbusd(const void* sums, const void* a, const void* b, int i) {
  return element<std::uint32_t>(sums, i) + products<std::uint8_t, std::int8_t>(a, b, i, 4);
}

std::uint32_t vpmaddwd(const void* a, const void* b, const void* /*none*/, int i) {
  return products<std::int16_t, std::int16_t>(a, b, i, 2);
}

std::uint8_t vpshufb(const void* table, const void* indices, const void* /*none*/, int i) {
  const auto index = element<std::uint8_t>(indices, i);
  return index >= 128 ? 0 : element<std::uint8_t>(table, i / 16 * 16 + index % 16);
}

std::uint32_t vpermd(const void* table, const void* indices, const void* /*none*/, int i) {
  return element<std::uint32_t>(table, element<std::uint8_t>(indices, 4 * i) % 16);
}

struct Tile {
  explicit Tile(const void* operand) : number(element<std::uint8_t>(operand)) {
    EXPECT_TRUE(configuration[0] == 1 && rows > 0 && columns > 0) << "a tile is not configured";
  }

  const std::uint8_t* configuration = modelled_tiles().configuration.data();
  int number;
  int rows = configuration[48 + number];
  int columns = element<std::uint16_t>(configuration + 16, number) / 4;
  decltype(TileState::words)::value_type& words = modelled_tiles().words.at(number);
};

template <bool Stores>
void move_tile(void* /*result*/, const void* number, const void* start, const void* stride) {
  const Tile tile(number);
  if (!Stores) tile.words = {};
  for (int row = 0; row < tile.rows; ++row) {
    void* const memory = element<char*>(start) + row * element<std::int64_t>(stride);
    void* const own = tile.words.at(row).data();
    std::memcpy(Stores ? memory : own, Stores ? own : memory, std::size_t{4} * tile.columns);
  }
}

using TileRow = std::array<std::uint32_t, 16>;

std::uint32_t tdpbsud(std::uint32_t sum, const TileRow& a, const TileRow& b, int words) {
  return sum + products<std::int8_t, std::uint8_t>(a.data(), b.data(), 0, 4 * words);
}

std::uint32_t tdpbf16ps(std::uint32_t sum, const TileRow& a, const TileRow& b, int words) {
  const auto flushed = [](float x) { return std::fpclassify(x) == FP_SUBNORMAL ? 0 : x; };
  const auto half = [&](const TileRow& row, int i) {
    return flushed(std::bit_cast<float>(element<std::uint16_t>(row.data(), i) << 16));
  };
  std::array<float, 2> halves{};
  for (int i = 0; i < 2 * words; ++i)
    halves[i % 2] = flushed(std::fma(half(a, i), half(b, i), halves[i % 2]));
  return std::bit_cast<std::uint32_t>(
      flushed(flushed(std::bit_cast<float>(sum)) + flushed(halves[0] + halves[1])));
}

template <std::uint32_t (*Add)(std::uint32_t, const TileRow&, const TileRow&, int)>
void multiply_tiles(void* /*result*/, const void* first, const void* second, const void* third) {
  const Tile sums(first), a(second), b(third);
  ASSERT_TRUE(sums.rows == a.rows && sums.columns == b.columns && a.columns == b.rows);
  for (int n = 0; n < sums.columns; ++n) {
    TileRow column{};
    for (int k = 0; k < b.rows; ++k) column[k] = b.words[k][n];
    for (int m = 0; m < sums.rows; ++m)
      sums.words[m][n] = Add(sums.words[m][n], a.words[m], column, a.columns);
  }
}

// The compacted form has a legacy area, a header, and then the components.
template <bool Saves>
void move_state(void* /*result*/, const void* area, const void* /*high*/, const void* components) {
  ASSERT_EQ(element<int>(components), 3 << 17);
  char* const header = element<char*>(area) + 512;
  ASSERT_EQ(std::count(header + 16, header + 64, 0), 48) << "XRSTOR would fault";
  void* const own = &modelled_tiles();
  std::memcpy(Saves ? header + 64 : own, Saves ? own : header + 64, sizeof(TileState));
}

}  // namespace

TileState& modelled_tiles() {
  static TileState state;
  return state;
}

const std::map<std::string, X86Model>& x86_models() {
  static const std::map<std::string, X86Model> models = {
      {"avx512.vpdpbusd.256", by_lanes<std::uint32_t, 32, vpdpbusd>},
      {"avx512.vpdpbusd.512", by_lanes<std::uint32_t, 64, vpdpbusd>},
      {"avx512.pmaddw.d.512", by_lanes<std::uint32_t, 64, vpmaddwd>},
      {"avx512.pshuf.b.512", by_lanes<std::uint8_t, 64, vpshufb>},
      {"avx512.permvar.si.512", by_lanes<std::uint32_t, 64, vpermd>},
      {"ldtilecfg",
       [](void*, const void* bytes, const void*, const void*) {
         modelled_tiles() = {element<decltype(TileState::configuration)>(element<void*>(bytes))};
       }},
      {"tilezero",
       [](void*, const void* tile, const void*, const void*) { Tile(tile).words = {}; }},
      {"tileloadd64", move_tile<false>},
      {"tileloaddt164", move_tile<false>},
      {"tilestored64", move_tile<true>},
      {"tdpbsud", multiply_tiles<tdpbsud>},
      {"tdpbf16ps", multiply_tiles<tdpbf16ps>},
      {"xsavec64", move_state<true>},
      {"xrstor64", move_state<false>}};
  return models;
}

}  // namespace kiln::test
