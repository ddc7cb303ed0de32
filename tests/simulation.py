"""Seeded belts and roads with a simulated detector. The true counts follow from the objects' paths."""

from dataclasses import dataclass
from types import SimpleNamespace

import cv2
import numpy as np

import gluon_models as gm
from gluon_models.tasks.detection import Detector
from gluon_models.video.sources import Frame

FRAME_SIDE = 256
CLASSES = ("car", "truck")
MIN_VISIBLE_FRACTION = 0.4


@dataclass(frozen=True)
class Lane:
    position: float  # Across the direction of travel, in pixels.
    speed: float  # In pixels a second; negative to the left.
    offsets: np.ndarray  # Each object's distance before the frame's border at time 0.
    length: float

    def get_centers(self, seconds):
        traveled = abs(self.speed) * seconds - self.offsets
        return traveled if self.speed > 0 else FRAME_SIDE - traveled

    def get_duration(self):
        return (self.offsets.max() + FRAME_SIDE + self.length) / abs(self.speed)


@dataclass(frozen=True)
class Scenario:
    lanes: list[Lane]
    fps: float
    line_position: float = 0.5
    post: tuple[float, float] | None = None  # The range that an occluder covers, along the direction of travel.
    is_vertical: bool = False
    miss_probability: float = 0.0
    class_flip_probability: float = 0.0

    def get_line(self):
        position = self.line_position
        return (0, position, 1, position) if self.is_vertical else (position, 0, position, 1)

    def count_crossings(self):
        names = ("up", "down") if self.is_vertical else ("left", "right")
        return {
            name: sum(len(lane.offsets) for lane in self.lanes if (lane.speed > 0) == is_positive)
            for name, is_positive in zip(names, (False, True), strict=True)
        }

    def detect_objects(self, seconds, rng):
        """Return a box for each visible part that is large enough, as a detector does."""
        spans = [(0, self.post[0]), (self.post[1], FRAME_SIDE)] if self.post else [(0, FRAME_SIDE)]
        boxes = []
        for lane in self.lanes:
            half = lane.length / 2
            for center in lane.get_centers(seconds).tolist():
                for low, high in spans:
                    start, end = max(center - half, low), min(center + half, high)
                    if end - start >= MIN_VISIBLE_FRACTION * lane.length and rng.random() >= self.miss_probability:
                        box = (start, lane.position - 10, end, lane.position + 10)
                        boxes.append(box + rng.normal(0, 0.02, 4) * (lane.length, 20, lane.length, 20))
        boxes = np.reshape(boxes, (-1, 4)).clip(0, FRAME_SIDE)
        class_ids = rng.random(len(boxes)) < self.class_flip_probability
        boxes = boxes[:, [1, 0, 3, 2]] if self.is_vertical else boxes
        return gm.Detections(boxes, rng.uniform(0.7, 1, len(boxes)), class_ids, CLASSES)

    def generate_frames(self, rng):
        image = np.zeros((FRAME_SIDE, FRAME_SIDE, 3), np.uint8)
        for seconds in np.arange(0, max(lane.get_duration() for lane in self.lanes) + 0.5, 1 / self.fps).tolist():
            yield seconds, image, self.detect_objects(seconds, rng)


def create_scenario(rng, is_road):
    """A belt has lanes of one speed, evenly spaced or not. A road has a lane in each direction, at different speeds."""
    fps, length = rng.choice([5, 10, 25, 60]), rng.uniform(20, 32)
    step = length * np.exp(rng.uniform(np.log(0.1), np.log(1.5)))  # In pixels a frame.
    direction, spacing = rng.choice([-1, 1]), rng.uniform(1.3, 4)
    irregularity = 0.8 if is_road else rng.choice([0, 0.8])
    lanes = []
    for index in range(2 if is_road else rng.integers(1, 4)):
        gaps = length * spacing * (1 + irregularity * rng.random(8))
        speed = direction * step * fps * ((-1) ** index * rng.uniform(0.7, 1) if is_road else 1)
        lanes.append(Lane(60 + 45 * index, speed, np.cumsum(gaps), length))
    post_width = rng.choice([0, 0, 0.2, 0.7, 1.5]) * length
    return Scenario(
        lanes,
        fps,
        line_position=rng.choice([0.5, 0.5, 0.3, 0.02, 0.98]),
        post=(128 - post_width / 2, 128 + post_width / 2) if post_width else None,
        is_vertical=rng.random() < 0.5,
        miss_probability=rng.choice([0, 0.02]),
        class_flip_probability=0.3 if is_road else 0,
    )


def create_texture(rng, width, height):
    return cv2.resize(rng.integers(60, 120, (height // 8, width // 8, 3), np.uint8), (width, height))


class ReplayDetector(Detector):
    def __init__(self, results):
        self.spec = SimpleNamespace(task="detection", threshold=0.5, value_range=None, shared_boxes=())
        self.classes, self._results = CLASSES, iter(results)

    def _predict(self, image, threshold):
        return next(self._results)


def watch_frames(monkeypatch, frames, **options):
    """Return the events of `frames`, which are (seconds, image, detections)."""
    frames = list(frames)
    feed = [Frame(None, image, number, seconds) for number, (seconds, image, _) in enumerate(frames)]
    monkeypatch.setattr("gluon_models.watching.play", lambda *_: feed)
    monkeypatch.setattr("gluon_models.watching.without_repeats", iter)
    return list(gm.watch(ReplayDetector(detections for _, _, detections in frames), "0", **options))
