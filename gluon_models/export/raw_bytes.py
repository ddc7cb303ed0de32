"""Letting an int8 graph's first convolution read the picture's own bytes.

Otherwise OpenVINO transposes the picture, takes the mean off, rounds it and transposes it back, which costs a small
network a tenth of its time.
"""

import numpy as np
import onnx
from onnx import helper

from gluon_models.export.calibration import Constants, attribute
from gluon_models.export.graph import INPUT, PIXELS


def _readers_of(model: onnx.ModelProto, tensor: str) -> list[onnx.NodeProto]:
    return [node for node in model.graph.node if tensor in node.input]


def fold_mean(model: onnx.ModelProto) -> None:
    """Move the mean into the first convolution's bias. Its padding becomes the grey that is nearest to that mean."""
    subtraction, *others = _readers_of(model, PIXELS)
    convolution = _readers_of(model, subtraction.output[0])[0]
    if others or (subtraction.op_type, convolution.op_type) != ("Sub", "Conv"):
        return
    constants = Constants(model)
    mean, kernel, bias = (constants[name] for name in (subtraction.input[1], *convolution.input[1:]))
    constants[convolution.input[2]] = bias - (kernel * mean).sum((1, 2, 3))
    convolution.input[0] = PIXELS
    model.graph.node.remove(subtraction)

    top, left, bottom, right = attribute(convolution, "pads")
    next(each for each in convolution.attribute if each.name == "pads").ints[:] = [0] * 4
    constants["border"] = np.array([0, top, left, 0, 0, bottom, right, 0], np.int64)
    constants["border_grey"] = np.array(round(float(mean.mean())), np.uint8)
    _readers_of(model, INPUT)[0].input[0] = "bordered"
    model.graph.node.insert(0, helper.make_node("Pad", [INPUT, "border", "border_grey"], ["bordered"], "bordered"))
