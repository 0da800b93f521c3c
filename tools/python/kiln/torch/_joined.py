"""Layers that keep their names and their places in a model, but run in one launch."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn

import kiln

from ._kernels import gemv_of, prepare_linear
from ._modules import Linear
from ._weight import Matrix


class Joint:
    """Holds the weights of some parts in one layer. Each part holds its own bias."""

    def __init__(self, whole: Linear, widths: Sequence[int]) -> None:
        self.whole, self.widths = whole, list(widths)
        ranges = pairwise(accumulate(widths, initial=0))
        self.parts = [Part(self, index, range(*each)) for index, each in enumerate(ranges)]

    def bias(self) -> Tensor | None:
        if self.whole._parameters["bias"] is None:
            return None
        biases: list[Any] = [part.bias for part in self.parts]
        return torch.cat(biases)

    def with_biases(self) -> Linear:
        """The whole layer, for use without its parts."""
        if (bias := self.bias()) is not None:
            self.whole.bias = nn.Parameter(bias.detach(), requires_grad=False)
        return self.whole

    def launch(self, x: Tensor, key: str | None = None) -> Tensor:
        return self.whole._launch(x, self.bias(), key or self.whole._key)

    def result_of(self, index: int, x: Tensor) -> Tensor:
        raise NotImplementedError


class Projections(Joint):
    """Q, K and V. The first that is called computes all, and keeps the rest for the same x."""

    waiting: tuple[Tensor, int, dict[int, Tensor]] | None = None

    def result_of(self, index: int, x: Tensor) -> Tensor:
        version = 0 if torch.compiler.is_compiling() or x.is_inference() else x._version
        waiting = self.waiting
        if not (waiting and waiting[0] is x and waiting[1] == version and index in waiting[2]):
            results = self.launch(x).unsafe_split_with_sizes(self.widths, -1)
            waiting = x, version, dict(enumerate(results))
        y = waiting[2].pop(index)
        self.waiting = waiting if waiting[2] else None
        return y.contiguous()


class Gated(Joint):
    """Gate and up with their activation. It is the `forward` of their block."""

    def serve(self, block: nn.Module) -> None:
        self.block, self.training = block, block.training
        self.children = {name: each for name, each in block._modules.items() if name != "down_proj"}
        vars(block)["forward"] = self.forward

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        block = self.block
        if kwargs or len(args) != 1 or not self.is_untouched():
            return type(block).forward(block, *args, **kwargs)
        down: Any = block._modules["down_proj"]
        return down(self.launch(args[0]))

    def is_untouched(self) -> bool:
        """An adapter or a hook needs the results that the fused launch skips."""
        for name, child in self.children.items():
            if child is None or self.block._modules[name] is not child:
                return False
            if child._forward_hooks or child._forward_pre_hooks or "forward" in vars(child):
                return False
        return self.block.training == self.training and all(isinstance(p, Part) for p in self.parts)

    def result_of(self, index: int, x: Tensor) -> Tensor:
        names = ["gate", "up"] if len(self.parts) == 1 else [("gate", "up")[index]]
        return torch.cat([self.launch(x, self.key_of(name)) for name in names], dim=-1)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def key_of(self, half: str) -> str:
        """A formula that only picks a half reads the same packed weights."""
        whole, keys = self.whole, vars(self).setdefault("keys", {})
        if (whole._key, half) not in keys:
            formula = kiln.Formula.parse(half)
            op = gemv_of(whole.op.weights, whole.dtype, whole.op.bias, formula, whole.options)
            keys[whole._key, half] = prepare_linear(op, whole.device, whole.options)
        key: str = keys[whole._key, half]
        return key

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "keys": {}}


class Part(Linear):
    """Some output channels of a joint."""

    def __init__(self, joint: Joint, index: int, channels: range) -> None:
        nn.Module.__init__(self)
        whole = joint.whole
        self._joint, self._index, self._channels = joint, index, channels
        self.activation, self.options = None, whole.options
        self.in_features, self.out_features = whole.in_features, len(channels)
        bias = None if whole.bias is None else whole.bias[channels.start : channels.stop].clone()
        self.register_parameter("bias", None if bias is None else nn.Parameter(bias, False))

    @property
    def device(self) -> torch.device:
        return self._joint.whole.device

    @property
    def dtype(self) -> torch.dtype:  # type: ignore[override]
        return self._joint.whole.dtype

    @property
    def op(self) -> kiln.Gemv:  # type: ignore[override]
        own = kiln.WeightType(
            len(self._channels), self.in_features, self._joint.whole.op.weights.format
        )
        return gemv_of(own, self.dtype, self.bias is not None, None, self.options)

    @property
    def weights(self) -> kiln.Weights:
        return kiln.select_outputs(self._joint.whole.weights, self._channels)

    def forward(self, x: Tensor) -> Tensor:
        if not isinstance(self, Part):  # A hook has just written to the weight.
            return type(self).forward(self, x)
        return self._joint.result_of(self._index, x)

    def extra_repr(self) -> str:
        return f"{self._channels} of {self._joint.whole.extra_repr()}"

    def _dequantize(self) -> Tensor:
        return self._joint.whole._dequantize()[self._channels.start : self._channels.stop].clone()

    def _forget(self) -> None:
        """Drops whatever was computed from the weights, which are about to change."""
        Matrix.detach_from(self)
        vars(self._joint).pop("waiting", None)

    def _replace_weights(self, weights: kiln.Weights) -> None:
        self._forget()
        whole, parts = self._joint.whole.weights, self._joint.parts
        pieces = [weights if p is self else kiln.select_outputs(whole, p._channels) for p in parts]
        self._joint.whole._replace_weights(kiln.concat_outputs(pieces))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._forget()
        self._joint.whole._apply(fn)
        nn.Module._apply(self, fn, recurse)
        return self

    __getstate__ = nn.Module.__getstate__
    __setstate__ = nn.Module.__setstate__
