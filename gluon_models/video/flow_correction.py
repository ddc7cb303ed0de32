"""Rebuilding tracks where association has failed, or has followed the wrong neighbors."""

import itertools
import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from gluon_models.utils.geometry import centres
from gluon_models.video.association import Match
from gluon_models.video.flow import (
    MAX_STEP,
    Certainty,
    Flow,
    are_in_lane,
    is_fast,
    list_displacements,
    match_common_shift,
    search_flow,
    touches_border,
    trace_back,
)
from gluon_models.video.occlusion import History
from gluon_models.video.track_table import Candidate, FrameDetections, TrackTable

WINDOW_LENGTH = 5  # Frames that a search looks at.
MAX_SEARCHES, MAX_SEEDS = 3, 32  # In one frame.
SAMPLE_INTERVAL = 6  # Detections of a track between its samples in the flow field.
MAX_UNCHECKED_DETECTIONS = 4  # A track's first association is checked up to this age.
MAX_RIVAL_STEP_RATIO = 3.0  # If a longer step is the true one, boxes will appear in full view and start a search.
SIZE_TOLERANCE = 0.2


class FlowCorrector:
    def __init__(self, table: TrackTable) -> None:
        self._table = table
        self._frames: deque[FrameDetections] = deque(maxlen=WINDOW_LENGTH)
        self._appeared_boxes: list[Sequence[float]] = []  # Unmatched in the previous frame, away from its border.

    def detect_speed_change(self, frame: FrameDetections, matches: list[Match]) -> bool:
        """Accelerate the unmatched tracks if most tracks have missed by the same shift, as when a conveyor starts.

        Return whether the association that gave `matches` must rerun.
        """
        table, matched_columns = self._table, {column for _, column, _ in matches}
        if matched_columns.issuperset(frame.confident) or not frame.step:
            return False
        matched_rows = {row for row, _, _ in matches}
        visible = [row for row, track in enumerate(table.tracks) if track.id and not track.missed_count]
        lost = [row for row in visible if row not in matched_rows]
        if not lost or 2 * len(lost) < len(visible):
            return False
        is_alone = len(visible) == 1 and _is_established(table.tracks[visible[0]])
        min_pair_count = max(2 - is_alone, len(lost) / 2)
        if len(lost) < min_pair_count:
            return False
        free_columns = [column for column in frame.confident if column not in matched_columns]
        indices = match_common_shift(table.motion.boxes[lost], frame.to_snapshot(free_columns))
        pairs = [(row, free_columns[index]) for row, index in zip(lost, indices.tolist(), strict=True) if index >= 0]
        pairs = [(r, c) for r, c in pairs if _has_same_size(frame.observations[c].box, table.tracks[r].path[-1].box)]
        if len(pairs) < min_pair_count:
            return False
        shifted_rows, shifted_columns = map(list, zip(*pairs, strict=True))
        points = frame.states[shifted_columns, :2]
        velocities = (points - centres(np.array([table.tracks[row].path[-1].box for row in shifted_rows]))) / frame.step
        velocity_change = np.median(velocities - table.motion.velocities[shifted_rows], 0)
        shift = np.median(points - table.motion.centers[shifted_rows], 0)
        table.motion.accelerate(np.setdiff1d(np.arange(len(table.tracks)), list(matched_rows)), shift, velocity_change)
        table.flow_field.accelerate(velocity_change)
        self._frames.clear()
        return True

    def update(self, frame: FrameDetections, matches: list[Match], appeared: list[int]) -> None:
        """Take a frame after association: its `matches`, and the columns that `appeared`.

        Those are the confident detections whose track, if any, had none in the previous frame.
        """
        if self._frames and not frame.step:
            self._frames.clear()
        self._frames.append(frame)
        seeds = self._find_appearances(frame, appeared)
        for row, column, _ in matches:
            track = self._table.tracks[row]
            is_unchecked = track.certainty is None and track.detection_count <= MAX_UNCHECKED_DETECTIONS
            if (is_unchecked or not track.is_direction_known) and self._is_doubtful(frame, row, column):
                seeds.append(column)
            elif track.detection_count % SAMPLE_INTERVAL == 3:
                self._sample_flow(frame, row, column)
        if seeds and len(self._frames) > 1:
            self._search_flows(frame, seeds)

    def _search_flows(self, frame: FrameDetections, seeds: list[int]) -> None:
        """Search for the flow at each of the columns `seeds`, and rebuild the tracks that it explains."""
        snapshots = [earlier.to_snapshot(earlier.confident) for earlier in self._frames]
        resolved: set[int] = set()
        for column in itertools.islice((seed for seed in seeds if seed not in resolved), MAX_SEARCHES):
            box = frame.observations[column].box
            incumbent = self._table.flow_field.predict_flow(box, frame.seconds, frame.step)
            if flow := search_flow(snapshots, box, incumbent):
                chains = trace_back(snapshots, flow.velocity)
                is_in_lane = are_in_lane(snapshots[-1].centers, np.array(box), flow.velocity[None])[0]
                min_lengths = np.where(is_in_lane, 2, min(3, len(snapshots)))  # In another lane, 2 may be chance.
                long_chains = chains[(chains >= 0).sum(1) >= min_lengths]
                if not (self._contradicts_tracks(chains[is_in_lane]) or self._contradicts_tracks(long_chains)):
                    resolved |= self._apply_flow(flow, long_chains)

    def _sample_flow(self, frame: FrameDetections, row: int, column: int) -> None:
        track, box = self._table.tracks[row], frame.observations[column].box
        if _has_same_size(box, track.previous.box) and not touches_border(box, frame.view):
            certainty = track.certainty or Certainty.ASSUMED
            self._table.flow_field.add(box, track.measure_velocity(), certainty, frame.seconds, frame.step)

    def _find_appearances(self, frame: FrameDetections, appeared: list[int]) -> list[int]:
        """Return the columns of boxes that appeared in full view, if many did, or if one does so in each frame."""
        if not appeared:
            self._appeared_boxes = []
            return []
        columns = [
            column
            for column in appeared
            if not (_is_established(frame.tracks[column]) or touches_border(frame.observations[column].box, frame.view))
        ]
        is_general = len(self._frames) > 1 and len(columns) >= max(3, len(frame.confident) / 2)
        previous_boxes, columns = self._appeared_boxes, columns[:MAX_SEEDS]
        self._appeared_boxes = [frame.observations[column].box for column in columns]
        return [
            column
            for column, box in zip(columns, self._appeared_boxes, strict=True)
            if is_general or any(self._is_chain(box, other) for other in previous_boxes)
        ]

    def _is_chain(self, box: Sequence[float], previous_box: Sequence[float]) -> bool:
        """Return whether the two boxes and one in the frame before them could be an object at constant velocity."""
        size, distance = max(box[2] - box[0], box[3] - box[1]), math.dist(box[:2], previous_box[:2])
        if len(self._frames) < 3 or distance > MAX_STEP * size or not _has_same_size(box, previous_box):
            return False
        first, second, third = (self._frames[index] for index in (-3, -2, -1))
        expected = [
            start - (end - start) * second.step / third.step for start, end in zip(previous_box, box, strict=True)
        ]
        tolerance = SIZE_TOLERANCE * (size + distance)
        is_near = abs(first.boxes - expected) < tolerance
        return bool(((is_near[:, 0] | is_near[:, 2]) & (is_near[:, 1] | is_near[:, 3])).any())

    def _is_doubtful(self, frame: FrameDetections, row: int, column: int) -> bool:
        """Return whether a track's box could as well have come from the opposite direction."""
        track, box = self._table.tracks[row], frame.observations[column].box
        velocity = track.measure_velocity()
        if len(self._frames) < 2 or touches_border(box, frame.view):
            return False
        if not track.is_direction_known:
            return _has_same_size(box, track.previous.box)  # A truncated box gives wrong hypotheses.
        if not is_fast(box, velocity, frame.step):
            return False
        track.set_certainty(Certainty.ASSUMED)
        previous = self._frames[-2]
        rivals = [
            observation.box
            for observation, owner in zip(previous.observations, previous.tracks, strict=True)
            if owner and owner is not track and owner.detection_count <= MAX_UNCHECKED_DETECTIONS
            if _has_same_size(box, observation.box)
        ]
        speed = math.hypot(*velocity)
        return any(
            x * velocity[0] + y * velocity[1] < -0.98 * math.hypot(x, y) * speed
            and math.hypot(x, y) < MAX_RIVAL_STEP_RATIO * speed * frame.step
            for x, y in list_displacements(box, rivals)
        )

    def _contradicts_tracks(self, chains: np.ndarray) -> bool:
        """Return whether `chains` link the detections of many established tracks to those of other tracks."""
        previous, frame = self._frames[-2], self._frames[-1]
        pairs = [
            (frame.tracks[frame.confident[index]], previous.tracks[previous.confident[previous_index]])
            for index, previous_index in chains[chains[:, 1] >= 0, :2].tolist()
        ]
        return sum(track is not owner and _is_established(track) for track, owner in pairs) > len(pairs) / 3

    def _apply_flow(self, flow: Flow, chains: np.ndarray) -> set[int]:
        """Give a track to each chain of detections that moves at `flow`, and return the chains' current columns."""
        frames, table = list(reversed(self._frames)), self._table
        frame, lengths, velocity = frames[0], (chains >= 0).sum(1), flow.velocity.tolist()
        rows = {track: row for row, track in enumerate(table.tracks) if not track.is_removed}
        resolved: dict[int, Candidate] = {}
        replaced: set[Candidate] = set()
        for index in np.argsort(-lengths, kind="stable").tolist():
            links = [(f, f.confident[k]) for f, k in zip(frames, chains[index, : lengths[index]], strict=False)]
            column, owners = links[0][1], [f.tracks[k] for f, k in links]
            track = owners[0]
            if track is not owners[1] or track not in rows:
                if track and track.detection_count > WINDOW_LENGTH and len(links) < WINDOW_LENGTH - 1:
                    continue  # So short a chain may be a coincidence.
                replaced.update(filter(None, owners))
                # The earliest owner is the track that the object had before association failed.
                usable = [owner for owner in reversed(owners) if owner and owner in rows]
                track = next((owner for owner in usable if owner.id), usable[0] if usable else None)
                if track is None:
                    continue
                self._rebuild_track(track, links[::-1])
                table.motion.reset(rows[track], frame.states[column], velocity)
            assert track and flow.certainty
            del rows[track]
            resolved[column] = track
            track.set_certainty(flow.certainty)
            table.flow_field.overwrite_lane(frame.observations[column].box, flow)
            table.flow_field.add(frame.observations[column].box, velocity, flow.certainty, frame.seconds, frame.step)
        # A track that began in this frame, before the flow was known, starts again at its velocity.
        replaced.update(track for track in rows if track.born == frame.seconds and not track.certainty)
        for track in replaced.intersection(rows):
            track.is_removed = True
        orphans = [
            column
            for column, owner in enumerate(frame.tracks)
            if owner and column not in resolved and (owner.is_removed or owner not in rows)
        ]
        for column in orphans:
            frame.tracks[column] = None
        table.start_tracks(frame, sorted(set(orphans).intersection(frame.confident)))
        return set(resolved)

    def _rebuild_track(self, track: Candidate, links: list[tuple[FrameDetections, int]]) -> None:
        """Make `links`, which are (frame, column) pairs from first to last, the detections of `track`."""
        path = [frame.observations[column] for frame, column in links]
        track.history = History(path[0], links[0][0].thumbnail)
        for frame, column in links:
            frame.tracks[column] = track
            track.history.add(frame.observations[column], frame.thumbnail)
        track.path, track.seen = path[-1:] if track.id else path, path[-1].seconds
        if not track.id:
            track.born = path[0].seconds
            self._table.confirm_track(track)


def _is_established(track: Candidate | None) -> bool:
    return track is not None and track.is_direction_known and track.detection_count > 2 * WINDOW_LENGTH


def _has_same_size(box: Sequence[float], other: Sequence[float]) -> bool:
    width, height = box[2] - box[0], box[3] - box[1]
    width_error, height_error = abs(other[2] - other[0] - width), abs(other[3] - other[1] - height)
    return width_error < SIZE_TOLERANCE * width and height_error < SIZE_TOLERANCE * height
