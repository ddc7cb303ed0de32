"""A tracked object, as event rules see it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

FLICKER_SECONDS = 0.3  # An object that is undetected for no longer has only been missed, and is still there.


@dataclass(slots=True)
class Observation:
    seconds: float
    box: Sequence[float]  # With the camera's motion removed.
    camera_offset: Sequence[float] = (0.0, 0.0)  # Added to `box`, it gives the position in the frame.

    def get_frame_box(self) -> list[float]:
        return shift_box(self.box, *self.camera_offset)


def shift_box(box: Sequence[float], x: float, y: float) -> list[float]:
    return [box[0] + x, box[1] + y, box[2] + x, box[3] + y]


@dataclass(eq=False)
class Track:
    label: str
    origin: np.ndarray  # The first box.
    born: float
    box: np.ndarray
    seen: float  # When it had that box.
    id: int = 0  # From 1, once it is confirmed.
    # The observations that the update at `seen` added: in the frame of confirmation, all since `born`.
    path: list[Observation] = field(default_factory=list, kw_only=True)
    is_occluded: bool = field(default=False, kw_only=True)  # Undetected, but believed to be behind something.
    is_direction_known: bool = field(default=True, kw_only=True)
