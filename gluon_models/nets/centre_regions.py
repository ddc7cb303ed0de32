"""How the CenterNets learn from few pictures: each object teaches all the cells around its centre, not one."""

from collections.abc import Sequence

import numpy as np

from gluon_models.core.losses import background_focal, iou_and_giou, masked_l1, quality_focal
from gluon_models.core.recipe import Recipe, Targets
from gluon_models.core.targets import cell_centres, claim_cells
from gluon_models.data.detection.transforms import Scene
from gluon_models.nets.layers import flatten_cells
from gluon_models.utils.geometry import SAME_BOX, iou
from gluon_models.utils.image import size_of
from gluon_models.utils.mx import Ops, Tensor

SPREAD, PEAK_SPREAD = 0.14, 0.09  # The sigma of a centre region, as a share of its box; and the same under `peaks`.
MOST_CELLS = 6  # A larger centre counts as this many cells, so that it doesn't drown the box loss.
BOX_WEIGHT = 5


class CentreRegions(Recipe):
    """A network with one map of cells, whose first output is the classes' logits."""

    stride: int
    scores_nearness = False  # A cell's score tells how near a centre is, and not how well its box fits.
    has_corners = False

    def shapes(self, F: Ops, outputs: Sequence[Tensor]) -> dict[str, Tensor]:
        """Return each cell's `boxes` in input pixels, and its `corners` if it has them."""
        raise NotImplementedError

    def encode(self, example: Scene) -> Targets:
        boxes, class_ids = example.objects
        size, spread = size_of(example.image), PEAK_SPREAD if self.scores_nearness else SPREAD
        owner, closeness, mass = claim_cells(boxes, size, self.stride, spread)

        def of_owner(rows: np.ndarray, background: float) -> np.ndarray:
            """Spread a row for each object over its cells, as (columns, H, W)."""
            background_row = np.full(rows.shape[1], background)  # It goes last, where the owner -1 finds it.
            table = np.vstack([rows, background_row], dtype=np.float32)
            return table.T[:, owner]

        corners = example.corners[example.class_ids >= 0].reshape(-1, 8)
        shapes = of_owner(np.hstack([boxes, corners]) if self.has_corners else boxes, 0)
        classes = of_owner(self._classes_on_each_box(boxes, class_ids), -1)

        is_outside_ignored = example.counts(cell_centres(size, self.stride))
        is_counted = np.maximum(is_outside_ignored, closeness > 0.5)  # An object's centre counts wherever it lies.
        score_weight = is_counted * np.minimum(1, MOST_CELLS / mass)
        box_weight = closeness / mass  # It sums to 1 over each object.
        arrays = classes, closeness[None], score_weight[None], shapes, box_weight[None]
        return Targets(arrays, amount=len(boxes))

    def _classes_on_each_box(self, boxes: np.ndarray, class_ids: np.ndarray) -> np.ndarray:
        """Return (N, layers): each box's class, then the other classes labelled on that very box, or -1."""
        layers = np.full((len(boxes), self._class_layers), -1)
        layers[:, 0] = class_ids
        if self.spec.shared_boxes:
            for row, is_same in zip(layers, iou(boxes, boxes) > SAME_BOX, strict=True):
                others = np.setdiff1d(class_ids[is_same], row[0])[: len(row) - 1]
                row[1 : 1 + len(others)] = others
        return layers

    @property
    def _class_layers(self) -> int:
        return max(map(len, self.spec.shared_boxes), default=1)

    def losses(self, F: Ops, outputs: Sequence[Tensor], *targets: Tensor) -> dict[str, Tensor]:
        classes, closeness, score_weight, true_shapes, weight = targets
        shapes = self.shapes(F, outputs)
        true_boxes = F.slice_axis(true_shapes, axis=1, begin=0, end=4)
        overlap, giou = iou_and_giou(F, shapes["boxes"], true_boxes)
        score = closeness if self.scores_nearness else F.BlockGrad(self.compute_score_targets(F, overlap, closeness))
        terms = {
            "heatmap": self._score_loss(F, outputs[0], classes, score, score_weight),
            "box": BOX_WEIGHT * ((1 - giou) * weight).sum(),
        }
        if self.has_corners:
            x0, y0, x1, y1 = F.split(true_boxes, 4, axis=1)
            true_corners = F.slice_axis(true_shapes, axis=1, begin=4, end=12)
            per_size = weight / F.sqrt((x1 - x0) * (y1 - y0) + 1)
            terms["corners"] = 2 * masked_l1(F, shapes["corners"], true_corners, per_size).sum()
        return terms

    def compute_score_targets(self, F: Ops, overlap: Tensor, closeness: Tensor) -> Tensor:
        """Scores that predict their box's IoU put the best boxes first, and give them the most votes."""
        return overlap * F.sqrt(F.sqrt(closeness))

    def _score_loss(self, F: Ops, logits: Tensor, classes: Tensor, score: Tensor, weight: Tensor) -> Tensor:
        """Return the summed focal loss. It is faster to take every score for background, and then mend the few."""
        background = flatten_cells(background_focal(F, logits))
        loss = F.batch_dot(background, weight.reshape((0, -1, 1))).sum()  # A sum along one axis is slow.
        for layer in range(self._class_layers):
            class_ids = F.slice_axis(classes, axis=1, begin=layer, end=layer + 1)
            own = F.pick(logits, class_ids, axis=1, keepdims=True)
            correction = quality_focal(F, own, score) - background_focal(F, own)
            loss = loss + (correction * weight * (class_ids >= 0)).sum()
        return loss
