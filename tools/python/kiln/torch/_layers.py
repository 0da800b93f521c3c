"""Tells which modules of a model are linear layers, and whether Kiln's can take their place."""

from types import MethodType

import torch
from torch import Tensor, nn
from torch.nn.modules.linear import NonDynamicallyQuantizableLinear

from . import _state as state
from ._hybrid import dispatch_like, hybrid, is_dispatched, twin
from ._modules import Linear


def is_plain_linear(module: nn.Module) -> bool:
    return type(module) is nn.Linear or type(module).__name__ == "Conv1D"


def is_linear(module: nn.Module) -> bool:
    """A subclass counts if it computes just the same, as Falcon's does and no router's."""
    if is_plain_linear(module):
        return True
    if isinstance(module, Linear | NonDynamicallyQuantizableLinear):
        return False
    return isinstance(module, nn.Linear) and not extras_of(module) and not obstacle(module)


def is_transposed(layer: nn.Module) -> bool:
    """GPT-2's `Conv1D` stores `[k, n]`."""
    return not isinstance(layer, nn.Linear | nn.Embedding)


def matrix_of(layer: nn.Module) -> Tensor:
    """As `[n, k]`."""
    weight = layer.get_parameter("weight").detach()
    return weight.t() if is_transposed(layer) else weight


def has_own_forward(module: nn.Module) -> bool:
    return module.forward != MethodType(type(module).forward, module)


def is_patched(module: nn.Module) -> bool:
    """Whether anything but Accelerate has replaced its `forward`."""
    return has_own_forward(module) and not is_dispatched(module)


def has_hooks(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks) or has_own_forward(module)


def extras_of(layer: nn.Module) -> list[str]:
    """The names of the tensors and children that were added to a layer."""
    names = (*layer._parameters, *layer._buffers, *layer._modules)
    return [name for name in names if name not in ("weight", "bias")]


def computes_a_product(layer: nn.Module) -> bool:
    """The name of a class proves nothing, so this runs it with stand-ins for its parameters."""
    probe = twin(layer)
    try:
        n, k = matrix_of(layer).shape
        row, column = (torch.arange(size, device="cpu").float().sin() for size in (n, k))
        weight = row.expand(k, n) if is_transposed(layer) else row.expand(k, n).t()
        probe._parameters.update(weight=weight)  # type: ignore[call-overload]
        if layer.bias is not None:
            probe._parameters.update(bias=row)  # type: ignore[call-overload]
        x = torch.stack([column + 1, -1000 * column.abs() - 1])[None]
        with torch.autocast("cpu", enabled=False):
            y = type(layer).forward(probe, x)
        expected = (x.sum(-1, keepdim=True) + (layer.bias is not None)) * row
        return bool(y.shape == expected.shape and torch.allclose(y, expected, rtol=1e-3))
    except Exception:
        return False


def obstacle(layer: nn.Module) -> str | None:
    """Why a `Linear` in the place of this linear layer would compute something else."""
    weight, bias = layer._parameters.get("weight"), layer._parameters.get("bias")
    if weight is None or bias is not getattr(layer, "bias", None):
        return "its weight or bias is no parameter, as after pruning or weight_norm"
    if type(weight.data) is not Tensor:
        return f"its weight is a {type(weight).__name__}"
    if is_patched(layer):
        return "its forward method was replaced"
    if taken := {*state.NAMES, *Linear._ATTRIBUTES}.intersection(extras_of(layer)):
        return f"it holds '{min(taken)}', a name that Kiln's layer needs"
    if type(layer) is not nn.Linear and not computes_a_product(layer):
        return "it does not compute what a linear layer does"
    return None


def inherit(new: Linear, old: nn.Module, keep_class: bool) -> Linear:
    """Gives `new` the hooks of `old`, and whatever else the model has attached to that."""
    if keep_class or not is_plain_linear(old):
        new.__class__ = hybrid(type(new), type(old))
    for name, value in vars(old).items():
        if name.startswith("_forward_"):
            vars(new)[name] = value  # The very tables, so that a handle still removes its hook.
        elif name not in ("forward", "_old_forward", "_compiled_call_impl"):
            vars(new).setdefault(name, value)
    for table in ("_parameters", "_buffers", "_modules"):
        held = vars(old)[table]
        vars(new)[table].update({name: held[name] for name in extras_of(old) if name in held})
    new._non_persistent_buffers_set |= old._non_persistent_buffers_set
    dispatch_like(old, new)
    if type(old) is not nn.Linear:
        new._float_class = type(old)
    return new.train(old.training)
