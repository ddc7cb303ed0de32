"""A limit on escapes: the threshold that keeps it, and whether test pictures prove that."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gluon_models.core.metrics import DetectionEvaluator
from gluon_models.data.provenance import Provenance
from gluon_models.data.signatures import identify_parts
from gluon_models.review.operating_point import Outcomes
from gluon_models.review.shares import Share, percent
from gluon_models.review.statistics import failures_allowed, pictures_needed, share_of, upper_bound
from gluon_models.review.trial import Trial
from gluon_models.tasks.detection.scoring import SCORING_THRESHOLD
from gluon_models.utils.errors import UserError

LEAST_LIMIT = 1e-6


class Evidence(NamedTuple):
    """The test images with an object, reduced to independent parts."""

    escaped: np.ndarray  # For each part that is new to the model, whether it escaped in any of its images.
    repeated_image_count: int  # Further images of those parts.
    seen_image_count: int  # Images of parts that trained the model, or chose its weights or its threshold.
    is_provenance_complete: bool


def collect_evidence(trial: Trial, seen: Provenance) -> Evidence:
    """Group the test images of `trial` by part, and drop the parts that occur in `seen`."""
    assert trial.outcomes
    rows = [row for row in np.flatnonzero(trial.outcomes.is_bad) if trial.samples[row].split == "test"]
    samples, seen_digests = [trial.samples[row] for row in rows], seen.trained | seen.held_out
    part_indices, is_seen = identify_parts(samples, seen.signatures)
    is_seen |= np.isin(part_indices, part_indices[[sample.digest in seen_digests for sample in samples]])
    new_parts = np.unique(part_indices[~is_seen])
    escaped = np.isin(new_parts, part_indices[~trial.outcomes.is_caught[rows]])
    return Evidence(escaped, int((~is_seen).sum()) - len(new_parts), int(is_seen.sum()), seen.is_complete)


def check_limit(limit: float) -> None:
    if not (isinstance(limit, Real) and LEAST_LIMIT <= limit < 1):
        raise UserError(
            f"--max-escapes is a share from {LEAST_LIMIT:f} to below 1, such as 0.01 for 1%, but is {limit!r}. "
            "No number of pictures can prove that nothing escapes."
        )


def threshold_for(limit: float, validation: DetectionEvaluator) -> float:
    """Return a threshold at which `validation` proves the limit or, if it is too small for that, has no escape.

    One that let just `limit` of these pictures through would break the limit on new ones half of the time.
    """
    outcomes = Outcomes(validation, 1.0)
    bad, good = np.sort(outcomes.catch_scores[outcomes.is_bad]), outcomes.best_scores[outcomes.is_good]
    highest = bad[max(failures_allowed(len(bad), limit), 0)]
    # Going halfway down to the next good picture leaves a margin, and rejects no more of them.
    lowest = good[good < highest].max(initial=0) if len(good) else highest
    return max(math.floor((highest + lowest) / 2 * 1e4) / 1e4, SCORING_THRESHOLD)


def claim(limit: float, validation: Outcomes, evidence: Evidence, false_rejects: Share) -> dict[str, Any]:
    """Return whether `evidence` proves that at most `limit` of the bad parts escape."""
    escapes = share_of(evidence.escaped)
    count, total = escapes["count"], escapes["of"]
    bound = upper_bound(count, total) if evidence.is_provenance_complete else 1.0
    is_refuted = escapes["interval"][0] > limit
    more = max(pictures_needed(count, limit) - total, 0) if evidence.is_provenance_complete and not is_refuted else None
    chosen_by = validation.summarise(with_escapes=True)

    result = f"{count} of {total} independent bad test parts escaped"
    statement = f"at most {percent(limit)} escape"
    if is_refuted:
        verdict = f"It is false that {statement}: {result}. More test pictures won't help."
    elif not evidence.is_provenance_complete:
        verdict = (
            f"Not proven that {statement}: {result}, but the model has no complete record of its training images, so "
            "it may have been trained on them. Train it again, or pass trained_on= to gm.save. A run directory from "
            "an earlier version needs its training and validation images in the scored dataset."
        )
    elif not total:
        verdict = (
            f"Not proven that {statement}: no test picture with an object was scored that is new to the model and its "
            f"threshold. It takes {more} different bad parts in a folder test/, with no escape."
        )
    elif more:
        verdict = (
            f"Not proven that {statement}: {result}, which proves at most {percent(bound)} with 95% confidence. "
            f"It takes {more} more of them, with no further escape."
        )
    else:
        verdict = f"Proven with 95% confidence that {statement}: {result}, which proves at most {percent(bound)}."
    remarks = [] if more == 0 else list(_obstacles(limit, chosen_by["escapes"]))
    return {
        "max_escapes": limit,
        "proven": more == 0,
        "upper_bound": bound,
        "more_pictures": more,
        "independent_parts": total,
        "repeated_images": evidence.repeated_image_count,
        "seen_images": evidence.seen_image_count,
        "validation": {name: chosen_by[name] for name in ("escapes", "false_rejects")},
        "verdict": " ".join([verdict, *_describe_exclusions(evidence), _price(false_rejects), *remarks]),
    }


def _describe_exclusions(evidence: Evidence) -> Iterator[str]:
    if evidence.repeated_image_count:
        yield f"{evidence.repeated_image_count} test images repeat the part of another, and add no evidence."
    if evidence.seen_image_count:
        yield f"{evidence.seen_image_count} test images match a training or validation image, and are not counted."


def _price(false_rejects: Share) -> str:
    if not false_rejects["of"]:
        return "No picture without an object was scored: add some, to see how many good parts this threshold rejects."
    return "This threshold rejects {count} of {of} pictures without an object.".format(**false_rejects)


def _obstacles(limit: float, validation: Share) -> Iterator[str]:
    """Say what held the choice of the threshold back."""
    escapes, total = validation["count"], validation["of"]
    allowed = failures_allowed(total, limit)
    if escapes > max(allowed, 0):
        yield (
            f"Even at the threshold {SCORING_THRESHOLD}, {escapes} of {total} validation pictures escape. "
            "Train for longer, or on more pictures like those."
        )
    elif allowed < 0:
        yield (
            f"The threshold catches all {total} validation pictures with an object, but it takes "
            f"{pictures_needed(0, limit)} to choose one safely."
        )
