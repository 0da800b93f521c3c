# mypy: disable-error-code="assignment"
import builtins
import typing

__version__: str

class _Array(typing.Protocol):
    def __dlpack__(self, *args: typing.Any, **kwargs: typing.Any) -> typing.Any: ...

from collections.abc import Mapping, Sequence
import enum
import os
from typing import Annotated, Any, Self, overload

import numpy
from numpy.typing import NDArray


class Error(Exception):
    """The base of all that Kiln raises."""

class InvalidArgumentError(Error, ValueError):
    """The caller's input breaks a rule."""

class UnsupportedError(Error):
    """Kiln or the target cannot do it."""

class UnavailableError(Error):
    """A driver, compiler, device or kernel is missing."""

class CompilationError(Error):
    """A compiler failed; the message holds its log."""

class DeviceError(Error):
    """The device reported a failure."""

class FileError(Error, OSError):
    """A file could not be read or written."""

class InternalError(Error):
    """A fault in Kiln."""

class Target:
    """What kernels are compiled for. It needs no device."""

    def __init__(self, spec: str) -> None:
        """
        From a spec ('cuda:sm_90', 'x86:avx2') or a built-in description ('h100').
        """

    def __deepcopy__(self, memo: object, /) -> Self: ...

    @staticmethod
    def from_json(json: str) -> Target: ...

    @staticmethod
    def host() -> Target: ...

    def to_json(self) -> str:
        """Everything about it, its limits included."""

    @property
    def device_name(self) -> str: ...

    @property
    def arch_name(self) -> str: ...

    def has(self, feature: str) -> bool: ...

    def __eq__(self, other: object, /) -> bool: ...

    __hash__: None = None

    def __repr__(self) -> str: ...

class DeviceInfo:
    """A device that is present, or a backend that has none."""

    @property
    def name(self) -> str: ...

    @property
    def available(self) -> bool: ...

    @property
    def detail(self) -> str: ...

class Device:
    def __init__(self, name: str = 'auto', *, threads: int = 0) -> None:
        """
        Opens 'cpu', 'cuda:N', 'hip:N', 'sim:<target>' or 'auto'. 0 threads are all there are.
        """

    def __deepcopy__(self, memo: object, /) -> Self: ...

    @staticmethod
    def list() -> builtins.list[DeviceInfo]: ...

    @property
    def name(self) -> str: ...

    @property
    def target(self) -> Target: ...

    def synchronize(self) -> None: ...

    def __repr__(self) -> str: ...

class DType(enum.Enum):
    F32 = 0

    F16 = 1

    BF16 = 2

    I32 = 3

    I8 = 4

    U8 = 5

    F8E4M3 = 6

    F8E8M0 = 7

class Encoding(enum.Enum):
    """What the bits of a code mean."""

    LINEAR = 0

    F8E4M3 = 1

    TABLE = 2

    F4E2M1 = 3

    F16 = 4

    BF16 = 5

    F32 = 6

ALL_CHANNELS: int = 0

PER_CHANNEL: int = 0

class WeightFormat:
    def __init__(self, *, bits: int = 4, group: int = 128, zero_point: bool = False, scale_dtype: DType = DType.F16, encoding: Encoding = Encoding.LINEAR, offset_dtype: DType | None = None, ordered: bool = False, table: Sequence[float] = ..., zero: int | None = None, super_group: int = 0, scale_channels: int = 1, factor_channels: int | None = None) -> None: ...

    @staticmethod
    def named(name: str) -> WeightFormat: ...

    def __deepcopy__(self, memo: object, /) -> Self: ...

    def __eq__(self, other: object, /) -> bool: ...

    __hash__: None = None

    @property
    def bits(self) -> int: ...

    @property
    def group(self) -> int: ...

    @property
    def zero_point(self) -> bool: ...

    @property
    def scale_dtype(self) -> DType: ...

    @property
    def encoding(self) -> Encoding: ...

    @property
    def offset_dtype(self) -> DType | None: ...

    @property
    def ordered(self) -> bool: ...

    @property
    def table(self) -> builtins.list[float]: ...

    @property
    def zero(self) -> int | None: ...

    @property
    def super_group(self) -> int: ...

    @property
    def scale_channels(self) -> int: ...

    @property
    def factor_channels(self) -> int | None: ...

