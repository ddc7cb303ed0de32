"""One optimisation step, and how a CPU makes it."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gluon_models.core.optimizers import blend, make_rule
from gluon_models.core.recipe import Recipe, normalise
from gluon_models.engine import bfloat16
from gluon_models.engine.cluster import Cluster
from gluon_models.engine.settings import TrainSettings
from gluon_models.runs.checkpoint import Weights, prefixed, under
from gluon_models.utils.mx import Tensor, mx, nd, nn

EMA_EVERY = 4  # Steps. Averaging at each one costs time and changes nothing.
Losses = dict[str, float]
Outcome = Callable[[], Losses | None]  # Waits for a step, and returns its loss terms unless it was not finite.


class Batch(NamedTuple):
    images: np.ndarray  # (N, H, W, 3) BGR bytes
    targets: Sequence[np.ndarray]
    amount: float  # What the summed loss is divided by.


def build_objective(net: Recipe, target_count: int) -> tuple[list[str], list[Tensor], Tensor]:
    """Return the names of the loss terms, the variables for the images and targets, and the terms as one symbol."""
    inputs = [mx.sym.var(f"input{index}", dtype="float32") for index in range(1 + target_count)]
    losses = net.losses(mx.sym, net(inputs[0]), *inputs[1:])
    return list(losses), inputs, mx.sym.concat(*(loss.reshape((1,)) for loss in losses.values()), dim=0)


def _objective(net: Recipe, batch: Batch, in_bfloat16: bool) -> tuple[list[str], nn.HybridBlock]:
    """Return the names of the loss terms, and the network and its losses as one block."""
    terms, inputs, graph = build_objective(net, len(batch.targets))
    if in_bfloat16:
        graph = bfloat16.lowered(graph, batch.images.shape[2])
    block = mx.gluon.SymbolBlock(graph, inputs, net.collect_params())
    block.hybridize(static_alloc=True, static_shape=True)
    return terms, block


def _freeze_statistics(block: nn.HybridBlock, prefixes: tuple[str, ...], path: str = "") -> None:
    """Have frozen BatchNorms use their stored statistics, as prediction will. Left alone they use the batch's."""
    if isinstance(block, nn.BatchNorm):
        block._kwargs["use_global_stats"] = f"{path}gamma".startswith(prefixes)
    for name, child in block._children.items():
        _freeze_statistics(child, prefixes, f"{path}{name}.")


