"""The custom ops of the namespace `kiln`, which run on the current stream.

A custom op costs more than its launch does. So an eager call that nothing traces goes round it.
"""

from collections.abc import Callable
from typing import Any

import torch

# A custom op would import this at its first call. If a process group exists by then, that keeps it
# alive past `destroy_process_group`, and its threads may abort the exit.
import torch._dynamo
from torch import Tensor
from torch.utils.dlpack import to_dlpack

import kiln

from ._kernels import LINEAR_KERNELS, NAMED_KERNELS, LinearKernels, swiglu_kernel

Launch = Callable[..., Tensor]


def view(tensor: Tensor | None) -> Any:
    """Unlike `Tensor.__dlpack__`, this neither synchronises streams nor minds gradients."""
    return None if tensor is None else to_dlpack(tensor)


def stream_of(x: Tensor) -> int:
    return torch._C._cuda_getCurrentRawStream(x.get_device()) if x.is_cuda else 0


def empty_rows(x: Tensor, width: int) -> Tensor:
    *rows, _ = x.shape  # Slicing a shape takes half as long as the allocation.
    return x.new_empty(*rows, width)


def is_watched(x: Tensor) -> bool:
    return bool(
        torch.compiler.is_compiling()
        or type(x) is not Tensor
        or x.requires_grad
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
        or torch._C._autograd._profiler_enabled()
    )


def custom_op(fake: Launch) -> Callable[[Launch], Launch]:
    """For a function whose first argument is x. `fake` takes the same, and computes nothing."""

    def register(launch: Launch) -> Launch:
        op = torch.library.custom_op(f"kiln::{launch.__name__}", launch, mutates_args=())
        op.register_fake(fake)

        def call(x: Tensor, *others: Any) -> Tensor:
            y: Tensor = (op if is_watched(x) else launch)(x, *others)
            return y

        return call

    return register


def dequantize(kernels: LinearKernels, packed: Tensor, dtype: torch.dtype) -> Tensor:
    assert kernels.dequantize is not None
    weights = kernels.gemv().op.weights
    matrix = packed.new_empty((weights.n, weights.k), dtype=dtype)
    kernels.dequantize().launch(view(packed), view(matrix), stream=stream_of(packed))
    return matrix


def norm(kernel: kiln.Kernel, x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    x = x.contiguous()
    y = torch.empty_like(x)
    kernel.launch(x=view(x), y=view(y), x_scale=view(weight), epsilon=epsilon, stream=stream_of(x))
    return y


def workspace_for(kernel: kiln.Kernel, x: Tensor) -> Tensor:
    return x.new_empty(kernel.workspace_size(x.shape[:-1].numel()), dtype=torch.uint8)


def through_torch(kernels: LinearKernels, x: Tensor, packed: Tensor, bias: Tensor | None) -> Tensor:
    matrix = dequantize(kernels, packed, x.dtype)
    with torch.autocast(x.device.type, enabled=False):
        product = torch.nn.functional.linear(x, matrix, bias)
    if kernels.activation is None:
        return product
    y = empty_rows(x, kernels.gemv().op.output_cols)
    kernels.activation().launch(view(product), view(y), stream=stream_of(x))
    return y


@custom_op(lambda x, packed, bias, width, key: empty_rows(x, width))
def linear(x: Tensor, packed: Tensor, bias: Tensor | None, width: int, key: str) -> Tensor:
    kernels = LINEAR_KERNELS[key]
    x = x.contiguous()
    if x.numel() > kernels.gemv_rows * x.size(-1):
        if kernels.gemm is None:
            return through_torch(kernels, x, packed, bias)
        y = empty_rows(x, width)
        kernels.gemm().launch(
            x=view(x),
            weights=view(packed),
            y=view(y),
            bias=view(bias),
            workspace=view(workspace_for(kernels.gemm(), x)),
            stream=stream_of(x),
            overlap=kernels.options.overlap,
        )
        return y
    y = empty_rows(x, width)
    kernels.gemv().launch(
        to_dlpack(x),
        to_dlpack(packed),
        to_dlpack(y),
        bias=view(bias),
        stream=stream_of(x),
        overlap=kernels.options.overlap,
    )
    return y


@custom_op(lambda x: empty_rows(x, x.shape[-1] // 2))
def silu_and_mul(x: Tensor) -> Tensor:
    kernel = swiglu_kernel(x.shape[-1], x.dtype, x.device)()
    y = empty_rows(x, x.shape[-1] // 2)
    kernel.launch(view(x.contiguous()), view(y), stream=stream_of(x))
    return y


@custom_op(lambda ids, packed, shape, dtype, key: ids.new_empty(*ids.shape, shape[1], dtype=dtype))
def embedding(
    ids: Tensor, packed: Tensor, shape: list[int], dtype: torch.dtype, key: str
) -> Tensor:
    is_valid = ((ids >= 0) & (ids < shape[0])).all()
    if ids.is_cuda:
        torch._assert_async(is_valid)
    elif not is_valid:
        raise IndexError(f"an id is outside the embedding's {shape[0]} rows")
    y = ids.new_empty(*ids.shape, shape[1], dtype=dtype)
    NAMED_KERNELS[key].variant()().launch(
        x=view(ids.int().contiguous().view(-1, 1)),
        weights=view(packed),
        y=view(y.view(-1, shape[1])),
        stream=stream_of(ids),
    )
    return y


@custom_op(lambda x, ids, routing, tensors, names, key: x.new_empty(x.shape))
def experts(
    x: Tensor, ids: Tensor, routing: Tensor, tensors: list[Tensor], names: str, key: str
) -> Tensor:
    """`names` are those of the operands that `tensors` are, between spaces."""
    kernels = NAMED_KERNELS[key]
    kernel = kernels.variant(top_k=ids.shape[-1])()
    y = x.new_empty(x.shape)
    kernel.launch(
        x=view(x.contiguous()),
        ids=view(ids.int().contiguous()),
        routing=view(routing.float().contiguous()),
        y=view(y),
        workspace=view(workspace_for(kernel, x)),
        stream=stream_of(x),
        overlap=kernels.options.overlap,
        **dict(zip(names.split(), map(view, tensors), strict=True)),
    )
    return y
