"""The state of a tracker: its tracks, their Kalman filters in the same order, and the flow that they have shown."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gluon_models.video.flow import Certainty, FlowField, Snapshot, touches_border
from gluon_models.video.motion import Motion
from gluon_models.video.occlusion import MAX_OCCLUSION_DISTANCE, History
from gluon_models.video.tracks import Observation, Track, shift_box

MAX_CLASS_LEAD = 10.0  # So that a class can still be outvoted after hours.
MAX_PATH_LENGTH = 100  # Of an unconfirmed track.


@dataclass(eq=False)
class Candidate(Track):
    """A track, confirmed or not."""

    history: History = field(kw_only=True)
    previous: Observation = field(kw_only=True)  # The observation before the last, or else the last.
    class_id: int = 0
    lead: float = 0.0  # Of its class, over all others.
    evidence: float = 0.0  # The sum of its matches' log-odds.
    in_view: float = 0.2  # Seconds, with a start for its first frame.
    detection_count: int = 1
    missed_count: int = 0  # Consecutive frames, before the current one.
    certainty: Certainty | None = None  # Of its velocity; None if that comes from association alone.
    occluded_until: float = -math.inf
    is_removed: bool = False

    def set_certainty(self, certainty: Certainty) -> None:
        self.certainty, self.is_direction_known = certainty, certainty != Certainty.AMBIGUOUS

    def add_observation(self, observation: Observation, thumbnail: np.ndarray | None, is_weak: bool = False) -> None:
        observation, self.previous = self.history.add(observation, thumbnail, is_weak), self.path[-1]
        self.path = [observation] if self.id else [*self.path[-MAX_PATH_LENGTH:], observation]
        self.seen, self.is_occluded = observation.seconds, False
        self.detection_count += 1

    def measure_velocity(self) -> tuple[float, float]:
        """Return the velocity between the last two boxes. The Kalman filter lags it where its prior was far off."""
        (x0, y0, x1, y1), (left, top, right, bottom) = self.path[-1].box, self.previous.box
        duration = 2 * (self.seen - self.previous.seconds) or math.inf
        return (x0 + x1 - left - right) / duration, (y0 + y1 - top - bottom) / duration

    def vote_class(self, class_id: int, classes: Sequence[str], score: float) -> None:
        if class_id == self.class_id:
            lead = self.lead + score
            self.lead = lead if lead < MAX_CLASS_LEAD else MAX_CLASS_LEAD
        elif not self.history.is_partial(self.path[-1].box):  # A part of an object often looks like another class.
            self.lead -= score
            if self.lead < 0:
                self.class_id, self.label, self.lead = class_id, classes[class_id], -self.lead


@dataclass(slots=True)
class FrameDetections:
    """One frame's detections, with the camera's motion removed. For so few, lists are quicker than arrays."""

    seconds: float
    step: float  # The time since the previous frame.
    view: Sequence[float]  # The frame's own x0, y0, x1, y1.
    thumbnail: np.ndarray | None
    boxes: np.ndarray
    states: np.ndarray
    observations: list[Observation]
    scores: list[float]
    class_ids: list[int]
    classes: Sequence[str]
    duplicates: set[int]
    confident: list[int]  # The indices of those that may start a track.
    tracks: list[Candidate | None]

    def to_snapshot(self, columns: list[int]) -> Snapshot:
        return Snapshot(self.seconds, self.boxes.take(columns, 0), self.states.take(columns, 0)[:, :2], self.view)


class TrackTable:
    def __init__(self) -> None:
        self.tracks: list[Candidate] = []
        self.motion = Motion()
        self.flow_field = FlowField()
        self._ids = itertools.count(1)
        self._hidden_tracks: list[Candidate] | None = None  # Listed at most once in a frame.

    def confirm_track(self, track: Candidate) -> None:
        track.id = next(self._ids)

    def start_tracks(self, frame: FrameDetections, columns: Sequence[int]) -> None:
        """Append a track for each of `columns`, at the velocity of its lane. Skip objects that leave the frame."""
        started_columns, velocities, is_at_border = [], [], []
        for column in columns:
            observation, class_id, box = frame.observations[column], frame.class_ids[column], frame.boxes[column]
            at_border = frame.thumbnail is not None and touches_border(observation.box, frame.view)
            flow = self.flow_field.predict_flow(observation.box, frame.seconds, frame.step)
            if flow and at_border and _is_leaving(observation.box, flow.velocity * frame.step, frame.view):
                if flow.certainty:
                    continue
                flow = None  # It is another lane's flow, and this lane may run the other way.
            history = History(observation, frame.thumbnail)
            track = Candidate(
                frame.classes[class_id], box, frame.seconds, box, frame.seconds, history=history, previous=observation
            )
            track.class_id, track.lead, track.path = class_id, frame.scores[column], [observation]
            if flow and flow.certainty:
                track.set_certainty(flow.certainty)
            frame.tracks[column] = track
            self.tracks.append(track)
            started_columns.append(column)
            velocities.append(flow.velocity.tolist() if flow else (0.0, 0.0))
            is_at_border.append(at_border)
        if started_columns:
            self.motion.add(frame.states.take(started_columns, 0), velocities, is_at_border, frame.step)

    def drop_removed_tracks(self) -> None:
        self._hidden_tracks = None
        is_kept = [not track.is_removed for track in self.tracks]
        if not all(is_kept):
            self.tracks = list(itertools.compress(self.tracks, is_kept))
            self.motion.keep(is_kept)

    def find_predecessor(self, observation: Observation, first_seconds: float) -> Candidate | None:
        """Return the occluded track that best predicts `observation`, whose object appeared at `first_seconds`."""
        if self._hidden_tracks is None:
            self._hidden_tracks = [
                track
                for track in self.tracks
                if track.id and (track.seen < observation.seconds or track.history.is_truncated)
            ]
        x0, y0, x1, y1 = observation.box
        radius = (MAX_OCCLUSION_DISTANCE + 2) * max(x1 - x0, y1 - y0)
        best, min_error = None, 1.0
        for track in self._hidden_tracks:
            is_hidden = (track.history.is_truncated or track.seen < first_seconds) and not track.is_removed
            if is_hidden and math.dist(track.path[-1].box[:2], (x0, y0)) < radius:
                error = track.history.fit_trajectory().measure_error(observation)
                if error <= min_error:
                    best, min_error = track, error
        return best


def _is_leaving(box: Sequence[float], shift: np.ndarray, view: Sequence[float]) -> bool:
    """Return whether `shift` takes most of its length beyond the border of `view`."""
    x0, y0, x1, y1 = shift_box(box, *shift.tolist())
    return max(view[0] - x0, view[1] - y0, x1 - view[2], y1 - view[3]) > 0.5 * abs(shift).max()
