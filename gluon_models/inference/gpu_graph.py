"""Load-time rewrites of an exported ONNX graph for a GPU. Each modifies its model in place, and none needs MXNet."""

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

MIN_SCORES, CELL_INDICES, CELL_COUNT = "min_scores", "cell_indices", "cell_count"
MAX_FLOAT16_MAGNITUDE = 8192  # An eighth of float16's maximum: removing the quantizers also removes their clipping.
_CONVOLUTIONS = ("Conv", "ConvTranspose")
# Operators that are exact enough in float16, with the number of leading inputs that have the tensor's type.
_FLOAT16_INPUT_COUNTS = {"Relu": 1, "LeakyRelu": 1, "MaxPool": 1, "Resize": 1, "Clip": 3, "Add": 2, "Concat": None}


def _get_constants(graph: GraphProto) -> dict[str, np.ndarray]:
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}


def _replace_contents(graph: GraphProto, nodes: list[NodeProto], constants: dict[str, np.ndarray]) -> None:
    used_names = {name for node in nodes for name in node.input}
    initializers = [numpy_helper.from_array(value, name) for name, value in constants.items() if name in used_names]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, initializers))


def _create_node(operator: str, inputs: list[str], output: str, **attributes: object) -> NodeProto:
    return helper.make_node(operator, inputs, [output], f"gpu_{output}", **attributes)  # type: ignore[arg-type]


def remove_quantization(model: ModelProto) -> float:
    """Store int8 weights as float32, and remove the Q/DQ pairs of activations.

    Returns:
        The largest magnitude that a quantized tensor could represent, or infinity if there was none.
    """
    constants, aliases, nodes, magnitudes = _get_constants(model.graph), dict[str, str](), [], []
    for node in model.graph.node:
        node.input[:] = [aliases.get(name, name) for name in node.input]
        if node.op_type not in ("QuantizeLinear", "DequantizeLinear"):
            nodes.append(node)
            continue
        source, scale, zero_point = node.input[0], constants[node.input[1]], constants[node.input[2]]
        magnitudes.append(255 * float(scale.max()))
        if source in constants:
            axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 1)
            values = np.moveaxis(constants[source].astype(np.float32), axis, -1)
            constants[node.output[0]] = np.moveaxis((values - zero_point) * scale, -1, axis)
        else:
            aliases[node.output[0]] = source
    _replace_contents(model.graph, nodes, constants)
    return max(magnitudes, default=np.inf)


def cast_input_first(model: ModelProto) -> None:
    """Cast the uint8 input to float32 before any other operator reads it. CUDA and TensorRT can't pad uint8."""
    graph, constants = model.graph, _get_constants(model.graph)
    input_name, float_name = graph.input[0].name, "image_float32"
    for node in graph.node:
        if node.input[0] == input_name:
            node.input[0] = float_name
            if node.op_type == "Pad":
                constants[node.input[2]] = constants[node.input[2]].astype(np.float32)
    _replace_contents(
        graph, [_create_node("Cast", [input_name], float_name, to=TensorProto.FLOAT), *graph.node], constants
    )


def convert_features_to_float16(model: ModelProto) -> None:
    """Compute the feature maps in float16. The last convolutions and the decoding stay in float32."""
    graph, constants = model.graph, _get_constants(model.graph)
    feature_names: set[str] = set()  # The tensors that a convolution depends on.
    for node in reversed(graph.node):
        if node.op_type in _CONVOLUTIONS or feature_names.intersection(node.output):
            feature_names.update(node.input)
    nodes: list[NodeProto] = []
    float16_names, cast_names = set[str](), set[str]()

    def cast_tensor(name: str, to_float16: bool) -> str:
        if not name or (name in float16_names) == to_float16:
            return name
        cast_name = f"{name}_cast"
        if name in constants:
            constants[cast_name] = constants[name].astype(np.float16)
        elif cast_name not in cast_names:
            cast_names.add(cast_name)
            target_type = TensorProto.FLOAT16 if to_float16 else TensorProto.FLOAT
            nodes.append(_create_node("Cast", [name], cast_name, to=target_type))
        return cast_name

    output_names = {output.name for output in graph.output}
    for node in graph.node:
        data_inputs = node.input[: _FLOAT16_INPUT_COUNTS.get(node.op_type)]
        is_supported = node.op_type in _CONVOLUTIONS or (
            node.op_type in _FLOAT16_INPUT_COUNTS and not float16_names.isdisjoint(data_inputs)
        )
        is_float16 = is_supported and node.output[0] in feature_names and node.output[0] not in output_names
        for index, name in enumerate(node.input):
            node.input[index] = cast_tensor(name, is_float16 and index < len(data_inputs))
        nodes.append(node)
        if is_float16:
            float16_names.add(node.output[0])
    _replace_contents(graph, nodes, constants)


def filter_cells(model: ModelProto) -> None:
    """Make a detector output only the cells with a score from its image's MIN_SCORES (N, 1) up.

    Each (N, channels, K) output becomes (M, channels), for the M remaining cells of the whole batch. The new output
    CELL_INDICES holds `image index * K + cell index` for each, in ascending order, and CELL_COUNT holds K.
    """
    graph, constants = model.graph, _get_constants(model.graph)
    constants |= {"gpu_minus_one": np.array([-1], np.int64), "gpu_one": np.array([1], np.int64)}
    has_axes_input = model.opset_import[0].version >= 18
    nodes = [
        *graph.node,
        _create_node("ReduceMax", ["scores", "gpu_one"], "max_scores", keepdims=0)
        if has_axes_input
        else _create_node("ReduceMax", ["scores"], "max_scores", axes=[1], keepdims=0),
        _create_node("GreaterOrEqual", ["max_scores", MIN_SCORES], "cell_mask"),
        _create_node("Reshape", ["cell_mask", "gpu_minus_one"], "flat_cell_mask"),
        _create_node("NonZero", ["flat_cell_mask"], "nonzero_indices"),
        _create_node("Reshape", ["nonzero_indices", "gpu_minus_one"], CELL_INDICES),
        _create_node("Shape", ["scores"], CELL_COUNT, start=2),
    ]
    names = [output.name for output in graph.output]
    for name in names:
        nodes += [
            _create_node("Transpose", [name], f"{name}_transposed", perm=[0, 2, 1]),
            _create_node("Flatten", [f"{name}_transposed"], f"{name}_rows", axis=2),
            _create_node("Gather", [f"{name}_rows", CELL_INDICES], f"{name}_filtered", axis=0),
        ]
    graph.input.append(helper.make_tensor_value_info(MIN_SCORES, TensorProto.FLOAT, [None, 1]))
    del graph.output[:]
    graph.output.extend(helper.make_tensor_value_info(f"{name}_filtered", TensorProto.FLOAT, None) for name in names)
    graph.output.extend(
        helper.make_tensor_value_info(name, TensorProto.INT64, None) for name in (CELL_INDICES, CELL_COUNT)
    )
    _replace_contents(graph, nodes, constants)


def split_input(model: ModelProto, batch_size: int, image_shape: tuple[int, ...]) -> list[str]:
    """Replace the image input by `batch_size` inputs of the static shape (1, *image_shape), and return their names.

    The runtime then uploads each image from where it is, with no copy into a batch on the host.
    """
    graph = model.graph
    batch_name, names = graph.input[0].name, [f"image_{index}" for index in range(batch_size)]
    del graph.input[0]
    graph.input.extend(helper.make_tensor_value_info(name, TensorProto.UINT8, (1, *image_shape)) for name in names)
    graph.node.insert(0, _create_node("Concat", names, batch_name, axis=0))
    return names
