"""Our CenterNets: a light pyramid, with heads on its finest level or, under `multiscale`, on every level."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, Literal

from gluon_models.core.recipe import Recipe, Targets
from gluon_models.data.detection.poses import poses_of
from gluon_models.data.detection.transforms import Scene
from gluon_models.nets import task_aligned
from gluon_models.nets.backbones import make_backbone
from gluon_models.nets.centre_regions import CentreRegions
from gluon_models.nets.layers import (
    AdditivePyramid,
    PathAggregationPyramid,
    cell_grid,
    conv_bn,
    flatten_cells,
    output_conv,
    sequence,
    to_corners,
)
from gluon_models.nets.pose_training import add_pose_layers
from gluon_models.nets.setting_kinds import channel_counts
from gluon_models.runs.spec import ModelSpec
from gluon_models.utils.mx import Ops, Tensor, nn

TYPICAL_SIZE = 32  # Pixels: the box of a net that has learnt nothing.
LEVEL_OUTPUT_COUNT = 3  # Class logits, log sizes and offsets.


def _pool(F: Ops, cells: Tensor, kind: str) -> Tensor:
    return F.Pooling(cells, kernel=(3, 3), pad=(1, 1), pool_type=kind)


def peaks(F: Ops, heatmap: Tensor) -> Tensor:
    """Zero every cell that isn't the highest of its 3x3 neighbourhood."""
    return heatmap * F.broadcast_equal(_pool(F, heatmap, "max"), heatmap)


def _voted(F: Ops, shapes: dict[str, Tensor], heatmap: Tensor) -> dict[str, Tensor]:
    """Average each cell's shapes over its 3x3 neighbourhood, by the fourth power of the cells' best scores."""
    votes = F.square(F.square(F.max(heatmap, axis=1, keepdims=True))) + 1e-20
    total = _pool(F, votes, "avg")
    sums = {name: _pool(F, F.broadcast_mul(cells, votes), "avg") for name, cells in shapes.items()}
    return {name: F.broadcast_div(cells, total) for name, cells in sums.items()}


def outputs_with_flip_test(F: Ops, net: Recipe, images: Tensor, level_count: int = 1) -> list[Tensor]:
    """Return the raw outputs. Under `flip_test`, each heatmap and size is averaged with the mirror image's."""
    outputs = list(net(images))
    if net.spec.settings["flip_test"]:
        mirrored = net(F.flip(images, axis=3))
        for head in (LEVEL_OUTPUT_COUNT * level + index for level in range(level_count) for index in (0, 1)):
            outputs[head] = (outputs[head] + F.flip(mirrored[head], axis=3)) * 0.5
    return outputs


class _DecoupledHead(nn.HybridBlock):
    """One level's class and box branches."""

    def __init__(self, width: int, class_count: int) -> None:
        super().__init__()
        class_width = math.ceil(1.5 * width / 16) * 16
        self.class_branch, self.box_branch = conv_bn(class_width, 1), conv_bn(math.ceil(width / 32) * 16)
        self.heatmap = output_conv(class_count, bias=-5)
        self.size, self.offset = output_conv(2), output_conv(2)

    def hybrid_forward(self, F: Ops, level: Tensor) -> list[Tensor]:
        class_features, box_features = self.class_branch(level), self.box_branch(level)
        return [self.heatmap(class_features), self.size(box_features), self.offset(box_features)]


def _join_levels(F: Ops, levels: Sequence[Tensor]) -> Tensor:
    """Turn (N, C, H, W) maps into one (N, C, cells) array."""
    return F.concat(*map(flatten_cells, levels), dim=2) if len(levels) > 1 else flatten_cells(levels[0])


