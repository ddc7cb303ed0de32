"""One run, from a folder of labelled images to an exported model."""

from gluon_models.engine.option_help import option_help

from gluon_models.utils.mx import mx  # isort: skip  # First, as it names the extra to install.

import logging
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gluon_models import presets, zoo
from gluon_models.catalogue import predictor_for
from gluon_models.core.recipe import Recipe
from gluon_models.data.dataset import Dataset
from gluon_models.engine.config import architecture_of, configure, dataset_of, task_of
from gluon_models.engine.devices import Devices, busy_devices, for_devices, is_plain_cpu
from gluon_models.engine.executors import Executor, choose_executor
from gluon_models.engine.feed import ExampleFeed
from gluon_models.engine.loaders import loader_count
from gluon_models.engine.processes import for_all_cores, local_cluster
from gluon_models.engine.settings import TrainSettings
from gluon_models.engine.trainer import Trainer
from gluon_models.export.description import described
from gluon_models.export.graph import to_onnx
from gluon_models.export.precision import export_best
from gluon_models.inference.backends import OpenVinoBackend
from gluon_models.review import provenance
from gluon_models.review.caveats import class_counts
from gluon_models.review.report import review_run
from gluon_models.review.summary import format_summary, summarise
from gluon_models.runs import run_files
from gluon_models.runs.checkpoint import Checkpoint, Weights
from gluon_models.runs.folder import holds_model, refuse_foreign_files, set_aside, staged_run
from gluon_models.runs.record import RunConfig, RunRecord, SeenImages
from gluon_models.runs.spec import ModelSpec
from gluon_models.tasks.base import Examples, SizeOption, Task
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike, write_atomically

NEXT_STEP = "Look at the labels with `gluon-models check`, then train for longer, or at a lower --learning-rate."
GLIMPSED_IMAGES = 8
_BATCH_SETTINGS = {"batch_size", "default_steps", "processes"}  # Any of these keeps the batch from growing.
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """A finished training run. It is path-like, so any function that takes a run directory accepts it.

    Attributes:
        path: The run directory.
        precision: The export's precision, `fp32` or `int8`.
        metrics: The export's metrics on the validation split, with `warnings` about their limitations.
    """

    path: Path
    precision: str
    metrics: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        scores = [f"{name} {value:.3f}" for name, value in self.metrics.items() if isinstance(value, float)]
        return f"<Run {self.path}: {', '.join([self.precision, *scores])}>"


@dataclass(frozen=True)
class _Job:
    """All of a run but its network."""

    record: RunRecord
    task: Task[Any]
    dataset: Dataset[Any]
    examples: Examples


