"""Average precision, by the Pascal VOC and the COCO rules. Classes are matched by name."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from gluon_models.core.matching import HIT_IOU, IGNORED, Pair, Truth, match, must_be_found, pair_up
from gluon_models.results import ANY_CLASS, Detections

COCO_IOUS = np.linspace(0.5, 0.95, 10)
COUNT_BIAS_WEIGHT = 0.4  # Below 0.5, admitting only false positives to fill up the count never pays.


class Curve(NamedTuple):
    """Precision and recall as the threshold falls through `scores`."""

    scores: np.ndarray
    precision: np.ndarray
    recall: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, hits: np.ndarray, objects: int) -> "Curve":
        """`hits` says of each detection, best first, whether it is right."""
        return cls(scores, hits.cumsum() / np.arange(1, len(hits) + 1), hits.cumsum() / max(objects, 1))

    def _envelope(self) -> np.ndarray:
        return np.maximum.accumulate(self.precision[::-1])[::-1]

    def all_point_ap(self) -> float:
        return float(np.diff(self.recall, prepend=0) @ self._envelope())

    def eleven_point_ap(self) -> float:
        return float(np.append(self._envelope(), 0)[self.recall.searchsorted(np.arange(0, 1.1, 0.1))].mean())


class DetectionEvaluator:
    def __init__(self, least_iou: float = HIT_IOU) -> None:
        """`least_iou` makes a hit in the curves, and so by the Pascal VOC rules."""
        self._least_iou = least_iou
        self.reset()

    def reset(self) -> None:
        self.images: list[tuple[Detections, Sequence[Truth]]] = []
        self._counts: dict[str, int] = defaultdict(int)
        self._judged: dict[str, list[np.ndarray]] = defaultdict(list)

    def add(self, found: Detections, truths: Sequence[Truth]) -> None:
        self.images.append((found, truths))
        for truth in filter(must_be_found, truths):
            self._counts[truth.name] += 1
        matches = match(found, truths, self._least_iou)
        judged = np.column_stack([found.scores, matches >= 0])
        for class_id in np.unique(found.class_ids):
            self._judged[found.classes[class_id]].append(judged[(found.class_ids == class_id) & (matches != IGNORED)])

    @property
    def true_classes(self) -> list[str]:
        """The classes that have objects to find."""
        return sorted(self._counts)

    def curve(self, *names: str) -> Curve:
        """Return the curve of the named classes taken together."""
        rows = np.concatenate([np.empty((0, 2)), *(part for name in names for part in self._judged[name])])
        scores, hits = rows[np.argsort(-rows[:, 0], kind="stable")].T
        return Curve.of(scores, hits, sum(self._counts.get(name, 0) for name in names))

    def pairs(self, threshold: float) -> list[list[Pair]]:
        """Return what became of each image's detections and labels at `threshold`."""
        return [pair_up(found[found.scores >= threshold], truths) for found, truths in self.images]

    def confusions(self, threshold: float) -> Counter[tuple[str, str]]:
        """Count each true class with the class found there. An empty name is a miss or a false alarm."""
        counts = Counter[tuple[str, str]]()
        for kind, found, truth, _ in chain.from_iterable(self.pairs(threshold)):
            name, label = truth.name if truth else "", found.label if found else ""
            counts.update([(name, ""), ("", label)] if kind == "loose" else [(name, label)])
        return counts

    def best_threshold(self) -> float | None:
        """Return the threshold with the best F1 after a penalty on count bias, or None if nothing was found.

        F1 is flat near its peak, where precision usually exceeds recall, so F1 alone gives noisy, low counts.
        """
        scores, precision, recall = self.curve(*{*self._counts, *self._judged})
        if not recall.any():
            return None
        f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-9)
        count_bias = np.arange(1, len(scores) + 1) / sum(self._counts.values()) - 1
        best = np.argmax(f1 * (1 - COUNT_BIAS_WEIGHT * abs(count_bias)))
        # Halfway to the next score down leaves a margin on both sides.
        return round(float(scores[best] + np.append(scores, 0)[best + 1]) / 2, 3)

    def summarise(self) -> dict[str, Any]:
        """Return means over the classes that have objects to find, and each class's own figures."""
        names = self.true_classes
        classes = {
            name: {
                "mAP": coco,
                "mAP50": (curve := self.curve(name)).all_point_ap(),
                "mAP50_voc07": curve.eleven_point_ap(),
                "objects": self._counts[name],
            }
            for name, coco in zip(names, self._coco_aps(names), strict=True)
        }
        keys = ("mAP", "mAP50", "mAP50_voc07")
        return {key: sum(c[key] for c in classes.values()) / max(len(names), 1) for key in keys} | {"classes": classes}

    def _coco_aps(self, names: list[str]) -> list[float]:
        ids = {name: index for index, name in enumerate(names)}
        truths: list[dict[str, Any]] = []
        found: list[dict[str, Any]] = []

        def add(to: list[dict[str, Any]], image: int, name: str, box: Sequence[float], **fields: Any) -> None:
            if name in ids:
                bbox = [box[0], box[1], box[2] - box[0], box[3] - box[1]]
                to.append({"id": len(to) + 1, "image_id": image, "category_id": ids[name], "bbox": bbox, **fields})

        for image, (detections, objects) in enumerate(self.images):
            for truth in objects:
                for name in names if truth.name == ANY_CLASS else [truth.name]:
                    # COCO has no `difficult`, but it ignores objects whose area is out of range.
                    add(truths, image, name, truth.box, iscrowd=int(truth.crowd), area=-1 if truth.difficult else 1)
            for item in detections:
                add(found, image, item.label, item.box.tolist(), score=item.score, iscrowd=0, area=1)
        if not found:
            return [0.0] * len(names)
        frame = {
            "images": [{"id": image} for image in range(len(self.images))],
            "categories": [{"id": index} for index in ids.values()],
        }
        sets = (COCO({**frame, "annotations": annotations}) for annotations in (truths, found))
        evaluation = COCOeval_faster(*sets, "bbox", print_function=lambda *_: None)
        evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, 2]], ["all"]
        # COCO's cap of 100 would put a full score out of reach for fuller images.
        max_object_count = max(len(objects) for _, objects in self.images)
        evaluation.params.maxDets = [100 if max_object_count <= 100 else 2 * max_object_count]
        evaluation.evaluate()
        evaluation.accumulate()
        return evaluation.eval["precision"][..., 0, 0].mean((0, 1)).tolist()


