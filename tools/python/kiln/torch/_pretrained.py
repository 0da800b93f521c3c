"""Builds a model of Transformers around a checkpoint, with no dense copy of its layers."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import transformers

import kiln

from .._hub import locate
from ._gguf import Gguf, is_gguf
from ._kernels import Options
from ._load import load
from ._quantizer import KilnConfig, keep_precision, untie

HUB_KEYWORDS = ("revision", "token", "cache_dir", "local_files_only")


def config_of(path: Path, checkpoint: kiln.Checkpoint) -> tuple[Any, Any]:
    """That of the model, and that of generation if there is one."""
    metadata = checkpoint.metadata()
    if is_gguf(metadata):
        gguf = Gguf(checkpoint, metadata)
        config = transformers.AutoConfig.for_model(**gguf.config())
        generation = transformers.GenerationConfig.from_model_config(config)
        generation.eos_token_id = gguf.last_tokens() or None
        return config, generation
    if path.is_file() and "model_type" in metadata:
        return transformers.AutoConfig.for_model(**metadata), None
    folder = path if path.is_dir() else path.parent
    if not (folder / "config.json").exists():
        raise kiln.InvalidArgumentError(f"'{path}' has no config.json; build the model and load it")
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    has_generation = (folder / "generation_config.json").exists()
    return config, transformers.GenerationConfig.from_pretrained(folder) if has_generation else None


def class_of(config: Any) -> Any:
    for name in config.architectures or ():
        kind = getattr(transformers, name, None)
        if isinstance(kind, type) and getattr(kind, "config_class", None) is type(config):
            return kind
    if config.is_encoder_decoder:
        kinds = transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
    else:
        kinds = transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if type(config) not in kinds:
        raise kiln.UnsupportedError(f"a model of the type '{config.model_type}' generates no text")
    return kinds[type(config)]


def from_pretrained(
    name_or_path: Path | str,
    *,
    gguf_file: str | None = None,
    dtype: torch.dtype | str = "auto",
    device: torch.device | str = "cpu",
    quantization_config: KilnConfig | None = None,
    fuse: bool = True,
    options: Options | None = None,
    ignore: Iterable[str] = (),
    **kwargs: Any,
) -> Any:
    """A model that is ready to generate, from a folder, a file or a name on the Hugging Face Hub.

    The weights stay as they are stored, unless `quantization_config` rounds a model of floats.
    Further keywords go to the Hub, such as `revision`, or to the model, as `attn_implementation`.
    """
    hub = {key: kwargs.pop(key) for key in HUB_KEYWORDS if key in kwargs}
    path = locate(name_or_path, gguf_file, hub)
    checkpoint = kiln.Checkpoint(path, kiln.WeightForm.NATIVE)
    config, generation = config_of(path, checkpoint)
    is_quantised = any(checkpoint.info(name).type for name in checkpoint.names())
    if quantization_config is not None:
        if is_quantised or not path.is_dir() or not fuse or options or ignore:
            raise kiln.InvalidArgumentError(
                "quantization_config needs a folder of floats, and itself takes fuse and options"
            )
        return class_of(config).from_pretrained(
            path,
            dtype=dtype,
            device_map=None if device == "cpu" else device,
            quantization_config=quantization_config,
            **kwargs,
        )
    for each in (config, config.get_text_config(decoder=True)):
        vars(each).pop("quantization_config", None)
    if dtype == "auto":
        dtype = config.dtype or (
            torch.float32 if torch.device(device).type == "cpu" else torch.bfloat16
        )
    config.dtype = getattr(torch, dtype) if isinstance(dtype, str) else dtype
    with torch.device("meta"):
        model = class_of(config)._from_config(config, dtype=config.dtype, **kwargs).eval()
    untie(model, checkpoint)
    keep_precision(model)
    load(model, path, fuse=fuse, keep_names=True, options=options, ignore=ignore, device=device)
    model.name_or_path = model.config.name_or_path = str(name_or_path)
    if generation is not None:
        model.generation_config = generation
    if not is_quantised:
        warnings.warn(
            f"'{name_or_path}' holds only floats; quantization_config=KilnConfig() rounds them",
            stacklevel=2,
        )
    return model