class Learner:
    """Owns the weights, their optimizer state and their moving average."""

    steps_ahead = 0  # How many steps to start before asking for an earlier one's outcome.

    def __init__(self, net: Recipe, settings: TrainSettings, devices: Sequence[mx.Context], cluster: Cluster) -> None:
        self.net, self.settings, self.devices, self.cluster = net, settings, list(devices), cluster
        net.collect_params().reset_ctx(self.devices)
        on_cpus = all(device.device_type == "cpu" for device in devices)
        self._in_bfloat16 = settings.bfloat16 and on_cpus and bfloat16.pays_here()
        self._terms: list[str] = []
        self._graph: nn.HybridBlock | None = None
        self._parameters = net.named_parameters()
        learnable = {name: p for name, p in self._parameters.items() if p.grad_req != "null"}
        self._statistics = [p for name, p in self._parameters.items() if ".running_" in name]
        cluster.adopt(learnable)
        self._rules = {
            name: make_rule(settings.optimizer, parameter.list_data()[0], settings.weight_decay)
            for name, parameter in learnable.items()
        }
        for rule in self._rules.values():
            rule.state = {slot: cluster.common(array) for slot, array in rule.state.items()}
        self._average = {name: cluster.common(p.list_data()[0].copy()) for name, p in self._parameters.items()}
        self._frozen: tuple[str, ...] | None = None
        self._steps = 0
        self.freeze(())

    def freeze(self, prefixes: tuple[str, ...]) -> None:
        """Train all parameters but those whose names start with one of `prefixes`."""
        if prefixes == self._frozen:
            return
        self._frozen = prefixes
        self._trained = [name for name in self._rules if not name.startswith(prefixes)]
        for name in self._rules:
            self._parameters[name].grad_req = "null" if name.startswith(prefixes) else "write"
        _freeze_statistics(self.net, ("",) if self.settings.fixed_statistics else prefixes)
        self._graph = None

    def start(self, batch: Batch, rate: float) -> Outcome:
        """Start a step. A CPU finishes it too."""
        losses = self.step(batch, rate)
        return lambda: losses

    def step(self, batch: Batch, rate: float) -> Losses | None:
        """Learn from `batch` and return its loss terms. A non-finite step changes nothing and returns None."""
        statistics = self._joined_statistics()
        results = self._backward(batch)
        own = results[0].asnumpy().tolist() if results else [0] * len(self._terms)
        *losses, amount = self.cluster.sum("losses", [*own, batch.amount]).tolist()
        amount = max(amount, 1)
        gradients = {name: self._parameters[name].list_grad()[0] for name in self._trained}
        norm = math.sqrt(self.cluster.sum_gradients(gradients)) / amount
        if not math.isfinite(norm + sum(losses)):
            self._set_statistics(statistics)  # The step has already moved them.
            return None
        clipping = min(1, self.settings.clip_norm / max(norm, 1e-12))
        self._update(gradients, rate, clipping / amount)
        self.cluster.settle()
        return {term: loss / amount for term, loss in zip(self._terms, losses, strict=True)}

    def _inputs(self, batch: Batch) -> list[list[Tensor]]:
        """Return the graph's inputs for each device that gets some of `batch`."""
        (device,) = self.devices
        arrays = normalise(batch.images, self.net.spec), *batch.targets
        return [[nd.array(array, device) for array in arrays]] if len(batch.images) else []

    def _backward(self, batch: Batch) -> list[Tensor]:
        """Give each device the gradients of its part of `batch`, and return the busy ones' summed loss terms."""
        if self._graph is None:
            for name in self._trained:
                self.cluster.attach_gradient(name, self._parameters[name])
            self._terms, self._graph = _objective(self.net, batch, self._in_bfloat16)
        shards = self._inputs(batch)
        with mx.autograd.record():
            losses = [self._graph(*inputs) for inputs in shards]
        if losses:
            mx.autograd.backward(losses)
        for idle in self.devices[len(shards) :]:
            for name in self._trained:
                self._parameters[name].grad(idle)[:] = 0
        return losses

    def _update(self, gradients: dict[str, Tensor], rate: float, gradient_scale: float) -> None:
        for name, gradient in gradients.items():
            if not self.cluster.owns(name):
                self._rules[name].steps += 1
                continue
            weight = self._parameters[name].list_data()[0]
            self._rules[name](weight, gradient, rate * self._get_rate_multiplier(name), gradient_scale)
        if (decay := self._count_step()) is not None:
            for name in filter(self.cluster.owns, self._average):
                blend(self._average[name], self._parameters[name].list_data()[0], decay, 1 - decay)

    def _get_rate_multiplier(self, name: str) -> float:
        return (self.settings.backbone_rate if name.startswith("backbone.") else 1) * self._parameters[name].lr_mult

    def _count_step(self) -> float | None:
        """Count a step, and return the moving average's decay if its update is due."""
        self._steps += 1
        if not self.settings.ema or self._steps % EMA_EVERY:
            return None
        # A short memory at first lets the average leave the starting weights behind.
        return min(self.settings.ema, self._steps / (self._steps + 10)) ** EMA_EVERY

    def _joined_statistics(self) -> Tensor:
        """Return the first device's running statistics, which are those that are kept. One copy is faster than many."""
        statistics = [parameter.list_data()[0] for parameter in self._statistics]
        return nd.concat(*statistics, dim=0) if statistics else None

    def _set_statistics(self, joined: Tensor) -> None:
        start = 0
        for parameter in self._statistics:
            joined[start : (start := start + parameter.shape[0])].copyto(parameter.list_data()[0])

    def averaged_weights(self) -> Weights:
        if not self.settings.ema or self._steps < EMA_EVERY:
            return self.net.get_weights()
        return {name: average.asnumpy() for name, average in self._average.items()}

    def get_state(self) -> Weights:
        return self._get_arrays() | {"steps": np.array([self._steps, *(rule.steps for rule in self._rules.values())])}

    def set_state(self, state: Weights) -> None:
        self._set_arrays(state)
        self._steps, *counts = state["steps"].tolist()
        for rule, count in zip(self._rules.values(), counts, strict=True):
            rule.steps = count

    def synchronise(self) -> None:
        """Take the weights and the optimizer state of rank 0, which alone may have resumed."""
        if self.cluster.size > 1:
            self.set_state(self.cluster.synchronise(self.get_state()))

    def _get_arrays(self) -> Weights:
        weights = prefixed("weights/", self.net.get_weights())
        return weights | {name: array.asnumpy() for name, array in self._state_arrays().items()}

    def _set_arrays(self, state: Weights) -> None:
        self.net.set_weights(under("weights/", state))
        for name, array in self._state_arrays().items():
            array[:] = state[name]

    def _state_arrays(self) -> dict[str, Tensor]:
        slots = {f"{slot}/{name}": a for name, rule in self._rules.items() for slot, a in rule.state.items()}
        return prefixed("average/", self._average) | slots
