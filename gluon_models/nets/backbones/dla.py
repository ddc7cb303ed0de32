"""DLA-34 (Yu et al., 2018), and the neck that aggregates its levels upwards."""

from collections.abc import Sequence

from gluon_models.nets.backbones.base import Backbone
from gluon_models.nets.layers import conv_bn, relu, sequence, upsample
from gluon_models.utils.mx import Ops, Tensor, nn


class _Block(nn.HybridBlock):
    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv_bn(width, stride=stride, act=None)
        self.conv2, self.bn2 = conv_bn(width, act=None)

    def hybrid_forward(self, F: Ops, x: Tensor, shortcut: Tensor) -> Tensor:
        return relu(F, self.bn2(self.conv2(relu(F, self.bn1(self.conv1(x))))) + shortcut)


class _Pair(nn.HybridBlock):
    """Two blocks, and a root that merges both with whatever earlier maps it is handed."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.tree1, self.tree2 = _Block(width, stride), _Block(width, 1)
        self.project = conv_bn(width, 1, act=None) if stride > 1 else None
        self.root = conv_bn(width, 1)

    def hybrid_forward(self, F: Ops, x: Tensor, pooled: Tensor, *earlier: Tensor) -> Tensor:
        first = self.tree1(x, self.project(pooled) if self.project else pooled)
        return self.root(F.concat(self.tree2(first, first), first, *earlier, dim=1))


class _Tree(nn.HybridBlock):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.tree1, self.tree2 = _Pair(width, 2), _Pair(width, 1)

    def hybrid_forward(self, F: Ops, x: Tensor, pooled: Tensor, *earlier: Tensor) -> Tensor:
        first = self.tree1(x, pooled)
        return self.tree2(first, first, *earlier, first)


class Dla34(Backbone):
    widths = (64, 128, 256, 512)
    hub_name = "timm/dla34.in1k"

    def __init__(self) -> None:
        super().__init__()
        self.base_layer, self.level0, self.level1 = conv_bn(16, 7), conv_bn(16), conv_bn(32, stride=2)
        self.level2, self.level3, self.level4, self.level5 = _Pair(64, 2), _Tree(128), _Tree(256), _Pair(512, 2)
        self.pool = nn.MaxPool2D(2, 2)

    def hybrid_forward(self, F: Ops, x: Tensor) -> list[Tensor]:
        x = self.level1(self.level0(self.base_layer(x)))
        maps = [self.level2(x, self.pool(x))]
        for level in (self.level3, self.level4, self.level5):
            pooled = self.pool(maps[-1])
            maps.append(level(maps[-1], pooled, pooled))
        return maps

    def published_names(self, layer: str) -> list[str]:
        return [layer.replace("root.0", "root.conv").replace("root.1", "root.bn")]


class UpAggregation(nn.HybridBlock):
    """Three sweeps. Each brings all coarser maps to the next finer level, merging every one with its neighbour."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self._merges = [(target, level) for target in (2, 1, 0) for level in range(target + 1, 4)]
        self.projections = sequence(*(conv_bn(widths[target], 1) for target, _ in self._merges))
        self.nodes = sequence(*(conv_bn(widths[target]) for target, _ in self._merges))

    def hybrid_forward(self, F: Ops, *features: Tensor) -> Tensor:
        maps = list(features)
        for (_, level), project, node in zip(self._merges, self.projections, self.nodes, strict=True):
            maps[level] = node(upsample(F, project(maps[level])) + maps[level - 1])
        return maps[-1]