class WeightType:
    """All that a kernel knows of a matrix."""

    def __init__(self, n: int, k: int, format: WeightFormat = ..., experts: int = 1) -> None: ...

    def __deepcopy__(self, memo: object, /) -> Self: ...

    def __eq__(self, other: object, /) -> bool: ...

    __hash__: None = None

    @property
    def n(self) -> int: ...

    @property
    def k(self) -> int: ...

    @property
    def format(self) -> WeightFormat: ...

    @property
    def experts(self) -> int: ...

    @property
    def bytes(self) -> int: ...

class Weights:
    """An [n, k] matrix, or a stack, in host memory."""

    def __init__(self, type: WeightType, codes: _Array, scales: _Array | None = None, zeros: _Array | None = None, offsets: _Array | None = None, order: _Array | None = None, *, super_scales: _Array | None = None, super_offsets: _Array | None = None, factors: _Array | None = None) -> None:
        """Takes a matrix that is already quantised."""

    def __deepcopy__(self, memo: object, /) -> Self: ...

    @overload
    @staticmethod
    def quantize(matrix: _Array, *, bits: int = 4, group: int = 128, zero_point: bool = False, scale_dtype: DType | None = None, encoding: Encoding = Encoding.LINEAR, scale_channels: int = 1, all_codes: bool = False) -> Weights: ...

    @overload
    @staticmethod
    def quantize(matrix: _Array, *, format: str) -> Weights: ...

    @staticmethod
    def dense(matrix: _Array) -> Weights:
        """Takes floats as they are."""

    @staticmethod
    def load(file: str | os.PathLike[str]) -> Weights: ...

    def save(self, file: str | os.PathLike[str]) -> None: ...

    @property
    def type(self) -> WeightType: ...

    def arrays(self) -> dict[str, Any]:
        """Copies of what the constructor takes, each for `from_dlpack`."""

    def dequantize(self) -> NDArray[numpy.float32]: ...

def concat_outputs(parts: Sequence[Weights]) -> Weights: ...

def select_outputs(weights: Weights, channels: Sequence[int]) -> Weights: ...

def stack_experts(parts: Sequence[Weights]) -> Weights: ...

def select_experts(weights: Weights, experts: Sequence[int]) -> Weights: ...

class LayerInfo:
    """Just one of type, dtype and reason is set."""

    @property
    def format(self) -> str: ...

    @property
    def shape(self) -> builtins.list[int]: ...

    @property
    def type(self) -> WeightType | None: ...

    @property
    def dtype(self) -> DType | None: ...

    @property
    def reason(self) -> str: ...

class WeightForm(enum.Enum):
    """How some GGUF types are imported."""

    NATIVE = 0

    WIDENED = 1

class Checkpoint:
    """A Hugging Face directory, or a GGUF or safetensors file."""

    def __init__(self, path: str | os.PathLike[str], form: WeightForm = WeightForm.WIDENED) -> None: ...

    def metadata(self) -> dict[str, Any]:
        """The keys of a GGUF file, or the config.json of a directory."""

    def names(self) -> builtins.list[str]: ...

    def info(self, name: str) -> LayerInfo: ...

    def weights(self, name: str) -> Weights: ...

    def tensor(self, name: str) -> Any:
        """A copy of a tensor that is not quantised, for `from_dlpack`."""

    def tensor_bytes(self, name: str) -> Any:
        """
        A copy of its stored bytes, also if its format has no DType, such as I64 or BOOL.
        """

    def expert_layers(self) -> builtins.list[str]: ...

    def experts(self, layer: str, top_k: int) -> Operation:
        """The operation, in f16 and with swiglu, or relu2 if it has no gate."""

    def expert_weights(self, layer: str) -> ExpertWeights: ...

