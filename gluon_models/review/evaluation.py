"""Scoring models on labelled data, and checking data before training."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gluon_models import zoo
from gluon_models.catalogue.options import guess_task, make_task
from gluon_models.data.dataset import list_files
from gluon_models.inference.predictor import Predictor
from gluon_models.loading import resolve_model
from gluon_models.review.bench import READING_OPTIONS, Bench, at_threshold
from gluon_models.review.comparison import compare_trials
from gluon_models.review.escapes import check_limit
from gluon_models.review.sheet import draw_sheet
from gluon_models.review.summary import summarise
from gluon_models.review.trial import Trial
from gluon_models.tasks.detection import DetectionTask
from gluon_models.tasks.detection.detector import Detector
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike
from gluon_models.utils.image import refuse_unless_drawing, write_image


def evaluate(
    model: PathLike | Predictor[Any],
    data: PathLike,
    split: str | None = None,
    *,
    threshold: float | None = None,
    max_escapes: float | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Evaluate a model on a labeled dataset.

    Args:
        model: A model from `load` or `as_model`, or a name or path that `load` accepts.
        data: The dataset directory.
        split: `train`, `val`, `test` or `all`. By default the test split, else the images that were held out from
            training, else all images.
        threshold: The confidence threshold of the operating point. By default, the model's.
        max_escapes: For a detector, the maximum fraction of images with an object in which no object is detected. The
            threshold is then selected on the validation split, and the result has the key `claim`.
        **options: The dataset options `rename`, `rescale_labels` and `alphabet`, as in `train`.

    Returns:
        The metrics and the warnings, with the keys of `eval --json`.

    Raises:
        UserError: If the dataset cannot be read, if an option is invalid, or if `max_escapes` is combined with
            `threshold` or with a model that is not a detector.

    Examples:
        ```python
        metrics = gm.evaluate("runs/pills", "pills")
        print(metrics["mAP"], metrics["operating_point"]["recall"])
        ```
    """
    model = _prepared(model, threshold, max_escapes)
    return Bench([model], data, split, options).score(model, max_escapes)[1]


def compare(
    models: Sequence[PathLike | Predictor[Any]],
    data: PathLike,
    split: str | None = None,
    *,
    threshold: float | None = None,
    max_escapes: float | None = None,
    names: Sequence[str] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Evaluate models on the same images, and test whether each differs significantly from the first.

    Args:
        models: Two or more models of one task, each as in `evaluate`.
        data: The dataset directory.
        split: As in `evaluate`.
        threshold: The confidence threshold for all models. By default, each model's own.
        max_escapes: As in `evaluate`. A threshold is selected for each model.
        names: A name for each model. By default its name or path, or if it is loaded, `model 1` and so on.
        **options: The dataset options of `evaluate`.

    Returns:
        A dictionary with `split`, `images`, each model's metrics in `models`, the significance tests in `differences`,
        and a summary in `verdict`.

    Raises:
        UserError: If there are fewer than two models, if `names` has a different length, if the models differ in task
            or in selected classes, or for any cause that `evaluate` lists.
    """
    if isinstance(models, str | os.PathLike | Predictor) or not 2 <= len(models) == len(names or models):
        raise UserError("A comparison takes a list of two or more models and, if they are named, a name for each.")
    predictors = [_prepared(model, threshold, max_escapes) for model in models]
    names = names or [
        f"model {number}" if isinstance(model, Predictor) else os.fspath(model)
        for number, model in enumerate(models, 1)
    ]
    for name, model in zip(names, predictors, strict=True):
        if model.spec.task != predictors[0].spec.task:
            raise UserError(
                f"{name}: its task is {model.spec.task}, and that of {names[0]} is {predictors[0].spec.task}. "
                "Compare models of one kind."
            )
    bench = Bench(predictors, data, split, options)
    results = [bench.score(model, max_escapes, f"{name}: ") for name, model in zip(names, predictors, strict=True)]
    trials = [trial for trial, _ in results]
    if any(trial.outcomes and _labels(trial) != _labels(trials[0]) for trial in trials):
        raise UserError("These models were loaded for different classes. Load each with the same `classes`.")
    scores = [{"model": name} | own for name, (_, own) in zip(names, results, strict=True)]
    return {"split": bench.split, "images": len(trials[0].samples), "models": scores} | compare_trials(names, trials)


def _labels(trial: Trial) -> list[Any]:
    return [sample.objects for sample in trial.samples]


def _prepared(model: PathLike | Predictor[Any], threshold: float | None, max_escapes: float | None) -> Predictor[Any]:
    model = resolve_model(model)
    if max_escapes is not None:
        check_limit(max_escapes)
        if threshold is not None:
            raise UserError("--max-escapes finds the threshold. Leave out either it or --threshold.")
        if not isinstance(model, Detector):
            raise UserError(
                f"--max-escapes is for detectors, and this model's task is {model.spec.task}. Leave it out."
            )
    return at_threshold(model, threshold)


def check(data: PathLike, task: str | None = None, sheet: PathLike | None = None, **options: Any) -> dict[str, Any]:
    """Load a dataset as training does, and report its statistics and problems.

    Args:
        data: The dataset directory.
        task: `detection`, `text` or `lanes`. By default, it is inferred from the files.
        sheet: The path at which to write a contact sheet of labeled images.
        **options: `rename`, `rescale_labels`, `alphabet`, `tile` and `size`, as in `train`.

    Returns:
        A dictionary with `task`, `images`, `splits`, `unlabelled`, `unlabelled_files`, the task's own counts, and
        `problems`, each of which has a `file` and a `message`.

    Raises:
        UserError: If `data` contains no readable labels, if an option does not apply to the task, or if `sheet` would
            overwrite a file that this package did not render.
    """
    size = options.pop("size", None)
    side = None if size is None else max(zoo.size_sides(size))
    if sheet is not None:
        refuse_unless_drawing(Path(sheet))
    name = task or ("text" if "alphabet" in options or Path(data).is_file() else guess_task(list_files(data)[1]))
    reader = make_task(name, options, (*READING_OPTIONS, "tile"))
    if side and not isinstance(reader, DetectionTask):
        raise UserError(f"--size is held against the sizes of boxes, and a {name} set has none. Leave it out.")
    dataset = reader.read(data)
    if sheet is not None:
        write_image(Path(sheet), draw_sheet(reader, dataset), drawing=True)
    return {"task": name} | summarise(reader, dataset, side)
