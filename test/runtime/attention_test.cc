// What takes several launches to see. The conformance cases have the values.

#include <algorithm>
#include <numeric>

#include <gmock/gmock.h>

#include "kiln/kernel.h"

#include "test/support/device_test.h"
#include "test/support/product.h"
#include "tools/conformance/encoding.h"
#include "tools/conformance/random.h"

namespace kiln::test {
namespace {

constexpr Attention kPaged{.heads = 4,
                           .kv_heads = 1,
                           .head_size = 32,
                           .context = 160,
                           .pages = 10,
                           .page_size = 16,
                           .rotary = 32,
                           .window = 140};

// The bits of a whole sequence, which is launched in parts of so many rows.
std::vector<std::byte> attend_in_parts(const AttentionKernel& kernel,
                                       const std::vector<std::int64_t>& parts,
                                       const std::vector<std::int32_t>& pages) {
  constexpr std::int64_t kWidth = kPaged.heads * kPaged.head_size;
  const Device& device = kernel.device();
  conformance::Random random(1, "attention");
  const auto draw = [&](std::int64_t cols, DType dtype) {
    return Buffer(
        device, conformance::encode_all(random.matrix(kPaged.context, cols, dtype).values, dtype));
  };
  const Buffer x = draw(kWidth, DType::F16);
  const Buffer rotation = draw(*kPaged.rotary, DType::F32);
  std::vector<std::int32_t> places(kPaged.context);
  std::iota(places.begin(), places.end(), 0);
  const Buffer positions = upload(device, places);
  const Buffer table = upload(device, pages);
  const Buffer y(device, x.size());
  const Buffer keys(device, x.size());
  const Buffer values(device, x.size());
  const Buffer workspace(device, kernel.workspace_size(kPaged.context));
  std::int64_t first = 0;
  for (const std::int64_t rows : parts) {
    const auto* const row = static_cast<const std::uint16_t*>(x.data()) + first * kWidth;
    kernel.launch({.rows = rows,
                   .x = row,
                   .k = row + 7,
                   .v = row + 50,
                   .y = static_cast<std::uint16_t*>(y.data()) + first * kWidth,
                   .position = static_cast<const std::int32_t*>(positions.data()) + first,
                   .keys = keys.data(),
                   .values = values.data(),
                   .page_table = static_cast<const std::int32_t*>(table.data()),
                   .rotation = static_cast<const float*>(rotation.data()),
                   .k_stride = kWidth,
                   .v_stride = kWidth},
                  {.workspace = workspace.data(), .workspace_size = workspace.size()});
    first += rows;
  }
  return download<std::byte>(y);
}

class AttentionBits : public OnDevice {};

TEST_P(AttentionBits, DependOnNeitherTheBatchesNorThePages) {
  for (const Family family : families(kPaged, device().target())) {
    const AttentionKernel kernel(device(), kPaged, {.family = family});
    EXPECT_EQ(attend_in_parts(kernel, {160}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}),
              attend_in_parts(kernel, {1, 2, 71, 1, 20, 65}, {9, 3, 0, 8, 1, 7, 2, 6, 4, 5}))
        << to_string(family);
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, AttentionBits,
                         testing::Values("cpu", "sim:h100", "cuda:0", "hip:0"), spec_name);

TEST(AttentionRules, NameWhatBreaksThem) {
  const auto why_not = [](void (*change)(Attention&)) {
    Attention op = kPaged;
    change(op);
    return supports(op, Target::parse("h100")).reason;
  };
  using testing::HasSubstr;
  EXPECT_THAT(why_not([](Attention& op) { op.kv_heads = 3; }), HasSubstr("kv_heads is 3"));
  EXPECT_THAT(why_not([](Attention& op) { op.head_size = 512; }), HasSubstr("head_size is 512"));
  EXPECT_THAT(why_not([](Attention& op) { op.rotary = 34; }), HasSubstr("rotary is 34"));
  EXPECT_THAT(why_not([](Attention& op) { op.pages.reset(); }), HasSubstr("both pages and"));
  EXPECT_THAT(why_not([](Attention& op) { op.cache_dtype = DType::I8; }),
              HasSubstr("cache_dtype is i8"));
  EXPECT_THAT(why_not([](Attention& op) { op.pages = op.page_size = 1 << 24; }), HasSubstr("2^44"));
}

}  // namespace
}  // namespace kiln::test
