"""Pairing and deduplicating boxes, in time that grows about linearly with their number."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from gluon_models.utils.geometry import areas, centres, sizes

MAX_DENSE_PAIRS = 10_000  # Above it, only nearest neighbors are compared.
NEIGHBOR_COUNT = 8
DUPLICATE_IOU, CROSS_CLASS_DUPLICATE_IOU = 0.45, 0.6
_CORNERS_AND_SIZES = np.array([[1.0, 0, -1, 0], [0, 1, 0, -1], [0, 0, 1, 0], [0, 0, 0, 1]])

Match = tuple[int, int, float]  # A track's row, a detection's column, and their log-odds.


def find_neighbors(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the indices of the `points` to compare with each of `queries`.

    The shape is (queries, NEIGHBOR_COUNT), or (1, points) if comparing all pairs is cheaper.
    """
    if len(queries) * len(points) <= MAX_DENSE_PAIRS:
        return np.arange(len(points))[None]
    return KDTree(points).query(queries, range(1, min(NEIGHBOR_COUNT, len(points)) + 1))[1]


def solve_assignment(log_odds: np.ndarray, neighbors: np.ndarray | None, column_count: int) -> list[Match]:
    """Return the one-to-one pairs with the greatest sum of positive `log_odds`.

    `log_odds[row, k]` is for column `neighbors[row, k]`, or for column k if `neighbors` is None.
    """
    if neighbors is None:
        rows, columns = linear_sum_assignment(np.maximum(log_odds, 0.0), maximize=True)
        values = log_odds[rows, columns]
    else:
        # Each row gets a dummy column, which means "unmatched". The offset of 1 keeps its weight nonzero.
        all_rows = np.arange(len(log_odds))
        pair_rows, slots = np.nonzero(log_odds > 0)
        weights = np.append(log_odds[pair_rows, slots] + 1, np.ones(len(all_rows)))
        indices = np.append(pair_rows, all_rows), np.append(neighbors[pair_rows, slots], column_count + all_rows)
        graph = csr_array((weights, np.array(indices, np.int32)))
        rows, columns = min_weight_full_bipartite_matching(graph, maximize=True)
        values = (log_odds[rows] * (neighbors[rows] == columns[:, None])).sum(1)
    return [match for match in zip(rows.tolist(), columns.tolist(), values.tolist(), strict=True) if match[2] > 0]


def find_duplicates(boxes: np.ndarray, scores: list[float], class_ids: list[int], shared_ids: set[int]) -> set[int]:
    """Return the indices of the boxes that probably show the same object as a higher-scoring box.

    A box of a class in `shared_ids` is never a duplicate of a box of another class.
    """
    indices: Sequence[int] = range(len(boxes))
    if len(boxes) ** 2 > MAX_DENSE_PAIRS:
        indices = _find_overlapping(boxes)
        boxes, scores, class_ids = boxes[indices], [scores[i] for i in indices], [class_ids[i] for i in indices]
    rectangles = boxes.dot(_CORNERS_AND_SIZES).tolist()
    suppressed = _find_suppressed(rectangles, scores, class_ids, DUPLICATE_IOU)
    if len(set(class_ids)) > 1:
        group_ids = [class_id + 1 if class_id in shared_ids else 0 for class_id in class_ids]
        suppressed |= _find_suppressed(rectangles, scores, group_ids, CROSS_CLASS_DUPLICATE_IOU)
    return {indices[position] for position in suppressed}


def _find_suppressed(rectangles: list, scores: list[float], group_ids: list[int], max_iou: float) -> set[int]:
    """Return the indices of the (x, y, width, height) `rectangles` that NMS removes within each group."""
    kept = cv2.dnn.NMSBoxesBatched(rectangles, scores, group_ids, 0, max_iou)
    return set() if len(kept) == len(scores) else set(range(len(scores))).difference(np.asarray(kept).tolist())


def _find_overlapping(boxes: np.ndarray) -> list[int]:
    """Return the indices of the boxes whose IoU with a neighbor exceeds DUPLICATE_IOU. NMS takes quadratic time."""
    neighbors = find_neighbors(centres(boxes), centres(boxes))
    own, others = boxes[:, None], boxes[neighbors]
    overlaps = np.concatenate([np.maximum(own, others)[..., :2], np.minimum(own, others)[..., 2:]], -1)
    shared = areas(overlaps) * (sizes(overlaps)[..., 0] > 0)
    is_overlapping = shared > DUPLICATE_IOU * (areas(own) + areas(others) - shared)
    return np.flatnonzero((is_overlapping & (neighbors != np.arange(len(boxes))[:, None])).any(1)).tolist()
