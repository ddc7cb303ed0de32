"""Making batches ahead of their steps, in other processes, while the devices work.

Threads would take turns with each other and with the loop for the interpreter. The arrays come through anonymous
shared memory: a pipe is too slow for a fast GPU, and DataLoader's named memory hangs where /dev/shm is small.
"""

import math
import mmap
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection

from threadpoolctl import threadpool_limits

from gluon_models.engine.forking import forked
from gluon_models.engine.learner import Batch
from gluon_models.utils.cores import usable_cores
from gluon_models.utils.errors import UserError

MAX_LOADERS = 32
BUFFER_BYTES = 1 << 28  # Only the pages that are written take memory. Arrays that don't fit go through the pipe.
ALIGNMENT_BYTES = 64


def loader_count(workers: int) -> int:
    """Return `workers`, or for 0 a number that leaves a core to each training process of this machine."""
    if not hasattr(os, "fork"):
        return 0
    core_count = usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # torchrun sets it.
    return workers or max(1, min(core_count - 1, MAX_LOADERS))


class Loaders:
    """`count` processes that take turns to `make` a step's batch. With none, it is made when it is taken."""

    def __init__(self, make: Callable[[int, float], Batch], count: int) -> None:
        self._make, self._count = make, count
        self._pipes: list[Connection] = []
        self._buffers: list[memoryview] = []  # Two for each loader: the delivered batch's, and the next one's.
        self._next_to_order = 0

    def take(self, step: int, progress_at: Callable[[int], float]) -> Batch:
        """Return the batch of `step`, which follows the one taken last, and order those of the next steps.

        Its arrays are valid until the next call.
        """
        if not self._pipes:
            return self._make(step, progress_at(step))
        last = step + self._count  # So each loader has its next order by the time that it delivers.
        try:
            for coming in range(max(step, self._next_to_order), last + 1):
                self._pipes[coming % self._count].send((coming, progress_at(coming)))
            self._next_to_order = last + 1
            message = self._pipes[step % self._count].recv()
        except (EOFError, OSError) as error:
            raise UserError(
                "A process that prepares batches died, perhaps for lack of memory. Go on with --resume and fewer "
                "of them, as with --set workers=2."
            ) from error
        if isinstance(message, Exception):
            raise message
        pickled, spans = message
        return pickle.loads(pickled, buffers=[self._buffers[step % len(self._buffers)][span] for span in spans])

    @contextmanager
    def running(self) -> Iterator[None]:
        self._next_to_order = 0
        self._buffers = [memoryview(mmap.mmap(-1, BUFFER_BYTES)) for _ in range(2 * self._count)]
        with forked(self._count, self._load) as self._pipes:
            yield
        self._buffers = []

    def _load(self, _: int, pipe: Connection) -> None:
        """Be a loader until the trainer's end of `pipe` closes. Nothing here may call MXNet: CUDA forbids it."""
        threadpool_limits(1, "blas")
        while True:
            step, progress = pipe.recv()
            try:
                pipe.send(_pickle_into(self._buffers[step % len(self._buffers)], self._make(step, progress)))
            except Exception as error:  # It is raised when that step's turn comes, and later orders mustn't fail first.
                pipe.send(error)


def _pickle_into(buffer: memoryview, batch: Batch) -> tuple[bytes, list[slice]]:
    """Return `batch` pickled, and the spans of `buffer` that hold its arrays' data."""
    spans: list[slice] = []

    def store_array(array: pickle.PickleBuffer) -> bool:
        """Copy `array` into `buffer`, or return True to leave it in the pickle."""
        start = math.ceil(spans[-1].stop / ALIGNMENT_BYTES) * ALIGNMENT_BYTES if spans else 0
        span = slice(start, start + array.raw().nbytes)
        if span.stop > len(buffer):
            return True
        buffer[span] = array.raw()
        spans.append(span)
        return False

    return pickle.dumps(batch, 5, buffer_callback=store_array), spans
