"""A finished run's scores, and its report: one HTML page that needs no other file."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gluon_models.data.dataset import Dataset
from gluon_models.inference.predictor import Predictor
from gluon_models.review import page, plots, provenance
from gluon_models.review.commands import RunCommands
from gluon_models.review.mistakes import show_mistakes
from gluon_models.review.shares import format_operating_metric, share_text
from gluon_models.review.trial import Trial, has_empty_pictures
from gluon_models.review.verdict import Training, verdict, weakest_first
from gluon_models.runs.record import RunRecord
from gluon_models.runs.spec import ModelSpec
from gluon_models.tasks.base import Task
from gluon_models.tasks.evaluator import Evaluator, HasConfusions

TRAINING_SAMPLE = 40  # Pictures that show how well the model fits what it was trained on.


def review_run(
    task: Task[Any],
    model: Predictor[Any],
    evaluator: Evaluator,
    dataset: Dataset[Any],
    record: RunRecord,
    history: Sequence[Mapping[str, float]],
    failure: str | None,
    run_directory: Path,
) -> tuple[dict[str, Any], str]:
    """Return the scores and the report. `evaluator` holds the model's results on the validation split."""
    trained, spec = dataset.split("train"), model.spec
    trial = Trial(task, model, dataset.split("val"), evaluator, has_empty_pictures(dataset.samples))
    flaws = [failure, dataset.validation_flaw()]
    scores = trial.scores(provenance.trained_on([record.images]), record.class_counts, flaws)
    length = max(row["step"] for row in history) / record.settings["default_steps"]
    epoch_count, commands = max(row.get("epoch", 0) for row in history), RunCommands(record, run_directory.resolve())
    training = Training(_spread(trained, len(trial.samples)), record.class_counts, length, epoch_count, commands)

    (first, *others), advice = verdict(trial, training)
    steps = (page.paragraph(item.text) + "".join(map(page.render_command, item.commands)) for item in advice)
    warnings = (page.paragraph(warning, is_warning=True) for warning in scores["warnings"])
    pictures = (page.picture(image, caption) for caption, image in task.pictures(trained, spec).items())
    speed = {"precision": spec.precision, "milliseconds for one image": _time(model, trial.samples[0].read())}
    sections = {
        "": "".join([page.lead(first), *map(page.paragraph, others), *steps, *warnings]),
        f"Scores on {len(trial.samples)} validation images": _scores(trial),
        "Mistakes": show_mistakes(trial, dataset.root),
        "Classes, the weakest first": _classes(trial, record.class_counts),
        "Confusions": _confusions(evaluator, spec.threshold),
        "Training": plots.training_curves(history) + "".join(pictures),
        "Speed of the export, in OpenVINO on the training machine": page.table(speed.items()),
        "Settings": _render_settings(spec, record),
    }
    return scores, page.page(f"{spec.arch} on {dataset.root.resolve().name}", sections)


def _render_settings(spec: ModelSpec, record: RunRecord) -> str:
    """Return a table with a row for each setting that has a value."""
    run = {name: getattr(record, name) for name in ("data", "val", "init", "recipe", "task")}
    groups = {
        "run": run | {name: value for name, value in record.options.items() if name not in spec.settings},
        "model": {name: value for name, value in vars(spec).items() if name not in ("settings", "provenance", "task")},
        "network": spec.settings,
        "training": record.settings,
    }
    rows = [(group, *row) for group, settings in groups.items() for row in _flatten_settings(settings)]
    return page.table(rows, ("group", "setting", "value"))


def _flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten_settings(value, f"{prefix}{name}.")
        elif value is not None and (text := _format_setting(value)):
            yield prefix + name, text


def _format_setting(value: Any) -> str:
    if isinstance(value, list | tuple):
        is_nested = any(isinstance(item, list | tuple) for item in value)
        return ("; " if is_nested else ", ").join(map(_format_setting, value))
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value)


def _spread(trained: Sequence[Any], validated: int) -> Sequence[Any]:
    """Where most pictures are empty it takes more of them, though no more than were validated on."""
    with_objects = sum(bool(sample.classes) for sample in trained) or len(trained)
    count = min(TRAINING_SAMPLE * len(trained) / with_objects, max(validated, TRAINING_SAMPLE))
    return trained[:: math.ceil(len(trained) / count)]


def _scores(trial: Trial) -> str:
    figures = trial.figures
    html = page.table((name, value) for name, value in figures.items() if not isinstance(value, dict))
    if trial.outcomes:
        point = figures["operating_point"]
        names = (name for name in point if name != "classes")
        shares = [(name.replace("_", " "), format_operating_metric(name, point[name])) for name in names]
        note = (
            "Each share comes with its 95% interval. These pictures chose the weights and the threshold, so the "
            "figures flatter a little: `gluon-models eval` scores a test split."
        )
        return page.table(shares) + page.paragraph(note) + html
    for name, group in figures.items():
        if isinstance(group, dict) and group:
            rows = {key: row if isinstance(row, dict) else {"count": row} for key, row in group.items()}
            html += page.table([[key, *row.values()] for key, row in rows.items()], [name, *next(iter(rows.values()))])
    return html


def _classes(trial: Trial, counts: Mapping[str, int]) -> str:
    if not (trial.outcomes and trial.outcomes.by_class):
        return ""
    names, means, point = weakest_first(trial.outcomes), trial.figures["classes"], trial.figures["operating_point"]
    rows = [
        [
            name,
            *map(share_text, point["classes"][name].values()),
            *(means[name][key] if name in means else "-" for key in ("mAP50", "mAP")),
            counts.get(name, 0) if counts else "-",
        ]
        for name in names
    ]
    curves = {name: trial.evaluator.curve(name) for name in names if name in means}
    table = page.table(rows, ("class", "precision", "recall", "mAP50", "mAP", "training objects"))
    return table + plots.precision_and_recall(curves, trial.outcomes.threshold)


def _confusions(evaluator: Evaluator, threshold: float) -> str:
    confusions = evaluator.confusions(threshold) if isinstance(evaluator, HasConfusions) else None
    return plots.confusion_matrix(confusions) if confusions else ""


def _time(model: Predictor[Any], image: np.ndarray) -> float:
    seconds: list[float] = []
    while len(seconds) < 3 or sum(seconds) < 0.3:
        started = time.perf_counter()
        model.predict(image)
        seconds.append(time.perf_counter() - started)
    return 1000 * float(np.median(seconds))
