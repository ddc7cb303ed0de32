"""Training processes that `torchrun` has started, on one machine or on several."""

import atexit
import os
from collections.abc import Sequence
from datetime import timedelta
from functools import cache

import numpy as np
import torch
from torch import distributed

from gluon_models.engine.cluster import Cluster, get_peer_timeout


class TorchCluster(Cluster):
    """Sums host values through Gloo, and tensors on GPUs through NCCL."""

    def __init__(self) -> None:
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
        distributed.init_process_group(backend, timeout=timedelta(seconds=get_peer_timeout()))
        atexit.register(distributed.destroy_process_group)
        self.rank, self.size = distributed.get_rank(), distributed.get_world_size()

    def sum(self, name: str, values: Sequence[float]) -> np.ndarray:
        total = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(total)
        return total.numpy()

    def sum_in_place(self, name: str, arrays: Sequence[torch.Tensor]) -> None:
        for array in arrays:
            distributed.all_reduce(array)

    def synchronise(self, state: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        tensors = {name: torch.tensor(array) for name, array in state.items()}
        for tensor in tensors.values():
            distributed.broadcast(tensor, 0)
        return {name: tensor.numpy() for name, tensor in tensors.items()}


@cache
def join_torch_cluster() -> Cluster:
    """Return the cluster that `torchrun` has put this process in, or this process alone."""
    return TorchCluster() if "TORCHELASTIC_RUN_ID" in os.environ else Cluster()
