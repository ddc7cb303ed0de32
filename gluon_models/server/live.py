"""Watching a source on a thread, for any number of listeners. None of them can hold it up."""

import asyncio
import json
import queue
import threading
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gluon_models.events.places import Line, RegionOptions, Zone, parse_regions
from gluon_models.server.workers import for_the_page
from gluon_models.video.sources import Frame, find_sources
from gluon_models.watching import Moment, Record, Watcher

KEPT_EVENTS, KEPT_PICTURES = 1000, 50
ZONE_EVENT_TYPES = ("enter", "leave", "allow", "deny", "clear")
HEARTBEAT_SECONDS = 15.0  # Shows both ends whether the other is still there.


class _Kept(NamedTuple):
    number: int
    text: str


class _Shown(NamedTuple):
    number: int
    jpeg: bytes


@dataclass
class _Playback:
    """One pass over the source. Only a video file has more than one."""

    watcher: Watcher
    moments: Generator[Moment, None, None]
    stop: threading.Event
    is_replay: bool
    status: str = "connecting"  # Then "online" or "offline", and for a file "ended".
    first_event_id: int | None = None  # None until the pass starts.
    totals: Counter[str] = field(default_factory=Counter)
    zone_counts: Counter[str] = field(default_factory=Counter)  # Since the zone was set.
    ids_in_zone: set[tuple[str | None, int]] = field(default_factory=set)

    def count_event(self, event: Record) -> None:
        event_type, zone_name = event["event"], event.get("zone")
        self.totals[event_type] += 1
        if event_type == "enter":
            self.ids_in_zone.add((zone_name, event["id"]))
        elif event_type == "leave":
            if (zone_name, event["id"]) not in self.ids_in_zone:  # It leaves the previous zone.
                return
            self.ids_in_zone.discard((zone_name, event["id"]))
        if event_type in ZONE_EVENT_TYPES:
            self.zone_counts[f"{zone_name} {event_type}" if zone_name else event_type] += 1


