"""DetectionEvaluator behind the interface of GluonCV's metrics."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gluon_models.core.metrics import Curve, DetectionEvaluator
from gluon_models.data.batchify import as_numpy
from gluon_models.data.formats.annotation import LabelledBox
from gluon_models.results import ANY_CLASS, Detections


class VOCMApMetric:
    """Mean average precision (mAP) with the all-point interpolation of Pascal VOC 2010.

    Box coordinates are continuous, whereas GluonCV adds 1 pixel to each width and height.

    Args:
        iou_thresh: The IoU threshold for matching a detection to a ground-truth box.
        class_names: The class names, by class id. If given, `get` also returns the AP of each class.

    Examples:
        >>> metric = VOCMApMetric(class_names=["pill"])
        >>> detections = Detections([[10, 10, 50, 50]], [0.9], [0], ("pill",))
        >>> metric.add(detections, np.array([[10, 10, 50, 52, 0, 0]]))
        >>> metric.get()
        (['pill', 'mAP'], [1.0, 1.0])
    """

    def __init__(self, iou_thresh: float = 0.5, class_names: Sequence[str] | None = None) -> None:
        self.class_names = class_names
        self._evaluator = DetectionEvaluator(iou_thresh)

    def reset(self) -> None:
        """Discard the accumulated detections and ground truth."""
        self._evaluator.reset()

    def add(self, found: Detections, label: np.ndarray) -> None:
        """Accumulate one image.

        Args:
            found: The result of `predict`. Use a low threshold, so that the precision-recall curve is complete.
            label: The (N, 6) ground truth, as `VOCDetection` returns it.
        """
        self._add(found.boxes, found.class_ids, found.scores, label[:, :4], label[:, 4], label[:, 5])

    def update(
        self,
        pred_bboxes: Any,
        pred_labels: Any,
        pred_scores: Any,
        gt_bboxes: Any,
        gt_labels: Any,
        gt_difficults: Any = None,
    ) -> None:
        """Accumulate a batch, with GluonCV's arguments.

        Each argument is an NDArray or a NumPy array, or a list with one of them for each device.

        Args:
            pred_bboxes: (B, N, 4) predicted boxes, as x0, y0, x1, y1.
            pred_labels: (B, N) or (B, N, 1) predicted class ids, padded with -1.
            pred_scores: (B, N) or (B, N, 1) confidence scores.
            gt_bboxes: (B, M, 4) ground-truth boxes.
            gt_labels: (B, M) or (B, M, 1) ground-truth class ids. -1 marks padding, or a region to ignore.
            gt_difficults: Flags of the same shape, which are 1 for a difficult object. By default all are 0.

        Raises:
            ValueError: If the arguments differ in batch size.
        """
        fields = [_by_image(field) for field in (pred_bboxes, pred_labels, pred_scores, gt_bboxes, gt_labels)]
        difficults = _by_image(gt_difficults) or map(np.zeros_like, fields[-1])
        for image in zip(*fields, difficults, strict=True):
            self._add(*image)

    def _add(self, *image: np.ndarray) -> None:
        boxes, ids, scores, true_boxes, true_ids, difficults = image
        # The evaluator matches classes by name, so each is named after its index.
        ids = ids.ravel().astype(int)
        found = Detections(boxes, scores.ravel(), ids, tuple(map(str, range(ids.max(initial=0) + 1))))[ids >= 0]
        truths = [
            LabelledBox(ANY_CLASS if index < 0 else str(int(index)), tuple(box), bool(difficult), crowd=index < 0)
            for box, index, difficult in zip(true_boxes.tolist(), true_ids.flat, difficults.flat, strict=True)
        ]
        self._evaluator.add(found[np.argsort(-found.scores, kind="stable")], truths)

    def get(self) -> tuple[str, float] | tuple[list[str], list[float]]:
        """Compute the metric over the accumulated images.

        Returns:
            `("VOCMeanAP", mAP)` or, with `class_names`, a list of names and a list of values: the AP of each class,
            followed by the mAP. A class without ground truth has an AP of NaN, and is excluded from the mean.
        """
        evaluator = self._evaluator
        precisions = {int(name): self._average_precision(evaluator.curve(name)) for name in evaluator.true_classes}
        mean = sum(precisions.values()) / len(precisions) if precisions else math.nan
        if self.class_names is None:
            return "VOCMeanAP", mean
        by_class = [precisions.get(index, math.nan) for index in range(len(self.class_names))]
        return [*self.class_names, "mAP"], [*by_class, mean]

    def _average_precision(self, curve: Curve) -> float:
        return curve.all_point_ap()


class VOC07MApMetric(VOCMApMetric):
    """Mean average precision (mAP) with the 11-point interpolation of Pascal VOC 2007.

    It has the methods of [`VOCMApMetric`][gluon_models.core.VOCMApMetric].

    Args:
        iou_thresh: The IoU threshold for matching a detection to a ground-truth box.
        class_names: The class names, by class id. If given, `get` also returns the AP of each class.
    """

    def _average_precision(self, curve: Curve) -> float:
        return curve.eleven_point_ap()


def _by_image(field: Any) -> list[np.ndarray]:
    batches = field if isinstance(field, list | tuple) else [field]
    return [image for batch in batches if batch is not None for image in as_numpy(batch)]
