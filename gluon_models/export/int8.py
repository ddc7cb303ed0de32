"""Static int8 quantisation, as a QDQ graph.

Only what convolutions read is quantised. That keeps the heads' outputs exact, and lets sums fuse.
"""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import onnx
from onnx import helper

from gluon_models.export.calibration import Constants, observe
from gluon_models.export.equalising import equalise
from gluon_models.export.graph import FLOATS, PIXELS, seeing_tensors
from gluon_models.export.raw_bytes import fold_mean
from gluon_models.export.rounding import InputStatistics, round_kernel, step_sizes

CONVOLUTIONS = ("Conv", "ConvTranspose")
Range = tuple[float, float]


def quantise(model: onnx.ModelProto, images: Iterable[np.ndarray]) -> onnx.ModelProto:
    """Return `model` in int8, calibrated on (H, W, 3) network inputs."""
    model, images = _with_own_weights(model), list(images)
    fold_mean(model)
    equalise(model, images[::2])
    ranges, inputs = measure(model, images)
    if ranges.pop(PIXELS, None):  # Marked as bytes before they are transposed, they are read where they lie.
        ranges[FLOATS] = 0, 255
    return in_int8(model, ranges, inputs)


def measure(
    model: onnx.ModelProto, images: Iterable[np.ndarray]
) -> tuple[dict[str, Range], dict[str, InputStatistics]]:
    """Return the range of each map to quantise, and the statistics of what each convolution reads."""
    constants, convolutions = Constants(model), _seeing_convolutions(model)
    inputs = {n.name: InputStatistics(n, constants[n.input[1]]) for n in convolutions if n.op_type == "Conv"}
    tensors = list(dict.fromkeys(node.input[0] for node in convolutions))
    # A pool before a convolution runs in int8 too.
    pools = {n.input[0]: n.output[0] for n in model.graph.node if n.op_type == "MaxPool" and n.output[0] in tensors}
    ranges: dict[str, Range] = dict.fromkeys([*tensors, *pools], (0.0, 1e-6))
    rng = np.random.default_rng(0)
    for maps in observe(model, list(ranges), images):
        ranges = {
            name: (min(low, maps[name].min()), max(high, maps[name].max())) for name, (low, high) in ranges.items()
        }
        for node in convolutions:
            if node.name in inputs:
                inputs[node.name].add(maps[node.input[0]], rng)
    ranges |= {after: ranges[before] for before, after in pools.items()}
    return ranges, inputs


def in_int8(model: onnx.ModelProto, ranges: dict[str, Range], inputs: dict[str, InputStatistics]) -> onnx.ModelProto:
    """Quantise `model` in place. A convolution that is not among `inputs` gets its weights plainly rounded."""
    constants = Constants(model)
    nodes = [_quantise_kernel(constants, node, inputs.get(node.name)) for node in _seeing_convolutions(model)]
    for node in model.graph.node:
        node.input[:] = [f"{name}_rounded" if name in ranges else name for name in node.input]
        nodes.append(node)
        for name in filter(ranges.__contains__, node.output):
            nodes += _quantise_map(constants, name, ranges[name])
    graph = model.graph
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    return model


def _with_own_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy in which every convolution has a bias, and weights that no other uses."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    constants, uses = Constants(model), Counter(name for node in model.graph.node for name in node.input)
    for node in model.graph.node:
        if node.op_type == "Conv" and len(node.input) == 2:
            node.input.append(f"{node.name}_bias")
            constants[node.input[2]] = np.zeros(len(constants[node.input[1]]), np.float32)
        for place, name in list(enumerate(node.input))[1:] if node.op_type in CONVOLUTIONS else ():
            if uses[name] > 1:
                uses[name] -= 1
                node.input[place] = f"{node.name}_{name}"
                constants[node.input[place]] = constants[name]
    return model


def _seeing_convolutions(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """Leave out those that depend on no pixel. OpenVINO folds them into constants, wrongly if they are quantised."""
    seeing = seeing_tensors(model)
    return [node for node in model.graph.node if node.op_type in CONVOLUTIONS and node.input[0] in seeing]


def _quantise_kernel(constants: Constants, node: onnx.NodeProto, inputs: InputStatistics | None) -> onnx.NodeProto:
    """Store the kernel of `node` in int8, and return the node that it now reads it through."""
    name, axis = node.input[1], 0 if node.op_type == "Conv" else 1
    kernel = constants[name]
    steps = step_sizes(kernel, axis)
    if inputs is None:
        levels = np.rint(kernel / steps)
    else:
        levels, drift = round_kernel(kernel, steps, inputs)
        constants[node.input[2]] = (constants[node.input[2]] + drift).astype(np.float32)
    constants[name] = levels.astype(np.int8)
    constants[f"{name}_step"] = steps.ravel()
    constants[f"{name}_zero"] = np.zeros(steps.size, np.int8)
    node.input[1] = f"{name}_rounded"
    operands = [name, f"{name}_step", f"{name}_zero"]
    return helper.make_node("DequantizeLinear", operands, [node.input[1]], f"{name}_dequantise", axis=axis)


def _quantise_map(constants: Constants, name: str, span: Range) -> list[onnx.NodeProto]:
    step = (span[1] - span[0]) / 255
    constants[f"{name}_step"] = np.array(step, np.float32)
    constants[f"{name}_zero"] = np.array(round(-span[0] / step), np.uint8)
    scale = f"{name}_step", f"{name}_zero"
    return [
        helper.make_node("QuantizeLinear", [name, *scale], [f"{name}_levels"], f"{name}_quantise"),
        helper.make_node("DequantizeLinear", [f"{name}_levels", *scale], [f"{name}_rounded"], f"{name}_dequantise"),
    ]
