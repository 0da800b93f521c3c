#include "tools/decoder/decoder.h"

#include <mutex>

#include <nanobind/stl/filesystem.h>

#include "tools/python/module/module.h"

namespace kiln::python {
namespace {

// Its calls release the interpreter's lock, so it needs one of its own.
struct LockedDecoder {
  decoder::Decoder decoder;
  std::mutex mutex{};

  template <typename Work>
  auto with(const Work& work) {
    const nb::gil_scoped_release release;
    const std::scoped_lock lock(mutex);
    return work(decoder);
  }
};

void construct_decoder(LockedDecoder* self, const std::filesystem::path& path,
                       const std::optional<Device>& device, std::optional<std::int64_t> context,
                       std::optional<DType> dtype, std::optional<DType> cache_dtype,
                       bool int8_activations, std::optional<int> bits, std::int64_t group,
                       bool zero_point) {
  const auto quantize =
      bits ? std::optional(QuantizeOptions{*bits, group, zero_point}) : std::nullopt;
  new (self) LockedDecoder{{device ? *device : Device::open(),
                            *decoder::open_model(path),
                            {context, dtype, cache_dtype, int8_activations, quantize}}};
}

}  // namespace

void bind_decoder(nb::module_& module) {
  using decoder::Decoder;
  nb::class_<LockedDecoder>(module, "Decoder", "One sequence of a model, all in Kiln's kernels.")
      .def("__init__", construct_decoder, "path"_a, "device"_a = nb::none(), nb::kw_only(),
           "context"_a = nb::none(), "dtype"_a = nb::none(), "cache_dtype"_a = nb::none(),
           "int8_activations"_a = false, "bits"_a = nb::none(), "group"_a = 64,
           "zero_point"_a = true, WithoutGil(),
           "Loads a Hugging Face directory or a GGUF file. `bits` quantises its floats.")
      .def(
          "feed",
          [](LockedDecoder& self, const std::vector<std::int32_t>& tokens) {
            return self.with([&](Decoder& own) { return own.feed(tokens); });
          },
          "tokens"_a, "Appends tokens to the sequence, and returns the likeliest one to follow.")
      .def(
          "logits",
          [](LockedDecoder& self) {
            std::vector<float> values = self.with([](Decoder& own) { return own.logits(); });
            float* const data = values.data();
            const std::size_t size = values.size();
            return nb::ndarray<nb::numpy, float, nb::ndim<1>>(data, {size},
                                                              hand_over(std::move(values)));
          },
          "Of the token that follows the last `feed`.")
      .def(
          "rewind",
          [](LockedDecoder& self, std::int64_t length) {
            self.with([&](Decoder& own) { own.rewind(length); });
          },
          "length"_a = 0, "Forgets all but the first `length` tokens.")
      .def_prop_ro(
          "length",
          [](LockedDecoder& self) { return self.with([](Decoder& own) { return own.length(); }); })
      .def_prop_ro("context", [](const LockedDecoder& self) { return self.decoder.context(); })
      .def_prop_ro("vocabulary",
                   [](const LockedDecoder& self) { return self.decoder.vocabulary(); });
}

}  // namespace kiln::python
