"""ONNX translations of the MXNet operators that our networks use."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from gluon_models.export.builder import Builder, Node
from gluon_models.utils.errors import UserError

Translation = Callable[[Builder, Node], object]
_END = 2**31 - 1


def _same(op: str) -> Translation:
    return lambda b, node: b.add(op, *node.inputs, out=node.name)


def _with_scalar(op: str) -> Translation:
    return lambda b, node: b.add(op, node.inputs[0], b.constant(node.attrs["scalar"]), out=node.name)


def _window(node: Node) -> dict[str, Any]:
    attrs = node.attrs
    stride, pad = attrs.get("stride", (1, 1)), attrs.get("pad", (0, 0))
    return {"kernel_shape": attrs["kernel"], "strides": stride, "pads": pad * 2}


def _convolution(op: str) -> Translation:
    def translate(b: Builder, node: Node) -> None:
        inputs = node.inputs
        if op == "DeformConv":
            inputs = [inputs[0], inputs[2], inputs[1], *inputs[3:]]
        attrs = node.attrs
        b.add(op, *inputs, out=node.name, dilations=attrs["dilate"], group=attrs["num_group"], **_window(node))

    return translate


def _pooling(b: Builder, node: Node) -> None:
    op = {"max": "MaxPool", "avg": "AveragePool"}[node.attrs["pool_type"]]
    if node.attrs.get("global_pool"):
        b.add(f"Global{op}", *node.inputs, out=node.name)
        return
    ceil = int(node.attrs.get("pooling_convention") == "full")
    padding = {"count_include_pad": 1} if op == "AveragePool" else {}
    b.add(op, *node.inputs, out=node.name, ceil_mode=ceil, **padding, **_window(node))


def _activation(b: Builder, node: Node) -> None:
    kind = node.attrs["act_type"]
    if kind == "leaky":
        b.add("LeakyRelu", *node.inputs, out=node.name, alpha=node.attrs["slope"])
    elif kind == "prelu":
        b.add("PRelu", node.inputs[0], b.constant(b.weights[node.inputs[1]].reshape(-1, 1, 1)), out=node.name)
    else:
        b.add({"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh"}[kind], *node.inputs, out=node.name)


def _upsampling(b: Builder, node: Node) -> None:
    scales = b.constant([1, 1, node.attrs["scale"], node.attrs["scale"]])
    nearest = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    b.add("Resize", node.inputs[0], "", scales, out=node.name, **nearest)


def _slice(b: Builder, node: Node, begin: int, end: int, step: int = 1) -> None:
    bounds = (b.integers(value) for value in (begin, end, node.attrs["axis"], step))
    b.add("Slice", node.inputs[0], *bounds, out=node.name)


def _split(b: Builder, node: Node) -> None:
    outputs = [node.name, *(f"{node.name}_{index}" for index in range(1, node.attrs["num_outputs"]))]
    count: dict[str, Any] = {"num_outputs": len(outputs)} if b.opset >= 18 else {}
    b.add("Split", node.inputs[0], out=outputs, axis=node.attrs["axis"], **count)


def _arange_like(b: Builder, node: Node) -> None:
    length = b.add("Gather", b.add("Shape", node.inputs[0]), b.constant(node.attrs["axis"], np.int64))
    indices = b.add("Range", b.constant(0, np.int64), length, b.constant(1, np.int64))
    b.add("Cast", indices, to=TensorProto.FLOAT, out=node.name)


def _maximum(b: Builder, node: Node) -> None:
    if b.opset >= 18:
        b.add("ReduceMax", node.inputs[0], b.integers(node.attrs["axis"]), out=node.name, keepdims=1)
    else:
        b.add("ReduceMax", node.inputs[0], axes=[node.attrs["axis"]], out=node.name, keepdims=1)


def _reshape(b: Builder, node: Node) -> None:
    if node.inputs[0] in b.weights:
        b.weights[node.name] = b.weights[node.inputs[0]].reshape(node.attrs["shape"])
    else:
        b.add("Reshape", node.inputs[0], b.integers(*node.attrs["shape"]), out=node.name)


def _dense(b: Builder, node: Node) -> None:
    x, kernel, *bias = node.inputs
    if node.attrs.get("flatten", True):
        x = b.add("Flatten", x)
    product = b.add("MatMul", x, b.constant(b.weights[kernel].T))
    b.add("Add" if bias else "Identity", product, *bias, out=node.name)


def _batch_dot(b: Builder, node: Node) -> None:
    if node.attrs.get("transpose_a") or node.attrs.get("transpose_b"):
        raise UserError("batch_dot can't be exported with transpose_a or transpose_b. Transpose its inputs first.")
    b.add("MatMul", *node.inputs, out=node.name)


def _layer_norm(b: Builder, node: Node) -> None:
    if node.attrs.get("axis", -1) != -1:  # ONNX's would take in all later axes too.
        raise UserError("LayerNorm can be exported only with axis=-1. Transpose its input first.")
    b.add("LayerNormalization", *node.inputs, out=node.name, epsilon=node.attrs.get("eps", 1e-5))


def _lstm(b: Builder, node: Node) -> None:
    """Translate one bidirectional layer. MXNet packs both directions' weights, and then their biases."""
    hidden, packed = node.attrs["state_size"], b.weights[node.inputs[1]]
    kernels, biases = packed[: -16 * hidden].reshape(2, -1), packed[-16 * hidden :].reshape(2, 2, 4, hidden)
    gates = [0, 3, 1, 2]  # From input, forget, cell, output to ONNX's input, output, forget, cell.
    parts = np.split(kernels, [-4 * hidden * hidden], axis=1)
    weights = [b.constant(part.reshape(2, 4, hidden, -1)[:, gates].reshape(2, 4 * hidden, -1)) for part in parts]
    bias = b.constant(biases[:, :, gates].reshape(2, -1))
    states = b.add("LSTM", node.inputs[0], *weights, bias, hidden_size=hidden, direction="bidirectional")
    b.add("Reshape", b.add("Transpose", states, perm=[0, 2, 1, 3]), b.integers(0, 0, -1), out=node.name)


