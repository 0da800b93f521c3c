"""Wrote the files beside it, with release 0.2.0. Run it only to see how; never replace them.

The model's weights are exact in int4, so Transformers' own logits are the expected ones.
"""

import contextlib
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from transformers import AutoModelForCausalLM, MixtralConfig

import kiln
import kiln.torch

HERE = Path(__file__).resolve().parent
TOKENS = [5, 9, 2, 30]
LAYERS = {
    "gguf/mixed.gguf": ["blk.0.attn_k", "blk.0.attn_q", "blk.0.ffn_gate_inp", "output"],
    "checkpoints/modelopt_nvfp4": ["layer"],
}


def exact_model():
    config = MixtralConfig(
        vocab_size=32,
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=1,
        num_local_experts=3,
        tie_word_embeddings=True,
    )
    model = AutoModelForCausalLM.from_config(config).eval()
    for parameter in (each for each in model.parameters() if each.dim() > 1):
        parameter.data = torch.randint(-7, 8, parameter.shape) / 32
        parameter.data[..., ::32] = 7 / 32
    return model


if __name__ == "__main__":
    torch.manual_seed(0)
    model = exact_model()
    logits = model(torch.tensor([TOKENS])).logits[0].detach()
    torch.save({"tokens": TOKENS, "logits": logits}, HERE / "expected.pt")
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        model.save_pretrained("floats")
        config = kiln.torch.KilnConfig(4, 32, zero_point=False, head_bits=4)
        model = kiln.torch.from_pretrained("floats", quantization_config=config)
    model.save_pretrained(HERE / "saved", max_shard_size="20kB")
    modules = {"model": model}
    for file, names in LAYERS.items():
        checkpoint = kiln.Checkpoint(HERE.parent / file, kiln.WeightForm.NATIVE)
        modules |= {name: kiln.torch.Linear(checkpoint.weights(name)) for name in names}
    torch.save(modules, HERE / "modules.pt")
    torch.save({name: each.state_dict() for name, each in modules.items()}, HERE / "state_dicts.pt")
