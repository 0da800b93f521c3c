"""An embedding whose matrix is quantised, and may be that of the output head."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

import kiln

from . import _ops as ops
from ._hybrid import hybrid, recast, twin
from ._kernels import prepare_named, to_kiln_dtype
from ._modules import Linear


def can_embed(module: nn.Module) -> bool:
    return isinstance(module, nn.Embedding) and module.max_norm is None


class Embedding(nn.Embedding):
    """It looks its rows up in the packed weights of a `Linear`."""

    _table: Linear  # No child, since a head that is tied to it is one already.

    @classmethod
    def _stand_for(cls, old: nn.Module, table: Linear) -> "Embedding":
        new: Any = twin(old)
        del new.weight
        # A subclass, such as Gemma's with its factor, reaches `forward` through `super()`.
        recast(new, cls if type(old) is nn.Embedding else hybrid(type(old), cls))
        vars(new).update(_table=table, _table_key=None)
        new._prepare()
        assert isinstance(new, Embedding)
        return new

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        weight: Tensor = self._table.weight
        return weight

    @property
    def weights(self) -> kiln.Weights:
        return self._table.weights

    def forward(self, input: Tensor) -> Tensor:
        table = self._table
        if not isinstance(table, Linear):  # Its weight was written to.
            return super().forward(input)
        if table._key != self._table_key:
            self._prepare()
        shape = [table.out_features, table.in_features]
        return ops.embedding(input, table.packed, shape, table.dtype, self._key)

    def _operation(self) -> kiln.Operation:
        dtype = to_kiln_dtype(self._table.dtype)
        return kiln.Operation("embedding", weights=self._table.op.weights, dtype=dtype)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _prepare(self) -> None:
        self._key = prepare_named(self._operation(), self._table.device, self._table.options)
        self._table_key: str | None = self._table._key

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        if isinstance(self._table._apply(fn), Linear):
            self._prepare()
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        self._table._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        keys = (prefix + name for name in (*self._parameters, *self._buffers))
        own = {key: state_dict.pop(key) for key in keys if key in state_dict}
        nn.Module._load_from_state_dict(self, own, prefix, *others)
        self._table._load_from_state_dict(state_dict, prefix, *others)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_table_key": None}  # type: ignore[no-untyped-call]


def tables_in(model: nn.Module) -> list[Linear]:
    """`modules()` reaches only those that are also a head."""
    return [each._table for each in model.modules() if isinstance(each, Embedding)]
