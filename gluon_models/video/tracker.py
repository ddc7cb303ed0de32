"""Following boxes from frame to frame."""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from gluon_models.results import Detections
from gluon_models.utils.errors import UserError
from gluon_models.utils.geometry import iou
from gluon_models.utils.image import as_bgr
from gluon_models.video.association import (
    CROSS_CLASS_DUPLICATE_IOU,
    MAX_DENSE_PAIRS,
    Match,
    find_duplicates,
    find_neighbors,
    solve_assignment,
)
from gluon_models.video.flow import FlowField, touches_border
from gluon_models.video.flow_correction import FlowCorrector
from gluon_models.video.motion import as_states
from gluon_models.video.occlusion import MAX_OCCLUSION_DISTANCE
from gluon_models.video.track_table import Candidate, FrameDetections, TrackTable
from gluon_models.video.tracks import FLICKER_SECONDS, Observation, Track
from gluon_models.video.viewport import Viewport

WEAK_SHARE = 0.4  # Of the threshold: the least score that is worth asking a detector for.
UNCONFIRMED_SECONDS, MAX_UNCONFIRMED_MISSES = 0.1, 3  # The time and frames for which a new track may go unseen.
# Log-odds that a detection is a track's object, and not something else.
EVEN_ODDS = 1.5  # Added to the likelihood of its place and size.
OTHER_CLASS, UNCONFIRMED, REPEAT, WEAK = 2.5, 1.5, 3.5, 9.0  # Taken away.
WEAK_DOUBLING, MOST_WEAK = 1 / 15, 8.5  # The seconds unseen that double WEAK, and its greatest factor.
CONFIRMING = 2.0  # What a new track's sightings must add up to.
# An occlusion lasts at most so long: one that the image shows, and one that only a truncated last box suggests.
MAX_COVERED_SECONDS, MAX_TRUNCATED_SECONDS = 60.0, 15.0


