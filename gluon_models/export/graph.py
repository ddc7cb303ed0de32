"""Translating a Gluon network's symbol into an ONNX graph. MXNet's own exporter fails with today's onnx."""

import ast
import json
from collections import Counter
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from gluon_models.core.recipe import Recipe
from gluon_models.export.builder import Builder, Node
from gluon_models.export.description import INPUT, described
from gluon_models.export.operators import OPERATORS
from gluon_models.runs.checksum import BLANK, CHECKSUM_KEY, checksum
from gluon_models.runs.spec import METADATA_KEY, ModelSpec
from gluon_models.utils.errors import UserError
from gluon_models.utils.mx import mx

# ONNX Runtime's CUDA provider lacks Resize in opset 19, and TensorRT 8 reads none past 17.
OPSET, OPSET_WITH_DEFORMABLE = 17, 19
FLOATS, PIXELS = "floats", "pixels"  # The input in float32, and that as (N, 3, H, W).


def to_onnx(net: Recipe) -> onnx.ModelProto:
    """Return a graph from (N, H, W, 3) BGR bytes to the task's decoded outputs."""
    outputs = net.infer(mx.sym, mx.sym.var(PIXELS))
    symbol = mx.sym.Group(list(outputs.values()))
    shapes = symbol.infer_shape(pixels=(1, 3, *net.spec.input_size[::-1]))[1]
    nodes, heads = parse_symbol(symbol)
    opset = OPSET_WITH_DEFORMABLE if any("Deformable" in node.op for node in nodes) else OPSET
    builder = Builder({name: p.list_data()[0].asnumpy() for name, p in net.collect_params().items()}, opset)
    nodes = _fold_batch_norms(nodes, builder)
    _add_input(nodes, builder, net.spec)
    for node in nodes:
        if node.op not in OPERATORS:
            raise UserError(f"{net.spec.arch} can't be exported: there is no ONNX translation of {node.op}.")
        OPERATORS[node.op](builder, node)
    for name, head in zip(outputs, heads, strict=True):
        builder.add("Identity", head, out=name)
    image = helper.make_tensor_value_info(INPUT, TensorProto.UINT8, ["batch", "height", "width", 3])
    results = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * len(shape))
        for name, shape in zip(outputs, shapes, strict=True)
    ]
    return with_spec(builder.model(net.spec.arch, [image], results), net.spec)


def with_spec(model: onnx.ModelProto, spec: ModelSpec) -> onnx.ModelProto:
    """Store `spec` and a checksum in `model`. This is the last step before saving: any later change is damage."""
    metadata = {METADATA_KEY: described(spec, with_provenance=True), CHECKSUM_KEY: BLANK}
    helper.set_model_props(model, metadata)
    helper.set_model_props(model, metadata | {CHECKSUM_KEY: checksum(model.SerializeToString())})
    return model


def spec_in(model: onnx.ModelProto, source: object) -> ModelSpec:
    return ModelSpec.from_json({entry.key: entry.value for entry in model.metadata_props}.get(METADATA_KEY), source)


def seeing_tensors(model: onnx.ModelProto) -> set[str]:
    """Return the tensors that depend on the pixels, and not just on how many there are."""
    seeing = {INPUT}
    for node in model.graph.node:
        if node.op_type != "Shape" and seeing.intersection(node.input):
            seeing.update(node.output)
    return seeing


def parse_symbol(symbol: mx.sym.Symbol) -> tuple[list[Node], list[str]]:
    """Return the operator calls of `symbol` in execution order, and the names of its outputs."""
    graph = json.loads(symbol.tojson())

    def tensor(index: int, output: int = 0, _version: int = 0) -> str:
        entry = graph["nodes"][index]  # MXNet's operator names needn't be unique.
        return entry["name"] if entry["op"] == "null" else f"t{index}" + (f"_{output}" if output else "")

    def value(text: str) -> Any:
        try:
            return ast.literal_eval(text)
        except ValueError:
            return text

    nodes = [
        Node(
            entry["op"],
            tensor(index),
            [tensor(*source) for source in entry["inputs"]],
            {key: value(text) for key, text in entry.get("attrs", {}).items() if not key.startswith("__")},
        )
        for index, entry in enumerate(graph["nodes"])
        if entry["op"] != "null"
    ]
    return nodes, [tensor(*head) for head in graph["heads"]]


