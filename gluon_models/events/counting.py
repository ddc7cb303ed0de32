"""Crossing a line, and entering and leaving a zone."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from gluon_models.events.compensation import CameraCompensation
from gluon_models.events.paths import PathEnds, PathReader
from gluon_models.events.places import Line, Zone
from gluon_models.events.rule import Event, Rule, Scene
from gluon_models.utils.geometry import centres
from gluon_models.utils.image import size_of
from gluon_models.video.tracks import FLICKER_SECONDS, Track

# Boxes jitter. So a box is past a border once it is far beyond, or has stayed a little beyond. In its own size:
FAR, A_LITTLE, STAYING_SECONDS = 0.2, 0.05, 0.6
log = logging.getLogger(__name__)


@dataclass
class _Border:
    """Tells when one track has really passed it."""

    beyond_since: float | None = None

    def is_passed(self, beyond: float, seconds: float) -> bool:
        if beyond < A_LITTLE:
            self.beyond_since = None
            return False
        if self.beyond_since is None:
            self.beyond_since = seconds
        return beyond >= FAR or seconds - self.beyond_since >= STAYING_SECONDS


@dataclass
class _Approach(_Border):
    ends: PathEnds = field(kw_only=True)
    side: int = 1  # That it was last known to be on.
    across: float = 0.0
    extent: float = 1.0
    along: float = 0.0
    went_through: bool = False  # Its last change of side was between the line's ends.
    walked: float = 0.0  # How far it has gone towards the other side in view,
    leapt: float = 0.0  # and how far out of sight.
    seen: float = 0.0
    has_crossed: bool = False

    @property
    def beyond(self) -> float:
        """Where one thing vanishes and another appears, a track may leap between them though neither has moved."""
        is_credible = self.walked >= self.leapt / 2
        return -self.side * self.across / self.extent if is_credible else 0

    def move(self, across: float, extent: float, along: float, was_hidden: bool) -> None:
        step = -self.side * (across - self.across)
        if was_hidden:
            self.leapt += step
        else:
            self.walked += step
        if self.walked + self.leapt < 0:  # Its way there begins where it was farthest.
            self.walked = self.leapt = 0
        if (across > 0) != (self.across > 0):
            share = self.across / (self.across - across)
            self.went_through = 0 <= self.along + share * (along - self.along) <= 1
        self.across, self.extent, self.along = across, extent, along


class Crossings(Rule):
    def __init__(self, line: Line, compensate_camera: bool) -> None:
        self._line, self._paths = line, PathReader(compensate_camera)
        self._approaches: dict[Track, _Approach] = {}
        self._before = 0.0  # The last frame's time.

    def events(self, scene: Scene) -> Iterator[Event]:
        tracks, times, boxes = self._paths.read_positions(scene)
        locations = self._line.locate(boxes, size_of(scene.pixels)) if tracks else []
        for track, seconds, box, (across, extent, along) in zip(tracks, times, boxes.tolist(), locations, strict=True):
            if not track.is_direction_known:
                self._approaches.pop(track, None)
                continue
            if track not in self._approaches:
                self._approaches[track] = _Approach(
                    ends=PathEnds(box, seconds), side=1 if across > 0 else -1, across=across, along=along, seen=seconds
                )
            approach = self._approaches[track]
            approach.move(across, extent, along, min(self._before, seconds) - approach.seen > FLICKER_SECONDS)
            approach.seen = seconds
            is_heading_new = approach.ends.add(box, seconds, scene.seconds - self._before)
            if is_heading_new and track.born > self._paths.start_seconds and not approach.has_crossed:
                yield from self._cross_on_entry(track, scene)
            if approach.is_passed(approach.beyond, seconds):
                yield from self._cross(track, scene)
        for track in scene.ended(self._approaches):
            yield from self._settle(track, scene)
            del self._approaches[track]
        self._before = scene.seconds

    def finish(self, scene: Scene) -> Iterator[Event]:
        for track in self._approaches:
            yield from self._settle(track, scene)

    def _settle(self, track: Track, scene: Scene) -> Iterator[Event]:
        """Count a crossing that the end of the track, or the frame's border, has kept from being completed."""
        approach, size = self._approaches[track], size_of(scene.pixels)
        if track.seen < scene.seconds and (outside := approach.ends.extrapolate_exit(size)) is not None:
            across, extent, along = self._line.locate(outside[None], size)[0]
            if across * approach.side < 0:
                approach.move(across, extent, along, was_hidden=False)
                approach.beyond_since = scene.seconds
        if approach.beyond_since is not None:
            yield from self._cross(track, scene)

    def _cross_on_entry(self, track: Track, scene: Scene) -> Iterator[Event]:
        """Count a crossing between the frame's border and the track's first box."""
        approach, size = self._approaches[track], size_of(scene.pixels)
        if (outside := approach.ends.extrapolate_entry(size)) is not None:
            (across, _, along), first = self._line.locate(np.array([outside, approach.ends.first_box]), size)
            entry = _Approach(ends=approach.ends, across=across, along=along)
            entry.move(first[0], first[1], first[2], was_hidden=False)
            if entry.went_through:
                yield self._create_event(track, scene)

    def _cross(self, track: Track, scene: Scene) -> Iterator[Event]:
        approach = self._approaches[track]
        approach.side, approach.beyond_since, approach.has_crossed = -approach.side, None, True
        approach.walked = approach.leapt = 0
        if approach.went_through:
            yield self._create_event(track, scene)

    def _create_event(self, track: Track, scene: Scene) -> Event:
        direction = self._line.get_directions(size_of(scene.pixels))[self._approaches[track].side > 0]
        return Event("cross", track.id, {"label": track.label, "direction": direction}, scene)


