"""Dynamic batching: the images of concurrent calls are collected into batches of one shape. No call waits for more."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, Protocol

import numpy as np

from gluon_models.runs.spec import ModelSpec

MAX_BATCH_SIZE = 32
MAX_CONCURRENT_BATCHES = 3  # One batch's upload and kernel launches overlap with another's computation.
MIN_BATCH_FILL = 0.25  # Fewer images than this fraction of a batch run one at a time.
Outputs = dict[str, np.ndarray]


class BatchRunner(Protocol):
    spec: ModelSpec

    def pad_image(self, image: np.ndarray) -> np.ndarray:
        """Return `image` in the shape in which it will run."""

    def get_batch_size(self, image_shape: tuple[int, ...]) -> int:
        """Return the most images of `image_shape` that `run` takes."""

    def run(self, images: Sequence[np.ndarray], min_scores: Sequence[float]) -> list[Outputs]:
        """Return the outputs of each of `images`, which have one shape."""


class _Request(NamedTuple):
    image: np.ndarray
    min_score: float
    future: Future[Outputs]


class BatchingBackend:
    def __init__(self, runner: BatchRunner) -> None:
        self.spec, self._runner = runner.spec, runner
        self._pending: list[_Request] = []
        self._lock = threading.Lock()
        self._executor = ThreadPoolExecutor(MAX_CONCURRENT_BATCHES, "batch")

    def __call__(self, image: np.ndarray) -> Outputs:
        return self.run_batch([image])[0]

    def run_batch(self, images: Sequence[np.ndarray], min_score: float = -np.inf) -> list[Outputs]:
        """Return each image's outputs. A detector's omit the cells that have no score from `min_score` up."""
        requests = [_Request(self._runner.pad_image(image), min_score, Future()) for image in images]
        with self._lock:
            self._pending += requests
        for _ in range(min(len(requests), MAX_CONCURRENT_BATCHES)):
            self._executor.submit(self._run_pending)
        return [request.future.result() for request in requests]

    def _run_pending(self) -> None:
        while batch := self._take_batch():
            images, min_scores, futures = zip(*batch, strict=True)
            try:
                results = self._runner.run(images, min_scores)
            except Exception as error:  # Each caller raises it.
                for future in futures:
                    future.set_exception(error)
            else:
                for future, outputs in zip(futures, results, strict=True):
                    future.set_result(outputs)

    def _take_batch(self) -> list[_Request]:
        """Remove and return the oldest pending request, with later ones of its shape."""
        with self._lock:
            if not self._pending:
                return []
            shape = self._pending[0].image.shape
            batch_size = self._runner.get_batch_size(shape)
            indices = [index for index, request in enumerate(self._pending) if request.image.shape == shape]
            indices = indices[: batch_size if len(indices) >= MIN_BATCH_FILL * batch_size else 1]
            return [self._pending.pop(index) for index in reversed(indices)][::-1]
