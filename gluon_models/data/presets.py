"""Transforms for `Dataset.transform`. Each varies an item, and returns a network's input followed by its targets."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gluon_models.data.detection.transforms import Augmentation, Scene, augment
from gluon_models.data.lanes.transforms import REPAINTED, ROADS, Road, source_size, vary_road
from gluon_models.data.text.transforms import Line, vary_line
from gluon_models.utils.errors import UserError
from gluon_models.utils.geometry import box_corners
from gluon_models.utils.image import ImageLike, as_bgr, fitted_size, resize, size_of

if TYPE_CHECKING:
    from gluon_models.core.recipe import Recipe


class _Preset:
    def __init__(self, net: Recipe) -> None:
        self._net, self._size = net, net.spec.input_size

    def __call__(self, image: ImageLike, label: Any) -> tuple[np.ndarray, ...]:
        # Python's generator, unlike NumPy's, is seeded anew in each of DataLoader's processes.
        rng = np.random.default_rng(random.getrandbits(64))
        return self._net.training_arrays(self._example(as_bgr(image), label, rng))

    def _example(self, image: np.ndarray, label: Any, rng: np.random.Generator) -> Any:
        raise NotImplementedError


def _augmentation(defaults: Augmentation, parts: dict[str, float]) -> Augmentation:
    if parts.get("mosaic"):
        raise UserError("A transform sees one image at a time, and so makes no mosaic. Leave it out.")
    return defaults.changed(parts)


class DetectionTransform(_Preset):
    """The training transform for `VOCDetection`: augmentation, normalization and target generation.

    `transform(image, label)` returns the (3, H, W) input, followed by the targets of the network's `encode`.
    `random.seed` makes it reproducible.

    Args:
        net: The network, which determines the input size and the targets.
        **parts: Overrides of the augmentation parameters, such as `rotate=10` or `colour=0`.

    Raises:
        UserError: If an override is unknown or negative, if `mosaic` is nonzero, or if `net` uses `tile` or `crop`.

    Examples:
        ```python
        dataset = VOCDetection("pills").transform(DetectionTransform(net, rotate=10))
        ```
    """

    def __init__(self, net: Recipe, **parts: float) -> None:
        super().__init__(net)
        if net.spec.tile or net.spec.crop:
            raise UserError("This network looks at tiles or at a crop, and a transform doesn't. Train it with `train`.")
        self._how = _augmentation(Augmentation(mirror=len(net.spec.classes) == 1), parts)

    def _example(self, image: np.ndarray, label: np.ndarray, rng: np.random.Generator) -> Scene:
        scene = Scene(image, box_corners(label[:, :4]), label[:, 4].astype(int), outlined=False)
        return augment([(scene, fitted_size(size_of(image), self._size))], self._size, self._how, rng)


class TextTransform(_Preset):
    """The training transform for `PlateRecognition`: augmentation, normalization and label encoding.

    `transform(image, text)` returns the (3, H, W) input, followed by the targets of the network's `encode`.

    Args:
        net (Recipe): The network, which determines the input size and the alphabet.
    """

    def _example(self, image: np.ndarray, label: str, rng: np.random.Generator) -> Line:
        return vary_line(Line(resize(image, self._size), label), self._size, rng)


class LaneTransform(_Preset):
    """The training transform for `TuSimple`: augmentation, normalization and target generation.

    `transform(image, lanes)` returns the (3, H, W) input, followed by the targets of the network's `encode`.

    Args:
        net: The network, which determines the input size and the targets.
        repainted: The probability of changing the appearance of the road and its markings.
        **parts: Overrides of the augmentation parameters, such as `mirror=False`.

    Raises:
        UserError: If an override is unknown or negative, or if `mosaic` is nonzero.
    """

    def __init__(self, net: Recipe, repainted: float = REPAINTED, **parts: float) -> None:
        super().__init__(net)
        self._how, self._repainted = _augmentation(ROADS, parts), repainted

    def _example(self, image: np.ndarray, label: Sequence[np.ndarray], rng: np.random.Generator) -> Road:
        road = Road(resize(image, source_size(self._size)), [lane / size_of(image) for lane in label])
        return vary_road(road, self._size, self._how, rng, self._repainted)
