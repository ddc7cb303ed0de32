"""YOLOv3 (Redmon and Farhadi, 2018)."""

import math
from collections.abc import Hashable, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from gluon_models.core.losses import binary_cross_entropy, iou_and_giou, masked_l1
from gluon_models.core.recipe import Recipe, Targets
from gluon_models.data.detection.transforms import Scene
from gluon_models.nets.anchors import (
    anchor_boxes,
    by_anchor,
    constant_pairs,
    field,
    kmeans_anchors,
    shape_iou,
)
from gluon_models.nets.backbones import make_backbone
from gluon_models.nets.backbones.darknet import DARKNETS, slimmed
from gluon_models.nets.layers import (
    cell_grid,
    conv_bn,
    flatten_cells,
    output_conv,
    sequence,
    to_corners,
    upsample,
)
from gluon_models.nets.setting_kinds import MAX_WIDTH, Activation, Slim, list_of
from gluon_models.runs.spec import ModelSpec
from gluon_models.utils.errors import UserError
from gluon_models.utils.geometry import areas, centres, iou, sizes
from gluon_models.utils.mx import Ops, Tensor
from gluon_models.utils.validation import Positive

PER_CELL = 3
NEAR_IOU = 0.75  # A cell beside an object's own learns it too, if a box that is centred there can fit this well.
LIKE_SHAPE = 0.4  # And so does each anchor whose shape has this IoU with the object's.
IGNORE_IOU = 0.7  # An unassigned anchor whose box is this good isn't punished for it.
COCO_ANCHORS = [[10, 13], [16, 30], [33, 23], [30, 61], [62, 45], [59, 119], [116, 90], [156, 198], [373, 326]]


