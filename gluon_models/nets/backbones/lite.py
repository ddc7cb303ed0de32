"""A small backbone that learns from scratch."""

from collections.abc import Sequence

from gluon_models.nets.backbones.base import Backbone
from gluon_models.nets.layers import Residual, conv_bn, sequence
from gluon_models.utils.mx import Ops, Tensor


class Lite(Backbone):
    """Widths are multiples of 16, the block that oneDNN computes in."""

    def __init__(self, widths: Sequence[int] = (32, 48, 80, 128)) -> None:
        super().__init__()
        self.widths = tuple(widths)
        # One stride-4 step skips the largest maps, where a small net is bound by memory and not by arithmetic.
        self.stages = sequence(conv_bn(widths[0], 4, 4, padding=0))
        for width in widths[1:]:
            block = Residual(conv_bn(width), conv_bn(width, act=None), rectify=True)
            self.stages.add(sequence(conv_bn(width, stride=2), block))

    def hybrid_forward(self, F: Ops, x: Tensor) -> list[Tensor]:
        return [x := stage(x) for stage in self.stages]
