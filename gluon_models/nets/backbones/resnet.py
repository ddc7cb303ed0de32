"""ResNet v1b. Its layers carry the names that timm and GluonCV give them."""

from collections.abc import Sequence

from gluon_models.nets.backbones.base import Backbone
from gluon_models.nets.layers import conv_bn, relu, sequence
from gluon_models.utils.mx import Ops, Tensor, nn


class _Block(nn.HybridBlock):
    """Two 3x3 convolutions, or a bottleneck that strides in its 3x3."""

    def __init__(self, width: int, stride: int, bottleneck: bool, project: bool) -> None:
        super().__init__()
        plan = [(width, 3, stride), (width, 3, 1)]
        if bottleneck:
            plan = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
        for number, layer in enumerate(plan, 1):
            conv, norm = conv_bn(*layer, act=None)
            setattr(self, f"conv{number}", conv)
            setattr(self, f"bn{number}", norm)
        self._depth = len(plan)
        self.downsample = conv_bn(plan[-1][0], 1, stride, act=None) if project else None

    def hybrid_forward(self, F: Ops, x: Tensor) -> Tensor:
        y = self.bn1(self.conv1(x))
        for number in range(2, self._depth + 1):
            y = getattr(self, f"bn{number}")(getattr(self, f"conv{number}")(relu(F, y)))
        return relu(F, y + (self.downsample(x) if self.downsample else x))


class ResNet(Backbone):
    early = ("conv1", "bn1", "layer1")

    def __init__(self, depth: int, blocks: Sequence[int] | None = None) -> None:
        super().__init__()
        bottleneck = depth >= 50
        self.hub_name = f"timm/resnet{depth}.tv_in1k"
        self.widths = tuple((256 if bottleneck else 64) << stage for stage in range(4))
        self.conv1, self.bn1 = conv_bn(64, 7, 2, act=None)
        self.pool = nn.MaxPool2D(3, 2, 1)
        for stage, count in enumerate(blocks or ((2, 2, 2, 2) if depth == 18 else (3, 4, 6, 3))):
            first = _Block(64 << stage, 2 if stage else 1, bottleneck, project=bottleneck or stage > 0)
            rest = (_Block(64 << stage, 1, bottleneck, project=False) for _ in range(count - 1))
            setattr(self, f"layer{stage + 1}", sequence(first, *rest))

    def hybrid_forward(self, F: Ops, x: Tensor) -> list[Tensor]:
        x = self.pool(relu(F, self.bn1(self.conv1(x))))
        return [x := stage(x) for stage in (self.layer1, self.layer2, self.layer3, self.layer4)]
