"""Finds a model on disk, or else on the Hugging Face Hub."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import kiln


def locate(
    name: Path | str, gguf_file: str | None, hub: dict[str, Any], more_files: Iterable[str] = ()
) -> Path:
    if Path(name).exists():
        return Path(name, gguf_file or "")
    if (
        isinstance(name, Path)
        or name.startswith((".", "/"))
        or name.endswith((".gguf", ".safetensors"))
    ):
        raise kiln.FileError(f"cannot open '{name}': there is no such file or folder")
    from huggingface_hub import hf_hub_download, snapshot_download

    if gguf_file:
        return Path(hf_hub_download(name, gguf_file, **hub))
    wanted, others = ["*.json", "*.safetensors", *more_files], ["*/*", "consolidated*"]
    return Path(snapshot_download(name, allow_patterns=wanted, ignore_patterns=others, **hub))