class LineCounter(Rule):
    """Adds a line's name and running counts to its crossings."""

    def __init__(self, line: Line, name: str | None) -> None:
        self.line, self.name = line, name
        self.counts = dict.fromkeys(line.get_directions((1, 1)), 0)  # The first frame gives the true aspect ratio.
        self._crossings = CameraCompensation(partial(Crossings, line))
        self._has_started = self._has_warned = False

    def events(self, scene: Scene) -> Iterator[Event]:
        if not self._has_started:
            self.counts, self._has_started = dict.fromkeys(self.line.get_directions(size_of(scene.pixels)), 0), True
        if not self._has_warned and not all(track.is_direction_known for track in scene.tracks):
            self._has_warned = True
            log.warning(
                "Evenly spaced objects move about half their spacing in each frame, so their direction is unknown. "
                "They are not counted until the row has a gap. A higher frame rate avoids this."
            )
        return map(self._count, self._crossings.events(scene))

    def finish(self, scene: Scene) -> Iterator[Event]:
        return map(self._count, self._crossings.finish(scene))

    def _count(self, event: Event) -> Event:
        direction = event.fields["direction"]
        self.counts = self.counts | {direction: self.counts[direction] + 1}
        name = {"line": self.name} if self.name else {}
        return event._replace(fields={**name, **event.fields, "counts": self.counts})


@dataclass
class _Visit(_Border):
    entered: float = 0.0
    last_inside: float = 0.0


class Visits(Rule):
    def __init__(self, zone: Zone, name: str | None, compensate_camera: bool) -> None:
        self._zone, self._paths = zone, PathReader(compensate_camera)
        self._name = {"zone": name} if name else {}
        self._visits: dict[Track, _Visit] = {}
        self._outside: dict[Track, list[float]] = {}  # The centers in the previous frame.

    def events(self, scene: Scene) -> Iterator[Event]:
        for track in scene.ended(self._visits):
            yield self._leave(track, scene)
        tracks, times, boxes = self._paths.read_positions(scene)
        size, previous, self._outside = size_of(scene.pixels), self._outside, {}
        if not tracks:
            return
        depths, centers = self._zone.depth(boxes, size).tolist(), centres(boxes).tolist()
        for track, seconds, depth, center in zip(tracks, times, depths, centers, strict=True):
            if track not in self._visits:
                # A fast object may pass a narrow zone between two frames.
                start = self._outside.get(track) or previous.get(track)
                if depth >= 0 or (start and self._zone.intersects(start, center, size)):
                    self._visits[track] = _Visit(entered=seconds, last_inside=seconds)
                    self._outside.pop(track, None)
                    previous.pop(track, None)
                    yield Event("enter", track.id, {**self._name, "label": track.label}, scene)
                else:
                    self._outside[track] = center
            if visit := self._visits.get(track):
                if depth >= 0:
                    visit.last_inside = seconds
                if visit.is_passed(-depth, seconds):
                    yield self._leave(track, scene)

    def finish(self, scene: Scene) -> Iterator[Event]:
        for track in scene.ended(self._visits):
            yield self._leave(track, scene)
        for track, visit in list(self._visits.items()):
            is_lost = scene.seconds - track.seen > FLICKER_SECONDS and not track.is_occluded
            if visit.beyond_since is not None or is_lost:
                yield self._leave(track, scene)

    def _leave(self, track: Track, scene: Scene) -> Event:
        visit = self._visits.pop(track)
        seconds = round(visit.last_inside - visit.entered, 3)
        return Event("leave", track.id, {**self._name, "label": track.label, "seconds": seconds}, scene)


class ZoneMonitor(CameraCompensation):
    def __init__(self, zone: Zone, name: str | None) -> None:
        super().__init__(partial(Visits, zone, name))
        self.zone, self.name = zone, name
