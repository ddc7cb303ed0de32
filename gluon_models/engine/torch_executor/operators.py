"""MXNet's operators as PyTorch calls. A function's keyword parameters are the operator attributes that it supports."""

import math
import operator
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Operator = Callable[..., Any]
Pair = tuple[int, int]
Axes = int | Sequence[int] | None


def _get_dtype(name: str | None) -> torch.dtype:
    return getattr(torch, name or "float32")


def _convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, stride: Pair = (1, 1), pad: Pair = (0, 0),
    dilate: Pair = (1, 1), num_group: int = 1, kernel: Pair,
) -> Tensor:  # fmt: skip
    return functional.conv2d(x, weight, bias, stride, pad, dilate, num_group)


def _deconvolve(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, stride: Pair = (1, 1), pad: Pair = (0, 0),
    adj: Pair = (0, 0), dilate: Pair = (1, 1), num_group: int = 1, kernel: Pair,
) -> Tensor:  # fmt: skip
    return functional.conv_transpose2d(x, weight, bias, stride, pad, adj, num_group, dilate)


def _convolve_deformably(
    x: Tensor, offsets: Tensor, weight: Tensor, bias: Tensor | None = None, *, kernel: Pair, stride: Pair = (1, 1),
    pad: Pair = (0, 0), dilate: Pair = (1, 1), num_group: int = 1, num_deformable_group: int = 1,
) -> Tensor:  # fmt: skip
    """Sample each kernel tap at its offset, and apply the kernel as a 1x1 convolution over the samples."""
    groups = x.reshape(-1, x.shape[1] // num_deformable_group, *x.shape[2:])
    offsets = offsets.reshape(len(groups), -1, 2, *offsets.shape[2:])
    rows, columns = (
        torch.arange(n, device=x.device) * s - p for n, s, p in zip(offsets.shape[3:], stride, pad, strict=True)
    )
    height, width = x.shape[2:]
    taps = []
    for tap, (row, column) in enumerate(product(*map(range, kernel))):
        ys = offsets[:, tap, 0] + (rows[:, None] + row * dilate[0])
        xs = offsets[:, tap, 1] + (columns + column * dilate[1])
        grid = torch.stack([(2 * xs + 1) / width - 1, (2 * ys + 1) / height - 1], 3)
        is_inside = (ys >= 0) & (xs >= 0) & (ys < height) & (xs < width)
        taps.append(
            functional.grid_sample(groups, grid, padding_mode="border", align_corners=False) * is_inside[:, None]
        )
    samples = torch.stack(taps, 2).reshape(len(x), -1, *offsets.shape[3:])
    return functional.conv2d(samples, weight.reshape(len(weight), -1, 1, 1), bias, groups=num_group)


def _normalize_batch(
    x: Tensor, gamma: Tensor, beta: Tensor, mean: Tensor, variance: Tensor, *, eps: float = 1e-3, momentum: float = 0.9,
    fix_gamma: bool = True, use_global_stats: bool = False, axis: int = 1, is_training: bool,
) -> Tensor:  # fmt: skip
    uses_batch = is_training and not use_global_stats
    scale = None if fix_gamma else gamma
    return functional.batch_norm(
        x.movedim(axis, 1), mean, variance, scale, beta, uses_batch, 1 - momentum, eps
    ).movedim(1, axis)


def _normalize_layer(x: Tensor, gamma: Tensor, beta: Tensor, *, axis: int = -1, eps: float = 1e-5) -> Tensor:
    return functional.layer_norm(x.movedim(axis, -1), gamma.shape, gamma, beta, eps).movedim(-1, axis)


def _pool(
    x: Tensor, *, kernel: Pair = (1, 1), stride: Pair = (1, 1), pad: Pair = (0, 0), pool_type: str = "max",
    pooling_convention: str = "valid", global_pool: bool = False, count_include_pad: bool | None = True,
) -> Tensor:  # fmt: skip
    if global_pool:
        return {"max": torch.amax, "avg": torch.mean, "sum": torch.sum}[pool_type](x, (2, 3), True)  # type: ignore[operator]
    is_ceiled = pooling_convention == "full"
    if pool_type == "max":
        return functional.max_pool2d(x, kernel, stride, pad, ceil_mode=is_ceiled)
    divisor = {"avg": None, "sum": 1}[pool_type]
    return functional.avg_pool2d(x, kernel, stride, pad, is_ceiled, count_include_pad is not False, divisor)


def _activate(x: Tensor, *, act_type: str) -> Tensor:
    if act_type == "relu":
        return torch.relu(x)
    functions = {
        "sigmoid": torch.sigmoid,
        "tanh": torch.tanh,
        "softrelu": functional.softplus,
        "softsign": functional.softsign,
    }
    return functions[act_type](widen(x))  # type: ignore[operator]


def _activate_leakily(
    x: Tensor, gamma: Tensor | None = None, *, act_type: str = "leaky", slope: float = 0.25
) -> Tensor:
    if gamma is not None:
        return functional.prelu(x, gamma.to(x.dtype))
    if act_type in ("selu", "gelu"):
        return getattr(functional, act_type)(x)
    return {"leaky": functional.leaky_relu, "elu": functional.elu}[act_type](x, slope)  # type: ignore[operator]


def _reshape(x: Tensor, *, shape: int | Sequence[int], reverse: bool = False) -> Tensor:
    """Resolve MXNet's codes: 0 keeps an axis, -2 keeps the rest, -3 merges two, and -4 splits one into the next two."""
    order, shape = -1 if reverse else 1, (shape,) if isinstance(shape, int) else shape
    source, codes = list(x.shape[::order]), list(shape[::order])
    sides: list[int] = []
    while codes:
        code = codes.pop(0)
        if code == -2:
            sides, source = sides + source, []
        elif code == -3:
            sides.append(source.pop(0) * source.pop(0))
        elif code == -4:
            side, first, second = source.pop(0), codes.pop(0), codes.pop(0)
            sides += [side // second if first == -1 else first, side // first if second == -1 else second]
        else:
            sides.append(code or source[0])
            source = source[1:]
    return x.reshape(sides[::order])


def _create_reduction(reduce: Operator) -> Operator:
    def run(x: Tensor, *, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
        axes = [index % x.ndim for index in ([axis] if isinstance(axis, int) else axis or range(x.ndim))]
        if exclude and axis is not None:
            axes = [index for index in range(x.ndim) if index not in axes]
        return torch.atleast_1d(reduce(x, axes, keepdims) if axes else x)  # MXNet has no arrays without an axis.

    return run


def _slice_axis(x: Tensor, *, axis: int, begin: int, end: int | None) -> Tensor:
    return x[(slice(None),) * (axis % x.ndim) + (slice(begin, end),)]


def _slice(x: Tensor, *, begin: Sequence[int | None], end: Sequence[int | None]) -> Tensor:
    return x[tuple(slice(*bounds) for bounds in zip(begin, end, strict=True))]


def _split(x: Tensor, *, num_outputs: int, axis: int = 1, squeeze_axis: bool = False) -> Sequence[Tensor]:
    return x.unbind(axis) if squeeze_axis else x.chunk(num_outputs, axis)


def _pick(x: Tensor, indices: Tensor, *, axis: int = -1, keepdims: bool = False) -> Tensor:
    shape = list(x.shape)
    shape[axis] = 1
    picked = x.gather(axis, indices.long().clamp(0, x.shape[axis] - 1).reshape(shape))
    return picked if keepdims else picked.squeeze(axis)


def _gather(x: Tensor, indices: Tensor) -> Tensor:
    """Gather by one flat index, whose gradient needs no sort."""
    flat_index = indices[0].long()
    for axis in range(1, len(indices)):
        flat_index = flat_index * x.shape[axis] + indices[axis].long()
    rows = x.flatten(0, len(indices) - 1).index_select(0, flat_index.flatten())
    return rows.reshape(flat_index.shape + x.shape[len(indices) :])


def _take(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x.index_select(axis, indices.long().clamp(0, x.shape[axis] - 1).flatten()).unflatten(axis, indices.shape)


def _multiply_matrices(
    a: Tensor, b: Tensor, *, transpose_a: bool = False, transpose_b: bool = False, alpha: float = 1
) -> Tensor:
    result = (a.mT if transpose_a else a) @ (b.mT if transpose_b else b)
    return result if alpha == 1 else result * alpha


def _apply_dense(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, num_hidden: int, flatten: bool = True
) -> Tensor:
    return functional.linear(x.flatten(1) if flatten else x, weight, bias)


def _compute_ctc(logits: Tensor, labels: Tensor, *, blank_label: str = "first") -> Tensor:
    step_count, line_count, symbol_count = logits.shape
    blank, padding = (0, 0) if blank_label == "first" else (symbol_count - 1, -1)
    lengths = (labels != padding).sum(1)
    step_counts = torch.full((line_count,), step_count)
    return functional.ctc_loss(logits.log_softmax(2), labels.long().clamp(min=0), step_counts, lengths, blank, "none")


def _run_lstm(
    x: Tensor, packed: Tensor, *states: Tensor, state_size: int, num_layers: int, mode: str,
    bidirectional: bool = False, p: float = 0, state_outputs: bool = False, is_training: bool,
) -> Sequence[Tensor]:  # fmt: skip
    """MXNet packs every layer's and direction's two kernels, and then their biases. The gate order is PyTorch's."""
    directions, gate_count = 1 + bidirectional, {"lstm": 4}[mode] * state_size
    widths = [
        directions * state_size if layer else x.shape[2] for layer in range(num_layers) for _ in range(directions)
    ]
    kernel_sizes = [gate_count * side for width in widths for side in (width, state_size)]
    parts = packed.split(kernel_sizes + [gate_count] * len(kernel_sizes))
    kernels, biases = [part.reshape(gate_count, -1) for part in parts[: len(kernel_sizes)]], parts[len(kernel_sizes) :]
    weights = [array for i in range(0, len(kernels), 2) for array in (*kernels[i : i + 2], *biases[i : i + 2])]
    # A default initial state has 0 for its batch size.
    initial = [state if state.numel() else x.new_zeros(len(widths), x.shape[1], state_size) for state in states]
    weights = [weight.clone() for weight in weights]  # cuDNN would take views of one buffer for its own packing.
    return torch.lstm(x, initial, weights, True, num_layers, p, is_training, bidirectional, False)


def _select(condition: Tensor, if_true: Tensor, if_false: Tensor) -> Tensor:
    return torch.where(
        condition.reshape(condition.shape + (1,) * (if_true.ndim - condition.ndim)) != 0, if_true, if_false
    )


def _fill(*, shape: Sequence[int], value: float = 0, dtype: str | None = None, device: torch.device) -> Tensor:
    return torch.full((shape,) if isinstance(shape, int) else shape, value, dtype=_get_dtype(dtype), device=device)


def _create_eye(*, N: int, M: int = 0, k: int = 0, dtype: str | None = None, device: torch.device) -> Tensor:
    return _fill(shape=(N, M or N), value=1, dtype=dtype, device=device).triu(k).tril(k)


def widen(x: Tensor) -> Tensor:
    """Return `x` in float32 if it is in bfloat16."""
    return x.float() if x.dtype == torch.bfloat16 else x


def _wrap_unary(function: Operator) -> Operator:
    return lambda x: function(x)


def _wrap_binary(function: Operator) -> Operator:
    return lambda a, b: function(a, b).to(torch.promote_types(a.dtype, b.dtype))  # Comparisons give floats.


def _wrap_scalar(function: Operator, is_reversed: bool = False) -> Operator:
    return lambda x, *, scalar, is_int=False: (function(scalar, x) if is_reversed else function(x, scalar)).to(x.dtype)


_UNARY = (
    "abs ceil cos erf exp expm1 floor log log1p log2 negative reciprocal relu rsqrt sigmoid sign sin sqrt square tanh"
)
_COMPARISONS = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "lesser": operator.lt,
    "lesser_equal": operator.le,
}
_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}
# On a tie MXNet gives the whole gradient to the first operand, where torch.maximum would halve it.
_BINARY = _COMPARISONS | {
    "power": operator.pow,
    "maximum": lambda a, b: torch.where(a < b, b, a),
    "minimum": lambda a, b: torch.where(a > b, b, a),
}
_SCALAR = _BINARY | {"plus": operator.add, "minus": operator.sub, "mul": operator.mul, "div": operator.truediv}

OPERATORS: dict[str, Operator] = {
    **{name: _wrap_unary(getattr(torch, name)) for name in _UNARY.split()},
    **{f"{prefix}_{name}": _wrap_binary(f) for name, f in _ARITHMETIC.items() for prefix in ("elemwise", "broadcast")},
    **{f"{prefix}_{name}": _wrap_binary(f) for name, f in _BINARY.items() for prefix in ("", "broadcast")},
    **{f"_{name}_scalar": _wrap_scalar(function) for name, function in _SCALAR.items()},
    **{f"_r{name}_scalar": _wrap_scalar(_SCALAR[name], is_reversed=True) for name in ("minus", "div", "power")},
    "sum": _create_reduction(torch.sum),
    "mean": _create_reduction(torch.mean),
    "max": _create_reduction(torch.amax),
    "min": _create_reduction(torch.amin),
    "Convolution": _convolve,
    "Deconvolution": _deconvolve,
    "_contrib_DeformableConvolution": _convolve_deformably,
    "BatchNorm": _normalize_batch,
    "LayerNorm": _normalize_layer,
    "Pooling": _pool,
    "Activation": _activate,
    "LeakyReLU": _activate_leakily,
    "FullyConnected": _apply_dense,
    "Embedding": lambda indices, weight, *, input_dim, output_dim, dtype=None, sparse_grad=False: _take(
        weight, indices
    ),
    "Dropout": lambda x, *, p=0.5, axes=(), is_training: (
        x
        * functional.dropout(
            x.new_ones([1 if axis in axes else side for axis, side in enumerate(x.shape)]), p, is_training
        )
    ),
    "RNN": _run_lstm,
    "_rnn_param_concat": lambda *arrays, dim: torch.cat(arrays, dim),
    "UpSampling": lambda x, *, scale, sample_type: functional.interpolate(x, scale_factor=scale, mode=sample_type),
    "BilinearSampler": lambda x, grid: functional.grid_sample(x, grid.permute(0, 2, 3, 1), align_corners=True),
    "CTCLoss": _compute_ctc,
    "softmax": lambda x, *, axis=-1: x.softmax(axis),
    "log_softmax": lambda x, *, axis=-1: x.log_softmax(axis),
    "smooth_l1": lambda x, *, scalar: functional.smooth_l1_loss(
        x, torch.zeros_like(x), reduction="none", beta=scalar**-2
    ),
    "clip": lambda x, *, a_min, a_max: x.clamp(a_min, a_max),
    "where": _select,
    "add_n": lambda *arrays: sum(arrays[1:], arrays[0]),
    "batch_dot": _multiply_matrices,
    "_linalg_gemm2": _multiply_matrices,
    "_linalg_inverse": lambda x: torch.linalg.inv_ex(x).inverse,
    "_np_cumsum": lambda x, *, axis: x.cumsum(axis),
    "sort": lambda x, *, axis=-1, is_ascend=True: x.sort(axis, descending=not is_ascend).values,
    "pick": _pick,
    "take": _take,
    "gather_nd": _gather,
    "one_hot": lambda x, *, depth: (x.long()[..., None] == torch.arange(depth, device=x.device)).to(x.dtype),
    "Concat": lambda *arrays, dim=1: torch.cat(arrays, dim),
    "stack": lambda *arrays, axis=0: torch.stack(arrays, axis),
    "SliceChannel": _split,
    "slice_axis": _slice_axis,
    "slice": _slice,
    "reverse": lambda x, *, axis: x.flip(axis),
    "Reshape": _reshape,
    "reshape_like": lambda x, like: x.reshape(like.shape),
    "broadcast_like": lambda x, like: x.expand(like.shape),
    "Flatten": lambda x: x.reshape(len(x), math.prod(x.shape[1:])),
    "expand_dims": lambda x, *, axis: x.unsqueeze(axis),
    "squeeze": lambda x, *, axis=None: torch.atleast_1d(x.squeeze() if axis is None else x.squeeze(axis)),
    "transpose": lambda x, *, axes=(): x.permute(axes or tuple(reversed(range(x.ndim)))),
    "SwapAxis": lambda x, *, dim1=0, dim2=0: x.transpose(dim1, dim2),
    "Cast": lambda x, *, dtype: x.to(_get_dtype(dtype)),
    "BlockGrad": lambda x: x.detach(),
    "_copy": lambda x: x,
    "zeros_like": _wrap_unary(torch.zeros_like),
    "ones_like": _wrap_unary(torch.ones_like),
    "_contrib_arange_like": lambda x, *, axis: torch.arange(x.shape[axis], dtype=x.dtype, device=x.device),
    "_full": _fill,
    "_zeros": _fill,
    "_eye": _create_eye,
}
# Attributes that follow from the inputs' shapes, or only tune MXNet's kernels.
IGNORED_ATTRIBUTES = frozenset(
    {"ctx", "cudnn_off", "cudnn_tune", "layout", "no_bias", "num_args", "num_filter", "workspace"}
)
# These may run in bfloat16. Every other operator gets its inputs in float32, so coordinates and losses stay exact.
CONVOLUTIONS = frozenset({"Convolution", "Deconvolution"})
DTYPE_PRESERVING = frozenset(
    {"BatchNorm", "Activation", "LeakyReLU", "Pooling", "UpSampling", "elemwise_add", "Concat", "clip"}
)
# These wait for the GPU or allocate in their libraries, which a CUDA graph can't record.
UNCAPTURABLE = frozenset({"CTCLoss", "RNN", "_linalg_inverse"})
