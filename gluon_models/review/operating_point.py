"""What a detector does at one threshold, by object and by picture."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from gluon_models.core.matching import LOOSE_IOU, Truth, must_be_found
from gluon_models.core.metrics import DetectionEvaluator
from gluon_models.data.detection.reading import BoxSample
from gluon_models.inference.predictor import Predictor
from gluon_models.results import Detections
from gluon_models.review.shares import Share, interval_text
from gluon_models.review.statistics import share_of
from gluon_models.tasks.detection.scoring import SCORING_THRESHOLD, judge
from gluon_models.utils.geometry import areas, intersections, iou


class Outcomes:
    """Each array has a row for each picture. A bad picture has an object to find, and a good one has no label."""

    def __init__(self, evaluator: DetectionEvaluator, threshold: float) -> None:
        self.threshold, self.pairs = threshold, evaluator.pairs(threshold)
        self.is_bad = np.array([any(map(must_be_found, truths)) for _, truths in evaluator.images])
        self.is_good = np.array([not truths for _, truths in evaluator.images])
        # A good image is rejected by any detection, but a bad one is caught only by a detection on its defect.
        scores = [found.scores for found, _ in evaluator.images]
        on_objects = [found.scores[_lie_on_objects(found, truths)] for found, truths in evaluator.images]
        self.best_scores, self.catch_scores = (
            np.array([row.max(initial=0) for row in rows], float) for rows in (scores, on_objects)
        )
        self.is_rejected, self.is_caught = (
            np.array([(row >= threshold).any() for row in rows]) for rows in (scores, on_objects)
        )
        # Hits, detections and objects.
        counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((len(self.pairs), 3), int))
        for picture, pairs in enumerate(self.pairs):
            for kind, found, truth, _ in pairs:
                if found:
                    counts[found.label][picture] += kind == "right", 1, 0
                if truth:
                    counts[truth.name][picture, 2] += 1
        self.by_class = dict(sorted(counts.items()))
        self.counts = sum(counts.values(), np.zeros((len(self.pairs), 3), int))

    @classmethod
    def of(
        cls, model: Predictor[Detections], samples: Sequence[BoxSample], scored: DetectionEvaluator | None = None
    ) -> "Outcomes":
        """Return what `predict` gives at the model's threshold, from what was `scored` already if that tells."""
        threshold = model.spec.threshold
        # Faint boxes take part in joining the pieces from several tiles.
        if scored is None or model.spec.tile or threshold < SCORING_THRESHOLD:
            scored = judge(model, samples, threshold)
        return cls(scored, threshold)

    def by_picture(self, with_escapes: bool) -> dict[str, np.ndarray]:
        """Return for each figure a yes or no for each picture that it counts."""
        surpluses = np.array([counts[:, 1] - counts[:, 2] for counts in self.by_class.values()], int)
        surpluses = surpluses.reshape(-1, len(self.pairs))
        answers = {"right_count": surpluses.sum(0) == 0, "right_count_of_each_class": ~surpluses.any(0)}
        if with_escapes:
            answers |= {"escapes": ~self.is_caught[self.is_bad], "false_rejects": self.is_rejected[self.is_good]}
        return answers

    def compute_count_errors(self) -> dict[str, float | None]:
        """Return the mean absolute and the mean signed error of the per-image count, over the mean true count."""
        _, detections, objects = self.counts.T
        errors = {"count_error": abs(detections - objects), "count_bias": detections - objects}
        return {name: float(error.sum() / objects.sum()) if objects.any() else None for name, error in errors.items()}

    def summarise(self, with_escapes: bool) -> dict[str, Any]:
        return {
            "threshold": self.threshold,
            **_precision_and_recall(self.counts),
            **self.compute_count_errors(),
            **{name: share_of(answers) for name, answers in self.by_picture(with_escapes).items()},
            "classes": {name: _precision_and_recall(counts) for name, counts in self.by_class.items()},
        }


def _lie_on_objects(detections: Detections, truths: Sequence[Truth]) -> np.ndarray:
    """Return for each detection whether it marks a labeled object of any class, however loosely.

    It must lie mostly inside the object's box, as on one piece of a crack, or overlap it by LOOSE_IOU.
    """
    boxes = np.array([truth.box for truth in truths if not truth.crowd]).reshape(-1, 4)
    is_inside = intersections(detections.boxes, boxes) > 0.5 * areas(detections.boxes)[:, None]
    return (is_inside | (iou(detections.boxes, boxes) >= LOOSE_IOU)).any(1)


def _precision_and_recall(counts: np.ndarray) -> dict[str, Share]:
    hits, detections, objects = counts.T
    return {"precision": share_of(hits, detections), "recall": share_of(hits, objects)}


def f1(counts: np.ndarray) -> float:
    hits, detections, objects = counts.sum(0).tolist()
    return 2 * hits / (detections + objects) if detections + objects else 1.0


def escape_warning(point: dict[str, Any]) -> str | None:
    escapes = point.get("escapes")
    if not (escapes and escapes["count"]):
        return None
    return (
        f"At the threshold {point['threshold']:g}, {escapes['count']} of {escapes['of']} pictures with an object "
        f"escape: no detection lies on an object in them. The true share is likely {interval_text(escapes)}. "
        "The option --max-escapes 0.01 of `gluon-models eval` finds the threshold for 1%."
    )
