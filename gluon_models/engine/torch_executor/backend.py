"""Validation on the PyTorch executor."""

import numpy as np
import torch

from gluon_models.core.recipe import Recipe
from gluon_models.engine.torch_executor.graph import InputNormalizer, TorchGraph
from gluon_models.runs.checkpoint import Weights
from gluon_models.utils.mx import mx


class TorchBackend:
    """An inference back end for the architecture of `net`, whose weights come from `set_weights`."""

    def __init__(self, net: Recipe, device: torch.device) -> None:
        self.spec, self._device = net.spec, device
        outputs = net.infer(mx.sym, mx.sym.var("pixels"))
        self._output_names = list(outputs)
        self._graph = TorchGraph(mx.sym.Group(list(outputs.values())), device, is_training=False)
        self._normalize = InputNormalizer(net.spec, device)
        self._variable_names = {name: parameter.name for name, parameter in net.named_parameters().items()}
        self._weights: dict[str, torch.Tensor] = {}

    def set_weights(self, weights: Weights) -> None:
        names = self._variable_names
        self._weights = {variable: torch.tensor(weights[name], device=self._device) for name, variable in names.items()}

    @torch.no_grad()
    def __call__(self, image: np.ndarray) -> dict[str, np.ndarray]:
        pixels = self._normalize(torch.from_numpy(image.copy()).to(self._device)[None])
        outputs = self._graph(self._weights | {"pixels": pixels})
        return {name: output[0].cpu().numpy() for name, output in zip(self._output_names, outputs, strict=True)}
