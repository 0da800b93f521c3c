"""The kernels behind the modules. Like layers share theirs, which stay loaded for good."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch

import kiln

ANY_ROWS = 2**31 - 1
USUAL_GEMV_ROWS = 64
# Up to so many rows a `Gemm` is the GEMV, whose own launch costs the host less.
FEW_ROWS = 8

DTYPES = {
    torch.float32: kiln.DType.F32,
    torch.float16: kiln.DType.F16,
    torch.bfloat16: kiln.DType.BF16,
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """How a `Linear` runs."""

    gemv_rows: int = USUAL_GEMV_ROWS
    """With any other value, the GEMV takes so many rows even where the GEMM is faster."""
    batch_invariant: bool = False
    """Takes the GEMV for any number of rows, so that a row's bits never depend on its batch."""
    int8_activations: bool = False
    """Lets a CPU round x to int8, which is faster and coarser."""
    overlap: bool = False
    """Lets a GEMV start reading its weights before the kernel ahead of it ends."""
    tuning: Path | str | None = None
    bundle: Path | str | None = None
    allow_compiling: bool = True


def compile_options(options: Options, max_rows: int = ANY_ROWS) -> kiln.CompileOptions:
    return kiln.CompileOptions(
        max_rows=max_rows,
        overlap=options.overlap,
        tuning=options.tuning,
        bundles=[kiln.Bundle.load(options.bundle)] if options.bundle else [],
        allow_compiling=options.allow_compiling,
    )


def to_kiln_dtype(dtype: torch.dtype) -> kiln.DType:
    if dtype not in DTYPES:
        raise kiln.UnsupportedError(f"the dtype is {dtype}, but must be one of {list(DTYPES)}")
    return DTYPES[dtype]


@cache
def open_device(device: torch.device, threads: int) -> kiln.Device:
    """For a device with an index, as a tensor's has."""
    if device.type == "cpu":
        return kiln.Device("cpu", threads=threads)
    if device.type == "cuda":
        return kiln.Device(f"{'hip' if torch.version.hip else 'cuda'}:{device.index}")
    raise kiln.UnsupportedError(f"the device is {device}, but must be a CPU, CUDA or ROCm device")


Kernel = TypeVar("Kernel")


class Compiled(Generic[Kernel]):
    """Calling it gives a kernel, on a CPU for as many threads as PyTorch has by then."""

    def __init__(
        self, kind: Callable[..., Kernel], op: Any, place: torch.device, how: kiln.CompileOptions
    ) -> None:
        self._make = cache(lambda threads: kind(open_device(place, threads), op, how))
        self._threads = torch.get_num_threads() if place.type == "cpu" else 0
        self._kernel = self._make(self._threads)

    def __call__(self) -> Kernel:
        if self._threads and self._threads != torch.get_num_threads():
            self._threads = torch.get_num_threads()
            with suppress(kiln.UnavailableError):  # Compiling may be forbidden.
                self._kernel = self._make(self._threads)
        return self._kernel


@cache
def swiglu_kernel(
    cols: int, dtype: torch.dtype, place: torch.device
) -> Compiled[kiln.ActivationKernel]:
    op = kiln.Activation("swiglu", cols, to_kiln_dtype(dtype))
    return Compiled(kiln.ActivationKernel, op, place, kiln.CompileOptions())


def gemv_of(
    weights: kiln.WeightType,
    dtype: torch.dtype,
    bias: bool,
    activation: kiln.Formula | str | None,
    options: Options,
) -> kiln.Gemv:
    return kiln.Gemv(
        weights,
        to_kiln_dtype(dtype),
        bias=bias,
        activation=activation,
        int8_activations=options.int8_activations,
    )


def gathering_once(op: kiln.Gemv) -> kiln.Operation:
    return kiln.Operation.gemm(op).replace(kind="gemv", gather_once=True)


@dataclass(frozen=True)
class LinearKernels:
    options: Options
    gemv_rows: int
    gemv: Compiled[kiln.GemvKernel]
    gemm: Compiled[kiln.Kernel] | None = None
    """For more than `gemv_rows` rows."""
    dequantize: Compiled[kiln.DequantizeKernel] | None = None
    activation: Compiled[kiln.ActivationKernel] | None = None
    """Without a GEMM of Kiln's, it follows PyTorch's."""


@dataclass(frozen=True)
class NamedKernels:
    """Those of an operation that is launched by names, and of its variants by their fields."""

    options: Options
    variant: Callable[..., Compiled[kiln.Kernel]]


# A custom op takes no objects, so it finds its kernels here by a key.
LINEAR_KERNELS: dict[str, LinearKernels] = {}
NAMED_KERNELS: dict[str, NamedKernels] = {}


def key_of(kernel: kiln.GemvKernel | kiln.Kernel, options: Options) -> str:
    # A bundle may be replaced under its name, and with it the layout of the packed weights.
    schedules = [info.schedule for info in kernel.info]
    return f"{kernel.device.name}; {kernel.info[-1].name}; {schedules}; {options}"


def compile_linear(op: kiln.Gemv, place: torch.device, options: Options) -> LinearKernels:
    def gemv(rows: int) -> tuple[int, Compiled[kiln.GemvKernel]]:
        return rows, Compiled(kiln.GemvKernel, op, place, compile_options(options, rows))

    # With an activation order, the kernels that have a workspace win from the second row on.
    ordered = op.weights.format.ordered
    if options.batch_invariant:
        if ordered:
            with suppress(kiln.UnavailableError, kiln.UnsupportedError):
                many = Compiled(kiln.Kernel, gathering_once(op), place, compile_options(options))
                return LinearKernels(options, *gemv(1), many)
        return LinearKernels(options, *gemv(ANY_ROWS))
    how = compile_options(options)
    usual_rows = 1 if ordered else FEW_ROWS
    few = gemv(usual_rows if options.gemv_rows == USUAL_GEMV_ROWS else options.gemv_rows)
    dequantize = Compiled(kiln.DequantizeKernel, kiln.Dequantize(op, op.dtype), place, how)
    # A bundle of version 1 has no GEMM, and compiling one may be forbidden or impossible.
    with suppress(kiln.UnavailableError, kiln.UnsupportedError):
        gemm = Compiled(kiln.Kernel, kiln.Operation.gemm(op), place, how)
        return LinearKernels(options, *few, gemm, dequantize)
    after = None
    if op.activation:
        activation = kiln.Activation(op.activation, op.weights.n, op.dtype)
        after = Compiled(kiln.ActivationKernel, activation, place, how)
    return LinearKernels(options, *gemv(options.gemv_rows), None, dequantize, after)


def prepare_linear(op: kiln.Gemv, place: torch.device, options: Options) -> str:
    """Compiles all that a layer may launch, and returns its key."""
    first = Compiled(kiln.GemvKernel, op, place, compile_options(options, max_rows=1))
    if (key := key_of(first(), options)) not in LINEAR_KERNELS:
        LINEAR_KERNELS[key] = compile_linear(op, place, options)
    return key


def prepare_named(op: kiln.Operation, place: torch.device, options: Options) -> str:
    how = compile_options(options)
    variant = cache(lambda **fields: Compiled(kiln.Kernel, op.replace(**fields), place, how))
    key = key_of(variant()(), options)
    NAMED_KERNELS.setdefault(key, NamedKernels(options, variant))
    return key
