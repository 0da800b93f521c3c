import copy
import io
import sys

import pytest
import torch
from torch.nn import functional

import kiln
from helpers import (
    DEVICES,
    ROOT,
    TOLERANCES,
    matrix_of,
    randn,
    random_weights,
    relative_error,
    with_order,
)
from kiln.torch import FeedForward, Linear, Options, SiluAndMul

WEIGHTS = random_weights(96, 160, group=32, zero_point=True)
BIAS = randn(96, seed=1).bfloat16().float()


def swiglu(x):
    gate, up = x.chunk(2, dim=-1)
    return functional.silu(gate) * up


def expected(x, weights=WEIGHTS):
    return functional.linear(x.cpu().double(), matrix_of(weights), BIAS.double())


def block(device):
    down = Linear(random_weights(160, 48), device=device)
    return FeedForward(Linear(WEIGHTS, BIAS, activation="swiglu", device=device), down)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_a_layer_moves_and_takes_any_rows(device, dtype):
    layer = Linear(WEIGHTS, BIAS).to(device, dtype)
    assert layer.packed.device.type == device
    for x in (
        randn(160),
        randn(2, 5, 160),
        randn(160, 7).t(),
        randn(1, 160).expand(3, 160),
        randn(70, 160),
    ):
        x = x.to(device, dtype)
        y = layer(x)
        assert y.dtype == dtype
        assert relative_error(y, expected(x)) <= TOLERANCES[dtype]
    assert layer(torch.empty(0, 160, device=device, dtype=dtype)).shape == (0, 96)


@pytest.mark.parametrize("device", DEVICES)
def test_long_prompts_take_kilns_gemm_unless_they_must_be_invariant(device):
    def run(options, x):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            y = Linear(WEIGHTS, BIAS, activation="swiglu", options=options, device=device)(x)
        assert relative_error(y, swiglu(expected(x))) <= 1e-5
        assert all(event.name != "aten::linear" for event in profile.events())
        return y

    x = randn(200, 160).to(device)
    run(Options(), x)
    many = run(Options(batch_invariant=True), x)
    assert torch.equal(many[:8], run(Options(), x[:8]))
    assert torch.equal(many[:100], run(Options(gemv_rows=100), x[:100]))


@pytest.mark.parametrize("device", DEVICES)
def test_silu_and_mul(device):
    x = randn(3, 2, 50).to(device, torch.float16)
    assert relative_error(SiluAndMul()(x), swiglu(x.double())) <= 1e-3
    assert relative_error(SiluAndMul()(x[..., ::5]), swiglu(x[..., ::5].double())) <= 1e-3


@pytest.mark.parametrize("device", DEVICES)
def test_the_ops_compile_without_a_break(device):
    model = torch.nn.Sequential(block(device), SiluAndMul())
    compiled = torch.compile(lambda x: model(x * 2) + 1, fullgraph=True, dynamic=True)
    for rows in (3, 80):
        x = randn(rows, 160).to(device)
        assert relative_error(compiled(x), model(x * 2) + 1) <= 1e-6
    layer = model[0].gate_up
    torch.library.opcheck(torch.ops.kiln.linear, (x, layer.packed, layer.bias, 48, layer._key))
    torch.library.opcheck(torch.ops.kiln.silu_and_mul, (x,))


def checkpoint_weights():
    for path in ("checkpoints/gptq_int4_asym_actorder", "checkpoints/nf4", "gguf/blocks.gguf"):
        checkpoint = kiln.Checkpoint(ROOT / "test/data" / path)
        yield from (
            checkpoint.weights(name) for name in checkpoint.names() if checkpoint.info(name).type
        )


@pytest.mark.skipif("cuda" not in DEVICES, reason="there is no CUDA device")
def test_a_first_use_during_a_capture_works():
    x = randn(3, 2 * 123).cuda()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = SiluAndMul()(x)
    graph.replay()
    assert relative_error(y, swiglu(x.double())) <= TOLERANCES[torch.float32]


