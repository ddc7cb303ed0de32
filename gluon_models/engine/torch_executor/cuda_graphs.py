"""Replaying a step's kernels as a CUDA graph. A small network's step is otherwise bound by Python's launches."""

from collections import Counter
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

WARMUP_CALL_COUNT = 2  # With one set of shapes, before its capture. They let cuDNN and cuBLAS allocate.
MAX_GRAPH_COUNT = 24  # Further shapes run uncaptured.
Shapes = tuple[torch.Size, ...]


class CapturedFunction:
    """Calls `function`, which returns nothing and writes its results into tensors that outlive it."""

    def __init__(self, function: Callable[[Sequence[Tensor]], None]) -> None:
        self._function = function
        self._stream, self._pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self._call_counts = Counter[Shapes]()
        self._graphs: dict[Shapes, tuple[torch.cuda.CUDAGraph, Sequence[Tensor]]] = {}

    def __call__(self, inputs: Sequence[Tensor]) -> None:
        shapes = tuple(array.shape for array in inputs)
        self._call_counts[shapes] += 1
        if self._call_counts[shapes] == WARMUP_CALL_COUNT + 1 and len(self._graphs) < MAX_GRAPH_COUNT:
            self._graphs[shapes] = torch.cuda.CUDAGraph(), [array.clone() for array in inputs]
            graph, static_inputs = self._graphs[shapes]
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                self._function(static_inputs)
        if shapes in self._graphs:
            graph, static_inputs = self._graphs[shapes]
            for static_input, array in zip(static_inputs, inputs, strict=True):
                static_input.copy_(array)
            graph.replay()
        else:  # On the capture's stream, as those libraries allocate for each stream.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._function(inputs)
            torch.cuda.current_stream().wait_stream(self._stream)
