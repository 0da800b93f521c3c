"""`kiln generate`: a model's answer from `kiln.Decoder`. It needs no PyTorch."""

import argparse
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import kiln

from .._hub import locate
from .sampling import Sampler

DTYPES = {name.lower(): getattr(kiln.DType, name) for name in ("F32", "F16", "BF16", "F8E4M3")}


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("kiln generate", description="Stream a model's answer.")
    add = parser.add_argument
    add("model", help="a Hugging Face directory, a GGUF file or a name on the Hub")
    add("prompt", help="the message to answer")
    add("--gguf-file", help="which file of the directory or the Hub's repository")
    add("--tokenizer", help="a directory or a name, in place of the model's own")
    add("--raw", action="store_true", help="continue the text, without the chat template")
    add("--tokens", type=int, default=512, help="the most to generate (default 512)")
    add("--temperature", type=float, help="0 takes the likeliest (default: as the model says)")
    add("--seed", type=int, help="makes sampling repeatable")
    add("--bits", type=int, help="quantise floats, with zero points and groups of 64")
    add("--context", type=int, help="the most positions (default: the model's, up to 4096)")
    add(
        "--dtype",
        choices=list(DTYPES)[:3],
        help="of the activations (default: f32 on a CPU, else bf16 if the model has it, or f16)",
    )
    add("--cache-dtype", choices=DTYPES, help="of the KV cache (default: that of the activations)")
    add(
        "--int8-activations",
        action=argparse.BooleanOptionalAction,
        help="round x to int8: faster, and a little coarser (default: on a CPU)",
    )
    add("--device", default="auto", help="(default auto: the first GPU, else the CPU)")
    add("--threads", type=int, default=0, help="threads on the CPU (default 0: one per core)")
    options = parser.parse_args(arguments)
    if options.tokens < 1 or not (options.temperature or 0) >= 0:
        parser.error("--tokens must be at least 1, and --temperature at least 0")
    return options


def generation_settings(path: Path, metadata: dict[str, Any]) -> dict[str, Any]:
    ends = (metadata.get(f"tokenizer.ggml.{key}_token_id") for key in ("eos", "eot", "eom"))
    settings = {"eos_token_id": metadata.get("eos_token_id", list(ends))}
    file = path / "generation_config.json"
    return settings | (json.loads(file.read_bytes()) if file.exists() else {})


def generate(options: argparse.Namespace) -> None:
    # These need the extra.
    from tokenizers.decoders import DecodeStream

    from .tokenizer import encode, load_tokenizer

    path = locate(options.model, options.gguf_file, {}, ["*.jinja", "tokenizer.model", "*.txt"])
    metadata = kiln.Checkpoint(path, kiln.WeightForm.NATIVE).metadata()
    settings = generation_settings(path, metadata)
    sampler = Sampler(settings, options.temperature, options.seed)
    tokenizer = load_tokenizer(options.tokenizer or path, metadata)
    tokens = encode(tokenizer, options.prompt, raw=options.raw)
    ends = settings["eos_token_id"]
    ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
    device = kiln.Device(options.device, threads=options.threads)
    is_cpu = device.name.startswith("cpu")
    decoder = kiln.Decoder(
        path,
        device,
        context=options.context,
        dtype=DTYPES.get(options.dtype),
        cache_dtype=DTYPES.get(options.cache_dtype),
        int8_activations=is_cpu if options.int8_activations is None else options.int8_activations,
        bits=options.bits,
    )

    asked, text, times = len(tokens), DecodeStream(skip_special_tokens=True), [time.perf_counter()]
    while len(tokens) - asked < options.tokens:
        token = sampler.next_token(decoder, tokens)
        times.append(time.perf_counter())
        if token in ends:
            break
        tokens.append(token)
        print(text.step(tokenizer.backend_tokenizer, token) or "", end="", flush=True)
    print()
    speed = asked / (times[1] - times[0])
    report = f"{device.name}: a prompt of {asked} tokens at {speed:.0f} a second"
    if steps := len(times) - 2:
        report += f", then {steps} at {steps / (times[-1] - times[1]):.1f} a second"
    print(report, file=sys.stderr)


def main(arguments: list[str]) -> int:
    options = parse(arguments)
    # Transformers would warn that it has no PyTorch.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    try:
        generate(options)
    except ModuleNotFoundError as error:
        print(f"kiln: error: {error}; install 'kiln-jit[generate]'", file=sys.stderr)
        return 3
    except (kiln.Error, OSError, ValueError) as error:
        print(f"kiln: error: {error}", file=sys.stderr)
        return 3 if isinstance(error, kiln.UnavailableError) else 2
    except KeyboardInterrupt:
        return 130
    return 0
