"""Lanes in LabelMe JSON: line strips, lines, polygons around a marking, or points along it."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gluon_models.data.formats import labelme
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import holds, read_text

MAX_POLYGON_WIDTH = 0.12  # The mean width of a lane marking, as a fraction of its length.
MAX_PATH_RATIO = 1.5  # The length of a lane's path over its chord. Points of several lanes zigzag far more.
POLYGON_ROW_COUNT = 24
_LANE_LABEL = r"(?i)(?<![a-z])(?:lane|line)|车道"
_LINE_TYPES = ("linestrip", "line")


class LaneShapes(NamedTuple):
    lanes: list[np.ndarray]
    size: tuple[int, int] | None
    notes: list[str]


def looks_like_lane_labels(files: Sequence[Path]) -> bool:
    """Return whether more of the JSON `files` hold lanes than boxes."""
    balance = 0
    for file in files:
        has_lines, has_polygons = holds(file, b'"line(strip)?"'), holds(file, b'"polygon"')
        # Named like a lane only: `line` is also a class of surface defect.
        has_lane_polygons = has_polygons and holds(file, rb'(?i)"label":\s*"(?:[^"]*[^a-z"])?lane')
        balance += has_lines or has_lane_polygons or holds(file, b'"point"')
        balance -= holds(file, b'"(rectangle|rotation|circle)"') or (has_polygons and not has_lines | has_lane_polygons)
    return balance > 0


def parse_points(values: Any) -> np.ndarray:
    points = np.array(values, np.float32).reshape(len(values), 2)
    if not np.isfinite(points).all():
        raise ValueError("a coordinate is not a number")
    return points


def parse_lane_shapes(path: Path) -> LaneShapes:
    text = read_text(path, labelme.MAX_MB)
    try:
        content = json.loads(text)
        lanes, notes = _convert_shapes(content["shapes"], path)
        size = (content["imageWidth"], content["imageHeight"]) if content.get("imageWidth") else None
    except UserError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise UserError(f"{path}: broken LabelMe JSON ({error!r}).") from error
    if content["shapes"] and not lanes:
        raise UserError(f"{path}: has shapes, but no line strip. Draw each lane with Create LineStrip.")
    return LaneShapes(lanes, size, notes)


def _convert_shapes(shapes: Sequence[dict[str, Any]], path: Path) -> tuple[list[np.ndarray], list[str]]:
    lanes, notes = [], []
    point_groups: dict[tuple[object, object], list[Any]] = defaultdict(list)
    line_labels = {shape.get("label") for shape in shapes if shape.get("shape_type") in _LINE_TYPES}
    for shape in shapes:
        label, shape_type = shape.get("label"), shape.get("shape_type") or "polygon"
        if shape_type in _LINE_TYPES:
            lanes.append(parse_points(shape["points"]))
        elif shape_type in ("point", "points"):
            point_groups[label, shape.get("group_id")] += shape["points"]
        elif shape_type == "polygon":
            is_marking = label in line_labels or re.search(_LANE_LABEL, str(label)) or not line_labels
            center_line = _trace_center_line(parse_points(shape["points"])) if is_marking else None
            if center_line is None:
                notes.append(f"the polygon '{label}' is no narrow lane marking. Left out.")
            else:
                lanes.append(center_line)
    for (label, _), values in point_groups.items():
        points = parse_points(values)
        points = points[np.argsort(points[:, 1], kind="stable")]
        if np.linalg.norm(np.diff(points, axis=0), axis=1).sum() > MAX_PATH_RATIO * np.hypot(*np.ptp(points, axis=0)):
            raise UserError(
                f"{path}: the points '{label}' lie on several lanes. Give each lane its own label or group."
            )
        lanes.append(points)
    return lanes, notes


def _trace_center_line(polygon: np.ndarray) -> np.ndarray | None:
    """Return the midpoints of the polygon's rows, or None if it is too wide for a lane marking."""
    starts, ends = polygon, np.roll(polygon, -1, 0)
    area = abs(float((starts[:, 0] * ends[:, 1] - starts[:, 1] * ends[:, 0]).sum())) / 2
    width, height = np.ptp(polygon, axis=0)
    if not height or area > MAX_POLYGON_WIDTH * (width**2 + height**2):
        return None
    rows = polygon[:, 1].min() + height * np.linspace(0.002, 0.998, POLYGON_ROW_COUNT)
    with np.errstate(divide="ignore", invalid="ignore"):  # A horizontal edge crosses no row.
        fractions = (rows[:, None] - starts[:, 1]) / (ends[:, 1] - starts[:, 1])
        xs = np.where((fractions >= 0) & (fractions <= 1), starts[:, 0] + fractions * (ends - starts)[:, 0], np.nan)
    return parse_points(np.column_stack([(np.nanmin(xs, 1) + np.nanmax(xs, 1)) / 2, rows]))
