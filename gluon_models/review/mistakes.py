"""The report's pictures of what went wrong."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gluon_models.core.matching import HIT_IOU, Pair, Truth, match
from gluon_models.review import page
from gluon_models.review.closeups import LEGEND, close_up
from gluon_models.review.operating_point import Outcomes
from gluon_models.review.trial import Trial
from gluon_models.tasks.evaluator import RanksImages
from gluon_models.utils.draw import contact_sheet
from gluon_models.utils.geometry import iou

SHOWN_OF_A_KIND, WORST_SHOWN = 10, 8
_TITLES = {"missed": "Missed", "false_alarm": "False alarms", "wrong_class": "Wrong class", "loose": "Misplaced"}


class _Mistake(NamedTuple):
    picture: int
    pair: Pair


def show_mistakes(trial: Trial, root: Path) -> str:
    """Files are named by their paths below `root`."""
    names = [os.path.relpath(sample.image.resolve(), root.resolve()) for sample in trial.samples]
    if trial.outcomes:
        return _close_ups(trial, trial.outcomes, names)
    return _worst_pictures(trial, names) if isinstance(trial.evaluator, RanksImages) else ""


def _close_ups(trial: Trial, outcomes: Outcomes, names: Sequence[str]) -> str:
    by_kind: dict[str, list[_Mistake]] = defaultdict(list)
    for picture, pairs in enumerate(outcomes.pairs):
        for pair in pairs:
            by_kind[pair.kind].append(_Mistake(picture, pair))
    html = ""
    for kind, title in _TITLES.items():
        if mistakes := by_kind[kind]:
            shown = _most_telling(mistakes, outcomes)
            html += page.heading(
                f"{title}: {len(mistakes)}" + f", of which {len(shown)} are shown" * (len(shown) < len(mistakes))
            )
            html += page.gallery(_close_up(trial, mistake, names[mistake.picture]) for mistake in shown)
    return page.paragraph(LEGEND if html else "The model made no mistake on these pictures.") + html


def _most_telling(mistakes: Sequence[_Mistake], outcomes: Outcomes) -> list[_Mistake]:
    """Those that decide a picture come first, then the surest. Classes and pictures take turns."""
    decides = (outcomes.is_good & outcomes.is_rejected) | (outcomes.is_bad & ~outcomes.is_caught)
    turns, ranks = Counter[str | int](), []
    ordered = sorted(mistakes, key=lambda mistake: -mistake.pair.found.score if mistake.pair.found else 0)
    for picture, (_, found, truth, _) in ordered:
        name = truth.name if truth else found.label if found else ""
        ranks.append((not decides[picture], turns[name] + turns[picture]))
        turns.update([name, picture])
    return [ordered[index] for index in sorted(range(len(ordered)), key=ranks.__getitem__)[:SHOWN_OF_A_KIND]]


def _close_up(trial: Trial, mistake: _Mistake, name: str) -> str:
    sample, (kind, found, truth, overlap) = trial.samples[mistake.picture], mistake.pair
    if found is None:
        assert truth
        text = f"{truth.name}, {_faint_score(trial, mistake.picture, truth)}"
    elif truth:
        text = f"{found.label} {found.score:.0%}, " + (
            f"IoU {overlap:.2f}" if kind == "loose" else f"labelled {truth.name}"
        )
    else:
        # Without the label that another box has taken, this one would look right.
        beneath = (item for item in sample.objects if iou(found.box[None], np.array([item.box])) >= HIT_IOU)
        truth = next(beneath, None)
        text = f"{found.label} {found.score:.0%}" + (f", a second box on this {truth.name}" if truth else "")
    view = close_up(sample.read(), truth.box if truth else None, found.box if found else None)
    return page.picture(view, text, name)


def _faint_score(trial: Trial, picture: int, truth: Truth) -> str:
    found = trial.evaluator.images[picture][0]
    scores = found.scores[(match(found, [truth]) >= 0) & (found.scores < trial.model.spec.threshold)]
    return f"scored only {scores[0]:.0%}" if len(scores) else "not found"


def _worst_pictures(trial: Trial, names: Sequence[str]) -> str:
    faults = np.array(trial.evaluator.faults(trial.model.spec.threshold))
    worst = [index for index in np.argsort(-faults, kind="stable")[:WORST_SHOWN] if faults[index] > 0]
    if not worst:
        return ""
    sheets = [_truth_over_result(trial, trial.samples[index]) for index in worst]
    pictures = (page.picture(sheet, "", names[index]) for sheet, index in zip(sheets, worst, strict=True))
    legend = page.paragraph("The worst pictures, each with its label above and the model's result below.")
    return legend + page.gallery(pictures, max(sheet.shape[1] for sheet in sheets))


def _truth_over_result(trial: Trial, sample: Any) -> np.ndarray:
    return contact_sheet([trial.task.draw_truth(sample), trial.task.draw_result(trial.model, sample)], columns=1)
