"""The scene's flow: the velocity of objects at each position, which a new track cannot know from one box.

Nearest-neighbor association fails on objects that move farther in one frame than their size or half their spacing.
`search_flow` finds their velocity from the detections alone, and `FlowField` passes it on to later tracks.
"""

import itertools
import math
import statistics
from collections.abc import Iterable, Sequence
from enum import IntEnum
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from gluon_models.utils.geometry import centres, sizes
from gluon_models.video.association import find_neighbors
from gluon_models.video.tracks import shift_box

# Distances are in box sizes. A step is the distance traveled in one frame.
MAX_STEP = 6.0
MIN_FAST_STEP = 0.3  # Boxes that do not overlap cannot be confused at a smaller step.
MAX_SPEED_CHANGE = 1.5  # Of the step, when a conveyor starts or stops.
LANE_HALF_WIDTH = 0.75
MATCH_TOLERANCE, RELATIVE_MATCH_TOLERANCE = 0.2, 0.1  # The second is a fraction of the step.
MAX_SIZE_RATIO = 1.25  # Of one object's boxes in consecutive frames.
MAX_HYPOTHESES, MAX_LANE_BOXES = 8, 24
MAX_ERROR_RATE = 0.6  # Of an accepted velocity: unexplained boxes for each matched one.
AMBIGUOUS_SPEED_RATIO = 2.0  # An equally good velocity in the opposite direction must be this much faster to lose.
BORDER_MARGIN = 0.1
SAMPLE_CAPACITY = 256
AGREEMENT_TOLERANCE = 0.4  # Between two velocities, as a fraction of the speed.


class Snapshot(NamedTuple):
    """One frame's confident detections, with the camera's motion removed."""

    seconds: float
    boxes: np.ndarray
    centers: np.ndarray
    view: Sequence[float]  # The frame's own x0, y0, x1, y1.


class Certainty(IntEnum):
    AMBIGUOUS = 1  # A velocity in the opposite direction fits as well.
    ASSUMED = 2  # It is the slowest velocity that fits.
    VERIFIED = 3  # No other velocity fits.


class Flow(NamedTuple):
    velocity: np.ndarray  # In pixels a second.
    certainty: Certainty | None  # None if it is known only for other lanes.


class Lanes(NamedTuple):
    """The boxes of one snapshot in the lane of each of several velocities."""

    seconds: float
    velocities: np.ndarray
    hypotheses: np.ndarray  # For each of `boxes`, the index of its velocity.
    boxes: np.ndarray


def touches_border(box: Sequence[float], view: Sequence[float]) -> bool:
    x0, y0, x1, y1 = box
    margin_x, margin_y = BORDER_MARGIN * (x1 - x0), BORDER_MARGIN * (y1 - y0)
    return x0 - view[0] < margin_x or view[2] - x1 < margin_x or y0 - view[1] < margin_y or view[3] - y1 < margin_y


class FlowField:
    """A ring buffer of the positions and velocities of established tracks."""

    def __init__(self) -> None:
        self._samples = np.zeros((SAMPLE_CAPACITY, 6))  # x, y, x velocity, y velocity, seconds, certainty
        self._count = 0
        self._last_fast_index = -SAMPLE_CAPACITY

    def add(
        self, box: Sequence[float], velocity: Sequence[float], certainty: Certainty, seconds: float, step: float
    ) -> None:
        """Record the motion of `box`. `step` is the time between frames."""
        x0, y0, x1, y1 = box
        self._samples[self._count % SAMPLE_CAPACITY] = (x0 + x1) / 2, (y0 + y1) / 2, *velocity, seconds, certainty
        self._count += 1
        if is_fast(box, velocity, step):
            self._last_fast_index = self._count

    def accelerate(self, velocity_change: np.ndarray) -> None:
        self._samples[:, 2:4] += velocity_change
        self._last_fast_index = self._count if self._count else self._last_fast_index

    def overwrite_lane(self, box: Sequence[float], flow: Flow) -> None:
        """Give `flow` to all samples in the lane through `box`. They may come from wrongly associated tracks."""
        is_in_lane = are_in_lane(self._samples[:, :2], np.array(box), flow.velocity[None])[0]
        self._samples[is_in_lane, 2:4], self._samples[is_in_lane, 5] = flow.velocity, flow.certainty

    def predict_flow(self, box: Sequence[float], seconds: float, step: float) -> Flow | None:
        """Return the flow in the lane of `box`, or else in all lanes, if it is fast and the samples agree on it."""
        if self._count - self._last_fast_index >= SAMPLE_CAPACITY:
            return None
        x0, y0, x1, y1 = box
        samples, size = self._samples[: self._count], max(x1 - x0, y1 - y0, 1e-6)
        vectors, times = samples.view(complex), samples[:, 4]  # As x + iy, they take half as many NumPy calls.
        offsets, velocities = (vectors[:, 0] - complex(x0 + x1, y0 + y1) / 2) * (1 / size), vectors[:, 1]
        lateral, distances = abs((offsets * velocities.conj()).imag) / (abs(velocities) + 1e-9), abs(offsets)
        (in_lane,) = (lateral < LANE_HALF_WIDTH + 0.05 * distances).nonzero()
        if len(in_lane):
            costs = lateral + 0.2 * distances + np.log1p((seconds - times) / (4 * step + 1e-9))
            indices = in_lane[costs[in_lane].argsort()[:3]]
        else:
            indices = (-times).argsort()[:16]
        nearest = samples.take(indices, 0).tolist()
        velocity, certainty = nearest[0][2:4], Certainty(int(nearest[0][5]))
        if not is_fast(box, velocity, step):
            return None
        tolerance = AGREEMENT_TOLERANCE * math.hypot(*velocity)
        agreement = sum(math.dist(sample[2:4], velocity) < tolerance for sample in nearest) / len(nearest)
        if len(in_lane):
            return Flow(np.array(velocity), certainty) if agreement > 0.5 else None
        return Flow(np.array(velocity), None) if agreement == 1 and certainty == Certainty.VERIFIED else None


