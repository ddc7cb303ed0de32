"""Post-processing of many boxes equals the all-pairs computation, and has no limit on the object count."""

import tracemalloc

import numpy as np
import pytest

from gluon_models.results import Detections
from gluon_models.runs.spec import ModelSpec
from gluon_models.tasks.detection.detector import Detector
from gluon_models.tasks.detection.spatial_join import find_intersecting_pairs
from gluon_models.tasks.detection.suppression import one_class_a_box, suppress
from gluon_models.utils.geometry import SAME_BOX, intersections, iou


def create_detections(count, seed):
    """Return clusters of similar boxes in three classes, with sides from 2 to 400 and some negative coordinates."""
    rng = np.random.default_rng(seed)
    centers, half_sizes = rng.uniform(0, 600, (count // 6, 2)), np.exp(rng.uniform(0, 5.3, (count // 6, 2)))
    cluster_ids = rng.integers(count // 6, size=count)
    boxes = np.hstack([centers - half_sizes, centers + half_sizes])[cluster_ids]
    boxes += rng.uniform(-0.3, 0.3, (count, 4)) * np.tile(half_sizes[cluster_ids], 2)
    return Detections(boxes, np.linspace(1, 0.1, count), rng.integers(3, size=count), ("a", "b", "c"))


def select_sequentially(is_duplicate):
    kept = []
    for index, row in enumerate(is_duplicate):
        if not row[kept].any():
            kept.append(index)
    return kept


def test_spatial_join_returns_each_intersecting_pair_once():
    a, b = create_detections(300, 0), create_detections(400, 1)
    a.boxes[:3] = [[5, 5, 5, 9], [np.nan] * 4, [-1e4, -1e4, 1e4, 1e4]]
    pairs = find_intersecting_pairs(a.boxes, b.boxes, a.class_ids, b.class_ids)
    expected = np.argwhere((intersections(a.boxes, b.boxes) > 0) & (a.class_ids[:, None] == b.class_ids))
    assert sorted(np.transpose(pairs).tolist()) == expected.tolist()
    assert np.size(find_intersecting_pairs(a.boxes[:0], b.boxes)) == 0


@pytest.mark.parametrize("iou_threshold", [0.1, 0.5, 0.7])
def test_nms_equals_one_sequential_pass(iou_threshold):
    detections = create_detections(2500, 2)
    is_same_class = detections.class_ids[:, None] == detections.class_ids
    expected = select_sequentially((iou(detections.boxes, detections.boxes) > iou_threshold) & is_same_class)
    assert suppress(detections, iou_threshold).scores.tolist() == detections.scores[expected].tolist()


def test_cross_class_suppression_equals_one_sequential_pass():
    detections = create_detections(1200, 3)
    is_exclusive = (detections.class_ids[:, None] == 2) != (detections.class_ids == 2)
    expected = select_sequentially((iou(detections.boxes, detections.boxes) > SAME_BOX) & is_exclusive)
    assert len(expected) < 1150
    assert one_class_a_box(detections, [["a", "b"]]).scores.tolist() == detections.scores[expected].tolist()


class GridBackend:
    """Has an object in each 2x2 block of stride-8 cells. Every cell scores every class, and class 1 highest."""

    def __init__(self, side, class_count):
        self.spec = ModelSpec("", "detection", tuple(map(str, range(class_count))), (side, side))

    def __call__(self, image):
        top_left = np.indices(np.array(image.shape[:2]) // 8).reshape(2, -1) // 2 * 16
        scores = np.random.default_rng(0).uniform(0.02, 0.5, (len(self.spec.classes), top_left.shape[1]))
        scores[1] += 0.5
        return {"scores": scores.astype("f"), "boxes": np.vstack([top_left, top_left + 16]).astype("f")}


@pytest.mark.parametrize(("side", "class_count"), [(1280, 2), (640, 80)])
def test_every_object_is_returned_within_linear_memory(side, class_count):
    model, image = Detector(GridBackend(side, class_count)), np.zeros((side, side, 3), np.uint8)
    tracemalloc.start()
    detections = model.predict(image, 0.01)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(np.unique(detections.boxes, axis=0)) == len(detections) == (side // 16) ** 2
    assert set(detections.labels) == {"1"} and peak_bytes < 100e6
