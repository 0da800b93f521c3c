#pragma once

// What a checkpoint holds, whatever its format.

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "kiln/checkpoint.h"

#include "lib/io/diagnostics.h"
#include "lib/io/stored_tensor.h"
#include "lib/weights/file.h"

namespace kiln::checkpoint {

/// A quantised matrix. Its functions check it, and throw if Kiln cannot read it.
struct Layer {
  std::string format;
  std::function<io::Shape()> shape;  ///< It often succeeds where `open` does not.
  std::function<PendingWeights()> open;
  std::size_t bytes = 0;  ///< In its files.
};

/// A tensor that belongs to a layer which Kiln cannot read.
struct Part {
  io::StoredTensor tensor;
  std::string layer;
};

/// A layer whose shape is known only from opening it.
Layer layer_of(std::string format, const std::function<PendingWeights()>& open);

/// The tensor of one expert: `stack` without its first axis.
io::StoredTensor expert_of(const io::StoredTensor& stack, std::int64_t index);
/// Throws unless the tensor is a single finite float.
float read_number(const io::StoredTensor& tensor);
std::vector<std::byte> copy_of(const io::Tensor& tensor);
/// Stacks experts of one type. Reading holds only one of them in memory beside the result.
PendingWeights open_stack(const std::vector<PendingWeights>& experts);

using Entry = std::variant<Layer, Part, io::StoredTensor>;

class Catalog {
 public:
  using Entries = std::map<std::string, Entry, std::less<>>;

  /// `path` names the checkpoint in errors.
  explicit Catalog(std::filesystem::path path) : path_(std::move(path)) {}

  /// Throws if the name is taken.
  void add(const std::string& name, Entry entry);
  /// Turns a layer or a plain tensor into a layer that Kiln cannot read.
  void refuse(const std::string& name, const std::string& reason);
  /// Turns a plain tensor into a `Part`.
  void mark_as_part(const std::string& name, const std::string& layer);
  /// Keeps a tensor of a layer readable by its own name, for a host that knows its format.
  void keep(const io::StoredTensor& tensor) { kept_.insert_or_assign(tensor.name, tensor); }
  /// Throws once the total exceeds `kMaxExperts`, since each expert takes an entry.
  void count_experts(std::int64_t experts);
  void add_files(const std::vector<std::filesystem::path>& files);

  const std::filesystem::path& path() const { return path_; }
  /// All that it is read from: shards, indexes and configs too.
  const std::vector<std::filesystem::path>& files() const { return files_; }
  const Entries& entries() const { return entries_; }
  std::vector<std::string> names() const;

  /// The layers of the stack `name`, if there is one.
  std::vector<std::string> experts_of(std::string_view name) const;

  // These take a name with or without ".weight", and their errors name the file and the layer.
  // `has`, `open`, `info`, `type` and `weights` also take that of a stack.
  bool has(std::string_view name) const {
    return find_entry(name) != nullptr || !experts_of(name).empty();
  }
  const Entry& find(std::string_view name) const;
  PendingWeights open(std::string_view name) const;
  LayerInfo info(std::string_view name) const;
  WeightType type(std::string_view name) const;
  Weights weights(std::string_view name) const;
  const io::StoredTensor& stored(std::string_view name) const;
  io::Tensor tensor(std::string_view name) const;

  /// Returns `work()`, and makes any `Error` that it throws name the file and the layer.
  template <typename Work>
  auto naming_layer(std::string_view name, const Work& work) const {
    try {
      return work();
    } catch (const Error& error) {
      fail(error.code(), "'{}': layer {}: {}", path_.string(), io::quote(name), error.what());
    }
  }

  /// As `Checkpoint::metadata`.
  std::function<std::string()> metadata = [] { return kNoMetadata; };
  bool may_hold_ggml_types = false;

 private:
  const Entry* find_entry(std::string_view name) const;

  std::filesystem::path path_;
  std::int64_t experts_ = 0;
  io::StoredTensors::Map kept_;
  std::vector<std::filesystem::path> files_;
  Entries entries_;
};

/// Takes what `Checkpoint` does.
Catalog open_catalog(const std::filesystem::path& path);

/// Writes the entries of `catalog` as a Kiln weights file, with one of them in memory at a time.
/// Tensors that are not quantised keep their bytes, whatever their dtype. Every layer is checked
/// before any is written. `progress` is told how many entries are done. `is_model` is as in
/// `WeightsOrigin`.
void convert(const Catalog& catalog, const std::filesystem::path& output,
             const std::function<void(std::size_t done)>& progress = {}, bool is_model = false);

// In companions.cc: these keep a layer from being read without a tensor that changes its value.

/// Whether a tensor with this leaf is a bias, or a scale that Kiln has no use for.
bool leaves_weights_alone(std::string_view part);

/// Refuses each quantised layer whose module holds a tensor that its importer did not take, unless
/// that tensor is known to leave the weights alone.
void refuse_layers_with_unknown_parts(Catalog& catalog);

/// Refuses the plain tensors that are really codes, or floats that need a scale. `method` is asked
/// for the name of their format, and may give none.
void refuse_unknown_formats(Catalog& catalog, const std::function<std::string()>& method);

}  // namespace kiln::checkpoint
