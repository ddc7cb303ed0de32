"""Selection of a detector's input size and tile size from the training boxes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gluon_models.data.detection.reading import BoxSample
from gluon_models.runs.spec import MAX_INPUT_SIDE
from gluon_models.tasks.detection.framing import learnt_boxes, usual_shape
from gluon_models.utils.geometry import centres, sizes

# Lengths are in input pixels.
SIDE_MULTIPLE = 64
STANDARD_MAX_SIDE = 640  # For aspect ratios up to 2. More elongated images get the pixel count of 640x320.
PREFERRED_OBJECT_SIZE = 28
PREFERRED_MAX_LENGTH = 256  # The receptive field must cover a box from its center.
MIN_OBJECT_SIZE = 14
MIN_CENTER_DISTANCE = 12  # 1.5 cells at stride 8.
MAX_OBJECT_LENGTH = 384  # Upscaling stops when a tenth of the objects reach it.
MIN_CLASS_OBJECT_COUNT = 20  # A class with fewer objects has no requirement of its own.
SIDE_TOLERANCE = 1.1  # A requirement that exceeds the standard side by less than this factor is ignored.
INHERITED_SIDE_TOLERANCE = 1.5  # The same for the side of a trained model, which its user may have chosen for speed.
MIN_TILE_INPUT_SIDE = 256
MIN_TILE = 64  # In source pixels.
MIN_SPREAD_REDUCTION = 0.05  # Of the standard deviation of log object size.


class InputLimits(NamedTuple):
    min_side: int
    max_pixel_count: int
    max_tile_input_side: int
    max_upscale: float  # Applies only where objects are too small or too dense otherwise.
    object_scale: float = 1  # A factor on the object sizes that the architecture needs.
    uses_windows: bool = False


# The cost of a training step is independent of the input size only for a network that trains on windows.
WINDOW_LIMITS = InputLimits(256, 2048**2, 1024, max_upscale=2, uses_windows=True)
FULL_INPUT_LIMITS = InputLimits(192, 640**2, 512, max_upscale=1)


class InputChoice(NamedTuple):
    side: int  # The longer side of the input.
    tile: int | None


class ObjectStatistics(NamedTuple):
    """One entry for each training object. Lengths are in source pixels."""

    sizes: np.ndarray  # The square root of the area, limited to twice the shorter side.
    lengths: np.ndarray  # The longer side.
    center_distances: np.ndarray  # The Chebyshev distance to the nearest center in the same image.
    image_sides: np.ndarray  # The longer side of the object's image.
    class_ids: np.ndarray

    def get_view_sides(self, tile: int | None) -> np.ndarray:
        """Return the number of source pixels that the longer side of the input covers, for each object."""
        return np.full_like(self.image_sides, tile) if tile else self.image_sides


def measure_objects(samples: Sequence[BoxSample]) -> ObjectStatistics:
    from scipy.spatial import KDTree  # SciPy is slow to import, and prediction does not need it.

    boxes_by_image = [learnt_boxes(sample) for sample in samples]
    boxes = np.concatenate(boxes_by_image)
    image_indices = np.repeat(np.arange(len(samples)), [len(image_boxes) for image_boxes in boxes_by_image])
    image_sides = np.array([max(sample.size) for sample in samples], float)
    # The third coordinate separates the images, so that one tree serves the whole dataset.
    points = np.column_stack([centres(boxes), image_indices * 1e3 * image_sides.max()])
    distances = KDTree(points).query(points, k=[2], p=np.inf)[0][:, 0].clip(max=image_sides.max() * 1e3)
    shorter, longer = np.sort(sizes(boxes), 1).T
    names = [item.name for sample in samples for item in sample.objects if not item.crowd]
    return ObjectStatistics(
        sizes=np.minimum(np.sqrt(shorter * longer), 2 * shorter),
        lengths=longer,
        center_distances=np.maximum(distances, shorter / 2),  # No scale separates concentric boxes.
        image_sides=image_sides[image_indices],
        class_ids=np.unique(names, return_inverse=True)[1],
    )


def choose_input(
    samples: Sequence[BoxSample], tile: int | None, limits: InputLimits, inherited_side: int | None = None
) -> InputChoice:
    """Return the standard input, or a larger or tiled one if the objects are too small or too dense for it.

    A `tile` is kept. `inherited_side`, the input side of a trained model, replaces the standard side.
    """
    objects = measure_objects(samples)
    side = inherited_side or compute_standard_side(samples, objects, tile, limits)
    required_side = _compute_required_side(objects, objects.get_view_sides(tile), limits)
    if required_side <= side * (INHERITED_SIDE_TOLERANCE if inherited_side else SIDE_TOLERANCE):
        return InputChoice(side, tile)
    max_side = min(MAX_INPUT_SIDE, math.sqrt(limits.max_pixel_count * _compute_aspect_ratio(samples, tile)))
    if tile or (required_side <= SIDE_TOLERANCE * max_side and not _has_constant_resolution(objects)):
        return InputChoice(max(side, _round_side(min(required_side, max_side))), tile)
    return _choose_tiles(samples, objects, limits)


def compute_standard_side(
    samples: Sequence[BoxSample], objects: ObjectStatistics, tile: int | None, limits: InputLimits
) -> int:
    """Return the smallest input side, up to the standard maximum, at which 95% of the objects have the preferred size.

    Where most objects would exceed PREFERRED_MAX_LENGTH at that side, 75% of them suffice.
    """
    view_sides = objects.get_view_sides(tile)
    side_for_95_percent, side_for_75_percent = (
        limits.object_scale * PREFERRED_OBJECT_SIZE / np.quantile(objects.sizes / view_sides, [0.05, 0.25])
    )
    side_for_length = PREFERRED_MAX_LENGTH / np.median(objects.lengths / view_sides)
    source_sides = [tile or max(sample.size) for sample in samples]
    side = min(
        side_for_95_percent,
        max(side_for_75_percent, side_for_length),
        1.25 * np.median(source_sides) if limits.uses_windows else max(source_sides),
        STANDARD_MAX_SIDE * math.sqrt(max(1, _compute_aspect_ratio(samples, tile) / 2)),
        MAX_INPUT_SIDE,
    )
    return max(limits.min_side, _round_side(float(side)))


def _compute_required_side(objects: ObjectStatistics, view_sides: np.ndarray, limits: InputLimits) -> float:
    """Return the input side at which the objects are large enough and their centers fall into distinct cells."""
    relative_sizes = objects.sizes / view_sides
    frequent_class_ids = np.flatnonzero(np.bincount(objects.class_ids) >= MIN_CLASS_OBJECT_COUNT)
    class_medians = [np.median(relative_sizes[objects.class_ids == class_id]) for class_id in frequent_class_ids]
    side_for_size = MIN_OBJECT_SIZE / min([np.quantile(relative_sizes, 0.1), *class_medians])
    side_for_distance = MIN_CENTER_DISTANCE / np.quantile(objects.center_distances / view_sides, 0.05)
    side_for_length = MAX_OBJECT_LENGTH / np.quantile(objects.lengths / view_sides, 0.9)
    return min(
        limits.object_scale * max(side_for_size, side_for_distance),
        max(side_for_length, STANDARD_MAX_SIDE),
        limits.max_upscale * np.median(view_sides),
    )


def _has_constant_resolution(objects: ObjectStatistics) -> bool:
    """Return whether the images differ in field of view, so that resizing them to one size would spread the objects."""
    source_spread, resized_spread = np.log([objects.sizes, objects.sizes / objects.image_sides]).std(1)
    return bool(source_spread < resized_spread - MIN_SPREAD_REDUCTION)


def _choose_tiles(samples: Sequence[BoxSample], objects: ObjectStatistics, limits: InputLimits) -> InputChoice:
    """Return tiles at the required scale that are as large as possible without padding the median image."""
    reference_tile = int(np.median(objects.image_sides))
    scale = _compute_required_side(objects, objects.get_view_sides(reference_tile), limits) / reference_tile
    shorter_side = np.median([min(sample.size) for sample in samples])
    side = math.ceil(shorter_side * scale / SIDE_MULTIPLE) * SIDE_MULTIPLE
    side = min(max(side, MIN_TILE_INPUT_SIDE), limits.max_tile_input_side)
    return InputChoice(side, max(MIN_TILE, round(side / scale)))


def _compute_aspect_ratio(samples: Sequence[BoxSample], tile: int | None) -> float:
    shape = usual_shape(samples, tile)
    return max(shape) / min(shape)


def _round_side(side: float) -> int:
    return round(side / SIDE_MULTIPLE) * SIDE_MULTIPLE
