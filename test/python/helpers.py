"""What the tests of `kiln.torch` share."""

import subprocess
from pathlib import Path

import torch
from safetensors.torch import save_file

import kiln
import kiln.torch

ROOT = Path(__file__).parents[2]
# The accuracy promise, as relative L2 errors.
TOLERANCES = {torch.float32: 1e-5, torch.float16: 1e-3, torch.bfloat16: 8e-3}
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def random_weights(n, k, seed=0, **options):
    return kiln.Weights.quantize(randn(n, k, seed=seed) / k**0.5, **options)


def matrix_of(weights):
    return torch.from_numpy(weights.dequantize()).double()


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    actual, expected = actual.detach().cpu().double(), expected.detach().cpu().double()
    return ((actual - expected).norm() / expected.norm()).item()


def round_weights(model, **options):
    """Leaves the layers as they are, but gives them the values that quantising would."""
    for name, module in model.named_modules():
        kind = type(module).__name__
        if kind in ("Linear", "Conv1D") and name != "lm_head":
            matrix = module.weight.data.t() if kind == "Conv1D" else module.weight.data
            matrix.copy_(matrix_of(kiln.Weights.quantize(matrix.contiguous(), **options)))
    return model


def count(model, kind):
    return sum(isinstance(module, kind) for module in model.modules())


def command(*arguments):
    subprocess.run([Path(kiln.__file__).parent / "bin/kiln", *map(str, arguments)], check=True)


def write_checkpoint(folder, tensors, include=None):
    """Quantises the tensors that match `include`, in groups of 32."""
    dense, quantised = folder / "dense.safetensors", folder / "int4.safetensors"
    save_file({name: each.contiguous().clone() for name, each in tensors.items()}, dense)
    if include is None:
        return dense
    command("quantize", dense, "--group", 32, "--include", include, "-o", quantised)
    return quantised


def origins(model):
    """Where the model's kernels came from, since a cache would hide that a bundle lacks one."""
    layers = (module for module in model.modules() if isinstance(module, kiln.torch.Linear))
    prepared = [kiln.torch._kernels.LINEAR_KERNELS[layer._key] for layer in layers]
    kernels = [each for own in prepared for each in (own.gemv, own.dequantize, own.activation)]
    return {info.origin for kernel in kernels if kernel for info in kernel().info}


def with_order(weights):
    n, k = weights.type.n, weights.type.k
    order = torch.randperm(k, generator=torch.Generator().manual_seed(0)).int()
    form = kiln.WeightFormat(group=weights.type.format.group, ordered=True)
    return kiln.Weights(kiln.WeightType(n, k, form), **weights.arrays(), order=order)
