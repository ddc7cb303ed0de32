"""Only independent parts that the model has never seen prove a limit on escapes."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import noise, voc_text, write
from scripted import BOX, ELSEWHERE, Scripted, add_parts, add_picture

import gluon_models as gm
from gluon_models.data.detection.reading import read_detection_set
from gluon_models.data.signatures import compute_signatures, identify_parts
from gluon_models.utils.image import read_image, write_image

SIZE, LIMIT = (200, 160), 0.5  # Five parts without an escape prove this limit.


def write_part(path, rng, center=None, texture_seed=None, gain=1.0, name="flaw"):
    """Write a noisy image of a belt, with a disk or a textured square at `center`."""
    image, objects = np.full((*SIZE[::-1], 3), 60, np.uint8), []
    if center is not None:
        x, y = map(int, center)
        objects = [(name, x - 12, y - 12, x + 12, y + 12)]
        if texture_seed is None:
            cv2.circle(image, (x, y), 12, (200, 200, 200), -1)
        else:
            image[y - 12 : y + 12, x - 12 : x + 12] = cv2.resize(noise((4, 4), texture_seed)[..., [0, 0, 0]], (24, 24))
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), (gain * image + rng.normal(0, 3, (*SIZE[::-1], 1))).clip(0, 255).astype(np.uint8))
    write(path.with_suffix(".xml"), voc_text(objects, SIZE))


@pytest.mark.parametrize(
    ("get_options", "expected_count"),
    [
        pytest.param(lambda i, rng: {"center": (100, 80)}, 1, id="saved again"),
        pytest.param(lambda i, rng: {"center": (100, 80), "gain": rng.uniform(0.8, 1.2)}, 1, id="exposure"),
        pytest.param(lambda i, rng: {"center": rng.integers(78, 82, 2)}, 1, id="vibration"),
        pytest.param(lambda i, rng: {"center": (20 + 14 * i, 80)}, 1, id="video frames"),
        pytest.param(lambda i, rng: {"center": rng.integers(20, 140, 2), "texture_seed": i % 3}, 3, id="moved"),
        pytest.param(lambda i, rng: {"center": (100, 80), "texture_seed": i}, 12, id="different, in a fixture"),
        pytest.param(lambda i, rng: {"center": rng.integers(20, 140, 2)}, 12, id="different, of one shape"),
    ],
)
def test_images_are_grouped_by_part(tmp_path, get_options, expected_count):
    rng = np.random.default_rng(0)
    for index in range(12):
        write_part(tmp_path / f"{index}.jpg", rng, **get_options(index, rng))
    part_indices, is_known = identify_parts(read_detection_set(tmp_path).samples, compute_signatures([]))
    assert len(set(part_indices)) == expected_count and not is_known.any()


def test_a_part_counts_once_and_escapes_if_any_of_its_images_does(tmp_path):
    add_parts(model := Scripted(), tmp_path / "val", [0.5])
    add_parts(model, tmp_path / "test", [0.9] * 5)
    for quality in (80, 90):
        cv2.imwrite(
            str(path := tmp_path / f"test/copy{quality}.jpg"), read_image(tmp_path / "test/0.png"), [1, quality]
        )
        shutil.copy(tmp_path / "test/0.xml", path.with_suffix(".xml"))
        model.says(path, [("a", 0.9, *BOX)])
    claim = gm.evaluate(model, tmp_path, max_escapes=LIMIT)["claim"]
    assert (claim["proven"], claim["independent_parts"], claim["repeated_images"]) == (True, 5, 2)
    model.says(path, [])
    assert "1 of 5 independent" in gm.evaluate(model, tmp_path, max_escapes=LIMIT)["claim"]["verdict"]


@pytest.mark.parametrize(
    ("detection", "expected_escapes"),
    [(("a", ELSEWHERE), 1), (("a", (0, 0, 640, 480)), 1), (("b", BOX), 0), (("a", (12, 12, 15, 15)), 0)],
)
def test_only_a_detection_on_the_defect_catches_it(tmp_path, detection, expected_escapes):
    add_parts(model := Scripted(), tmp_path, [], [0.1])
    add_picture(model, tmp_path / "bad.png", [("a", *BOX)], [(detection[0], 0.9, *detection[1])])
    assert gm.evaluate(model, tmp_path)["operating_point"]["escapes"]["count"] == expected_escapes


def test_a_false_positive_does_not_set_the_threshold(tmp_path):
    add_picture(model := Scripted(), tmp_path / "val/0.png", [("a", *BOX)], [("a", 0.9, *ELSEWHERE), ("a", 0.5, *BOX)])
    assert gm.evaluate(model, tmp_path, max_escapes=LIMIT)["operating_point"]["threshold"] == 0.5


@pytest.fixture(scope="module")
def leaked(pills, tmp_path_factory):
    """The validation split of `pills`, with training images as a test split: mirrored, enlarged and re-encoded."""
    directory = tmp_path_factory.mktemp("leaked")
    shutil.copytree(pills / "val", directory / "val")
    for sample in read_detection_set(pills / "train").samples[:8]:
        path, (width, height) = directory / "test" / sample.image.name, sample.size
        write_image(path, cv2.resize(sample.read()[:, ::-1], None, fx=2, fy=2))
        boxes = [
            (item.name, *2 * abs(np.array(item.box) - (width, 0, width, 0))[[2, 1, 0, 3]]) for item in sample.objects
        ]
        write(path.with_suffix(".xml"), voc_text(boxes, (2 * width, 2 * height)))
    return directory


@pytest.fixture
def fixed_threshold(monkeypatch):
    """A threshold chosen on 12 images is near the limit by design, so whether 16 others prove it would be chance."""
    monkeypatch.setattr("gluon_models.review.escapes.threshold_for", lambda *_: 0.3)


@pytest.mark.usefixtures("fixed_threshold")
def test_a_copied_export_carries_its_provenance(cli, pill_run, pills, leaked, tmp_path):
    model = shutil.copy(pill_run.path / "model.onnx", tmp_path / "copy.onnx")
    status, printed, _ = cli("eval", model, leaked, "--max-escapes", LIMIT, "--json")
    claim = json.loads(printed)["claim"]
    assert (status, claim["proven"], claim["independent_parts"], claim["seen_images"]) == (1, False, 0, 8)
    status, printed, _ = cli("eval", model, pills, "--max-escapes", LIMIT)
    assert status == 0 and "Proven" in printed
    assert "provenance" not in (pill_run.path / "spec.json").read_text()


@pytest.mark.usefixtures("fixed_threshold")
def test_a_saved_network_proves_nothing_unless_its_datasets_are_named(pill_run, pills, leaked, tmp_path):
    def get_claim(model, data):
        return gm.evaluate(model, data, max_escapes=LIMIT)["claim"]

    net = gm.load_net(pill_run)
    for model in (gm.as_model(net), gm.load(gm.save(net, tmp_path / "unknown"))):
        claim = get_claim(model, pills)
        assert not claim["proven"] and claim["upper_bound"] == 1 and "no complete record" in claim["verdict"]
    net.spec = replace(net.spec, provenance=None)
    model = gm.load(gm.save(net, tmp_path / "known", trained_on=pills))
    assert get_claim(model, pills)["proven"] and get_claim(model, leaked)["seen_images"] == 8


@pytest.mark.usefixtures("fixed_threshold")
def test_a_run_without_signatures_needs_its_training_images(pill_run, pills, leaked):
    model = gm.load(pill_run)
    model.spec = replace(model.spec, provenance=None)
    assert gm.evaluate(model, pills, max_escapes=LIMIT)["claim"]["proven"]
    assert "no complete record" in gm.evaluate(model, leaked, max_escapes=LIMIT)["claim"]["verdict"]


@pytest.mark.parametrize(("good_count", "bad_count"), [(40, 12), (6, 50), (2, 2)])
def test_the_automatic_split_is_stratified(tmp_path, good_count, bad_count):
    rng = np.random.default_rng(0)
    for index in range(good_count):
        write_part(tmp_path / f"good{index}.jpg", rng)
    for index in range(bad_count):
        name = "rare" if 6 <= index < 11 else "flaw"
        write_part(tmp_path / f"bad{index}.jpg", rng, rng.integers(20, 140, 2), texture_seed=index, name=name)
    dataset = read_detection_set(tmp_path)
    for split in ("train", "val"):
        assert {frozenset(s.classes) for s in dataset.split(split)} == {frozenset(s.classes) for s in dataset.samples}
    assert sum(not sample.classes for sample in dataset.split("val")) == max(1, round(good_count / 10))
    assert dataset.validation_flaw() is None
