"""The reference decoder against Transformers, on a GPU too if there is one."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import kiln
import kiln.torch
from gguf_files import LLAMA3, YARN, rope_factors, write
from helpers import relative_error
from tiny_models import build

TOKENS = [(7 * i * i + 5) % 100 for i in range(80)]
DEVICES = ["cpu", *(d.name for d in kiln.Device.list() if d.available and d.name == "cuda:0")]
SLIDING = {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}
GRANITE = {"embedding_multiplier": 12.0, "residual_multiplier": 0.22, "logits_scaling": 6.0}
MODELS = {
    "llama": {"rope_parameters": LLAMA3 | {"original_max_position_embeddings": 32}},
    "mistral": {"sliding_window": 20, "hidden_act": "gelu_pytorch_tanh"},
    "qwen2": {"rope_parameters": YARN, **SLIDING},
    "qwen3": {"rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 1e6}},
    "qwen3_moe": {"mlp_only_layers": [0]},
    "mixtral": {},
    "granitemoe": {**GRANITE, "attention_multiplier": 0.1, "attention_bias": True},
    "gpt_oss": {"sliding_window": 11},
}


def varied(name, **changes):
    model = build(name, **changes)
    for key, parameter in model.named_parameters():
        if "norm" in key or "sinks" in key:
            parameter.data += torch.randn_like(parameter) / 4
    return model


@torch.inference_mode()
def errors(decoder, model):
    """After a prompt, and then after each token."""
    expected = model(torch.tensor([TOKENS])).logits[0]
    for end in range(70, len(TOKENS) + 1):
        likeliest = decoder.feed(TOKENS[decoder.length : end])
        assert likeliest == decoder.logits().argmax()
        yield relative_error(torch.from_numpy(decoder.logits()), expected[end - 1])


def run(*arguments, **environment):
    command = [sys.executable, "-m", "kiln", *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, check=False
    )


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    varied("llama").save_pretrained(folder)
    return folder


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", MODELS)
def test_the_logits_are_those_of_transformers(tmp_path, name, device):
    model = varied(name, **MODELS[name])
    model.save_pretrained(tmp_path)
    decoder = kiln.Decoder(tmp_path, kiln.Device(device), dtype=kiln.DType.F32, context=80)
    assert max(errors(decoder, model)) <= 2e-5
    if device != "cpu":
        # A rounding may change a token's experts, so one step proves nothing.
        decoder = kiln.Decoder(tmp_path, kiln.Device(device), context=80)
        assert np.median(list(errors(decoder, model))) <= 1e-2


@pytest.mark.parametrize(
    ("name", "architecture", "changes"),
    [
        ("mistral", "llama", {"rope_parameters": LLAMA3}),
        ("qwen3_moe", "qwen3moe", {"norm_topk_prob": True, "rope_parameters": YARN}),
        ("granitemoe", "granitemoe", {**GRANITE, "attention_multiplier": 0.1}),
        ("gpt_oss", "gpt-oss", {"sliding_window": 11}),
    ],
)
def test_a_gguf_file_gives_the_model_that_it_was_made_from(tmp_path, name, architecture, changes):
    model = build(name, **changes)
    file = write(tmp_path / "m.gguf", model, architecture, (), rope_factors(model))
    assert max(errors(kiln.Decoder(file, kiln.Device("cpu"), context=80), model)) <= 2e-5


def test_it_runs_what_kiln_torch_saves_and_quantises_alike(tmp_path):
    varied("mixtral").save_pretrained(tmp_path / "floats")
    config = kiln.torch.KilnConfig()
    model = kiln.torch.from_pretrained(tmp_path / "floats", quantization_config=config)
    model.save_pretrained(tmp_path / "saved")
    cpu = kiln.Device("cpu")
    assert max(errors(kiln.Decoder(tmp_path / "saved", cpu, context=80), model)) <= 2e-5
    # The embedding and the head are rounded too, to 8 bits.
    rounded = kiln.Decoder(tmp_path / "floats", cpu, context=80, bits=4)
    assert np.median(list(errors(rounded, model))) <= 5e-2


@pytest.mark.parametrize(("dtype", "limit"), [(kiln.DType.F16, 5e-3), (kiln.DType.BF16, 4e-2)])
def test_narrow_dtypes_are_off_by_a_few_of_their_roundings(llama, dtype, limit):
    decoder = kiln.Decoder(llama, kiln.Device("cpu"), dtype=dtype, context=80)
    assert np.median(list(errors(decoder, varied("llama")))) <= limit


def test_a_long_prompt_and_a_rewind_give_the_same_logits(llama):
    decoder, tokens = kiln.Decoder(llama, kiln.Device("cpu")), (TOKENS * 7)[:513]
    decoder.feed(tokens)
    whole = decoder.logits()
    decoder.rewind(300)
    decoder.feed(tokens[300:])
    assert np.array_equal(decoder.logits(), whole)


def test_bad_tokens_are_refused_and_change_nothing(llama):
    decoder = kiln.Decoder(llama, kiln.Device("cpu"))
    with pytest.raises(kiln.InvalidArgumentError, match="no logits"):
        decoder.logits()
    decoder.feed([1, 2])
    for tokens, cause in [
        ([], "no tokens"),
        ([3, 100], "is 100"),
        ([-1], "is -1"),
        ([0] * 2047, "context of 2048"),
    ]:
        with pytest.raises(kiln.InvalidArgumentError, match=cause):
            decoder.feed(tokens)
    with pytest.raises(kiln.InvalidArgumentError, match="from 0 to 2"):
        decoder.rewind(3)
    assert decoder.length == 2
    with pytest.raises(kiln.InvalidArgumentError, match="2048 positions"):
        kiln.Decoder(llama, context=2049)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "gemma"}, "gemma"),
        ({"hidden_act": "relu2"}, "hidden_act"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, "dynamic"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ({"attn_logit_softcapping": 30}, "attn_logit_softcapping"),
        ({"sliding_window": 4}, "sliding_window"),
        ({"layer_types": ["full_attention", "chunked_attention"]}, "layer_types"),
        ({"num_hidden_layers": 1}, "model.layers.1"),
        ({"num_hidden_layers": 3}, "model.layers.2.self_attn.q_proj"),
        ({"num_hidden_layers": 1.5}, "num_hidden_layers"),
        ({"num_attention_heads": "2"}, "num_attention_heads"),
        ({"num_key_value_heads": 2}, "attn_k"),
        ({"tie_word_embeddings": False}, "lm_head"),
    ],
)
def test_what_it_cannot_apply_is_refused_by_name(llama, tmp_path, changes, cause):
    (tmp_path / "model.safetensors").symlink_to(llama / "model.safetensors")
    config = json.loads((llama / "config.json").read_text()) | changes
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(kiln.Error, match=cause):
        kiln.Decoder(tmp_path, kiln.Device("cpu"))


def test_a_bundle_serves_the_command_with_compiling_forbidden(llama, tmp_path):
    bundle, logits = tmp_path / "llama.bundle", tmp_path / "logits.npy"
    export = "cache", "export-model", "--target", "cpu"
    assert run(*export, "--weights", llama, "-o", bundle).returncode == 0
    command = "run", "model", "--weights", llama, "--device", "cpu", "-o", logits
    command += "--tokens", "5,0,9", "--generate", 3
    bare = {"KILN_NO_COMPILE": "1", "KILN_CACHE_DIR": str(tmp_path / "empty")}
    assert run(*command, **bare).returncode != 0
    printed = run(*command, **bare, KILN_BUNDLE_PATH=str(bundle)).stdout
    tokens = [int(each) for each in printed.split(",")]
    with torch.inference_mode():
        expected = varied("llama")(torch.tensor([[5, 0, 9, *tokens[:2]]])).logits[0]
    assert expected[2:].argmax(-1).tolist() == tokens
    assert relative_error(torch.from_numpy(np.load(logits)), expected) <= 2e-5


def test_the_benchmark_has_a_row_for_the_prompt_and_each_context(llama):
    sizes = "--tokens", 2, "--context", "2,2048", "--prompt", 3
    result = run("bench", "model", "--weights", llama, *sizes, "--json")
    rows = [(each["workload"], each["context"]) for each in json.loads(result.stdout)]
    assert rows == [("prompt", 3), ("token", 2), ("token", 2048)]
