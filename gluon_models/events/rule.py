"""What a rule is given, and what it gives."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gluon_models.events.places import Zones
from gluon_models.video.tracks import Track


class Scene(NamedTuple):
    """One frame, and what is known at its time."""

    pixels: np.ndarray
    number: int
    seconds: float
    found: Any  # The model's result, with weak detections too.
    tracked: Any  # The part of it that has ids.
    tracks: Sequence[Track]  # All that have not ended. Those in view were `seen` at `seconds`.
    zone: Zones | None  # The union of the watched zones.
    displacement: float = 0.0  # Of the background from the camera's usual view, in pixels.
    is_conveyor: bool = False  # The background moves, and the camera does not.
    is_steady: bool = False  # The background has advanced since the first frame, without a pause or a reversal.

    def ended(self, earlier: Iterable[Track]) -> list[Track]:
        current = set(self.tracks)
        return [track for track in earlier if track not in current]


class Event(NamedTuple):
    kind: str
    id: int | None
    fields: dict[str, Any]
    scene: Scene  # To draw as its snapshot.


class Rule:
    def events(self, scene: Scene) -> Iterator[Event]:
        """Take the next frame."""
        raise NotImplementedError

    def finish(self, scene: Scene) -> Iterator[Event]:
        """Settle what still waits for more frames, as `scene` was the last."""
        return iter(())
