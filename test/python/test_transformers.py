"""Models go through Transformers' own loading and saving, and come out as their weights say."""

import copy
import io
import json
import re
import subprocess
import sys

import peft
import pytest
import torch
import transformers
from accelerate.hooks import attach_align_device_hook
from transformers.quantizers import HfQuantizer

import kiln
import kiln.torch
from helpers import DEVICES, command, matrix_of, randn, relative_error
from kiln.torch import KilnConfig, from_pretrained
from kiln.torch._parallelize import heads_can_split
from tiny_models import SETTINGS, TOKENS, build, logits

pytestmark = pytest.mark.filterwarnings("error::UserWarning:kiln")

ARCHITECTURES = [name for name in SETTINGS if name not in ("rwkv", "llama4_text")]
FLOATS = re.compile(r"embed|\.wte|\.wpe|^shared|lm_head|router|\.gate\.|_bias|A_log|moe_statics")


def dequantised(name, also=(), **changes):
    """With the values that `KilnConfig()` gives, and at 8 bits for the parameters `also`."""
    model = build(name, **changes)
    for key, parameter in model.named_parameters():
        is_stack = "experts" in key and parameter.dim() == 3
        if key in also or ((parameter.dim() == 2 or is_stack) and not FLOATS.search(key)):
            is_turned = name == "gpt2" or (name == "gpt_oss" and is_stack)
            values = parameter.data.mT if is_turned else parameter.data
            for matrix in values if is_stack else [values]:
                settings = {"bits": 8 if key in also else 4, "group": 64, "zero_point": True}
                weights = kiln.Weights.quantize(matrix.contiguous(), **settings)
                matrix.copy_(torch.from_numpy(weights.dequantize()))
    return model


def auto_load(folder, **options):
    is_t5 = transformers.AutoConfig.from_pretrained(folder).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if is_t5 else transformers.AutoModelForCausalLM
    return kind.from_pretrained(folder, **options)


def quantised(folder, name="llama", config=None, **changes):
    build(name, **changes).save_pretrained(folder / "floats")
    return auto_load(folder / "floats", quantization_config=config or KilnConfig())


def generate(model):
    tokens = TOKENS.to(model.device)
    return model.generate(tokens, max_new_tokens=4, do_sample=False, decoder_start_token_id=0).cpu()


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_model_is_quantised_saved_loaded_and_generates(tmp_path, name):
    reference, model = dequantised(name), quantised(tmp_path, name)
    model.save_pretrained(tmp_path / "saved", max_shard_size="20kB" if len(name) % 2 else "1GB")
    command("quantize", tmp_path / "floats", "-o", tmp_path / "made")
    for each in (
        model,
        from_pretrained(tmp_path / "saved", device=DEVICES[-1]),
        auto_load(tmp_path / "saved"),
        from_pretrained(tmp_path / "made"),
        auto_load(tmp_path / "made"),
        torch.inference_mode()(from_pretrained)(tmp_path / "made"),
        torch.inference_mode()(auto_load)(tmp_path / "floats", quantization_config=KilnConfig()),
    ):
        left = [key for key, own in each.named_parameters() if own.dim() > 1 and "conv" not in key]
        assert all(map(FLOATS.search, left))
        assert relative_error(logits(each), logits(reference)) <= 2e-5
        assert torch.equal(generate(each), generate(reference))


@pytest.mark.parametrize("name", ["llama", "phi3", "gpt_oss", "gemma3_text"])
def test_a_model_moves_is_copied_and_takes_a_state_dict(tmp_path, name):
    model = quantised(tmp_path, name, KilnConfig(head_bits=8))
    expected, file = logits(model), io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    other = quantised(tmp_path, name, KilnConfig(head_bits=8), seed=1)
    other.load_state_dict(model.state_dict())
    for each in (copy.deepcopy(model), torch.load(file, weights_only=False), other):
        assert torch.equal(logits(each), expected)
    assert relative_error(logits(other.to(DEVICES[-1], torch.float16)), expected) <= 0.02


