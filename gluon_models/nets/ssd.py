"""SSD (Liu et al., 2016), on six feature maps."""

import math
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from gluon_models.core.recipe import Recipe, Targets
from gluon_models.data.detection.transforms import Scene
from gluon_models.nets.anchors import anchor_boxes, by_anchor, constant_pairs, field
from gluon_models.nets.backbones import make_backbone
from gluon_models.nets.backbones.darknet import Darknet19, slimmed
from gluon_models.nets.layers import cell_grid, conv_bn, flatten_cells, output_conv, sequence, to_corners
from gluon_models.nets.setting_kinds import Activation, Slim, list_of
from gluon_models.runs.spec import ModelSpec
from gluon_models.utils.geometry import centres, iou, sizes
from gluon_models.utils.mx import Ops, Tensor

PUBLISHED_SCALES = [0.2, 0.9]
ASPECTS = [(2,), (2, 3), (2, 3), (2, 3), (2,), (2,)]  # Each with its inverse, beside the two squares.
CENTRE_UNIT, SIZE_UNIT = 0.1, 0.2  # The "variances" that box offsets are counted in.
NEGATIVES_PER_POSITIVE = 3


class Ssd(Recipe):
    """SSD on six feature maps, with priors for one input size. `default_settings` lists its settings.

    Args:
        spec: The classes, input size and settings. `get_model` creates it.
    """

    default_settings = {
        "backbone": "darknet19",
        "activation": "leaky",  # Darknet-19's: leaky, prelu or relu.
        "scales": None,  # The first and the last map's prior size, as shares of the input. By default, fitted.
        "slim": 1,
    }
    setting_kinds = {
        "activation": Activation,
        "slim": Slim,
        "scales": list_of(Annotated[float, Meta(gt=0, le=2)], 2, 2, "two shares of the input, as [0.2, 0.9]") | None,
    }
    heeded_by = {"activation": ("darknet19",), "slim": ("darknet19",)}
    spec_defaults = {"input_size": (300, 300), "nms_iou": 0.45}
    size_multiple = 4
    has_fixed_input_size = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        settings = spec.settings
        self._is_darknet = settings["backbone"] == "darknet19"
        self._grids = [tuple(math.ceil(side / (8 << level)) for side in spec.input_size) for level in range(5)]
        padding = int(min(self._grids[-1]) < 3)  # The last block takes 3x3 to 1x1, where there is that much.
        self._grids.append(tuple(side - 2 + 2 * padding for side in self._grids[-1]))
        self._steps = [np.divide(spec.input_size, grid).tolist() for grid in self._grids]
        low, high = settings["scales"] or PUBLISHED_SCALES
        sides = (low + (high - low) * np.arange(7) / 5) * max(spec.input_size)
        self._sizes = [
            [(side, side), (math.sqrt(side * larger),) * 2]
            + [(side * math.sqrt(r), side / math.sqrt(r)) for aspect in aspects for r in (aspect, 1 / aspect)]
            for (side, larger), aspects in zip(pairwise(sides), ASPECTS, strict=True)
        ]
        self._priors = np.concatenate(list(map(anchor_boxes, self._grids, self._steps, self._sizes)))

        first, later = slimmed(256, settings["slim"]), slimmed(128, settings["slim"])
        plan = [(first, 2, 1), (later, 2, 1), (later, 2, 1), (later, 1, padding)]
        if self._is_darknet:
            self.backbone = Darknet19(settings["slim"], settings["activation"], for_ssd=True)
        else:
            self.backbone, plan = make_backbone(settings["backbone"]), plan[1:]
        self.extras = sequence(*(sequence(conv_bn(w, 1), conv_bn(2 * w, 3, s, padding=p)) for w, s, p in plan))
        fields = [0, 0, 0, 0, 4, *[0] * len(spec.classes)]  # The box, a background that starts out likely, the classes.
        self.heads = sequence(*(output_conv(len(s) * len(fields), fields * len(s), kernel=3) for s in self._sizes))

    @classmethod
    def fit_settings(cls, spec: ModelSpec, box_sizes: np.ndarray) -> dict[str, Any]:
        small, large = np.quantile(np.sqrt(box_sizes.prod(1)), [0.03, 0.99]) / max(spec.input_size)
        # The coarsest maps have too few cells to place small priors, so the range never gets narrow.
        fitted = [round(min(small, 0.2), 3), round(min(max(1.5 * large, 0.4), 0.9), 3)]
        return {"scales": spec.settings["scales"] or fitted}

    def training_defaults(self, pretrained: bool) -> dict[str, Any]:
        rule = {"optimizer": "muon", "learning_rate": 4e-3} if self._is_darknet else {"learning_rate": 2e-3}
        if not pretrained:
            return rule
        # The new layers first, then everything at a lower rate.
        stages = {"freeze_epochs": 0.15, "schedule": "step", "milestones": (0.15, 0.7, 0.9), "decay": 0.3}
        return rule | stages | {"backbone_rate": 0.5, "frozen": self.backbone.early_layers()}

    def class_rows(self) -> dict[str, Sequence[Hashable]]:
        fields = (*range(5), *self.spec.classes)
        return {f"heads.{i}": [(a, f) for a in range(len(s)) for f in fields] for i, s in enumerate(self._sizes)}

    def hybrid_forward(self, F: Ops, images: Tensor) -> list[Tensor]:
        features = self.backbone(images)
        maps, x = [features[1], features[3]] if self._is_darknet else features[1:], features[-1]
        maps += [x := extra(x) for extra in self.extras]
        return [head(level) for head, level in zip(self.heads, maps, strict=True)]

    def encode(self, example: Scene) -> Targets:
        boxes, class_ids = example.objects
        priors = self._priors
        labels, offsets = np.zeros(len(priors), np.float32), np.zeros_like(priors)
        if len(boxes):
            overlaps = iou(priors, boxes)
            owner, matched = overlaps.argmax(1), overlaps.max(1) >= 0.5
            for index in np.argsort(-overlaps.max(0)):  # Every object gets a prior, however poor.
                best = overlaps[:, index].argmax()
                owner[best], matched[best], overlaps[best] = index, True, -1
            labels[matched] = class_ids[owner[matched]] + 1
            offsets[matched] = encode_offsets(boxes[owner[matched]], priors[matched])
        candidates = (labels == 0) * example.counts(centres(priors))
        positives = int((labels > 0).sum())
        # A background image teaches too.
        negatives = min(max(NEGATIVES_PER_POSITIVE * positives, 8), len(priors) - 1)
        return Targets((labels, offsets.T, candidates, np.array(negatives, np.float32)), positives)

    def losses(self, F: Ops, outputs: Sequence[Tensor], *targets: Tensor) -> dict[str, Tensor]:
        labels, offsets, candidates, negatives = targets
        (guessed_offsets, entropy), positive = self._offsets_and_entropy(F, outputs, labels), labels > 0
        hardness = F.BlockGrad(entropy * candidates)
        cut_off = F.pick(F.sort(hardness, axis=1, is_ascend=False), negatives, keepdims=True)
        hard = F.broadcast_greater(hardness, cut_off)
        misfit = F.smooth_l1(guessed_offsets - offsets, scalar=1).sum(axis=1)
        return {"class": (entropy * F.BlockGrad(positive + hard)).sum(), "box": (misfit * positive).sum()}

    def _offsets_and_entropy(self, F: Ops, outputs: Sequence[Tensor], labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return them for each prior. The class logits stay where they lie, as moving them costs more than the net."""
        offsets, entropies, start = [], [], 0
        for output, grid, shapes in zip(outputs, self._grids, self._sizes, strict=True):
            raw = output.reshape((0, len(shapes), -1, math.prod(grid)))
            own_labels = field(labels, start, start := start + len(shapes) * math.prod(grid))
            logs = F.log_softmax(raw.slice_axis(axis=2, begin=4, end=None), axis=2)
            entropies.append(-F.pick(logs, own_labels.reshape((0, len(shapes), -1)), axis=2).flatten())
            offsets.append(flatten_cells(raw.slice_axis(axis=2, begin=0, end=4).transpose((0, 2, 1, 3))))
        return F.concat(*offsets, dim=2), F.concat(*entropies, dim=1)

    def decode(self, F: Ops, outputs: Sequence[Tensor]) -> dict[str, Tensor]:
        logits, boxes = [], []
        for output, step, shapes in zip(outputs, self._steps, self._sizes, strict=True):
            raw = by_anchor(output, len(shapes), 5 + len(self.spec.classes))
            prior_size = constant_pairs(F, shapes)
            prior_centre = F.broadcast_mul(cell_grid(F, output).reshape((1, 2, 1, -1)) + 0.5, constant_pairs(F, [step]))
            centre = F.broadcast_add(F.broadcast_mul(field(raw, 0, 2), prior_size * CENTRE_UNIT), prior_centre)
            size = F.broadcast_mul(F.exp(F.clip(field(raw, 2, 4) * SIZE_UNIT, -20, 20)), prior_size)
            logits.append(flatten_cells(field(raw, 4)))
            boxes.append(flatten_cells(to_corners(F, centre, size)))
        return {"scores": field(F.softmax(F.concat(*logits, dim=2), axis=1), 1), "boxes": F.concat(*boxes, dim=2)}


def encode_offsets(boxes: np.ndarray, priors: np.ndarray) -> np.ndarray:
    shift = (centres(boxes) - centres(priors)) / sizes(priors)
    return np.column_stack([shift / CENTRE_UNIT, np.log(sizes(boxes) / sizes(priors)) / SIZE_UNIT])
