"""Layers that launch one kernel each."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

import kiln

from . import _ops as ops
from . import _state as state
from ._hybrid import recast
from ._kernels import LINEAR_KERNELS, Options, gemv_of, prepare_linear
from ._packed import Packing, check_shape, overwrite, save_weights, take_tensors
from ._weight import Matrix, Weight


def autocast_dtype(x: Tensor, own: torch.dtype) -> torch.dtype | None:
    """That of a result under autocast. Without, x must have the layer's own."""
    if torch._C._is_any_autocast_enabled() and torch.is_autocast_enabled(x.device.type):
        return torch.get_autocast_dtype(x.device.type)
    if x.dtype != own:
        raise kiln.InvalidArgumentError(f"x is {x.dtype}, but the layer is {own}")
    return None


class SiluAndMul(nn.Module):
    """`silu(gate) * up`, for rows that hold the gate in their first half."""

    def forward(self, x: Tensor) -> Tensor:
        return ops.silu_and_mul(x)


class Linear(nn.Module):
    """`activation(x @ weights.T + bias)`, with quantised weights.

    It holds them packed, on its device. A gated activation, such as "swiglu", halves the output.
    """

    _ATTRIBUTES = ("activation", "device", "dtype", "op", "options", "packed", "weights")

    packed: Tensor
    bias: nn.Parameter | None
    # The class that it stands for. GPT-2's is no `nn.Linear`, and its `weight` is `[k, n]`.
    _float_class: type[nn.Module] = nn.Linear

    def __init__(
        self,
        weights: kiln.Weights,
        bias: Tensor | None = None,
        *,
        activation: str | None = None,
        options: Options | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        like = torch.empty(0, device=device, dtype=dtype)
        if bias is not None and bias.shape != (weights.type.n,):
            shape = list(bias.shape)
            raise kiln.InvalidArgumentError(f"the bias is {shape}, but must be [{weights.type.n}]")
        self.activation = activation
        self.options = options or Options()
        if bias is not None:
            bias = nn.Parameter(bias.detach().to(like, copy=True).contiguous(), requires_grad=False)
        self.register_parameter("bias", bias)
        self.register_buffer("packed", None, persistent=False)
        self._prepare(weights, like.device, like.dtype)

    @property
    def device(self) -> torch.device:
        return self.packed.device

    @property
    def weights(self) -> kiln.Weights:
        """Each read unpacks them."""
        return self._packing.unpack(self.packed)

    @property
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def weight(self) -> Tensor:
        """For code that expects floats. A write to it turns the layer back into a float layer."""
        return Weight(Matrix.of(self))

    def forward(self, x: Tensor) -> Tensor:
        if not isinstance(self, Linear):  # A hook has just written to the weight.
            return type(self).forward(self, x)
        return self._launch(x, self._parameters["bias"], self._key)

    def extra_repr(self) -> str:
        return self._packing.kernel.info[0].name

    def _launch(self, x: Tensor, bias: Tensor | None, key: str) -> Tensor:
        packed = self._buffers["packed"]  # An attribute takes five times as long to find.
        if (dtype := autocast_dtype(x, self.dtype)) is None:
            return ops.linear(x, packed, bias, self.out_features, key)
        return ops.linear(x.to(self.dtype), packed, bias, self.out_features, key).to(dtype)

    def _prepare(self, weights: kiln.Weights, device: torch.device, dtype: torch.dtype) -> None:
        """Changes nothing if it fails."""
        op = gemv_of(weights.type, dtype, self.bias is not None, self.activation, self.options)
        key = prepare_linear(op, device, self.options)
        packing, packed = Packing.of(LINEAR_KERNELS[key].gemv(), weights, device)
        Matrix.detach_from(self)
        self.packed = packed
        self._key, self.op, self._packing, self.dtype = key, op, packing, dtype
        self.in_features, self.out_features = weights.type.k, op.output_cols

    def _float_shape(self) -> tuple[int, int]:
        n, k = self.op.weights.n, self.op.weights.k
        return (n, k) if issubclass(self._float_class, nn.Linear) else (k, n)

    def _dequantize(self) -> Tensor:
        kernels = LINEAR_KERNELS[self._key]
        if kernels.dequantize is None:
            matrix = torch.from_numpy(self.weights.dequantize()).to(self.device, self.dtype)
        else:
            matrix = ops.dequantize(kernels, self.packed, self.dtype)
        return matrix if issubclass(self._float_class, nn.Linear) else matrix.t().contiguous()

    def _become_float(self, weight: nn.Parameter) -> None:
        """Codes cannot take a write, and rounding it again would hide a loss."""
        if self.activation is not None:
            raise kiln.UnsupportedError(
                f"the weight of a layer that is fused with {self.activation} cannot be written; "
                "quantise or load the model with fuse=False"
            )
        warnings.warn(
            "the weight of a quantised layer was written to, so the layer holds floats from now on",
            stacklevel=1,
        )
        self._buffers.pop("packed", None)
        for name in ("_packing", "op", "dtype"):
            vars(self).pop(name, None)
        recast(self, self._float_class)
        self.weight = weight  # type: ignore[misc]

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "weight":
            super().__setattr__(name, value)
        elif isinstance(value, Weight) and value._view is None and value._matrix.layer is self:
            pass  # As when a head is tied to its embedding once more.
        # What is no matrix is a placeholder for code that wants the dtype, which it gets anyway.
        elif isinstance(value, Tensor) and value.dim() == 2 and value.numel():
            Matrix.of(self).writable()
            setattr(self, name, value if isinstance(value, nn.Parameter) else nn.Parameter(value))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """The work of `.to()`. The packed layout depends on both the device and the dtype."""
        like = fn(torch.empty(0, device=self.device, dtype=self.dtype))
        if (like.device, like.dtype) != (self.device, self.dtype):
            self._prepare(self.weights, like.device, like.dtype)
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        save_weights(self.weights, destination, prefix)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        own = take_tensors(state_dict, prefix)
        # A subclass was not always quantised, so a stored model may have floats for it.
        is_subclass = nn.Linear in self._float_class.__bases__
        if is_subclass and not own and prefix + "weight" in state_dict:
            Matrix.of(self).writable()
        reports = missing_keys, unexpected_keys, error_msgs
        nn.Module._load_from_state_dict(self, state_dict, prefix, local_metadata, strict, *reports)
        if not isinstance(self, Linear):
            return
        if missing := [prefix + name for name in state.missing_from(own)]:
            missing_keys.extend(missing)
            return
        try:
            weights = state.from_tensors(own)
            check_shape(weights.type, self.op.weights)
            self._replace_weights(weights)
        except kiln.Error as error:
            error_msgs.append(f"the weights of '{prefix.removesuffix('.')}': {error}")

    def _replace_weights(self, weights: kiln.Weights) -> None:
        previous, key = self.packed, self._key
        self._prepare(weights, self.device, self.dtype)
        if key == self._key:
            self.packed = overwrite(previous, self.packed)

    def __getstate__(self) -> dict[str, Any]:
        buffers = {**self._buffers, "packed": self.packed.new_empty(0)}
        weights = state.to_tensors(self.weights)
        inherited = super().__getstate__()  # type: ignore[no-untyped-call]
        return {**inherited, "_buffers": buffers, "weights": weights, "op": None, "_packing": None}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        super().__setstate__(saved)  # type: ignore[no-untyped-call]
        self._prepare(state.from_tensors(vars(self).pop("weights")), self.device, self.dtype)
