"""Training with a process for each core. A small network's operators are too short for threads to share well.

The weights and the optimizer's state lie in shared memory. Each process learns from its part of a batch, and then
sums the gradients of its part of the weights, and updates those. So nothing in a step is left to one process alone.
"""

import math
import mmap
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from multiprocessing.connection import Connection

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from gluon_models.engine.cluster import Cluster, T
from gluon_models.engine.forking import forked
from gluon_models.engine.settings import TrainSettings
from gluon_models.utils.errors import UserError
from gluon_models.utils.mx import ENGINE_IS_SYNCHRONOUS, Tensor, mx, nd

LEAST_IMAGES = 4  # For each process. With fewer, its BatchNorms see too little, and its operators are too short.
MOST_PROCESSES = 16  # That a default batch is made larger for.
CAN_FORK = sys.platform == "linux" and ENGINE_IS_SYNCHRONOUS


def usable_threads() -> int:
    """Return the cores that MXNet may use: all, unless OMP_NUM_THREADS says otherwise."""
    return min((pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"), default=1)


def for_all_cores(settings: TrainSettings) -> TrainSettings:
    """Return default `settings` with a batch that gives each core a process. Larger steps are surer, so fewer do."""
    batch_size = LEAST_IMAGES * min(usable_threads(), MOST_PROCESSES)
    if not CAN_FORK or batch_size <= settings.batch_size:
        return settings
    steps = math.ceil(settings.default_steps * math.sqrt(settings.batch_size / batch_size))
    return replace(settings, batch_size=batch_size, default_steps=steps)


def local_cluster(processes: int, batch_size: int, devices: Sequence[mx.Context]) -> Cluster:
    """Return `processes` on this machine; for 0, as many as its cores and the batch can keep busy."""
    can_fork = CAN_FORK and list(devices) == [mx.cpu()]
    if processes > 1 and not can_fork:
        raise UserError(
            "Several processes need Linux, MXNet's executor, its CPU build and one device. Leave `processes` out."
        )
    if processes > batch_size:
        raise UserError(f"{processes} processes can't share a batch of {batch_size}. Raise batch_size.")
    count = processes or min(usable_threads(), batch_size // LEAST_IMAGES)
    return Processes(count) if count > 1 and can_fork else Cluster()


def _shared_zeros(*shape: int) -> np.ndarray:
    """Return an array that forked processes share. An anonymous map takes no room in /dev/shm."""
    return np.frombuffer(mmap.mmap(-1, 4 * math.prod(shape)), np.float32).reshape(shape)


def _as_tensor(array: np.ndarray) -> Tensor:
    return nd.from_numpy(array.view(), zero_copy=True)  # It makes the array that it is given read-only.


class Processes(Cluster):
    def __init__(self, size: int) -> None:
        self.size = size
        self._pipes: list[Connection] = []  # Rank 0 has one to each of the others.
        self._gradients: dict[str, np.ndarray] = {}  # A row for each process.
        self._owners: dict[str, int] = {}

    def slots(self, batch_size: int) -> tuple[range, int]:
        return range(self.rank, batch_size, self.size), batch_size

    def common(self, array: Tensor) -> Tensor:
        shared = _shared_zeros(*array.shape)
        shared[:] = array.asnumpy()
        return _as_tensor(shared)

    def adopt(self, parameters: dict[str, mx.gluon.Parameter]) -> None:
        # An update's cost goes with the shape, so dealing them out in that order shares the work evenly.
        by_shape = sorted(parameters, key=lambda name: parameters[name].shape[::-1])
        for index, name in enumerate(by_shape):
            parameter = parameters[name]
            parameter._data = [self.common(parameter.data())]
            self._gradients[name] = _shared_zeros(self.size, *parameter.shape)
            self._owners[name] = index % self.size

    def attach_gradient(self, name: str, parameter: mx.gluon.Parameter) -> None:
        parameter._grad = [_as_tensor(self._gradients[name][self.rank])]
        mx.autograd.mark_variables(parameter._data, parameter._grad, "write")

    def owns(self, name: str) -> bool:
        return self._owners.get(name, 0) == self.rank

    def sum_gradients(self, gradients: dict[str, Tensor]) -> float:
        self.sum("gradients", [])  # Waits until all are written.
        squares = 0.0
        for name in filter(self.owns, gradients):
            rows = self._gradients[name].reshape(self.size, -1)
            total = rows[self.rank]
            for rank, row in enumerate(rows):
                if rank != self.rank:
                    total += row
            squares += float(np.einsum("i,i", total, total))
        return float(self.sum("squares", [squares])[0])

    def settle(self) -> None:
        self.sum("updates", [])

    def sum(self, name: str, values: Sequence[float]) -> np.ndarray:
        total = np.array(values, float)
        if self.rank:
            self._pipes[0].send(total.tolist())
            return np.array(self._pipes[0].recv())
        try:
            parts = [pipe.recv() for pipe in self._pipes]
            for part in parts:
                if isinstance(part, Exception):
                    raise part
                total += part
            for pipe in self._pipes:
                pipe.send(total.tolist())
        except (EOFError, ConnectionError) as error:
            raise UserError(
                "A training process died, perhaps for lack of memory. Go on with --resume, or start again with a "
                "smaller --batch-size or --size."
            ) from error
        return total

    def run(self, work: Callable[[], T]) -> T:
        return self._thread.submit(work).result()

    @contextmanager
    def helping(self, work: Callable[[], None]) -> Iterator[None]:
        def serve(number: int, pipe: Connection) -> None:
            self.rank, self._pipes = number + 1, [pipe]
            self.run(work)

        # Steps get a thread of their own, which starts with the first of them. MXNet caches kernels for each thread,
        # and one that was made for another number of cores overruns its buffers. Nor does OpenMP's pool survive a fork.
        threads = max(1, usable_threads() // self.size)
        self._thread = ThreadPoolExecutor(1, initializer=threadpool_limits, initargs=(threads, "openmp"))
        with self._thread, forked(self.size - 1, serve) as self._pipes:
            yield
