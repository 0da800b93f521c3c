"""Kiln as one of Transformers' methods of quantisation. Importing this registers it."""

import re
import warnings
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.core_model_loading import ConversionOps
from transformers.quantizers.auto import register_quantization_config, register_quantizer
from transformers.quantizers.base import HfQuantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

import kiln

from ._embedding import can_embed
from ._experts import Stacks, is_experts, parameter_names
from ._hollow import hollow, is_hollow, tables_of
from ._kernels import Options
from ._layers import is_transposed
from ._load import fill
from ._names import as_patterns
from ._quantize import biases_of, choose_layers, idle_patterns, rounded
from ._replace import Replacements, Source, Sources, Style
from ._rounding import Rounding
from ._save import file_contents

METHOD = "kiln"


@register_quantization_config(METHOD)
class KilnConfig(QuantizationConfigMixin):
    """Quantises a model as it is loaded, all but its routers and the layers that `exclude` matches.

    The output head stays floats unless `head_bits` is given. An embedding that is tied to it then
    shares its weights. A `format`, such as "nvfp4", replaces the three settings before it.
    """

    def __init__(
        self,
        bits: int = 4,
        group: int = 64,
        zero_point: bool = True,
        *,
        format: str | None = None,
        head_bits: int | None = None,
        exclude: Iterable[str] = (),
        fuse: bool = True,
        options: Options | None = None,
    ) -> None:
        if format is not None and (bits, group, zero_point) != (4, 64, True):
            raise kiln.InvalidArgumentError(f"the format '{format}' goes with no other setting")
        self.quant_method: Any = METHOD
        self.bits, self.group, self.zero_point, self.format = bits, group, zero_point, format
        self.head_bits, self.exclude = head_bits, as_patterns(exclude)
        self.fuse, self.options = fuse, options or Options()
        for is_head in {False, head_bits is not None}:  # A bad setting fails before any download.
            self._rounding(is_head).matrix(torch.zeros(1, 32, device="cpu"))

    def to_dict(self) -> dict[str, Any]:
        """The weights file says the rest, layer by layer."""
        return {"quant_method": METHOD}

    @classmethod
    def from_dict(cls, config_dict: Any, return_unused_kwargs: bool = False, **kwargs: Any) -> Any:
        if unknown := config_dict.keys() - {"quant_method"}:
            raise kiln.UnsupportedError(f"this Kiln knows no setting '{min(unknown)}'; upgrade it")
        return (cls(), kwargs) if return_unused_kwargs else cls()

    def _rounding(self, is_head: bool) -> Rounding:
        if self.format is not None and not is_head:
            return Rounding({"format": self.format})
        bits = self.head_bits if is_head else self.bits
        return Rounding({"bits": bits, "group": self.group, "zero_point": self.zero_point})


def routers_of(model: nn.Module) -> set[nn.Module]:
    """Rounding these would change which experts run, and saves nothing."""
    return {
        child
        for block in model.modules()
        if any("experts" in name for name in block._modules)
        for name, child in block.named_children()
        if name.endswith(("gate", "router"))
    }