def is_fast(box: Sequence[float], velocity: Sequence[float], step: float) -> bool:
    x0, y0, x1, y1 = box
    return math.hypot(velocity[0] / (x1 - x0 + 1e-6), velocity[1] / (y1 - y0 + 1e-6)) * step > MIN_FAST_STEP


def match_shifted(boxes: np.ndarray, shifts: np.ndarray, target: Snapshot) -> np.ndarray:
    """Return the index in `target` of each of (N, 4) `boxes` moved by (N, 2) `shifts`, or -1."""
    if not (len(boxes) and len(target.boxes)):
        return np.full(len(boxes), -1)
    neighbors = find_neighbors(centres(boxes) + shifts, target.centers)
    # The axes are coordinate, box and candidate: NumPy is slow where the last axis is short.
    own, shifts, candidates = boxes.T.copy()[..., None], shifts.T.copy()[..., None], target.boxes.T.take(neighbors, 1)
    own_sizes, candidate_sizes = (np.maximum(edges[2:] - edges[:2], 1e-6) for edges in (own, candidates))
    # The border or an occluder may truncate either box, so one edge of each axis and one side need to agree.
    edge_errors = abs(candidates - (own + np.concatenate([shifts, shifts])))
    tolerances = MATCH_TOLERANCE * np.minimum(own_sizes, 1.5 * own_sizes[::-1]) + RELATIVE_MATCH_TOLERANCE * abs(shifts)
    errors = np.maximum(*(np.minimum(edge_errors[:2], edge_errors[2:]) / tolerances))
    errors[np.minimum(*abs(np.log(candidate_sizes / own_sizes))) > math.log(MAX_SIZE_RATIO)] = np.inf
    rows, slots = np.arange(len(boxes)), errors.argmin(1)
    indices = neighbors[rows, slots] if len(neighbors) > 1 else neighbors[0, slots]
    return np.where(errors[rows, slots] <= 1.0, indices, -1)


def trace_back(snapshots: Sequence[Snapshot], velocity: np.ndarray) -> np.ndarray:
    """Return, for each box of the last snapshot (rows), its index in each snapshot from last to first, or -1."""
    chains = np.full((len(snapshots[-1].boxes), len(snapshots)), -1)
    chains[:, 0] = np.arange(len(chains))
    for age, (later, earlier) in enumerate(itertools.pairwise(reversed(snapshots))):
        rows = np.flatnonzero(chains[:, age] >= 0)
        shifts = np.tile(velocity * (earlier.seconds - later.seconds), (len(rows), 1))
        chains[rows, age + 1] = match_shifted(later.boxes[chains[rows, age]], shifts, earlier)
    return chains


