"""A model's tensors as those of a Kiln weights file, which docs/files.md specifies."""

from collections.abc import Collection, Iterator
from contextlib import suppress

import torch
from torch import Tensor, nn

import kiln

from ._embedding import Embedding, tables_in
from ._experts import Experts
from ._feed_forward import PROJECTIONS, FeedForward
from ._modules import Linear
from ._parallel import Parallel

Entry = tuple[str, Tensor | kiln.Weights]


def make_saveable(model: nn.Module) -> None:
    """Lets `save_pretrained` write what can be loaded again."""
    if hasattr(model, "save_pretrained") and getattr(model, "hf_quantizer", None) is None:
        with suppress(ImportError):
            from ._quantizer import KilnConfig, KilnQuantizer

            vars(model)["hf_quantizer"] = KilnQuantizer(KilnConfig())


def halves_of(gate_up: Linear, prefix: str) -> Iterator[Entry]:
    weights, width = gate_up.weights, gate_up.out_features
    for index, name in enumerate(PROJECTIONS[:2]):
        channels = range(index * width, (index + 1) * width)
        yield f"{prefix}{name}.weight", kiln.select_outputs(weights, channels)
        if gate_up.bias is not None:
            yield f"{prefix}{name}.bias", gate_up.bias.detach().chunk(2)[index].clone()


def entries_of(module: nn.Module, prefix: str, tables: Collection[nn.Module]) -> Iterator[Entry]:
    """Under the names of the model as it was. Heads among `tables` go by their embedding's."""
    if isinstance(module, FeedForward) and module._block is not None:
        yield from halves_of(module.gate_up, prefix)
        yield from entries_of(module.down, f"{prefix}down_proj.", tables)
        return
    if isinstance(module, Parallel) or (isinstance(module, Linear) and module.activation):
        raise kiln.UnsupportedError(
            f"'{prefix[:-1]}' is split among ranks or has an activation, so it cannot be saved"
        )
    if isinstance(module, Experts):
        stacks = module.weights
        up = "gate_up" if module.has_gate and "gate" not in stacks else "up"
        yield from ((f"{prefix}{up if n == 'up' else n}_proj", each) for n, each in stacks.items())
    elif isinstance(module, Linear | Embedding) and module not in tables:
        layer = module._table if isinstance(module, Embedding) else module
        yield (
            f"{prefix}weight",
            layer.weights if isinstance(layer, Linear) else layer.weight.detach(),
        )
    plain: dict[str, Tensor] = {}
    nn.Module._save_to_state_dict(module, plain, prefix, False)
    yield from plain.items()
    for name, child in module._modules.items():
        if child is not None:
            yield from entries_of(child, f"{prefix}{name}.", tables)


def fields_of(own: kiln.WeightType) -> dict[str, object]:
    form = own.format
    fields = {
        "encoding": form.encoding.name.lower(),
        "bits": form.bits,
        "k": own.k,
        "group": form.group or "channel",
        "zero_point": str(form.zero_point).lower(),
        "zero": form.zero,
        "super_group": form.super_group or None,
        "scale_channels": None if form.scale_channels == 1 else form.scale_channels or "all",
        "factor_channels": "all" if form.factor_channels == 0 else form.factor_channels,
    }
    return {name: value for name, value in fields.items() if value is not None}


def file_contents(model: nn.Module) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and the metadata."""
    tensors, metadata = {}, {"kiln_version": "2"}
    for name, entry in entries_of(model, "", tables_in(model)):
        if isinstance(entry, Tensor):
            tensors[name] = entry
            continue
        # A loader that does not know Kiln then fails on the shape, and makes up no values.
        tensors[name] = torch.empty(0, device="cpu")
        tensors |= {
            f"{name}.{key}": torch.from_dlpack(each) for key, each in entry.arrays().items()
        }
        if entry.type.format.encoding == kiln.Encoding.TABLE:
            table = torch.tensor(entry.type.format.table, dtype=torch.float32, device="cpu")
            tensors[f"{name}.table"] = table
        metadata |= {f"{name}.{key}": str(value) for key, value in fields_of(entry.type).items()}
    return tensors, metadata
