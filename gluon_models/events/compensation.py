"""Telling a camera that moves from a conveyor that fills the frame."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from gluon_models.events.rule import Event, Rule, Scene

MAX_PENDING_EVENTS = 10_000
HOME_TOLERANCE = 0.01  # Of the frame's longer side. Within it, the camera has its usual view.
EventKey = tuple[str, int | None, str | None]


class CameraCompensation(Rule):
    """Runs a rule on positions with the camera's motion removed, until the background proves to be a conveyor.

    Both look alike until the background has traveled a whole frame. So a second instance of the rule runs on frame
    coordinates, and the events that only it gives stay pending until then.
    """

    def __init__(self, create_rule: Callable[[bool], Rule]) -> None:
        """`create_rule` takes whether to compensate for camera motion."""
        self._active, self._uncompensated = create_rule(True), create_rule(False)
        self._pending: deque[tuple[EventKey, dict[str, Any]]] = deque(maxlen=MAX_PENDING_EVENTS)
        self._unmatched: deque[EventKey] = deque(maxlen=MAX_PENDING_EVENTS)  # Given by the compensated rule only.

    def events(self, scene: Scene) -> Iterator[Event]:
        if scene.is_conveyor:
            yield from self._stop_compensating(scene)
        events = list(self._active.events(scene))
        if self._active is not self._uncompensated:
            self._record_differences(events, list(self._uncompensated.events(scene)), scene)
        elif self._unmatched:
            events = [event for event in events if not self._remove_unmatched(_get_key(event))]
        yield from events

    def finish(self, scene: Scene) -> Iterator[Event]:
        if scene.is_steady and not _is_at_home(scene):  # A short recording of a running conveyor.
            yield from self._stop_compensating(scene)
        if self._active is not self._uncompensated:
            list(self._uncompensated.finish(scene))
        yield from self._active.finish(scene)

    def _stop_compensating(self, scene: Scene) -> Iterator[Event]:
        self._active = self._uncompensated
        while self._pending:
            (kind, track_id, _), fields = self._pending.popleft()
            yield Event(kind, track_id, fields, scene)

    def _record_differences(self, compensated: list[Event], uncompensated: list[Event], scene: Scene) -> None:
        if _is_at_home(scene):
            self._pending.clear()
            self._unmatched.clear()
            return
        self._pending.extend((_get_key(event), event.fields) for event in uncompensated)
        self._unmatched.extend(map(_get_key, compensated))
        if compensated or uncompensated:
            remaining = [entry for entry in self._pending if not self._remove_unmatched(entry[0])]
            self._pending = deque(remaining, MAX_PENDING_EVENTS)

    def _remove_unmatched(self, key: EventKey) -> bool:
        if is_present := key in self._unmatched:
            self._unmatched.remove(key)
        return is_present


def _is_at_home(scene: Scene) -> bool:
    return scene.displacement <= HOME_TOLERANCE * max(scene.pixels.shape)


def _get_key(event: Event) -> EventKey:
    return event.kind, event.id, event.fields.get("direction")
