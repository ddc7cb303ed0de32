"""Task-aligned targets and losses (Feng et al., 2021) for a detector with several pyramid levels.

NumPy selects a few candidate cells for each object. The graph weights them by how well each already predicts the
object, so the work is linear in the number of objects.
"""

import math
from collections.abc import Sequence

import numpy as np

from gluon_models.core.losses import background_focal, iou_and_giou, quality_focal
from gluon_models.core.targets import cell_centres
from gluon_models.data.detection.transforms import Scene
from gluon_models.utils.geometry import centres, sizes
from gluon_models.utils.image import Size, size_of
from gluon_models.utils.mx import Ops, Tensor

BOX_WEIGHT = 8
IOU_EXPONENT = 6  # Of a candidate's alignment, which is sqrt(score) * IoU ** IOU_EXPONENT.
TYPICAL_CELLS = 5  # The side of the objects that a level fits best, in cells of that level.
MIN_RADIUS = 0.75  # In cells. A cell this near to the center is a candidate even if it lies outside the box.
MIN_OBJECT_SLOTS = 16
_NEIGHBORS = np.indices((3, 3)).reshape(2, -1).T - 1


def select_candidates(boxes: np.ndarray, input_size: Size, strides: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Select up to 3x3 cells around each box's center, on each of the two levels that fit its size best.

    Returns:
        The (N, 18) indices into the concatenated cells of all levels, and whether each is a candidate. No cell is a
        candidate of two boxes.
    """
    grids = -(-np.array(input_size) // np.array(strides)[:, None])
    level_starts = np.cumsum(grids.prod(1)) - grids.prod(1)
    box_sizes = sizes(boxes)
    mean_sides = np.maximum(box_sizes.mean(1), 1e-3)
    best_levels = np.log2(mean_sides / (TYPICAL_CELLS * strides[0]))
    # The next level starts at 0.7 and not at 1, as coarser levels have the larger receptive field.
    levels = np.clip(best_levels + 0.3, 0, len(strides) - 2).astype(int)[:, None, None] + [[0], [1]]
    level_strides = np.take(strides, levels)[..., None]
    centers = centres(boxes)[:, None, None] / level_strides
    cells = centers.astype(int) + _NEIGHBORS  # (N, 2 levels, 9, x and y)
    distances = abs(cells + 0.5 - centers)
    radii = np.maximum(box_sizes[:, None, None] / level_strides / 2, MIN_RADIUS)
    is_candidate = ((distances <= radii) & (cells >= 0) & (cells < grids[levels])).all(3)
    is_candidate[:, 1] &= mean_sides[:, None] >= level_strides[:, 1, 0]
    indices = level_starts[levels] + cells[..., 1] * grids[levels, 0] + cells[..., 0]

    # A contested cell goes to the nearest center, or between concentric boxes to the one that fits the level better.
    costs = np.hypot(distances[..., 0], distances[..., 1]) + 0.3 * abs(levels - best_levels[:, None, None])
    costs += 0.25 * np.log2(is_candidate.sum((1, 2), keepdims=True) + 1)  # A box with few candidates can spare none.
    by_cost = np.flatnonzero(is_candidate)[np.argsort(costs[is_candidate], kind="stable")]
    is_assigned = np.zeros(indices.size, bool)
    is_assigned[by_cost[np.unique(indices.ravel()[by_cost], return_index=True)[1]]] = True
    shape = len(boxes), 2 * len(_NEIGHBORS)
    return (indices.ravel() * is_assigned).reshape(shape), is_assigned.reshape(shape)


def encode_targets(example: Scene, class_layers: np.ndarray, strides: Sequence[int]) -> tuple[np.ndarray, ...]:
    """Return the targets of `compute_losses`. `class_layers` has a row of class ids for each object, padded with -1."""
    boxes, input_size = example.objects[0], size_of(example.image)
    indices, is_candidate = select_candidates(boxes, input_size, strides)
    if (example.class_ids < 0).any():
        cell_weights = np.concatenate([example.counts(cell_centres(input_size, s)).ravel() for s in strides])
        cell_weights[indices[is_candidate]] = 1
    else:
        cell_weights = np.ones(sum(math.prod(-(-side // s) for side in input_size) for s in strides), np.float32)
    # Padding to a power of two leaves few distinct shapes for an executor to plan or capture.
    slot_count = max(MIN_OBJECT_SLOTS, 1 << (len(boxes) - 1).bit_length())
    per_object = []
    for rows in (indices, is_candidate, boxes, class_layers):
        per_object.append(np.zeros((slot_count, rows.shape[1]), np.float32))
        per_object[-1][: len(rows)] = rows
    return cell_weights, *per_object


def compute_losses(
    F: Ops, logits: Tensor, boxes: Tensor, targets: Sequence[Tensor], class_layer_count: int
) -> dict[str, Tensor]:
    """Return the summed class and box losses of (N, classes, K) `logits` and (N, 4, K) `boxes`."""
    cell_weights, indices, is_candidate, true_boxes, class_layers = targets
    image_indices = F.broadcast_like(F.contrib.arange_like(indices, axis=0).reshape((-1, 1, 1)), indices)
    image_indices = F.BlockGrad(image_indices)
    candidate_boxes = F.gather_nd(boxes.transpose((0, 2, 1)), F.stack(image_indices, indices)).transpose((0, 3, 1, 2))
    true_boxes = F.broadcast_like(true_boxes.transpose((0, 2, 1)).expand_dims(3), F.BlockGrad(candidate_boxes))
    overlap, giou = (F.reshape_like(value, indices) for value in iou_and_giou(F, candidate_boxes, true_boxes))

    class_ids = [
        F.broadcast_like(F.slice_axis(class_layers, axis=2, begin=layer, end=layer + 1), indices)
        for layer in range(class_layer_count)
    ]
    class_logits = [F.gather_nd(logits, F.stack(image_indices, F.relu(ids), indices)) for ids in class_ids]
    overlap = F.BlockGrad(overlap) * is_candidate
    # The offsets keep an object trainable while none of its candidates overlaps it or scores.
    alignment = F.sqrt(F.sigmoid(F.BlockGrad(class_logits[0])) + 1e-4) * (overlap + 0.05) ** IOU_EXPONENT * is_candidate
    scale = F.max(overlap, axis=2, keepdims=True) / (F.max(alignment, axis=2, keepdims=True) + 1e-15)
    target_scores = F.BlockGrad(F.broadcast_mul(alignment, scale))  # The best candidate's is the best IoU.
    box_weights = F.BlockGrad(F.broadcast_div(alignment, alignment.sum(axis=2, keepdims=True) + 1e-15))

    # It is faster to score every cell as background, and then to correct the candidates.
    class_loss = F.batch_dot(background_focal(F, logits), cell_weights.expand_dims(2)).sum()
    for ids, own_logits in zip(class_ids, class_logits, strict=True):
        correction = quality_focal(F, own_logits, target_scores) - background_focal(F, own_logits)
        class_loss = class_loss + (correction * is_candidate * (ids >= 0)).sum()
    return {"heatmap": class_loss, "box": BOX_WEIGHT * ((1 - giou) * box_weights).sum()}
