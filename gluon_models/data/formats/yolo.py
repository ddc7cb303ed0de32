"""YOLO text labels: a row for each object, with a box, a box and its points, or a polygon."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import repeat
from pathlib import Path

import cv2
import numpy as np

from gluon_models.data.formats import shapes
from gluon_models.data.formats.annotation import Annotation, LabelledBox, number
from gluon_models.data.formats.class_names import ClassNames
from gluon_models.data.formats.source import Source, each_file, read_lines
from gluon_models.utils.errors import UserError
from gluon_models.utils.geometry import bounding_boxes
from gluon_models.utils.image import Size

_FILES_THAT_VOTE = 200


def read(files: list[Path], source: Source) -> Iterable[Annotation]:
    classes, landmark_length = ClassNames(source), _landmark_length(files[:_FILES_THAT_VOTE])

    def parse(path: Path, source: Source) -> Iterator[Annotation]:
        objects = []
        for line, (class_id, *values) in _rows(path):
            name = classes.name(class_id, path, line)
            if max(values[:4], default=0) > 1.5:
                raise UserError(f"line {line} is in pixels, but YOLO labels are shares of the image.")
            if len(values) == 4:
                objects.append(LabelledBox(name, shapes.centred(*values)))
            else:
                step = classes.point_size(path, len(values)) or _point_size(values, landmark_length)
                objects.append(_parse_row(name, values, step, line))
        yield Annotation(path, objects, relative=True)

    return each_file(parse)(files, source)


def _rows(path: Path) -> list[tuple[int, list[float]]]:
    return [
        (line, list(map(number, text.split(), repeat(f"a value on line {line}")))) for line, text in read_lines(path)
    ]


def _parse_row(name: str, values: list[float], point_size: int | None, line: int) -> LabelledBox:
    """`point_size` is how many values each point after a box has. A last value left over is a predictor's score."""
    if len(values) == 5 or point_size:
        points = _points(values, point_size or 2)
        item = LabelledBox(name, shapes.centred(*values[:4]))
        return replace(item, corners=tuple(points)) if len(points) == 4 else item
    if len(values) < 6 or (len(values) == 7 and values[-1] > 1):
        raise UserError(f"line {line} should be `class x y width height`.")
    return shapes.polygon(name, shapes.paired(values[: len(values) // 2 * 2]))


def _points(values: Sequence[float], point_size: int) -> list[shapes.Point]:
    """Return the points that follow a box, without those left unlabelled, as 0 0 or -1 -1."""
    points = zip(values[4::point_size], values[5::point_size], strict=False)
    return [point for point in points if max(point) > 0]


def _point_size(values: Sequence[float], landmark_length: int | None) -> int | None:
    """Tell a box and its points from a polygon where no YAML does. Return None for a polygon."""
    if len(values) > 4 and len(values) % 3 == 1:
        flags = set(values[6::3])  # Each point's visibility. 0 and 1 are also the edges of the image.
        if flags <= {0, 1, 2} and (2 in flags or len(values) % 2 or _lie_in_box(values, 3)):
            return 3
    if len(values) >= 12 and _lie_in_box(values, 2):
        points, box = np.array(_points(values, 2)), shapes.centred(*values[:4])
        spans_box = len(points) and (abs(bounding_boxes(points) - box) <= _slack(values)).all()
        if spans_box or len(values) == landmark_length:
            return 2
    return None


def _slack(values: Sequence[float]) -> np.ndarray:
    return 0.2 * np.tile(values[2:4], 2)


def _lie_in_box(values: Sequence[float], point_size: int) -> bool:
    x0, y0, x1, y1 = shapes.centred(*values[:4]) + _slack(values) * [-1, -1, 1, 1]
    return all(x0 <= x <= x1 and y0 <= y <= y1 for x, y in _points(values, point_size))


def _landmark_length(files: Sequence[Path]) -> int | None:
    """Return the length of the rows if most are a box with points around its centre, as a face's landmarks are.

    One row can't tell, as a polygon may start in a dent.
    """
    rows: list[list[float]] = []
    for file in files:
        with suppress(UserError):  # Reported when the file is parsed.
            rows += [values for _, (_, *values) in _rows(file) if len(values) >= 12]

    def surround_centre(values: list[float]) -> bool:
        points = np.array(_points(values, 2), np.float32)
        return len(points) > 2 and cv2.pointPolygonTest(cv2.convexHull(points), values[:2], False) > 0

    votes = Counter(len(values) for values in rows if _lie_in_box(values, 2) and surround_centre(values))
    return next((length for length, count in votes.items() if count > max(len(rows) / 2, 1)), None)


def to_text(size: Size, objects: Iterable[LabelledBox], classes: Sequence[str]) -> str:
    lines = []
    for item in objects:
        x0, y0, x1, y1 = (edge / size[index % 2] for index, edge in enumerate(item.box))
        lines.append(
            f"{classes.index(item.name)} {(x0 + x1) / 2:.7f} {(y0 + y1) / 2:.7f} {x1 - x0:.7f} {y1 - y0:.7f}\n"
        )
    return "".join(lines)