class Loading(ConversionOps):
    """Rounds each matrix that Transformers reads, and leaves a hollow one in its place."""

    def __init__(self, model: Any, config: KilnConfig) -> None:
        self.config, self.head = config, model.get_output_embeddings()
        chosen, notes = choose_layers(model, config.exclude)
        left = routers_of(model) | ({self.head} if config.head_bits is None else set())
        self.chosen = {module: name for module, name in chosen.items() if module not in left}
        if not self.chosen:
            raise kiln.InvalidArgumentError(
                "; ".join(notes) or "the model has no layer to quantise"
            )
        for note in (*notes, *idle_patterns(model, config.exclude)):
            warnings.warn(note, stacklevel=1)
        places: dict[str, tuple[nn.Module, str]] = {}
        for module, name in self.chosen.items():
            keys = parameter_names(module) if is_experts(module) else {"weight": "weight"}
            places |= {
                f"{name}.{key}": (module, own) for own, key in keys.items() if "bias" not in own
            }
        self.shapes = {name: model.get_parameter(name).shape for name in places}
        ties = model.all_tied_weights_keys
        self.tied = {name: places.pop(name) for name in places.keys() & {*ties, *ties.values()}}
        """These stay floats until Transformers has tied them, which it does by their values."""
        self.places = places
        """For the name of any other parameter, its module and the operand that it is."""
        self.weights: dict[tuple[nn.Module, str], kiln.Weights] = {}

    def round(self, name: str, values: Tensor, module: nn.Module, operand: str) -> None:
        # With a quantiser, Transformers checks no shapes.
        if values.shape != (shape := self.shapes[name]):
            raise kiln.InvalidArgumentError(
                f"'{name}' is {list(values.shape)}, but must be {list(shape)}"
            )
        rounding, is_stack = self.config._rounding(module is self.head), is_experts(module)
        is_turned = module.is_transposed if is_stack else is_transposed(module)
        self.weights[module, operand] = rounded(
            rounding.stack if is_stack else rounding.matrix,
            values.mT if is_turned else values,
            name,
        )

    def convert(self, input_dict: dict[str, Any], *args: Any, **kwargs: Any) -> dict[str, Any]:
        results = {}
        for name, given in input_dict.items():
            results[name] = values = given[0] if isinstance(given, list) else given
            if name in self.places:
                self.round(name, values, *self.places[name])
                results[name] = hollow(values, values.device)
        return results

    def sources(self, model: nn.Module) -> Sources:
        """Each read gives its weights up, so that they are not in memory twice."""
        for name, place in self.tied.items():
            self.round(name, model.get_parameter(name).detach(), *place)
        sources = Sources()
        for module, name in self.chosen.items():
            stacks = [(module, operand) in self.weights for operand in ("up", "down")]
            if all(stacks):
                sources.experts[module] = partial(self.take_stacks, module)
            elif any(stacks):
                raise kiln.InvalidArgumentError(f"the checkpoint lacks a part of '{name}'")
            elif (module, "weight") in self.weights:
                read = partial(self.weights.pop, (module, "weight"))
                sources.layers[module] = Source(read, module._parameters.get("bias"))
        if head := sources.layers.get(self.head):
            for module in filter(can_embed, model.modules()):
                if module.weight is self.head.weight:
                    sources.layers[module] = Source(head.read)
        return sources

    def take_stacks(self, module: nn.Module) -> Stacks:
        weights = {name: self.weights.pop((module, name)) for name in ("up", "down")}
        return Stacks(weights, biases_of(module))


