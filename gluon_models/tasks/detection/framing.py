"""How a detection set's pictures meet the network: the scale of the objects in the input, and the training window."""

import math
from collections.abc import Sequence

import numpy as np

from gluon_models.data.detection.reading import BoxSample, boxes_of
from gluon_models.runs.spec import ModelSpec
from gluon_models.utils.geometry import areas, sizes
from gluon_models.utils.image import Size

LEAST_WINDOW = 192  # In a smaller one the network learns to lean on the edges, which whole pictures lack.
WINDOW_PER_OBJECT = 1.5  # A window's side, over that of the larger objects.
STEPS_PER_ROOT = 80  # Steps for each square root of the number of objects.
LEAST_STEPS, MOST_STEPS = 400, 4500  # The most is for the least window, and falls as the frame grows.


def learnt_boxes(sample: BoxSample) -> np.ndarray:
    return boxes_of(item for item in sample.objects if not item.crowd)


def cropped(samples: Sequence[BoxSample], spec: ModelSpec) -> list[BoxSample]:
    return [s.cut(spec.crop.window) if spec.crop and spec.crop.frame == s.size else s for s in samples]


def view_size(sample: BoxSample, tile: int | None) -> Size:
    """Return how many of the sample's pixels one input shows."""
    return (tile, tile) if tile else sample.size


def input_scale(sample: BoxSample, spec: ModelSpec) -> float:
    return np.divide(spec.input_size, view_size(sample, spec.tile)).min()


def input_box_sizes(samples: Sequence[BoxSample], spec: ModelSpec) -> np.ndarray:
    """Return every object's width and height in input pixels."""
    return np.concatenate([sizes(learnt_boxes(sample)) * input_scale(sample, spec) for sample in samples])


def relative_sizes(samples: Sequence[BoxSample], tile: int | None) -> np.ndarray:
    """Return each object's size as a share of the input's longer side."""
    return np.concatenate([np.sqrt(areas(learnt_boxes(sample))) / max(view_size(sample, tile)) for sample in samples])


def size_spread(samples: Sequence[BoxSample], tile: int | None) -> float:
    """Return how much the objects' log sizes vary within their classes."""
    names = [item.name for sample in samples for item in sample.objects if not item.crowd]
    classes, logs = np.unique(names, return_inverse=True)[1], np.log(relative_sizes(samples, tile))
    class_means = np.bincount(classes, logs) / np.bincount(classes)
    return float(np.std(logs - class_means[classes]))


def usual_shape(samples: Sequence[BoxSample], tile: int | None) -> tuple[float, float]:
    """Return the proportions of a frame that nine images in ten fill along their longer side."""
    views = np.array([view_size(sample, tile) for sample in samples])
    width, height = np.quantile(views / views.max(1, keepdims=True), 0.9, axis=0)
    return width, height


def fitting_window(samples: Sequence[BoxSample], spec: ModelSpec) -> int | None:
    """Return the side of a window that holds nine objects in ten with room to spare, or None if it saves little."""
    large = np.quantile(input_box_sizes(samples, spec).max(1), 0.9)
    side = max(LEAST_WINDOW, round(WINDOW_PER_OBJECT * large / 32) * 32)
    return side if math.prod(np.minimum(side, spec.input_size)) < 0.6 * math.prod(spec.input_size) else None


def steps_to_learn(objects: int, frame: Size) -> int:
    """Return the length of a run. More objects hold more to learn, and are slower to be learnt by heart."""
    affordable = MOST_STEPS * min(1, LEAST_WINDOW**2 / math.prod(frame))
    return round(max(LEAST_STEPS, min(STEPS_PER_ROOT * math.sqrt(objects), affordable)))
