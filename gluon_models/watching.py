"""From a video or a camera to events."""

import math
import os
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing, nullcontext
from datetime import datetime
from functools import partial
from inspect import signature
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gluon_models.events.allow_list import AllowList, get_entry_format
from gluon_models.events.counting import LineCounter, ZoneMonitor
from gluon_models.events.places import Line, RegionOptions, Zone, Zones, parse_regions
from gluon_models.events.reporting import Reports
from gluon_models.events.rule import Event, Rule, Scene
from gluon_models.inference.predictor import Predictor
from gluon_models.inference.streaming import TRACKED_TASKS, StreamTracker, map_to_the_end, workers_for
from gluon_models.loading import load
from gluon_models.pipelines.gate import Gate, GateRule
from gluon_models.tasks.detection.detector import Detector
from gluon_models.utils.draw import WHITE, outline
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike
from gluon_models.utils.image import size_of
from gluon_models.video.cameras import Notice
from gluon_models.video.passages import Passages
from gluon_models.video.playing import play, without_repeats
from gluon_models.video.snapshots import Snapshots
from gluon_models.video.sources import Frame, find_sources
from gluon_models.video.webhook import Webhook

Record = dict[str, Any]  # An event, as it is printed and posted.


class Moment(NamedTuple):
    frame: Frame | None  # None for a camera's notice, and for what is settled when a video ends.
    result: Any  # With ids.
    events: list[Record]
    pictures: list[Callable[[], np.ndarray] | None]  # For each event, what draws its snapshot.


