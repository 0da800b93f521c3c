#include "lib/weights/layout.h"

#include <numeric>

#include "lib/support/math.h"

namespace kiln {

bool WeightLayout::is_sound() const {
  if (step % 16 != 0 || (paired && type.n % 2 != 0)) return false;
  const int codes = tile_channels * step;
  if (has_packets() && (holders() % 4 != 0 || codes % (32 * holders()) != 0 ||
                        step_words() % (holders() * load_words) != 0)) {
    return false;
  }
  std::vector<bool> taken(codes);
  for (int channel = 0; channel < tile_channels; ++channel) {
    for (int k = 0; k < step; ++k) {
      const auto [word, field] = locate(channel, k);
      const int place = word * codes_per_word() + field;
      if (place >= codes || taken[place]) return false;
      taken[place] = true;
    }
  }
  return true;
}

std::int64_t WeightLayout::tiles() const { return ceil_div(type.n, tile_channels); }

std::int64_t WeightLayout::steps() const { return ceil_div(type.k, step); }

// The free bits of the stored words make one string, from which each other word takes its codes.
std::vector<Scrap> WeightLayout::scraps_of(int word_of_packet) const {
  const int bits = type.format.bits;
  const int free = field_bits(type.format) - bits;
  std::vector<Scrap> scraps;
  for (int done = 0; done < bits; done += scraps.back().bits) {
    const int place = (word_of_packet - bits) * bits + done;
    scraps.push_back(
        {place / free, bits + place % free, done, std::min(free - place % free, bits - done)});
  }
  return scraps;
}

// These products are within the range of f16, though the widest may be rounded.
bool WeightLayout::scales_codes() const {
  const WeightFormat& format = type.format;
  const bool small =
      format.super_group != 0
          ? format.encoding == Encoding::Linear && format.super_group % step == 0
          : format.encoding == Encoding::F4E2M1 && format.scale_dtype == DType::F8E4M3;
  return small && order == CodeOrder::Fragments && step % 64 == 0 && type.groups() > 1;
}

int WeightLayout::run() const {
  const int held = scales_codes() ? step / 4 : step;
  return type.groups() == 1 ? step : static_cast<int>(std::gcd(type.format.group, held));
}

std::int64_t WeightLayout::groups() const {
  return type.groups() == 1 ? 1 : ceil_div(steps() * step, type.format.group);
}

std::array<PackedPlane, Plane::kCount> WeightLayout::planes() const {
  constexpr std::int64_t kCacheLine = 128;
  std::array<PackedPlane, Plane::kCount> packed{};
  std::int64_t offset = 0;
  for (Plane plane : planes_of(type)) {
    if (plane.id == Plane::Zeros) plane.present = has_zeros();
    if (plane.id == Plane::Peaks) plane.present = has_peaks();
    if (plane.id == Plane::Offsets && (is_recentred() || !plane.present)) {
      plane.dtype = DType::F32;
      plane.bits = 32;
    }
    const bool per_input = plane.id == Plane::Codes || plane.id == Plane::Order;
    const bool one_entry = !per_input && plane.inputs >= type.k && groups() == 1;
    const std::int64_t entries =
        one_entry || plane.id >= Plane::Factors ? 1 : ceil_div(steps() * step, plane.inputs);
    const bool shared = plane.id == Plane::Scales && plane.channels % tile_channels == 0 &&
                        (!paired || type.n % tile_channels == 0);
    const int width = shared ? 2 : tile_channels;
    const std::int64_t rows = plane.id == Plane::Order ? 1 : tiles() * width;
    const std::int64_t bytes = round_up(rows * entries * plane.bits / 8, kCacheLine) * type.experts;
    const ir::Scalar element =
        plane.id == Plane::Codes ? ir::Scalar::U32 : ir::scalar_of(plane.dtype);
    packed[plane.id] = {plane.name, element, offset, plane.present ? bytes : 0, entries, width};
    offset += packed[plane.id].bytes;
  }
  return packed;
}

std::int64_t WeightLayout::bytes() const { return planes().back().offset + planes().back().bytes; }

}  // namespace kiln
