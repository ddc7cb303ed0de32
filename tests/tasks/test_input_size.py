"""The input size and the tile size that the training boxes decide."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from helpers import save_image, voc_text, write

import gluon_models as gm
from gluon_models import zoo
from gluon_models.data.detection.reading import BoxSample
from gluon_models.data.formats.annotation import LabelledBox
from gluon_models.tasks.detection import DetectionTask, framing
from gluon_models.utils.geometry import centres
from gluon_models.utils.image import write_image


def create_grid(size, box_size, pitch, name="a", max_count=8):
    xs, ys = (range(0, side - length + 1, pitch)[:max_count] for side, length in zip(size, box_size, strict=True))
    return [(name, x, y, x + box_size[0], y + box_size[1]) for x, y in product(xs, ys)]


def create_sample(size, rows):
    objects = tuple(LabelledBox(name, tuple(box)) for name, *box in rows)
    return BoxSample(image=Path("image.png"), size=size, digest="", split="train", objects=objects)


def create_grid_sample(size, box_size, pitch):
    return create_sample(size, create_grid(size, box_size, pitch))


def fit_spec(samples, arch="centernet", size=None, source=None, **options):
    return DetectionTask(**options).fit_spec(source or zoo.default_spec(arch), samples, size, source is not None)


@pytest.mark.parametrize(
    ("size", "box_size", "pitch", "expected"),
    [
        pytest.param((640, 480), (42, 42), 100, (448, 352), id="ordinary"),
        pytest.param((4000, 3000), (100, 100), 400, (640, 480), id="large image"),
        pytest.param((4000, 3000), (28, 28), 400, (1984, 1504), id="tiny objects"),
        pytest.param((800, 800), (16, 16), 8, (1216, 1216), id="overlapping objects"),
        pytest.param((400, 300), (3, 3), 40, (768, 576), id="upscale limit"),
        pytest.param((6400, 280), (28, 28), 200, (3200, 160), id="line scan"),
        pytest.param((280, 6400), (28, 28), 200, (160, 3200), id="vertical line scan"),
        pytest.param((2000, 2000), (300, 10), 400, (1408, 1408), id="thin objects"),
    ],
)
def test_input_size_follows_the_objects(size, box_size, pitch, expected):
    spec = fit_spec([create_grid_sample(size, box_size, pitch)] * 2)
    assert (spec.input_size, spec.tile) == (expected, None)


@pytest.mark.parametrize(
    ("arch", "sizes"),
    [
        ("centernet", [(8000, 6000)]),
        ("centernet", [(16000, 400)]),
        ("centernet", [(6000, 300), (300, 6000)]),
        ("centernet", [(400, 400), (2000, 2000)]),
        ("centernet_lite", [(3000, 2000)]),
        ("yolov3_tiny", [(3000, 2000)]),
    ],
)
def test_tiles_give_tiny_objects_the_minimum_size(arch, sizes):
    samples = [create_grid_sample(size, (20, 20), 50) for size in sizes]
    spec = fit_spec(samples, arch)
    assert spec.tile and max(spec.input_size) <= 1024
    assert framing.input_box_sizes(samples, spec) == pytest.approx(14, abs=0.1)


def test_an_infrequent_class_of_tiny_objects_enlarges_the_input():
    size = (2000, 2000)
    samples = [create_grid_sample(size, (100, 100), 200)] * 10
    assert fit_spec(samples).input_size == (576, 576)
    samples.append(create_sample(size, create_grid(size, (20, 20), 200, "b", max_count=5)))
    assert fit_spec(samples).input_size == (1408, 1408)


def test_concentric_boxes_do_not_enlarge_the_input():
    sample = create_sample((640, 640), [("washer", 0, 0, 100, 100), ("hole", 30, 30, 70, 70)])
    assert max(fit_spec([sample]).input_size) <= 448


def test_objects_that_span_the_image_reduce_the_input():
    samples = [create_sample((480, 320), [("crack", 0, 100, 480, 160)])] * 9
    samples.append(create_sample((480, 320), [("crack", 0, 0, 30, 12)]))
    assert fit_spec(samples).input_size == (256, 192)


@pytest.mark.parametrize(("box", "expected_scale"), [((0, 100, 480, 160), 0.15), ((0, 0, 400, 300), 0.06)])
def test_elongated_objects_that_span_the_image_have_their_own_augmentation(box, expected_scale):
    samples = [create_sample((480, 320), [("a", *box)])]
    augmentation = DetectionTask().augmentation(samples, fit_spec(samples))
    assert (augmentation.scale, augmentation.mosaic) == (expected_scale, 0)


def test_explicit_options_are_kept():
    samples = [create_grid_sample((8000, 6000), (20, 20), 50)]
    sized, tiled = fit_spec(samples, size=640), fit_spec(samples, tile=2000)
    assert (sized.input_size, sized.tile) == ((640, 480), None)
    assert (tiled.input_size, tiled.tile) == ((1408, 1408), 2000)
    assert max(fit_spec(samples, window=0).input_size) == 512


def test_an_inherited_input_is_kept_only_if_it_is_large_enough():
    source = fit_spec([create_grid_sample((640, 480), (42, 42), 100)])
    assert fit_spec([create_grid_sample((900, 900), (60, 60), 100)], source=source).input_size == source.input_size
    assert fit_spec([create_grid_sample((4000, 3000), (28, 28), 400)], source=source).input_size == (1984, 1504)


@pytest.mark.parametrize("size", [(3000, 128), (12000, 128)])
def test_check_reports_the_input_that_train_uses(tmp_path, size):
    for split in ("train", "val"):
        save_image(tmp_path / f"{split}/0.png", size)
        write(tmp_path / f"{split}/0.xml", voc_text(create_grid(size, (20, 20), 50 + len(split)), size))
    task, summary = DetectionTask(), gm.check(tmp_path)
    dataset = task.read(tmp_path)
    spec = fit_spec(dataset.split("train"))
    assert (summary["input_side"], summary.get("tile")) == (max(spec.input_size), spec.tile)
    assert task.bind_spec(spec).describe(dataset, max(spec.input_size)).items() <= summary.items()
    assert not dataset.problems
    examples = task.examples(dataset.split("train"), spec)
    scenes = [examples.draw(index, np.random.default_rng(index), 0) for index in range(examples.length)]
    boxes = np.concatenate([scene.objects[0] for scene in scenes])
    assert np.median(boxes[:, 2:] - boxes[:, :2]) == pytest.approx(summary["box_size_at_input"]["median"], rel=0.1)


def test_windows_cover_an_image_longer_than_opencv_can_warp(tmp_path):
    size, rows = (40000, 64), [("a", x, 20, x + 14, 34) for x in range(100, 40000, 500)]
    image = np.zeros((*size[::-1], 3), np.uint8)
    for _, x0, y0, x1, y1 in rows:
        image[y0:y1, x0:x1] = 255
    write_image(tmp_path / "0.png", image)
    write(tmp_path / "0.xml", voc_text(rows, size))
    task = DetectionTask(augment={"colour": 0})
    samples = task.read(tmp_path).samples
    examples = task.examples(samples, fit_spec(samples))
    scenes = [examples.draw(index, np.random.default_rng(index), 0) for index in range(examples.length)]
    values = [scene.image[y, x].min() for scene in scenes for x, y in centres(scene.objects[0]).astype(int)]
    assert len(values) > 20 and min(values) > 200


@pytest.mark.parametrize(("box_side", "pitch", "expected"), [(42, 100, True), (14, 16, False), (20, 20, False)])
def test_box_voting_is_off_where_it_would_average_neighboring_objects(box_side, pitch, expected):
    samples = [create_grid_sample((640, 480), (box_side, box_side), pitch)]
    assert fit_spec(samples, "centernet_lite").settings["voting"] is expected
