"""What models return. Coordinates are in the pixels of the image that was passed in."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from gluon_models.utils.display import Displayable
from gluon_models.utils.draw import Colour, caption, outline, palette
from gluon_models.utils.errors import UserError
from gluon_models.utils.geometry import bounding_boxes, box_corners
from gluon_models.utils.image import ImageLike, as_bgr

ANY_CLASS = "ignored region"  # The name of a labelled region where no object of any class counts.
MOST_SHOWN = 6  # Classes in a repr.
VALID_CHANCE, UNVERIFIED_CHANCE = 0.95, 0.4  # What a container's number counts for in a vote.


class Result(Protocol):
    def to_dict(self) -> dict[str, Any]:
        """Return the task's keys of a `predict --json` line."""

    def draw(self, image: ImageLike) -> np.ndarray:
        """Return a BGR copy of `image` with the result drawn on it."""


def _rounded(values: np.ndarray) -> list[Any]:
    return values.astype(float).round(2).tolist()


def _with_id(fields: dict[str, Any], track: int | None) -> dict[str, Any]:
    return fields if track is None else {"id": track, **fields}


def _mark(canvas: np.ndarray, points: np.ndarray, colour: Colour, text: str, track: int | None) -> None:
    """Outline an object. One that is tracked has a colour of its own."""
    if track is not None:
        colour, text = palette(track), f"#{track} {text}"
    outline(canvas, points, colour, text)


class Detection(NamedTuple):
    label: str
    score: float
    box: np.ndarray
    class_id: int


@dataclass(frozen=True, eq=False)
class Detections(Displayable):
    """The objects detected in one image, by descending score.

    Iterating yields `(label, score, box, class_id)` tuples. Indexing selects a subset.

    Args:
        boxes: (N, 4) boxes as x0, y0, x1, y1, in pixels of the source image.
        scores: (N,) confidence scores.
        class_ids: (N,) indices into `classes`.
        classes: All class names of the model.
        corners: (N, 4, 2) corner points, from a model with a corner head.
        ids: (N,) track ids, from a tracker.

    Raises:
        UserError: If the shapes of `boxes`, `scores` and `class_ids` do not match.

    Examples:
        >>> detections = Detections([[0, 0, 9, 9], [20, 0, 29, 9]], [0.9, 0.3], [1, 0], ("pill", "tablet"))
        >>> detections[detections.scores > 0.5].labels
        ['tablet']
    """

    boxes: np.ndarray
    scores: np.ndarray
    class_ids: np.ndarray
    classes: tuple[str, ...]
    corners: np.ndarray | None = None
    ids: np.ndarray | None = None

    def __post_init__(self) -> None:
        """Take lists too, and class ids that came in a table of floats."""
        boxes, scores, class_ids = np.asarray(self.boxes), np.asarray(self.scores), np.asarray(self.class_ids, int)
        boxes = boxes if boxes.size else boxes.reshape(0, 4)
        if boxes.shape[1:] != (4,) or not boxes.shape[:1] == scores.shape == class_ids.shape:
            shapes = f"{boxes.shape}, {scores.shape} and {class_ids.shape}"
            raise UserError(f"Detections take (N, 4) boxes, N scores and N class ids, but got {shapes}.")
        vars(self).update(boxes=boxes, scores=scores, class_ids=class_ids)

    @property
    def _id_list(self) -> list[int | None]:
        return [None] * len(self) if self.ids is None else self.ids.tolist()

    @property
    def labels(self) -> list[str]:
        """The class name of each detection."""
        return [self.classes[index] for index in self.class_ids]

    @classmethod
    def joined(cls, parts: Sequence["Detections"]) -> "Detections":
        """Concatenate the detections of several passes of one model, without NMS.

        Args:
            parts: One or more results with the same `classes`.

        Returns:
            All detections by descending score, without track ids.
        """
        boxes = np.concatenate([part.boxes for part in parts])
        scores = np.concatenate([part.scores for part in parts])
        class_ids = np.concatenate([part.class_ids for part in parts])
        corners = [part.corners for part in parts if part.corners is not None]
        found = cls(boxes, scores, class_ids, parts[0].classes, np.concatenate(corners) if corners else None)
        return found[np.argsort(-found.scores, kind="stable")]

    def shifted(self, x: float, y: float) -> "Detections":
        """Translate the boxes and the corners.

        Args:
            x: The horizontal offset, in pixels.
            y: The vertical offset, in pixels.

        Returns:
            The translated detections.
        """
        shift = np.array([x, y], np.float32)
        corners = None if self.corners is None else self.corners + shift
        return replace(self, boxes=self.boxes + np.tile(shift, 2), corners=corners)

    def __repr__(self) -> str:
        counts = Counter(self.labels).most_common()
        shown = [f"{count} {label}" for label, count in counts[:MOST_SHOWN]] + ["..."] * (len(counts) > MOST_SHOWN)
        return f"<Detections: {', '.join(shown) or 'none'}>"

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[Detection]:
        return map(Detection, self.labels, self.scores.tolist(), self.boxes, self.class_ids.tolist())

    def __getitem__(self, index: Any) -> "Detections":
        """Select detections.

        Args:
            index: An integer, a slice, a Boolean mask or a list of integers.

        Returns:
            The selected detections. An integer selects a `Detections` of length 1.
        """
        rows = np.atleast_1d(np.arange(len(self))[index])
        corners = None if self.corners is None else self.corners[rows]
        ids = None if self.ids is None else self.ids[rows]
        subset = Detections(self.boxes[rows], self.scores[rows], self.class_ids[rows], self.classes, corners, ids)
        subset.set_source(self._source)
        return subset

    def to_dict(self) -> dict[str, Any]:
        """Convert the detections to JSON-serializable values.

        Returns:
            `{"objects": [...]}`, each with `label`, `score`, `box` and, if available, `id` and `corners`.
        """
        objects = [{"label": d.label, "score": round(d.score, 5), "box": _rounded(d.box)} for d in self]
        if self.corners is not None:
            objects = [{**o, "corners": _rounded(c)} for o, c in zip(objects, self.corners, strict=True)]
        return {"objects": list(map(_with_id, objects, self._id_list))}

    def draw(self, image: ImageLike) -> np.ndarray:
        """Draw the boxes with their labels and scores.

        Args:
            image: The image that was passed to `predict`.

        Returns:
            An annotated BGR copy of the image.
        """
        canvas = as_bgr(image).copy()
        shapes = box_corners(self.boxes) if self.corners is None else self.corners
        for found, shape, track in reversed(list(zip(self, shapes, self._id_list, strict=True))):  # The best on top.
            _mark(canvas, shape, palette(found.class_id), f"{found.label} {found.score:.0%}", track)
        return canvas


