#pragma once

// What version 2 adds for hosts: operations by name, formats, checkpoints and the IR.

#include "kiln/dlpack.h"

#include "test/data/cpp_api_v2/operations.h"

namespace guard::v2 {

inline void check_by_name(const Device& cpu) {
  const Operation op = operation_from_json(R"({"kind": "norm", "cols": 2, "dtype": "f32"})");
  EXPECT(std::get<Norm>(operation_from_json(to_json(op))).cols == 2);
  const std::string gemv = R"({"kind": "gemv", "weights": )" + to_json(WeightType{2, 32}) +
                           R"(, "activation": )" + to_json(Formula::named("relu")) + "}";
  const Gemv parsed = std::get<Gemv>(operation_from_json(gemv));
  EXPECT(parsed.weights == WeightType{2, 32} && parsed.activation == Formula::named("relu"));

  const auto operand = [](const std::vector<OperandInfo>& all, std::string_view name) {
    return *std::ranges::find(all, name, &OperandInfo::name);
  };
  const OpKernel kernel(cpu, op);
  const OperandInfo y = operand(kernel.operands(), "y");
  EXPECT(y.kind == OperandKind::Output && y.dtype == DType::F32 && y.rows == kEachRow &&
         y.cols == 2);
  EXPECT(y.present && !y.summary.empty() && std::ranges::count(y.may_replace, "x") == 1 &&
         !y.is_cache);
  EXPECT(operand(operands_of(op), "epsilon").kind == OperandKind::Number);
  EXPECT(operand(operands_of(op), "epsilon").value == 1e-6F);
  EXPECT(operand(operands_of(op), "x").kind == OperandKind::Input);
  EXPECT(operand(operands_of(parsed), "weights").kind == OperandKind::Weights);
  EXPECT(std::holds_alternative<Norm>(kernel.operation()) && kernel.packed_size() == 0);

  Floats values{3, -3};
  const std::array<NamedArgument, 3> arguments{
      {{"x", TensorArgument{values.data()}},
       {.name = "y", .value = TensorArgument{values.data()}},
       {"epsilon", 7.0F}}};
  kernel.launch(1, arguments);
  EXPECT(near(values, {0.75, -0.75}));
  std::int64_t cols = 2;
  const DLTensor tensor{values.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &cols, nullptr, 0};
  const std::array<KilnOperand, 2> operands{{{"x", &tensor, 0}, {"y", &tensor, 0}}};
  KilnArgs args = kiln_args();
  args.operands = operands.data();
  args.operand_count = operands.size();
  dlpack::launch(kernel, args);
  EXPECT(near(values, {1, -1}));
}

inline void check_formats(const Device& cpu) {
  const Floats matrix = tabulate(kN * kK, [](int i) { return i % 32 == 0 ? 6 : i % 5 - 2; });
  const Weights weights =
      Weights::quantize(matrix.data(), DType::F32, kN, kK, QuantizeOptions::named("mxfp4"));
  const WeightType& type = weights.type();
  EXPECT(type.format == WeightFormat::named("MXFP4") && weights.dequantize() == matrix);
  EXPECT(type.format.encoding == Encoding::F4E2M1 && type.format.scale_dtype == DType::F8E8M0);
  EXPECT(WeightFormat::named("f16").encoding == Encoding::F16 &&
         WeightFormat::named("bf16").encoding == Encoding::BF16);
  EXPECT(WeightFormat::named("f32").encoding == Encoding::F32);
  EXPECT(WeightFormat::named("nvfp4").factor_channels == kAllChannels);

  std::map<std::string_view, std::span<const std::byte>> arrays;
  for (const WeightArray& array : type.arrays()) {
    arrays[array.name] = weights.array(array.name);
    EXPECT(arrays[array.name].size() == array.shape[0] * array.shape[1] * size_of(array.dtype));
  }
  EXPECT(Weights::from_arrays(type, arrays).dequantize() == matrix);

  const Embedding op{type, DType::F32};
  const EmbeddingKernel kernel(cpu, op, {.max_rows = 1});
  EXPECT(warm_cache(op, cpu.target(), {.max_rows = 1}).at(0).origin == Origin::MemoryCache);
  EXPECT(kernel.can_unpack(kernel.op().weights));
  EXPECT(kernel.unpack(pack_for(weights, op, cpu.target()), type).dequantize() == matrix);
}

inline void check_checkpoints(const fs::path& data) {
  const fs::path file = data / "gguf/mixed.gguf";
  const Checkpoint native(file, WeightForm::Native);
  EXPECT(native.weights("token_embd").type().format == WeightFormat::named("q4_k"));
  EXPECT(Checkpoint(file, WeightForm::Widened).weights("token_embd").type().format.super_group ==
         0);
  EXPECT(native.weights("blk.0.ffn_up_exps.weight").type().experts == 2);
  EXPECT(native.tensor_bytes("blk.0.attn_q.bias").shape == std::vector<std::int64_t>{4});

  const Checkpoint mixture(data / "torch_v2/saved");
  EXPECT(mixture.metadata().find("mixtral") != std::string::npos);
  const std::string layer = mixture.expert_layers().at(0);
  EXPECT(mixture.experts(layer).down == mixture.expert_weights(layer).down.type());
}

inline void check_ir() {
  using enum ir::Scalar;
  const Target target = Target::parse("h100");
  EXPECT(target.has(feature::kAsyncCopy) && target.has(feature::kBulkCopy) &&
         target.has(feature::kWarpgroupMatrix));
  EXPECT(Target::parse("mi300x").has(feature::kMfma) &&
         Target::parse("hip:gfx1100").has(feature::kWmmaGfx11));
  EXPECT(Target::parse("hip:gfx1201").has(feature::kWmmaGfx12));

  Floats expected;
  const ir::Function function("additions", 32, [&](ir::KernelBuilder& b) {
    const ir::Array x = b.constant_input("x", F32);
    const ir::Array y = b.output("y", F32);
    const ir::Value pair = x.load(0, 2);
    b.start_dependents();
    b.await_dependencies();
    const auto is = [&](ir::Value value, double result) {
      if (value.type == Bool) value = select(value, b.constant(F32, 1), 0);
      b.when(equal(b.thread_index(), 0), [&] { y.store(expected.size(), value); });
      expected.push_back(static_cast<float>(result));
    };
    is(pair[0] <= pair[1], 1);
    is(pair[0] >= pair[1], 0);
    is(not_equal(pair[0], pair[1]), 1);
    is(sin(pair[1]), std::sin(2.5));
    is(cos(pair[1]), std::cos(2.5));
    is(convert(convert(pair[0], I32), F32), -1);
    is(sum_of_lanes(pair), 1);
    is(max_of_lanes(pair), 2.5);
    is(sum_of_threads(convert(b.thread_index(), F32), 4), 6);
    is(max_of_threads(convert(b.thread_index(), F32), 8), 7);
  });
  const Device sim = Device::simulate(target);
  const IrKernel kernel(sim, function);
  const Buffer y = to_device(sim, Floats(expected.size()));
  kernel.launch({.x = 1}, {to_device(sim, Floats{-1.5, 2.5}), y}, {.overlap = true});
  EXPECT(near(to_host(y), expected));
}

}  // namespace guard::v2