class CenterNet(CentreRegions):
    """An anchor-free detector with a light feature pyramid. `default_settings` lists its settings.

    Args:
        spec: The classes, input size and settings. `get_model` creates it.
    """

    default_settings = {
        "backbone": "lite",
        "widths": None,  # Of the lite backbone's stages.
        "pyramid": [48, 48, 64],  # Widths from the finest level up; four of them reach stride 4.
        "multiscale": False,  # Predict on every level of the pyramid. `corners` and `peaks` need a single level.
        "corners": False,  # Also find each object's four corners.
        "peaks": True,  # Score the nearness to a centre and keep local maxima, in place of scoring each box's IoU.
        "voting": True,  # Average each box with its confident neighbours', which steadies it.
        "flip_test": False,
        "poses": None,  # The poses that `train` shows pictures in. By default, it chooses them for the set.
    }
    setting_kinds = {
        "widths": channel_counts(4, 4) | None,
        "pyramid": channel_counts(1, 4),
        "poses": Literal["none", "mirrored", "turned"] | None,
    }
    heeded_by = {"widths": ("lite",)}

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        settings = spec.settings
        self.backbone = make_backbone(settings["backbone"], *filter(None, [settings["widths"]]))
        widths = settings["pyramid"]
        self.stride = 64 >> len(widths)
        self.scores_nearness, self.has_corners = settings["peaks"], settings["corners"]
        if settings["multiscale"] and len(widths) > 1 and not (self.scores_nearness or self.has_corners):
            self.strides = [self.stride << level for level in range(len(widths))]
            self.neck = PathAggregationPyramid(widths)
            self.heads = sequence(*(_DecoupledHead(width, len(spec.classes)) for width in widths))
        else:
            self.strides = [self.stride]
            self.neck = AdditivePyramid(widths)
            self.heatmap = output_conv(len(spec.classes), bias=-3)
            self.offset, self.size = output_conv(2), output_conv(2)
            self.corners = output_conv(8) if settings["corners"] else None

    @property
    def is_multiscale(self) -> bool:
        return len(self.strides) > 1

    @classmethod
    def learns_from_windows(cls, spec: ModelSpec) -> bool:
        return not spec.settings["peaks"]

    @classmethod
    def learns_from_poses(cls, spec: ModelSpec) -> bool:
        return cls.learns_from_windows(spec)

    def training_defaults(self, pretrained: bool) -> dict[str, Any]:
        if pretrained and self.spec.settings["backbone"] == "mobilenetv4":
            rates = {"optimizer": "muon", "learning_rate": 4e-3, "backbone_rate": 0.25, "ema": 0.995}
            return rates | {"batch_size": 24, "fixed_statistics": True, "frozen": self.backbone.early_layers()}
        if self.backbone.hub_name and pretrained:
            rates = {"learning_rate": 3e-3, "backbone_rate": 0.05, "ema": 0.997}
            return rates | {"freeze_epochs": 0.1, "frozen": self.backbone.early_layers(), "default_steps": 1200}
        return {"learning_rate": 2e-3 if pretrained else 6e-3, "default_steps": 1200}

    def class_rows(self) -> dict[str, Sequence[Hashable]]:
        layers = [f"heads.{level}.heatmap" for level in range(len(self.strides))] if self.is_multiscale else ["heatmap"]
        return dict.fromkeys(layers, self.spec.classes)

    def get_heatmap_layers(self) -> list[nn.HybridBlock]:
        """Return the layer that computes each level's class logits."""
        return [head.heatmap for head in self.heads] if self.is_multiscale else [self.heatmap]

    def for_training(self) -> Recipe:
        return add_pose_layers(self) if len(poses_of(self.spec.settings)) > 1 else self

    def hybrid_forward(self, F: Ops, images: Tensor) -> list[Tensor]:
        features = self.neck(*self.backbone(images)[-len(self.spec.settings["pyramid"]) :])
        if self.is_multiscale:
            return [output for head, level in zip(self.heads, features, strict=True) for output in head(level)]
        return [head(features) for head in (self.heatmap, self.size, self.offset, self.corners) if head]

    def _split_levels(self, outputs: Sequence[Tensor]) -> list[Sequence[Tensor]]:
        count = len(outputs) // len(self.strides)
        return [outputs[start : start + count] for start in range(0, len(outputs), count)]

    def encode(self, example: Scene) -> Targets:
        if not self.is_multiscale:
            return super().encode(example)
        class_layers = self._classes_on_each_box(*example.objects)
        return Targets(task_aligned.encode_targets(example, class_layers, self.strides), amount=len(class_layers))

    def losses(self, F: Ops, outputs: Sequence[Tensor], *targets: Tensor) -> dict[str, Tensor]:
        if not self.is_multiscale:
            return super().losses(F, outputs, *targets)
        levels = self._split_levels(outputs)
        logits = _join_levels(F, [level[0] for level in levels])
        boxes = _join_levels(F, [self.shapes(F, level, index)["boxes"] for index, level in enumerate(levels)])
        return task_aligned.compute_losses(F, logits, boxes, targets, self._class_layers)

    def shapes(self, F: Ops, outputs: Sequence[Tensor], level: int = 0) -> dict[str, Tensor]:
        """Return each cell's box on one level, and its corners if any. Offsets are in units of half the box's size."""
        _, log_size, offset, *corner_offsets = outputs
        size = F.exp(F.clip(log_size, -4, 5)) * (TYPICAL_SIZE << level)
        centre = F.broadcast_add(offset * size * 0.5, (cell_grid(F, offset) + 0.5) * self.strides[level])
        shapes = {"boxes": to_corners(F, centre, size)}
        if corner_offsets:
            x0, y0, x1, y1 = F.split(F.BlockGrad(shapes["boxes"]), 4, axis=1)
            reach = F.concat(*[F.BlockGrad(size) * 0.25] * 4, dim=1)
            shapes["corners"] = F.concat(x0, y0, x1, y0, x1, y1, x0, y1, dim=1) + corner_offsets[0] * reach
        return shapes

    def infer(self, F: Ops, images: Tensor) -> dict[str, Tensor]:
        return self.decode(F, outputs_with_flip_test(F, self, images, len(self.strides)))

    def decode(self, F: Ops, outputs: Sequence[Tensor]) -> dict[str, Tensor]:
        levels = [self._decode_level(F, level, index) for index, level in enumerate(self._split_levels(outputs))]
        return {name: _join_levels(F, [level[name] for level in levels]) for name in levels[0]}

    def _decode_level(self, F: Ops, outputs: Sequence[Tensor], level: int) -> dict[str, Tensor]:
        heatmap, shapes = F.sigmoid(outputs[0]), self.shapes(F, outputs, level)
        if self.spec.settings["voting"]:
            shapes = _voted(F, shapes, heatmap)
        # Doubt about which cell is the centre holds even a sure object's peak near 0.7. This lifts that to 0.9.
        scores = peaks(F, heatmap * 2 - F.square(heatmap)) if self.spec.settings["peaks"] else heatmap
        return {"scores": scores, **shapes}
