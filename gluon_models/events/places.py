"""Lines and zones, given as shares of the frame. An object is where its box's centre is."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from gluon_models.utils.errors import UserError
from gluon_models.utils.geometry import box_corners, centres, sizes
from gluon_models.utils.image import Size

Coordinates = Sequence[float]
# One region, a mapping from names to regions, or a list of regions and (name, region) pairs.
RegionOptions = Coordinates | Mapping[str, Coordinates] | Sequence[Coordinates | tuple[str, Coordinates]] | None
Region = TypeVar("Region")


def _shares(name: str, values: Sequence[float]) -> tuple[float, float, float, float]:
    try:
        x0, y0, x1, y1 = shares = tuple(map(float, values))
    except (TypeError, ValueError):
        shares = (math.nan,)
    if not all(0 <= share <= 1 for share in shares):
        raise UserError(f"The {name} is x0,y0,x1,y1 as shares of the frame from 0 to 1, but is {values}.")
    return x0, y0, x1, y1


class Zone(NamedTuple):
    x0: float
    y0: float
    x1: float
    y1: float

    @classmethod
    def parse(cls, values: Sequence[float]) -> "Zone":
        zone = cls(*_shares("zone", values))
        if not (zone.x0 < zone.x1 and zone.y0 < zone.y1):
            raise UserError(f"The zone goes from its top left to its bottom right, in shares, but is {values}.")
        return zone

    def points(self, size: Size) -> np.ndarray:
        return box_corners(np.multiply(self, size * 2))

    def depth(self, boxes: np.ndarray, size: Size) -> np.ndarray:
        """Return how far inside each box is, in its own size. It is negative outside."""
        edges, places = np.multiply(self, size * 2), centres(boxes)
        inside = np.minimum(places - edges[:2], edges[2:] - places)
        return (inside / np.maximum(sizes(boxes), 1)).min(-1)

    def intersects(self, start: Sequence[float], end: Sequence[float], size: Size) -> bool:
        """Return whether the segment between two points, in pixels, passes through the zone."""
        entry, exit_ = 0.0, 1.0
        for axis in (0, 1):
            low, high = self[axis] * size[axis] - start[axis], self[axis + 2] * size[axis] - start[axis]
            length = end[axis] - start[axis] or 1e-9
            entry, exit_ = max(entry, min(low / length, high / length)), min(exit_, max(low / length, high / length))
        return entry < exit_


class Zones(tuple[Zone, ...]):
    """The union of several zones."""

    def depth(self, boxes: np.ndarray, size: Size) -> np.ndarray:
        return np.max([zone.depth(boxes, size) for zone in self], 0)


class Line(NamedTuple):
    x0: float
    y0: float
    x1: float
    y1: float

    @classmethod
    def parse(cls, values: Sequence[float]) -> "Line":
        line = cls(*_shares("line", values))
        if line[:2] == line[2:]:
            raise UserError(f"The line's two ends must differ, but it is {values}.")
        return line

    def is_vertical(self, size: Size) -> bool:
        """Return whether the line is nearer vertical than horizontal, in the pixels of a frame of `size`."""
        return abs(self.y1 - self.y0) * size[1] > abs(self.x1 - self.x0) * size[0]

    def get_directions(self, size: Size) -> tuple[str, str]:
        """Return the names for crossing to the negative side, and to the positive."""
        return ("left", "right") if self.is_vertical(size) else ("up", "down")

    def points(self, size: Size) -> np.ndarray:
        return np.reshape(self, (2, 2)) * size

    def locate(self, boxes: np.ndarray, size: Size) -> list[list[float]]:
        """Return each box's pixels to the positive side, its length that way, and how far along it is, from 0 to 1."""
        start, end = self.points(size)
        along, offsets = end - start, centres(boxes) - start
        normal = np.array([along[1], -along[0]])
        normal *= np.sign(normal[0 if self.is_vertical(size) else 1]) / np.hypot(*normal)
        extents = np.maximum(sizes(boxes), 1) @ abs(normal)
        return np.column_stack([offsets @ normal, extents, offsets @ along / (along @ along)]).tolist()


def parse_regions(
    options: RegionOptions, parse: Callable[[Coordinates], Region], region_type: str
) -> dict[str | None, Region]:
    """Return the regions by name. A sole unnamed one has the name None; others are `line1`, `line2` and so on."""
    if options is None:
        return {}
    items: list = list(options.items()) if isinstance(options, Mapping) else [options]
    if isinstance(options, Sequence | np.ndarray) and len(options) and not np.isscalar(options[0]):
        items = list(options)
    regions: dict[str | None, Region] = {}
    for number, item in enumerate(items, 1):
        is_named = isinstance(options, Mapping) or (isinstance(item, tuple) and len(item) == 2 and item is not options)
        name, coordinates = item if is_named else (f"{region_type}{number}" if len(items) > 1 else None, item)
        if is_named and not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise UserError(f"A {region_type}'s name must be a non-empty printable string, got {name!r}.")
        if name in regions:
            raise UserError(f"The {region_type} name {name!r} is used twice. Each {region_type} needs a unique name.")
        regions[name] = parse(coordinates)
    return regions
