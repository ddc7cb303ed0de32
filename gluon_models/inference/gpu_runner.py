"""Running batches on ONNX Runtime's CUDA provider, with one session for each input shape.

The provider plans every convolution again whenever a session's input shape changes, which takes far longer than a run.
"""

import threading
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from onnx import ModelProto

from gluon_models.inference import gpu_graph
from gluon_models.inference.batching import MAX_BATCH_SIZE, Outputs
from gluon_models.runs.spec import ModelSpec
from gluon_models.utils.image import letterbox, size_of
from gluon_models.utils.runtimes import create_session

MAX_BATCH_PIXELS = 5_000_000  # Bounds a batch's GPU memory: 16 images of 640x480.
MAX_SESSIONS = 24
MIN_PADDED_SIDE = 128
CUDA_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC", "prefer_nhwc": "1"}


def round_up_side(side: int) -> int:
    """Return the smallest of 128, 192, 256, 384, 512, 768, ... that is at least `side`."""
    power_of_two = max(1 << (side - 1).bit_length(), MIN_PADDED_SIDE)
    intermediate = power_of_two * 3 // 4
    return intermediate if intermediate >= max(side, MIN_PADDED_SIDE) else power_of_two


def _create_static_session(
    model: ModelProto, provider: str, batch_size: int, image_shape: tuple[int, ...]
) -> tuple[Any, list[str]]:
    """Return a session for exactly this shape, and the names of its image inputs."""
    static_model = ModelProto()
    static_model.CopyFrom(model)
    input_names = gpu_graph.split_input(static_model, batch_size, image_shape)
    options = CUDA_OPTIONS if provider == "cuda" else None
    return create_session(static_model.SerializeToString(), provider, options), input_names


class GpuRunner:
    def __init__(self, model: ModelProto, spec: ModelSpec, provider: str) -> None:
        """Rewrite `model` in place. An int8 model runs in float16, and an fp32 model in float32."""
        self.spec, self._is_detector = spec, spec.task == "detection"
        self._output_names = [output.name for output in model.graph.output]
        gpu_graph.cast_input_first(model)
        if gpu_graph.remove_quantization(model) <= gpu_graph.MAX_FLOAT16_MAGNITUDE:
            gpu_graph.convert_features_to_float16(model)
        if self._is_detector:
            gpu_graph.filter_cells(model)
        self._session_lock = threading.Lock()
        self._get_session = lru_cache(MAX_SESSIONS)(partial(_create_static_session, model, provider))
        self._get_session(1, (*spec.input_size[::-1], 3))  # Raises now if the provider can't start.

    def pad_image(self, image: np.ndarray) -> np.ndarray:
        """Extend a letterboxed input of any size but `input_size` to one of a few sizes."""
        width, height = size = size_of(image)
        if size == self.spec.input_size or not self._is_detector or self.spec.resize != "letterbox":
            return image
        return letterbox(image, (round_up_side(width), round_up_side(height)), enlarge=False)[0]

    def get_batch_size(self, image_shape: tuple[int, ...]) -> int:
        if self.spec.portable or self.spec.resize == "unpadded":  # A static batch axis, or a shape for each image.
            return 1
        return min(max(MAX_BATCH_PIXELS // (image_shape[0] * image_shape[1]), 1), MAX_BATCH_SIZE)

    def run(self, images: Sequence[np.ndarray], min_scores: Sequence[float]) -> list[Outputs]:
        image_count, image_shape = len(images), images[0].shape
        batch_size = 1 if image_count == 1 else self.get_batch_size(image_shape)
        with self._session_lock:
            session, input_names = self._get_session(batch_size, image_shape)
        # The first image also fills the unused inputs.
        inputs = {name: images[index if index < image_count else 0][None] for index, name in enumerate(input_names)}
        if not self._is_detector:
            arrays = session.run(None, inputs)
            return [self._name_outputs([array[index] for array in arrays]) for index in range(image_count)]
        padded_min_scores = [*min_scores, *[np.inf] * (batch_size - image_count)]
        inputs[gpu_graph.MIN_SCORES] = np.array(padded_min_scores, np.float32)[:, None]
        *arrays, cell_indices, cell_count = session.run(None, inputs)
        offsets = np.searchsorted(cell_indices, np.arange(image_count + 1) * cell_count).tolist()
        return [self._name_outputs([array[start:end].T for array in arrays]) for start, end in pairwise(offsets)]

    def _name_outputs(self, arrays: Sequence[np.ndarray]) -> Outputs:
        return dict(zip(self._output_names, arrays, strict=True))
