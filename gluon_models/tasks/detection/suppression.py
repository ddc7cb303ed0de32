"""Greedy suppression of duplicate detections, in O(N log N) time and linear memory for spatially spread boxes."""

from collections.abc import Callable, Iterable, Sequence

import cv2
import numpy as np

from gluon_models.results import Detections
from gluon_models.tasks.detection.spatial_join import find_intersecting_pairs, intersect_boxes
from gluon_models.utils.geometry import SAME_BOX, areas, centres, iou, sizes

# Up to these numbers of boxes, comparing all pairs is faster than a spatial join.
NMS_BLOCK_SIZE = 1024
CROSS_CLASS_BLOCK_SIZE = 128


def suppress(found: Detections, max_iou: float) -> Detections:
    """Apply per-class non-maximum suppression (NMS) at the IoU threshold `max_iou`. A value of 1 disables it."""
    if len(found) < 2 or max_iou >= 1:
        return found
    boxes, class_ids = found.boxes, found.class_ids.astype(np.int32)
    rectangles = np.column_stack([boxes[:, :2], sizes(boxes)])

    def select_in_block(indices: np.ndarray) -> np.ndarray:
        kept = cv2.dnn.NMSBoxesBatched(rectangles[indices], found.scores[indices], class_ids[indices], 0, max_iou)
        return indices[np.asarray(kept, int)]

    def find_suppressed(kept: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        return _find_duplicate_pairs(boxes[kept], boxes[candidates], max_iou, class_ids[kept], class_ids[candidates])[1]

    order = np.argsort(-found.scores, kind="stable")
    return found[_select_greedily(order, NMS_BLOCK_SIZE, select_in_block, find_suppressed)]


def one_class_a_box(found: Detections, shared: Iterable[Sequence[str]]) -> Detections:
    """Drop each box that duplicates an earlier one of another class, unless a set in `shared` has both classes."""
    if len(found) < 2 or len(found.classes) < 2:
        return found
    boxes, class_ids = found.boxes, found.class_ids
    is_exclusive = ~np.eye(len(found.classes), dtype=bool)
    for names in shared:
        is_member = np.isin(found.classes, names)
        is_exclusive &= ~(is_member[:, None] & is_member)

    def select_in_block(indices: np.ndarray) -> np.ndarray:
        is_duplicate = np.triu(iou(boxes[indices], boxes[indices]) > SAME_BOX, 1)
        is_duplicate &= is_exclusive[class_ids[indices, None], class_ids[indices]]
        is_kept = np.ones(len(indices), bool)
        for row in np.flatnonzero(is_duplicate.any(1)):
            if is_kept[row]:
                is_kept &= ~is_duplicate[row]
        return indices[is_kept]

    def find_suppressed(kept: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        rows, columns = _find_duplicate_pairs(boxes[kept], boxes[candidates], SAME_BOX)
        return columns[is_exclusive[class_ids[kept[rows]], class_ids[candidates[columns]]]]

    kept = _select_greedily(np.arange(len(found)), CROSS_CLASS_BLOCK_SIZE, select_in_block, find_suppressed)
    return found if len(kept) == len(found) else found[kept]


def _select_greedily(
    indices: np.ndarray,
    block_size: int,
    select_in_block: Callable[[np.ndarray], np.ndarray],
    find_suppressed: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    """Return the `indices`, ordered by descending score, that no earlier selected index suppresses.

    The result equals that of one sequential pass. `select_in_block` does that pass for at most `block_size` indices.
    `find_suppressed(kept, candidates)` returns the positions in `candidates` that an index in `kept` suppresses.
    """
    if len(indices) <= block_size:
        return select_in_block(indices)
    first_half, second_half = np.array_split(indices, 2)
    kept = _select_greedily(first_half, block_size, select_in_block, find_suppressed)
    remaining = np.delete(second_half, find_suppressed(kept, second_half))
    return np.concatenate([kept, _select_greedily(remaining, block_size, select_in_block, find_suppressed)])


def _find_duplicate_pairs(
    a: np.ndarray, b: np.ndarray, iou_threshold: float, a_groups: np.ndarray | int = 0, b_groups: np.ndarray | int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices into `a` and `b` of the pairs in one group whose IoU exceeds `iou_threshold`."""

    def shrink_boxes(boxes: np.ndarray) -> np.ndarray:
        half_sizes = sizes(boxes) * (1 - iou_threshold) / 2
        return np.hstack([centres(boxes) - half_sizes, centres(boxes) + half_sizes])

    # Such a pair overlaps by more than `iou_threshold` times either width and height, so the shrunk boxes intersect.
    rows, columns = find_intersecting_pairs(shrink_boxes(a), shrink_boxes(b), a_groups, b_groups)
    a, b = a[rows], b[columns]
    shared_areas = areas(intersect_boxes(a, b))
    is_duplicate = shared_areas > iou_threshold * (areas(a) + areas(b) - shared_areas)
    return rows[is_duplicate], columns[is_duplicate]