@register_quantizer(METHOD)
class KilnQuantizer(HfQuantizer):
    quantization_config: KilnConfig

    def validate_environment(self, *args: Any, **kwargs: Any) -> None:
        device_map = kwargs.get("device_map")
        places = set(map(str, device_map.values())) if isinstance(device_map, dict) else set()
        if "disk" in places or ("cpu" in places and len(places) > 1):
            raise kiln.UnsupportedError("Kiln's layers cannot be offloaded to the CPU or the disk")

    def _process_model_before_weight_loading(self, model: Any, **kwargs: Any) -> None:
        if not self.pre_quantized:
            self.loading = Loading(model, self.quantization_config)
            return
        # Transformers only chooses the devices. For that, each tensor takes its share of the files.
        files = list(map(Path, kwargs["checkpoint_files"]))
        self.path = (
            files[0]
            if len(files) == 1 and files[0].name != "model.safetensors"
            else files[0].parent
        )
        self.places = list(tables_of(model))
        share = sum(file.stat().st_size for file in files) / sum(
            own.nbytes for *_, own in self.places
        )
        for table, key, own in self.places:
            if isinstance(own, nn.Parameter):
                table[key] = nn.Parameter(
                    own.new_empty(int(own.numel() * share)), own.requires_grad
                )
        for module in model.modules():
            module._is_hf_initialized = True
        self.patterns = (
            model._keys_to_ignore_on_load_missing,
            model._keys_to_ignore_on_load_unexpected,
        )
        model._keys_to_ignore_on_load_missing = model._keys_to_ignore_on_load_unexpected = {".*"}

    def update_weight_conversions(self, weight_conversions: Any) -> Any:
        return [] if self.pre_quantized else weight_conversions

    def param_needs_quantization(self, model: Any, param_name: str, **kwargs: Any) -> bool:
        return not self.pre_quantized and param_name in self.loading.places

    def param_element_size(self, model: Any, param_name: str, param: Tensor) -> float:
        if not self.param_needs_quantization(model, param_name):
            return param.element_size()
        config, (module, _) = self.quantization_config, self.loading.places[param_name]
        bits = kiln.WeightFormat.named(config.format).bits if config.format else config.bits
        if config.head_bits and module is self.loading.head:
            bits = config.head_bits
        return (bits + 1) / 8  # With a bit for the scales.

    def get_quantize_ops(self) -> ConversionOps:
        return self.loading

    def _process_model_after_weight_loading(self, model: Any, **kwargs: Any) -> Any:
        self.validate_environment(device_map=getattr(model, "hf_device_map", None))
        style = Style(self.quantization_config.fuse, True, self.quantization_config.options)
        if self.pre_quantized:
            self.load_saved(model, style)
        else:
            Replacements(model, vars(self).pop("loading").sources(model), style).install()
            for name, own in model.named_parameters():
                if is_hollow(own):
                    raise kiln.UnsupportedError(
                        f"'{name}' is tied to a quantised layer, but _tied_weights_keys does not "
                        "say so; load the floats, and call kiln.torch.quantize"
                    )
                # A view would keep the whole file of floats mapped.
                own.data = own.data.clone() if own.is_cpu else own.data
        # Its layers follow `.to()` and `.half()`, which Transformers would otherwise refuse.
        model.is_quantized = False
        return model

    def load_saved(self, model: Any, style: Style) -> None:
        model._keys_to_ignore_on_load_missing, model._keys_to_ignore_on_load_unexpected = (
            self.patterns
        )
        for table, key, own in vars(self).pop("places"):
            table[key] = hollow(own, table[key].device)
        model.tie_weights()
        untie(model, kiln.Checkpoint(self.path, kiln.WeightForm.NATIVE))
        keep_precision(model)
        fill(model, self.path, style, [], {own for *_, own in tables_of(model)})

    def get_state_dict_and_metadata(self, model: Any) -> tuple[dict[str, Tensor], dict[str, str]]:
        contents = file_contents(model)
        model.config.quantization_config = self.quantization_config
        model._weight_conversions = []  # Codes cannot go back to the names of the float file.
        model._keys_to_ignore_on_save = set()  # Kiln loads no model that lacks a parameter.
        return contents

    def is_serializable(self, *args: Any) -> bool:
        return True

    @property
    def is_trainable(self) -> bool:
        return False

    @property
    def is_compileable(self) -> bool:
        return True


def keep_precision(model: Any) -> None:
    """For a model without values. Some of its tensors must be f32, whatever its dtype."""
    plan = model._get_dtype_plan(model.config.dtype)
    for name, own in model.state_dict(keep_vars=True).items():
        for pattern, dtype in plan.items():
            if re.search(pattern.replace("*", ".*"), name) and own.is_floating_point():
                own.data = own.data.new_empty((), dtype=dtype).expand(own.shape)


def untie(model: Any, checkpoint: kiln.Checkpoint) -> None:
    """For a model without values. Transformers too drops a tie that the file contradicts."""
    names, ties = set(checkpoint.names()), model.get_expanded_tied_weights_keys(all_submodels=True)
    for pair in filter(names.issuperset, ties.items()):
        is_plain = all(checkpoint.info(name).dtype is not None for name in pair)
        if is_plain and torch.equal(*(torch.from_dlpack(checkpoint.tensor(name)) for name in pair)):
            continue
        owner, _, key = pair[0].rpartition(".")
        own = model.get_parameter_or_buffer(pair[0])
        setattr(model.get_submodule(owner), key, hollow(own, own.device))
        model.all_tied_weights_keys.pop(pair[0], None)
