"""Cutting a large image into overlapping tiles, and joining what was found in them."""

import math
from collections import defaultdict
from dataclasses import replace
from itertools import product

import numpy as np

from gluon_models.results import Detections
from gluon_models.tasks.detection.spatial_join import find_intersecting_pairs, intersect_boxes
from gluon_models.utils.geometry import areas, sizes
from gluon_models.utils.image import Size

OVERLAP = 0.25
MIN_SCORE_RATIO = 0.25  # A box neither replaces nor extends a piece that scores more than 4 times as high.


def windows(size: Size, tile: int) -> list[tuple[int, int, int, int]]:
    """Return tiles as x0, y0, x1, y1 that cover an image of `size` evenly."""

    def spans(length: int) -> list[tuple[int, int]]:
        spare = max(length - tile, 0)
        starts = np.linspace(0, spare, 1 + math.ceil(spare / (tile * (1 - OVERLAP))))
        return [(round(start), min(round(start) + tile, length)) for start in starts]

    return [(x0, y0, x1, y1) for (y0, y1), (x0, x1) in product(spans(size[1]), spans(size[0]))]


def is_cut(boxes: np.ndarray, window: tuple[int, int, int, int], size: Size) -> np.ndarray:
    """Return which boxes, in the whole image's pixels, end near a seam of their tile."""
    is_seam = np.array(window) != (0, 0, *size)
    slack = np.tile(np.maximum(0.25 * sizes(boxes), 4), 2)
    return ((abs(boxes - window) < slack) & is_seam).any(1)


def mend_cut_boxes(whole: Detections, cut: Detections) -> Detections:
    """Return the `cut` boxes that no `whole` box accounts for, with the pieces of one object joined."""
    rows, columns = find_intersecting_pairs(whole.boxes, cut.boxes, whole.class_ids, cut.class_ids)
    a, b = whole.boxes[rows], cut.boxes[columns]
    is_covered = areas(intersect_boxes(a, b)) > 0.4 * np.minimum(areas(a), areas(b))
    is_covered &= whole.scores[rows] >= MIN_SCORE_RATIO * cut.scores[columns]
    return _merge_pieces(cut[np.delete(np.arange(len(cut)), columns[is_covered])])


def _merge_pieces(pieces: Detections) -> Detections:
    """Replace the pieces of each object by their bounding box, with the score of the first piece."""
    rows, columns = find_intersecting_pairs(pieces.boxes, pieces.boxes, pieces.class_ids, pieces.class_ids)
    earlier_neighbors = defaultdict(list)
    for row, column in zip(rows[rows < columns].tolist(), columns[rows < columns].tolist(), strict=True):
        earlier_neighbors[column].append(row)
    boxes, parents = pieces.boxes.copy(), list(range(len(pieces)))

    def find_root(index: int) -> int:
        while parents[index] != index:
            index = parents[index]
        return index

    for index, neighbors in sorted(earlier_neighbors.items()):
        roots = np.array(sorted(set(map(find_root, neighbors))))
        shared_sizes = sizes(intersect_boxes(boxes[roots], boxes[[index]]))
        # Pieces of one object agree in their extent along the seam.
        is_aligned = (shared_sizes > 0.7 * np.minimum(sizes(boxes[roots]), sizes(boxes[index]))).any(1)
        is_aligned &= pieces.scores[index] >= MIN_SCORE_RATIO * pieces.scores[roots]
        members = [*roots[is_aligned].tolist(), index]
        boxes[members[0]] = *boxes[members, :2].min(0), *boxes[members, 2:].max(0)
        for member in members:
            parents[member] = members[0]
    return replace(pieces, boxes=boxes)[np.equal(parents, np.arange(len(pieces)))]
