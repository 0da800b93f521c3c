from pathlib import Path

import pytest
import torch
from torch import distributed, multiprocessing

import kiln
from helpers import DEVICES, randn, random_weights, relative_error, with_order
from kiln.torch import FeedForward, InputParallel, Linear, OutputParallel, ParallelFeedForward
from tiny_models import build, logits

RANKS = 2


def packed_bytes(model):
    tensors = {each.data_ptr(): each for each in model.buffers() if each.dtype == torch.uint8}
    return sum(each.numel() for each in tensors.values())


def check_models():
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "hidden_size": 128}
    for name in ("llama", "qwen3_moe", "gpt_oss", "phi3", "olmo2"):
        for keep_names, split in zip((False, True), kiln.ExpertSplit, strict=True):
            model = kiln.torch.quantize(build(name, **heads), group=16, keep_names=keep_names)
            expected, size = logits(model), packed_bytes(model)
            kiln.torch.parallelize(model, experts=split)
            assert relative_error(logits(model), expected) <= 1e-5, name
            assert keep_names or packed_bytes(model) <= 0.55 * size, name
            assert not any(each._joint for each in model.modules() if hasattr(each, "_joint"))
            is_by_heads = isinstance(model.model.layers[0].self_attn.o_proj, InputParallel)
            assert is_by_heads == (name in ("llama", "qwen3_moe")), name
    with pytest.raises(kiln.UnsupportedError, match="split among ranks"):
        model.hf_quantizer.get_state_dict_and_metadata(model)


def check_rank(rank, meeting):
    distributed.init_process_group(
        "gloo", init_method=f"file://{meeting}", rank=rank, world_size=RANKS
    )
    torch.set_num_threads(1)

    def check(parallel, whole, width):
        for rows in (3, 70):
            x = randn(rows, width)
            assert relative_error(parallel(x), whole(x)) <= 1e-5

    # The halves are unequal, and the second starts within a group.
    for activation in (None, "swiglu", "swigluoai_and_mul"):
        whole = Linear(
            random_weights(42 if activation else 21, 96),
            randn(42 if activation else 21),
            activation=activation,
        )
        check(OutputParallel(whole), whole, 96)
    plain = random_weights(40, 96, group=32)
    for weights in (plain, with_order(plain)):
        down = Linear(weights, randn(40) * 10)
        check(InputParallel(down), down, 96)
        assert InputParallel(down).local.in_features == 48
        for activation in ("swiglu", "swigluoai_and_mul"):
            block = FeedForward(
                Linear(random_weights(192, 40), randn(192), activation=activation), down
            )
            check(ParallelFeedForward(block), block, 40)

    first, second = Linear(random_weights(96, 40)), Linear(plain, randn(40))
    split = torch.nn.Sequential(
        OutputParallel(first, gather=False), InputParallel(second, split_input=True)
    )
    check(split, torch.nn.Sequential(first, second), 40)
    with pytest.raises(kiln.UnsupportedError, match="activation order"):
        InputParallel(down, split_input=True)
    check_models()
    distributed.destroy_process_group()
    threads = [name.read_text() for name in Path("/proc/self/task").glob("*/comm")]
    assert not any("gloo" in name for name in threads)


def test_two_processes_give_the_unsplit_result(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    multiprocessing.spawn(check_rank, (tmp_path / "meeting",), nprocs=RANKS)


if "cuda" in DEVICES:

    def test_one_rank_runs_on_nccl(tmp_path, monkeypatch):
        monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
        meeting = f"file://{tmp_path}/meeting"
        distributed.init_process_group("nccl", init_method=meeting, rank=0, world_size=1)
        try:
            for name in ("llama", "qwen3_moe"):
                model = kiln.torch.quantize(build(name), group=16, keep_names=True)
                expected = logits(model)
                model = kiln.torch.parallelize(model).cuda()
                assert relative_error(logits(model), expected) <= 1e-5
        finally:
            distributed.destroy_process_group()