@dataclass(frozen=True, eq=False)
class Text(Displayable):
    """The result of a text recognizer: one line of text.

    Args:
        text: The decoded text.
        score: The confidence, which is the product of `char_scores`.
        char_scores: The confidence of each character of `text`.
        steps: The index of the most probable symbol at each time step. 0 is the blank.
        alphabet: The model's symbols, without the blank.
    """

    text: str
    score: float
    char_scores: np.ndarray
    steps: np.ndarray
    alphabet: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<Text: {self.text!r} {self.score:.0%}>"

    @property
    def raw(self) -> str:
        """The CTC path before repeats and blanks are removed, as in `京--A-11-2`."""
        return "".join(self.alphabet[step - 1] if step else "-" for step in self.steps)

    def to_dict(self) -> dict[str, Any]:
        return {"text": self.text, "score": round(self.score, 5)}

    def draw(self, image: ImageLike) -> np.ndarray:
        pixels = as_bgr(image)
        # A crop is all text, so the caption gets a strip of its own.
        strip = max(16, pixels.shape[1] // 32)
        canvas = np.pad(pixels, ((strip, 0), (0, max(0, 112 - pixels.shape[1])), (0, 0)))
        caption(canvas, f"{self.text} {self.score:.0%}", 0, strip, palette(0))
        return canvas


@dataclass(frozen=True, eq=False)
class Plate:
    """One recognized license plate.

    Args:
        text: The plate number.
        score: The confidence, from 0 to 1.
        colour: The name of the plate's color, such as `blue`. None in a monochrome image.
        corners: (4, 2) corner points in pixels, clockwise from the top left.
        char_scores: The confidence of each character of `text`.
        id: The track id, in a tracked video.
    """

    text: str
    score: float
    colour: str | None
    corners: np.ndarray
    char_scores: np.ndarray | None = None
    id: int | None = None
    label: ClassVar[str] = "plate"

    @property
    def box(self) -> np.ndarray:
        return bounding_boxes(self.corners)

    @property
    def chance(self) -> float:
        return self.score

    @property
    def caption(self) -> str:
        return " ".join(filter(None, [self.text, self.colour, f"{self.score:.0%}"]))

    def __repr__(self) -> str:
        return f"<Plate: {self.caption}>"


class Plates(list[Plate], Displayable):
    """The plates in one image, as a list by descending score. `to_dict` and `draw` work as for `Detections`."""

    def to_dict(self) -> dict[str, Any]:
        plates = [
            {"text": p.text, "score": round(p.score, 5), "colour": p.colour, "corners": _rounded(p.corners)}
            for p in self
        ]
        return {"plates": list(map(_with_id, plates, (plate.id for plate in self)))}

    def draw(self, image: ImageLike) -> np.ndarray:
        canvas = as_bgr(image).copy()
        for plate in reversed(self):
            _mark(canvas, plate.corners, palette(0), plate.caption, plate.id)
        return canvas


@dataclass(frozen=True, eq=False)
class Container:
    """One recognized container number.

    Args:
        number: The ISO 6346 number.
        valid: Whether the check digit matches, and no other reading with a matching check digit scores nearly as high.
        score: The confidence, from 0 to 1.
        box: x0, y0, x1, y1, in pixels.
        id: The track id, in a tracked video.
    """

    number: str
    valid: bool
    score: float
    box: np.ndarray
    id: int | None = None
    label: ClassVar[str] = "container"
    char_scores: ClassVar[None] = None

    @property
    def text(self) -> str:
        return self.number

    @property
    def chance(self) -> float:
        """The check digit says more than the score does."""
        return VALID_CHANCE if self.valid else UNVERIFIED_CHANCE

    def __repr__(self) -> str:
        return f"<Container: {self.number} {'valid' if self.valid else 'not valid'} {self.score:.0%}>"


class Containers(list[Container], Displayable):
    """The container numbers in one image, by descending score. `to_dict` and `draw` work as for `Detections`."""

    def to_dict(self) -> dict[str, Any]:
        containers = [
            {"number": c.number, "valid": c.valid, "score": round(c.score, 5), "box": _rounded(c.box)} for c in self
        ]
        return {"containers": list(map(_with_id, containers, (container.id for container in self)))}

    def draw(self, image: ImageLike) -> np.ndarray:
        canvas = as_bgr(image).copy()
        for found in reversed(self):
            colour, mark = (palette(0), "") if found.valid else ((60, 160, 255), " ?")
            _mark(canvas, box_corners(found.box), colour, found.number + mark, found.id)
        return canvas


Reading = Plate | Container


@dataclass(frozen=True, eq=False)
class Lane:
    """One detected lane marking.

    Args:
        points: (P, 2) x and y in pixels, from top to bottom.
        score: The confidence, from 0 to 1.
        order: The degree of `polynomial`.
    """

    points: np.ndarray
    score: float = 1.0
    order: int = 3

    def __repr__(self) -> str:
        ends = " to ".join(f"({x:.0f}, {y:.0f})" for x, y in (*self.points[:1], *self.points[-1:]))
        return f"<Lane: {ends} {self.score:.0%}>"

    @property
    def polynomial(self) -> np.polynomial.Polynomial:
        """The nearest plain polynomial from y to x."""
        xs, ys = self.points.T
        return np.polynomial.Polynomial.fit(ys, xs, min(self.order, len(xs) - 1)).convert()


class Lanes(list[Lane], Displayable):
    """The lanes in one image, as a list from left to right. `to_dict` and `draw` work as for `Detections`."""

    def at_rows(self, rows: Sequence[float] | np.ndarray) -> list[list[float]]:
        """Interpolate the lanes at given image rows, as in TuSimple's label files.

        Args:
            rows: The y coordinates, in pixels.

        Returns:
            For each lane, its x coordinate at each row, or -2 at a row outside the lane.
        """
        return [np.interp(rows, lane.points[:, 1], lane.points[:, 0], left=-2, right=-2).tolist() for lane in self]

    def to_dict(self) -> dict[str, Any]:
        return {"lanes": [_rounded(lane.points) for lane in self]}

    def draw(self, image: ImageLike) -> np.ndarray:
        canvas = as_bgr(image).copy()
        for index, lane in enumerate(self):
            outline(canvas, lane.points, palette(index), closed=False)
        return canvas


@dataclass(frozen=True, eq=False)
class Homography(Displayable):
    matrix: np.ndarray  # (3, 3), for shares of the picture with the origin at its bottom left.

    def to_dict(self) -> dict[str, Any]:
        return {"homography": self.matrix.round(5).tolist()}

    def draw(self, image: ImageLike) -> np.ndarray:
        """Draw the transform's horizon."""
        canvas = as_bgr(image).copy()
        if self.matrix[2, 1] < -1:
            y = len(canvas) * (1 + 1 / self.matrix[2, 1])
            outline(canvas, np.array([[0, y], [canvas.shape[1], y]]), palette(0), closed=False)
        return canvas