class Watcher:
    """Detection, tracking and event rules for one video source.

    The properties `line` and `zone` may be set from any thread while it runs.

    Args:
        model: A model from `load`.
        line: The line at which to count crossings: x0, y0, x1, y1 in normalized coordinates, a list of such lines, or a
            mapping from names to lines.
        zone: The zone for which to report entries and exits, in the same forms as `line`.
        allow: For plates and containers, one or more allow lists. For a detector, the classes that its gate allows,
            which requires exactly one `zone`.
        snapshots: The directory in which to save an image of each event.
        snapshots_mb: The size limit of the snapshots, in megabytes, above which the oldest are deleted. By default
            1000.
        webhook: The URL to which each event is posted as JSON.
        threshold: The confidence threshold. By default, the model's.

    Raises:
        UserError: If an argument is invalid or does not apply to the model, or if `snapshots_mb` is given without
            `snapshots`.
    """

    def __init__(
        self,
        model: Predictor[Any],
        line: RegionOptions = None,
        zone: RegionOptions = None,
        allow: PathLike | Sequence[PathLike] | None = None,
        snapshots: PathLike | None = None,
        snapshots_mb: float | None = None,
        webhook: str | None = None,
        threshold: float | None = None,
    ) -> None:
        self.model, task, own_threshold = model, model.spec.task, model.resolve_threshold(threshold)
        allowed = [allow] if isinstance(allow, str | os.PathLike) else allow
        self._tracking = StreamTracker(model, own_threshold) if task in TRACKED_TASKS else None
        tracker = self._tracking.tracker if self._tracking else None
        self._least_score = tracker.least_score if tracker else threshold
        self.gate: Gate | None = None
        self.line, self.zone = line, zone
        self._rules: list[Rule] = []
        self._running_monitors: list[ZoneMonitor] = []  # Those of the last frame.
        if isinstance(tracker, Passages):
            allow_list = None if allowed is None else AllowList(allowed, get_entry_format(model))
            self._rules.append(Reports(tracker, allow_list))
        elif allowed is not None:
            self.gate = _gate(model, list(map(str, allowed)), self.zone)
            self._check_gate_zones(len(self._monitors))
            self._rules.append(GateRule(self.gate, own_threshold))
        if snapshots is None and snapshots_mb is not None:
            raise UserError("--snapshots-mb bounds the folder of --snapshots. Give that too.")
        limit = () if snapshots_mb is None else (snapshots_mb,)
        self._snapshots = None if snapshots is None else Snapshots(Path(snapshots), *limit)
        self._webhook = None if webhook is None else Webhook(webhook)
        self._last: tuple[Frame, Scene] | None = None

    @property
    def line(self) -> Sequence[float] | None:
        """The first line. Setting it replaces all lines."""
        return next((counter.line for counter in self._counters), None)

    @line.setter
    def line(self, options: RegionOptions) -> None:
        self._refuse_without_tracks(options)
        self._counters = [LineCounter(line, name) for name, line in parse_regions(options, Line.parse, "line").items()]

    @property
    def zone(self) -> Sequence[float] | None:
        """The first zone. Setting it replaces all zones."""
        return next((monitor.zone for monitor in self._monitors), None)

    @zone.setter
    def zone(self, options: RegionOptions) -> None:
        self._refuse_without_tracks(options)
        zones = parse_regions(options, Zone.parse, "zone")
        self._check_gate_zones(len(zones))
        self._monitors = [ZoneMonitor(zone, name) for name, zone in zones.items()]

    @property
    def counts(self) -> dict[str, int]:
        """The crossings of the first line in each direction, since it was set."""
        return next((counter.counts for counter in self._counters), {})

    @property
    def counts_by_line(self) -> dict[str | None, dict[str, int]]:
        return {counter.name: counter.counts for counter in self._counters}

    def run(
        self, source: PathLike, fps: float | None = None, stop: threading.Event | None = None, patient: bool = True
    ) -> Generator[Moment, None, None]:
        """Process a source until it ends or `stop` is set.

        Args:
            source: A video file, a camera's number or URL, or a directory of images.
            fps: The frame rate, which overrides a video's timestamps. A directory of images requires it.
            stop: An event that another thread sets to stop processing.
            patient: Whether to retry a camera whose first connection fails, instead of raising an error.

        Returns:
            A generator with one item for each processed frame, whose fields are `frame`, `result` and `events`. The
            snapshots of those events are already saved, and their webhook requests queued. `frame` is None for a
            connection event, and for the events at the end of a video.

        Raises:
            UserError: If `source` cannot be read or is truncated, or if `fps` is invalid or missing.
        """
        sources = find_sources([str(source)])
        feed = play(sources, fps, stop, patient)
        # The gate's rule is about the share of frames, so it sees them all.
        thread_count = self.model.thread_count if workers_for(sources) > 1 else 1
        looked_at = map_to_the_end(self._look, feed if self.gate else without_repeats(feed), thread_count)
        return self._moments(looked_at)

    def draw(self, pixels: np.ndarray, result: Any) -> np.ndarray:
        """Draw a result, the zones, and the lines with their counts.

        Args:
            pixels: The BGR frame.
            result: The frame's `result`, from `run`.

        Returns:
            An annotated copy of the frame.
        """
        canvas = result.draw(pixels)
        for monitor in self._monitors:
            outline(canvas, monitor.zone.points(size_of(canvas)), WHITE, monitor.name or "")
        for counter in self._counters:
            counts = ", ".join(f"{count} {direction}" for direction, count in counter.counts.items())
            caption = f"{counter.name}: {counts}" if counter.name else counts
            outline(canvas, counter.line.points(size_of(canvas)), WHITE, caption, closed=False)
        return canvas

    def _refuse_without_tracks(self, shares: object) -> None:
        if shares is not None and not self._tracking:
            raise UserError("This model finds no boxes to follow, so it can't watch a line or a zone.")

    def _check_gate_zones(self, zone_count: int) -> None:
        if self.gate and zone_count != 1:
            raise UserError(f"A gate needs its zone, and only one: got {zone_count} zones.")

    def _look(self, item: Frame | Notice) -> tuple[Frame | Notice, Any]:
        if isinstance(item, Notice):
            return item, None
        pixels = item.image(self.model.spec.value_range)
        return item._replace(pixels=pixels), self.model.predict(pixels, self._least_score)

    def _moments(self, looked_at: Generator[tuple[Frame | Notice, Any], None, None]) -> Generator[Moment, None, None]:
        with self._webhook or nullcontext(), closing(looked_at):
            try:
                for item, found in looked_at:
                    yield self._notice(item) if isinstance(item, Notice) else self._update(item, found)
            except UserError:
                yield self._finish()  # The last car of a file that is cut short still counts.
                raise
            yield self._finish()

    def _update(self, frame: Frame, found: Any) -> Moment:
        monitors = self._monitors
        zones = Zones(monitor.zone for monitor in monitors) or None
        scene = Scene(frame.image(), frame.number, frame.seconds, found, found, [], zones)
        if tracking := self._tracking:
            pixels, found, tracked = tracking.update(scene.pixels, found, frame.seconds)
            scene = scene._replace(pixels=pixels, found=found, tracked=tracked, tracks=tracking.tracker.tracks)
            if tracking.box_tracker:
                viewport = tracking.box_tracker.viewport
                scene = scene._replace(
                    displacement=math.hypot(*viewport.displacement),
                    is_conveyor=viewport.is_conveyor,
                    is_steady=viewport.is_steady,
                )
        frame = frame._replace(pixels=scene.pixels)
        self._last = frame, scene
        # For a zone that has been replaced, all tracks have ended.
        replaced = [monitor for monitor in self._running_monitors if monitor not in monitors]
        self._running_monitors = [] if self.gate else monitors
        events = chain(
            (event for monitor in replaced for event in monitor.finish(scene._replace(tracks=[]))),
            (event for rule in self._all_rules() for event in rule.events(scene)),
        )
        return self._publish(events, frame)._replace(frame=frame, result=scene.tracked)

    def _notice(self, notice: Notice) -> Moment:
        moment = self._finish()
        moment.events.append(self._post({"event": notice.event, "time": _iso(notice.taken)}))
        moment.pictures.append(None)
        return moment

    def _finish(self) -> Moment:
        if self._last is None:
            return Moment(None, None, [], [])
        frame, scene = self._last
        return self._publish((event for rule in self._all_rules() for event in rule.finish(scene)), frame)

    def _all_rules(self) -> list[Rule]:
        return [*self._running_monitors, *self._rules, *self._counters]

    def _publish(self, events: Iterable[Event], frame: Frame) -> Moment:
        """Events of one scene share one renderer, and those of one type also share one snapshot file."""
        moment = Moment(None, None, [], [])
        renderers: dict[tuple[int, int], Callable[[], np.ndarray]] = {}
        snapshot_paths: dict[tuple[object, str], Path | None] = {}
        for kind, track_id, fields, scene in events:
            time = _iso(frame.taken) if frame.taken else round(frame.seconds, 3)
            record = {"event": kind, "time": time, **({} if track_id is None else {"id": track_id}), **fields}
            scene_key = id(scene.pixels), id(scene.tracked)
            picture = renderers.setdefault(scene_key, partial(self.draw, scene.pixels, scene.tracked))
            if self._snapshots and (scene_key, kind) not in snapshot_paths:
                snapshot_paths[scene_key, kind] = self._snapshots.save(picture(), kind)
            if path := snapshot_paths.get((scene_key, kind)):
                record["snapshot"] = str(path)
            moment.events.append(self._post(record))
            moment.pictures.append(picture)
        return moment

    def _post(self, record: Record) -> Record:
        if self._webhook:
            self._webhook.post(record)
        return record


