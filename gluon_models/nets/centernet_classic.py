"""CenterNet as published in "Objects as Points" (Zhou et al., 2019), shaped like GluonCV's."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from gluon_models.core.losses import heatmap_focal, masked_l1
from gluon_models.core.recipe import Targets
from gluon_models.core.targets import cell_centres, gaussian_patch, gaussian_radius
from gluon_models.data.detection.transforms import Scene
from gluon_models.nets.backbones import make_backbone
from gluon_models.nets.backbones.dla import UpAggregation
from gluon_models.nets.centernet import outputs_with_flip_test, peaks
from gluon_models.nets.centre_regions import CentreRegions
from gluon_models.nets.layers import cell_grid, flatten_cells, output_conv, sequence, to_corners
from gluon_models.runs.spec import ModelSpec
from gluon_models.utils.mx import Ops, Tensor, mx, nn
from gluon_models.utils.validation import NonNegative

STRIDE = 4
PAPER_WEIGHTS = {"size_weight": 0.1, "offset_weight": 0.1}
TYPICAL_CELLS = 12  # The side of a box before anything is learnt.
SIZE_RATE, OFFSET_RATE = 16, 4  # These heads count in raw cells, so their last layers need far larger steps.


@mx.init.register
class _Bilinear(mx.init.Initializer):
    """Starts a 4x4 deconvolution as a smooth upsampling of each channel."""

    def _init_weight(self, _: str, weight: Tensor) -> None:
        tent = np.array([0.25, 0.75, 0.75, 0.25])
        weight[:] = np.eye(*weight.shape[:2])[:, :, None, None] * np.outer(tent, tent)


class _Deconvolutions(nn.HybridSequential):
    """Three groups that take the last feature map from stride 32 to stride 4."""

    def __init__(self, deformable: bool) -> None:
        super().__init__()
        conv = mx.gluon.contrib.cnn.DeformableConvolution if deformable else nn.Conv2D
        for width in (256, 128, 64):
            self.add(conv(width, kernel_size=(3, 3), padding=(1, 1)), nn.BatchNorm(), nn.Activation("relu"))
            upsampling = nn.Conv2DTranspose(width, 4, 2, 1, use_bias=False, weight_initializer=_Bilinear())
            self.add(upsampling, nn.BatchNorm(), nn.Activation("relu"))

    def hybrid_forward(self, F: Ops, *features: Tensor) -> Tensor:
        return super().hybrid_forward(F, features[-1])


class ClassicCenterNet(CentreRegions):
    default_settings = {
        "backbone": "resnet18",
        "deformable": False,
        "flip_test": False,
        # Giving either weight brings the paper's losses, which learn from one cell for each object.
        "size_weight": None,
        "offset_weight": None,
    }
    setting_kinds = {"size_weight": NonNegative | None, "offset_weight": NonNegative | None}
    heeded_by = {"deformable": ("resnet18", "resnet34", "resnet50")}
    stride = STRIDE
    object_scale = 1.5  # All that it knows of an object has passed through stride 32.

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._points = cell_centres(spec.input_size, STRIDE)
        self.backbone = make_backbone(spec.settings["backbone"])
        is_dla = spec.settings["backbone"] == "dla34"
        self.neck = UpAggregation(self.backbone.widths) if is_dla else _Deconvolutions(spec.settings["deformable"])
        self._is_dense = self.learns_from_windows(spec)
        biases = (-3, TYPICAL_CELLS, 0.5) if self._is_dense else (-2.19, 0, 0)
        self.heatmap, self.size, self.offset = (
            sequence(nn.Conv2D(64, 3, padding=1), nn.Activation("relu"), output_conv(channels, bias))
            for channels, bias in zip((len(spec.classes), 2, 2), biases, strict=True)
        )
        if self._is_dense:
            self.size[2].collect_params().setattr("lr_mult", SIZE_RATE)
            self.offset[2].collect_params().setattr("lr_mult", OFFSET_RATE)

    @classmethod
    def learns_from_windows(cls, spec: ModelSpec) -> bool:
        return all(spec.settings[name] is None for name in PAPER_WEIGHTS)

    def training_defaults(self, pretrained: bool) -> dict[str, Any]:
        defaults = {"optimizer": "muon", "learning_rate": 3e-3, "batch_size": 8}
        return defaults | ({"backbone_rate": 0.3, "frozen": self.backbone.early_layers()} if pretrained else {})

    def compute_score_targets(self, F: Ops, overlap: Tensor, closeness: Tensor) -> Tensor:
        """Keep the order by IoU, but near 1 for a usable box: the published model is used at a fixed confidence."""
        return 1 - (1 - super().compute_score_targets(F, overlap, closeness)) ** 3

    def class_rows(self) -> dict[str, Sequence[Hashable]]:
        return {"heatmap.2": self.spec.classes}

    def hybrid_forward(self, F: Ops, images: Tensor) -> list[Tensor]:
        features = self.neck(*self.backbone(images))
        return [self.heatmap(features), self.size(features), self.offset(features)]

    def shapes(self, F: Ops, outputs: Sequence[Tensor]) -> dict[str, Tensor]:
        _, size, offset = outputs
        # A box that is inside out counts as a small one, and is still pushed to grow.
        return {"boxes": _boxes(F, size + F.BlockGrad(F.relu(0.25 - size)), offset)}

    def encode(self, example: Scene) -> Targets:
        if self._is_dense:
            return super().encode(example)
        grid = self._points.shape[:2]
        heatmap = np.zeros((len(self.spec.classes), *grid), np.float32)
        size, offset, mask = (np.zeros((channels, *grid), np.float32) for channels in (2, 2, 1))
        boxes, class_ids = example.objects
        for (x0, y0, x1, y1), class_id in zip((boxes / STRIDE).tolist(), class_ids, strict=True):
            x, y = (x0 + x1) / 2, (y0 + y1) / 2
            column, row = int(x), int(y)
            radius = gaussian_radius(np.ceil(x1 - x0), np.ceil(y1 - y0))
            sigma = (2 * radius + 1) / 6
            window, bell = gaussian_patch(grid, (column, row), (sigma, sigma), (radius, radius))
            np.maximum(heatmap[class_id][window], bell, out=heatmap[class_id][window])
            size[:, row, column] = x1 - x0, y1 - y0
            offset[:, row, column] = x - column, y - row
            mask[:, row, column] = 1
        counted = np.maximum(example.counts(self._points), mask)  # 0 in an ignored region.
        return Targets((heatmap, size, offset, mask, counted), amount=len(boxes))

    def losses(self, F: Ops, outputs: Sequence[Tensor], *targets: Tensor) -> dict[str, Tensor]:
        if self._is_dense:
            return super().losses(F, outputs, *targets)
        heatmap, size, offset, mask, counted = targets
        settings = PAPER_WEIGHTS | {name: value for name, value in self.spec.settings.items() if value is not None}
        # Halved, as the published losses are means over x and y.
        return {
            "heatmap": F.broadcast_mul(heatmap_focal(F, outputs[0], heatmap), counted).sum(),
            "size": settings["size_weight"] / 2 * masked_l1(F, outputs[1], size, mask).sum(),
            "offset": settings["offset_weight"] / 2 * masked_l1(F, outputs[2], offset, mask).sum(),
        }

    def infer(self, F: Ops, images: Tensor) -> dict[str, Tensor]:
        return self.decode(F, outputs_with_flip_test(F, self, images))

    def decode(self, F: Ops, outputs: Sequence[Tensor]) -> dict[str, Tensor]:
        heatmap, size, offset = outputs
        return {"scores": flatten_cells(peaks(F, F.sigmoid(heatmap))), "boxes": flatten_cells(_boxes(F, size, offset))}


def _boxes(F: Ops, size: Tensor, offset: Tensor) -> Tensor:
    return to_corners(F, F.broadcast_add(offset, cell_grid(F, offset)), size) * STRIDE
