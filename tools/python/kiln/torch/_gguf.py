"""A GGUF file in the terms of Transformers, whose own reader passes over some of its settings."""

import math
import re
from typing import Any

import torch
from torch import Tensor

import kiln

MODEL_TYPES = {
    "llama": "llama",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "qwen3moe": "qwen3_moe",
    "granite": "granite",
    "granitemoe": "granitemoe",
    "gemma3": "gemma3_text",
}
# In these, the rows of Q and K that RoPE turns together are neighbours.
ADJACENT_PAIRS = ("llama", "granite", "granitemoe")

SETTINGS = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "expert_count": "num_local_experts",
    "expert_used_count": "num_experts_per_tok",
}
GRANITE_SETTINGS = {
    "attention.scale": "attention_multiplier",
    "embedding_scale": "embedding_multiplier",
    "residual_scale": "residual_multiplier",
    "logit_scale": "logits_scaling",
}
OWN_SETTINGS = {
    "qwen3moe": {"expert_feed_forward_length": "moe_intermediate_size"},
    "granite": GRANITE_SETTINGS,
    "granitemoe": GRANITE_SETTINGS,
    "gemma3": {
        "attention.sliding_window": "sliding_window",
        "final_logit_softcapping": "final_logit_softcapping",
    },
}
ROPE_SETTINGS = {
    "rope.freq_base": "rope_theta",
    "rope.scaling.type": "rope_type",
    "rope.scaling.factor": "factor",
    "rope.scaling.original_context_length": "original_max_position_embeddings",
    "rope.scaling.yarn_beta_fast": "beta_fast",
    "rope.scaling.yarn_beta_slow": "beta_slow",
}
HARMLESS = {"vocab_size", "rope.scaling.finetuned"}

NAMES = {"token_embd": "model.embed_tokens", "output_norm": "model.norm", "output": "lm_head"}
BLOCK_NAMES = {
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
    "ffn_gate_inp": "mlp.gate",
    **{f"ffn_{n}_exps": f"mlp.experts.{n}" for n in ("gate", "up", "gate_up", "down")},
}
OWN_BLOCK_NAMES = {
    "granitemoe": {
        **{key: name.replace("mlp", "block_sparse_moe") for key, name in BLOCK_NAMES.items()},
        "ffn_gate_inp": "block_sparse_moe.router",
    },
    "gemma3": {
        "post_attention_norm": "post_attention_layernorm",
        "ffn_norm": "pre_feedforward_layernorm",
        "post_ffw_norm": "post_feedforward_layernorm",
    },
}
ROPE_FACTORS = "rope_freqs.weight"


def is_gguf(metadata: dict[str, Any]) -> bool:
    return "general.architecture" in metadata


