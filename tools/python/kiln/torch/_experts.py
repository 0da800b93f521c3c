"""A layer of experts in one launch, which stands in for those of Transformers."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

import kiln

from . import _ops as ops
from . import _state as state
from ._formula import formula_of
from ._hybrid import recast, twin
from ._kernels import NAMED_KERNELS, Options, prepare_named, to_kiln_dtype
from ._layers import is_patched
from ._modules import autocast_dtype
from ._packed import Packing, check_shape, overwrite, save_weights, take_tensors

TOP_K_KEYS = ("num_experts_per_tok", "top_k_experts", "moe_k")


@dataclass(frozen=True)
class Stacks:
    """By the names of operands: "up", "down" and perhaps "gate"; "up_bias" and "down_bias"."""

    weights: Mapping[str, kiln.Weights]
    biases: Mapping[str, Tensor]

    @classmethod
    def of(cls, given: kiln.ExpertWeights) -> Self:
        weights = {name: each for name in ("gate", "up", "down") if (each := getattr(given, name))}
        biases = {
            name: torch.tensor(values, device="cpu").view(given.up.type.experts, -1)
            for name in ("gate_bias", "up_bias", "down_bias")
            if (values := getattr(given, name))
        }
        return cls(weights, biases)


def is_experts(module: nn.Module) -> bool:
    """With these flags, Transformers promises what `Experts` computes."""
    flags = {"has_gate", "has_bias", "is_transposed"}
    return flags <= vars(module).keys() and not isinstance(module, Experts)


def parameter_names(module: nn.Module) -> dict[str, str]:
    """For the name of an operand, that which Transformers gives it."""
    names = {"up": "gate_up_proj" if module.has_gate else "up_proj", "down": "down_proj"}
    return names | {f"{own}_bias": f"{name}_bias" for own, name in names.items() if module.has_bias}


def stack_of(module: nn.Module, operand: str) -> Tensor:
    """As `[experts, n, k]`."""
    stack = module.get_parameter(parameter_names(module)[operand]).detach()
    return stack.mT if module.is_transposed else stack


def activation_of(module: Any) -> kiln.Formula | None:
    return formula_of(module._apply_gate if module.has_gate else module.act_fn)


def experts_obstacle(module: nn.Module) -> str | None:
    held = {name for name, _ in (*module.named_parameters(), *module.named_buffers())}
    if odd := held ^ set(parameter_names(module).values()):
        return f"Kiln's experts have nothing like '{min(odd)}'"
    if is_patched(module) or getattr(module, "has_post_expert_norm", False):
        return "it computes more than Kiln's experts do"
    return None if activation_of(module) else "its activation is none of Kiln's formulas"


def fields_from(options: Options) -> dict[str, bool]:
    return {"int8_activations": options.int8_activations, "gemm": not options.batch_invariant}


class Experts(nn.Module):
    """It takes x as `[tokens, k]`, and the ids and the routing weights as `[tokens, top_k]`."""

    op: kiln.Operation
    options: Options
    dtype: torch.dtype
    _float_class: type[nn.Module]
    _packings: dict[str, Packing]
    _biases: dict[str, str]  # From the name of an operand to that of its parameter.

    @classmethod
    def _stand_for(cls, old: Any, stacks: Stacks, options: Options) -> "Experts":
        names, like = parameter_names(old), stack_of(old, "down")
        counts = (getattr(old.config, key, None) for key in TOP_K_KEYS)
        op = kiln.Operation(
            "experts",
            **{name: weights.type for name, weights in stacks.weights.items()},
            **dict.fromkeys(stacks.biases, True),
            activation=activation_of(old),
            top_k=next((count for count in counts if isinstance(count, int)), 1),
            **fields_from(options),
        )
        new: Any = twin(old)
        recast(new, cls)
        new._float_class, new.options = type(old), options
        new._biases = {name: names[name] for name in stacks.biases}
        del new._parameters[names["up"]], new._parameters[names["down"]]
        new._hold(op, stacks, like.device, like.dtype)
        assert isinstance(new, Experts)
        return new

    @property
    def device(self) -> torch.device:
        return self.get_buffer("down").device

    @property
    def weights(self) -> dict[str, kiln.Weights]:
        """The stacks "up", "down" and perhaps "gate". Each read unpacks them."""
        return {name: each.unpack(self.get_buffer(name)) for name, each in self._packings.items()}

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        x, dtype = hidden_states, hidden_states.dtype
        is_cast = autocast_dtype(x, self.dtype) is not None
        tensors = [*self._buffers.values(), *map(self._parameters.get, self._biases.values())]
        names = " ".join([*self._buffers, *self._biases])
        x = x.to(self.dtype) if is_cast else x
        y = ops.experts(x, top_k_index, top_k_weights, tensors, names, self._key)
        return y.to(dtype) if is_cast else y

    def extra_repr(self) -> str:
        return self._packings["down"].kernel.info[0].name

    def _hold(
        self, op: kiln.Operation, stacks: Stacks, device: torch.device, dtype: torch.dtype
    ) -> None:
        """Changes nothing if it fails."""
        types = {name: weights.type for name, weights in stacks.weights.items()}
        op = op.replace(dtype=to_kiln_dtype(dtype), **types)
        key = prepare_named(op, device, self.options)
        kernel = NAMED_KERNELS[key].variant()()
        packed = {name: Packing.of(kernel, each, device) for name, each in stacks.weights.items()}
        for name, (_, tensor) in packed.items():
            self.register_buffer(name, tensor, persistent=False)
        for name, bias in stacks.biases.items():
            own = nn.Parameter(bias.detach().to(device, dtype).contiguous(), requires_grad=False)
            setattr(self, self._biases[name], own)
        self._packings = {name: packing for name, (packing, _) in packed.items()}
        self._key, self.op, self.dtype = key, op, dtype

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        like = fn(torch.empty(0, device=self.device, dtype=self.dtype))
        if (like.device, like.dtype) != (self.device, self.dtype):
            self._hold(self.op, Stacks(self.weights, {}), like.device, like.dtype)
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        for name, weights in self.weights.items():
            save_weights(weights, destination, f"{prefix}{name}.")

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        *_, missing_keys, _, error_msgs = others
        own = {name: take_tensors(state_dict, f"{prefix}{name}.") for name in self._packings}
        if not any(own.values()) and prefix + "down_proj" in state_dict:
            self._become_float()
        nn.Module._load_from_state_dict(self, state_dict, prefix, *others)
        if not isinstance(self, Experts):
            return
        if missing := [f"{prefix}{n}.{key}" for n in own for key in state.missing_from(own[n])]:
            missing_keys.extend(missing)
            return
        try:
            self._replace_weights({name: state.from_tensors(each) for name, each in own.items()})
        except kiln.Error as error:
            error_msgs.append(f"the weights of '{prefix.removesuffix('.')}': {error}")

    def _replace_weights(self, weights: Mapping[str, kiln.Weights]) -> None:
        for name, each in weights.items():
            check_shape(each.type, self._packings[name].type)
        previous, key = {name: self.get_buffer(name) for name in weights}, self._key
        self._hold(self.op, Stacks(weights, {}), self.device, self.dtype)
        for name in previous if key == self._key else ():
            self._buffers[name] = overwrite(previous[name], self.get_buffer(name))

    def _become_float(self) -> None:
        """Experts were not always quantised, so a stored model may have floats for them."""
        warnings.warn("floats were loaded into quantised experts, which keep them", stacklevel=1)
        stacks = {name: torch.from_numpy(each.dequantize()) for name, each in self.weights.items()}
        if "gate" in stacks:
            stacks["up"] = torch.cat([stacks.pop("gate"), stacks["up"]], dim=-2)
        for name, stack in stacks.items():
            values = (stack.mT if self.is_transposed else stack).to(self.device, self.dtype)
            setattr(self, parameter_names(self)[name], nn.Parameter(values.contiguous()))
        self._buffers.clear()
        del self._packings, self.op
        recast(self, self._float_class)

    def __getstate__(self) -> dict[str, Any]:
        empty = {name: self.get_buffer(name).new_empty(0) for name in self._packings}
        return {
            **super().__getstate__(),  # type: ignore[no-untyped-call]
            "_buffers": self._buffers | empty,
            "_packings": {name: state.to_tensors(each) for name, each in self.weights.items()},
            "op": self.op.to_json(),
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        super().__setstate__(saved)  # type: ignore[no-untyped-call]
        weights = {name: state.from_tensors(each) for name, each in saved["_packings"].items()}
        self._hold(
            kiln.Operation.from_json(saved["op"]), Stacks(weights, {}), self.device, self.dtype
        )