class Tracker:
    """A multi-object tracker, which assigns an id to each object in one video.

    Args:
        threshold: The minimum score of a detection that starts a track. A lower-scoring detection can only continue
            one, so pass in scores down to the attribute `least_score`.
        patience: The lost-track timeout, in seconds. Time during which the object is occluded is not counted.
        shared_classes: The classes that may label the same box as another class. Otherwise, overlapping boxes of
            different classes are treated as one object.

    Raises:
        UserError: If `threshold` is not between 0 and 1, or if `patience` is not positive.

    Examples:
        ```python
        model, tracker = gm.load("runs/pills"), gm.Tracker(threshold=0.5)
        for frame, detections in model.stream("clip.mp4", threshold=tracker.least_score):
            print(tracker.update(detections, frame.seconds, frame.pixels).ids)
        ```
    """

    def __init__(self, threshold: float = 0.5, patience: float = 2.0, shared_classes: Iterable[str] = ()) -> None:
        if not (0 <= threshold <= 1 and patience > 0):
            raise UserError(
                f"A tracker takes a threshold from 0 to 1 and a patience above 0, not {threshold}, {patience}."
            )
        self.threshold, self.patience = threshold, patience
        self.least_score = WEAK_SHARE * threshold
        self.viewport = Viewport()
        self._shared_classes = set(shared_classes)
        self._table = TrackTable()
        self._flow_corrector = FlowCorrector(self._table)
        self._time: float | None = None

    @property
    def tracks(self) -> list[Track]:
        """The confirmed tracks that have not ended, in view or not."""
        return [track for track in self._table.tracks if track.id]

    def update(self, found: Detections, seconds: float, image: np.ndarray | None = None) -> Detections:
        """Associate the detections of the next frame with the tracks.

        Args:
            found: The detections of the frame.
            seconds: The timestamp of the frame.
            image: The BGR frame. With it, the tracker detects camera motion, and occluders that have no box.

        Returns:
            The detections of confirmed tracks, with the tracks' ids in `ids` and their classes in `class_ids`.

        Raises:
            UserError: If a box, a score or the timestamp is invalid.
        """
        tracks = self.assign(found, seconds, image)
        confirmed = {row: track for row, track in enumerate(tracks) if track and track.id}
        ids = np.array([track.id for track in confirmed.values()], int)
        class_ids = np.array([track.class_id for track in confirmed.values()], int)
        rows = np.array(list(confirmed), int)
        corners = None if found.corners is None else found.corners[rows]
        return Detections(found.boxes.take(rows, 0), found.scores[rows], class_ids, found.classes, corners, ids)

    def assign(self, found: Detections, seconds: float, image: np.ndarray | None = None) -> list[Candidate | None]:
        """Return each detection's track, confirmed or not, if it has one."""
        table, boxes = self._table, found.boxes.astype(float)
        if not math.isfinite(sum(boxes.ravel().tolist()) + sum(found.scores.tolist())):
            raise UserError("A tracker's boxes and scores must be finite numbers.")
        step = time_step(self._time, seconds)
        table.motion.advance(step)
        frame = self._read_frame(found, boxes, seconds, step, image)
        self._end_lost_tracks(frame)
        matches = self._match(frame)
        resumed_columns = []
        for row, column, log_odds in matches:
            frame.tracks[column] = track = table.tracks[row]
            is_weak = frame.scores[column] < self.threshold
            if track.seen != self._time and not is_weak:
                resumed_columns.append(column)
            track.add_observation(frame.observations[column], frame.thumbnail, is_weak)
            track.vote_class(frame.class_ids[column], frame.classes, frame.scores[column])
            track.in_view += step
            track.evidence += log_odds
        new_columns = self._list_new_columns(frame)
        table.start_tracks(frame, new_columns)
        self._flow_corrector.update(frame, matches, new_columns + resumed_columns)
        for column, owner in enumerate(frame.tracks):
            if owner and not owner.id and owner.evidence >= CONFIRMING:
                owner = frame.tracks[column] = self._confirm_track(owner, frame, column)
            if owner:
                owner.box = boxes[column]
        table.drop_removed_tracks()
        self._time = seconds
        return frame.tracks

    def _read_frame(
        self, found: Detections, boxes: np.ndarray, seconds: float, step: float, image: np.ndarray | None
    ) -> FrameDetections:
        viewport, table, scores, class_ids = self.viewport, self._table, found.scores.tolist(), found.class_ids.tolist()
        shared_ids = {index for index in set(class_ids) if found.classes[index] in self._shared_classes}
        duplicates = find_duplicates(boxes, scores, class_ids, shared_ids)
        confident = [index for index, score in enumerate(scores) if score >= self.threshold and index not in duplicates]
        if image is None:
            viewport.extend(boxes)
        else:
            is_visible = [track.seen == self._time and track.id > 0 for track in table.tracks]
            was_conveyor = viewport.is_conveyor
            boxes = viewport.stabilize(as_bgr(image), boxes, confident, table.motion.centers[is_visible], seconds, step)
            if viewport.is_conveyor and not was_conveyor:
                self._restore_background_motion()
        return FrameDetections(
            seconds,
            step,
            viewport.view,
            viewport.thumbnail,
            boxes,
            as_states(boxes),
            [Observation(seconds, box, viewport.offset) for box in boxes.tolist()],
            scores,
            class_ids,
            found.classes,
            duplicates,
            confident,
            [None] * len(scores),
        )

    def _restore_background_motion(self) -> None:
        """Give the tracks the background's velocity, which is no longer compensated."""
        table = self._table
        table.motion.velocities[:] += self.viewport.velocity
        table.flow_field, self._flow_corrector = FlowField(), FlowCorrector(table)
        for track in table.tracks:
            track.history.restore_background_motion(self.viewport.offset)
            track.detection_count = 2  # Its next detection is a flow sample.

    def _end_lost_tracks(self, frame: FrameDetections) -> None:
        for track in self._table.tracks:
            missed = frame.seconds - track.seen
            track.missed_count = 0 if track.seen == self._time else track.missed_count + 1
            if not track.id:
                # However slow the frames, a new track gets its chance in the next, or in two at a known velocity.
                is_due = missed > UNCONFIRMED_SECONDS or track.missed_count >= MAX_UNCONFIRMED_MISSES
                is_expired = track.missed_count > 1 if track.certainty else track.missed_count > 0 and is_due
                track.is_removed = is_expired or missed > self.patience
            elif missed > FLICKER_SECONDS:
                if missed > self.patience or frame.thumbnail is not None:
                    track.is_occluded = self._is_occluded(track, frame)
                if track.is_occluded:
                    track.occluded_until = frame.seconds
                track.is_removed = frame.seconds - max(track.seen, track.occluded_until) > self.patience
            else:
                track.is_removed = missed > self.patience
        self._table.drop_removed_tracks()

    def _is_occluded(self, track: Candidate, frame: FrameDetections) -> bool:
        history, viewport, missed = track.history, self.viewport, frame.seconds - track.seen
        if missed > MAX_COVERED_SECONDS or not (history.is_truncated or history.is_stationary()):
            return False
        trajectory = history.fit_trajectory()
        # Without an image, the view is only the extent of the boxes so far, which may end at the occluder.
        is_at_border = frame.thumbnail is not None and touches_border(trajectory.predict_box(frame.seconds), frame.view)
        if frame.thumbnail is not None and history.is_stationary() and trajectory.is_at_rest():
            is_panned_away = is_at_border and viewport.offset != track.path[-1].camera_offset
            return is_panned_away or history.is_covered(frame.thumbnail, viewport.offset, viewport.size)
        is_near = trajectory.measure_distance(frame.seconds) <= MAX_OCCLUSION_DISTANCE
        return history.is_truncated and missed <= MAX_TRUNCATED_SECONDS and is_near and not is_at_border

    def _compute_costs(self, previous_seconds: float) -> np.ndarray:
        """Return what each track (rows) takes from the odds of any detection, of a weak one, and of a duplicate.

        A track that is seldom seen is probably clutter, and one that is lost should wait for a clear sighting.
        Otherwise such tracks hop from one faint box to the next, and cross lines that nothing has crossed.
        After `patience`, the Kalman filter of an occluded track is too uncertain to match anything.
        """
        costs: list[float] = []
        for track in self._table.tracks:
            missed = previous_seconds - track.seen
            own = missed / track.in_view + UNCONFIRMED * (not track.id) - EVEN_ODDS if missed <= self.patience else 1e6
            weak_factor = 1 + missed / WEAK_DOUBLING
            costs += own, WEAK * (weak_factor if weak_factor < MOST_WEAK else MOST_WEAK), REPEAT
        return np.array(costs).reshape(-1, 3)

    def _compute_log_odds(self, frame: FrameDetections, neighbors: np.ndarray | None) -> np.ndarray:
        """Return the log-odds that each track (rows) goes on as each of its `neighbors`, or else as each detection."""
        weakness = [1 - score / self.threshold if score < self.threshold else 0.0 for score in frame.scores]
        is_duplicate = [0.0] * len(weakness)
        for column in frame.duplicates:
            is_duplicate[column] = 1.0
        factors = np.array([1.0] * len(weakness) + weakness + is_duplicate).reshape(3, -1)
        costs = self._compute_costs(frame.seconds - frame.step)
        if neighbors is None:
            log_odds = self._table.motion.likelihoods(frame.states) - costs.dot(factors)
        else:
            penalties = np.einsum("tf,ftk->tk", costs, factors[:, neighbors])
            log_odds = self._table.motion.likelihoods(frame.states[neighbors]) - penalties
        track_classes = [track.class_id for track in self._table.tracks]
        if len({*track_classes, *frame.class_ids}) > 1:
            class_ids = frame.class_ids if neighbors is None else np.take(frame.class_ids, neighbors)
            log_odds -= OTHER_CLASS * (np.array(track_classes)[:, None] != class_ids)
        return log_odds

    def _match(self, frame: FrameDetections) -> list[Match]:
        """Return the likeliest pairs of a track and a detection, and update their Kalman filters."""
        if not (self._table.tracks and frame.scores):
            return []
        matches = self._associate(frame)
        if self._flow_corrector.detect_speed_change(frame, matches):
            matches = self._associate(frame)
        if matches:
            rows, columns, _ = zip(*matches, strict=True)
            self._table.motion.correct(np.array(rows), frame.states.take(columns, 0))
        return matches

    def _associate(self, frame: FrameDetections) -> list[Match]:
        is_dense = len(self._table.tracks) * len(frame.scores) <= MAX_DENSE_PAIRS
        neighbors = None if is_dense else find_neighbors(self._table.motion.centers, frame.states[:, :2])
        return solve_assignment(self._compute_log_odds(frame, neighbors), neighbors, len(frame.scores))

    def _list_new_columns(self, frame: FrameDetections) -> list[int]:
        """Return the unmatched confident detections, except those whose duplicate of another class has a track."""
        columns = [column for column in frame.confident if not frame.tracks[column]]
        if not (columns and (tracked := [column for column in frame.duplicates if frame.tracks[column]])):
            return columns
        is_same = iou(frame.boxes[columns], frame.boxes[tracked]) > CROSS_CLASS_DUPLICATE_IOU
        is_same &= np.not_equal.outer(np.take(frame.class_ids, columns), np.take(frame.class_ids, tracked))
        return list(itertools.compress(columns, ~is_same.any(1)))

    def _confirm_track(self, track: Candidate, frame: FrameDetections, column: int) -> Candidate:
        """Return `track` with an id, or else the occluded track whose object it shows, continued."""
        table, observation = self._table, frame.observations[column]
        predecessor = table.find_predecessor(observation, track.born)
        if predecessor is None:
            table.confirm_track(track)
        elif predecessor.seen < frame.seconds:  # Until then, they are the parts on both sides of a thin occluder.
            velocity = predecessor.history.fit_trajectory().velocity
            table.motion.reset(table.tracks.index(predecessor), frame.states[column], velocity)
            predecessor.add_observation(observation, frame.thumbnail)
            track.is_removed = True
            return predecessor
        return track


def time_step(before: float | None, seconds: float) -> float:
    """Return the time from one frame to the next, which is 0 for the first."""
    step = 0 if before is None else seconds - before
    if not math.isfinite(seconds) or step < 0:
        raise UserError(f"A frame's time must be a number that never falls, but {seconds} follows {before}.")
    return step
