// The published formats, in the terms of `WeightFormat`.

#include <algorithm>
#include <array>
#include <ranges>

#include <fmt/format.h>

#include "lib/io/diagnostics.h"
#include "lib/support/error.h"
#include "lib/support/text.h"
#include "lib/weights/type.h"

namespace kiln {
namespace {

using Table = std::array<float, 16>;

constexpr Table kNf4 = {-1.0F,        -0.6961928F,  -0.52507305F,  -0.3949175F,
                        -0.28444138F, -0.18477343F, -0.091050036F, 0.0F,
                        0.0795803F,   0.1609302F,   0.2461123F,    0.33791524F,
                        0.44070983F,  0.562617F,    0.72295684F,   1.0F};
constexpr Table kIq4 = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

constexpr WeightFormat with_offsets(int bits, std::int64_t group, DType dtype,
                                    std::int64_t super_group = 0) {
  return {.bits = bits,
          .group = group,
          .scale_dtype = dtype,
          .offset_dtype = dtype,
          .zero = 0,
          .super_group = super_group};
}

struct NamedFormat {
  std::string_view name;
  WeightFormat format;
};

// clang-format off
constexpr auto kFormats = std::to_array<NamedFormat>({
    {"f32",    {.bits = 32, .group = kPerChannel, .encoding = Encoding::F32}},
    {"f16",    {.bits = 16, .group = kPerChannel, .encoding = Encoding::F16}},
    {"bf16",   {.bits = 16, .group = kPerChannel, .encoding = Encoding::BF16}},
    {"fp8_block", {.bits = 8, .scale_dtype = DType::F32, .encoding = Encoding::F8E4M3,
                   .scale_channels = 128}},
    {"mxfp8",  {8, 32, false, DType::F8E8M0, Encoding::F8E4M3}},
    {"mxfp4",  {4, 32, false, DType::F8E8M0, Encoding::F4E2M1}},
    {"nvfp4",  {.group = 16, .scale_dtype = DType::F8E4M3, .encoding = Encoding::F4E2M1,
                .factor_channels = kAllChannels}},
    {"nf4",    {.group = 64, .scale_dtype = DType::F32, .encoding = Encoding::Table, .table = kNf4}},
    {"q1_0",   {.bits = 1, .group = 128, .encoding = Encoding::Table, .table = {-1, 1}}},
    {"q2_0",   {.bits = 2, .group = 64, .zero = 1}},
    {"tq1_0",  {.bits = 2, .group = 256, .zero = 1}},
    {"tq2_0",  {.bits = 2, .group = 256, .zero = 1}},
    {"q4_0",   {.bits = 4, .group = 32}},
    {"q5_0",   {.bits = 5, .group = 32}},
    {"q8_0",   {.bits = 8, .group = 32}},
    {"q8_1",   {.bits = 8, .group = 32}},
    {"q4_1",   with_offsets(4, 32, DType::F16)},
    {"q5_1",   with_offsets(5, 32, DType::F16)},
    {"q2_k",   with_offsets(2, 16, DType::U8, 256)},
    {"q3_k",   {.bits = 3, .group = 16, .scale_dtype = DType::I8, .super_group = 256}},
    {"q4_k",   with_offsets(4, 32, DType::I8, 256)},
    {"q5_k",   with_offsets(5, 32, DType::I8, 256)},
    {"q6_k",   {.bits = 6, .group = 16, .scale_dtype = DType::I8, .super_group = 256}},
    {"q8_k",   {.bits = 8, .group = 256, .scale_dtype = DType::F32}},
    {"iq4_nl", {.group = 32, .encoding = Encoding::Table, .table = kIq4}},
    {"iq4_xs", {.group = 32, .scale_dtype = DType::I8, .encoding = Encoding::Table, .table = kIq4,
                .super_group = 256}},
});
// clang-format on

}  // namespace

WeightFormat WeightFormat::named(std::string_view name) {
  const auto* const found = std::ranges::find(kFormats, lower_case(name), &NamedFormat::name);
  require(found != kFormats.end(), "the format {} must be one of {}", io::quote(name),
          fmt::join(kFormats | std::views::transform(&NamedFormat::name), ", "));
  return found->format;
}

WeightFormat dense_format(DType dtype) {
  require(is_float(dtype), "the matrix is {}, but must be f32, f16 or bf16", to_string(dtype));
  return WeightFormat::named(to_string(dtype));
}

}  // namespace kiln
