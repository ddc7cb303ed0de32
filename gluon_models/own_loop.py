"""From a Gluon network, however it was trained, to a model that predicts and a folder that holds it."""

from gluon_models.utils.mx import mx  # noqa: F401  # isort: skip  # First, as it names the extra to install.

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gluon_models.catalogue import predictor_for
from gluon_models.catalogue.options import make_task
from gluon_models.core.recipe import Recipe
from gluon_models.data.provenance import Provenance, mark_incomplete
from gluon_models.export.description import described
from gluon_models.export.graph import to_onnx, with_spec
from gluon_models.inference.backends import MxnetBackend
from gluon_models.inference.predictor import Predictor
from gluon_models.runs import run_files
from gluon_models.runs.checkpoint import Checkpoint
from gluon_models.runs.folder import refuse_foreign_files, staged_run
from gluon_models.runs.spec import ModelSpec
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike, write_atomically


def as_model(net: Recipe) -> Predictor[Any]:
    """Wrap a Gluon network in a predictor, without exporting it.

    Args:
        net: A network from `get_model` or `load_net`.

    Returns:
        A predictor like those of `load`. Each call uses the current weights of `net`. After `net.reset_class`, or a
        new NMS threshold from `net.set_nms`, it raises UserError: call `as_model` again.

    Examples:
        ```python
        detections = gm.as_model(net).predict("photo.jpg")
        ```
    """
    backend = MxnetBackend(net)
    backend.spec = mark_incomplete(net.spec)
    return predictor_for(backend)


def save(net: Recipe, out: PathLike, trained_on: PathLike | Sequence[PathLike] | None = None) -> Path:
    """Save a Gluon network as a run directory, with its weights and an fp32 ONNX export.

    Args:
        net: A network from `get_model` or `load_net`.
        out: The output directory. A model that is already there is moved to `previous/`.
        trained_on: Every dataset that `net` was trained on, beyond those recorded in the run that it was loaded from.
            Their images outside a test split are recorded in the model. Without it, `max_escapes` can prove nothing.

    Returns:
        The path of the run directory.

    Raises:
        UserError: If a weight is NaN or infinite, if saving would overwrite files that are not a run's, or if a dataset
            in `trained_on` cannot be read.
    """
    folder, weights = Path(out), net.get_weights()
    refuse_foreign_files(folder)
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise UserError(f"{folder}: nothing was saved, as the weights are not finite. Train at a lower learning rate.")
    spec = mark_incomplete(net.spec) if trained_on is None else _record_datasets(net.spec, trained_on)
    exported = with_spec(to_onnx(net), spec).SerializeToString()
    with staged_run(folder) as staging:
        Checkpoint(spec, weights).save(staging / run_files.WEIGHTS)
        write_atomically(staging / run_files.SPEC, described(spec))
        write_atomically(staging / run_files.ONNX, exported)
    return folder


def _record_datasets(spec: ModelSpec, datasets: PathLike | Sequence[PathLike]) -> ModelSpec:
    provenance = replace(Provenance.from_spec(spec), is_complete=True)
    for path in [datasets] if isinstance(datasets, str | os.PathLike) else datasets:
        dataset = make_task(spec.task).read(path, spec)
        dataset.use_range(spec.value_range)
        # The user's loop need not have held out the images that `train` would.
        training = [sample for sample in dataset.samples if sample.split in (None, "train")]
        provenance |= Provenance.from_samples(training, [sample for sample in dataset.samples if sample.split == "val"])
    return provenance.store_in(spec)