def _kernel_and_bias(conv: Node, builder: Builder) -> tuple[np.ndarray, np.ndarray]:
    kernel, *bias = (builder.weights[name] for name in conv.inputs[1:])
    return kernel, bias[0] if bias else np.zeros(conv.attrs["num_filter"], np.float32)


def _fold_batch_norms(nodes: list[Node], builder: Builder) -> list[Node]:
    """Merge each BatchNorm into the convolution before it, so that the pair quantises as one."""
    readers = Counter(name for node in nodes for name in node.inputs)
    kept: dict[str, Node] = {}
    for node in nodes:
        conv = kept.get(node.inputs[0]) if node.op == "BatchNorm" else None
        if conv and conv.op in ("Convolution", "Deconvolution") and readers[conv.name] == 1:
            gamma, beta, mean, variance = (builder.weights[name] for name in node.inputs[1:])
            gain = gamma / np.sqrt(variance + node.attrs["eps"])
            kernel, bias = _kernel_and_bias(conv, builder)
            by_input_first = conv.op == "Deconvolution" and conv.attrs["num_group"] == 1
            kernel = kernel * gain.reshape((1, -1, 1, 1) if by_input_first else (-1, 1, 1, 1))
            inputs = [conv.inputs[0], builder.constant(kernel), builder.constant((bias - mean) * gain + beta)]
            node = kept.pop(conv.name)._replace(name=node.name, inputs=inputs)
        kept[node.name] = node
    return list(kept.values())


def _add_input(nodes: list[Node], builder: Builder, spec: ModelSpec) -> None:
    """Fold the colour order and the normalisation into the first convolution, which then reads raw bytes."""
    builder.add("Cast", INPUT, to=TensorProto.FLOAT, out=FLOATS)  # TensorRT takes bytes into nothing but a Cast.
    builder.add("Transpose", FLOATS, perm=[0, 3, 1, 2], out=PIXELS)
    to_bgr = slice(None, None, -1 if spec.colour_order == "RGB" else 1)
    mean, std = (255 * np.array(values)[to_bgr, None, None] for values in (spec.mean, spec.std))
    sources = {PIXELS} | {node.name for node in nodes if node.inputs == [PIXELS] and node.op == "reverse"}
    for index, node in reversed(list(enumerate(nodes))):
        if node.op == "Pooling" and node.inputs[0] in sources:  # ENet pools the picture itself.
            before = [_subtract(node, builder, mean), _precede(node, "broadcast_div", builder.constant(std[None]))]
            if spec.colour_order == "RGB":
                before.append(_precede(node, "reverse"))
            nodes[index:index] = before
        elif node.op == "Convolution" and node.inputs[0] in sources:
            kernel, bias = _kernel_and_bias(node, builder)
            kernel = kernel[:, to_bgr] / std
            # Padding stands for the mean colour, so then the mean must come off first.
            if any(node.attrs["pad"]) and mean.any():
                nodes.insert(index, _subtract(node, builder, mean))
            else:
                bias = bias - (kernel * mean).sum((1, 2, 3))
            node.inputs[1:] = builder.constant(kernel), builder.constant(bias)


def _subtract(node: Node, builder: Builder, mean: np.ndarray) -> Node:
    return _precede(node, "broadcast_sub", builder.constant(mean[None]))


def _precede(node: Node, op: str, *operands: str) -> Node:
    """Return a step on the first input of `node`, which now reads that step's output."""
    step = Node(op, f"{node.name}_{op}", [node.inputs[0], *operands], {"axis": 1})
    node.inputs[0] = step.name
    return step
