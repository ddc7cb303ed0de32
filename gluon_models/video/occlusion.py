"""The history of a track, which predicts where its object is during an occlusion."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from gluon_models.utils.geometry import centres, sizes
from gluon_models.utils.image import Size, size_of
from gluon_models.video.tracks import Observation, shift_box

HISTORY_LENGTH, HISTORY_INTERVAL_SECONDS = 24, 0.25
EDGE_TOLERANCE = 0.15  # In box sizes: an edge that moves less has not moved.
TRUNCATED_RATIO = 0.8  # Of the full width, height or area, below which a box shows only a part of its object.
MIN_STATIONARY_SECONDS = 0.5
MAX_REST_SPEED = 0.1  # In box sizes a second.
FIT_SECONDS, FIT_DISTANCE = 2.0, 2.0  # The velocity is fitted over this time, or this many box sizes if that is less.
MAX_OCCLUSION_DISTANCE = 6.0  # In box sizes.
MIN_COLOR_CHANGE, MIN_CHANGED_FRACTION = 12, 0.25  # For a box's surroundings to count as covered.
PATCH_SIDE = 16  # A box's surroundings are resampled to this size, with the box as the central half.


class Trajectory(NamedTuple):
    """Constant-velocity motion from an object's last unoccluded box."""

    seconds: float
    box: Sequence[float]
    velocity: tuple[float, float]

    def predict_box(self, seconds: float) -> list[float]:
        duration = seconds - self.seconds
        return shift_box(self.box, self.velocity[0] * duration, self.velocity[1] * duration)

    def measure_distance(self, seconds: float) -> float:
        """Return the distance traveled by `seconds`, in box sizes."""
        x0, y0, x1, y1 = self.box
        speed = math.hypot(self.velocity[0] / (x1 - x0 or 1e-6), self.velocity[1] / (y1 - y0 or 1e-6))
        return speed * (seconds - self.seconds)

    def is_at_rest(self) -> bool:
        return self.measure_distance(self.seconds + 1) < MAX_REST_SPEED

    def measure_error(self, observation: Observation) -> float:
        """Return how far `observation` protrudes from the predicted box. Values up to 1 are consistent with it."""
        box, predicted = observation.box, self.predict_box(observation.seconds)
        errors, ratios, distance = [], [], math.dist(predicted[:2], self.box[:2])
        for low, high in ((0, 2), (1, 3)):
            size, travel = predicted[high] - predicted[low], abs(predicted[low] - self.box[low])
            protrusion = max(predicted[low] - box[low], box[high] - predicted[high], 0)
            errors.append(protrusion / (0.25 * size + 0.2 * travel + 0.03 * distance))
            ratios.append((box[high] - box[low]) / size)
        return math.hypot(*errors) if 0.6 <= max(ratios) <= 1.4 else math.inf