def maps_without(
    images: Sequence[tuple[Detections, Sequence[Truth]]], parts: Sequence[np.ndarray]
) -> dict[str, np.ndarray]:
    """Return mAP and mAP50 with each of `parts`, the indices of some images, left out in turn.

    The Pascal VOC rules stand in for COCO's, which differ too little to change how the figures vary.
    """
    scores = np.concatenate([found.scores for found, _ in images])
    labels = np.array([label for found, _ in images for label in found.labels], str)
    matches = np.hstack([[match(found, truths, least) for least in COCO_IOUS] for found, truths in images])
    part_of_image = np.zeros(len(images), int)
    objects: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(parts), int))
    for part, indices in enumerate(parts):
        part_of_image[indices] = part
        for truth in filter(must_be_found, chain.from_iterable(images[index][1] for index in indices)):
            objects[truth.name][part] += 1
    part_of = np.repeat(part_of_image, [len(found) for found, _ in images])

    totals, classes = np.zeros((len(parts), len(COCO_IOUS))), np.zeros(len(parts))
    for name, counts in objects.items():
        rows = np.flatnonzero(labels == name)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        left = counts.sum() - counts
        classes += left > 0
        for level, own in enumerate(matches[:, rows]):
            # What follows the last hit changes no average precision.
            counted = np.flatnonzero(own[: np.flatnonzero(own >= 0).max(initial=-1) + 1] != IGNORED)
            for part in range(len(parts) if len(counted) else 0):
                kept = counted[part_of[rows[counted]] != part]
                totals[part, level] += Curve.of(scores[rows[kept]], own[kept] >= 0, left[part]).all_point_ap()
    means = totals / np.maximum(classes, 1)[:, None]
    return {"mAP": means.mean(1), "mAP50": means[:, 0]}
