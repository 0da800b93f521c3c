"""What is timed."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from .errors import BenchmarkError

PER_CHANNEL = 0


@dataclass(frozen=True)
class WeightType:
    n: int
    k: int
    bits: int = 4
    group: int = 128
    mxfp4: bool = False  # If not, the codes are integers and the scales f16.

    @property
    def groups(self) -> int:
        return 1 if self.group == PER_CHANNEL else self.k // self.group


@dataclass(frozen=True)
class GemvWorkload:
    """One product, or a chain of them in which each reads its predecessor's output."""

    suite: str
    name: str
    rows: tuple[int, ...]
    steps: tuple[WeightType, ...]

    @property
    def chained(self) -> bool:
        return len(self.steps) > 1


@dataclass(frozen=True)
class SwigluWorkload:
    suite: str
    name: str
    rows: tuple[int, ...]
    width: int  # Of the output.
    int8_multiplier: float | None = None  # Without one, the output is bf16.


@dataclass(frozen=True)
class ExpertsWorkload:
    suite: str
    name: str
    rows: tuple[int, ...]
    hidden: int
    width: int
    experts: int
    top_k: int
    mxfp4: bool = False

    @property
    def stacks(self) -> tuple[WeightType, ...]:
        """Gate and up, and then down. Each has the channels of one expert after another."""
        shapes = (2 * self.width, self.hidden), (self.hidden, self.width)
        group = 32 if self.mxfp4 else 128
        return tuple(WeightType(self.experts * n, k, 4, group, self.mxfp4) for n, k in shapes)


Workload = GemvWorkload | ExpertsWorkload | SwigluWorkload

GPU_SUITE_TITLES = {
    "gemv": "GEMV, int4, groups of 128",
    "gemm": "GEMM, int4, groups of 128",
    "int8": "GEMV, int8 per channel",
    "chain": "Layer chain, int4, groups of 128",
    "experts": "Layer of experts, f16",
    "swiglu": "SwiGLU, bf16, output width 14336",
}
# With those that `kiln bench` and the program in ../cpu time.
SUITE_TITLES = GPU_SUITE_TITLES | {
    "formats": "Weight formats",
    "attention": "Attention",
    "model": "A whole model, in tokens a second",
    "cpu-gemv": "GEMV, f32 activations",
    "cpu-experts": "Layer of experts, f32 activations",
    "cpu-swiglu": "SwiGLU, output width 14336",
}

_LLAMA_8B_LAYER = (
    WeightType(6144, 4096),  # Queries, keys and values.
    WeightType(4096, 4096),  # The attention's output.
    WeightType(28672, 4096),  # Gate and up.
    WeightType(4096, 14336),  # Down.
)
_LLAMA_70B_FEED_FORWARD = (WeightType(57344, 8192), WeightType(8192, 28672))


def _product(suite: str, weights: WeightType, rows: tuple[int, ...]) -> GemvWorkload:
    return GemvWorkload(suite, f"{weights.n}x{weights.k}", rows, (weights,))


WORKLOADS: tuple[Workload, ...] = (
    *(_product("gemv", weights, (1, 4, 8, 16, 32, 64)) for weights in _LLAMA_8B_LAYER),
    *(_product("gemm", weights, (32, 64, 128, 256, 1024, 4096)) for weights in _LLAMA_8B_LAYER),
    *(_product("gemv", weights, (1, 4, 8, 16)) for weights in _LLAMA_70B_FEED_FORWARD),
    _product("int8", WeightType(28672, 4096, bits=8, group=PER_CHANNEL), (1, 4, 8)),
    GemvWorkload("chain", "Llama-3-8B", (1, 8, 16, 32, 64, 128, 256, 1024, 4096), _LLAMA_8B_LAYER),
    ExpertsWorkload("experts", "Qwen3-30B-A3B", (1, 8, 32, 512), 2048, 768, 128, 8),
    ExpertsWorkload("experts", "gpt-oss-20b", (1, 8, 32), 2880, 2880, 32, 4, mxfp4=True),
    SwigluWorkload("swiglu", "bf16-output", (1, 32, 512, 8192), 14336),
    SwigluWorkload("swiglu", "int8-output", (1, 32, 512, 8192), 14336, int8_multiplier=32),
)


def select(names: Collection[str], rows: Collection[int]) -> list[Workload]:
    """Picks workloads by "suite" or "suite/case", and row counts. Empty means all."""

    def spellings(workload: Workload) -> tuple[str, str]:
        return workload.suite, f"{workload.suite}/{workload.name}"

    known = dict.fromkeys(name for workload in WORKLOADS for name in spellings(workload))
    for name in names:
        if name not in known:
            raise BenchmarkError(f"there is no suite or case '{name}'; use {', '.join(known)}")
    named = [w for w in WORKLOADS if not names or any(name in names for name in spellings(w))]

    offered = sorted({count for workload in named for count in workload.rows})
    for count in rows:
        if count not in offered:
            raise BenchmarkError(f"no selected case has {count} rows; use some of {offered}")
    narrowed = [replace(w, rows=tuple(m for m in w.rows if not rows or m in rows)) for w in named]
    return [workload for workload in narrowed if workload.rows]
