"""A model's tokenizer. Transformers' own reader of GGUF needs PyTorch."""

from pathlib import Path
from typing import Any

import transformers
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

import kiln

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
WORD = rf"{CONTRACTION}|{LEAD}\p{{L}}+"
CASED_WORD = rf"{LEAD}(?:{UPPER}*{LOWER}+|{UPPER}+{LOWER}*)"


def pattern(word: str, digits: int, slash: str = "") -> str:
    signs = rf" ?[^\s\p{{L}}\p{{N}}]+[\r\n{slash}]*"
    return rf"{word}|\p{{N}}{{1,{digits}}}|{signs}|\s*[\r\n]+|\s+(?!\S)|\s+"


# By the file's 'tokenizer.ggml.pre'. After the short ones, GPT-2's own pattern splits further.
SPLITS = {
    "llama-bpe": pattern(WORD, 3),
    "dbrx": pattern(WORD, 3),
    "qwen2": pattern(WORD, 1),
    "deepseek-r1-qwen": pattern(WORD, 1),
    "gpt-4o": pattern(f"{CASED_WORD}{CONTRACTION}?", 3, "/"),
    "tekken": pattern(CASED_WORD, 1, "/"),
    "smollm": r"\p{N}",
    "refact": r"\p{N}",
}
UNKNOWN, CONTROL, USER_DEFINED = 2, 3, 4


def byte_pairs(keys: dict[str, Any], vocabulary: dict[str, int]) -> Tokenizer:
    kind = keys["pre"]
    merges = [tuple(each.split(" ")) for each in keys["merges"]]
    whole_words = kind in ("llama-bpe", "tekken")
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, ignore_merges=whole_words))
    if "qwen" in kind:
        tokenizer.normalizer = normalizers.NFC()
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=SPLITS[kind] == r"\p{N}")
    split = pre_tokenizers.Split(Regex(SPLITS[kind]), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def sentence_pieces(keys: dict[str, Any], vocabulary: dict[str, int]) -> Tokenizer:
    scores = dict(zip(keys["tokens"], keys["scores"], strict=True))
    merges = transformers.tokenization_utils_base.generate_merges(vocabulary, scores)
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, byte_fallback=True))
    prefix = "▁" if keys.get("add_space_prefix", True) else ""
    steps = [normalizers.Prepend(prefix)] if prefix else []
    tokenizer.normalizer = normalizers.Sequence([*steps, normalizers.Replace(" ", "▁")])
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", len(prefix)),
        ]
    )
    return tokenizer


def load_tokenizer(place: Path | str, metadata: dict[str, Any]) -> Any:
    if not Path(place).is_file():
        return transformers.AutoTokenizer.from_pretrained(place, trust_remote_code=False)
    keys = {key.removeprefix("tokenizer.ggml."): value for key, value in metadata.items()}
    kind = keys.get("model")
    if kind != "llama" and (kind != "gpt2" or keys.get("pre") not in SPLITS):
        raise kiln.UnsupportedError(
            f"the file's tokenizer is {kind!r} with the split {keys.get('pre')!r}; give --tokenizer"
        )
    tokens = keys["tokens"]
    build = byte_pairs if kind == "gpt2" else sentence_pieces
    tokenizer = build(keys, {token: index for index, token in enumerate(tokens)})
    tokenizer.add_tokens(
        [
            AddedToken(token, special=role != USER_DEFINED, normalized=False)
            for token, role in zip(tokens, keys["token_type"], strict=True)
            if role in (UNKNOWN, CONTROL, USER_DEFINED)
        ]
    )
    names = {
        f"{n}_token": tokens[keys[f"{n}_token_id"]]
        for n in ("bos", "eos")
        if f"{n}_token_id" in keys
    }
    wrap: Any = transformers.PreTrainedTokenizerFast  # Its constructor has no types.
    return wrap(
        tokenizer_object=tokenizer,
        chat_template=metadata.get("tokenizer.chat_template"),
        add_bos_token=keys.get(
            "add_bos_token", kind == "llama" or keys["pre"] in ("llama-bpe", "tekken")
        ),
        **names,
    )


def encode(tokenizer: Any, prompt: str, *, raw: bool) -> list[int]:
    if raw or not tokenizer.chat_template:
        return list(tokenizer.encode(prompt))
    chat = [{"role": "user", "content": prompt}]
    return list(tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False))
