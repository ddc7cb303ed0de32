"""Figures at a threshold, a limit on escapes, and comparisons."""

import json
import shutil

import numpy as np
import pytest
from helpers import detections
from scripted import BOX, ELSEWHERE, Scripted, add_parts, add_picture

import gluon_models as gm
from gluon_models.cli.tables import format_comparison, format_scores
from gluon_models.core.metrics import DetectionEvaluator, maps_without
from gluon_models.data.formats.annotation import LabelledBox
from gluon_models.pipelines.plates.synthetic import PlateGenerator
from gluon_models.review.escapes import threshold_for
from gluon_models.utils.image import write_image


def counted(point):
    return {name: (row["count"], row["of"]) for name, row in point.items() if isinstance(row, dict) and "of" in row}


@pytest.fixture
def mixed(tmp_path):
    model = Scripted()
    pictures = [
        ([("a", *BOX), ("b", *ELSEWHERE)], [("a", 0.9, *BOX), ("b", 0.6, *ELSEWHERE)]),
        ([("a", *BOX)], [("b", 0.8, *BOX)]),
        ([("a", *BOX)], [("a", 0.2, *BOX)]),
        ([], [("b", 0.4, *BOX)]),
        ([], [("a", 0.005, *BOX)]),
        ([("a", *BOX, "<difficult>1</difficult>")], [("a", 0.9, *BOX)]),
    ]
    for index, (objects, rows) in enumerate(pictures):
        add_picture(model, tmp_path / f"{index}.png", objects, rows)
    return model, tmp_path


def test_the_figures_at_the_models_threshold(mixed):
    scores = gm.evaluate(*mixed)
    point = json.loads(json.dumps(scores, allow_nan=False))["operating_point"]
    assert point["threshold"] == 0.3 and counted(point) == {
        "precision": (2, 4),
        "recall": (2, 4),
        "right_count": (4, 6),
        "right_count_of_each_class": (3, 6),
        "escapes": (1, 3),
        "false_rejects": (1, 2),
    }
    assert counted(point["classes"]["a"]) == {"precision": (1, 1), "recall": (1, 3)}
    assert counted(point["classes"]["b"]) == {"precision": (1, 3), "recall": (1, 1)}
    assert (point["count_error"], point["count_bias"]) == (0.5, 0)  # One image has one too few, and one too many.
    assert "+0.0% of the mean count" in format_scores(scores)
    assert gm.evaluate(*mixed, threshold=0.85)["operating_point"]["count_bias"] == -0.75
    assert "1 of 3 pictures with an object escape" in scores["warnings"][0]
    assert "33.3% (1 of 3; 0.84% to 90.6%)" in format_scores(scores)


@pytest.mark.parametrize(("threshold", "escapes", "rejects"), [(0, 0, 2), (0.2, 0, 1), (0.85, 2, 0), (1, 3, 0)])
def test_another_threshold_moves_them_and_leaves_map_and_the_model_alone(mixed, threshold, escapes, rejects):
    scores = gm.evaluate(*mixed, threshold=threshold)
    point = scores["operating_point"]
    assert (point["escapes"]["count"], point["false_rejects"]["count"]) == (escapes, rejects)
    assert scores["mAP"] == gm.evaluate(*mixed)["mAP"] and mixed[0].spec.threshold == 0.3


def test_a_set_without_empty_pictures_has_no_escapes(tmp_path):
    add_parts(model := Scripted(), tmp_path, [0.9, 0.1])
    scores = gm.evaluate(model, tmp_path)
    assert "escapes" not in scores["operating_point"] and not any("escape" in text for text in scores["warnings"])


def test_only_the_classes_asked_for_are_scored(mixed):
    only_b = Scripted(kept="b")
    only_b.script = mixed[0].script
    scores = gm.evaluate(only_b, mixed[1])
    assert [*scores["classes"]] == [*scores["operating_point"]["classes"]] == ["b"] and not scores["unscored_classes"]
    with pytest.raises(gm.UserError, match="different classes"):
        gm.compare([mixed[0], only_b], mixed[1])


@pytest.mark.parametrize(
    ("test", "proven", "more", "words"),
    [
        ([0.5] * 14, True, 0, "Proven"),  # 0.8 ** 14 is the first power below 0.05.
        ([0.5] * 10, False, 4, "4 more"),
        ([0.5] * 13 + [0.25], False, 8, "8 more"),
        ([0.25] * 10, False, None, "It is false"),
        ([], False, 14, "in a folder test/"),
    ],
)
def test_validation_chooses_the_threshold_and_test_judges_the_claim(tmp_path, test, proven, more, words):
    model = Scripted(threshold=0.7)
    add_parts(model, tmp_path / "val", [0.4, 0.8, 0.9], [0.1, 0.2, 0.5])
    add_parts(model, tmp_path / "test", test)
    scores = gm.evaluate(model, tmp_path, max_escapes=0.2)
    claim = scores["claim"]
    assert scores["operating_point"]["threshold"] == 0.3 and scores["split"] == ("test" if test else "val")
    assert counted(claim["validation"]) == {"escapes": (0, 3), "false_rejects": (1, 3)}
    assert (claim["proven"], claim["more_pictures"]) == (proven, more) and words in format_scores(scores)


def test_copies_are_no_evidence(tmp_path):
    add_parts(model := Scripted(), tmp_path / "val", [0.5] * 14)
    add_parts(model, tmp_path / "test/new", [0.5] * 7)
    shutil.copytree(tmp_path / "val", tmp_path / "test/old")
    shutil.copytree(tmp_path / "test/new", tmp_path / "test/again")
    assert gm.evaluate(model, tmp_path, max_escapes=0.2)["claim"]["more_pictures"] == 7


