"""The tracker's coordinate system: pixels of the video's first frame, with the camera's motion removed."""

import math

import numpy as np

from gluon_models.utils.geometry import centres, sizes
from gluon_models.utils.image import Size, size_of
from gluon_models.video.association import find_neighbors
from gluon_models.video.camera_motion import CameraMotionEstimator, create_thumbnail

MAX_RESIDUAL = 0.5  # In box sizes, of one track in the comparison of two camera shifts.
REJECTION_MARGIN = 0.15  # The mean residual by which the tracks must contradict a measured shift.
CONVEYOR_DISTANCE = 1.0  # In frame sizes. A background that travels farther is a conveyor, and the camera is fixed.
HOME_SECONDS = 600.0  # The time constant with which a displaced view becomes the camera's usual one.
MAX_PAUSE_SECONDS = 0.5  # Of a background that advances steadily.


class Viewport:
    def __init__(self) -> None:
        self.size: Size = (0, 0)
        self.offset = (0.0, 0.0)  # The background's translation since the first frame.
        self.displacement = np.zeros(2)  # Its translation from the usual view, which forgets drift and old pans.
        self.velocity = np.zeros(2)  # Of the background, in pixels a second.
        self.view = [np.inf, np.inf, -np.inf, -np.inf]  # The frame's x0, y0, x1, y1.
        self.thumbnail: np.ndarray | None = None
        self.is_conveyor = False
        self.is_steady = True  # The background has advanced since the first frame, without a pause or a reversal.
        self._max_distance = self._pause_seconds = 0.0
        self._estimator = CameraMotionEstimator()

    def extend(self, boxes: np.ndarray) -> None:
        """Grow the view to contain `boxes`, for a frame without an image."""
        left, top, right, bottom = self.view
        for x0, y0, x1, y1 in boxes.tolist():
            if x0 < left or y0 < top or x1 > right or y1 > bottom:
                left, top, right, bottom = min(left, x0), min(top, y0), max(right, x1), max(bottom, y1)
        self.view = [left, top, right, bottom]

    def stabilize(
        self,
        image: np.ndarray,
        boxes: np.ndarray,
        confident: list[int],
        predicted_centers: np.ndarray,
        seconds: float,
        step: float,
    ) -> np.ndarray:
        """Take the next frame, and return its `boxes` in stabilized coordinates.

        Args:
            confident: The indices of the boxes that are certainly foreground.
            predicted_centers: Where the tracks that were visible in the previous frame are expected.
            step: The time since the previous frame.
        """
        self.size, self.thumbnail = size_of(image), create_thumbnail(image)
        if not self.is_conveyor:
            shift = (
                self._estimator.estimate_shift(self.thumbnail, boxes[confident] / (self.size * 2), seconds) * self.size
            )
            self._move(shift, boxes[confident] - self.offset * 2, predicted_centers, step)
        x, y = self.offset
        self.view = [-x, -y, self.size[0] - x, self.size[1] - y]
        return boxes - self.offset * 2

    def _move(self, shift: np.ndarray, boxes: np.ndarray, predicted_centers: np.ndarray, step: float) -> None:
        """Apply `shift`, unless the tracks show that the background has kept its previous velocity."""
        previous_shift = self.velocity * step
        if len(boxes) and len(predicted_centers) and (shift != previous_shift).any():
            residuals = [_measure_residual(predicted_centers + option, boxes) for option in (shift, previous_shift)]
            if residuals[0] > residuals[1] + REJECTION_MARGIN:
                shift = previous_shift
        self.offset = (self.offset[0] + float(shift[0]), self.offset[1] + float(shift[1]))
        self.velocity = shift / step if step else self.velocity
        distance = math.hypot(*self.offset)
        self._pause_seconds = 0 if distance > self._max_distance else self._pause_seconds + step
        self._max_distance = max(self._max_distance, distance)
        self.is_steady &= self._pause_seconds <= MAX_PAUSE_SECONDS and distance >= 0.9 * self._max_distance
        self.displacement = self.displacement * math.exp(-step / HOME_SECONDS) + shift
        self.is_conveyor = bool((abs(self.displacement) > CONVEYOR_DISTANCE * np.array(self.size)).any())


def _measure_residual(points: np.ndarray, boxes: np.ndarray) -> float:
    """Return the mean distance from each of `points` to the nearest center of `boxes`, in box sizes."""
    nearby = boxes[find_neighbors(points, centres(boxes))]
    distances = np.linalg.norm((centres(nearby) - points[:, None]) / sizes(nearby).clip(1e-6), axis=-1)
    return float(distances.min(1).clip(0, MAX_RESIDUAL).mean())
