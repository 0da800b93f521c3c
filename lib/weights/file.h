#pragma once

// The Kiln weights file, which docs/files.md specifies.

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/weights.h"

#include "lib/io/safetensors.h"

namespace kiln {

/// Weights whose type is known, but whose codes are still in a file.
struct PendingWeights {
  WeightType type;
  std::function<Weights()> read;
};

inline constexpr const char* kNoMetadata = "{}";

/// The checkpoint that a file was made from.
struct WeightsOrigin {
  std::string metadata = kNoMetadata;
  bool is_gguf = false;  ///< If so, its layers have a widened form.
  /// Whether the file is for Transformers to find. Its layers then get placeholders.
  bool is_model = false;
};

bool is_weights_file(const io::SafetensorsFile& file);

/// Errors leave naming the file to the caller.
class WeightsFile {
 public:
  explicit WeightsFile(io::SafetensorsFile file);

  const std::vector<std::string>& layers() const { return layers_; }
  PendingWeights open(std::string_view layer) const;
  WeightsOrigin origin() const;
  /// Those that belong to no layer.
  std::vector<io::StoredTensor> other_tensors() const;

 private:
  io::SafetensorsFile file_;
  std::vector<std::string> layers_;  ///< Sorted.
};

/// Writes a file a layer at a time, and whole or not at all.
class WeightsFileWriter {
 public:
  using Layers = std::map<std::string, WeightType, std::less<>>;

  WeightsFileWriter(const std::filesystem::path& path, const Layers& layers,
                    std::vector<io::PlannedTensor> other_tensors = {},
                    const WeightsOrigin& origin = {});

  void write(std::string_view layer, const Weights& weights);
  void write(const io::StoredTensor& other_tensor);
  void commit() { writer_.commit(); }

 private:
  io::SafetensorsWriter writer_;
};

}  // namespace kiln