def test_a_limit_that_no_threshold_keeps_is_named(tmp_path):
    add_parts(model := Scripted(), tmp_path / "val", [0.001, 0.5])
    scores = gm.evaluate(model, tmp_path, max_escapes=0.01)
    assert scores["operating_point"]["threshold"] == 0.01 and "Even at the threshold" in scores["claim"]["verdict"]


def test_the_chosen_threshold_keeps_the_limit_on_new_pictures():
    rng, thresholds = np.random.default_rng(0), []
    for _ in range(150):
        validation = DetectionEvaluator()
        validation.images = [(detections([("a", s, *BOX)], "a"), [LabelledBox("a", BOX)]) for s in rng.random(60)]
        thresholds.append(threshold_for(0.2, validation))
    # With even scores, a threshold is the share that escapes.
    assert np.mean(np.array(thresholds) > 0.2) <= 0.05 and np.median(thresholds) > 0.1


def test_what_cannot_choose_a_threshold_is_refused(tmp_path):
    add_parts(model := Scripted(), tmp_path / "test", [0.5])
    for options, words in (
        ({"max_escapes": 0.01}, "no validation picture"),
        ({"max_escapes": 0}, "such as 0.01"),
        ({"max_escapes": 1}, "such as 0.01"),
        ({"max_escapes": float("nan")}, "such as 0.01"),
        ({"max_escapes": 0.01, "threshold": 0.5}, "either"),
        ({"threshold": 50}, "from 0 to 1"),
    ):
        with pytest.raises(gm.UserError, match=words):
            gm.evaluate(model, tmp_path, **options)


def test_a_comparison_tells_a_real_difference_from_chance(tmp_path):
    first, alike, worse = Scripted(), Scripted(), Scripted()
    add_parts(first, tmp_path, [0.9] * 20, [0.1] * 4)
    for index in range(24):
        for model, missed in ((alike, 1), (worse, 12)):
            model.says(tmp_path / f"{index}.png", [("a", 0.9, *BOX)] * (missed <= index < 20))
    comparison = gm.compare([first, alike, worse], tmp_path, names=["first", "alike", "worse"])
    rows = {(row["model"], row["figure"]): row for row in comparison["differences"]}
    assert not any(row["beyond_chance"] for (name, _), row in rows.items() if name == "alike")
    assert rows["worse", "escapes"]["p"] == pytest.approx(2 * 2 * 0.5**12)  # Two sides, and two rivals.
    assert comparison["models"][0] == {"model": "first"} | gm.evaluate(first, tmp_path)
    for words in ("alike and first can't be told apart", "worse is worse than first in mAP", "is worse in escapes"):
        assert words in format_comparison(comparison)


# COCO's rules count a second box on a difficult object as a false alarm, and Pascal VOC's don't.
@pytest.mark.parametrize(("figure", "difficult", "tolerance"), [("mAP50", 0.1, 1e-9), ("mAP", 0, 0.01)])
def test_leaving_pictures_out_agrees_with_scoring_the_rest(figure, difficult, tolerance):
    rng, images = np.random.default_rng(0), []
    for index in range(9):
        corners = rng.uniform(0, 400, (5, 2))
        names = "aabb" + "ac"[index == 0]
        truths = [LabelledBox(n, (*c, *c + 40), rng.random() < difficult) for n, c in zip(names, corners, strict=True)]
        rows = [(truths[i].name, rng.random(), *truths[i].box + rng.normal(0, 3, 4)) for i in rng.integers(5, size=8)]
        images.append((detections(rows, "abc"), truths))
    parts = np.array_split(np.arange(9), 4)
    without = maps_without(images, parts)
    for part, indices in enumerate(parts):
        rest = DetectionEvaluator()
        for index in np.delete(np.arange(9), indices):
            rest.add(*images[index])
        assert without[figure][part] == pytest.approx(rest.summarise()[figure], abs=tolerance)


def test_readers_take_a_threshold_and_are_compared(cli, tmp_path):
    rng, generator = np.random.default_rng(0), PlateGenerator()
    for _ in range(4):
        crop, text = generator.crop(rng)
        write_image(tmp_path / f"{text}_0.jpg", crop)
    assert json.loads(cli("eval", "plate_reader", tmp_path, "--threshold", 1, "--json")[1])["accuracy"] < 1
    (row,) = json.loads(cli("eval", "plate_reader", "plate_reader", tmp_path, "--json")[1])["differences"]
    assert (row["figure"], row["difference"], row["p"]) == ("accuracy", 0, 1)
    assert "for detectors" in cli("eval", "plate_reader", tmp_path, "--max-escapes", "1%")[2]
    assert "of one kind" in cli("eval", "plate_reader", "plate_finder", tmp_path)[2]


def test_an_export_at_the_threshold_found_predicts_what_eval_counted(cli, pill_run, pills, tmp_path):
    point = json.loads(cli("eval", pill_run.path, pills, "--max-escapes", 0.3, "--json")[1])["operating_point"]
    exported = gm.load(gm.export_run(pill_run, tmp_path / "a.onnx", threshold=point["threshold"]))
    found = exported.predict(sorted((pills / "test/DataImage").iterdir()))
    assert point["precision"]["of"] == sum(map(len, found))
    assert point["escapes"]["count"] == sum(not len(objects) for objects in found)
