"""What training processes do together, and how on several machines: through MXNet's `dist_sync` KVStore."""

import atexit
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import TypeVar

import numpy as np

from gluon_models.utils.mx import Tensor, mx, nd

PATIENCE_VARIABLE = "GLUON_MODELS_PEER_TIMEOUT"  # Seconds to wait for the other workers.
T = TypeVar("T")


class Cluster:
    """The processes that make each step together. This base is one process alone."""

    rank, size = 0, 1

    def slots(self, batch_size: int) -> tuple[range, int]:
        """Return which of a step's examples this process takes, and how many there are in all."""
        return range(self.rank * batch_size, (self.rank + 1) * batch_size), self.size * batch_size

    def sum(self, name: str, values: Sequence[float]) -> np.ndarray:
        """Return the sums over the processes. Every call with one `name` has as many values."""
        return np.array(values, float)

    def sum_in_place(self, name: str, arrays: Sequence[Tensor]) -> None:
        """Sum `arrays` over the machines."""

    def sum_gradients(self, gradients: dict[str, Tensor]) -> float:
        """Sum in place the gradients of the weights that this process owns, and return the squared norm of all."""
        return float(nd.multi_sum_sq(*gradients.values(), num_arrays=len(gradients)).asnumpy().sum())

    def synchronise(self, state: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the `state` of rank 0."""
        return state

    def run(self, work: Callable[[], T]) -> T:
        """Call `work` on this process's share of the cores."""
        return work()

    @contextmanager
    def helping(self, work: Callable[[], None]) -> Iterator[None]:
        """Meanwhile, run `work` in the processes that rank 0 has to start itself."""
        yield

    # The rest matters only to processes that share their memory.

    def common(self, array: Tensor) -> Tensor:
        """Return `array` in memory that the processes share."""
        return array

    def adopt(self, parameters: dict[str, mx.gluon.Parameter]) -> None:
        """Move `parameters` into such memory, and give each an owner."""

    def attach_gradient(self, name: str, parameter: mx.gluon.Parameter) -> None:
        """Have the gradient of `parameter` written where its owner can read it."""

    def owns(self, name: str) -> bool:
        """Return whether this process updates that parameter."""
        return True

    def settle(self) -> None:
        """Wait until every owner has made its updates."""


class _DistributedCluster(Cluster):
    def __init__(self) -> None:
        self._known: set[str] = set()
        with _ended_if_stuck():
            self._store = mx.kv.create("dist_sync")
        self.rank, self.size = self._store.rank, self._store.num_workers
        atexit.register(self._leave)

    def _leave(self) -> None:
        """Close the store, which waits for the other workers. Left open, it aborts the process as it exits."""
        with _ended_if_stuck():
            del self._store

    def sum_gradients(self, gradients: dict[str, Tensor]) -> float:
        self.sum_in_place("gradients", list(gradients.values()))
        return super().sum_gradients(gradients)

    def synchronise(self, state: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        arrays = [nd.zeros(array.shape) if self.rank else nd.array(array) for array in state.values()]
        self.sum_in_place("state", arrays)
        return {name: array.asnumpy().astype(state[name].dtype) for name, array in zip(state, arrays, strict=True)}

    def sum_in_place(self, name: str, arrays: Sequence[Tensor]) -> None:
        # One message for them all.
        packed = nd.concat(*(array.reshape(-1).as_in_context(arrays[0].context) for array in arrays), dim=0)
        key = f"{name}/{packed.size}"
        with _ended_if_stuck():
            if key not in self._known:
                self._store.init(key, nd.zeros_like(packed))
                self._known.add(key)
            self._store.push(key, packed)
            self._store.pull(key, out=packed)
            packed.wait_to_read()
        start = 0
        for array in arrays:
            packed[start : (start := start + array.size)].reshape(array.shape).copyto(array)

    def sum(self, name: str, values: Sequence[float]) -> np.ndarray:
        array = nd.array(values)
        self.sum_in_place(name, [array])
        return array.asnumpy().astype(float)


def get_peer_timeout() -> float:
    """Return the seconds that a worker waits for the others."""
    return float(os.environ.get(PATIENCE_VARIABLE, 600))


@contextmanager
def _ended_if_stuck() -> Iterator[None]:
    """MXNet waits for ever on a dead worker, inside a call that nothing can interrupt."""
    seconds = get_peer_timeout()

    def give_up() -> None:
        print(
            f"error: no answer from the other workers in {seconds:g} seconds; one has probably died. Start the job "
            f"again with --resume. If validation takes that long, raise {PATIENCE_VARIABLE}.",
            file=sys.stderr,
            flush=True,
        )
        os._exit(1)

    timer = threading.Timer(seconds, give_up)
    timer.daemon = True
    with suppress(RuntimeError):  # Python 3.12 starts no thread once it is shutting down.
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


@cache
def join_cluster() -> Cluster:
    """Return the cluster that MXNet's launcher or the DMLC_* variables have put this process in, if any."""
    return _DistributedCluster() if os.environ.get("DMLC_ROLE") == "worker" else Cluster()
