"""What release 0.2.0 adds to the Python package, which every later one must go on doing."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import distributed

import kiln
import kiln.torch

SAVED = Path(__file__).resolve().parents[1] / "torch_v2/saved"
EXPECTED = torch.load(SAVED.parent / "expected.pt")
TOKENS, LOGITS = EXPECTED["tokens"], EXPECTED["logits"]
CPU = kiln.Device("cpu")


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))


def near(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def launch(kernel, **operands):
    size = kernel.workspace_size(len(operands["x"]))
    kernel.launch(**operands, workspace=np.empty(size + 1, np.uint8))


def test_a_gemm_on_a_published_format():
    matrix = np.tile(np.float32([6, -1.5, 0, 2]), (8, 16))
    weights = kiln.Weights.quantize(matrix, format="mxfp4")
    assert weights.type.format == kiln.WeightFormat.named("mxfp4")
    op = kiln.Operation.gemm(kiln.Gemv(weights.type, kiln.DType.F32))
    assert json.loads(op.to_json())["kind"] == "gemm" and kiln.supports(op, CPU.target)
    kernel = kiln.Kernel(
        CPU, kiln.Operation.from_json(op.to_json()), kiln.CompileOptions(max_rows=9)
    )
    x, y = np.arange(9 * 64, dtype=np.float32).reshape(9, 64), np.empty((9, 8), np.float32)
    packed = kernel.pack(weights)
    launch(kernel, x=x, weights=packed, y=y, alpha=2)
    near(y, 2 * x @ matrix.T)
    near(kernel.unpack(packed, weights.type).dequantize(), matrix)


def test_the_shards_of_a_checkpoints_experts_add_up():
    checkpoint = kiln.Checkpoint(SAVED, kiln.WeightForm.NATIVE)
    assert checkpoint.metadata()["model_type"] == "mixtral"
    (layer,) = checkpoint.expert_layers()
    op = checkpoint.experts(layer, top_k=2).replace(dtype="f32")
    weights = checkpoint.expert_weights(layer)
    x, total = np.linspace(-1, 1, 64, dtype=np.float32)[None], 0
    for rank in range(2):
        shard = kiln.ExpertShard(kiln.ExpertSplit.BY_WIDTH, rank, 2)
        kernel = kiln.Kernel(CPU, shard.operation(op), kiln.CompileOptions(max_rows=1))
        own, y = shard.weights(op, weights), np.empty_like(x)
        routing = {"ids": np.int32([[2, -1]]), "routing": np.float32([[0.5, 9]])}
        launch(kernel, x=x, **routing, up=kernel.pack(own.up), down=kernel.pack(own.down), y=y)
        total += y[0]
    gate, up = np.split(weights.up.dequantize()[2] @ x[0], 2)
    near(total, 0.5 * weights.down.dequantize()[2] @ (gate / (1 + np.exp(-gate)) * up))


def test_the_decoder():
    decoder = kiln.Decoder(SAVED, CPU, context=8, dtype=kiln.DType.F32)
    assert (decoder.context, decoder.vocabulary) == (8, LOGITS.shape[1])
    assert decoder.feed(TOKENS) == LOGITS[-1].argmax()
    decoder.rewind(1)
    decoder.feed(TOKENS[1:2])
    assert decoder.length == 2
    near(decoder.logits(), LOGITS[1])


@torch.inference_mode()
def test_a_model_on_one_rank():
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        model = kiln.torch.parallelize(kiln.torch.from_pretrained(SAVED))
        near(model(torch.tensor([TOKENS])).logits[0], LOGITS)
    finally:
        distributed.destroy_process_group()


def test_the_options_of_generate():
    command = [sys.executable, "-m", "kiln", "generate", "--help"]
    words = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    options = "gguf-file tokenizer raw tokens temperature seed bits context dtype cache-dtype"
    for name in f"{options} int8-activations no-int8-activations device threads".split():
        assert f"--{name}" in {word.strip(",") for word in words}
