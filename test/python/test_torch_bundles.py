"""A bundle holds every kernel that a model launches."""

import pytest
import torch

import kiln
import kiln.torch
from helpers import command, count, origins, write_checkpoint
from kiln.torch import FeedForward, Options
from tiny_models import build

MLP = "model.layers.0.mlp"


def small(**changes):
    return build(num_hidden_layers=1, **changes)


def test_an_export_serves_every_model_that_the_file_fits(tmp_path):
    tensors = small().state_dict()
    for part in ("gate", "up", "down"):
        tensors[f"{MLP}.{part}_proj.bias"].zero_()
    path, bundle = write_checkpoint(tmp_path, tensors, f"{MLP}.*.weight"), tmp_path / "bundle"
    export = "cache", "export", "--target", "cpu", "--dtype", "f32", "--m", 1
    command(*export, "--weights", path, "-o", bundle)
    options = Options(bundle=bundle, allow_compiling=False)
    for activation in ("silu", "gelu", "gelu_pytorch_tanh", "relu"):
        for bias in (False, True):
            model = kiln.torch.load(
                small(hidden_act=activation, mlp_bias=bias), path, options=options
            )
            assert count(model, FeedForward) == (activation != "relu")
            assert origins(model) == {kiln.Origin.BUNDLE}


@pytest.mark.parametrize(
    ("own", "given"),
    [
        ({"overlap": True}, {}),
        ({}, {"batch_invariant": True}),
        ({}, {"int8_activations": True}),
    ],
)
def test_a_bundle_serves_the_layers_own_options_or_those_given(tmp_path, own, given):
    def quantised(**options):
        model = torch.nn.Sequential(torch.nn.Linear(32, 16))
        return kiln.torch.quantize(model, options=Options(**options))

    bundle = tmp_path / "bundle"
    chosen = Options(**given) if given else None
    kiln.torch.compile_bundle(quantised(**own), kiln.Target.host(), chosen).save(bundle)
    for options in [given] if given else [own, {}]:
        model = quantised(**options, bundle=bundle, allow_compiling=False)
        assert origins(model) == {kiln.Origin.BUNDLE}


def test_a_bundle_without_a_gemm_serves_long_prompts(tmp_path):
    weights = kiln.Weights.quantize(torch.randn(32, 128).numpy())
    op = kiln.Gemv(weights.type, kiln.DType.F32, activation="swiglu")
    as_released = [op, kiln.Dequantize(op, op.dtype), kiln.Activation("swiglu", 32, op.dtype)]
    kiln.compile_bundle(as_released, kiln.Target.host()).save(tmp_path / "bundle")
    options = Options(bundle=tmp_path / "bundle", allow_compiling=False)
    x = torch.randn(70, 128)
    gate, up = (x @ torch.from_numpy(weights.dequantize()).T).chunk(2, -1)
    y = kiln.torch.Linear(weights, activation="swiglu", options=options)(x)
    torch.testing.assert_close(y, torch.nn.functional.silu(gate) * up, rtol=1e-4, atol=1e-3)
