"""Decoding a whole batch with one set of array operations. Image by image, it would take longer than a GPU's run."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from gluon_models.inference.batching import Outputs
from gluon_models.results import Detections
from gluon_models.runs.spec import ModelSpec
from gluon_models.tasks.detection.spatial_join import find_intersecting_pairs, intersect_boxes
from gluon_models.tasks.detection.suppression import NMS_BLOCK_SIZE, one_class_a_box
from gluon_models.utils.geometry import SAME_BOX, areas, sizes
from gluon_models.utils.image import Size


def decode_batch(
    outputs: Sequence[Outputs], min_score: float, spec: ModelSpec, image_sizes: list[Size], fitted_sizes: Sequence[Size]
) -> list[Detections] | None:
    """Return each image's detections after NMS, clipping and `one_class_a_box`.

    Returns None if an image has more than NMS_BLOCK_SIZE candidates, which need `suppress`.
    """
    image_count = len(outputs)
    rows = {name: np.concatenate([output[name].T for output in outputs]) for name in outputs[0]}
    cells, class_ids = np.divmod(np.flatnonzero(rows["scores"] >= min_score), len(spec.classes))
    image_indices = np.repeat(np.arange(image_count), [output["scores"].shape[1] for output in outputs])[cells]
    if np.bincount(image_indices, minlength=1).max() > NMS_BLOCK_SIZE:
        return None
    order = np.lexsort((class_ids, -rows["scores"][cells, class_ids], image_indices))
    cells, class_ids = cells[order], class_ids[order]
    scales = np.divide(image_sizes, fitted_sizes, dtype=np.float32)[image_indices, None]
    boxes = (rows["boxes"][cells].reshape(-1, 2, 2) * scales).reshape(-1, 4)
    corners = rows["corners"][cells].reshape(-1, 4, 2) * scales if "corners" in rows else None
    batch = Detections(boxes, rows["scores"][cells, class_ids], class_ids, spec.classes, corners)

    is_kept = _compute_nms_mask(batch, _get_slices(image_indices, image_count), spec.nms_iou)
    boxes.clip(0, np.tile(np.array(image_sizes, np.float32), 2)[image_indices], out=boxes)
    is_kept &= sizes(boxes).min(1) > 0
    batch, image_indices = batch[is_kept], image_indices[is_kept]
    results = [_slice_detections(batch, image_slice) for image_slice in _get_slices(image_indices, image_count)]
    for index in _find_images_with_duplicates(batch, image_indices):
        results[index] = one_class_a_box(results[index], spec.shared_boxes)
    return results


def _get_slices(image_indices: np.ndarray, image_count: int) -> list[slice]:
    """Return each image's slice of the ascending `image_indices`."""
    return [slice(*bounds) for bounds in pairwise(image_indices.searchsorted(np.arange(image_count + 1)).tolist())]


def _slice_detections(batch: Detections, rows: slice) -> Detections:
    corners = None if batch.corners is None else batch.corners[rows]
    return Detections(batch.boxes[rows], batch.scores[rows], batch.class_ids[rows], batch.classes, corners)


def _compute_nms_mask(batch: Detections, image_slices: list[slice], iou_threshold: float) -> np.ndarray:
    if iou_threshold >= 1:
        return np.ones(len(batch), bool)
    is_kept = np.zeros(len(batch), bool)
    rectangles, class_ids = np.hstack([batch.boxes[:, :2], sizes(batch.boxes)]), batch.class_ids.astype(np.int32)
    for rows in image_slices:
        if rows.start < rows.stop:
            kept = cv2.dnn.NMSBoxesBatched(rectangles[rows], batch.scores[rows], class_ids[rows], 0, iou_threshold)
            is_kept[rows][np.asarray(kept, int)] = True
    return is_kept


def _find_images_with_duplicates(batch: Detections, image_indices: np.ndarray) -> list[int]:
    """Return the images in which the intersection of two classes' boxes is large enough for an IoU of SAME_BOX."""
    if len(batch.classes) < 2:
        return []
    first, second = find_intersecting_pairs(batch.boxes, batch.boxes, image_indices, image_indices)
    is_duplicate = batch.class_ids[first] < batch.class_ids[second]
    a, b = batch.boxes[first], batch.boxes[second]
    is_duplicate &= areas(intersect_boxes(a, b)) >= SAME_BOX * np.maximum(areas(a), areas(b))
    return np.unique(image_indices[first[is_duplicate]]).tolist()
