import copy

import pytest
import torch

import kiln
import kiln.torch
from helpers import DEVICES, command, count, origins, randn, relative_error, round_weights
from kiln.torch import FeedForward, Linear, Options
from tiny_models import build, logits


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "linears", "blocks"),
    [("llama", 12, 2), ("gemma", 12, 2), ("gpt2", 4, 0), ("t5", 16, 0), ("mamba", 4, 0)],
)
def test_a_quantised_model_computes_with_its_dequantised_weights(device, name, linears, blocks):
    model = kiln.torch.quantize(build(name).to(device), group=32)
    assert (count(model, Linear), count(model, FeedForward)) == (linears, blocks)
    assert relative_error(logits(model), logits(round_weights(build(name), group=32))) <= 1e-5


def test_a_block_that_does_more_is_not_fused():
    class Clamped(type(build().model.layers[0].mlp)):
        def forward(self, x):
            return self.down_proj(self.act_fn(self.gate_proj(x).clamp(max=100)) * self.up_proj(x))

    model = build()
    model.model.layers[0].mlp.__class__ = Clamped
    kiln.torch.quantize(model)
    assert [type(layer.mlp) for layer in model.model.layers] == [Clamped, FeedForward]


def test_a_failure_names_the_layer_and_changes_nothing():
    model = build()
    model.model.layers[1].mlp.down_proj.weight.data[3, 4] = torch.nan
    with pytest.raises(ValueError, match=r"model\.layers\.1\.mlp\.down_proj: .*\[3, 4\]"):
        kiln.torch.quantize(model)
    assert count(model, Linear) == 0
    assert count(kiln.torch.quantize(model, exclude="*.1.*"), Linear) == 7


def test_a_models_state_dict_round_trips():
    model, other = (kiln.torch.quantize(build(seed=seed)) for seed in (0, 1))
    other.load_state_dict(model.state_dict())
    assert torch.equal(logits(other), logits(model))


@pytest.fixture
def checkpoint(tmp_path):
    build().save_pretrained(tmp_path / "dense")
    path = tmp_path / "int4.safetensors"
    command("quantize", tmp_path / "dense", "--group", 32, "--exclude", "*embed_tokens", "-o", path)
    return path


def test_a_checkpoint_loads_into_a_model_from_its_config(checkpoint):
    model = kiln.torch.load(build(seed=1), checkpoint)
    assert count(model, FeedForward) == 2
    assert torch.equal(logits(model), logits(kiln.torch.quantize(build(), group=32)))


def test_a_checkpoint_of_another_model_is_refused(checkpoint):
    with pytest.raises(ValueError, match="lacks the model's parameter"):
        kiln.torch.load(build("gpt2"), checkpoint)
    model = build()
    model.model.norm.weight.data = randn(3)
    with pytest.raises(ValueError, match=r"'model\.norm\.weight' is \[64\] in .*, but \[3\]"):
        kiln.torch.load(model, checkpoint)
    assert count(model, Linear) == 0


@pytest.mark.parametrize("maker", ["program", "python"])
def test_a_bundle_holds_all_that_a_model_needs(checkpoint, tmp_path, maker):
    model = kiln.torch.load(build(), checkpoint)
    bundle = tmp_path / "kernels"
    if maker == "program":
        export = "cache", "export", "--target", "cpu", "--dtype", "f32"
        command(*export, "--weights", checkpoint, "-o", bundle)
    else:
        kiln.torch.compile_bundle(model, kiln.Target.host()).save(bundle)
    warm = kiln.torch.load(
        build(), checkpoint, options=Options(bundle=bundle, allow_compiling=False)
    )
    assert origins(warm) == {kiln.Origin.BUNDLE}
    assert torch.equal(logits(copy.deepcopy(warm)), logits(model))