class Pairing(enum.Enum):
    """Where a gate and what it gates lie in a row."""

    GATE_FIRST = 0

    GATE_SECOND = 1

    INTERLEAVED = 2

class Formula:
    """An activation function. The name of a built-in one can stand for it."""

    def __deepcopy__(self, memo: object, /) -> Self: ...

    def __eq__(self, other: object, /) -> bool: ...

    __hash__: None = None

    @staticmethod
    def parse(text: str, parameters: dict[str, float] | None = None, pairing: Pairing = Pairing.GATE_FIRST) -> Formula: ...

    @staticmethod
    def named(name: str) -> Formula: ...

    @staticmethod
    def names() -> builtins.list[str]: ...

    @property
    def name(self) -> str: ...

    @property
    def text(self) -> str: ...

    @property
    def gated(self) -> bool: ...

    @property
    def pairing(self) -> Pairing: ...

class Rounding(enum.Enum):
    ONCE = 0

    STEPWISE = 1

class ScaleMode(enum.Enum):
    STATIC = 0

    PER_ROW = 1

    PER_GROUP = 2

class Quantization:
    def __init__(self, dtype: DType = DType.I8, mode: ScaleMode = ScaleMode.STATIC, group: int = 128) -> None: ...

class Activation:
    """y = (formula(x * dequant_scales + bias) + shift) * smooth"""

    def __init__(self, formula: Formula | str, cols: int, dtype: DType = DType.F16, *, bias: bool = False, dequant_scales: bool = False, shift: bool = False, smooth: bool = False, rounding: Rounding = Rounding.ONCE, quantization: Quantization | None = None) -> None: ...

    def __deepcopy__(self, memo: object, /) -> Self: ...

    @property
    def cols(self) -> int: ...

    @property
    def dtype(self) -> DType: ...

    @property
    def output_cols(self) -> int: ...

    @property
    def scales_per_row(self) -> int: ...

class Gemv:
    """
    y = activation(alpha * norm(x + x_residual) * transpose(w) + bias) + residual
    """

    def __init__(self, weights: WeightType, dtype: DType = DType.F16, *, bias: bool = False, activation: Formula | str | None = None, residual: bool = False, x_scale: bool = False, rms_norm: bool = False, x_residual: bool = False, output_dtype: DType | None = None, int8_activations: bool = False) -> None: ...

    def __deepcopy__(self, memo: object, /) -> Self: ...

    @property
    def weights(self) -> WeightType: ...

    @property
    def dtype(self) -> DType: ...

    @property
    def bias(self) -> bool: ...

    @property
    def activation(self) -> Formula | None: ...

    @property
    def residual(self) -> bool: ...

    @property
    def output_cols(self) -> int: ...

class Dequantize:
    """Writes the matrix that a GEMV's packed weights stand for."""

    def __init__(self, gemv: Gemv, dtype: DType = DType.F16) -> None: ...

    def __deepcopy__(self, memo: object, /) -> Self: ...

class Split(enum.Enum):
    OUTPUTS = 0

    INPUTS = 1

class Shard:
    """One rank's part of a GEMV under tensor parallelism."""

    def __init__(self, split: Split, rank: int, ranks: int) -> None: ...

    def operation(self, op: Gemv) -> Gemv: ...

    def weights(self, op: Gemv, weights: Weights) -> tuple[Weights, builtins.list[int]]:
        """The rank's weights, and the channels of the whole that they have."""

class OperandKind(enum.Enum):
    INPUT = 0

    OUTPUT = 1

    WEIGHTS = 2

    NUMBER = 3

class OperandInfo:
    """Something that a launch is given."""

    @property
    def name(self) -> str: ...

    @property
    def kind(self) -> OperandKind: ...

    @property
    def summary(self) -> str: ...

    @property
    def dtype(self) -> DType: ...

    @property
    def rows(self) -> int:
        """-1 if it has as many as the launch."""

    @property
    def cols(self) -> int: ...

    @property
    def present(self) -> bool: ...

