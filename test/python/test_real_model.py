"""Downloads 270 MB from Hugging Face, once."""

import copy
import subprocess
import sys

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import kiln.torch
from helpers import ROOT, relative_error, round_weights

# The second is for a mirror that lacks the first. It only continues a text.
ANSWERS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("What is the capital of France?", "Paris"),
    "openai-community/gpt2": ("One, two, three, four, five, six,", "seven"),
}


@pytest.fixture(scope="module")
def model():
    first, second = ANSWERS
    try:
        return AutoModelForCausalLM.from_pretrained(first, dtype=torch.float32)
    except OSError:
        return AutoModelForCausalLM.from_pretrained(second, dtype=torch.float32)


def test_the_example_talks(model):
    prompt, answer = ANSWERS[model.name_or_path]
    example = [sys.executable, ROOT / "docs/examples/generate.py", prompt]
    example += ["--model", model.name_or_path, "--tokens", "16"]
    assert answer in subprocess.run(example, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("bits", [4, 8])
@torch.inference_mode()
def test_the_logits_are_those_of_the_dequantised_weights(model, bits):
    text = (ROOT / "LICENSE").read_text()[:900]
    tokens = AutoTokenizer.from_pretrained(model.name_or_path)(text, return_tensors="pt").input_ids
    assert tokens.numel() > 64
    reference = round_weights(copy.deepcopy(model), bits=bits)
    quantized = kiln.torch.quantize(copy.deepcopy(model), bits=bits)
    for prompt in (tokens[:, -20:], tokens):
        error = relative_error(quantized(prompt).logits, reference(prompt).logits)
        print(f"int{bits}, {prompt.numel()} tokens: {error:.1e}")
        assert error <= 1e-4
