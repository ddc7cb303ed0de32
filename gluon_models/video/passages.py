"""Following plates and container numbers, which their texts tell apart better than their boxes do."""

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np
from rapidfuzz.distance import Levenshtein

from gluon_models.results import Containers, Detections, Plates, Reading
from gluon_models.utils.geometry import areas, centres, intersections, iou, sizes
from gluon_models.video.tracker import Track, Tracker, time_step

VOTERS = 15  # Only the best readings vote, so that a long, dim approach can't outweigh a clear view.
OTHER_TEXT = 1.8  # Differing characters, times the chance of the less likely text: from here on they are two objects.
# A similar text at the same position is either a misreading or the next vehicle, so a vote over time decides.
MAX_SIMILAR_DISTANCE = 3
SHORT_GAP_SECONDS, LONG_GAP_SECONDS = 0.5, 3.0
CLEAR_SPLIT_SECONDS, SPLIT_SECONDS, DOUBTFUL_SPLIT_SECONDS, MAX_AGREEMENT_SECONDS = 0.35, 0.49, 1.5, 1.0
# The minimum confidence to split a passage: by one character, by several, and by any number after a long gap.
ONE_CHARACTER_CONFIDENCE, SEVERAL_CHARACTERS_CONFIDENCE, LONG_GAP_CONFIDENCE = 0.9, 0.7, 0.5
SAME_PLACE = 0.6  # An IoU.
# Seconds of watching for which an object that is out of sight is remembered. One that stood is only hidden.
MOVING_MEMORY, STANDING_MEMORY, STANDING = 3.0, 20.0, 0.8
LONGEST_STEP = 1.0  # While a camera is away, nothing is seen to leave.
Readings = TypeVar("Readings", Plates, Containers)


class Verdict(NamedTuple):
    text: str
    chance: float


def weight(reading: Reading) -> float:
    """Return a reading's odds, within reason."""
    return (reading.chance + 0.01) / (1.02 - reading.chance)


def _char_chances(reading: Reading) -> list[float]:
    """Return chances whose product is the reading's, shared out as its characters' scores are, if it has any."""
    doubts = np.ones(len(reading.text)) if reading.char_scores is None else 1e-6 - np.log(reading.char_scores + 1e-9)
    return (reading.chance ** (doubts / doubts.sum())).tolist()


def vote(readings: list[Reading]) -> Verdict:
    """Choose the length, and then each character. Frames err alike, so agreement is no surer than its readings."""
    by_length = defaultdict(list)
    for reading in readings:
        by_length[len(reading.text)].append(reading)
    voters = max(by_length.values(), key=lambda group: sum(map(weight, group)))
    total = sum(map(weight, voters))
    places: list[dict[str, float]] = [defaultdict(float) for _ in voters[0].text]
    for reading in voters:
        share = weight(reading) / total
        for support, character, chance in zip(places, reading.text, _char_chances(reading), strict=True):
            support[character] += share * chance
    text = "".join(max(support, key=support.__getitem__) for support in places)
    length_chance = total / sum(map(weight, readings))
    return Verdict(text, length_chance * math.prod(max(support.values()) for support in places))


def _add_voter(readings: list[Reading], reading: Reading) -> list[Reading]:
    """Return the best VOTERS of `readings` and `reading`; `readings` itself if `reading` is not among them."""
    if len(readings) == VOTERS and reading.chance <= readings[-1].chance:
        return readings
    return sorted([*readings, reading], key=lambda voter: -voter.chance)[:VOTERS]


@dataclass
class _SplitCandidate:
    """The readings since a gap or a contradicting reading, and the passage's state before them."""

    previous_readings: list[Reading]
    previous_verdict: Verdict
    previous_texts: set[str]
    gap_seconds: float
    start_time: float
    readings: list[Reading] = field(default_factory=list)
    verdict: Verdict = Verdict("", 0.0)  # noqa: RUF009
    duration: float = 0.0  # The sum of the frame intervals of `readings`.

    def add_reading(self, reading: Reading, frame_interval: float) -> None:
        self.readings = _add_voter(self.readings, reading)
        self.verdict = vote(self.readings)
        self.duration += frame_interval

    @property
    def distance(self) -> int:
        return Levenshtein.distance(self.verdict.text, self.previous_verdict.text)

    @property
    def is_confirmed(self) -> bool:
        """Whether these readings are of another object. One frame is no proof: a half-hidden T reads as a 1."""
        distance, confidence = self.distance, min(self.verdict.chance, self.previous_verdict.chance)
        if distance * confidence >= OTHER_TEXT:
            return self.duration >= CLEAR_SPLIT_SECONDS
        is_known_misreading = distance == 1 and self.verdict.text in self.previous_texts
        if distance == 0 or is_known_misreading or self.duration < SPLIT_SECONDS:
            return False
        if self.gap_seconds > LONG_GAP_SECONDS and self.duration >= DOUBTFUL_SPLIT_SECONDS:
            return self.verdict.chance >= LONG_GAP_CONFIDENCE
        return confidence >= (ONE_CHARACTER_CONFIDENCE if distance == 1 else SEVERAL_CHARACTERS_CONFIDENCE)


