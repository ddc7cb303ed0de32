import json
import re
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import python, voc_text, write

import gluon_models as gm
from gluon_models.data.detection.reading import read_detection_set
from gluon_models.data.formats.voc import to_xml
from gluon_models.pipelines.plates.synthetic import PlateGenerator
from gluon_models.review.audit import audit
from gluon_models.review.audit.views import VIEWS
from gluon_models.runs.record import RunRecord, SeenImages
from gluon_models.runs.spec import Crop, ModelSpec
from gluon_models.tasks.detection.detector import Detector
from gluon_models.utils.geometry import iou
from gluon_models.utils.image import write_image

SIZE = (192, 160)
COLOURS = {"blue": (255, 0, 0), "<b>green": (0, 255, 0), "left": (0, 0, 255), "right": (0, 0, 255)}
CLASSES = tuple(COLOURS)
PLACES = [(50, 45), (135, 45), (50, 115), (135, 115)]


class Blobs:
    """A back end that finds coloured ellipses. A red one is `left` or `right`, by the side that its hole is on."""

    def __init__(self, **spec):
        self.spec, self.memory = ModelSpec("centernet", "detection", CLASSES, **{"input_size": SIZE} | spec), {}

    def __call__(self, image):
        rows = self.memory.get(image.tobytes()) or list(self.look(image))
        scores = [[0.9 * (name == row[0]) for row in rows] for name in CLASSES]
        return {"scores": np.float32(scores), "boxes": np.float32([row[1:] for row in rows]).reshape(-1, 4).T}

    def look(self, image):
        for channel in range(3):
            _, _, stats, centroids = cv2.connectedComponentsWithStats(np.uint8(image[..., channel] > 127))
            for (x, y, width, height, _), (centroid, _) in zip(stats[1:], centroids[1:], strict=True):
                points_right = channel == 2 and centroid < x + (width - 1) / 2
                yield CLASSES[channel + points_right], x, y, x + width, y + height


def draw(seed):
    image, labels = np.full((SIZE[1], SIZE[0], 3), seed, np.uint8), []
    for name, (x, y) in zip(CLASSES, np.random.default_rng(seed).permutation(PLACES).tolist(), strict=True):
        cv2.ellipse(image, (x, y), (18, 11), 0, 0, 360, COLOURS[name], -1)
        if name in ("left", "right"):
            cv2.circle(image, (x + (8 if name == "right" else -8), y), 5, (0, 0, 0), -1)
        labels.append((name, x - 18, y - 11, x + 19, y + 12))
    return image, labels


def save(folder, name, image, labels):
    write_image(folder / f"{name}.png", image)
    write(folder / f"{name}.xml", voc_text([(n.replace("<", "&lt;"), *rest) for n, *rest in labels], SIZE))


@pytest.fixture
def clean(tmp_path):
    for seed in range(16):
        save(tmp_path / "set" / ("train", "train", "val", "test")[seed % 4], seed, *draw(seed))
    return tmp_path / "set"


def spoil(folder, backend=None):
    """Add a picture for each kind of error. `backend` learns them by heart. Return what should be said."""
    expected = set()
    for seed, kind in enumerate(["missing", "wrong_class", "spurious", "loose", "turned", "twice"], 20):
        image, (blue, green, left, right) = draw(seed)
        labels, said = {
            "missing": ([green, left, right], ("missing", None, "blue")),
            "wrong_class": ([("<b>green", *blue[1:]), green, left, right], ("wrong_class", "<b>green", "blue")),
            "spurious": ([blue, green, left, right, ("blue", 75, 68, 112, 91)], ("spurious", "blue", None)),
            "loose": ([(*blue[:3], blue[3] + 20, blue[4] + 15), green, left, right], ("loose", "blue", "blue")),
            "turned": ([blue, green, ("right", *left[1:]), right], ("wrong_class", "right", "left")),
            # An exact copy would be dropped when the labels are read.
            "twice": ([blue, (*blue[:3], blue[3] + 1, blue[4]), green, left, right], ("spurious", "blue", None)),
        }[kind]
        save(folder / ("train", "val", "test")[seed % 3], kind, image, labels)
        expected.add((kind, *said))
        if backend:
            backend.memory[image.tobytes()] = labels
    return expected


def said(suspects):
    return {(suspect.image.stem, suspect.kind, suspect.label, suspect.suggested) for suspect in suspects}


@pytest.mark.parametrize("view", VIEWS, ids=str)
def test_a_view_gives_boxes_where_the_objects_are(view):
    image, labels = draw(0)
    found = view.detect(Detector(Blobs()), image)
    assert iou(np.array([label[1:] for label in labels]), found.boxes).max(1).min() > 0.85


def test_right_labels_are_left_alone_though_a_mirror_changes_their_class(clean):
    assert audit(Detector(Blobs()), clean) == []


def test_errors_that_the_model_knows_by_heart_are_found_in_every_split(clean):
    backend = Blobs()
    expected = spoil(clean, backend)
    assert Detector(backend).predict(clean / "test/missing.png").labels.count("blue") == 0
    suspects = audit(Detector(backend), clean)
    assert said(suspects) == expected
    assert [suspect.score for suspect in suspects] == sorted((suspect.score for suspect in suspects), reverse=True)
    loose = next(suspect for suspect in suspects if suspect.kind == "loose")
    assert loose.suggested_box == pytest.approx(draw(23)[1][0][1:], abs=1.5)


