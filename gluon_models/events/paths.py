"""The paths of tracks, as line and zone rules read them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gluon_models.events.rule import Scene
from gluon_models.utils.image import Size
from gluon_models.video.flow import BORDER_MARGIN
from gluon_models.video.tracks import Observation, Track, shift_box

HEADING_DISTANCE = 0.5  # In box sizes. Over less, the direction of motion is mostly jitter.
UNDETECTED_STEPS = 2  # Frames for which an object at the border may be too truncated to track.


class Positions(NamedTuple):
    """A frame's new positions. A track has several in the frame of its confirmation."""

    tracks: list[Track]
    times: list[float]
    boxes: np.ndarray


class PathReader:
    """With `compensate_camera`, each track's positions are in the coordinates of its first frame."""

    def __init__(self, compensate_camera: bool) -> None:
        self._compensate_camera = compensate_camera
        self._first_offsets: dict[Track, Sequence[float]] = {}
        self.start_seconds = math.inf  # Of the first frame. Earlier positions are not read.

    def read_positions(self, scene: Scene) -> Positions:
        self.start_seconds = min(self.start_seconds, scene.seconds)
        for track in scene.ended(self._first_offsets):
            del self._first_offsets[track]
        tracks, times, boxes = [], [], []
        for track in scene.tracks:
            if track.seen < scene.seconds:
                continue
            path = track.path or [Observation(track.seen, track.box.tolist())]
            if not track.path and track not in self._first_offsets:
                path.insert(0, Observation(track.born, track.origin.tolist()))
            for observation in path:
                if observation.seconds >= self.start_seconds:
                    first_offset = self._first_offsets.setdefault(track, observation.camera_offset)
                    offset = first_offset if self._compensate_camera else observation.camera_offset
                    tracks.append(track)
                    times.append(observation.seconds)
                    boxes.append(shift_box(observation.box, *offset))
        return Positions(tracks, times, np.reshape(boxes, (-1, 4)))


class PathEnds:
    """Extrapolates a path to the frame's border, where its object entered or left without being detected."""

    def __init__(self, box: Sequence[float], seconds: float) -> None:
        self.first_box = self.last_box = self._anchor_box = box
        self._last_seconds = self._anchor_seconds = seconds
        self._step_seconds = 0.0
        self._heading: tuple[float, float, float] | None = None  # The last x and y displacement, and its duration.

    def add(self, box: Sequence[float], seconds: float, step_seconds: float) -> bool:
        """Extend the path, and return whether its direction has just become known."""
        self.last_box, self._last_seconds, self._step_seconds = box, seconds, step_seconds
        x0, y0, x1, y1 = box
        left, top, right, bottom = self._anchor_box
        x, y = (x0 + x1 - left - right) / 2, (y0 + y1 - top - bottom) / 2
        if abs(x) <= HEADING_DISTANCE * (x1 - x0) and abs(y) <= HEADING_DISTANCE * (y1 - y0):
            return False
        is_first = self._heading is None
        self._heading = x, y, max(seconds - self._anchor_seconds, 1e-6)
        self._anchor_box, self._anchor_seconds = box, seconds
        return is_first

    def extrapolate_entry(self, frame_size: Size) -> np.ndarray | None:
        """Return the first box moved back until its center is outside the frame, or None if it began in the open."""
        return self._extrapolate(self.first_box, -1, frame_size)

    def extrapolate_exit(self, frame_size: Size) -> np.ndarray | None:
        """Return the last box moved on until its center is outside the frame, or None if it stopped or vanished."""
        has_stopped = self._heading and self._last_seconds - self._anchor_seconds > 3 * self._heading[2]
        return None if has_stopped else self._extrapolate(self.last_box, 1, frame_size)

    def _extrapolate(self, box: Sequence[float], sign: int, frame_size: Size) -> np.ndarray | None:
        if self._heading is None:
            return None
        velocity = sign * np.array(self._heading[:2]) / self._heading[2]
        center, size = np.add(box[:2], box[2:]) / 2, np.subtract(box[2:], box[:2])
        distances = np.where(velocity > 0, frame_size - center, center).clip(0) + 1
        axis = (durations := distances / (abs(velocity) + 1e-9)).argmin()
        gap = distances[axis] - 1 - (0.5 + BORDER_MARGIN) * size[axis]
        if gap > UNDETECTED_STEPS * self._step_seconds * abs(velocity[axis]):
            return None
        return box + np.tile(velocity * durations[axis], 2)
