"""The train step on the PyTorch executor. It is only queued, like `DeviceLearner`'s."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from gluon_models.core.recipe import Recipe
from gluon_models.engine.cluster import Cluster
from gluon_models.engine.learner import EMA_EVERY, Batch, Learner, Losses, Outcome, build_objective
from gluon_models.engine.settings import TrainSettings
from gluon_models.engine.torch_executor.cuda_graphs import CapturedFunction
from gluon_models.engine.torch_executor.graph import InputNormalizer, TorchGraph, upload_arrays
from gluon_models.engine.torch_executor.optimizers import create_optimizers
from gluon_models.runs.checkpoint import Weights
from gluon_models.utils.mx import mx


class TorchLearner(Learner):
    """Trains a copy of the state on `device`, under the names of `Learner`'s checkpoints. `net` itself is unchanged.

    Args:
        compiles: Whether to fuse operators with `torch.compile`. That takes minutes for each input shape.
    """

    steps_ahead = 1

    def __init__(
        self, net: Recipe, settings: TrainSettings, device: torch.device, cluster: Cluster, compiles: bool = False
    ) -> None:
        super().__init__(net, settings, [mx.cpu()], cluster)
        self.device, self._compiles = device, compiles
        is_cuda = device.type == "cuda"
        if is_cuda:
            torch.cuda.set_device(device)
        self._in_bfloat16 = settings.bfloat16 and is_cuda and torch.cuda.is_bf16_supported(including_emulation=False)
        arrays = super()._get_arrays()
        self._tensors = {name: torch.tensor(array, device=device) for name, array in arrays.items()}
        self._weights = {name: self._tensors[f"weights/{name}"] for name in self._parameters}
        self._averages = {name: self._tensors[f"average/{name}"] for name in self._parameters}
        self._running_statistics = [weight for name, weight in self._weights.items() if ".running_" in name]
        self._normalize = InputNormalizer(net.spec, device)

    def step(self, batch: Batch, rate: float) -> Losses | None:
        return self.start(batch, rate)()

    def start(self, batch: Batch, rate: float) -> Outcome:
        """Queue a step. If it turns out not to be finite, its gradient counts as zero."""
        if self._graph is None:
            self._build_step(len(batch.targets))
        self._run_backward(upload_arrays([np.array([batch.amount]), batch.images, *batch.targets], self.device))
        self.cluster.sum_in_place("step", [self._sums])

        gradient, losses, amount = self._sums.split([len(self._sums) - len(self._terms) - 1, len(self._terms), 1])
        amount = amount.clamp(min=1)
        losses, norm = losses / amount, gradient.norm() / amount
        is_finite = (norm + losses.sum()).isfinite()
        clipping = (self.settings.clip_norm / (norm + 1e-12)).clamp(max=1)
        gradient.mul_(clipping / amount).masked_fill_(~is_finite, 0)
        self._apply_gradient(rate)

        report, terms = torch.cat([is_finite, losses]).to("cpu", non_blocking=True), self._terms
        copied = torch.cuda.current_stream().record_event() if self.device.type == "cuda" else None

        def get_outcome() -> Losses | None:
            if copied is not None:
                copied.synchronize()
            was_finite, *values = report.tolist()
            return dict(zip(terms, values, strict=True)) if was_finite else None

        return get_outcome

    def _build_step(self, target_count: int) -> None:
        """Translate the objective, and set up the gradient buffer and optimizers of the weights that are trained."""
        self._terms, inputs, symbol = build_objective(self.net, target_count)
        self._input_names = [variable.name for variable in inputs]
        graph = TorchGraph(symbol, self.device, is_training=True, in_bfloat16=self._in_bfloat16)
        self._graph = torch.compile(graph.__call__, dynamic=False) if self._compiles else graph
        trained = [self._weights[name] for name in self._trained]
        sizes = [weight.numel() for weight in trained]
        # One buffer, and so one message between processes: the gradients, the loss terms and the batch's amount.
        self._sums = torch.zeros(sum(sizes) + len(self._terms) + 1, device=self.device)
        for weight, gradient in zip(trained, self._sums[: sum(sizes)].split(sizes), strict=True):
            weight.grad = gradient.view_as(weight)
        parameters = []
        for name in self._trained:
            slots = {slot: self._tensors[f"{slot}/{name}"] for slot in self._rules[name].slots}
            parameters.append((self._weights[name], self._rules[name], slots, self._get_rate_multiplier(name)))
        self._optimizers = create_optimizers(parameters)
        self._run_backward: Callable[[Sequence[Tensor]], None] = self._compute_sums
        if self.device.type == "cuda" and graph.is_capturable:
            self._run_backward = CapturedFunction(self._compute_sums)

    def prepare_images(self, images: Tensor) -> Tensor:
        """Return the network's input for a batch's `images`, which are on the device."""
        return self._normalize(images)

    def _compute_sums(self, inputs: Sequence[Tensor]) -> None:
        assert self._graph is not None
        amount, images, *targets = inputs
        statistics = self._running_statistics
        previous_statistics = torch.cat(statistics) if statistics else None
        trained = {name: self._weights[name].detach().requires_grad_() for name in self._trained}
        variables = {self._parameters[name].name: weight for name, weight in (self._weights | trained).items()}
        variables.update(zip(self._input_names, [self.prepare_images(images), *targets], strict=True))
        (losses,) = self._graph(variables)
        gradients = torch.autograd.grad(losses.sum(), list(trained.values()), materialize_grads=True)
        torch.cat([*(gradient.flatten() for gradient in gradients), losses.detach(), amount], out=self._sums)
        if previous_statistics is not None:
            current = torch.cat(statistics)
            kept = torch.where((self._sums.sum() + current.sum()).isfinite(), current, previous_statistics)
            torch._foreach_copy_(statistics, kept.split([len(array) for array in statistics]))

    def _apply_gradient(self, rate: float) -> None:
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate * group["lr_multiplier"]
            optimizer.step()
        for name in self._trained:
            self._rules[name].steps += 1
        if (decay := self._count_step()) is not None:
            torch._foreach_lerp_(list(self._averages.values()), list(self._weights.values()), 1 - decay)

    def averaged_weights(self) -> Weights:
        tensors = self._averages if self.settings.ema and self._steps >= EMA_EVERY else self._weights
        return _download_tensors(tensors)

    def _get_arrays(self) -> Weights:
        return _download_tensors(self._tensors)

    def _set_arrays(self, state: Weights) -> None:
        for name, tensor in self._tensors.items():
            tensor.copy_(torch.tensor(state[name]))
        self._graph = None  # The optimizers take their step counts when they are created.


def _download_tensors(tensors: dict[str, Tensor]) -> Weights:
    """Copy `tensors` to the host in one transfer."""
    joined = torch.cat([tensor.flatten() for tensor in tensors.values()]).cpu()
    parts = joined.split([tensor.numel() for tensor in tensors.values()])
    return {name: part.view(tensor.shape).numpy() for (name, tensor), part in zip(tensors.items(), parts, strict=True)}