@pytest.mark.parametrize("name", ["mixtral", "gemma"])
def test_a_model_that_accelerate_has_dispatched_runs_its_new_layers(tmp_path, monkeypatch, name):
    """A `device_map` with several GPUs attaches these hooks before the layers are replaced."""
    config = KilnConfig(head_bits=8)
    plain = quantised(tmp_path, name, config, tie_word_embeddings=True)
    plain.save_pretrained(tmp_path / "saved")
    postprocess = HfQuantizer.postprocess_model

    def dispatch_first(self, model, **kwargs):
        attach_align_device_hook(model, execution_device="cpu")
        return postprocess(self, model, **kwargs)

    monkeypatch.setattr(HfQuantizer, "postprocess_model", dispatch_first)
    for model in (
        auto_load(tmp_path / "floats", quantization_config=config),
        auto_load(tmp_path / "saved"),
    ):
        assert "forward" in vars(model.model.embed_tokens)
        assert relative_error(logits(model), logits(plain)) <= 1e-5


def test_a_device_map_counts_each_layers_own_bits():
    quantizer = transformers.quantizers.AutoHfQuantizer.from_config(
        KilnConfig(format="mxfp8", head_bits=6), pre_quantized=False
    )
    model = build("mistral")
    quantizer.preprocess_model(model)
    for name, size in {
        "lm_head": 7 / 8,
        "model.layers.0.mlp.up_proj": 9 / 8,
        "model.norm": 4,
    }.items():
        weight = model.get_parameter(f"{name}.weight")
        assert quantizer.param_element_size(model, f"{name}.weight", weight) == size


def test_results_that_wait_for_k_and_v_go_with_the_old_weights(tmp_path):
    old, new = (
        quantised(tmp_path, "mistral", seed=seed).model.layers[0].self_attn for seed in (0, 1)
    )
    x = randn(1, 64)
    old.q_proj(x)
    old.load_state_dict(new.state_dict())
    assert torch.equal(old.k_proj(x), new.k_proj(x))


def test_an_embedding_loads_its_further_tensors(tmp_path):
    embedding = quantised(tmp_path, "gemma", KilnConfig(head_bits=8)).model.embed_tokens
    embedding.register_buffer("factor", torch.zeros(1))
    embedding.load_state_dict(embedding.state_dict() | {"factor": torch.ones(1)})
    assert embedding.factor == 1


def test_heads_stay_together_beside_a_gate_for_each(tmp_path):
    model = quantised(tmp_path, "mistral", num_key_value_heads=2)
    name = "model.layers.0.self_attn"
    attention = model.get_submodule(name)
    assert heads_can_split(name, attention, model, 2)
    attention.g_proj = kiln.torch.Linear(kiln.Weights.quantize(randn(2, 64)))
    assert not heads_can_split(name, attention, model, 2)


@pytest.mark.parametrize(("name", "tied"), [("llama", True), ("llama", False), ("gemma", True)])
def test_the_head_is_quantised_and_a_tied_embedding_shares_it(tmp_path, name, tied):
    model = quantised(tmp_path, name, KilnConfig(head_bits=8), tie_word_embeddings=tied)
    head = "model.embed_tokens.weight" if tied else "lm_head.weight"
    expected = logits(dequantised(name, [head], tie_word_embeddings=tied))
    model.save_pretrained(tmp_path / "saved")
    assert ("lm_head.weight" in kiln.Checkpoint(tmp_path / "saved").names()) != tied
    for each in (model, from_pretrained(tmp_path / "saved"), auto_load(tmp_path / "saved")):
        assert isinstance(each.lm_head, kiln.torch.Linear)
        assert (getattr(each.model.embed_tokens, "_table", None) is each.lm_head) == tied
        each.tie_weights()
        assert relative_error(logits(each), expected) <= 1e-5
        with pytest.raises(IndexError):
            each(torch.tensor([[100]]))


@pytest.mark.parametrize("head_bits", [None, 8])
@pytest.mark.parametrize("name", ["llama", "t5"])
def test_a_head_with_values_of_its_own_is_not_tied(tmp_path, name, head_bits):
    """Transformers declares that tie for every T5, although Flan-T5 has none."""
    floats, reference = build(name), dequantised(name)
    values = randn(100, 64) / 4
    floats.lm_head.weight = torch.nn.Parameter(values)
    if head_bits:
        values = matrix_of(kiln.Weights.quantize(values, bits=8, group=64, zero_point=True))
    reference.lm_head.weight = torch.nn.Parameter(values.float())
    floats.save_pretrained(tmp_path / "floats")
    model = auto_load(tmp_path / "floats", quantization_config=KilnConfig(head_bits=head_bits))
    model.save_pretrained(tmp_path / "saved")
    for each in (model, from_pretrained(tmp_path / "saved"), auto_load(tmp_path / "saved")):
        assert relative_error(logits(each), logits(reference)) <= 2e-5