class History:
    """Samples of a track's boxes, without those that an occluder has truncated.

    A box that slides behind an occluder shrinks, and its center slows down. A Kalman filter follows both errors.
    """

    def __init__(self, observation: Observation, thumbnail: np.ndarray | None) -> None:
        self._samples = deque([(observation, thumbnail)], HISTORY_LENGTH)
        self._reference = observation  # The last box that was not within the one before.
        self._trajectory: Trajectory | None = None
        self._background: np.ndarray | None = None
        self.is_truncated = False

    def add(self, observation: Observation, thumbnail: np.ndarray | None, is_weak: bool = False) -> Observation:
        """Record `observation`, and return it with the full box if it shows a part of a stationary object."""
        if is_weak and self.is_truncated:  # The last faint box at an occluder's edge has any shape.
            return self._complete_box(observation)
        x0, y0, x1, y1 = observation.box
        left, top, right, bottom = self._reference.box
        width, height = right - left + 1e-6, bottom - top + 1e-6
        width_ratio, height_ratio = (x1 - x0) / width, (y1 - y0) / height
        margin_x, margin_y = EDGE_TOLERANCE * width, EDGE_TOLERANCE * height
        was_truncated, self.is_truncated = self.is_truncated, False
        if left - x0 > margin_x or x1 - right > margin_x or top - y0 > margin_y or y1 - bottom > margin_y:
            self._reference = observation
        elif width_ratio < TRUNCATED_RATIO or height_ratio < TRUNCATED_RATIO:
            # A receding object keeps its aspect ratio. So may the last visible part of a round one, at its edge.
            is_distorted = min(width_ratio, height_ratio) < TRUNCATED_RATIO * max(width_ratio, height_ratio)
            is_at_edge = min(x0 - left, right - x1) < margin_x or min(y0 - top, bottom - y1) < margin_y
            if is_distorted or (was_truncated and is_at_edge):
                self.is_truncated = True
                return self._complete_box(observation)
            if max(width_ratio, height_ratio) >= TRUNCATED_RATIO:
                return observation
            self._reference = observation
        elif (
            observation.seconds - self._samples[-1][0].seconds < HISTORY_INTERVAL_SECONDS
            or width_ratio * height_ratio < 0.85
        ):
            return observation
        self._samples.append((observation, thumbnail))
        self._trajectory = self._background = None
        return observation

    def _complete_box(self, observation: Observation) -> Observation:
        return replace(observation, box=self._reference.box) if self.is_stationary() else observation

    def is_partial(self, box: Sequence[float]) -> bool:
        """Return whether `box` is much smaller than the object's recent boxes."""
        return _compute_area(box) < TRUNCATED_RATIO * _compute_area(self.fit_trajectory().box)

    def fit_trajectory(self) -> Trajectory:
        if self._trajectory is None:
            samples = [sample for sample, _ in self._samples]
            areas = [_compute_area(sample.box) for sample in samples]
            min_area = TRUNCATED_RATIO * sorted(areas[-12:])[-3:][0]
            full_samples = [sample for sample, area in zip(samples, areas, strict=True) if area >= min_area]
            self._trajectory = _fit_trajectory(full_samples or samples)
        return self._trajectory

    def is_stationary(self) -> bool:
        return self._samples[-1][0].seconds - self._reference.seconds >= MIN_STATIONARY_SECONDS

    def is_covered(self, thumbnail: np.ndarray, camera_offset: Sequence[float], frame_size: Size) -> bool:
        """Return whether the surroundings of a stationary object look different from when it was visible.

        An occluder changes them. Removing the object changes only the box itself.
        """
        box = self._reference.box
        if self._background is None:
            patches = [
                _crop_surroundings(image, shift_box(box, *sample.camera_offset), frame_size)
                for sample, image in self._samples
                if image is not None and sample.seconds >= self._reference.seconds
            ]
            if not patches:
                return False
            self._background = np.median(patches, 0)
        change = _crop_surroundings(thumbnail, shift_box(box, *camera_offset), frame_size) - self._background
        is_changed = abs(change).max(-1) > MIN_COLOR_CHANGE
        inner = is_changed[PATCH_SIDE // 4 : -PATCH_SIDE // 4, PATCH_SIDE // 4 : -PATCH_SIDE // 4]
        return is_changed.sum() - inner.sum() >= MIN_CHANGED_FRACTION * (is_changed.size - inner.size)

    def restore_background_motion(self, camera_offset: Sequence[float]) -> None:
        """Undo the compensation of all samples, as if the camera had always been at `camera_offset`."""
        x, y = camera_offset
        samples = [
            (Observation(sample.seconds, shift_box(sample.get_frame_box(), -x, -y), camera_offset), image)
            for sample, image in self._samples
        ]
        self._samples, self._reference = deque(samples, HISTORY_LENGTH), samples[-1][0]
        self._trajectory = self._background = None


def _compute_area(box: Sequence[float]) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _fit_trajectory(samples: Sequence[Observation]) -> Trajectory:
    """Fit a velocity to the recent `samples` by least squares. There are too few of them to gain from NumPy."""
    seconds, (left, top, right, bottom) = samples[-1].seconds, samples[-1].box
    width, height = max(right - left, 1e-6), max(bottom - top, 1e-6)
    count = time_sum = square_sum = x_sum = y_sum = time_x_sum = time_y_sum = 0.0
    for sample in reversed(samples):
        x0, y0, x1, y1 = sample.box
        time, x, y = sample.seconds - seconds, (x0 + x1 - (left + right)) / 2, (y0 + y1 - (top + bottom)) / 2
        if count < 2 or (time >= -FIT_SECONDS and abs(x) <= FIT_DISTANCE * width and abs(y) <= FIT_DISTANCE * height):
            count, time_sum, square_sum = count + 1, time_sum + time, square_sum + time * time
            x_sum, y_sum, time_x_sum, time_y_sum = x_sum + x, y_sum + y, time_x_sum + time * x, time_y_sum + time * y
    mean_time = time_sum / count
    variation = square_sum - mean_time * time_sum + 1e-9
    velocity = (time_x_sum - mean_time * x_sum) / variation, (time_y_sum - mean_time * y_sum) / variation
    return Trajectory(seconds, [left, top, left + width, top + height], velocity)


def _crop_surroundings(thumbnail: np.ndarray, box: Sequence[float], frame_size: Size) -> np.ndarray:
    scaled = np.multiply(box, np.tile(np.divide(size_of(thumbnail), frame_size), 2))
    patch_size = (2 * sizes(scaled)).clip(4, 2 * max(thumbnail.shape)).astype(int).tolist()
    patch = cv2.getRectSubPix(thumbnail, patch_size, centres(scaled).tolist())
    return cv2.resize(patch, (PATCH_SIDE, PATCH_SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
