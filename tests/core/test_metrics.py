import json

import numpy as np
import pytest
from helpers import detections, real_data

from gluon_models.core.metrics import DetectionEvaluator
from gluon_models.data.formats.annotation import LabelledBox
from gluon_models.pipelines.plates.metric import PlateEvaluator
from gluon_models.results import ANY_CLASS
from gluon_models.tasks.lanes.metric import score_frame
from gluon_models.utils.mx import mx  # noqa: F401  GluonCV needs it loaded our way.


@pytest.mark.parametrize("seed", range(3))
def test_voc_map_agrees_with_gluoncv(seed):
    from gluoncv.utils.metrics.voc_detection import VOC07MApMetric, VOCMApMetric

    rng, ours, theirs = np.random.default_rng(seed), DetectionEvaluator(), (VOCMApMetric(), VOC07MApMetric())
    for _ in range(20):
        corners = rng.uniform(0, 200, (7, 2))
        boxes, ids, hard = np.hstack([corners, corners + 40]), rng.integers(3, size=7), rng.random(7) < 0.2
        picks = rng.integers(7, size=12)
        rows = [("abc"[ids[i]], rng.random(), *boxes[i] + rng.normal(0, 5, 4)) for i in picks]
        found = detections(rows, "abc")
        ours.add(found, [LabelledBox("abc"[i], tuple(b), h) for b, i, h in zip(boxes, ids, hard, strict=True)])
        inclusive = np.array([0, 0, 1, 1])  # GluonCV counts a box's last pixel too.
        for metric in theirs:
            arrays = found.boxes - inclusive, found.class_ids, found.scores, boxes - inclusive, ids, hard
            metric.update(*(array[None] for array in arrays))
    scores = ours.summarise()
    assert [scores["mAP50"], scores["mAP50_voc07"]] == pytest.approx([metric.get()[1] for metric in theirs], abs=1e-6)


def test_difficult_crowd_and_ignored_boxes_count_neither_way():
    truths = [
        LabelledBox("a", (0, 0, 10, 10)),
        LabelledBox("a", (20, 0, 30, 10), difficult=True),
        LabelledBox("a", (40, 0, 50, 10), difficult=True),
        LabelledBox("a", (0, 20, 90, 40), crowd=True),
        LabelledBox(ANY_CLASS, (0, 50, 90, 90), crowd=True),
    ]
    rows = [("a", 0.5, 0, 0, 10, 10), ("a", 0.9, 20, 0, 30, 10), ("a", 0.9, 5, 22, 15, 32), ("a", 0.9, 5, 55, 15, 65)]
    evaluator = DetectionEvaluator()
    evaluator.add(detections(rows, "ba"), truths)
    assert evaluator.summarise()["classes"] == {
        "a": pytest.approx({"mAP": 1, "mAP50": 1, "mAP50_voc07": 1, "objects": 1})
    }
    assert evaluator.confusions(0.1) == {("a", "a"): 1}


def test_the_best_threshold_parts_hits_from_false_alarms():
    evaluator = DetectionEvaluator()
    evaluator.add(detections([("a", 0.8, 0, 0, 9, 9), ("a", 0.4, 20, 0, 29, 9)], "a"), [LabelledBox("a", (0, 0, 9, 9))])
    assert evaluator.best_threshold() == 0.6 and evaluator.confusions(0.3) == {("a", "a"): 1, ("", "a"): 1}


@pytest.mark.parametrize(("faint_hits", "expected_count"), [("01001001001", 20), ("00000000000", 14)])
def test_the_best_threshold_balances_the_count_but_not_with_false_positives_alone(faint_hits, expected_count):
    truths = [LabelledBox("a", (20 * index, 0, 20 * index + 9, 9)) for index in range(20)]
    unmatched, evaluator = iter(truths), DetectionEvaluator()
    boxes = [next(unmatched).box if hit == "1" else (0, 50, 9, 59) for hit in "1" * 14 + faint_hits]
    scores = np.linspace(0.9, 0.1, len(boxes))
    evaluator.add(detections([("a", score, *box) for score, box in zip(scores, boxes, strict=True)], "a"), truths)
    assert abs((scores >= evaluator.best_threshold()).sum() - expected_count) <= 1


def test_text_metrics():
    evaluator = PlateEvaluator()
    for read, truth in (("京A12345", "京A12345"), ("京A1234S", "京A12345"), ("沪B2345", "沪B12345")):
        evaluator.add(read, truth)
    scores = evaluator.summarise()
    assert (scores["accuracy"], scores["character_error_rate"]) == pytest.approx((1 / 3, 2 / 21))
    assert scores["provinces"]["京"]["accuracy"] == 0.5 and scores["confusions"] == {"5→S": 1, "1→∅": 1}


def test_the_lane_metric_reproduces_the_official_one():
    truths, cases = (
        [json.loads(line) for line in (real_data("tusimple") / name).read_text().splitlines()]
        for name in ("test_label.json", "metric_cases.json")
    )
    truths = {truth["raw_file"]: truth for truth in truths}
    assert len(cases) == 54
    for case in cases:
        truth = truths[case["raw_file"]]
        scores = score_frame(case["lanes"], truth["lanes"], truth["h_samples"])
        assert scores == pytest.approx((case["accuracy"], case["fp"], case["fn"]), abs=1e-5)
