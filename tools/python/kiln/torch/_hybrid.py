"""Modules that are Kiln's and a model's own at once."""

from functools import cache, partial
from types import MethodType
from typing import Any

from torch import nn


def is_dispatched(module: nn.Module) -> bool:
    """Whether Accelerate has wrapped the usual `forward`, as it does for a `device_map`."""
    usual = MethodType(type(module).forward, module)
    return isinstance(module.forward, partial) and vars(module).get("_old_forward") == usual


def dispatch_like(old: nn.Module, new: nn.Module) -> None:
    """Gives `new` the wrapper of `old`, if it has one. A mere copy would still call `old`."""
    if is_dispatched(old):
        vars(new)["forward"] = partial(vars(old)["forward"].func, new)
        vars(new)["_old_forward"] = MethodType(type(new).forward, new)


def recast(module: nn.Module, kind: type[nn.Module]) -> None:
    """Changes its class, and with that the `forward` that Accelerate's wrapper calls."""
    if is_dispatched(module):
        vars(module)["_old_forward"] = MethodType(kind.forward, module)
    module.__class__ = kind


def twin(module: nn.Module) -> nn.Module:
    """A shallow copy, whose tensors and children can be swapped without touching `module`."""
    copy = object.__new__(type(module))
    vars(copy).update(vars(module))
    for table in ("_parameters", "_buffers", "_modules", "_non_persistent_buffers_set"):
        vars(copy)[table] = vars(module)[table].copy()
    dispatch_like(module, copy)
    return copy


def blank(*bases: type) -> Any:
    return object.__new__(hybrid(*bases))


def hybrid(*bases: type) -> Any:
    """A class with these bases. Having no name in any module, it is pickled as them."""
    return class_with(bases)


@cache
def class_with(bases: tuple[type, ...]) -> type:
    def reduce(self: nn.Module, protocol: object) -> tuple[Any, ...]:
        return blank, bases, self.__getstate__()

    own = next(base for base in bases if base.__module__.startswith("kiln."))
    return type(f"Kiln{own.__name__}", bases, {"__reduce_ex__": reduce, "__module__": __name__})
