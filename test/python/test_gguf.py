"""Models that `kiln.torch` loads from GGUF files."""

import pytest
import torch

import kiln
import kiln.torch
from gguf_files import LLAMA3, YARN, rope_factors, write
from helpers import count, relative_error
from tiny_models import build, logits


@pytest.mark.parametrize(
    ("name", "architecture", "changes"),
    [
        ("llama", "llama", {}),
        ("mistral", "llama", {"rope_parameters": LLAMA3}),
        ("mixtral", "llama", {}),
        ("qwen2", "qwen2", {"rope_parameters": YARN}),
        ("qwen3", "qwen3", {}),
        ("qwen3_moe", "qwen3moe", {"norm_topk_prob": True}),
        ("granite", "granite", {}),
        ("granitemoe", "granitemoe", {"attention_multiplier": 0.1}),
        ("gemma3_text", "gemma3", {"num_hidden_layers": 6}),
    ],
)
def test_a_file_gives_the_model_that_it_was_made_from(tmp_path, name, architecture, changes):
    reference = build(name, **changes)
    file = write(tmp_path / "m.gguf", reference, architecture, (), rope_factors(reference))
    model = kiln.torch.from_pretrained(file)
    assert relative_error(logits(model), logits(reference)) <= 2e-5
    assert (count(model, kiln.torch.Embedding), model.generation_config.eos_token_id) == (1, [7])
    model.save_pretrained(tmp_path / "saved")
    assert (
        relative_error(logits(kiln.torch.from_pretrained(tmp_path / "saved")), logits(reference))
        <= 2e-5
    )


def test_a_factor_with_no_type_scales_rope_linearly(tmp_path):
    reference = build(rope_parameters={"rope_type": "linear", "rope_theta": 1e4, "factor": 4.0})
    path = write(tmp_path / "m.gguf", reference, "llama", {"rope.scaling.factor": 4.0})
    assert relative_error(logits(kiln.torch.from_pretrained(path)), logits(reference)) <= 2e-5


@pytest.mark.parametrize(
    ("architecture", "keys", "tensor", "cause"),
    [
        ("llama", {"attention.sliding_window": 2}, None, "llama.attention.sliding_window"),
        ("llama", {"rope.dimension_count": 16}, None, "llama.rope.dimension_count"),
        ("llama", {"rope.scaling.type": "longrope"}, None, "longrope"),
        ("llama", {}, "rope_freqs.weight", "not those of Llama 3"),
        ("llama", {}, "blk.0.attn_sinks.weight", "no place for 'blk.0.attn_sinks.weight'"),
        ("deci", {}, None, "architecture is 'deci'"),
    ],
)
def test_what_cannot_be_applied_is_refused_by_name(tmp_path, architecture, keys, tensor, cause):
    tensors = [(tensor, torch.full((16,), 2.0), False)] if tensor else []
    with pytest.raises(kiln.Error, match=cause):
        kiln.torch.from_pretrained(write(tmp_path / "m.gguf", build(), architecture, keys, tensors))
