"""Turns a model's own activation into one of Kiln's formulas, by watching it run."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

import kiln

COLUMNS = (0, 1, 2, 3)
INPUTS: dict[tuple[float, ...], tuple[str, kiln.Pairing]] = {
    (0, 1): ("gate", kiln.Pairing.GATE_FIRST),
    (2, 3): ("up", kiln.Pairing.GATE_FIRST),
    (0, 2): ("gate", kiln.Pairing.INTERLEAVED),
    (1, 3): ("up", kiln.Pairing.INTERLEAVED),
}


def call(function: str, a: str) -> str:
    return f"{function}({a})"


def gelu(a: str, approximate: str = "none") -> str:
    return call({"none": "gelu", "tanh": "gelu_tanh"}[approximate], a)


def clamp(a: str, low: str | None = None, high: str | None = None) -> str:
    if low and high:
        return f"clamp({a}, {low}, {high})"
    return f"max({a}, {low})" if low else f"min({a}, {high})"


# By the names of PyTorch's operators. Arguments that one does not expect are an error.
OPERATORS: dict[str, Callable[..., str]] = {
    **{name: partial(call, "") for name in ("alias", "clone", "detach")},
    **{name: partial(call, name) for name in ("erf", "exp", "relu", "sigmoid", "silu", "tanh")},
    "add": lambda a, b: f"({a} + {b})",
    "sub": lambda a, b: f"({a} - {b})",
    "mul": lambda a, b: f"({a} * {b})",
    "div": lambda a, b: f"({a} / {b})",
    "pow": lambda a, power: f"({' * '.join([a] * {'2.0': 2, '3.0': 3}[power])})",
    "gelu": gelu,
    "clamp": clamp,
}


class Watcher(TorchDispatchMode):
    def __init__(self, x: Tensor) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.x, self.texts = x, {x: "x"}
        self.pairings: set[kiln.Pairing] = set()

    def text_of(self, value: Tensor | float | None) -> str | None:
        if isinstance(value, Tensor):
            return self.texts[value]
        return None if value is None else repr(float(value))

    def __torch_dispatch__(
        self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result, name = func(*args, **kwargs or {}), func.overloadpacket.__name__
        if name in ("slice", "split") and args[0] is self.x:
            for part in [result] if name == "slice" else result:
                self.texts[part], pairing = INPUTS[tuple(part[0].tolist())]
                self.pairings.add(pairing)
        elif name == "_to_copy" and result.is_floating_point():
            self.texts[result] = self.texts[args[0]]
        else:
            self.texts[result] = OPERATORS[name](*map(self.text_of, args), **kwargs or {})
        return result


def formula_of(activation: Callable[[Tensor], Tensor]) -> kiln.Formula | None:
    """Nothing if it does what no formula can. It prefers a built-in one, which bundles hold."""
    # Operators on a tensor of inference mode would reach the watcher undecomposed.
    with torch.inference_mode(False):
        watcher = Watcher(torch.tensor([COLUMNS], dtype=torch.float32, device="cpu"))
    try:
        with torch.inference_mode(False), torch.no_grad(), watcher:
            y = activation(watcher.x)
        (pairing,) = watcher.pairings or {kiln.Pairing.GATE_FIRST}
        formula = kiln.Formula.parse(watcher.texts[y], pairing=pairing)
    except Exception:
        return None
    for name in ("swiglu", "geglu", "geglu_tanh"):
        if (named := kiln.Formula.named(name)).text == formula.text and pairing == named.pairing:
            return named
    return formula
