"""A gate that lets only some classes pass: detections in, allow, deny and clear events out."""

import logging
import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gluon_models.events.places import Zone
from gluon_models.events.rule import Event, Rule, Scene
from gluon_models.results import Detections
from gluon_models.utils.errors import UserError
from gluon_models.utils.geometry import iou
from gluon_models.utils.image import Size, size_of
from gluon_models.video.tracker import time_step

RECENT_SECONDS, SURE_SECONDS, CLEAR_SECONDS = 0.8, 0.48, 1.0
SAME_OBJECT_IOU = 0.7
log = logging.getLogger(__name__)


class Decision(NamedTuple):
    kind: str  # allow, deny or clear
    labels: list[str]  # The classes that decided it.


class _Sighting(NamedTuple):
    labels: set[str]
    seconds: float  # Since the frame before.


def _lasts(sightings: Sequence[_Sighting], seconds: float) -> bool:
    """Return whether frames add up to `seconds`, to the nearest frame. However late, one frame is only half."""
    shares = [min(sighting.seconds / seconds, 0.5) for sighting in sightings]
    return bool(shares) and sum(shares) + min(shares) / 2 >= 1


class Gate:
    """An access rule that allows or denies each pass through a zone by the classes detected in it.

    A pass ends when the zone has been empty for one second. The gate is not a safety device: it cannot deny an object
    that the detector misses.

    Args:
        classes: All classes of the detector.
        allowed: The classes that may pass. The others are denied.
        zone: x0, y0, x1, y1, in normalized coordinates.
        rate: The frame rate in frames per second, for frames that have no timestamp.

    Raises:
        UserError: If `allowed` contains an unknown class or leaves none to deny, if `zone` is invalid, or if `rate` is
            not positive and finite.
    """

    def __init__(
        self, classes: Sequence[str], allowed: Iterable[str], zone: Sequence[float], rate: float | None = None
    ) -> None:
        self.allowed = sorted(set(allowed))
        self.denied = sorted(set(classes) - set(self.allowed))
        for name in set(self.allowed) - set(classes):
            raise UserError(f"The detector has no class '{name}' to allow. Its classes are: {', '.join(classes)}.")
        if not self.denied:
            raise UserError(
                "Every class of this detector is allowed, so the gate could never deny. Train the detector on "
                "what must be kept out too, such as people and cars."
            )
        if rate is not None and not 0 < rate < math.inf:
            raise UserError(f"The frame rate must be above 0, but is {rate}.")
        self.zone = Zone.parse(zone)
        self._rate = rate
        self._time: float | None = None
        self._recent: deque[_Sighting] = deque()
        self._empty: list[_Sighting] = []
        self._decision: str | None = None

    def update(self, found: Detections, size: Size, seconds: float | None = None) -> Decision | None:
        """Process the detections of the next frame.

        Args:
            found: The detections of the frame.
            size: The width and height of the frame, in pixels.
            seconds: The timestamp of the frame. It may be omitted if the gate has a `rate`.

        Returns:
            None, or a decision whose `kind` is `allow`, `deny` or `clear`, and whose `labels` are the classes that
            caused it.

        Raises:
            UserError: If neither `seconds` nor `rate` was given.
        """
        now = _Sighting(self._in_zone(found, size), self._step(seconds))
        self._remember(now)
        intruders = [s._replace(labels=denied) for s in self._recent if (denied := s.labels.intersection(self.denied))]
        intruding = not now.labels.isdisjoint(self.denied)
        if intruding and _lasts(intruders, SURE_SECONDS) and self._decision != "deny":
            return self._decide("deny", intruders)
        # Two sightings of an intruder are no flicker, and hold an allow back until the matter is settled.
        in_doubt = intruding or len(intruders) >= 2
        welcome = [s for s in self._recent if s.labels and s.labels.isdisjoint(self.denied)]
        if now.labels and not in_doubt and _lasts(welcome, SURE_SECONDS) and self._decision is None:
            return self._decide("allow", welcome)
        self._empty = [*self._empty, now] if self._decision and not now.labels else []
        if _lasts(self._empty, CLEAR_SECONDS):
            self._decision = None
            return Decision("clear", [])
        return None

    def _step(self, seconds: float | None) -> float:
        """Move the clock on to the next frame, and return by how much."""
        if seconds is None:
            if self._rate is None:
                raise UserError("The gate needs each frame's time in seconds, or else a frame rate.")
            seconds = (self._time or 0) + 1 / self._rate
        step, self._time = time_step(self._time, seconds), seconds
        return step

    def _remember(self, now: _Sighting) -> None:
        """Keep the last moments: three frames at least, and nothing lost to a stall."""
        now = now._replace(seconds=min(now.seconds, SURE_SECONDS / 2))
        if len(self._recent) == 1:  # The first frame has none before it, and lasts until the second.
            self._recent[0] = self._recent[0]._replace(seconds=now.seconds)
        self._recent.append(now)
        while sum(sighting.seconds for sighting in self._recent) - self._recent[0].seconds / 2 > RECENT_SECONDS:
            self._recent.popleft()

    def _decide(self, kind: str, sightings: Iterable[_Sighting]) -> Decision:
        self._decision, self._empty = kind, []
        counts = Counter(name for sighting in sightings for name in sorted(sighting.labels))
        return Decision(kind, [name for name, _ in counts.most_common()])

    def _in_zone(self, found: Detections, size: Size) -> set[str]:
        inside = self.zone.depth(found.boxes, size) >= 0
        # A detector may give one vehicle two classes. Only the likelier counts.
        outranked = (iou(found.boxes, found.boxes) > SAME_OBJECT_IOU) & (found.scores[:, None] < found.scores)
        return set(found[inside & ~outranked.any(1)].labels)


class GateRule(Rule):
    """Puts a gate on a watcher's zone. It goes by all detections, so as not to wait for an intruder's track."""

    def __init__(self, gate: Gate, threshold: float) -> None:
        self._gate, self._threshold, self._passage = gate, threshold, 1
        log.info("Allowing: %s. Denying: %s. It sees nothing else.", ", ".join(gate.allowed), ", ".join(gate.denied))

    def events(self, scene: Scene) -> Iterator[Event]:
        self._gate.zone = scene.zone[0] if scene.zone else self._gate.zone
        found = scene.found[scene.found.scores >= self._threshold]
        if decision := self._gate.update(found, size_of(scene.pixels), scene.seconds):
            fields = {"labels": decision.labels, "frame": scene.number, **found.to_dict()}
            yield Event(decision.kind, self._passage, fields, scene._replace(tracked=found))
            self._passage += decision.kind == "clear"
