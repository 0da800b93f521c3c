"""The published formats, stacks and metadata, from Python and PyTorch."""

import copy
import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import kiln
import kiln.torch
from helpers import ROOT, TOLERANCES, matrix_of, randn, random_weights, relative_error

DATA = ROOT / "test" / "data"
GGUF = DATA / "gguf" / "more_blocks.gguf"


def test_a_checkpoint_gives_its_metadata():
    folder = DATA / "checkpoints" / "mlx_int4"
    assert kiln.Checkpoint(folder).metadata() == json.loads((folder / "config.json").read_text())
    assert isinstance(kiln.Checkpoint(GGUF).metadata()["general.architecture"], str)


def test_the_released_call_widens_and_the_native_form_does_not():
    wide = kiln.Checkpoint(GGUF).weights("q5_k")
    native = kiln.Checkpoint(GGUF, kiln.WeightForm.NATIVE).weights("q5_k")
    assert (wide.type.format.bits, native.type.format.bits) == (8, 5)
    assert (wide.dequantize() == native.dequantize()).all()


@pytest.mark.parametrize(
    "name", ["q2_k", "q3_k", "q5_k", "q5_1", "iq4_xs", "nvfp4", "q1_0", "f8_e4m3.weight"]
)
def test_a_module_runs_and_stores_a_native_format(name):
    weights = kiln.Checkpoint(GGUF, kiln.WeightForm.NATIVE).weights(name)
    expected = load_file(DATA / "gguf" / "more_expected.safetensors")[name].double()
    layer = kiln.torch.Linear(random_weights(*expected.shape))
    layer.load_state_dict(copy.deepcopy(kiln.torch.Linear(weights)).state_dict())
    x = randn(3, expected.shape[1])
    assert relative_error(layer(x), x.double() @ expected.T) < TOLERANCES[x.dtype]


@pytest.mark.parametrize("name", ["mxfp4", "nvfp4", "mxfp8", "fp8_block"])
def test_a_model_is_quantised_to_a_published_format(name):
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(160, 130, bias=False)), randn(3, 160)
    matrix = matrix_of(kiln.Weights.quantize(model[0].weight.detach(), format=name))
    with pytest.raises(kiln.InvalidArgumentError, match="no other setting"):
        kiln.torch.quantize(model, format=name, bits=8)
    stored = kiln.torch.quantize(model, format=name).state_dict()
    model.load_state_dict(stored)
    assert relative_error(model(x), x.double() @ matrix.T) < TOLERANCES[x.dtype]


def test_numbered_matrices_of_floats_have_the_shape_of_their_stack(tmp_path):
    save_file({f"w.{i}": torch.ones(2, 16) for i in range(3)}, tmp_path / "m.safetensors")
    checkpoint = kiln.Checkpoint(tmp_path / "m.safetensors")
    assert tuple(checkpoint.info("w").shape) == checkpoint.weights("w").dequantize().shape


def test_floats_are_weights_too():
    matrix, x = randn(8, 40).half(), randn(2, 40)
    layer = kiln.torch.Linear(kiln.Weights.dense(matrix))
    layer.load_state_dict(layer.state_dict())
    assert relative_error(layer(x), x.double() @ matrix.double().T) < TOLERANCES[x.dtype]


def test_a_launch_names_the_expert_of_a_stack():
    experts = [random_weights(8, 32, seed, format="mxfp4") for seed in range(3)]
    stack = kiln.stack_experts(experts)
    kernel = kiln.Kernel(kiln.Device("cpu"), kiln.Gemv(stack.type, kiln.DType.F32))
    x, y = randn(1, 32).numpy(), np.empty((1, 8), np.float32)
    kernel.launch(x=x, weights=kernel.pack(stack), y=y, expert=2)
    np.testing.assert_allclose(y, x @ experts[2].dequantize().T, atol=1e-5)
    with pytest.raises(kiln.InvalidArgumentError, match="expert"):
        kernel.launch(x=x, weights=kernel.pack(stack), y=y, expert=3)
