"""Choosing the library that executes a network's Gluon symbol, and creating that executor's parts."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from gluon_models import zoo
from gluon_models.core.recipe import Recipe
from gluon_models.engine.cluster import Cluster, join_cluster
from gluon_models.engine.device_learner import make_learner
from gluon_models.engine.devices import Devices, get_mxnet_gpu_error, get_torch_gpu_error, is_plain_cpu, parse_devices
from gluon_models.engine.learner import Learner, build_objective
from gluon_models.engine.settings import TrainSettings
from gluon_models.inference.backends import Backend, MxnetBackend
from gluon_models.runs.checkpoint import Weights
from gluon_models.runs.spec import ModelSpec
from gluon_models.tasks.base import Examples
from gluon_models.utils.errors import UserError
from gluon_models.utils.mx import mx
from gluon_models.utils.validation import no_such

EXECUTORS = ("auto", "mxnet", "torch")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Executor:
    """MXNet's own executor. It divides each batch among `devices` with `split_and_load`."""

    devices: list[mx.Context]

    def __str__(self) -> str:
        return ", ".join(map(str, self.devices))

    @property
    def can_fork(self) -> bool:
        """Whether a step may be shared among forked processes."""
        return is_plain_cpu(self.devices)

    def join_cluster(self) -> Cluster:
        return join_cluster()

    def create_learner(self, net: Recipe, settings: TrainSettings, cluster: Cluster) -> Learner:
        return make_learner(net, settings, self.devices, cluster)

    def check_network(self, net: Recipe, examples: Examples) -> None:
        """Raise UserError if this executor can't train `net` on `examples`."""

    def create_backend(self, spec: ModelSpec) -> tuple[Backend, Callable[[Weights], None]]:
        """Return a back end for validation, and the function that sets its weights."""
        net = zoo.build(spec)
        net.collect_params().reset_ctx(self.devices[0])
        return MxnetBackend(net), net.set_weights


class TorchExecutor(Executor):
    """PyTorch's operators, on one device for each process."""

    def __str__(self) -> str:
        return f"{self.devices[0]} through PyTorch"

    @property
    def can_fork(self) -> bool:
        return False

    @property
    def torch_device(self) -> Any:
        import torch

        (device,) = self.devices
        return torch.device("cuda", device.device_id) if device.device_type == "gpu" else torch.device("cpu")

    def join_cluster(self) -> Cluster:
        from gluon_models.engine.torch_executor.cluster import join_torch_cluster

        return join_torch_cluster()

    def create_learner(self, net: Recipe, settings: TrainSettings, cluster: Cluster) -> Learner:
        from gluon_models.engine.torch_executor.learner import TorchLearner

        return TorchLearner(net, settings, self.torch_device, cluster)

    def check_network(self, net: Recipe, examples: Examples) -> None:
        from gluon_models.engine.torch_executor.graph import TorchGraph

        targets = net.encode(examples.draw(0, np.random.default_rng(0), 0))
        TorchGraph(build_objective(net, len(targets.arrays))[2], self.torch_device, is_training=True)

    def create_backend(self, spec: ModelSpec) -> tuple[Backend, Callable[[Weights], None]]:
        from gluon_models.engine.torch_executor.backend import TorchBackend

        backend = TorchBackend(zoo.build(spec), self.torch_device)
        return backend, backend.set_weights


def choose_executor(devices: Devices, name: str = "auto") -> Executor:
    """Return the executor `name` on `devices`. "auto" is MXNet, but for GPUs that it can't use and under `torchrun`.

    Raises:
        UserError: That executor is not installed, or can't use one of `devices`.
    """
    if name not in EXECUTORS:
        raise no_such("executor", name, EXECUTORS)
    contexts = parse_devices(devices)
    gpu_indices = [context.device_id for context in contexts if context.device_type == "gpu"]
    is_under_torchrun = "TORCHELASTIC_RUN_ID" in os.environ
    if name == "auto":
        name = "torch" if is_under_torchrun or any(map(get_mxnet_gpu_error, gpu_indices)) else "mxnet"
    for index in gpu_indices:
        if error := (get_torch_gpu_error if name == "torch" else get_mxnet_gpu_error)(index):
            raise UserError(f"The {name} executor can't use GPU {index}: {error}.")
    if name == "mxnet":
        if is_under_torchrun:
            raise UserError("torchrun starts processes of the torch executor only. Leave out --executor mxnet.")
        return Executor(contexts)
    if find_spec("torch") is None:
        raise UserError('The torch executor needs PyTorch. Install the project with pip install ".[torch]".')
    return TorchExecutor([_get_process_device(contexts, is_under_torchrun, are_named=devices is not None)])


def _get_process_device(contexts: Sequence[mx.Context], is_under_torchrun: bool, are_named: bool) -> mx.Context:
    if is_plain_cpu(contexts):
        return contexts[0]
    if is_under_torchrun:
        if (process_count := int(os.environ["LOCAL_WORLD_SIZE"])) > len(contexts):
            raise UserError(f"torchrun started {process_count} processes on this machine, for {len(contexts)} devices.")
        return contexts[int(os.environ["LOCAL_RANK"])]
    if len(contexts) > 1:
        command = f"torchrun --standalone --nproc-per-node {len(contexts)} -m gluon_models train ..."
        advice = f"The torch executor takes one process for each device. To use all {len(contexts)}, run: {command}"
        if are_named:
            raise UserError(advice)
        log.warning("%s", advice)
    return contexts[0]