def train(
    arch: str,
    data: PathLike,
    out: PathLike,
    *,
    val: PathLike | None = None,
    size: SizeOption = None,
    devices: Devices = None,
    executor: str = "auto",
    init: PathLike | None = None,
    resume: bool = False,
    pretrained: bool | PathLike | None = None,
    precision: str | None = None,
    task: str | None = None,
    recipe: str | None = None,
    **options: Any,
) -> Run:
    """Train a model, export it to ONNX, and write its report.

    Args:
        arch: A name from `list_models`.
        data: The directory of labeled images.
        out: The run directory. A model that is already there moves to `previous/`.
        val: A separate validation dataset. By default the `val` split of `data`, or else a tenth of it.
        size: The input size: `"640x480"`, `(width, height)`, or the longer side. By default it is fitted to the data.
        devices: `"cpu"`, or GPU indices such as `"0,1"`. By default the available GPUs, or else the CPU.
        executor: `"mxnet"`, `"torch"`, or `"auto"` for MXNet wherever it can use `devices`.
        init: A trained model to start from.
        resume: Continue the unfinished run in `out`.
        pretrained: By default, pretrained weights are used if the network has any. True requires them, False starts
            from random weights, and a path loads backbone weights from that file.
        precision: The export's precision: `"auto"` (the default), `"fp32"` or `"int8"`.
        task: A variant of the model's task with its own training examples, such as `container_numbers`.
        recipe: `"paper"` uses the published method's hyperparameters as defaults.
        **options: The model's settings, which `get_model(...).spec.settings` shows, and the options listed below.

    Returns:
        The finished run, with its `path`, `precision` and validation `metrics`.

    Raises:
        UserError: An option is invalid or has no effect, `data` has no usable images, a device is not usable, or the
            run learned nothing and would replace an existing model.

    Examples:
        ```python
        run = gm.train("centernet", "pills", "runs/pills", minutes=5)
        print(run.metrics["mAP50"], gm.load(run).predict("photo.jpg"))
        ```
    """
    folder, chosen_executor = Path(out), choose_executor(devices, executor)
    is_first_worker = not chosen_executor.join_cluster().rank
    earlier = _unfinished_run(folder, is_first_worker) if resume else None
    named = {"val": val, "size": size, "init": init, "pretrained": pretrained, "precision": precision, "task": task}
    config = configure(arch, data, named | {"recipe": recipe} | options, earlier)
    refuse_foreign_files(folder)

    # A run that died before its first step has no checkpoint, and starts again.
    state_file = folder / run_files.UNFINISHED / run_files.STATE
    checkpoint = Checkpoint.load(state_file) if earlier and state_file.exists() else None
    job, net = _prepare(config, earlier, checkpoint, chosen_executor, requires_weights=pretrained is True)
    contexts = busy_devices(chosen_executor.devices, job.record.settings["batch_size"], are_named=devices is not None)
    chosen_executor = replace(chosen_executor, devices=contexts)
    log.info("Training %s at %dx%d on %s.", arch, *net.spec.input_size, chosen_executor)
    trainer = _make_trainer(net, job, chosen_executor, folder / run_files.UNFINISHED)
    if not is_first_worker:
        trainer.fit()
        return Run(folder, config.precision, {})

    with staged_run(folder, resume) as staging:
        job.record.save(staging)
        if checkpoint:
            trainer.restore(checkpoint)
        trainer.fit()
        history = trainer.state.history + trainer.state.glimpses
        del trainer, net, checkpoint  # Frees the training buffers before the export takes its own.
        return _finish(job, history, staging)


train.__doc__ = f"{train.__doc__}{option_help()}"


def _unfinished_run(folder: Path, required: bool) -> RunRecord | None:
    record = RunRecord.find(folder / run_files.UNFINISHED)
    if record is None and required:
        raise UserError(
            f"{folder}: holds no unfinished run to resume. Leave out --resume, and to train a finished model "
            f"further, pass --init {folder}."
        )
    return record


def _prepare(
    config: RunConfig,
    earlier: RunRecord | None,
    checkpoint: Checkpoint | None,
    executor: Executor,
    requires_weights: bool,
) -> tuple[_Job, Recipe]:
    """Read the data, fit the spec to it, and give the network its first weights."""
    mx.random.seed(TrainSettings(**config.settings).seed)
    task = task_of(config)
    start = _starting_point(config.init, config.arch) if config.init is not None and not checkpoint else None
    source = zoo.load_net(start) if start else None
    spec = checkpoint.spec if checkpoint else _first_spec(config, task, source)
    dataset = dataset_of(config, spec)
    if earlier:
        dataset = provenance.as_started(dataset, earlier)
    if checkpoint:
        _refuse_other_spec(config, task, spec, dataset)
    else:
        spec = _fitted_spec(config, task, spec, dataset, inherited=source is not None)
    dataset.use_range(spec.value_range)
    if not checkpoint:
        spec = provenance.add_provenance(spec, dataset, start)
    log.info("%s", format_summary(summarise(task.bind_spec(spec), dataset, max(spec.input_size)), most_problems=20))

    samples = dataset.split("train")
    net = _build(spec, samples)
    if source:
        net.inherit(source)
    if checkpoint:
        origin: str | None = "the checkpoint of its unfinished run"
    elif source:
        origin = f"the model {start}"
    else:
        origin = _load_backbone(net, config.pretrained)
    if requires_weights and origin is None:
        raise zoo.create_missing_weights_error(spec)
    log.info("Starting from %s.", origin or "scratch")
    preset = {} if origin else presets.PRESETS.get(config.arch, {})
    defaults = net.training_defaults(origin is not None) | preset | task.training_defaults(samples, spec)
    settings = TrainSettings(**defaults | config.settings)
    examples = task.examples(samples, spec)
    if len(executor.devices) > 1:
        settings = for_devices(settings, config.settings, len(executor.devices), examples.length)
    # With fixed statistics, the batch's size hardly changes what is learnt from an image.
    elif executor.can_fork and settings.fixed_statistics and not config.settings.keys() & _BATCH_SETTINGS:
        settings = for_all_cores(settings)
    settings.refuse_idle({} if earlier else config.settings, net.named_parameters())

    inherited = provenance.trained_on([provenance.seen_by(RunRecord.find(start), dataset)] if start else [])
    inherited.update(earlier.images.inherited if earlier and earlier.images else ())
    record = _record(config, settings, dataset, inherited, task.generates_examples)
    return _Job(record, task, dataset, examples), net.for_training()


