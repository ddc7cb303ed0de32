"""From a user's name for a model to something that predicts."""

import os
from inspect import signature
from typing import Any

from gluon_models import zoo
from gluon_models.catalogue import PredictorMaker, get_task_entry, pipeline_maker, predictor_for
from gluon_models.export.coco import prepare_if_coco
from gluon_models.inference.backends import open_backend
from gluon_models.inference.predictor import Predictor
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike


def load(model: PathLike, backend: str = "openvino", *, parallel: bool = False, **options: Any) -> Predictor[Any]:
    """Load a trained model or a pipeline for prediction.

    Args:
        model: A run directory, an ONNX file, or the name of a pretrained model.
        backend: `openvino`, `onnxruntime`, `onnxruntime:cuda` or `mxnet`.
        parallel: Optimize for the throughput of calls from several threads, at the cost of each call's latency.
        **options: The predictor's options, such as a detector's `classes`. A pipeline also takes a model for any of
            its stages, as `finder` or `reader`.

    Returns:
        The predictor of the model's task.

    Raises:
        UserError: `model` is missing or damaged, its task is not registered, `backend` is not available, or an option
            doesn't apply to it.

    Examples:
        >>> load("plate_reader").spec.task
        'text'
    """
    options = {name: value for name, value in options.items() if value is not None}
    if pipeline := zoo.pipeline(model):
        name, stages = pipeline
        kind = pipeline_maker(name)
        _check_options(model, kind, options)
        models = {stage: load(options.get(stage, own), backend, parallel=parallel) for stage, own in stages.items()}
        predictor = kind(**options | models)
        predictor.origins = tuple(origin for stage in models.values() for origin in stage.origins)
        return predictor
    if backend.lower() != "mxnet":
        prepare_if_coco(model)
    opened = open_backend(model, backend, parallel)
    _check_options(model, get_task_entry(opened.spec.task).predictor(), options)
    if "hnet" in options:
        options["hnet"] = load(options["hnet"], backend, parallel=parallel)
    predictor = predictor_for(opened, **options)
    predictor.origins = (zoo.locate(model).resolve(),)
    return predictor


def _check_options(model: PathLike, kind: PredictorMaker, options: dict[str, Any]) -> None:
    known = [name for name in signature(kind).parameters if name != "backend"]
    for name in options:
        if name not in known:
            raise UserError(
                f"{model}: this kind of model has no option '{name}'. It takes {', '.join(known) or 'none'}."
            )


def resolve_model(model: PathLike | Predictor[Any]) -> Predictor[Any]:
    """Return `model` if it is loaded, and otherwise load it with the default options."""
    if isinstance(model, Predictor):
        return model
    if not isinstance(model, str | os.PathLike):
        raise UserError(
            f"Expected a loaded model, a run directory or a pretrained name, but got a {type(model).__name__}. "
            "For a Gluon network, pass gluon_models.as_model(net)."
        )
    return load(model)
