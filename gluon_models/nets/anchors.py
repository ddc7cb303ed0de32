"""What the anchor-based detectors share. Predictions are ordered by map, then anchor, then row, then column."""

from collections.abc import Sequence

import numpy as np

from gluon_models.utils.mx import Ops, Tensor


def by_anchor(output: Tensor, anchors: int, fields: int) -> Tensor:
    """Turn (N, anchors * fields, H, W) into (N, fields, anchors, cells)."""
    return output.reshape((0, anchors, fields, -1)).transpose((0, 2, 1, 3))


def constant_pairs(F: Ops, pairs: Sequence[Sequence[float]]) -> Tensor:
    """Return x, y pairs as (1, 2, len(pairs), 1). As a parameter, they would count as weights."""
    values = [F.full((1,), float(pair[axis])) for axis in (0, 1) for pair in pairs]
    return F.concat(*values, dim=0).reshape((1, 2, -1, 1))


def field(x: Tensor, begin: int, end: int | None = None) -> Tensor:
    return x.slice_axis(axis=1, begin=begin, end=end)


def anchor_boxes(grid: Sequence[int], step: Sequence[float], sizes: Sequence[Sequence[float]]) -> np.ndarray:
    """Return boxes of `sizes` centred on every cell of a `grid` of columns and rows."""
    centres = (np.stack(np.meshgrid(*map(np.arange, grid)), -1).reshape(1, -1, 2) + 0.5) * step
    half = np.array(sizes)[:, None] / 2
    return np.concatenate([centres - half, centres + half], -1).reshape(-1, 4).astype(np.float32)


def shape_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the IoU of every width and height in `a` with every one in `b`, as if they had one centre."""
    shared = np.minimum(a[:, None], b).prod(2)
    return shared / (a.prod(1)[:, None] + b.prod(1) - shared)


def kmeans_anchors(sizes: np.ndarray, count: int) -> list[list[float]]:
    """Cluster box sizes by IoU, and return the clusters' means from small to large."""
    ordered = sizes[np.argsort(sizes.prod(1))]
    # Starting evenly spread in scale gives rare sizes an anchor too, and needs no randomness.
    scales = np.sqrt(ordered.prod(1))
    starts = np.geomspace(np.quantile(scales, 0.02), np.quantile(scales, 0.98), count)
    anchors = ordered[np.minimum(scales.searchsorted(starts), len(ordered) - 1)].astype(float)
    for _ in range(50):
        nearest = shape_iou(sizes, anchors).argmax(1)
        for index in np.unique(nearest):
            anchors[index] = sizes[nearest == index].mean(0)
    return np.maximum(anchors[np.argsort(anchors.prod(1))], 1).round(1).tolist()
