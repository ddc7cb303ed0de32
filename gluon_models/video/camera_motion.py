"""Estimating the translation of a video's background by sparse optical flow."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from gluon_models.utils.image import fitted_size, size_of

THUMBNAIL_SIZE = (256, 256)
GRID_SIDE = 7  # Cells along each side. Each cell contributes its strongest corner.
MIN_CORNER_RESPONSE = 2e-5  # Of cv2.cornerMinEigenVal; above that of sensor noise.
MIN_MOVING_FRACTION = 0.4  # Of the cells without detections, that must move together.
MAX_STATIC_FRACTION = 0.15  # Of the tracked corners, that may stay static meanwhile, as a timestamp overlay does.
MIN_CORNER_COUNT = 6
MAX_PATCH_ERROR = 12  # Mean absolute difference, in gray levels.
MIN_DISPLACEMENT = 0.6  # In thumbnail pixels.
ERROR_RATIO = 0.7  # A patch has moved, or has not, if that explains it with so much less error than the alternative.
# Each new keyframe adds to the drift, so one that has enough corners is kept for long.
MAX_KEYFRAME_SECONDS, MAX_PLAIN_KEYFRAME_SECONDS, MAX_KEYFRAME_SHIFT = 10.0, 1.0, 12.0
MAX_UNVERIFIED_SHIFT = 3.0  # Below it, the patches may be too alike to verify a displacement yet.
WINDOW_SIDE = 15


def create_thumbnail(image: np.ndarray) -> np.ndarray:
    """Return `image` at THUMBNAIL_SIZE or less. Averaging 2x2 samples costs the same at any resolution."""
    width, height = fitted_size(size_of(image), THUMBNAIL_SIZE)
    if width >= image.shape[1]:
        return image.copy()
    return cv2.resize(cv2.resize(image, (2 * width, 2 * height)), (width, height), interpolation=cv2.INTER_AREA)


class _Keyframe(NamedTuple):
    gray: np.ndarray
    corners: np.ndarray
    min_count: float  # Of corners that must move together.
    expiry_seconds: float


class CameraMotionEstimator:
    """Measures displacements from a keyframe, so that a slow pan is not lost below MIN_DISPLACEMENT."""

    def __init__(self) -> None:
        self._keyframe: _Keyframe | None = None
        self._is_moving = False
        self._displacement = np.zeros(2)  # Of the previous frame from the keyframe.

    def estimate_shift(self, thumbnail: np.ndarray, boxes: np.ndarray, seconds: float) -> np.ndarray:
        """Return the background's translation since the previous frame. It is zero without a clear consensus.

        `boxes` are the foreground to ignore. They and the result are in normalized coordinates.
        """
        gray = cv2.GaussianBlur(cv2.cvtColor(thumbnail, cv2.COLOR_BGR2GRAY), (5, 5), 0)
        keyframe, shift = self._keyframe, np.zeros(2)
        if keyframe and keyframe.gray.shape == gray.shape:
            displacement = _measure_displacement(keyframe, gray, self._displacement, self._is_moving)
            self._is_moving = (
                displacement is not None and math.dist(displacement, self._displacement) > MIN_DISPLACEMENT
            )
            if displacement is not None:
                shift, self._displacement = displacement - self._displacement, displacement
                if seconds < keyframe.expiry_seconds and np.hypot(*displacement) < MAX_KEYFRAME_SHIFT:
                    return shift / size_of(gray)
        self._keyframe, self._displacement = _create_keyframe(gray, boxes, seconds), np.zeros(2)
        return shift / size_of(gray)


def _create_keyframe(gray: np.ndarray, boxes: np.ndarray, seconds: float) -> _Keyframe:
    margin = WINDOW_SIDE // 2
    is_background = np.zeros(gray.shape, bool)
    is_background[margin:-margin, margin:-margin] = True
    padded_boxes = boxes * (size_of(gray) * 2) + (-margin, -margin, margin, margin)
    for x0, y0, x1, y1 in padded_boxes.clip(0).astype(int).tolist():
        is_background[y0:y1, x0:x1] = False
    response = np.where(is_background, cv2.cornerMinEigenVal(gray, 7), -1)
    cell_height, cell_width = (max(side // GRID_SIDE, 1) for side in gray.shape)
    corners, cell_count = [], 0
    for top in range(0, gray.shape[0] - cell_height + 1, cell_height):
        for left in range(0, gray.shape[1] - cell_width + 1, cell_width):
            _, strength, _, (x, y) = cv2.minMaxLoc(response[top : top + cell_height, left : left + cell_width])
            cell_count += strength > -1
            if strength >= MIN_CORNER_RESPONSE:
                corners.append((left + x, top + y))
    min_count = max(MIN_MOVING_FRACTION * cell_count, MIN_CORNER_COUNT)
    lifetime = MAX_KEYFRAME_SECONDS if len(corners) >= min_count else MAX_PLAIN_KEYFRAME_SECONDS
    return _Keyframe(gray, np.array(corners, np.float32), min_count, seconds + lifetime)


def _measure_displacement(
    keyframe: _Keyframe, gray: np.ndarray, initial: np.ndarray, is_moving: bool
) -> np.ndarray | None:
    """Return the displacement of `gray` from `keyframe` in pixels, or None if the corners do not agree on one.

    A motion that `is_moving` already needs less agreement, so that a marginal one is not reported intermittently.
    """
    hysteresis = 2 if is_moving else 1
    min_count = keyframe.min_count / hysteresis
    if len(keyframe.corners) < min_count:
        return np.zeros(2)
    points, status, errors = cv2.calcOpticalFlowPyrLK(
        keyframe.gray,
        gray,
        keyframe.corners,
        keyframe.corners + initial.astype(np.float32),
        winSize=(WINDOW_SIDE, WINDOW_SIDE),
        maxLevel=3,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        minEigThreshold=1e-6,
    )
    displacements = (points - keyframe.corners)[(status & (errors < MAX_PATCH_ERROR)).ravel() > 0]
    if len(displacements) < min_count:
        return None
    median = np.median(displacements, 0).astype(float)
    length = np.hypot(*median)
    if length < MIN_DISPLACEMENT:
        return np.zeros(2)
    # Optical flow may drag the corners of a plain background along with a large object, so their patches must agree.
    moved, static = (_compare_patches(keyframe, gray, shift) for shift in (median, np.zeros(2)))
    moving_count, static_count = (moved < ERROR_RATIO * static).sum(), (static < ERROR_RATIO * moved).sum()
    if moving_count >= min_count and static_count <= hysteresis * MAX_STATIC_FRACTION * (moving_count + static_count):
        return median
    return initial if length < MAX_UNVERIFIED_SHIFT else None


def _compare_patches(keyframe: _Keyframe, gray: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Return the error of each corner's patch at `shift`. A standard deviation ignores changes of exposure."""
    size = (WINDOW_SIDE, WINDOW_SIDE)
    differences = [
        cv2.getRectSubPix(gray, size, (x + shift[0], y + shift[1]), patchType=cv2.CV_32F)
        - cv2.getRectSubPix(keyframe.gray, size, (x, y))
        for x, y in keyframe.corners.tolist()
    ]
    return np.std(differences, (1, 2))