OPERATORS: dict[str, Translation] = {
    "Convolution": _convolution("Conv"),
    "Deconvolution": _convolution("ConvTranspose"),
    "_contrib_DeformableConvolution": _convolution("DeformConv"),
    "BatchNorm": lambda b, n: b.add("BatchNormalization", *n.inputs, out=n.name, epsilon=n.attrs["eps"]),
    "LayerNorm": _layer_norm,
    "FullyConnected": _dense,
    "batch_dot": _batch_dot,
    "Pooling": _pooling,
    "Activation": _activation,
    "LeakyReLU": _activation,
    "UpSampling": _upsampling,
    "Concat": lambda b, n: b.add("Concat", *n.inputs, out=n.name, axis=n.attrs["dim"]),
    "SliceChannel": _split,
    "slice_axis": lambda b, n: _slice(b, n, n.attrs["begin"], n.attrs["end"] or _END),
    "reverse": lambda b, n: _slice(b, n, -1, -_END, -1),
    "Reshape": _reshape,
    "RNN": _lstm,
    "_rnn_param_concat": lambda b, n: b.weights.update({n.name: np.concatenate([b.weights[i] for i in n.inputs])}),
    "_full": lambda b, n: b.weights.update({n.name: np.full(n.attrs["shape"], n.attrs["value"], np.float32)}),
    "_zeros": lambda b, n: None,  # An LSTM's first state, which is ONNX's default too.
    "transpose": lambda b, n: b.add("Transpose", *n.inputs, out=n.name, perm=n.attrs["axes"]),
    "softmax": lambda b, n: b.add("Softmax", *n.inputs, out=n.name, axis=n.attrs["axis"]),
    "clip": lambda b, n: b.add(
        "Clip", n.inputs[0], b.constant(n.attrs["a_min"]), b.constant(n.attrs["a_max"]), out=n.name
    ),
    "broadcast_equal": lambda b, n: b.add("Cast", b.add("Equal", *n.inputs), to=TensorProto.FLOAT, out=n.name),
    "_contrib_arange_like": _arange_like,
    "BlockGrad": _same("Identity"),
    "sigmoid": _same("Sigmoid"),
    "square": lambda b, n: b.add("Mul", *n.inputs * 2, out=n.name),
    "max": _maximum,
    "exp": _same("Exp"),
    "sin": _same("Sin"),
    "_plus_scalar": _with_scalar("Add"),
    "_minus_scalar": _with_scalar("Sub"),
    "_mul_scalar": _with_scalar("Mul"),
    **{f"{kind}_{op.lower()}": _same(op) for kind in ("elemwise", "broadcast") for op in ("Add", "Sub", "Mul", "Div")},
}
