"""Detection of COCO files whose `bbox` is not x, y, width, height in pixels, as conversion scripts often write it."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from gluon_models.data.formats.annotation import MALFORMED
from gluon_models.utils.errors import UserError

Convention = Literal["coco", "corners", "normalized"]
Entry = Mapping[str, Any]

EDGE_TOLERANCE = 2  # Pixels.
MIN_OVERFLOW_COUNT, MIN_OVERFLOW_FRACTION = 3, 0.1  # Of the boxes that leave the image by COCO's convention.
MIN_BOX_COUNT = 10  # To judge by the distribution of the values alone.
MIN_AGREEMENT = 0.98  # The fraction of boxes that a convention must explain.


def detect_convention(
    entries: Iterable[Entry], get_image_size: Callable[[Entry], tuple[float, float] | None]
) -> Convention:
    """Return the convention of the annotations `entries`. Raises UserError if the values leave it ambiguous."""
    rows = []
    for entry in entries:
        with suppress(*MALFORMED):  # Reported when the entry is parsed.
            x, y, width, height = map(float, entry["bbox"])
            rows.append((x, y, width, height, float(entry.get("area") or 0), *(get_image_size(entry) or (np.inf,) * 2)))
    table = np.array(rows).reshape(-1, 7)
    table = table[np.isfinite(table[:, :5]).all(1)]
    if not len(table):
        return "coco"
    first, second, areas, limits = table[:, :2], table[:, 2:4], table[:, 4], table[:, 5:] + EDGE_TOLERANCE
    if table[:, :4].max() <= 1.01 and (table[:, :4] % 1).any():
        convention: Convention = "normalized"
        limits = np.full_like(limits, 1.01)
    else:
        convention = "coco"

    def is_usual(conditions: np.ndarray) -> bool:
        return bool(conditions.reshape(len(table), -1).all(1).mean() >= MIN_AGREEMENT)

    overflow_count = (first + second > limits).any(1).sum()
    overflows = overflow_count >= max(MIN_OVERFLOW_COUNT, MIN_OVERFLOW_FRACTION * len(table))
    if is_usual((second > first) & (second <= limits)):
        corner_sizes = second - first
        has_corner_areas = is_usual(np.isclose(areas, corner_sizes.prod(1), rtol=0.01)) and not is_usual(
            np.isclose(areas, second.prod(1), rtol=0.05)
        )
        if convention == "coco" and (overflows or has_corner_areas):
            return "corners"
        # A true width doesn't grow with x.
        if overflows or (len(table) >= MIN_BOX_COUNT and (corner_sizes.std(0) < second.std(0) / 2).all()):
            raise _create_error("corners, x0, y0, x1, y1")
    tolerance = 0.01 if convention == "normalized" else EDGE_TOLERANCE
    if overflows and is_usual((first - second / 2 >= -tolerance) & (first + second / 2 <= limits)):
        raise _create_error("a center with a width and a height")
    return convention


def _create_error(convention: str) -> UserError:
    return UserError(
        f"its bbox values look like {convention}, but COCO's are x, y, width, height from the top left. Convert them."
    )
