"""Compiles the kernels of a whole model ahead of time."""

from collections.abc import Iterator
from dataclasses import replace

from torch import nn

import kiln

from ._embedding import Embedding, tables_in
from ._experts import Experts, fields_from
from ._joined import Part
from ._kernels import Options, compile_options, gathering_once, gemv_of
from ._modules import Linear
from ._norm import RMSNorm, norm_of

Operation = kiln.Gemv | kiln.Dequantize | kiln.Operation


def operations_of(layer: Linear, options: Options) -> Iterator[Operation]:
    op = gemv_of(layer.op.weights, layer.dtype, layer.bias is not None, layer.activation, options)
    yield from (layer.op, op)
    if op.weights.format.ordered:
        yield gathering_once(op)
    if not options.batch_invariant:
        yield from (kiln.Operation.gemm(op), kiln.Dequantize(op, op.dtype))


def compile_bundle(
    model: nn.Module, target: kiln.Target, options: Options | None = None
) -> kiln.Bundle:
    """All kernels of Kiln's layers in `model`, in their present dtype, for any target.

    It serves layers with `options`, or without those, both with their own and with the defaults.
    """
    modules = list(model.modules())
    wholes = [each._joint.whole if isinstance(each, Part) else each for each in modules]
    layers = [each for each in (*wholes, *tables_in(model)) if isinstance(each, Linear)]
    experts = [each for each in modules if isinstance(each, Experts)]
    if not layers and not experts:
        raise kiln.InvalidArgumentError("the model holds no layer of Kiln's; quantise it first")
    uses = [] if options else [(layer, layer.options) for layer in layers]
    options = options or Options()
    uses += [(layer, options) for layer in layers]
    ops: list[Operation] = [op for layer, each in uses for op in operations_of(layer, each)]
    ops += [each._operation() for each in modules if isinstance(each, Embedding)]
    scales = [each.weight for each in modules if isinstance(each, RMSNorm)]
    ops += [norm_of(len(each), each.dtype) for each in scales]
    for each in experts:
        ops += [each.op, each.op.replace(**fields_from(options))]
    # A kernel that is compiled for overlap also serves without.
    overlap = any(each.overlap for each in (options, *(use for _, use in uses)))
    return kiln.compile_bundle(ops, target, compile_options(replace(options, overlap=overlap)))