class Operation:
    """Any operation, by its kind and the names of its fields."""

    def __init__(self, kind: str, **fields: object) -> None: ...

    def __deepcopy__(self, memo: object, /) -> Self: ...

    @staticmethod
    def from_json(text: str) -> Operation: ...

    @staticmethod
    def gemm(op: Gemv) -> Operation:
        """The same product for any number of rows, on the same packed weights."""

    def replace(self, **fields: object) -> Operation:
        """A copy with other values in some fields."""

    def to_json(self) -> str: ...

    def __repr__(self) -> str: ...

    @property
    def operands(self) -> builtins.list[OperandInfo]: ...

class ExpertWeights:
    """What a launch of experts reads. Each bias is a flat list, or empty."""

    def __init__(self, up: Weights, down: Weights, gate: Weights | None = None, up_bias: Sequence[float] = (), down_bias: Sequence[float] = (), gate_bias: Sequence[float] = ()) -> None: ...

    def __deepcopy__(self, memo: object, /) -> Self: ...

    @property
    def up(self) -> Weights: ...

    @property
    def down(self) -> Weights: ...

    @property
    def gate(self) -> Weights | None: ...

    @property
    def up_bias(self) -> builtins.list[float]: ...

    @property
    def down_bias(self) -> builtins.list[float]: ...

    @property
    def gate_bias(self) -> builtins.list[float]: ...

    @property
    def expert_map(self) -> builtins.list[int]: ...

class ExpertSplit(enum.Enum):
    BY_EXPERT = 0

    BY_WIDTH = 1

class ExpertShard:
    """One rank's part of a layer of experts."""

    def __init__(self, split: ExpertSplit, rank: int, ranks: int) -> None: ...

    def operation(self, op: Operation) -> Operation: ...

    def weights(self, op: Operation, weights: ExpertWeights) -> ExpertWeights: ...

class Family(enum.Enum):
    """A way of mapping an operation onto a device."""

    TENSOR_CORE = 0

    PORTABLE = 1

    CPU_VECTOR = 2

class Stage(enum.Enum):
    IR = 0

    SOURCE = 1

    ASSEMBLY = 2

class Origin(enum.Enum):
    """Where a kernel's binary came from."""

    COMPILED = 0

    DISK_CACHE = 1

    MEMORY_CACHE = 2

    INTERPRETED = 3

    BUNDLE = 4

class Tuning(enum.Enum):
    """What a tuning table did to the schedule of a kernel."""

    NONE = 0

    APPLIED = 1

    IGNORED = 2

class Resources:
    """What a kernel takes of a GPU."""

    @property
    def registers(self) -> int: ...

    @property
    def spill_bytes(self) -> int: ...

    @property
    def shared_bytes(self) -> int: ...

    @property
    def resident_blocks(self) -> int: ...

    @property
    def occupancy(self) -> float: ...

class KernelInfo:
    """Describes the kernel of one size class."""

    @property
    def name(self) -> str: ...

    @property
    def family(self) -> Family: ...

    @property
    def schedule(self) -> str: ...

    @property
    def origin(self) -> Origin: ...

    @property
    def milliseconds(self) -> float: ...

    @property
    def tuning(self) -> Tuning: ...

    @property
    def resources(self) -> Resources | None: ...

class Support:
    """True if there is a family; otherwise it has the reason."""

    def __bool__(self) -> bool: ...

    @property
    def family(self) -> Family | None: ...

    @property
    def reason(self) -> str: ...

class Geometry:
    @property
    def threads(self) -> int: ...

    @property
    def blocks_x(self) -> int: ...

    @property
    def rows_per_block(self) -> int: ...

    @property
    def dynamic_shared_bytes(self) -> int: ...

class Schedule:
    """How one size class maps onto a target."""

    @property
    def family(self) -> Family: ...

    @property
    def text(self) -> str: ...

    @property
    def max_rows(self) -> int: ...

    @property
    def geometry(self) -> Geometry: ...

    @property
    def choices(self) -> dict[str, int]: ...

    @property
    def alternatives(self) -> builtins.list[dict[str, int]]: ...