def test_views_that_the_run_was_trained_on_have_no_say(clean, tmp_path):
    backend, (image, (blue, *others)) = Blobs(), draw(20)
    save(clean, "swapped", image, [("<b>green", *blue[1:]), *others])
    for shown in (image, image[:, ::-1], image[::-1], image[::-1, ::-1]):
        rows = [(name.replace("blue", "<b>green"), *box) for name, *box in backend.look(shown)]
        backend.memory[shown.tobytes()] = rows
    model, digests = Detector(backend), [sample.digest for sample in read_detection_set(clean).samples]
    model.origins = (tmp_path,)
    options = {"augment": {"mirror": True, "flip": True}}
    RunRecord("centernet", "detection", "", options=options, fingerprint="", images=SeenImages(digests, [], [])).save(
        tmp_path
    )
    (suspect,) = audit(model, clean)
    assert (suspect.image.stem, suspect.suggested) == ("swapped", "blue")
    assert suspect.score > 0.8


def test_labels_outside_a_cameras_crop_are_not_judged(clean):
    image, labels = draw(20)
    save(clean, "empty", image, [])
    model = Detector(Blobs(crop=Crop(*SIZE, 96, 0, 192, 160), input_size=(96, 160)))
    suspects = audit(model, clean)
    assert said(suspects) == {("empty", "missing", None, name) for name, x0, *_ in labels if x0 > 96}


def test_ignored_regions_and_difficult_objects_are_no_suspects(clean):
    image, (blue, *others) = draw(20)
    crowd, difficult = (*blue, "<crowd>1</crowd>"), ("blue", 75, 68, 112, 91, "<difficult>1</difficult>")
    save(clean, "marked", image, [crowd, difficult, *others])
    assert audit(Detector(Blobs()), clean) == []


def test_a_model_that_finds_nothing_says_so(clean, capsys):
    backend = Blobs()
    backend.look = lambda image: []
    assert audit(Detector(backend), clean) == []
    assert "finds only 0% of the labels" in capsys.readouterr().err


def test_the_page_shows_each_suspect_in_order_and_no_label_changes(clean, tmp_path):
    spoil(clean)
    before = {file: file.read_bytes() for file in clean.rglob("*.*")}
    for _ in range(2):  # An earlier page is written over.
        suspects = audit(Detector(Blobs()), clean, tmp_path / "audit.html")
    page = (tmp_path / "audit.html").read_text()
    assert re.findall("<small>(.*?)</small>", page) == [str(s.image.relative_to(clean)) for s in suspects]
    assert page.count("<img") == 6
    assert "<b>" not in page
    with pytest.raises(gm.UserError, match="is no audit's page"):
        audit(Detector(Blobs()), clean, clean / "train/0.xml")
    assert before == {file: file.read_bytes() for file in clean.rglob("*.*")}


def test_a_model_that_cannot_judge_the_set_is_refused(clean, cli):
    status, _, error = cli("audit", "plate_finder", clean)
    assert (status, "no label has one of the model's classes (plate)" in error) == (2, True)
    status, _, error = cli("audit", "plate", clean)
    assert (status, "such as plate_reader" in error) == (2, True)


def test_a_trained_run_finds_planted_errors(pill_run, pills, tmp_path, cli):
    folder = shutil.copytree(pills / "test", tmp_path / "set")
    deleted, swapped = read_detection_set(folder).samples[:2]
    other = next(name for name in gm.load(pill_run).spec.classes if name != swapped.objects[0].name)
    changes = {deleted: deleted.objects[1:], swapped: [replace(swapped.objects[0], name=other), *swapped.objects[1:]]}
    for sample, objects in changes.items():
        write(folder / f"DataLabel/{sample.image.stem}.xml", to_xml(sample.image, sample.size, objects))
    status, out, error = cli("audit", pill_run.path, folder, "--json", "--page", tmp_path / "audit.html")
    first = {(line["image"], line["kind"]): line for line in map(json.loads, out.splitlines()[:4])}
    assert (status, str(tmp_path / "audit.html") in error) == (0, True)
    for sample, kind, label in ((deleted, "missing", None), (swapped, "wrong_class", other)):
        line = first[str(sample.image), kind]
        assert (line["label"], line["suggested"]) == (label, sample.objects[0].name)
        assert iou(np.array([line["box"]]), np.array([sample.objects[0].box])) > 0.5


def test_a_reader_lists_a_misnamed_crop_without_mxnet(tmp_path):
    rng, generator, reader = np.random.default_rng(0), PlateGenerator(), gm.load("plate_reader")
    texts = []
    while len(texts) < 4:
        crop, text = generator.crop(rng)
        if (reading := reader.predict(crop)).text == text and reading.score > 0.95:
            write_image(tmp_path / f"crops/{text}_0.png", crop)
            texts.append(text)
    (tmp_path / f"crops/{texts[0]}_0.png").rename(tmp_path / "crops/京A12345_0.png")
    code = "import sys; sys.modules['mxnet'] = None; from gluon_models.cli.main import main; sys.exit(main())"
    done = python(code, "audit", "plate_reader", tmp_path / "crops", "--page", tmp_path / "audit.html")
    first, summary = done.stdout.splitlines()
    assert first.endswith(f"京A12345_0.png: 京A12345 looks like {texts[0]}")
    assert summary.startswith("Suspects: 1.")
    assert "京A12345_0.png" in (tmp_path / "audit.html").read_text(encoding="utf-8")