class Live:
    def __init__(
        self,
        create_watcher: Callable[..., Watcher],
        regions: dict[str, RegionOptions],
        source: str,
        on_event: Callable[[Record], None],
    ) -> None:
        """`create_watcher` takes `regions` (the `line` and `zone` options) and overrides of the command's options."""
        self._create_watcher, self._regions, self._source, self._on_event = create_watcher, regions, source, on_event
        self._pending_playbacks: queue.SimpleQueue[_Playback | None] = queue.SimpleQueue()
        self._region_lock = threading.Lock()
        self._schedule_playback(create_watcher(**regions), is_replay=False)
        resolved_source = find_sources([source])[0]
        self.name, self._is_file = str(resolved_source), resolved_source.kind == "video"
        self.frames = 0
        self.pictures: dict[int, bytes] = {}
        self._events: deque[_Kept] = deque(maxlen=KEPT_EVENTS)
        # Numbers rise across restarts too, so that a listener that reconnects then misses nothing.
        self._last_number = time.time_ns() // 1000
        self._latest: tuple[Frame, Any] | None = None
        self._shown = _Shown(0, b"")
        self._listeners: set[Callable[[], object]] = set()
        self._hanging_up = False

    def get_state(self) -> dict[str, Any]:
        playback = self._playback
        counts_by_line = playback.watcher.counts_by_line
        lines = parse_regions(self._regions["line"], Line.parse, "line")
        zones = parse_regions(self._regions["zone"], Zone.parse, "zone")
        return {
            "source": self.name,
            "status": playback.status,
            "replay": playback.is_replay,
            "line": playback.watcher.line,
            "zone": playback.watcher.zone,
            "counts": playback.watcher.counts,
            "lines": [
                {"name": name, "coordinates": line, "counts": counts_by_line.get(name, {})}
                for name, line in lines.items()
            ],
            "zones": [{"name": name, "coordinates": zone} for name, zone in zones.items()],
            "zone_counts": dict(playback.zone_counts),
            "events": dict(playback.totals),
            "first_event_id": playback.first_event_id,
        }

    def set_regions(self, changes: dict[str, Sequence[float] | None]) -> None:
        """Set or remove the `line` and the `zone`. A video that has ended is replayed with a new region."""
        with self._region_lock:
            playback = self._playback
            has_ended = self._is_file and (playback.status == "ended" or playback.is_replay)
            if has_ended and any(region is not None for region in changes.values()):
                # The first pass has delivered its events already; a second delivery could open a barrier again.
                no_outputs = {"webhook": None, "snapshots": None, "snapshots_mb": None}
                regions = self._regions | changes
                self._schedule_playback(self._create_watcher(**regions, **no_outputs), is_replay=True)
                self._regions = regions
                playback.stop.set()
                return
            for name, region in changes.items():
                setattr(playback.watcher, name, region)
                self._regions[name] = region
                if name == "zone":
                    playback.zone_counts, playback.ids_in_zone = Counter(), set()

    def _schedule_playback(self, watcher: Watcher, is_replay: bool) -> None:
        stop = threading.Event()
        self._playback = _Playback(watcher, watcher.run(self._source, stop=stop), stop, is_replay)
        self._pending_playbacks.put(self._playback)

    @contextmanager
    def running(self, on_failure: Callable[[], None]) -> Iterator[None]:
        """Watch for as long as the block lasts. What goes wrong meanwhile is raised at its end."""
        failures = []

        def run_playbacks() -> None:
            try:
                while playback := self._pending_playbacks.get():
                    self._run_playback(playback)
            except Exception as error:
                failures.append(error)
                on_failure()

        thread = threading.Thread(target=run_playbacks, name="watch", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._playback.stop.set()
            self._pending_playbacks.put(None)
            thread.join()
        if failures:
            raise failures[0]

    def _run_playback(self, playback: _Playback) -> None:
        start_time, playback.first_event_id = time.monotonic(), self._last_number + 1
        with closing(playback.moments):
            for moment in playback.moments:
                if moment.frame and not moment.frame.taken:  # A file plays at its own pace.
                    playback.stop.wait(start_time + moment.frame.seconds - time.monotonic())
                self._publish_moment(moment, playback)
                if playback.stop.is_set():
                    return
        playback.status = "ended"

    def _publish_moment(self, moment: Moment, playback: _Playback) -> None:
        if moment.frame:
            self._latest, playback.status = (moment.frame, moment.result), "online"
            self.frames += 1
        jpegs = {draw: for_the_page(draw()) for draw in set(moment.pictures) if draw}
        for event, draw in zip(moment.events, moment.pictures, strict=True):
            number = self._last_number + 1
            if draw:
                self.pictures[number] = jpegs[draw]
            self.pictures.pop(number - KEPT_PICTURES, None)
            playback.count_event(event)
            self._events.append(_Kept(number, json.dumps(event, ensure_ascii=False)))
            self._last_number = number
            if event["event"] == "offline":
                playback.status = "offline"
            self._wake_listeners()
            if not playback.is_replay:
                self._on_event(event)

    def picture(self) -> _Shown:
        """Return the latest frame with its result. It is drawn only when asked for, and once for all who ask."""
        number, latest = self.frames, self._latest
        if latest and number != self._shown.number:
            frame, result = latest
            self._shown = _Shown(number, for_the_page(result.draw(frame.image())))
        return self._shown

    def listen(self, after: int | None, recent: int) -> AsyncIterator[str]:
        """Return server-sent events: those `after` that number, or else the `recent` ones and all that follow."""
        return self._messages(self._last_number - recent if after is None else min(after, self._last_number))

    async def _messages(self, after: int) -> AsyncIterator[str]:
        loop, news = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # The loop has just closed.
                loop.call_soon_threadsafe(news.set)

        self._listeners.add(wake)
        try:
            while not self._hanging_up:
                news.clear()
                fresh = [event for event in self._events.copy() if event.number > after]
                after = fresh[-1].number if fresh else after
                yield "".join(f"id: {number}\ndata: {text}\n\n" for number, text in fresh) or ":\n\n"
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(news.wait(), HEARTBEAT_SECONDS)
        finally:
            self._listeners.discard(wake)

    def hang_up(self) -> None:
        """End the streams of events, which would otherwise keep the server from stopping."""
        self._hanging_up = True
        self._wake_listeners()

    def _wake_listeners(self) -> None:
        for wake in self._listeners.copy():
            wake()
