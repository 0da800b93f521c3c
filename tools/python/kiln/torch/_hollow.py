"""Tensors with a shape, a dtype and a device, but the memory of one element."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


def hollow(like: Tensor, device: torch.device | str) -> Tensor:
    empty = torch.zeros((), dtype=like.dtype, device=device).expand(like.shape)
    return nn.Parameter(empty, like.requires_grad) if isinstance(like, nn.Parameter) else empty


def is_hollow(own: Tensor) -> bool:
    return own.numel() > 1 and not any(own.stride())


def tables_of(model: nn.Module) -> Iterator[tuple[dict[str, Tensor], str, Tensor]]:
    """Each parameter and buffer, with the table that holds it and its key."""
    for module in model.modules():
        for table in (vars(module)["_parameters"], vars(module)["_buffers"]):
            yield from ((table, key, own) for key, own in list(table.items()) if own is not None)


@contextmanager
def leaving_meta(model: nn.Module, device: torch.device | str) -> Iterator[set[Tensor]]:
    """Makes hollow what is on the meta device, and yields those tensors. A failure undoes it."""
    places = [(table, key, own) for table, key, own in tables_of(model) if own.is_meta]
    new = {own: hollow(own, device) for _, _, own in places}
    try:
        for table, key, own in places:
            table[key] = new[own]
        yield set(new.values())
    except BaseException:
        for table, key, own in places:
            table[key] = own
        raise