def _load_backbone(net: Recipe, pretrained: bool | str) -> str | None:
    """Give `net` its pretrained weights and return what they are, or None if it gets none."""
    if not zoo.load_backbone(net, pretrained):
        return None
    if pretrained is not True:
        return f"the backbone weights in {pretrained}"
    kind = "reader" if net.spec.task == "text" else "detector"
    return f"the {kind} that ships with it" if zoo.shipped_start(net.spec) else "ImageNet weights"


def _starting_point(init: str, arch: str) -> Path:
    """Return the model that `init` names. Of a pipeline, that is its one stage of the architecture `arch`."""
    if pipeline := zoo.pipeline(init):
        stages = [stage for stage in pipeline[1].values() if zoo.load_net(stage).spec.arch == arch]
        if len(stages) == 1:
            return stages[0]
    return Path(init) if pipeline else zoo.locate(init)  # Loading a pipeline names its stages in an error.


def _first_spec(config: RunConfig, task: Task[Any], source: Recipe | None) -> ModelSpec:
    if source and source.spec.arch != config.arch:
        zoo.entry(source.spec.arch)  # Has advice of its own for a model that doesn't train.
        raise UserError(
            f"{config.init}: holds a {source.spec.arch}, so it can't start a {config.arch}. Train that model instead."
        )
    spec = task.inherit(source.spec) if source else zoo.default_spec(config.arch)
    return zoo.with_settings(spec, architecture_of(config))


def _fitted_spec(
    config: RunConfig, task: Task[Any], spec: ModelSpec, dataset: Dataset[Any], inherited: bool
) -> ModelSpec:
    spec = task.fit_spec(spec, dataset.split("train"), config.size, inherited)
    for name, value in architecture_of(config).items():
        if spec.settings[name] != value:
            raise UserError(f"{config.data}: this data needs {name} {spec.settings[name]}, not {value}. Leave it out.")
    return replace(spec, value_range=dataset.value_range or spec.value_range)


def _refuse_other_spec(config: RunConfig, task: Task[Any], spec: ModelSpec, dataset: Dataset[Any]) -> None:
    """A record of format 1 knows neither the labels nor the size, but its checkpoint's spec shows the worst changes."""
    now = task.fit_spec(spec, dataset.split("train"), config.size or spec.input_size, True)
    for name in ("classes", "input_size"):
        if getattr(now, name) != getattr(spec, name):
            raise UserError(
                f"The unfinished run was started with the {name} {getattr(spec, name)}, so it can't resume with "
                f"{getattr(now, name)}. Train afresh without --resume."
            )


def _record(
    config: RunConfig, settings: TrainSettings, dataset: Dataset[Any], inherited: set[str], generates: bool
) -> RunRecord:
    samples, validation = dataset.split("train"), dataset.split("val")
    facts: dict[str, Any] = {
        "data": str(Path(config.data).resolve()),
        "val": config.val and str(Path(config.val).resolve()),
        "settings": asdict(settings),
        "fingerprint": provenance.fingerprint(samples),
        "labels": provenance.label_fingerprints(dataset),
        "class_counts": {} if generates else class_counts(samples),
        "images": SeenImages(provenance.digests(samples), provenance.digests(validation), sorted(inherited)),
    }
    return RunRecord(**vars(config) | facts)