def _iso(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds")


def _gate(model: Predictor[Any], words: list[str], zone: Sequence[float] | None) -> Gate:
    if not isinstance(model, Detector) or zone is None:
        raise UserError("--allow takes plate or container and a list, or a detector, its classes and a --zone.")
    classes = model.classes
    allowed = [part.strip() for word in words for part in ([word] if word in classes else word.split(","))]
    return Gate(classes, allowed, zone)


def watcher_for(model: PathLike | Predictor[Any], source: PathLike, **options: Any) -> Watcher:
    """Return a watcher that has something to report. `options` are its own, and for a model's name those of `load`."""
    if not isinstance(model, Predictor):
        for_loading = {name: options.pop(name) for name in options.keys() - signature(Watcher).parameters.keys()}
        model = load(model, parallel=workers_for(find_sources([str(source)])) > 1, **for_loading)
    watcher = Watcher(model, **options)
    if model.spec.task not in TRACKED_TASKS:
        raise UserError("This model finds no boxes to follow. Watch with a detector, plate or container.")
    if model.spec.task == "detection" and not (watcher.line or watcher.zone):
        raise UserError("A detector needs a --line or a --zone to watch. The whole frame is --zone 0,0,1,1.")
    return watcher


def watch(
    model: PathLike | Predictor[Any], source: PathLike, *, fps: float | None = None, **options: Any
) -> Generator[Record, None, None]:
    """Generate the events of a video or a camera as they occur.

    Args:
        model: A loaded model, or anything that `load` accepts.
        source: A video file, a camera's number or URL, or a directory of images.
        fps: The frame rate, which overrides a video's timestamps. A directory of images requires it.
        **options: The arguments of `Watcher` and, unless `model` is already loaded, those of `load`.

    Returns:
        A generator of events, as dictionaries with the keys that the `watch` command prints.

    Raises:
        UserError: If the model outputs no boxes, if a detector has neither `line` nor `zone`, if an option is invalid,
            or if `source` cannot be read.

    Examples:
        ```python
        for event in gm.watch("plate", "clip.mp4", allow="allowed.csv"):
            print(event["text"], event["allowed"])
        ```
    """
    moments = watcher_for(model, source, **options).run(source, fps)
    return (event for moment in moments for event in moment.events)
