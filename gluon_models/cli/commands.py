"""The short commands. Each imports only what it needs."""

import json
import logging
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gluon_models import zoo
from gluon_models.cli.arguments.shared import MODEL_OPTIONS
from gluon_models.cli.tables import format_comparison, format_scores

NOT_PROVEN = 1
log = logging.getLogger(__name__)


def list_models() -> None:
    print("Architectures, for `train`:")
    for name, entry in zoo.ARCHITECTURES.items():
        print(f"  {name:24}{entry.task:11}{entry.about}")
    print("Pretrained, for `predict`, `eval` and `--init`:")
    for name, about in zoo.PRETRAINED.items():
        print(f"  {name:24}{about}")


def check(data: str, sheet: str | None = None, as_json: bool = False, **options: Any) -> None:
    from gluon_models.review import evaluation
    from gluon_models.review.summary import format_summary

    if sheet is None and not as_json:
        handle, sheet = tempfile.mkstemp(".jpg", "contact-sheet-")
        os.close(handle)
    summary = evaluation.check(data, sheet=sheet, **options) | ({"contact_sheet": sheet} if sheet else {})
    print(json.dumps(summary, ensure_ascii=False) if as_json else format_summary(summary))


def train(preset: Mapping[str, Any] = {}, changes: Mapping[str, Any] = {}, **options: Any) -> None:
    """`preset` holds a script's options, and `changes` those of --set."""
    from gluon_models import training

    options |= changes
    if not ({"init", "recipe"} & options.keys() or options.get("resume")):  # Those bring settings of their own.
        options = {**preset, **options}
    try:
        run = training.train(**options)
    except KeyboardInterrupt:
        log.warning("Stopped. %s", zoo.unfinished_advice(Path(options["out"])))
        raise
    if run.metrics:  # Of several workers, only the first has any.
        print(f"On the validation split, in {run.precision}:\n{format_scores(run.metrics)}\nThe model is in {run.path}")


def evaluate(model: str, data: str, rivals: Sequence[str] = (), as_json: bool = False, **options: Any) -> int:
    """Return the exit status: NOT_PROVEN unless every model proves the limit of --max-escapes."""
    from gluon_models import loading
    from gluon_models.review import evaluation

    for_model = {name: options.pop(name) for name in MODEL_OPTIONS if name in options}
    names = [model, *rivals]
    models = [loading.load(name, **for_model) for name in names]
    if rivals:
        scores = evaluation.compare(models, data, names=names, **options)
    else:
        scores = evaluation.evaluate(models[0], data, **options)
    as_text = format_comparison if rivals else format_scores
    print(json.dumps(scores, ensure_ascii=False) if as_json else as_text(scores))
    claims = [each["claim"] for each in scores.get("models", [scores]) if "claim" in each]
    return 0 if all(claim["proven"] for claim in claims) else NOT_PROVEN


def export(**options: Any) -> None:
    from gluon_models.exporting import export_run

    print(export_run(**options))


def list_crops(data: str, out: str, indices: bool = False, alphabet: str | None = None) -> None:
    from gluon_models.data.plates.grammar import PLATES, grammar_for
    from gluon_models.data.text.reading import format_list, read_text_set
    from gluon_models.utils.files import refuse_existing, write_atomically

    refuse_existing(Path(out))
    grammar = grammar_for(alphabet) if alphabet else PLATES
    dataset = read_text_set(data, grammar)
    for problem in dataset.problems:
        log.warning("%s", problem)
    write_atomically(Path(out), format_list(dataset.samples, Path(out), grammar, indices))
    print(f"{out}: {len(dataset.samples)} crops")


def convert(out: str, **options: Any) -> None:
    from gluon_models.data.detection.convert import convert

    print(f"{out}: {convert(out=out, **options)} images")


def import_gluoncv(classes: str, **options: Any) -> None:
    from gluon_models.importing import import_gluoncv
    from gluon_models.utils.files import read_text

    names = read_text(Path(classes)).splitlines() if os.path.isfile(classes) else classes.split(",")
    print(import_gluoncv(classes=[name.strip() for name in names if name.strip()], **options))


def prepare_lanes(data: str, out: str) -> None:
    from gluon_models.data.lanes.reading import read_lane_set
    from gluon_models.data.lanes.transforms import write_prepared

    dataset = read_lane_set(data)
    for problem in dataset.problems:
        log.warning("%s", problem)
    write_prepared(dataset, Path(out))
    print(f"{out}: {len(dataset.samples)} images")


def doctor() -> None:
    from gluon_models.doctor import diagnose

    print(format_scores(diagnose()))
