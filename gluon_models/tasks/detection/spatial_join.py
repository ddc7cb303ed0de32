"""Finding the intersecting pairs of two box arrays with a uniform grid, without an (N, M) matrix."""

import numpy as np

from gluon_models.utils.geometry import sizes

MAX_GRID_SIDE = 4096  # Cells along each axis, which keeps the cell keys within int64.


def intersect_boxes(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the row-wise intersections of `a` and `b`. That of a disjoint pair has a negative side."""
    return np.hstack([np.maximum(a[:, :2], b[:, :2]), np.minimum(a[:, 2:], b[:, 2:])])


def find_intersecting_pairs(
    a: np.ndarray, b: np.ndarray, a_groups: np.ndarray | int = 0, b_groups: np.ndarray | int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices into `a` and `b` of each pair with a positive intersection area and equal group ids."""
    boxes = np.concatenate([a, b])
    valid = np.flatnonzero(np.isfinite(boxes).all(1) & (sizes(boxes) > 0).all(1))
    if not len(valid):
        return valid, valid
    groups = np.concatenate([np.broadcast_to(a_groups, len(a)), np.broadcast_to(b_groups, len(b))])
    indices, keys, edge_flags = _assign_cells(boxes[valid].astype(float), groups[valid])
    indices = valid[indices]

    a_entries, b_entries = np.flatnonzero(indices < len(a)), np.flatnonzero(indices >= len(a))
    a_entries = a_entries[np.argsort(keys[a_entries])]
    starts, stops = (keys[a_entries].searchsorted(keys[b_entries], side) for side in ("left", "right"))
    positions, offsets = _expand_counts(stops - starts)
    a_entries, b_entries = a_entries[starts[positions] + offsets], b_entries[positions]
    # A pair may share several cells. Only the first column and the first row of those report it.
    is_first = (edge_flags[a_entries] | edge_flags[b_entries]) == 0b11
    rows, columns = indices[a_entries[is_first]], indices[b_entries[is_first]] - len(a)
    intersects = (sizes(intersect_boxes(a[rows], b[columns])) > 0).all(1)
    return rows[intersects], columns[intersects]


def _assign_cells(boxes: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return an entry for each cell that a box covers: the box index, the cell key, and two edge flags.

    Bit 0 of the flags marks the box's first column, and bit 1 its first row.
    """
    corners = boxes.reshape(-1, 2, 2) - boxes[:, :2].min(0)
    # With the root mean square size, a box covers 9 cells at most on average, however the sizes are distributed.
    cell_size = np.maximum(np.sqrt(np.mean(sizes(boxes) ** 2, 0)), corners.max((0, 1)) / (MAX_GRID_SIDE - 1))
    first, last = (corners / cell_size).astype(np.int64).transpose(1, 0, 2)
    column_counts, row_counts = (last - first + 1).T
    indices, offsets = _expand_counts(column_counts * row_counts)
    rows, columns = np.divmod(offsets, column_counts[indices])
    first_keys = (groups.astype(np.int64) * MAX_GRID_SIDE + first[:, 1]) * MAX_GRID_SIDE + first[:, 0]
    edge_flags = (columns == 0).astype(np.uint8) | (rows == 0).astype(np.uint8) << 1
    return indices, first_keys[indices] + rows * MAX_GRID_SIDE + columns, edge_flags


def _expand_counts(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each index `i` repeated `counts[i]` times, and the offsets from 0 to `counts[i] - 1` beside them."""
    indices = np.repeat(np.arange(len(counts)), counts)
    return indices, np.arange(len(indices)) - (np.cumsum(counts) - counts)[indices]