class YoloV3(Recipe):
    """YOLOv3 on two or three scales. `default_settings` lists its settings.

    Args:
        spec: The classes, input size and settings. `get_model` creates it.
    """

    default_settings = {
        "backbone": "darknet53",
        "scales": 3,  # 2 drops the branch for small objects.
        "neck_width": 512,
        "neck_depths": [5, 5, 5],  # Convolutions before each scale's head, from the coarsest.
        "activation": "leaky",
        "anchors": None,  # Three [width, height] for each scale, in input pixels. By default, from k-means.
        "class_free": True,  # With one class, leave the class channels and their loss out.
        "dense": True,  # Several anchors learn each object. In the paper, one does.
        "slim": 1,
    }
    setting_kinds = {
        "scales": Literal[2, 3],
        "neck_width": Annotated[int, Meta(ge=4, le=MAX_WIDTH, description=f"a channel count from 4 to {MAX_WIDTH}")],
        "neck_depths": list_of(Annotated[int, Meta(ge=0, le=15)], 3, 3, "a list of 3 layer counts, each from 0 to 15"),
        "activation": Activation,
        "slim": Slim,
        "anchors": list_of(list_of(Positive, 2, 2), 6, 9, "a list of three [width, height] for each scale") | None,
    }
    heeded_by = {"slim": DARKNETS}
    spec_defaults = {"nms_iou": 0.45}

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        settings = spec.settings
        scales, act = settings["scales"], settings["activation"]
        anchors = np.array(settings["anchors"] or COCO_ANCHORS[-PER_CELL * scales :], float)
        if scales not in (2, 3) or anchors.shape != (PER_CELL * scales, 2) or anchors.min() <= 0:
            raise UserError("YOLOv3 has 2 or 3 `scales`, and `anchors` lists three [width, height] for each.")
        self._anchors = anchors[np.argsort(anchors.prod(1), kind="stable")].reshape(scales, PER_CELL, 2)[::-1]
        self._strides = [32 >> scale for scale in range(scales)]
        self._classes = () if settings["class_free"] and len(spec.classes) == 1 else spec.classes
        self._grids = [(spec.input_size[0] // stride, spec.input_size[1] // stride) for stride in self._strides]
        levels = zip(self._grids, self._strides, self._anchors, strict=True)
        self._priors = np.concatenate([anchor_boxes(grid, (stride, stride), a) for grid, stride, a in levels])
        self._prior_strides = np.repeat(self._strides, [PER_CELL * columns * rows for columns, rows in self._grids])

        slim = settings["slim"]
        self.backbone = make_backbone(settings["backbone"], *([slim] if slim > 1 else []))
        # Objects are rare, and so is each class. A head that starts out knowing so learns much sooner.
        biases = [0, 0, 0, 0, -5, *(-math.log(len(self._classes)) for _ in self._classes)]
        self.transitions, self.bodies, self.tips, self.heads = sequence(), sequence(), sequence(), sequence()
        for scale, depth in enumerate(settings["neck_depths"][:scales]):
            width = slimmed(settings["neck_width"] >> scale, slim)
            if scale:
                self.transitions.add(conv_bn(width, 1, act=act))
            shapes = [(2 * width, 3) if layer % 2 else (width, 1) for layer in range(depth)]
            self.bodies.add(sequence(*(conv_bn(channels, kernel, act=act) for channels, kernel in shapes)))
            self.tips.add(conv_bn(2 * width, act=act))
            self.heads.add(output_conv(PER_CELL * self._fields, biases * PER_CELL))

    @property
    def _fields(self) -> int:
        return 5 + len(self._classes)

    @classmethod
    def fit_settings(cls, spec: ModelSpec, box_sizes: np.ndarray) -> dict[str, Any]:
        return {"anchors": spec.settings["anchors"] or kmeans_anchors(box_sizes, PER_CELL * spec.settings["scales"])}

    def training_defaults(self, pretrained: bool) -> dict[str, Any]:
        if pretrained:
            return {
                "learning_rate": 2e-3,
                "backbone_rate": 0.15,
                "freeze_epochs": 0.1,
                "frozen": self.backbone.early_layers(),
            }
        return {"optimizer": "muon", "learning_rate": 4e-3}

    def class_rows(self) -> dict[str, Sequence[Hashable]]:
        rows = [(anchor, name) for anchor in range(PER_CELL) for name in (*range(5), *self._classes)]
        return {f"heads.{scale}": rows for scale in range(len(self._strides))}

    def hybrid_forward(self, F: Ops, images: Tensor) -> list[Tensor]:
        outputs, route = [], None
        for scale, features in enumerate(self.backbone(images)[::-1][: len(self._strides)]):
            if scale:
                features = F.concat(upsample(F, self.transitions[scale - 1](route)), features, dim=1)
            route = self.bodies[scale](features)
            outputs.append(self.heads[scale](self.tips[scale](route)))
        return outputs

    def _flatten(self, F: Ops, outputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the raw fields as (N, fields, K), and the boxes that they stand for as (N, 4, K)."""
        raws, boxes = [], []
        for output, anchors, stride in zip(outputs, self._anchors, self._strides, strict=True):
            raw = by_anchor(output, PER_CELL, self._fields)
            cells = cell_grid(F, output).reshape((1, 2, 1, -1))
            centre = F.broadcast_add(F.sigmoid(field(raw, 0, 2)), cells) * stride
            size = F.broadcast_mul(F.exp(F.clip(field(raw, 2, 4), -20, 20)), constant_pairs(F, anchors))
            raws.append(flatten_cells(raw))
            boxes.append(flatten_cells(to_corners(F, centre, size)))
        return F.concat(*raws, dim=2), F.concat(*boxes, dim=2)

    def _assign(self, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the object that each prior learns, or -1, and the best IoU that a box centred in its cell can have."""
        strides = self._prior_strides[:, None]
        offsets = (centres(boxes) - centres(self._priors)[:, None]) / strides[..., None]  # (priors, objects, 2)
        is_own_cell = ((offsets >= -0.5) & (offsets < 0.5)).all(2)
        likeness = shape_iou(sizes(self._priors), sizes(boxes))
        owner, reach = np.full(len(strides), -1), np.ones(len(strides))
        if self.spec.settings["dense"] and len(boxes):
            # Objects that are smaller than a cell would share it, so they keep to the finer scales.
            likeness *= np.where(np.maximum(sizes(boxes).min(1), self._strides[-1]) >= strides, 1, 0.01)
            shifts = np.maximum(abs(offsets) - 0.5, 0) * strides[..., None] / sizes(boxes)
            shared = np.maximum(1 - shifts, 0).prod(2)
            reaches = shared / (2 - shared)
            merit = (reaches >= NEAR_IOU) * (likeness >= LIKE_SHAPE) * reaches * likeness
            owner = np.where(merit.any(1), merit.argmax(1), -1)
            reach = reaches[np.arange(len(owner)), owner]
        is_taken = np.zeros(len(owner), bool)
        for index in range(len(boxes)):  # Each object gets its best anchor, unless a neighbour has taken that.
            best = np.argmax(is_own_cell[:, index] * (likeness[:, index] + ~is_taken))
            owner[best], reach[best], is_taken[best] = index, 1, True
        return owner, reach

    def encode(self, example: Scene) -> Targets:
        boxes, class_ids = example.objects
        wanted = np.zeros((self._fields, len(self._priors)), np.float32)
        weight = np.zeros((1, len(self._priors)), np.float32)
        owner, reach = self._assign(boxes)
        chosen = np.flatnonzero(owner >= 0)
        priors, targets = self._priors[chosen], boxes[owner[chosen]]
        offsets = (centres(targets) - centres(priors)) / self._prior_strides[chosen, None] + 0.5
        wanted[:2, chosen] = offsets.clip(0, 1).T
        wanted[2:4, chosen] = np.log(sizes(targets) / sizes(priors)).T
        wanted[4, chosen] = reach[chosen]
        wanted[5:, chosen] = np.arange(len(self._classes))[:, None] == class_ids[owner[chosen]]
        weight[0, chosen] = 2 - areas(targets) / np.prod(self.spec.input_size)
        # Holding each prediction against its nearest object alone is far cheaper than against all of them.
        nearest = boxes[iou(self._priors, boxes).argmax(1)] if len(boxes) else np.zeros_like(self._priors)
        return Targets((wanted, weight, nearest.T, example.counts(centres(self._priors))[None]))

    def losses(self, F: Ops, outputs: Sequence[Tensor], *targets: Tensor) -> dict[str, Tensor]:
        wanted, weight, nearest, counted = targets
        raw, boxes = self._flatten(F, outputs)
        entropy, is_object = binary_cross_entropy(F, raw, wanted), field(wanted, 4, 5) > 0
        is_background = counted * (iou_and_giou(F, F.BlockGrad(boxes), nearest)[0] <= IGNORE_IOU)
        terms = {
            "objectness": (field(entropy, 4, 5) * F.maximum(is_object, is_background)).sum(),
            "centre": F.broadcast_mul(field(entropy, 0, 2), weight).sum(),
            "size": masked_l1(F, field(raw, 2, 4), field(wanted, 2, 4), weight).sum(),
        }
        return terms | ({"class": F.broadcast_mul(field(entropy, 5), is_object).sum()} if self._classes else {})

    def decode(self, F: Ops, outputs: Sequence[Tensor]) -> dict[str, Tensor]:
        raw, boxes = self._flatten(F, outputs)
        scores = F.sigmoid(field(raw, 4, 5))
        return {
            "scores": F.broadcast_mul(scores, F.sigmoid(field(raw, 5))) if self._classes else scores,
            "boxes": boxes,
        }
