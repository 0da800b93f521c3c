"""The folder, state_dicts and pickles of release 0.2.0, which every later one must load and run."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForCausalLM

import kiln
import kiln.torch

HERE = Path(__file__).resolve().parent
EXPECTED = torch.load(HERE / "expected.pt")
STATE_DICTS = torch.load(HERE / "state_dicts.pt", weights_only=True)
MATRICES = load_file(HERE.parent / "gguf/mixed_expected.safetensors") | {
    "layer.weight": load_file(HERE.parent / "checkpoints/modelopt_nvfp4/expected.safetensors")[
        "weight"
    ]
}


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KILN_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
        yield torch.load(HERE / "modules.pt", weights_only=False)


def test_a_model(modules, tmp_path):
    config = AutoConfig.from_pretrained(HERE / "saved")
    del config.quantization_config
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    rounding = kiln.torch.KilnConfig(4, 32, zero_point=False, head_bits=4)
    filled = kiln.torch.from_pretrained(tmp_path, quantization_config=rounding)
    filled.load_state_dict(STATE_DICTS["model"], strict=True)
    for model in (
        modules["model"],
        filled,
        kiln.torch.from_pretrained(HERE / "saved"),
        AutoModelForCausalLM.from_pretrained(HERE / "saved"),
    ):
        assert isinstance(model.model.embed_tokens, kiln.torch.Embedding)
        assert isinstance(model.model.layers[0].mlp.experts, kiln.torch.Experts)
        with torch.inference_mode():
            logits = model(torch.tensor([EXPECTED["tokens"]])).logits[0]
        torch.testing.assert_close(logits, EXPECTED["logits"], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", [name for name in STATE_DICTS if name != "model"])
def test_a_layer(modules, name):
    matrix = MATRICES[f"{name}.weight"]
    filled = kiln.torch.Linear(kiln.Weights.quantize(torch.zeros_like(matrix), group=32))
    filled.load_state_dict(STATE_DICTS[name], strict=True)
    x = torch.linspace(-1, 1, matrix.shape[1])[None]
    for layer in (modules[name], filled):
        torch.testing.assert_close(layer(x), x @ matrix.T, rtol=1e-4, atol=1e-4)