def _build(spec: ModelSpec, samples: Sequence[Any]) -> Recipe:
    net = zoo.build(replace(spec, precision="fp32"))
    if not zoo.is_built_in(spec.arch):
        to_onnx(net)  # An operator that can't be exported is refused now, and not after all the training.
    for sample in samples:
        try:
            net.check_sample(sample)
        except UserError as error:
            raise UserError(f"{sample.image}: {error}") from error
    return net


def _make_trainer(net: Recipe, job: _Job, executor: Executor, folder: Path) -> Trainer:
    settings, devices = TrainSettings(**job.record.settings), executor.devices
    executor.check_network(net, job.examples)
    validation = job.task.samples_to_choose_by(job.dataset.split("val"))
    # A second network, so that scoring the averaged weights leaves training alone.
    backend, set_weights = executor.create_backend(net.spec)
    model = predictor_for(backend)

    def validate(weights: Weights, samples: Sequence[Any] = validation) -> dict[str, float]:
        set_weights(weights)
        figures = job.task.evaluate(model, samples).summarise()
        return {name: figures[name] for name in job.task.headline}

    telling = [sample for sample in validation if sample.classes] or validation
    glimpse = partial(validate, samples=telling[:: math.ceil(len(telling) / GLIMPSED_IMAGES)])
    cluster = executor.join_cluster()
    if cluster.size == 1:
        cluster = local_cluster(settings.processes, settings.batch_size, devices if executor.can_fork else ())
    # Often enough to follow the run, and seldom enough to cost a few percent of it. Only one device validates.
    examples_between = max(25 * len(validation) * job.examples.per_image * cluster.size * len(devices), 500)
    every = math.ceil(examples_between / settings.batch_size)
    # A CPU has no idle cores to load on.
    loaders = 0 if is_plain_cpu(devices) else loader_count(settings.workers)
    feed = ExampleFeed(job.examples, net, replace(settings, workers=1) if loaders else settings, cluster)
    return Trainer(executor.create_learner(net, settings, cluster), feed, validate, every, folder, loaders, glimpse)


def _finish(job: _Job, history: Sequence[dict[str, Any]], staging: Path) -> Run:
    """Export the best weights into `staging`, and report on them. A run that failed displaces no model."""
    record, task, folder = job.record, job.task, staging.parent
    best, validation = zoo.load_net(staging), job.dataset.split("val")
    if not all(np.isfinite(array).all() for array in best.get_weights().values()):
        raise _failed(f"This run learnt nothing: its weights are not finite. {NEXT_STEP}", staging)
    exported = export_best(best, task, job.examples, validation, record.precision, job.dataset.split("train"))
    Checkpoint(replace(exported.spec, precision="fp32"), best.get_weights()).save(staging / run_files.WEIGHTS)
    write_atomically(staging / run_files.SPEC, described(exported.spec))
    write_atomically(staging / run_files.ONNX, exported.onnx)

    scores = exported.evaluator.summarise()
    headline = ", ".join(f"{name} {scores[name]:.4f}" for name in task.headline)
    failure = None if task.has_learnt(scores) else f"This run learnt nothing: validation gives {headline}. {NEXT_STEP}"
    model = predictor_for(OpenVinoBackend(exported.onnx))
    metrics, report = review_run(task, model, exported.evaluator, job.dataset, record, history, failure, folder)
    write_atomically(staging / run_files.REPORT, report)

    if failure and holds_model(folder):
        raise _failed(failure, staging)
    for warning in metrics["warnings"]:
        log.warning("%s", warning)
    return Run(folder, exported.spec.precision, metrics)


def _failed(message: str, staging: Path) -> UserError:
    kept = f" The model in {staging.parent} stays in place." if holds_model(staging.parent) else ""
    return UserError(f"{message}{kept} The failed run is in {set_aside(staging)}.")
