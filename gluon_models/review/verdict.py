"""A run's result in plain words: how good it is, where it is weak, and what would help most."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gluon_models.data.detection.reading import BoxSample
from gluon_models.review.commands import RunCommands
from gluon_models.review.operating_point import Outcomes, f1
from gluon_models.review.shares import percent
from gluon_models.review.trial import Trial
from gluon_models.runs.spec import MAX_INPUT_SIDE, ModelSpec
from gluon_models.utils.geometry import areas

GRADES = {0.97: "Very good", 0.9: "Good", 0.7: "Fair", 0: "Poor"}  # By the least F1 or accuracy.
WORTH_SAYING = 0.02  # A shortfall in F1 or accuracy.
UNDERFIT_SCORE = 0.95  # Above this on its training images, a model lacks neither steps nor correct labels.
AMPLE_OBJECT_COUNT = 100  # Training objects of one class.
WEAKEST_NAMED, FEWEST_FOR_A_SIGN, FEW_PICTURES = 3, 3, 100
SMALL = 16  # Of an object, in input pixels.


class Training(NamedTuple):
    """What is known of how the model came about."""

    samples: Sequence[Any]  # Some of its training images.
    class_counts: Mapping[str, int]
    length: float  # As a share of the default.
    epoch_count: float
    commands: RunCommands


class Advice(NamedTuple):
    gain: float  # The part of the F1 or the accuracy that is at stake.
    text: str
    commands: tuple[str, ...] = ()


def verdict(trial: Trial, training: Training) -> tuple[list[str], list[Advice]]:
    """Return the findings as paragraphs, and up to three pieces of advice, the most useful first."""
    if trial.outcomes:
        findings = [_how_good(trial, trial.outcomes), _weakest(trial.outcomes)]
        advice = list(_advice_for_detector(trial, trial.outcomes, training))
    else:
        findings, advice = _for_other_tasks(trial, training)
    ranked = [item for item in sorted(advice, reverse=True) if item.gain >= WORTH_SAYING]
    if len(trial.samples) < FEW_PICTURES:
        text = f"Score the model on new images in test/, as {len(trial.samples)} give only a rough figure."
        ranked.append(Advice(0, text, (training.commands.format_eval(),)))
    leads = ("What would help most", "Next", "Then")
    steps = [item._replace(text=f"{lead}: {item.text}") for lead, item in zip(leads, ranked, strict=False)]
    return list(filter(None, findings)), steps


def _grade(score: float) -> str:
    return next(word for least, word in GRADES.items() if score >= least)


def _how_good(trial: Trial, outcomes: Outcomes) -> str:
    point, (hits, detections, objects) = trial.figures["operating_point"], outcomes.counts.sum(0)
    where = f"{len(trial.samples)} validation pictures"
    if not objects:
        return f"Unknown: the {where} have no object to find. Add some that have."
    score = f1(outcomes.counts)
    if "escapes" in point:  # An inspection is only as good as what it lets through.
        score = min(score, 1 - (point["escapes"]["share"] or 0))
    text = f"{_grade(score)}. At its threshold of {outcomes.threshold:g}, the model finds {percent(hits / objects)} "
    text += f"of the {objects} objects in {where}"
    text += f", and {percent(hits / detections)} of what it reports is right. " if detections else ". "
    text += "The count is exactly right in {count} of {of} pictures.".format(**point["right_count"])
    if "escapes" in point:
        text += " {count} of {of} pictures with an object escape".format(**point["escapes"])
        rejects = point["false_rejects"]
        text += ", and {count} of {of} without one are rejected.".format(**rejects) if rejects["of"] else "."
    return text


def weakest_first(outcomes: Outcomes) -> list[str]:
    """Rank the classes by F1, drawn towards the whole's where a class has too few objects to tell."""
    overall = f1(outcomes.counts)

    def steadied(name: str) -> float:
        hits, detections, objects = outcomes.by_class[name].sum(0)
        return (hits * 2 + overall * 4) / (detections + objects + 4)

    return sorted(outcomes.by_class, key=steadied)


def _weak_classes(outcomes: Outcomes) -> list[str]:
    bar = f1(outcomes.counts) - WORTH_SAYING
    return [name for name in weakest_first(outcomes) if f1(outcomes.by_class[name]) < bar][:WEAKEST_NAMED]


def _weakest(outcomes: Outcomes) -> str:
    def described(name: str) -> str:
        hits, detections, objects = outcomes.by_class[name].sum(0)
        return f"'{name}' ({hits} of {objects} found, {detections - hits} reported wrongly)"

    if names := _weak_classes(outcomes):
        return f"Weakest: {', '.join(map(described, names))}."
    return "No class is clearly weaker than the rest." if len(outcomes.by_class) > 1 else ""