@pytest.mark.parametrize("exclude", [[], ["*0.mlp*"], ["*1.mlp*"]])
def test_layers_that_are_tied_to_each_other_keep_their_values(tmp_path, monkeypatch, exclude):
    first, second = (f"model.layers.{index}.mlp.up_proj.weight" for index in range(2))
    ties = transformers.LlamaForCausalLM._tied_weights_keys | {second: first}
    monkeypatch.setattr(transformers.LlamaForCausalLM, "_tied_weights_keys", ties)
    model = quantised(tmp_path, config=KilnConfig(bits=8, exclude=exclude))
    assert second not in kiln.Checkpoint(tmp_path / "floats").names()
    model.save_pretrained(tmp_path / "saved")
    assert relative_error(logits(model), logits(build())) <= 0.03
    for each in (from_pretrained(tmp_path / "saved"), auto_load(tmp_path / "saved")):
        assert relative_error(logits(each), logits(model)) <= 2e-5


def test_a_tied_head_of_another_shape_is_refused(tmp_path):
    build().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=r"'lm_head\.weight' is \[100, 64\], but must be \[120"):
        auto_load(tmp_path, vocab_size=120, quantization_config=KilnConfig(head_bits=8))


def test_a_tie_that_the_model_does_not_declare_is_refused(tmp_path, monkeypatch):
    def tie(model, **_):
        model.model.embed_tokens.weight = model.lm_head.weight

    build("mistral").save_pretrained(tmp_path)
    monkeypatch.setattr(transformers.MistralForCausalLM, "tie_weights", tie)
    monkeypatch.setattr(transformers.MistralForCausalLM, "get_output_embeddings", lambda _: None)
    with pytest.raises(kiln.UnsupportedError, match=r"'model\.embed_tokens\.weight' is tied"):
        auto_load(tmp_path, quantization_config=KilnConfig())


@pytest.mark.parametrize("name", ["llama", "phi3"])
def test_a_block_takes_four_launches_also_when_it_is_compiled(tmp_path, name):
    model = quantised(tmp_path, name)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for each in (model, compiled):
        assert relative_error(logits(each), logits(dequantised(name))) <= 1e-5
        with torch.profiler.profile() as profile:
            logits(each)
        assert sum(event.name == "kiln::linear" for event in profile.events()) == 2 * 4


@pytest.mark.parametrize(("name", "fused"), [("qwen3", 9), ("t5", 7), ("gemma", 0), ("gpt2", 0)])
def test_only_plain_norms_take_one_launch(tmp_path, monkeypatch, name, fused):
    model, launches, launch = quantised(tmp_path, name), [], kiln.torch._ops.norm
    monkeypatch.setattr(kiln.torch._ops, "norm", lambda *all: launches.append(1) or launch(*all))
    reference = dequantised(name)
    for each in (model, reference):
        for key, own in each.named_parameters():
            if "norm" in key:
                own.data += randn(len(own)) / 4
    assert relative_error(logits(model), logits(reference)) <= 1e-5
    assert len(launches) == fused


def test_a_joined_layer_is_right_for_any_input_in_any_order(tmp_path):
    attention, reference = (
        m.model.layers[0].self_attn for m in (quantised(tmp_path), dequantised("llama"))
    )
    x, other = torch.randn(3, 64), torch.randn(2, 64)
    for name, given in zip("qkvvkq", (x, other, x, x, x, x), strict=True):
        actual, expected = (
            each.get_submodule(f"{name}_proj")(given) for each in (attention, reference)
        )
        assert relative_error(actual, expected) <= 1e-5
        x += 1


@pytest.mark.parametrize("name", ["llama", "phi3"])
def test_hooks_and_adapters_reach_fused_layers(tmp_path, name):
    model, reference = quantised(tmp_path, name), dequantised(name)
    key = "gate_proj" if name == "llama" else "gate_up_proj"
    for each in (model, reference):
        each.model.layers[0].mlp.get_submodule(key).register_forward_hook(lambda _, x, y: 2 * y)
    assert relative_error(logits(model), logits(reference)) <= 1e-5

    config = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)
    reference = peft.get_peft_model(reference, config).eval()
    reference.save_pretrained(tmp_path / "adapter")
    model = peft.PeftModel.from_pretrained(model, tmp_path / "adapter")
    assert relative_error(logits(model), logits(reference)) <= 1e-5
    with pytest.warns(UserWarning, match="holds floats"):
        merged = model.merge_and_unload()
    assert relative_error(logits(merged), logits(reference.merge_and_unload())) <= 1e-5


