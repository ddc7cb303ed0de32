"""Orientation augmentation for any CenterNet, although mirroring or rotating an object may change its class."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np

from gluon_models.core.recipe import Recipe, Targets
from gluon_models.data.detection.poses import poses_of
from gluon_models.data.detection.transforms import Scene
from gluon_models.nets.layers import flatten_cells
from gluon_models.runs.spec import ModelSpec
from gluon_models.utils.errors import UserError
from gluon_models.utils.mx import Ops, Tensor, nn

if TYPE_CHECKING:
    from gluon_models.nets.centernet import CenterNet

POSE_RATE = 6  # The pose layers' learning rate multiplier. They must absorb a class change before the backbone does.


@contextmanager
def _record_class_features(net: "CenterNet") -> Iterator[list[Tensor]]:
    """Yield a list that collects the input of each heatmap layer, however a subclass's forward pass reaches it."""
    features: list[Tensor] = []
    with ExitStack() as hooks:
        for layer in net.get_heatmap_layers():
            hooks.enter_context(layer.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0])))
        yield features


def add_pose_layers(net: "CenterNet") -> Recipe:
    """Return a copy of `net` for training, whose class extends that of `net` with a class layer for each pose."""
    with _record_class_features(net) as inputs:
        outputs = net.run_blank_input()
    level_count = len(net.strides)
    logits = outputs[:: len(outputs) // level_count][:level_count]
    if [features.shape[2:] for features in inputs] != [level.shape[2:] for level in logits]:
        raise UserError(
            f"{net.spec.arch}: orientation augmentation needs each `heatmap` layer to run once per forward pass, "
            "and to keep the resolution of its input. Pass poses='none'."
        )
    posed_class = type(f"Posed{type(net).__name__}", (_PoseMixin, type(net)), {})
    posed_net = posed_class(net.spec, [features.shape[1] for features in inputs])
    posed_net.materialise()
    posed_net.inherit(net)
    return posed_net


class _PoseMixin(Recipe):
    """Each pose except the upright one adds a 1x1 class layer of its own to each level's logits."""

    def __init__(self, spec: ModelSpec, feature_widths: Sequence[int]) -> None:
        super().__init__(spec)
        self._poses = poses_of(spec.settings)
        self._level_bounds = list(pairwise(accumulate(feature_widths, initial=0)))
        weight_count = len(spec.classes) * sum(feature_widths)
        self.pose_layers = nn.Embedding(len(self._poses), weight_count, weight_initializer="zeros")
        self.pose_layers.weight.lr_mult = POSE_RATE

    def hybrid_forward(self, F: Ops, images: Tensor, **parameters: Tensor) -> list[Tensor]:
        """Return the network's outputs, followed by the input of each level's class layer."""
        with _record_class_features(self) as features:
            return [*super().hybrid_forward(F, images, **parameters), *features]

    def encode(self, example: Scene) -> Targets:
        arrays, amount = super().encode(example)
        return Targets((np.array([self._poses.index(example.pose)], np.float32), *arrays), amount)

    def losses(self, F: Ops, outputs: Sequence[Tensor], *targets: Tensor) -> dict[str, Tensor]:
        pose, *other_targets = targets
        level_count = len(self._level_bounds)
        outputs, level_features = list(outputs[:-level_count]), outputs[-level_count:]
        weights = F.broadcast_mul(self.pose_layers(pose).flatten(), pose > 0).reshape((0, len(self.spec.classes), -1))
        for level, (features, (begin, end)) in enumerate(zip(level_features, self._level_bounds, strict=True)):
            index = level * (len(outputs) // level_count)  # Each level's outputs start with its class logits.
            change = F.batch_dot(F.slice_axis(weights, axis=2, begin=begin, end=end), flatten_cells(features))
            outputs[index] = outputs[index] + F.reshape_like(change, outputs[index])
        return super().losses(F, outputs, *other_targets)
