"""Holding labels against their image, and against each other."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gluon_models.data.dataset import ImageFacts
from gluon_models.data.formats.annotation import Annotation, LabelledBox
from gluon_models.utils.errors import UserError
from gluon_models.utils.geometry import bounding_boxes

CORNER_SLACK = 0.1  # Of a box's sides. Four points that fall further short of them are landmarks, not its corners.
ROUNDING = 1.5  # Pixels, by which tools differ in writing one box.
DUPLICATE_TOLERANCE = 0.02  # Of a box's side. Two boxes of one class whose edges all differ by less are one object.
_CLASS_NAME = re.compile(r"[^\x00-\x1f]+")


def fit_to_image(annotation: Annotation, image: Path, facts: ImageFacts, rescale: bool) -> list[LabelledBox]:
    """Return the objects in the upright image's pixels, and add each repair to the annotation's notes."""
    if annotation.fault:
        raise UserError(annotation.fault)
    had_objects = bool(annotation.objects or annotation.notes)
    width, height = facts.size
    labelled = (1, 1) if annotation.relative else annotation.size or facts.size
    # Old labelImg versions label the frame as stored, which only a quarter turn gives away.
    sideways = facts.orientation >= 5 and (labelled[0] - labelled[1]) * (width - height) < 0
    frame = (height, width) if sideways else facts.size
    if labelled != frame and not annotation.relative:
        mismatch = f"labelled at {labelled[0]:g}x{labelled[1]:g}, but {image.name} is {width}x{height}."
        if not rescale:
            raise UserError(f"{mismatch} If it was resized, pass --rescale-labels.")
        annotation.notes.append(f"{mismatch} Boxes rescaled.")

    def upright(x: float, y: float) -> tuple[float, float]:
        x, y = x * (frame[0] / labelled[0]), y * (frame[1] / labelled[1])
        if not sideways:
            return x, y
        return width - y if facts.orientation in (6, 7) else y, height - x if facts.orientation in (7, 8) else x

    def add_note(item: LabelledBox, message: str) -> None:
        edges = ", ".join(f"{edge:g}" for edge in item.box)
        annotation.notes.append(f"the '{item.name}' box ({edges}) of {image.name} {message}")

    objects = []
    duplicate_indices = _find_duplicates(annotation.objects)
    for index, item in enumerate(annotation.objects):
        if not _CLASS_NAME.fullmatch(item.name):
            raise UserError(f"the class name {item.name!r} is empty or has control characters.")
        if index in duplicate_indices:
            add_note(item, "is a duplicate of another. Left out.")
            continue
        (x0, y0), (x1, y1) = upright(*item.box[:2]), upright(*item.box[2:])
        box = ordered = (x0, y0, x1, y1)
        if not (0 <= x0 < x1 <= width and 0 <= y0 < y1 <= height and not sideways):
            ordered = min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
            box = _clip_box(ordered, width, height)
            if box[0] == box[2] or box[1] == box[3]:
                add_note(item, f"{'has zero size' if box == ordered else 'lies outside it'}. Left out.")
                continue
            if item.box[0] > item.box[2] or item.box[1] > item.box[3]:
                add_note(item, "has swapped corners. Put in order.")
            # Fractions of the frame, written with a few digits, overshoot by a hair.
            if max(abs(a - b) for a, b in zip(box, ordered, strict=True)) > 0.05:
                add_note(item, "reaches past the edge. Clipped.")
        corners = item.corners and _outline(np.array([upright(*point) for point in item.corners]), np.array(ordered))
        objects.append(LabelledBox(item.name, box, item.difficult, item.crowd, corners))
    if had_objects and not objects:
        raise UserError(f"{annotation.notes[-1].removesuffix(' Left out.')} No other box is left in the image.")
    return objects


def _clip_box(box: Sequence[float], width: int, height: int) -> tuple[float, float, float, float]:
    x0, y0, x1, y1 = (min(max(edge, 0.0), limit) for edge, limit in zip(box, (width, height) * 2, strict=True))
    return x0, y0, x1, y1


def _find_duplicates(objects: Sequence[LabelledBox]) -> set[int]:
    """Return the indices of the objects that repeat an earlier one. Sorting by x0 avoids comparing all pairs."""
    order = sorted((item.name, item.box[0], index) for index, item in enumerate(objects))
    duplicate_indices = set()
    for rank, (name, x0, index) in enumerate(order):
        item = objects[index]
        tolerance = DUPLICATE_TOLERANCE * (item.box[2] - x0)
        for other_rank in range(rank + 1, len(order)):
            other_name, other_x0, other_index = order[other_rank]
            if other_name != name or other_x0 - x0 > tolerance:
                break
            if _is_duplicate(item, objects[other_index]):
                duplicate_indices.add(max(index, other_index))
    return duplicate_indices


def _is_duplicate(a: LabelledBox, b: LabelledBox) -> bool:
    """Two rotated objects that cross share their box, but not their corners."""
    tolerances = [DUPLICATE_TOLERANCE * (a.box[axis + 2] - a.box[axis]) for axis in (0, 1)] * 2
    if a.crowd != b.crowd or any(abs(p - q) > limit for p, q, limit in zip(a.box, b.box, tolerances, strict=True)):
        return False
    return not (a.corners and b.corners) or np.allclose(sorted(a.corners), sorted(b.corners), atol=max(tolerances))


def _outline(points: np.ndarray, box: np.ndarray) -> tuple[tuple[float, float], ...] | None:
    """Return four points clockwise from the top left, if they outline the object."""
    slack = CORNER_SLACK * np.tile(box[2:] - box[:2], 2)
    if (abs(bounding_boxes(points) - box) > slack).any():
        return None
    offsets = points - points.mean(0)
    clockwise = points[np.argsort(np.arctan2(offsets[:, 1], offsets[:, 0]))]
    edges = np.roll(clockwise, -1, 0) - clockwise
    rightwards = np.cos(np.arctan2(edges[:, 1], edges[:, 0]))
    top_edge = np.argmax(rightwards - np.roll(rightwards, 2))
    return tuple(map(tuple, np.roll(clockwise, -top_edge, 0).tolist()))


def labels_agree(ours: Sequence[LabelledBox], theirs: Sequence[LabelledBox]) -> bool:
    """Return whether both have the same objects. Not every format can hold ignored regions, so those don't count."""
    unmatched = [item for item in theirs if not item.crowd]
    for item in (item for item in ours if not item.crowd):
        twins = (other for other in unmatched if other.name == item.name and _distance(item, other) <= ROUNDING)
        if (twin := next(twins, None)) is None:
            return False
        unmatched.remove(twin)
    return not unmatched


def _distance(a: LabelledBox, b: LabelledBox) -> float:
    return max(abs(ours - theirs) for ours, theirs in zip(a.box, b.box, strict=True))