def test_a_state_dict_restores_any_format():
    for weights in checkpoint_weights():
        n, k = weights.type.n, weights.type.k
        layer, other = Linear(weights, randn(n)), Linear(random_weights(n, k), torch.zeros(n))
        file = io.BytesIO()
        torch.save(layer.state_dict(), file)
        file.seek(0)
        other.load_state_dict(torch.load(file, weights_only=True))
        assert other.weights.type == weights.type
        assert torch.equal(other(randn(2, k)), layer(randn(2, k)))


@pytest.mark.parametrize("device", DEVICES)
def test_copies_are_independent(device):
    model, x = block(device), randn(2, 160).to(device)
    y = model(x)
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    for other in (copy.deepcopy(model), torch.load(file, weights_only=False)):
        assert torch.equal(other(x), y)
        address = other.down.packed.data_ptr()
        other.down.load_state_dict(Linear(random_weights(160, 48, seed=5)).state_dict())
        assert other.down.packed.data_ptr() == address
        assert not torch.equal(other(x), y)
    assert torch.equal(model(x), y)


def test_what_cannot_be_done_is_refused_and_changes_nothing():
    layer, x = Linear(WEIGHTS, BIAS), randn(160)
    y = layer(x)
    with pytest.raises(kiln.UnsupportedError, match="float64"):
        layer.double()
    with pytest.raises(kiln.UnsupportedError, match="meta"):
        layer.to("meta")
    with pytest.raises(ValueError, match="last dimension must be 160"):
        layer(randn(161))
    with pytest.raises(ValueError, match=r"x is torch\.float16"):
        layer(x.half())
    with pytest.raises(ValueError, match=r"the bias is \[3\]"):
        Linear(WEIGHTS, randn(3))
    with pytest.raises(RuntimeError, match="they are 96 x 16, but the layer is 96 x 160"):
        layer.load_state_dict(Linear(random_weights(96, 16), BIAS).state_dict())
    with pytest.raises(RuntimeError, match=r"Missing key.*codes"):
        layer.load_state_dict({"bias": BIAS})
    with pytest.raises(RuntimeError, match="no autograd formula"):
        layer(x.clone().requires_grad_()).sum().backward()
    assert torch.equal(layer(x), y)


if "cuda" in DEVICES:

    @pytest.mark.parametrize("overlap", [False, True])
    @pytest.mark.parametrize("rows", [1, 100])
    def test_a_cuda_graph_replays_on_new_inputs(overlap, rows):
        layer = Linear(
            WEIGHTS, BIAS, options=Options(overlap=overlap), device="cuda", dtype=torch.half
        )
        model = torch.nn.Sequential(layer, SiluAndMul())
        x = torch.zeros(rows, 160, device="cuda", dtype=torch.half)
        model(x)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = model(x)
        x.copy_(randn(rows, 160))
        graph.replay()
        assert torch.equal(y, model(x))
        assert relative_error(y, swiglu(expected(x))) <= 2e-3


def test_a_layer_follows_the_number_of_threads():
    layer, x, before = Linear(random_weights(2048, 64)), randn(2, 64), torch.get_num_threads()
    y, kernel = layer(x), kiln.torch._kernels.LINEAR_KERNELS[layer._key].gemv
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            assert torch.equal(layer(x), y)
            assert kernel().device.target == kiln.Device("cpu", threads=threads).target
    finally:
        torch.set_num_threads(before)


def test_a_layer_holds_its_weights_once():
    weights = random_weights(64, 64, zero_point=True)
    references = sys.getrefcount(weights)
    layer = Linear(weights, activation="swiglu")
    assert sys.getrefcount(weights) == references
    assert (layer.to(torch.bfloat16).weights.dequantize() == weights.dequantize()).all()


@pytest.mark.parametrize("device", DEVICES)
def test_an_activation_order_leaves_a_batch_invariant_layer_so(device):
    weights = with_order(random_weights(96, 160, group=32))
    layer = Linear(weights, BIAS, options=Options(batch_invariant=True)).to(device, torch.float16)
    x = randn(70, 160).to(device, torch.float16)
    y = layer(x)
    assert relative_error(y, expected(x, weights)) <= TOLERANCES[torch.float16]
    assert torch.equal(y, torch.cat([layer(rows) for rows in x.split([1, 9, 60])]))