@pytest.mark.parametrize("settings", [{}, {"format": "nvfp4"}, {"format": "fp8_block"}])
def test_what_quantize_made_is_saved_too(tmp_path, settings):
    model = kiln.torch.quantize(build(), **settings)
    model.save_pretrained(tmp_path)
    assert torch.equal(logits(kiln.torch.load(build(seed=1), tmp_path)), logits(model))


def test_without_kiln_a_saved_model_does_not_load(tmp_path):
    quantised(tmp_path).save_pretrained(tmp_path / "saved")
    command("quantize", tmp_path / "floats", "-o", tmp_path / "made")
    script = """
import sys, transformers
for folder in sys.argv[1:]:
    try:
        transformers.AutoModelForCausalLM.from_pretrained(folder)
    except RuntimeError:
        print("refused")
"""
    run = [sys.executable, "-c", script, tmp_path / "saved", tmp_path / "made"]
    assert subprocess.run(run, capture_output=True, text=True).stdout.split() == ["refused"] * 2


def test_a_saved_model_that_lacks_a_tensor_is_refused(tmp_path):
    quantised(tmp_path).save_pretrained(tmp_path / "saved")
    config = json.loads((tmp_path / "saved/config.json").read_text())
    (tmp_path / "saved/config.json").write_text(json.dumps({**config, "num_hidden_layers": 3}))
    for load in (from_pretrained, auto_load):
        with pytest.raises(ValueError, match=r"lacks the model's parameter 'model\.layers\.2"):
            load(tmp_path / "saved")


def test_a_parameter_that_transformers_would_leave_out_is_saved(tmp_path):
    model = quantised(tmp_path)
    model._keys_to_ignore_on_save = {"model.norm.weight"}
    model.save_pretrained(tmp_path / "saved")
    assert torch.equal(logits(from_pretrained(tmp_path / "saved")), logits(model))


def test_a_folder_of_floats_is_rounded_only_on_request(tmp_path):
    build().save_pretrained(tmp_path)
    with pytest.warns(UserWarning, match="only floats"):
        assert torch.equal(logits(from_pretrained(tmp_path)), logits(build()))
    model = from_pretrained(tmp_path, quantization_config=KilnConfig())
    assert relative_error(logits(model), logits(dequantised("llama"))) <= 1e-5
    with pytest.raises(ValueError, match="bits"):
        KilnConfig(bits=9)


def test_the_command_copies_the_tokenizer_and_replaces_nothing(tmp_path):
    build().save_pretrained(tmp_path / "floats")
    (tmp_path / "floats/tokenizer.json").write_text("[1]")
    command("quantize", tmp_path / "floats", "--symmetric", "-o", f"{tmp_path}/made-0.5B/")
    assert (tmp_path / "made-0.5B/tokenizer.json").read_text() == "[1]"
    made = kiln.Checkpoint(tmp_path / "made-0.5B").info("model.layers.0.mlp.up_proj")
    assert (made.type.format.group, made.type.format.zero_point) == (64, False)
    for output in ("floats", "made-0.5B"):
        with pytest.raises(subprocess.CalledProcessError):
            command("quantize", tmp_path / "floats", "-o", tmp_path / output)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["floats", "made-0.5B"]


def test_a_bundle_serves_joints_experts_and_embeddings(tmp_path):
    model = quantised(tmp_path, "granitemoe", KilnConfig(head_bits=8), tie_word_embeddings=True)
    model.save_pretrained(tmp_path / "saved")
    kiln.torch.compile_bundle(model, kiln.Target.host()).save(tmp_path / "kernels")
    options = kiln.torch.Options(bundle=tmp_path / "kernels", allow_compiling=False)
    served = from_pretrained(tmp_path / "saved", options=options)
    assert torch.equal(logits(served), logits(model))
    named = [own for own in kiln.torch._kernels.NAMED_KERNELS.values() if own.options == options]
    infos = [info for own in named for info in own.variant()().info]
    infos += served.model.layers[0].self_attn.q_proj._joint.whole._packing.kernel.info
    assert (len(named), {info.origin for info in infos}) == (2, {kiln.Origin.BUNDLE})