@dataclass(eq=False)
class Passage(Track):
    readings: list[Reading] = field(default_factory=list)  # Best first.
    verdict: Verdict = Verdict("", 0.0)  # noqa: RUF009
    standing: float = 0.0  # For how many seconds it had kept its place when last seen.
    missing: float = 0.0  # Seconds of watching since then.
    _place: np.ndarray | None = None
    _standing_box: np.ndarray | None = None  # Where it last stood for STANDING seconds.
    _track: Track | None = None
    _texts: deque[str] = field(default_factory=lambda: deque(maxlen=100))
    _candidate: _SplitCandidate | None = None

    def add(self, reading: Reading, track: Track | None, seconds: float) -> None:
        if self._place is not None and iou(self._place[None], reading.box[None]).item() >= SAME_PLACE:
            self.standing += seconds - self.seen
        else:
            self._place, self.standing = reading.box, 0.0
        if self.standing >= STANDING:
            self._standing_box = self._place
        self.box, self.seen, self.missing, self._track = reading.box, seconds, 0.0, track
        if reading.text not in self._texts:
            self._texts.append(reading.text)
        if (readings := _add_voter(self.readings, reading)) is not self.readings:
            self.readings, self.verdict = readings, vote(readings)

    def try_split(self, reading: Reading, seconds: float, frame_interval: float) -> _SplitCandidate | None:
        """Call before `add`. If the recent readings prove to be of another object, remove and return them."""
        candidate, has_gap = self._candidate, self.missing > SHORT_GAP_SECONDS
        if candidate and candidate.distance == 0 and (has_gap or candidate.duration >= MAX_AGREEMENT_SECONDS):
            candidate = None
        if candidate is None and (has_gap or self._is_contradicted_by(reading)):
            candidate = _SplitCandidate(self.readings, self.verdict, set(self._texts), self.missing, seconds)
        self._candidate = candidate
        if candidate is None:
            return None
        candidate.gap_seconds = max(candidate.gap_seconds, self.missing)
        candidate.add_reading(reading, frame_interval)
        if not candidate.is_confirmed:
            return None
        self.readings, self.verdict, self._candidate = candidate.previous_readings, candidate.previous_verdict, None
        return candidate

    def _is_contradicted_by(self, reading: Reading) -> bool:
        distance = Levenshtein.distance(reading.text, self.verdict.text)
        return distance * min(reading.chance, self.verdict.chance) >= OTHER_TEXT

    @property
    def is_forgotten(self) -> bool:
        if self.missing <= MOVING_MEMORY:
            return False
        if self._standing_box is None or self.missing > STANDING_MEMORY:
            return True
        # An occluder shrinks the box before it hides the plate, so containment is tested instead of the IoU.
        return bool(intersections(self._standing_box[None], self.box[None]).item() < SAME_PLACE * areas(self.box))

    def claim(self, reading: Reading, track: Track | None) -> float:
        """Return how well `reading` fits this passage, or 0 if it is of another object."""
        differences = Levenshtein.distance(reading.text, self.verdict.text)
        # A plate that passes behind a post is unreadable for more than its own width.
        max_distance = sizes(self.box).max() * (2 if self.missing > SHORT_GAP_SECONDS else 1)
        is_near = math.dist(centres(reading.box), centres(self.box)) <= max_distance
        is_alike = differences == 0 or (is_near and differences <= MAX_SIMILAR_DISTANCE)
        if not is_alike and self._is_contradicted_by(reading):
            return 0
        is_on_its_track = bool(track) and track is self._track
        return (1 + is_on_its_track) / (1 + differences) ** 2 if is_on_its_track or is_alike else 0


class Passages:
    """Gives each plate or number of one video the id of its passage, and keeps each passage's vote."""

    def __init__(self, threshold: float = 0.0) -> None:
        self.least_score = threshold
        self.current: list[Passage] = []  # Those that are in view, or remembered.
        self._tracker = Tracker(threshold=0)
        self._ids = itertools.count(1)
        self._time: float | None = None

    @property
    def tracks(self) -> list[Track]:
        """The current passages, but for those of a single frame."""
        return [passage for passage in self.current if len(passage.readings) > 1]

    def update(self, found: Readings, seconds: float) -> Readings:
        """Take the next frame's readings and its time, and return them with their ids."""
        passages = self.assign(found, seconds)
        pairs = zip(found, passages, strict=True)
        return type(found)(replace(reading, id=passage.id) for reading, passage in pairs)

    def assign(self, found: Readings, seconds: float) -> list[Passage]:
        """Return each reading's passage."""
        step, self._time = min(time_step(self._time, seconds), LONGEST_STEP), seconds
        self.current = [passage for passage in self.current if not passage.is_forgotten]
        for passage in self.current:
            passage.missing += step
        boxes, count = np.array([reading.box for reading in found]), len(found)
        tracks = self._tracker.assign(Detections(boxes, np.ones(count), np.zeros(count), ("",)), seconds)
        known = self._match(found, tracks)
        passages = []
        for index, reading in enumerate(found):
            passage = known.get(index) or self._begin(reading, seconds)
            if candidate := passage.try_split(reading, seconds, step):
                passage = self._begin(reading, seconds)
                passage.born = candidate.start_time
                passage.readings = [voter for voter in candidate.readings if voter is not reading]
            passage.add(reading, tracks[index], seconds)
            passages.append(passage)
        return passages

    def _match(self, found: Readings, tracks: Sequence[Track | None]) -> dict[int, Passage]:
        """Give each passage to one reading at most, the best claims first."""
        claims = [
            (passage.claim(reading, tracks[index]), index, passage)
            for index, reading in enumerate(found)
            for passage in self.current
        ]
        known: dict[int, Passage] = {}
        for claim, index, passage in sorted(claims, key=lambda entry: -entry[0]):
            if claim and index not in known and passage not in known.values():
                known[index] = passage
        return known

    def _begin(self, reading: Reading, seconds: float) -> Passage:
        self.current.append(Passage(reading.label, reading.box, seconds, reading.box, seconds, next(self._ids)))
        return self.current[-1]