class KernelParameter:
    @property
    def name(self) -> str: ...

    @property
    def type(self) -> str: ...

    @property
    def is_pointer(self) -> bool: ...

    @property
    def packed_offset(self) -> int | None: ...

class Binary:
    @property
    def info(self) -> KernelInfo: ...

    @property
    def code(self) -> bytes: ...

    @property
    def entry(self) -> str: ...

    @property
    def geometry(self) -> Geometry: ...

    @property
    def parameters(self) -> builtins.list[KernelParameter]: ...

class TuningTable:
    """The schedules that `kiln tune` found."""

    def __deepcopy__(self, memo: object, /) -> Self: ...

    @staticmethod
    def load(file: str | os.PathLike[str]) -> TuningTable: ...

    @staticmethod
    def from_json(text: str) -> TuningTable: ...

class Bundle:
    """Kernels that were compiled ahead of time."""

    def __deepcopy__(self, memo: object, /) -> Self: ...

    @staticmethod
    def load(file: str | os.PathLike[str]) -> Bundle: ...

    def save(self, file: str | os.PathLike[str]) -> None: ...

    @property
    def target(self) -> Target: ...

    @property
    def operations(self) -> builtins.list[str]: ...

class CompileOptions:
    def __init__(self, *, max_rows: int = 2147483647, family: Family | None = None, overlap: bool = False, tuning: TuningTable | str | os.PathLike[str] | None = None, choices: Mapping[str, int] | None = None, bundles: Sequence[Bundle] = (), allow_compiling: bool = True) -> None: ...

    def __deepcopy__(self, memo: object, /) -> Self: ...

def supports(op: Activation | Gemv | Dequantize | Operation, target: Target, options: CompileOptions = ...) -> Support: ...

def schedule(op: Activation | Gemv | Dequantize | Operation, target: Target, options: CompileOptions = ...) -> builtins.list[Schedule]: ...

def compile_binary(op: Activation | Gemv | Dequantize | Operation, target: Target, options: CompileOptions = ...) -> Binary: ...

def pack(weights: Weights, op: Activation | Gemv | Dequantize | Operation, target: Target, options: CompileOptions = ...) -> bytes: ...

def emit(op: Activation | Gemv | Dequantize | Operation, target: Target, stage: Stage = Stage.SOURCE, options: CompileOptions = ...) -> str: ...

def compile_bundle(ops: Sequence[Activation | Gemv | Dequantize | Operation], target: Target, options: CompileOptions = ...) -> Bundle: ...

class Kernel:
    """Ready to launch. A launch copies nothing, and waits for no GPU."""

    def __init__(self, device: Device, op: Activation | Gemv | Dequantize | Operation, options: CompileOptions = ...) -> None: ...

    def __deepcopy__(self, memo: object, /) -> Self: ...

    @property
    def device(self) -> Device: ...

    @property
    def info(self) -> builtins.list[KernelInfo]: ...

    @property
    def packed_size(self) -> int: ...

    def pack(self, weights: Weights) -> NDArray[numpy.uint8]:
        """
        The bytes that a launch takes as its weights, once they are on the device.
        """

    def can_unpack(self, type: WeightType) -> bool: ...

    def unpack(self, packed: _Array, type: WeightType) -> Weights:
        """The inverse of `pack`."""

    @property
    def op(self) -> Operation: ...

    @property
    def operands(self) -> builtins.list[OperandInfo]: ...

    def workspace_size(self, rows: int) -> int: ...

    def launch(self, *, parameters: Sequence[float] = (), workspace: _Array | None = None, stream: int = 0, overlap: bool = False, **operands: _Array | float | None) -> None: ...

