#pragma once

#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "lib/io/tensor_file.h"
#include "test/support/environment.h"
#include "test/support/files.h"
#include "test/support/process.h"

namespace kiln::test {

using Json = nlohmann::json;

inline constexpr int kBadInput = 2;
inline constexpr int kUnavailable = 3;

/// Runs the program in a folder of its own, with a cache of its own.
class Program : public testing::Test {
 protected:
  // `line` holds the arguments, separated by spaces.
  Outcome run(const std::string& line) const {
    std::vector<std::string> arguments = {KILN_PROGRAM};
    std::istringstream words(line);
    arguments.insert(arguments.end(), std::istream_iterator<std::string>(words), {});
    return run_process(arguments, dir.path());
  }

  std::string output_of(const std::string& line) const {
    const Outcome outcome = run(line);
    EXPECT_EQ(outcome.status, 0) << line;
    EXPECT_EQ(outcome.err, "") << line;
    return outcome.out;
  }

  Json json_of(const std::string& line) const { return Json::parse(output_of(line + " --json")); }

  io::Tensor result_of(const std::string& line, const std::string& file = "y.npy") const {
    output_of(line + " -o " + file);
    return load(file);
  }

  io::Tensor load(const std::string& tensor) const {
    return io::read_tensor((dir / tensor).string());
  }

  void expect_refused(const std::string& line, const std::string& cause,
                      int status = kBadInput) const {
    SCOPED_TRACE(line);
    const auto files = names_in(dir.path());
    const Outcome outcome = run(line);
    EXPECT_EQ(outcome.status, status);
    EXPECT_THAT(outcome.err, testing::HasSubstr(cause));
    EXPECT_EQ(outcome.out, "");
    EXPECT_EQ(names_in(dir.path()), files);
  }

  void save(const std::string& file, const io::Shape& shape, const std::vector<float>& values,
            DType dtype = DType::F32) const {
    io::write_tensor(dir / file, io::Tensor::from_floats(dtype, shape, values));
  }

  // Each row reaches 7, so int4 holds this matrix exactly.
  void save_weights() const {
    save("w.npy", {2, 3}, {7, -1, 2, 0, 3, -7});
    output_of("quantize w.npy -o w.safetensors");
  }

  TempDir dir;
  TempDir cache;
  ScopedEnv cache_variable{"KILN_CACHE_DIR", cache.path().string()};
};

}  // namespace kiln::test