class Gguf:
    def __init__(self, checkpoint: kiln.Checkpoint, metadata: dict[str, Any]) -> None:
        self.checkpoint, self.metadata = checkpoint, metadata
        self.architecture = metadata["general.architecture"]
        if self.architecture not in MODEL_TYPES:
            raise kiln.UnsupportedError(
                f"the GGUF file's architecture is {self.architecture!r}, but must be one of "
                f"{', '.join(MODEL_TYPES)}"
            )
        prefix = f"{self.architecture}."
        self.keys = {k.removeprefix(prefix): v for k, v in metadata.items() if k.startswith(prefix)}
        for key in ("block_count", "embedding_length", "attention.head_count"):
            if not isinstance(self.keys.get(key), int) or self.keys[key] < 1:
                raise kiln.InvalidArgumentError(f"the GGUF file's '{prefix}{key}' is no count")
        usual = self.keys["embedding_length"] // self.keys["attention.head_count"]
        self.head_width: int = self.keys.get("attention.key_length", usual)

    def rename(self, name: str) -> str:
        """A name that it does not know stays, and then has no place in the model."""
        if block := re.fullmatch(r"blk\.(\d+)\.(\w+)(\..*)", name):
            known = BLOCK_NAMES | OWN_BLOCK_NAMES.get(self.architecture, {})
            return (
                f"model.layers.{block[1]}.{known[block[2]]}{block[3]}"
                if block[2] in known
                else name
            )
        module, dot, rest = name.partition(".")
        return NAMES.get(module, module) + dot + rest

    def rows_of(self, name: str, count: int) -> list[int] | None:
        """For each row of the model's tensor, that of the file's; nothing if they are the same."""
        if self.architecture not in ADJACENT_PAIRS or not re.search(r"\.attn_[qk]\.", name):
            return None
        if count % self.head_width or self.head_width % 2:
            raise kiln.InvalidArgumentError(
                f"'{name}' has no whole heads of {self.head_width} rows"
            )
        return (
            torch.arange(count, device="cpu")
            .view(-1, self.head_width // 2, 2)
            .mT.flatten()
            .tolist()
        )

    def tensor(self, name: str, stored: Tensor) -> Tensor:
        if self.architecture == "gemma3" and name.endswith("norm.weight"):
            return stored - 1
        rows = self.rows_of(name, len(stored))
        return stored if rows is None else stored[rows]

    def weights(self, name: str, stored: kiln.Weights) -> kiln.Weights:
        rows = self.rows_of(name, stored.type.n)
        return stored if rows is None else kiln.select_outputs(stored, rows)

    def config(self) -> dict[str, Any]:
        known = SETTINGS | OWN_SETTINGS.get(self.architecture, {})
        rest, names = dict(self.keys), set(self.checkpoint.names())
        config = {known[key]: rest.pop(key) for key in self.keys if key in known}
        rope = {ROPE_SETTINGS[key]: rest.pop(key) for key in self.keys if key in ROPE_SETTINGS}
        rope = {"rope_theta": 1e6 if self.architecture == "gemma3" else 1e4, **rope}
        # In llama.cpp, a factor with no type is linear.
        unscaled = rope.get("factor", 1) in (0, 1)
        if rope.setdefault("rope_type", "none" if unscaled else "linear") == "none":
            rope["rope_type"] = "default"
        if ROPE_FACTORS in names:
            rope |= self.llama3_scaling(rope)
        if self.architecture == "gemma3":
            local = {"rope_type": "default", "rope_theta": rest.pop("rope.freq_base_swa", 1e4)}
            rope = {"full_attention": rope, "sliding_attention": local}
            # As in llama.cpp, which knows the one model that differs by its depth.
            width = config["hidden_size"] // config["num_attention_heads"]
            config["query_pre_attn_scalar"] = (
                width if config["num_hidden_layers"] == 62 else self.head_width
            )
            if "sliding_window" not in config:
                config["layer_types"] = ["full_attention"] * config["num_hidden_layers"]
        self.refuse_others(rest, rope)

        model_type = MODEL_TYPES[self.architecture]
        if model_type == "llama" and config.get("num_local_experts"):
            model_type = "mixtral"
        if model_type == "qwen3_moe":
            config["norm_topk_prob"] = True
        tokens = {
            f"{name}_token_id": self.metadata.get(f"tokenizer.ggml.{key}_token_id")
            for name, key in (("bos", "bos"), ("eos", "eos"), ("pad", "padding"))
        }
        return {
            "num_key_value_heads": config["num_attention_heads"],
            **config,
            **tokens,
            "model_type": model_type,
            "head_dim": self.head_width,
            "rope_parameters": rope,
            "vocab_size": self.checkpoint.info("token_embd.weight").shape[0],
            "tie_word_embeddings": "output.weight" not in names,
            "attention_bias": "blk.0.attn_output.bias" in names,
            "mlp_bias": "blk.0.ffn_down.bias" in names,
        }

    def last_tokens(self) -> list[int]:
        """Any of them ends an answer."""
        ids = (self.metadata.get(f"tokenizer.ggml.{key}_token_id") for key in ("eos", "eot", "eom"))
        return [each for each in ids if each is not None]

    def refuse_others(self, rest: dict[str, Any], rope: dict[str, Any]) -> None:
        implied = {
            "attention.value_length": self.head_width,
            "rope.dimension_count": self.head_width,
            "attention.causal": True,
        }
        if rope.get("rope_type", "default") not in ("default", "linear", "yarn", "llama3"):
            rest["rope.scaling.type"] = rope["rope_type"]
        for key, value in rest.items():
            if key not in HARMLESS and implied.get(key) != value:
                raise kiln.UnsupportedError(
                    f"the GGUF file sets '{self.architecture}.{key}' to {value!r:.40}, which Kiln "
                    "cannot apply"
                )

    def llama3_scaling(self, rope: dict[str, Any]) -> dict[str, Any]:
        """The file holds a divisor for each frequency, and a config the rule behind those."""
        stored = torch.from_dlpack(self.checkpoint.tensor(ROPE_FACTORS)).double()
        factor, low, high, length = stored.max().item(), 1, 4, 8192
        exponents = torch.arange(0, self.head_width, 2, device="cpu").double() / self.head_width
        turns = length / (2 * math.pi * rope["rope_theta"] ** exponents)
        smooth = ((turns - low) / (high - low)).clamp(0, 1)
        rule = 1 / ((1 - smooth) / factor + smooth)
        if (
            rope["rope_type"] != "default"
            or stored.shape != rule.shape
            or not stored.allclose(rule, rtol=1e-4)
        ):
            raise kiln.UnsupportedError(
                f"the GGUF file's '{ROPE_FACTORS}' are not those of Llama 3"
            )
        return {
            "rope_type": "llama3",
            "factor": factor,
            "low_freq_factor": float(low),
            "high_freq_factor": float(high),
            "original_max_position_embeddings": length,
        }
