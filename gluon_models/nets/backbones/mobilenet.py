"""MobileNetV2 (Sandler et al., 2018)."""

from gluon_models.nets.backbones.base import Backbone
from gluon_models.nets.layers import conv_bn, sequence
from gluon_models.utils.mx import Ops, Tensor, nn

_STAGES = ((16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1))  # width, depth, stride


class _InvertedResidual(nn.HybridBlock):
    def __init__(self, inputs: int, width: int, stride: int, expand: bool) -> None:
        super().__init__()
        hidden = inputs * 6 if expand else inputs
        self.body = sequence(
            *([conv_bn(hidden, 1, act="relu6")] if expand else []),
            conv_bn(hidden, 3, stride, act="relu6", groups=hidden),
            conv_bn(width, 1, act=None),
        )
        self._shortcut = stride == 1 and inputs == width

    def hybrid_forward(self, F: Ops, x: Tensor) -> Tensor:
        return self.body(x) + x if self._shortcut else self.body(x)


class MobileNetV2(Backbone):
    widths = (24, 32, 96, 320)
    hub_name = "timm/mobilenetv2_100.ra_in1k"
    early = ("stem", "blocks.0", "blocks.1")

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.blocks, inputs = conv_bn(32, stride=2, act="relu6"), sequence(), 32
        for stage, (width, depth, stride) in enumerate(_STAGES):
            rest = (_InvertedResidual(width, width, 1, expand=True) for _ in range(depth - 1))
            self.blocks.add(sequence(_InvertedResidual(inputs, width, stride, expand=stage > 0), *rest))
            inputs = width

    def hybrid_forward(self, F: Ops, x: Tensor) -> list[Tensor]:
        x = self.stem(x)
        maps = [x := stage(x) for stage in self.blocks]
        return [maps[stage] for stage in (1, 2, 4, 6)]

    def published_names(self, layer: str) -> list[str]:
        if layer.startswith("stem"):
            return ["conv_stem" if layer == "stem.0" else "bn1"]
        block, _, index, part = layer.rsplit(".", 3)
        convs = ("conv_dw", "conv_pw") if block == "blocks.0.0" else ("conv_pw", "conv_dw", "conv_pwl")
        return [f"{block}.{convs[int(index)] if part == '0' else f'bn{int(index) + 1}'}"]
