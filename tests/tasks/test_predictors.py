from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from helpers import detections, python
from PIL import Image

import gluon_models as gm
from gluon_models.data.lanes.fit import best_perspective, fit_errors
from gluon_models.runs.spec import ModelSpec
from gluon_models.tasks.detection import tiles
from gluon_models.tasks.detection.detector import Detector
from gluon_models.tasks.lanes.strands import cluster
from gluon_models.utils.image import read_image, resize


def test_any_kind_and_size_of_image_gives_source_pixels(pill_run, pills):
    model, path = gm.load(pill_run), pills / "test/DataImage/000.jpg"
    image = read_image(path)
    expected, *others = model.predict([image, path, str(path), Image.open(path)])
    assert len(expected) and all(np.array_equal(other.boxes, expected.boxes) for other in others)
    assert model.predict(image.repeat(4, 0).repeat(4, 1)).boxes == pytest.approx(4 * expected.boxes, abs=1e-3)
    assert model.predict(resize(image, (1, 1))).boxes.shape[1] == 4
    assert len(expected[:1]) == 1 and len(expected[expected.scores > 1]) == 0


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime", "mxnet"])
def test_threads_share_one_model(pill_run, pills, backend):
    model, paths = gm.load(pill_run, backend), sorted((pills / "test/DataImage").iterdir()) * 4
    with ThreadPoolExecutor(6) as pool:
        threaded = [result.to_dict() for result in pool.map(model.predict, paths)]
    assert threaded == [result.to_dict() for result in model.predict(paths)]


def test_memory_stays_flat_and_small(pill_run):
    code = """
import sys, numpy as np, gluon_models as gm
model, rng = gm.load(sys.argv[1]), np.random.default_rng(0)
for count in (1000, 9000):
    for _ in range(count):
        model.predict(np.zeros((*rng.integers(8, 400, 2), 3), np.uint8))
    print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
    early, late = (int(kilobytes) / 1024 for kilobytes in python(code, pill_run.path).stdout.split())
    assert late < min(early + 5, 400)


def test_tiles_cover_the_image_and_pieces_are_joined():
    assert tiles.windows((250, 80), 100) == [(0, 0, 100, 80), (75, 0, 175, 80), (150, 0, 250, 80)]
    whole = detections([("a", 0.9, 90, 0, 110, 10)], "a")
    cut = detections([("a", 0.95, 90, 0, 100, 10), ("a", 0.8, 40, 30, 100, 60), ("a", 0.7, 75, 31, 150, 60)], "a")
    assert tiles.mend_cut_boxes(whole, cut).boxes.tolist() == [[40, 30, 150, 60]]


def test_low_score_boxes_do_not_change_an_object_at_a_seam():
    whole = detections([("a", 0.02, 50, 35, 60, 45)], "a")
    cut = detections([("a", 0.8, 40, 30, 100, 60), ("a", 0.7, 75, 30, 150, 60), ("a", 0.02, 90, 50, 100, 99)], "a")
    merged = tiles.mend_cut_boxes(whole, cut)
    assert merged[merged.scores > 0.5].boxes.tolist() == [[40, 30, 150, 60]]


class BlobFinder:
    """A faultless detector's back end, so that any double or miss is the tiling's."""

    spec = ModelSpec("", "detection", ("blob",), (128, 128), tile=128)

    def __call__(self, image):
        x, y, width, height, _ = cv2.connectedComponentsWithStats(np.uint8(image[..., 0] > 200))[2][1:].T
        return {"scores": np.ones((1, len(x)), "f"), "boxes": np.array([x, y, x + width, y + height], "f")}


@pytest.mark.parametrize("seed", range(6))
def test_tiles_give_each_object_once_and_whole(seed):
    rng, image, boxes = np.random.default_rng(seed), np.zeros((500, 700, 3), np.uint8), []
    for side in [150, 90, 60, 60, *rng.integers(4, 40, 150)]:
        x, y = rng.integers((700 - side, 500 - side))
        if not image[max(y - 2, 0) : y + side + 2, max(x - 2, 0) : x + side + 2].any():
            image[y : y + side, x : x + side] = 255
            boxes.append([x, y, x + side, y + side])
    assert sorted(Detector(BlobFinder()).predict(image).boxes.tolist()) == sorted(boxes)


@pytest.mark.parametrize("count", [0, 1, 9])
def test_clustering_finds_any_number_of_lanes(count):
    rng, truth = np.random.default_rng(count), np.arange(count).repeat(50)
    embeddings = (rng.normal(0, 0.15, (4, len(truth))) + 3 * truth * np.eye(4)[0, :, None]).astype(np.float32)
    assert [truth[members].tolist() for members in cluster(embeddings, 1, 10)] == [[n] * 50 for n in range(count)]


def test_the_fixed_transform_finds_the_horizon():
    v = np.linspace(0, 0.55, 40)
    depth = 1 - 1.6 * v
    lanes = [np.column_stack([0.5 + depth * (side + 0.02 * (v / depth) ** 2), v]) for side in (-0.4, 0.4)]
    assert best_perspective(lanes) == -1.6
    assert abs(fit_errors(lanes, -1.6, 2)[0]).max() < 1e-9 < abs(fit_errors(lanes, 0, 3)[0]).max()
    assert fit_errors(lanes, -2, 3)[1] == 2 * (v > 0.48).sum()
