"""Export of a trained model to ONNX, at a chosen path and precision."""

from gluon_models.utils.mx import mx  # noqa: F401  # isort: skip  # First, as it names the extra to install.

from dataclasses import replace
from pathlib import Path

import onnx

from gluon_models import zoo
from gluon_models.catalogue import predictor_for
from gluon_models.core.recipe import Recipe
from gluon_models.engine.config import dataset_of, task_of
from gluon_models.export.coco import prepare_if_coco
from gluon_models.export.description import described
from gluon_models.export.graph import spec_in, to_onnx, with_spec
from gluon_models.export.portable import to_portable
from gluon_models.export.precision import check_precision, export_best
from gluon_models.inference.backends import MxnetBackend, OpenVinoBackend
from gluon_models.runs import run_files
from gluon_models.runs.checksum import read_model_file
from gluon_models.runs.folder import is_our_model
from gluon_models.runs.record import RunConfig, RunRecord
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike, write_atomically


def export_run(
    run: PathLike,
    out: PathLike,
    precision: str = "auto",
    data: PathLike | None = None,
    *,
    portable: bool = False,
    threshold: float | None = None,
) -> Path:
    """Export the best weights of a run to an ONNX file.

    Args:
        run: A run directory, or the name of a pretrained network.
        out: The output path, which ends in `.onnx`. An earlier export at that path is replaced.
        precision: `int8`, `fp32`, or `auto` for the precision that the run selected.
        data: The dataset for int8 calibration. By default, the run's training dataset.
        portable: Whether to export in fp32 with a fixed input shape, for OpenCV's DNN module.
        threshold: The default confidence threshold to store in the file, instead of the run's.

    Returns:
        The path of the exported file.

    Raises:
        UserError: If `run` cannot be loaded, if `precision` or `threshold` is invalid, if int8 has no calibration data,
            if `portable` is combined with int8, if `data` is given for fp32, or if `out` would overwrite a run's
            `model.onnx` or a file that this package did not export.

    Examples:
        ```python
        gm.export_run("runs/pills", "pills.onnx", precision="fp32", threshold=0.4)
        ```
    """
    check_precision(precision)
    if portable and precision == "int8":
        raise UserError("A portable export is in fp32, as OpenCV can't run our int8. Leave out --precision.")
    if (portable or precision == "fp32") and data is not None:
        raise UserError("--data calibrates int8, and has no effect on fp32. Leave it out.")
    net, source, target = zoo.load_net(run), zoo.locate(run), Path(out)
    _refuse_target(target, source, portable)
    predictor_for(MxnetBackend(net)).resolve_threshold(threshold)  # Refuses one that the model can't take.

    model = to_portable(net) if portable else _exported(net, source, precision, data)
    spec = spec_in(model, source)
    if threshold is not None:
        spec = replace(spec, threshold=float(threshold))
    if _is_runs_model(target):  # It was missing, and spec.json must describe the new one.
        write_atomically(target.resolve().with_name(run_files.SPEC), described(spec))
    write_atomically(target, with_spec(model, spec).SerializeToString())
    return target


def _is_runs_model(path: Path) -> bool:
    path = path.resolve()
    beside_weights = path.with_name(run_files.WEIGHTS).exists() or path.with_name(run_files.SPEC).exists()
    return path.name.lower() == run_files.ONNX and beside_weights


def _refuse_target(target: Path, source: Path, portable: bool) -> None:
    if target.suffix != ".onnx":
        raise UserError(f"{target}: an exported model's name must end in .onnx.")
    if _is_runs_model(target):
        if portable:
            raise UserError(f"{target}: a run's own model, which can't be a portable one. Choose another name.")
        weights = source / run_files.WEIGHTS if source.is_dir() else source
        if target.exists() or weights.resolve() != target.resolve().with_name(run_files.WEIGHTS):
            raise UserError(
                f"{target}: a run's own model, which an export never replaces. Choose another name. "
                "If it is damaged, remove it, and export that run again."
            )
    elif target.exists() and not is_our_model(target):
        raise UserError(f"{target}: exists, and gluon-models didn't export it. Choose another name.")


def _exported(net: Recipe, source: Path, precision: str, data: PathLike | None) -> onnx.ModelProto:
    if precision == "fp32":
        return to_onnx(net)
    if data is not None and source == zoo.coco_folder():
        raise UserError("coco comes calibrated. Leave out --data.")
    prepare_if_coco(source)
    if data is None and (source / run_files.ONNX).exists():
        stored = read_model_file(source / run_files.ONNX)
        if precision in ("auto", OpenVinoBackend(stored).spec.precision):  # The run has already made this very graph.
            return onnx.load_from_string(stored)
    config = _calibration(net, source, data)
    dataset, task = dataset_of(config, net.spec), task_of(config)
    dataset.use_range(net.spec.value_range)
    training = dataset.split("train")
    best = export_best(net, task, task.examples(training, net.spec), dataset.split("val"), precision, training)
    return onnx.load_from_string(best.onnx)


def _calibration(net: Recipe, source: Path, data: PathLike | None) -> RunConfig:
    """Return the configuration under which to read the data that calibrates int8."""
    record = RunRecord.find(source)
    if data is not None:
        known = record or RunConfig(net.spec.arch, net.spec.task, "")
        return replace(known, data=str(Path(data)), val=None)
    if not (record and Path(record.data).exists()):
        raise UserError(f"{source}: int8 needs its training data, which isn't there. Pass --data or --precision fp32.")
    return record