class GemvKernel:
    """Ready to launch. A launch copies nothing, and waits for no GPU."""

    def __init__(self, device: Device, op: Gemv, options: CompileOptions = ...) -> None: ...

    def __deepcopy__(self, memo: object, /) -> Self: ...

    @property
    def device(self) -> Device: ...

    @property
    def info(self) -> builtins.list[KernelInfo]: ...

    @property
    def packed_size(self) -> int: ...

    def pack(self, weights: Weights) -> NDArray[numpy.uint8]:
        """
        The bytes that a launch takes as its weights, once they are on the device.
        """

    def can_unpack(self, type: WeightType) -> bool: ...

    def unpack(self, packed: _Array, type: WeightType) -> Weights:
        """The inverse of `pack`."""

    @property
    def op(self) -> Gemv: ...

    def launch(self, x: _Array, weights: _Array, y: _Array, *, bias: _Array | None = None, residual: _Array | None = None, x_scale: _Array | None = None, x_residual: _Array | None = None, x_sum: _Array | None = None, alpha: float = 1.0, epsilon: float = 1e-06, parameters: Sequence[float] = (), stream: int = 0, overlap: bool = False) -> None: ...

class ActivationKernel:
    """Ready to launch. A launch copies nothing, and waits for no GPU."""

    def __init__(self, device: Device, op: Activation, options: CompileOptions = ...) -> None: ...

    def __deepcopy__(self, memo: object, /) -> Self: ...

    @property
    def device(self) -> Device: ...

    @property
    def info(self) -> builtins.list[KernelInfo]: ...

    @property
    def packed_size(self) -> int: ...

    def pack(self, weights: Weights) -> NDArray[numpy.uint8]:
        """
        The bytes that a launch takes as its weights, once they are on the device.
        """

    def can_unpack(self, type: WeightType) -> bool: ...

    def unpack(self, packed: _Array, type: WeightType) -> Weights:
        """The inverse of `pack`."""

    @property
    def op(self) -> Activation: ...

    def launch(self, x: _Array, y: _Array, *, bias: _Array | None = None, dequant_scales: _Array | None = None, shift: _Array | None = None, smooth: _Array | None = None, scales: _Array | None = None, multiplier: float = 1.0, parameters: Sequence[float] = (), stream: int = 0, overlap: bool = False) -> None: ...

class DequantizeKernel:
    """Ready to launch. A launch copies nothing, and waits for no GPU."""

    def __init__(self, device: Device, op: Dequantize, options: CompileOptions = ...) -> None: ...

    def __deepcopy__(self, memo: object, /) -> Self: ...

    @property
    def device(self) -> Device: ...

    @property
    def info(self) -> builtins.list[KernelInfo]: ...

    @property
    def packed_size(self) -> int: ...

    def pack(self, weights: Weights) -> NDArray[numpy.uint8]:
        """
        The bytes that a launch takes as its weights, once they are on the device.
        """

    def can_unpack(self, type: WeightType) -> bool: ...

    def unpack(self, packed: _Array, type: WeightType) -> Weights:
        """The inverse of `pack`."""

    @property
    def op(self) -> Dequantize: ...

    def launch(self, weights: _Array, matrix: _Array, *, stream: int = 0) -> None: ...

class Decoder:
    """One sequence of a model, all in Kiln's kernels."""

    def __init__(self, path: str | os.PathLike[str], device: Device | None = None, *, context: int | None = None, dtype: DType | None = None, cache_dtype: DType | None = None, int8_activations: bool = False, bits: int | None = None, group: int = 64, zero_point: bool = True) -> None:
        """
        Loads a Hugging Face directory or a GGUF file. `bits` quantises its floats.
        """

    def feed(self, tokens: Sequence[int]) -> int:
        """
        Appends tokens to the sequence, and returns the likeliest one to follow.
        """

    def logits(self) -> Annotated[NDArray[numpy.float32], dict(shape=(None,))]:
        """Of the token that follows the last `feed`."""

    def rewind(self, length: int = 0) -> None:
        """Forgets all but the first `length` tokens."""

    @property
    def length(self) -> int: ...

    @property
    def context(self) -> int: ...

    @property
    def vocabulary(self) -> int: ...
