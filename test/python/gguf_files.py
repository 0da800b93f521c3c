"""Writes GGUF files with the names and the blocks of llama.cpp's own Python package."""

import gguf
import torch

Q8_0 = gguf.GGMLQuantizationType.Q8_0
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
YARN = {
    "rope_type": "yarn",
    "rope_theta": 1e4,
    "factor": 4.0,
    "original_max_position_embeddings": 64,
}
GRANITE = {
    "attention.scale": "attention_multiplier",
    "embedding_scale": "embedding_multiplier",
    "residual_scale": "residual_multiplier",
    "logit_scale": "logits_scaling",
}


def keys_of(config):
    rope = config.rope_parameters.get("full_attention", config.rope_parameters)
    keys = {
        "block_count": config.num_hidden_layers,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.key_length": getattr(config, "head_dim", None),
        "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        "expert_count": getattr(config, "num_local_experts", None),
        "expert_used_count": getattr(config, "num_experts_per_tok", None),
        "expert_feed_forward_length": getattr(config, "moe_intermediate_size", None),
        "rope.freq_base": rope["rope_theta"],
        **{key: getattr(config, name, None) for key, name in GRANITE.items()},
    }
    if rope["rope_type"] == "yarn":
        keys["rope.scaling.type"], keys["rope.scaling.factor"] = "yarn", rope["factor"]
        keys["rope.scaling.original_context_length"] = rope["original_max_position_embeddings"]
    if config.model_type in ("gemma3_text", "gpt_oss"):
        keys["attention.sliding_window"] = config.sliding_window
    return {key: value for key, value in keys.items() if value is not None}


def alternating_experts(block, name, values):
    kind, values = ("bias", values) if name.endswith("bias") else ("weight", values.mT)
    parts = {"down": values} if "down" in name else {"gate": values[:, ::2], "up": values[:, 1::2]}
    return [(f"{block}.ffn_{key}_exps.{kind}", each, False) for key, each in parts.items()]


def tensors_of(model, architecture):
    """Gives the model the values of the blocks, too."""
    kind = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(kind, model.config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        values, block = parameter.data, f"blk.{name.split('.')[2]}" if "layers" in name else ""
        if "norm" in name:
            values += torch.randn_like(values) / 10
        if architecture == "gpt-oss" and ".experts." in name:
            yield from alternating_experts(block, name, values)
            continue
        if is_quantised := values.dim() > 1:
            values.copy_(
                torch.from_numpy(gguf.dequantize(gguf.quantize(values.numpy(), Q8_0), Q8_0))
            )
        if name.endswith("experts.gate_up_proj"):
            own = dict(zip(("gate", "up"), values.chunk(2, dim=1), strict=True))
        else:
            own = {"down": values} if name.endswith("experts.down_proj") else {}
        yield from ((f"{block}.ffn_{key}_exps.weight", each, True) for key, each in own.items())
        if architecture in ("llama", "granite", "granitemoe") and name.split(".")[-2] in (
            "q_proj",
            "k_proj",
        ):
            values = torch.stack(values.unflatten(0, (-1, 2, 16)).unbind(1), dim=2).flatten(0, 2)
        if architecture == "gemma3" and "norm" in name:
            values = values + 1
        if not own:
            name = name.replace("moe.router.weight", "moe.router.layer.weight")
            name = name.replace("sinks", "sinks.weight")
            yield names.get_name(name, try_suffixes=(".weight", ".bias")), values, is_quantised


def write(path, model, architecture, more_keys=(), more_tensors=()):
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in (keys_of(model.config) | dict(more_keys)).items():
        writer.add_key_value(f"{architecture}.{key}", value, gguf.GGUFValueType.get_type(value))
    writer.add_eos_token_id(7)
    for name, values, is_quantised in (*tensors_of(model, architecture), *more_tensors):
        array = values.contiguous().numpy()
        blocks = gguf.quantize(array, Q8_0) if is_quantised else array
        writer.add_tensor(name, blocks, raw_dtype=Q8_0 if is_quantised else None)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def rope_factors(model):
    """The tensor in which a file holds the scaling of Llama 3, if the model has that."""
    if model.config.rope_parameters != LLAMA3:
        return []
    usual = 5e5 ** -(torch.arange(0, 32, 2) / 32)
    return [("rope_freqs.weight", usual / model.model.rotary_emb.inv_freq, False)]
