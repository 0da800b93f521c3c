"""`kiln generate`. One test downloads 270 MB from Hugging Face, once."""

import json
import subprocess
import sys

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import kiln
from kiln._generate.sampling import Sampler
from kiln._generate.tokenizer import encode, load_tokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from kiln.__main__ import main; main()"


def generate(*arguments):
    command = [sys.executable, "-c", WITHOUT_TORCH, "generate", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_real_model_answers_without_pytorch():
    try:
        hf_hub_download(MODEL, "config.json")
    except OSError as error:
        pytest.skip(f"the model cannot be fetched: {error}")
    result = generate(MODEL, "What is the capital of France?", "--bits", "4", "--tokens", "12")
    assert "Paris" in result.stdout, result.stderr
    assert "a second" in result.stderr


def test_a_missing_model_is_an_error_without_a_traceback(tmp_path):
    result = generate(str(tmp_path / "none"), "Hello")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)


def gguf_keys(tmp_path, **keys):
    (tmp_path / "m.gguf").touch()
    return tmp_path / "m.gguf", {f"tokenizer.ggml.{key}": value for key, value in keys.items()}


def test_a_gguf_file_splits_digits_as_it_says(tmp_path):
    keys = {
        "model": "gpt2",
        "tokens": ["<s>", "1", "11", "111"],
        "token_type": [3, 1, 1, 1],
        "merges": ["1 1", "11 1"],
        "bos_token_id": 0,
    }
    for split, expected in [("llama-bpe", [0, 3, 1]), ("qwen2", [1, 1, 1, 1])]:
        tokenizer = load_tokenizer(*gguf_keys(tmp_path, pre=split, **keys))
        assert encode(tokenizer, "1111", raw=True) == expected
    with pytest.raises(kiln.UnsupportedError, match="falcon"):
        load_tokenizer(*gguf_keys(tmp_path, pre="falcon", **keys))


def test_sentence_pieces_merge_by_their_scores_and_fall_back_to_bytes(tmp_path):
    tokens = ["<s>", "<0x21>", "▁", "a", "b", "▁a", "ab"]
    file, keys = gguf_keys(
        tmp_path,
        model="llama",
        tokens=tokens,
        scores=[0, 0, -9, -9, -9, -2, -1],
        token_type=[3, 6, 1, 1, 1, 1, 1],
        bos_token_id=0,
    )
    tokenizer = load_tokenizer(
        file, keys | {"tokenizer.chat_template": "{{ bos_token }}{{ messages[0].content }}!"}
    )
    assert encode(tokenizer, "ab a", raw=False) == [0, 2, 6, 5, 1]
    assert tokenizer.decode([2, 6, 5, 1]) == "ab a!"


class FixedLogits:
    length = 0

    def feed(self, tokens):
        return 1

    def logits(self):
        return np.log(np.array([0.3, 0.5, 0.15, 0.05], np.float32))


@pytest.mark.parametrize(
    ("settings", "chosen"),
    [
        ('{"temperature": 0.7}', {1}),
        ('{"repetition_penalty": 2}', {0}),
        ('{"do_sample": true}', {0, 1, 2, 3}),
        ('{"do_sample": true, "top_k": 3}', {0, 1, 2}),
        ('{"do_sample": true, "top_p": 0.6}', {0, 1}),
    ],
)
def test_sampling_follows_the_generation_config(settings, chosen):
    sampler = Sampler(json.loads(settings), None, seed=1)
    assert {sampler.next_token(FixedLogits(), [1]) for _ in range(300)} == chosen


def test_a_setting_that_is_not_applied_is_refused():
    with pytest.raises(kiln.UnsupportedError, match="num_beams"):
        Sampler({"num_beams": 4}, None, None)
