"""Scoring the disagreements between a detector and a set's boxes."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np

from gluon_models.core.matching import HIT_IOU, Kind, Pair, Truth, pair_up
from gluon_models.data.detection.reading import BoxSample, boxes_of
from gluon_models.results import Detection, Detections
from gluon_models.review.audit.consensus import BORROWED_LABELS
from gluon_models.review.audit.odds import LabelOdds
from gluon_models.review.audit.suspects import Suspect
from gluon_models.review.audit.views import View
from gluon_models.runs.spec import ModelSpec
from gluon_models.tasks.detection.framing import input_scale
from gluon_models.tasks.detection.suppression import one_class_a_box
from gluon_models.utils.geometry import SAME_BOX, areas, intersections, iou

SEEN, CLEARLY_SEEN = 0.25, 0.7  # The score from which the model has found something, and a right label's usual one.
SAME_OBJECT = 0.25  # Boxes with a lower IoU are two objects', and not one that is drawn badly.
OFF, SNUG = 0.45, 0.7  # The IoU up to which a box is surely loose, and from which it surely isn't.
SILENCE = 0.9  # The most that a spurious label scores: seeing nothing proves less than seeing something else.
AGAIN = 0.9  # A factor for each of up to three better suspects of one sort in a picture: look-alikes come in groups.
log = logging.getLogger(__name__)


def box_suspects(found: Mapping[BoxSample, Detections], spec: ModelSpec) -> Iterator[Suspect]:
    """`found` holds the faint detections too, as those speak for a label."""
    pairs = {sample: list(_pairs(sample, objects, spec)) for sample, objects in found.items()}
    skill, odds = _Skill(pairs, spec), LabelOdds(pairs, len(spec.classes))
    if skill.overall < 0.5:
        share = f"{skill.overall:.0%}"
        log.warning("The model finds only %s of the labels, so most suspects will be its own mistakes.", share)
    for sample, its_pairs in pairs.items():
        suspects = [_judge(pair, sample, found[sample], skill, odds) for pair in its_pairs]
        earlier = Counter[Hashable]()
        for suspect in sorted(suspects, key=lambda suspect: -suspect.score):
            sort = suspect.kind, suspect.label, suspect.suggested
            yield suspect._replace(score=suspect.score * AGAIN ** min(earlier[sort], 3))
            earlier[sort] += 1


def _pairs(sample: BoxSample, found: Detections, spec: ModelSpec) -> Iterator[Pair]:
    window = np.array(spec.window(sample.size))
    for pair in pair_up(one_class_a_box(found[found.scores >= SEEN], spec.shared_boxes), sample.objects):
        if pair.truth and not View().shows(np.array([pair.truth.box]), window).item():
            continue
        if pair.kind == "loose" and pair.overlap < SAME_OBJECT:
            yield from (Pair("false_alarm", pair.found, None), Pair("missed", None, pair.truth))
        else:
            yield pair


class _Skill:
    """How the model does on a label's like. If it misses most tiny faces, missing one more says nothing."""

    def __init__(self, pairs: Mapping[BoxSample, Sequence[Pair]], spec: ModelSpec) -> None:
        self._spec, self._outcomes = spec, defaultdict[Hashable, Counter[Kind]](Counter)
        for sample, its_pairs in pairs.items():
            for pair in its_pairs:
                for group in self._groups(sample, pair.truth) if pair.truth else []:
                    self._outcomes[group][pair.kind] += 1

    @property
    def overall(self) -> float:
        return self._outcomes[()]["right"] / max(self._outcomes[()].total(), 1)

    def at_finding(self, sample: BoxSample, truth: Truth, kind: Kind) -> float:
        return self._share(("right", "wrong_class"), self._groups(sample, truth), kind)

    def at_naming(self, sample: BoxSample, truth: Truth, kind: Kind) -> float:
        """Size is left out, or the few huge platelets, which are all misnamed, would excuse each other."""
        return self._share(("right",), self._groups(sample, truth)[:-1], kind)

    def _groups(self, sample: BoxSample, truth: Truth) -> list[Hashable]:
        """Return ever narrower ones: all labels, those of its class, and those of its size as well."""
        area = areas(np.array(truth.box)) * input_scale(sample, self._spec) ** 2
        return [(), (truth.name,), (truth.name, round(math.log2(area + 1)))]

    def _share(self, good: Sequence[Kind], groups: Sequence[Hashable], own: Kind) -> float:
        """Return the share of `good` outcomes among the other labels. A small group leans on the wider one."""
        share = 1.0
        for group in groups:
            outcomes = self._outcomes[group]
            successes = sum(outcomes[kind] for kind in good) - (own in good)
            share = (successes + BORROWED_LABELS * share) / (outcomes.total() - 1 + BORROWED_LABELS)
        return share


def _judge(pair: Pair, sample: BoxSample, found: Detections, skill: _Skill, odds: LabelOdds) -> Suspect:
    kind, seen, truth, overlap = pair
    if truth is None:
        assert seen is not None
        box = tuple(seen.box.tolist())
        score = _sureness(seen) * odds.chance(sample, seen) ** 2 * (1 - _covered(seen, sample) ** 2)
        return Suspect(sample.image, "missing", box, None, seen.label, score, box)
    if seen is None:
        support = 0 if _is_labelled_twice(truth, sample) else _support(truth, found, SAME_OBJECT)
        score = SILENCE * (max(0, 1 - support / SEEN) * skill.at_finding(sample, truth, kind)) ** 2
        return Suspect(sample.image, "spurious", truth.box, truth.name, None, score)
    box = tuple(seen.box.tolist())
    if kind == "wrong_class":
        lead = 1 - _support(truth, found, HIT_IOU) / max(seen.score, CLEARLY_SEEN)
        # The high root lets off only a class that the model hardly ever names.
        score = _sureness(seen) * lead * skill.at_naming(sample, truth, kind) ** 0.1
        return Suspect(sample.image, "wrong_class", truth.box, truth.name, seen.label, score, box)
    score = _sureness(seen) * float(np.interp(overlap, (OFF, SNUG), (1, 0))) * skill.at_finding(sample, truth, kind)
    return Suspect(sample.image, "loose", truth.box, truth.name, seen.label, score, box)


def _sureness(seen: Detection) -> float:
    return math.sqrt(min(seen.score, 1))


def _covered(seen: Detection, sample: BoxSample) -> float:
    """Return how far this is a second box on a labelled object, or on a part of one."""
    box, labelled = seen.box[None], boxes_of(sample.objects)
    is_own = [item.name == seen.label for item in sample.objects]
    return float(np.where(is_own, intersections(box, labelled) / areas(box), iou(box, labelled)).max(initial=0))


def _support(truth: Truth, found: Detections, least_iou: float) -> float:
    """Return the best score that the label's own class has in its place."""
    is_there = iou(np.array([truth.box]), found.boxes)[0] >= least_iou
    return float(found.scores[is_there & np.isin(found.labels, truth.name)].max(initial=0))


def _is_labelled_twice(truth: Truth, sample: BoxSample) -> bool:
    alike = boxes_of(item for item in sample.objects if item.name == truth.name)
    return np.count_nonzero(iou(np.array([truth.box]), alike) > SAME_BOX) > 1
