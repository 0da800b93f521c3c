#include "lib/weights/codes/code.h"

#include <array>
#include <vector>

#include "lib/io/diagnostics.h"
#include "lib/ir/evaluate.h"

namespace kiln {
namespace {

constexpr std::array kAllCodes = {&kLinearCode, &kE4m3Code, &kTableCode, &kE2m1Code,
                                  &kF16Code,    &kBf16Code, &kF32Code};

}  // namespace

const WeightCode& code_of(const WeightFormat& format) {
  for (const WeightCode* code : kAllCodes) {
    if (code->encoding == format.encoding) return *code;
  }
  fail(ErrorCode::InvalidArgument, "{} is not an Encoding", static_cast<int>(format.encoding));
}

const WeightCode& code_named(std::string_view name) {
  std::vector<std::string_view> known;
  for (const WeightCode* code : kAllCodes) {
    if (known.emplace_back(code->name) == name) return *code;
  }
  fail(ErrorCode::Unsupported, "its encoding is {}, but this Kiln reads {}; upgrade Kiln",
       io::quote(name), io::quote_some(known));
}

ir::Table table_of(const WeightFormat& format, ir::Scalar scalar) {
  ir::Table table{};
  for (int code = 0; code < std::ssize(table); ++code) {
    table[code] =
        ir::literal_of(scalar, double{code_of(format).value(format, code % (1 << format.bits),
                                                            fixed_zero(format))})
            .bits;
  }
  return table;
}

}  // namespace kiln
