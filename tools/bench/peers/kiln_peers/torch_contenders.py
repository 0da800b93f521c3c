"""The GEMVs that come with PyTorch."""

import torch
from torch import Tensor

from .contender import Contender, Packed
from .results import Entrant, Role
from .suites import PER_CHANNEL, WeightType
from .weights import Weights


class Cublas(Contender):
    """The same matrix, not quantised."""

    def __init__(self) -> None:
        super().__init__(Entrant("cuBLAS f16", Role.PEER), "f16")

    def pack(self, weights: Weights) -> Packed:
        return (weights.dequantize().half(),)

    def launch(self, x: Tensor, weight_type: WeightType, packed: Packed) -> Tensor:
        return torch.nn.functional.linear(x, packed[0])


class Tinygemm(Contender):
    """PyTorch's int4 kernel."""

    INNER_K_TILES = 8
    MOST_ROWS = 64  # Its time grows with each 8, and more would only lengthen the run.

    def __init__(self) -> None:
        super().__init__(Entrant("tinygemm bf16", Role.PEER), "bf16")

    def supports(self, weight_type: WeightType, rows: int) -> bool:
        return weight_type.bits == 4 and weight_type.group != PER_CHANNEL and rows <= self.MOST_ROWS

    def pack(self, weights: Weights) -> Packed:
        high_half_first = weights.codes << 4 | weights.codes >> 4
        codes = torch._convert_weight_to_int4pack(high_half_first, self.INNER_K_TILES)
        scales = weights.scales.t().bfloat16()
        return codes, torch.stack((scales, torch.zeros_like(scales)), dim=-1).contiguous()

    def launch(self, x: Tensor, weight_type: WeightType, packed: Packed) -> Tensor:
        codes, scales_and_offsets = packed
        return torch._weight_int4pack_mm(x, codes, weight_type.group, scales_and_offsets)
