"""A Gluon symbol as a function of PyTorch tensors."""

import inspect
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gluon_models.engine.torch_executor import operators
from gluon_models.export.builder import Node
from gluon_models.export.graph import parse_symbol
from gluon_models.runs.spec import ModelSpec
from gluon_models.utils.errors import UserError


class TorchGraph:
    """Runs `symbol` on `device`, with its convolutions in bfloat16 if `in_bfloat16`.

    Raises:
        UserError: The symbol has an operator, or an attribute of one, that has no translation.
    """

    def __init__(self, symbol: Any, device: torch.device, is_training: bool, in_bfloat16: bool = False) -> None:
        nodes, self._output_names = parse_symbol(symbol)
        if unsupported := sorted({node.op for node in nodes} - operators.OPERATORS.keys()):
            raise UserError(
                f"The PyTorch executor has no translation of the operator {', '.join(unsupported)}. "
                "Write the network without it, or train with --executor mxnet."
            )
        self.is_capturable = not any(node.op in operators.UNCAPTURABLE for node in nodes)
        self._device_type, self._in_bfloat16 = device.type, in_bfloat16
        context = {"device": device, "is_training": is_training}
        self._steps = [(node.op, node.name, node.inputs, _bind_attributes(node, context)) for node in nodes]

    def __call__(self, variables: Mapping[str, Tensor]) -> list[Tensor]:
        """Return the symbol's outputs, given its inputs and parameters by name."""
        values = dict(variables)
        for op, name, input_names, function in self._steps:
            inputs = [values[input_name] for input_name in input_names]
            if op in operators.CONVOLUTIONS:
                with torch.autocast(self._device_type, torch.bfloat16, self._in_bfloat16, cache_enabled=False):
                    result = function(*inputs)
            else:
                result = function(*(inputs if op in operators.DTYPE_PRESERVING else map(operators.widen, inputs)))
            for index, output in enumerate([result] if isinstance(result, Tensor) else result):
                values[f"{name}_{index}" if index else name] = output
        return [operators.widen(values[name]) for name in self._output_names]


def _bind_attributes(node: Node, context: Mapping[str, Any]) -> operators.Operator:
    function = operators.OPERATORS[node.op]
    parameters = inspect.signature(function).parameters
    attributes = {
        name: value
        for name, value in node.attrs.items()
        if name in parameters or not (name in operators.IGNORED_ATTRIBUTES or value is None or value is False)
    }
    if unsupported := sorted(attributes.keys() - parameters.keys()):
        raise UserError(
            f"The PyTorch executor has no translation of the operator {node.op} with {', '.join(unsupported)}. "
            "Write the network without that, or train with --executor mxnet."
        )
    return partial(function, **attributes, **{name: value for name, value in context.items() if name in parameters})


class InputNormalizer:
    """Turns (N, H, W, 3) BGR bytes into a network's input on `device`. The result is channels-last in memory."""

    def __init__(self, spec: ModelSpec, device: torch.device) -> None:
        self._is_rgb = spec.colour_order == "RGB"
        self._mean, self._std = (255 * torch.tensor(values, device=device) for values in (spec.mean, spec.std))

    def __call__(self, images: Tensor) -> Tensor:
        return (((images.flip(3) if self._is_rgb else images) - self._mean) / self._std).permute(0, 3, 1, 2)


def upload_arrays(arrays: Sequence[Any], device: torch.device) -> list[Tensor]:
    """Queue copies of NumPy `arrays` to `device`, with all but bytes as float32. They may be overwritten at once."""
    tensors = [
        torch.from_numpy(array if array.dtype == "uint8" else array.astype("float32", copy=False)) for array in arrays
    ]
    if device.type == "cpu":
        return tensors
    return [tensor.pin_memory().to(device, non_blocking=True) for tensor in tensors]
