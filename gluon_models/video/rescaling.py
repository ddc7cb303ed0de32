"""Keeping a tracker's coordinate system constant when a stream changes its resolution."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from gluon_models.results import Detections, Plate
from gluon_models.utils.image import Size, size_of


class Rescaler:
    """Maps frames and their results to the size of the first frame. The model still runs at the native resolution."""

    def __init__(self) -> None:
        self._reference_size: Size | None = None

    def to_reference(self, pixels: np.ndarray, result: Any) -> tuple[np.ndarray, Any]:
        """Return `pixels` and their `result` (`Detections`, `Plates` or `Containers`) at the reference size."""
        size = size_of(pixels)
        self._reference_size = self._reference_size or size
        if size == self._reference_size:
            return pixels, result
        resized = cv2.resize(pixels, self._reference_size, interpolation=cv2.INTER_AREA)
        return resized, _scale_result(result, np.divide(self._reference_size, size, dtype=np.float32))

    def from_reference(self, result: Any, size: Size) -> Any:
        """Return `result`, which is in reference coordinates, in those of a frame of `size`."""
        if self._reference_size in (None, size):
            return result
        return _scale_result(result, np.divide(size, self._reference_size or size, dtype=np.float32))


def _scale_result(result: Any, scale: np.ndarray) -> Any:
    """Multiply the coordinates in `result` by `scale`, which is (x, y)."""
    box_scale = np.tile(scale, 2)
    if isinstance(result, Detections):
        corners = None if result.corners is None else result.corners * scale
        return replace(result, boxes=result.boxes * box_scale, corners=corners)
    return type(result)(
        replace(item, corners=item.corners * scale)
        if isinstance(item, Plate)
        else replace(item, box=item.box * box_scale)
        for item in result
    )
