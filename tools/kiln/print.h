#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "kiln/device.h"
#include "kiln/ops.h"
#include "kiln/weights.h"

#include "tools/bench/benchmark.h"

namespace kiln::cli {

using Json = nlohmann::ordered_json;
using Table = std::vector<std::vector<std::string>>;

void print_json(const Json& value);
/// Prints rows of equal length in aligned columns.
void print_table(const Table& rows);

/// What a benchmark prints, in both forms.
void print_timings(const Device& device, bool as_json, const Json& json, const Table& table);

double bits_per_weight(const WeightType& type);
Json json_with_size(const WeightType& type);

/// Such as "int4 in groups of 128".
std::string describe(const WeightFormat& format);
/// Such as "4096 x 14336, int4 in groups of 128".
std::string describe(const WeightType& type);
/// Such as "swiglu of 28672 columns, bf16".
std::string describe(const Operation& op);

// A timing, as `kiln bench`, `kiln tune` and `kiln demo` report it.

double gigabytes_per_second(const benchmark::Measurement& measurement);
/// 1 for a kernel that is as fast as a plain read of its bytes.
double share_of_read_limit(const benchmark::Measurement& measurement);

Json to_json(const benchmark::Step& step);
Json to_json(const Device& device, const benchmark::Measurement& measurement);
Json to_json(const Device& device, const Gemv& op, std::int64_t rows,
             const benchmark::HostCosts& costs);

/// Shows the stages of a long job on stderr. A terminal gets a bar that is redrawn, and
/// anything else a line for each stage that ends.
class ProgressLine {
 public:
  explicit ProgressLine(std::string_view title);
  ~ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

  void show(std::string_view stage, std::size_t done, std::size_t total) const;

 private:
  bool terminal_;
};

}  // namespace kiln::cli
