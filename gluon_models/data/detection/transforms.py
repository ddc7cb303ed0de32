"""Augmentation for small detection sets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from gluon_models.data.detection.poses import UPRIGHT, Pose
from gluon_models.utils.errors import UserError
from gluon_models.utils.geometry import areas, bounding_boxes, box_corners, sizes
from gluon_models.utils.image import PAD_GREY, Size, resize, size_of

LEAST_OF_LARGE = 0.4  # `visible` falls to this for objects that fill the picture, as those would hardly ever be whole.


@dataclass(frozen=True)
class Augmentation:
    """How strongly to vary each training image. 0 turns a part off."""

    scale: float = 0.25  # Zoom by up to 1 + scale, in or out.
    stretch: float = 0.1  # The same for the aspect ratio.
    shift: float = 0.08  # As a share of the frame.
    rotate: float = 0.0  # Degrees.
    colour: float = 0.3  # Brightness, contrast and saturation.
    hue: float = 0.02  # As a share of the colour wheel. Small, as colour often is the class.
    mosaic: float = 0.5  # The share of examples made from four images.
    mirror: bool | None = None  # Left to right. None mirrors one-class sets only.
    flip: bool = False  # Top to bottom.
    visible: float = 0.85  # An object that we cut down to less than this share is ignored.

    def changed(self, parts: Mapping[str, Any]) -> "Augmentation":
        for name, value in parts.items():
            if name not in vars(self) or not isinstance(value, int | float) or value < 0:
                raise UserError(f"Can't set augmentation {name}={value}. Give 0 or more for: {', '.join(vars(self))}.")
        return replace(self, **parts)


class Scene(NamedTuple):
    """A picture with its objects, in its own pixels."""

    image: np.ndarray
    corners: np.ndarray  # (N, 4, 2), clockwise from the top left
    class_ids: np.ndarray  # (N,); -1 marks a region to ignore
    outlined: np.ndarray | bool = True  # (N,); whether the corners are the object's own, or only its box's
    pose: Pose = UPRIGHT

    @property
    def objects(self) -> tuple[np.ndarray, np.ndarray]:
        """The boxes and the class ids to learn."""
        wanted = self.class_ids >= 0
        return bounding_boxes(self.corners[wanted]), self.class_ids[wanted]

    def counts(self, points: np.ndarray) -> np.ndarray:
        """Return 0 for each of the (..., 2) `points` in an ignored region, and 1 for the others."""
        mask = np.ones(points.shape[:-1], np.float32)
        xs, ys = points[..., 0].copy(), points[..., 1].copy()  # Contiguous arrays compare several times faster.
        for x0, y0, x1, y1 in bounding_boxes(self.corners[self.class_ids < 0]):
            mask[(xs >= x0) & (xs < x1) & (ys >= y0) & (ys < y1)] = 0
        return mask


def augment(
    scenes: Sequence[tuple[Scene, tuple[float, float]]],
    frame: Size,
    how: Augmentation,
    rng: np.random.Generator,
    aim: int | None = None,
    pose: Pose = UPRIGHT,
) -> Scene:
    """Return one scene varied, or four as a mosaic, in `frame`. Each comes with its size in input pixels.

    `aim` is the index of an object that a single scene's view must show.
    """
    if len(scenes) == 1:
        view = _view(*scenes[0], frame, how, rng, aim, pose)
        return view._replace(image=recolour(view.image, how, rng), pose=pose)
    width, height = frame
    x, y = (rng.uniform(0.25, 0.75, 2) * frame).astype(int).tolist()
    windows = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
    canvas = np.empty((height, width, 3), np.uint8)
    corners, class_ids = [], []
    for (scene, size), (x0, y0, x1, y1) in zip(scenes, windows, strict=True):
        window = x1 - x0, y1 - y0
        # Most small parts of a large picture are empty, so half of them are aimed at an object.
        is_aimed = len(scene.corners) and math.prod(size) > 4 * math.prod(window) and rng.random() < 0.5
        aim = int(rng.integers(len(scene.corners))) if is_aimed else None
        part = _view(scene, size, window, replace(how, shift=0), rng, aim, pose)
        canvas[y0:y1, x0:x1] = part.image
        corners.append(part.corners + np.array([x0, y0], np.float32))
        class_ids.append(part.class_ids)
    return Scene(recolour(canvas, how, rng), np.concatenate(corners), np.concatenate(class_ids), pose=pose)


def _view(
    scene: Scene,
    size: tuple[float, float],
    window: Size,
    how: Augmentation,
    rng: np.random.Generator,
    aim: int | None,
    pose: Pose,
) -> Scene:
    """Return what a `window` shows of `scene` when that is brought to about `size` and moved at random."""
    source = np.array(size_of(scene.image))
    zoom = (1 + how.scale) ** rng.uniform(-1, 1) * (1 + how.stretch) ** (rng.uniform(-0.5, 0.5) * np.array([1, -1]))
    shown = zoom * size
    image = scene.image
    if (source > 2 * shown).any():  # Bilinear sampling alone would alias.
        image = resize(image, (math.ceil(shown[0]), math.ceil(shown[1])))
    signs = np.array([-1 if allowed and rng.random() < 0.5 else 1 for allowed in (how.mirror, how.flip)])
    signs[0] *= -1 if pose.mirror else 1
    angle = math.radians(pose.angle + rng.uniform(-how.rotate, how.rotate))
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    corners = (scene.corners - source / 2) @ (turn * (signs * shown / source)).T  # Around the picture's middle.
    extent = shown[::-1] if pose.angle % 180 == 90 else shown
    slack = abs(extent - window) / 2 + how.shift * np.array(window)
    move = rng.uniform(-1, 1, 2) * slack
    if aim is not None:
        room = np.maximum((window - np.ptp(corners[aim], axis=0)) / 2, 0.1 * np.array(window))
        move = (rng.uniform(-1, 1, 2) * room - corners[aim].mean(0)).clip(-slack, slack)
    centre = np.array(window) / 2 + move
    linear = turn * (signs * shown / size_of(image))
    # OpenCV puts pixel centres on whole numbers, where our coordinates have pixel edges.
    offset = centre - 0.5 - linear @ (np.array(size_of(image)) / 2 - 0.5)
    pixels = cv2.warpAffine(image, np.column_stack([linear, offset]), window, borderValue=(PAD_GREY,) * 3)

    corners = corners + centre
    if signs[0] < 0:
        corners = corners[:, [1, 0, 3, 2]]
    if signs[1] < 0:
        corners = corners[:, ::-1]
    if angle:  # The box around a turned box is too loose for most objects. That around its ellipse fits better.
        middle, half = corners.mean(1), np.hypot(corners[:, 1] - corners[:, 0], corners[:, 3] - corners[:, 0]) / 2
        upright = box_corners(np.hstack([middle - half, middle + half]))
        corners = np.where(np.reshape(scene.outlined, (-1, 1, 1)), corners, upright)
    return visible_part(Scene(pixels, corners, scene.class_ids), how.visible)


def visible_part(scene: Scene, least: float = Augmentation.visible) -> Scene:
    """Clip the objects to the picture. Those outside it are dropped, and those cut below `least` ignored."""
    clipped = scene.corners.clip(0, size_of(scene.image)).astype(np.float32)
    boxes = bounding_boxes(clipped)
    whole = bounding_boxes(scene.corners)
    needed = np.interp((sizes(whole) / size_of(scene.image)).max(1), (0.4, 0.9), (least, min(least, LEAST_OF_LARGE)))
    mostly_hidden = areas(boxes) < needed * areas(whole)
    seen = sizes(boxes).min(1) > 0.5
    return Scene(scene.image, clipped[seen], np.where(mostly_hidden, -1, scene.class_ids)[seen])


def recolour(image: np.ndarray, how: Augmentation, rng: np.random.Generator) -> np.ndarray:
    """Vary brightness, contrast, saturation and hue, in one pass over the pixels."""
    if not (how.colour or how.hue):
        return image
    return cv2.transform(image, sample_color_transform(how, rng))


def sample_color_transform(augmentation: Augmentation, rng: np.random.Generator) -> np.ndarray:
    """Return a random 3x4 affine transform of BGR values."""
    brightness, contrast, saturation = (1 + augmentation.colour) ** (rng.uniform(-1, 1, 3) * [1, 1, 1.5])
    grey = np.full((3, 3), 1 / 3)
    hue_turn = cv2.Rodrigues(np.full(3, rng.uniform(-1, 1) * augmentation.hue * math.tau / math.sqrt(3)))[0]
    linear = brightness * contrast * (grey + saturation * (hue_turn - grey))
    return np.column_stack([linear, np.full(3, 128 * brightness * (1 - contrast))])