def match_common_shift(boxes: np.ndarray, target: Snapshot) -> np.ndarray:
    """Return the index in `target` of each of `boxes`, or -1, under the shortest shift that matches the most."""
    seeds, others = boxes[:: max(len(boxes) // 3, 1)][:3].tolist(), target.boxes.tolist()
    max_length = MAX_SPEED_CHANGE * statistics.median(sizes(boxes).max(1).tolist())
    shifts = [(-x, -y) for seed in seeds for x, y in list_displacements(seed, others) if math.hypot(x, y) <= max_length]
    shifts = [(0.0, 0.0), *sorted(shifts, key=lambda shift: math.hypot(*shift))]
    indices = match_shifted(np.concatenate([boxes] * len(shifts)), np.array(shifts).repeat(len(boxes), 0), target)
    indices = indices.reshape(len(shifts), -1)
    return indices[(indices >= 0).sum(1).argmax()]


def list_displacements(box: Sequence[float], others: Iterable[Sequence[float]]) -> list[tuple[float, float]]:
    """Return the displacements to `box` from the boxes of similar size among `others`, shortest first."""
    x0, y0, x1, y1 = box
    width, height = max(x1 - x0, 1e-6), max(y1 - y0, 1e-6)
    size, displacements = max(width, height), []
    for left, top, right, bottom in others:
        width_ratio, height_ratio = (right - left) / width, (bottom - top) / height
        if 1 / MAX_SIZE_RATIO < max(width_ratio, height_ratio) < MAX_SIZE_RATIO:
            x = _combine_shifts(x0 - left, x1 - right, width_ratio)
            y = _combine_shifts(y0 - top, y1 - bottom, height_ratio)
            if (step := math.hypot(x / size, y / size)) < MAX_STEP:
                displacements.append((step, (x, y)))
    return [displacement for _, displacement in sorted(displacements, key=itemgetter(0))[:MAX_HYPOTHESES]]


def _combine_shifts(first: float, second: float, size_ratio: float) -> float:
    """Return an object's shift along one axis, from the shifts of its two edges."""
    # An edge at the border or at an occluder does not move, so the edge that moves more is the object's.
    return max(second, first, key=abs) if size_ratio < 0.85 else (first + second) / 2


def search_flow(snapshots: Sequence[Snapshot], box: Sequence[float], incumbent: Flow | None) -> Flow | None:
    """Return the velocity that best explains the boxes in the lane of `box`, which is in the last snapshot.

    Each similar box in the previous snapshot gives a hypothesis. In an evenly spaced row, all of them match. They
    differ at a gap or an end of the row, where a wrong one makes a box appear or vanish in full view.
    The result is None if no hypothesis is convincing, or if the lane's `incumbent` flow still holds.
    """
    previous, last = snapshots[-2:]
    if incumbent and _is_explained(snapshots, box, incumbent):
        return None
    displacements = list_displacements(box, previous.boxes.tolist())
    if not displacements:
        return None
    # `box` may have come from outside the view. Then its true displacement is that of its neighbor.
    last_boxes = last.boxes.tolist()
    for x, y in displacements[:2]:
        displacements += [(-dx, -dy) for dx, dy in list_displacements(shift_box(box, -x, -y), last_boxes)[:4]]
    velocities = np.array(displacements) / (last.seconds - previous.seconds)
    previous_lanes = _select_lanes(previous, box, velocities)
    counts = _count_matches(previous_lanes, last)
    is_supported = counts[0] >= 3  # By a row in one pair of frames, or else by `box` itself in three frames.
    is_plausible = counts[0] >= np.maximum(counts[1], 1)
    if len(snapshots) > 2 and is_plausible.any():
        shifts = velocities * (snapshots[-3].seconds - last.seconds)
        is_supported |= match_shifted(np.array([box] * len(shifts)), shifts, snapshots[-3]) >= 0
    if not (is_supported & is_plausible).any():
        return None
    lanes = [
        previous_lanes if snapshot is previous else _select_lanes(snapshot, box, velocities) for snapshot in snapshots
    ]
    counts += sum(map(_count_matches, lanes, snapshots[1:-1]))
    if not (is_supported & (counts[1] <= MAX_ERROR_RATE * counts[0])).any():  # Appearances can only add errors.
        return None
    appearance_counts = np.sum(list(map(_count_matches, lanes[1:], snapshots)), 0)[1]
    size_speed = max(box[2] - box[0], box[3] - box[1]) / (last.seconds - previous.seconds)
    return _choose_flow(velocities, size_speed, is_supported, counts[0], counts[1], appearance_counts)


def _is_explained(snapshots: Sequence[Snapshot], box: Sequence[float], flow: Flow) -> bool:
    """Return whether `flow` accounts for `box`, or is verified and accounts for most of its lane.

    An occluder or a missed detection can favor a wrong hypothesis, so a working flow is not compared with others.
    """
    if flow.certainty in (None, Certainty.AMBIGUOUS):
        return False
    for earlier in snapshots[-3:-1]:
        shift = flow.velocity * (earlier.seconds - snapshots[-1].seconds)
        is_entering = earlier is snapshots[-2] and touches_border(shift_box(box, *shift), earlier.view)
        if is_entering or match_shifted(np.array([box]), shift[None], earlier)[0] >= 0:
            return True
    matches, errors = _count_matches(_select_lanes(snapshots[-2], box, flow.velocity[None]), snapshots[-1])[:, 0]
    return flow.certainty == Certainty.VERIFIED and matches >= max(errors, 1)


def _choose_flow(
    velocities: np.ndarray,
    size_speed: float,
    is_supported: np.ndarray,
    match_counts: np.ndarray,
    disappearance_counts: np.ndarray,
    appearance_counts: np.ndarray,
) -> Flow | None:
    """Return the slowest hypothesis that the best does not refute. `size_speed` is one box size in each frame."""
    error_counts = disappearance_counts + appearance_counts
    is_accepted = is_supported & (match_counts >= 1) & (error_counts <= MAX_ERROR_RATE * match_counts)
    if not is_accepted.any():
        return None
    best = np.where(is_accepted, error_counts - 0.01 * match_counts, np.inf).argmin()
    # At an occluder or a missed detection, as many boxes appear as disappear. At the end of a row they do not.
    imbalances, excess_errors = abs(appearance_counts - disappearance_counts), error_counts - error_counts[best]
    is_systematic = (imbalances >= imbalances[best] + 2) | (excess_errors >= 2 + MAX_ERROR_RATE * match_counts)
    is_unrefuted = (match_counts >= 1) & ~(is_systematic & (excess_errors >= error_counts[best] + 2))
    is_unrefuted &= error_counts <= 2 * match_counts
    speeds = np.hypot(*velocities.T)
    slowest = velocities[np.where(is_unrefuted, speeds, np.inf).argmin()]
    is_same = np.hypot(*(velocities - slowest).T) <= MIN_FAST_STEP * size_speed
    if not (is_same & is_accepted).any():
        return None
    velocity = velocities[is_same & is_accepted].mean(0)
    cosines = velocities @ velocity / (speeds * math.hypot(*velocity) + 1e-9)
    is_rival = is_unrefuted & (match_counts >= match_counts[best] / 2) & ~is_same & (abs(cosines) > 0.9)
    if (is_rival & (cosines < 0) & (speeds < AMBIGUOUS_SPEED_RATIO * math.hypot(*velocity))).any():
        return Flow(velocity, Certainty.AMBIGUOUS)
    return Flow(velocity, Certainty.ASSUMED if is_rival.any() else Certainty.VERIFIED)


def are_in_lane(points: np.ndarray, box: np.ndarray, velocities: np.ndarray) -> np.ndarray:
    """Return, for each of `velocities` (rows), which `points` lie in the lane that `box` sweeps."""
    angles = np.arctan2(velocities[:, 1], velocities[:, 0])
    normals = np.array([np.sin(angles), -np.cos(angles)]).T
    return abs(normals @ (points - centres(box)).T) <= LANE_HALF_WIDTH * (abs(normals) @ sizes(box))[:, None]


def _select_lanes(snapshot: Snapshot, box: Sequence[float], velocities: np.ndarray) -> Lanes:
    points, box_array = snapshot.centers, np.array(box)
    nearest = np.hypot(*(points - centres(box_array)).T).argsort()[:MAX_LANE_BOXES]
    hypotheses, columns = are_in_lane(points.take(nearest, 0), box_array, velocities).nonzero()
    return Lanes(snapshot.seconds, velocities, hypotheses, snapshot.boxes.take(nearest[columns], 0))


def _count_matches(lanes: Lanes, target: Snapshot) -> np.ndarray:
    """Return, for each velocity (columns), the numbers of its lane's boxes that `target` matches and contradicts."""
    boxes, shifts = lanes.boxes, lanes.velocities.take(lanes.hypotheses, 0) * (target.seconds - lanes.seconds)
    is_matched = match_shifted(boxes, shifts, target) >= 0
    gaps = np.minimum(boxes[:, :2] + shifts - target.view[:2], target.view[2:] - (boxes[:, 2:] + shifts))
    is_inside = gaps > BORDER_MARGIN * sizes(boxes)
    weights = (is_matched, is_inside[:, 0] & is_inside[:, 1] & ~is_matched)
    return np.array([np.bincount(lanes.hypotheses, weight, len(lanes.velocities)) for weight in weights])
