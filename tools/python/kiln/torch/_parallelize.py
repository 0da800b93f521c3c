"""Splits a whole model among the ranks of a process group."""

from contextlib import suppress

from torch import distributed, nn
from torch.distributed import ProcessGroup

import kiln

from ._embedding import tables_in
from ._experts import Experts
from ._feed_forward import FeedForward
from ._joined import Gated
from ._layers import has_hooks
from ._modules import Linear
from ._names import matches
from ._parallel import InputParallel, OutputParallel, Parallel, ParallelExperts, ParallelFeedForward
from ._replace import ATTENTION, Model, install


def heads_can_split(name: str, block: nn.Module, model: nn.Module, ranks: int) -> bool:
    """The model's own plan says so, and the block holds nothing else for each head."""
    plan = getattr(model, "tp_plan", None) or {}
    styles = dict.fromkeys(ATTENTION, "colwise") | {"o_proj": "rowwise"}
    width = getattr(block, "head_dim", 0)
    for key, style in styles.items():
        layer = block._modules.get(key)
        is_planned = matches(f"{name}.{key}", (each for each in plan if plan[each] == style))
        if not is_planned or not isinstance(layer, Linear) or not width:
            return False
        if (layer.in_features if key == "o_proj" else layer.out_features) % (width * ranks):
            return False
    if any(isinstance(own, Linear) for key, own in block.named_children() if key not in styles):
        return False
    others = (own for key, own in block.named_parameters() if key.split(".")[0] not in styles)
    return all(own.shape == (width,) for own in others)


class Splitter:
    def __init__(
        self, model: nn.Module, group: ProcessGroup | None, split: kiln.ExpertSplit
    ) -> None:
        self.model, self.group, self.split = model, group, split
        self.ranks = distributed.get_world_size(group)
        self.tables = tables_in(model)
        self.new: dict[nn.Module, nn.Module] = {}

    def visit(self, name: str, module: nn.Module) -> None:
        if isinstance(module, Parallel):
            raise kiln.InvalidArgumentError(f"'{name}' is split already")
        if module in self.new or module in self.tables:
            return
        whole = module if isinstance(module, FeedForward) else self.fused_block(module)
        if isinstance(module, Experts):
            self.new[module] = ParallelExperts(module, self.group, split=self.split)
        elif isinstance(module, Linear):
            if module.out_features >= self.ranks:
                self.new[module] = OutputParallel(module, self.group)
        elif whole is not None and not has_hooks(whole.down):
            # Where its width does not divide, the layers are split one by one.
            with suppress(kiln.InvalidArgumentError, kiln.UnsupportedError):
                self.new[module] = ParallelFeedForward(whole, self.group)
        elif heads_can_split(name, module, self.model, self.ranks):
            with suppress(kiln.InvalidArgumentError, kiln.UnsupportedError):
                self.new |= self.split_heads(module)
        for key, child in module.named_children() if module not in self.new else ():
            self.visit(f"{name}.{key}" if name else key, child)

    def fused_block(self, block: nn.Module) -> FeedForward | None:
        joint = getattr(vars(block).get("forward"), "__self__", None)
        down = block._modules.get("down_proj")
        if not isinstance(joint, Gated) or not joint.is_untouched() or not isinstance(down, Linear):
            return None
        return FeedForward(joint.with_biases(), down)

    def split_heads(self, block: nn.Module) -> dict[nn.Module, nn.Module]:
        new: dict[nn.Module, nn.Module] = {}
        for key in (*ATTENTION, "o_proj"):
            layer = block.get_submodule(key)
            assert isinstance(layer, Linear)
            new[layer] = (
                InputParallel(layer, self.group, split_input=True)
                if key == "o_proj"
                else OutputParallel(layer, self.group, gather=False)
            )
        return new


def parallelize(
    model: Model,
    group: ProcessGroup | None = None,
    *,
    experts: kiln.ExpertSplit = kiln.ExpertSplit.BY_EXPERT,
) -> Model:
    """Leaves each rank only its part of Kiln's layers. All must then be given the same inputs.

    Attention is split by heads where the model allows it, and a gated block by its width. Any other
    layer is split by its outputs, which are gathered. A failure changes nothing.
    """
    splitter = Splitter(model, group, experts)
    for name, child in model.named_children():
        splitter.visit(name, child)
    if not splitter.new:
        raise kiln.InvalidArgumentError("the model holds no layer of Kiln's; quantise it first")
    for old, new in splitter.new.items():
        vars(new).update(
            {key: each for key, each in vars(old).items() if key.startswith("_forward_")}
        )
        new.train(old.training)
    install(model, splitter.new)
    return model