def _advice_for_detector(trial: Trial, outcomes: Outcomes, training: Training) -> Iterator[Advice]:
    training_outcomes = Outcomes.of(trial.model, training.samples)
    score, fit = f1(outcomes.counts), f1(training_outcomes.counts)
    larger = _larger_input(trial.model.spec, trial.samples, outcomes, training.commands)
    yield larger
    underfit = _fit_better(fit, score, "an F1", training)
    yield underfit._replace(gain=underfit.gain - larger.gain)
    if escape_share := trial.figures["operating_point"].get("escapes", {}).get("share"):
        text = "Lower the threshold, so that fewer bad parts escape. This finds the one for 1%, and shows its cost."
        # A threshold only trades one error for the other, so any advice that removes errors ranks higher.
        yield Advice(min(escape_share, WORTH_SAYING), text, (training.commands.format_eval("--max-escapes", "0.01"),))

    counts = training.class_counts
    usual = np.mean(list(counts.values())) if counts else 0
    weak = _weak_classes(outcomes)
    # A class with many objects that fails on its training images too lacks steps, not images.
    underfit_classes = {
        name
        for name, class_counts in training_outcomes.by_class.items()
        if f1(class_counts) < UNDERFIT_SCORE and counts.get(name, 0) >= AMPLE_OBJECT_COUNT
    }
    scarce = [name for name in weak if counts.get(name, 0) < usual and name not in underfit_classes]
    shortfall = sum(score - f1(outcomes.by_class[name]) for name in scarce) / max(len(outcomes.by_class), 1)
    if shortfall > fit - score and scarce:
        listed = ", ".join(f"'{name}' ({counts.get(name, 0)})" for name in scarce)
        text = f"Label more pictures of the weak classes with few training objects: {listed}. Then train again."
        yield Advice(shortfall, text, (training.commands.format_train(),))
    else:
        subject = ", above all of " + ", ".join(f"'{name}'" for name in weak) if weak else ""
        yield _more_pictures(fit, score, "F1", training, subject)


def _fit_better(fit: float, score: float, metric_name: str, training: Training) -> Advice:
    """`fit` and `score` are the metric on training and on validation images. Only errors on both are underfitting."""
    gain = 1 - max(fit, score) if fit < UNDERFIT_SCORE else 0
    evidence = f"Even on its own training pictures, the model has {metric_name} of only {fit:.2f}"
    commands = training.commands
    if training.length < 0.9:
        text = f"Train longer. {evidence}, and this run had {percent(training.length)} of the default steps."
        return Advice(gain, text, (commands.format_train(),))
    text = f"Look for wrong labels, then train twice as long. {evidence}."
    return Advice(
        gain, text, (commands.format_audit(), commands.format_train(epochs=math.ceil(2 * training.epoch_count)))
    )


def _more_pictures(fit: float, score: float, figure: str, training: Training, subject: str = "") -> Advice:
    evidence = f"The model's {figure} is {fit:.2f} on pictures that it was trained on, but {score:.2f} on new ones."
    text = f"Label more pictures{subject}. {evidence} Then train again."
    return Advice(fit - score, text, (training.commands.format_train(),))


def _larger_input(spec: ModelSpec, samples: Sequence[BoxSample], outcomes: Outcomes, commands: RunCommands) -> Advice:
    """What is at stake is the misses of small objects, beyond the rate at which larger ones are missed."""
    objects, misses = Counter[bool](), Counter[bool]()
    for sample, pairs in zip(samples, outcomes.pairs, strict=True):
        x0, y0, x1, y1 = (0, 0, spec.tile, spec.tile) if spec.tile else spec.window(sample.size)
        scale = min(np.divide(spec.input_size, (x1 - x0, y1 - y0)))
        for kind, box in ((pair.kind, pair.truth.box) for pair in pairs if pair.truth):
            is_small = bool(np.sqrt(areas(np.array(box))) * scale < SMALL)
            objects[is_small] += 1
            misses[is_small] += kind != "right"
    usual = misses[False] / max(objects[False], 1)
    excess = misses[True] - usual * objects[True]
    side = max(spec.input_size)
    larger_side = min(64 * math.ceil(1.5 * side / 64), MAX_INPUT_SIDE)
    others = f", against {percent(usual)} of the larger ones" if objects[False] else ""
    return Advice(
        excess / outcomes.counts[:, 1:].sum() if excess >= FEWEST_FOR_A_SIGN and larger_side > side else 0,
        f"Train with a larger input. The model misses {misses[True]} of the {objects[True]} objects that "
        f"are under {SMALL} pixels at its input{others}.",
        (commands.format_train(size=larger_side, tile=spec.tile),),
    )


def _for_other_tasks(trial: Trial, training: Training) -> tuple[list[str], list[Advice]]:
    figures = trial.figures
    listed = ", ".join(f"{name.replace('_', ' ')} {figures[name]:.3f}" for name in trial.task.headline)
    summary = f"On {len(trial.samples)} validation pictures, the model scores {listed}."
    if "accuracy" not in figures:
        return [summary], []
    score, fit = figures["accuracy"], trial.task.evaluate(trial.model, training.samples).summarise()["accuracy"]
    commonest = [f"{pair} ({count})" for pair, count in figures.get("confusions", {}).items()][:WEAKEST_NAMED]
    findings = [f"{_grade(score)}. {summary}", f"Its commonest mistakes: {', '.join(commonest)}." if commonest else ""]
    return findings, [
        _fit_better(fit, score, "an accuracy", training),
        _more_pictures(fit, score, "accuracy", training),
    ]
