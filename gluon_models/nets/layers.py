"""Building blocks, from the operators that are fast both in MXNet on a CPU and in int8."""

import math
from collections.abc import Sequence

import numpy as np

from gluon_models.utils.mx import Ops, Tensor, mx, nn


def sequence(*blocks: nn.HybridBlock) -> nn.HybridSequential:
    """Chain blocks.

    Args:
        *blocks: The blocks, in the order of execution.

    Returns:
        A sequential container of `blocks`.
    """
    chain = nn.HybridSequential()
    chain.add(*blocks)
    return chain


def relu(F: Ops, x: Tensor) -> Tensor:
    return F.Activation(x, "relu")  # `F.relu` bypasses oneDNN, and is many times slower.


def activation(kind: str) -> nn.HybridBlock:
    if kind == "relu":
        return nn.Activation("relu")
    if kind == "relu6":
        return nn.HybridLambda(lambda F, x: F.clip(x, 0, 6))
    return nn.PReLU() if kind == "prelu" else nn.LeakyReLU(0.1)


def conv_bn(
    channels: int,
    kernel: int | tuple[int, int] = 3,
    stride: int | tuple[int, int] = 1,
    act: str | None = "relu",
    padding: int | tuple[int, int] | None = None,
    groups: int = 1,
    bias: bool = False,
) -> nn.HybridSequential:
    """Create a convolution followed by batch normalization and an activation.

    Args:
        channels: The number of output channels.
        kernel: The kernel size, or its height and width.
        stride: The stride, or its vertical and horizontal values.
        act: `relu`, `relu6`, `prelu`, `leaky`, or None for no activation.
        padding: The zero padding. By default `(kernel - 1) // 2`, which preserves the size for an odd kernel at stride
            1.
        groups: The number of convolution groups.
        bias: Whether the convolution has a bias.

    Returns:
        The layers, in a sequential container.
    """
    if padding is None:
        height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
        padding = (height - 1) // 2, (width - 1) // 2
    conv = nn.Conv2D(channels, kernel, stride, padding, groups=groups, use_bias=bias)
    return sequence(conv, nn.BatchNorm(), *([activation(act)] if act else []))


def output_conv(channels: int, bias: float | Sequence[float] = 0, kernel: int = 1) -> nn.Conv2D:
    """Create the output convolution of a head, with small initial weights so that its initial output is near `bias`.

    Args:
        channels: The number of output channels.
        bias: The initial bias: one value, or one for each channel.
        kernel: The kernel size. An odd one preserves the size of the feature map.

    Returns:
        A convolution without normalization or activation.
    """
    starts = {"weight_initializer": mx.init.Normal(0.01 / kernel), "bias_initializer": mx.init.Constant(np.array(bias))}
    return nn.Conv2D(channels, kernel, padding=kernel // 2, **starts)


def upsample(F: Ops, x: Tensor, scale: int = 2) -> Tensor:
    return F.UpSampling(x, scale=scale, sample_type="nearest")


class Residual(nn.HybridBlock):
    def __init__(self, *body: nn.HybridBlock, rectify: bool = False) -> None:
        super().__init__()
        self.body = sequence(*body)
        self._rectify = rectify

    def hybrid_forward(self, F: Ops, x: Tensor) -> Tensor:
        total = self.body(x) + x
        return relu(F, total) if self._rectify else total


class AdditivePyramid(nn.HybridBlock):
    """Merges feature maps, each half the size of the one before, into one at the size of the first."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        # Level i ends at the width of level i - 1, so that the two add with no further convolution.
        self.laterals = sequence(*(conv_bn(width, 1) for width in widths))
        self.mixers = sequence(*(conv_bn(width) for width in [widths[0], *widths[:-1]]))

    def hybrid_forward(self, F: Ops, *features: Tensor) -> Tensor:
        return self.merge_levels(F, features)[0]

    def merge_levels(self, F: Ops, features: Sequence[Tensor]) -> list[Tensor]:
        """Return the merged finest level, followed by each coarser level's sum before its mixer."""
        merged, sums = None, list[Tensor]()
        for feature, lateral, mixer in reversed(list(zip(features, self.laterals, self.mixers, strict=True))):
            sums.insert(0, lateral(feature) if merged is None else lateral(feature) + upsample(F, merged))
            merged = mixer(sums[0])
        return [merged, *sums[1:]]


class SpatialPyramidPooling(nn.HybridBlock):
    """Adds context from up to 13x13 cells (He et al., 2014), which large and long objects need."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.reduce, self.expand = conv_bn(math.ceil(width / 2), 1), conv_bn(width, 1)

    def hybrid_forward(self, F: Ops, x: Tensor) -> Tensor:
        scales = [self.reduce(x)]
        for _ in range(3):
            scales.append(F.Pooling(scales[-1], kernel=(5, 5), pad=(2, 2), pool_type="max"))
        return x + self.expand(F.concat(*scales, dim=1))


class PathAggregationPyramid(AdditivePyramid):
    """Adds a bottom-up path (Liu et al., 2018) to the top-down one, and returns every level."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__(widths)
        self.laterals[-1].add(SpatialPyramidPooling(widths[-1]))
        self.downsamplers = sequence(*(conv_bn(width, stride=2) for width in widths[1:]))
        self.refiners = sequence(*(conv_bn(width) for width in widths[1:]))

    def hybrid_forward(self, F: Ops, *features: Tensor) -> list[Tensor]:
        finest, *sums = self.merge_levels(F, features)
        levels = [finest]
        for top_down, downsampler, refiner in zip(sums, self.downsamplers, self.refiners, strict=True):
            levels.append(refiner(top_down + downsampler(levels[-1])))
        return levels


def cell_grid(F: Ops, like: Tensor) -> Tensor:
    """Compute the coordinates of the cells of a feature map.

    Args:
        F: `mxnet.nd` or `mxnet.sym`.
        like: An (N, C, H, W) feature map. Only its shape is used.

    Returns:
        A (1, 2, H, W) tensor with the column index and the row index of each cell.
    """
    columns = F.contrib.arange_like(like, axis=3).reshape((1, 1, 1, -1))
    rows = F.contrib.arange_like(like, axis=2).reshape((1, 1, -1, 1))
    return F.concat(F.broadcast_add(columns, rows * 0), F.broadcast_add(rows, columns * 0), dim=1)


def to_corners(F: Ops, centre: Tensor, size: Tensor) -> Tensor:
    """Join centres and sizes, x and y along axis 1, into x0, y0, x1, y1."""
    half = size * 0.5
    return F.concat(centre - half, centre + half, dim=1)


def flatten_cells(x: Tensor) -> Tensor:
    """Flatten the spatial axes of a feature map.

    Args:
        x: An (N, C, H, W) tensor.

    Returns:
        An (N, C, H * W) tensor.
    """
    return x.reshape((0, 0, -1))
