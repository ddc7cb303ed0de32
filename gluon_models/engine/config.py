"""From a user's keywords to a checked RunConfig, and from that to its parts."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from gluon_models import zoo
from gluon_models.catalogue import TASKS
from gluon_models.catalogue.options import checked_task_options, get_option_types, list_task_options
from gluon_models.data.dataset import Dataset
from gluon_models.engine.paper import with_recipe
from gluon_models.engine.settings import TrainSettings
from gluon_models.export.precision import check_precision
from gluon_models.runs.record import RunConfig, RunRecord
from gluon_models.runs.spec import ModelSpec
from gluon_models.tasks.base import Task
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike
from gluon_models.utils.validation import checked_options, field_kinds, no_such

_SETTINGS = field_kinds(TrainSettings)
_ARGUMENTS: dict[str, Any] = {
    "val": str,
    "size": Any,
    "init": str,
    "pretrained": bool | str,
    "precision": str,
    "recipe": str,
}
# The other parameters of `train` and `get_model`, which no option can share a name with.
_RESERVED_NAMES = ("arch", "data", "out", "devices", "executor", "resume", "task", "classes", "ctx", "pretrained_base")
_NOT_IN_FORMAT_1 = ("size", "init", "pretrained")
_FREE_TO_CHANGE = ("val", "precision", "workers", "processes")  # Data is compared by content, wherever it lies.


def configure(arch: str, data: PathLike, keywords: Mapping[str, Any], earlier: RunRecord | None = None) -> RunConfig:
    """Check all that `train` was given. To resume an `earlier` run, nothing need be repeated, and nothing differ."""
    given = {name: value for name, value in keywords.items() if value is not None}
    task = _task_name(arch, given.pop("task", earlier.task if earlier and earlier.arch == arch else None))
    if "recipe" in given and not earlier:  # An earlier run has stored what its recipe held.
        given = with_recipe(given["recipe"], arch, given)
    given = _checked(given, arch, task)
    arguments = {name: value for name, value in given.items() if name in _ARGUMENTS}
    settings = {name: value for name, value in given.items() if name in _SETTINGS}
    if earlier:
        _refuse_changes(earlier, {"arch": arch, "task": task} | given)
        return replace(earlier, data=str(Path(data)), settings=earlier.settings | settings, **arguments)
    if "init" in given and "pretrained" in given:
        raise UserError("--init gives the backbone its weights. Leave out --backbone-weights and --no-pretrained.")
    options = {name: value for name, value in given.items() if name not in arguments | settings}
    return RunConfig(arch, task, str(Path(data)), options=options, settings=settings, **arguments)


def check_option_names(arch: str, model_settings: Collection[str], task: str) -> None:
    """Raise UserError if the trainer, `task` and `arch` don't have distinct option names. They share one namespace."""
    names_by_owner = {
        "the trainer": (*_ARGUMENTS, *_RESERVED_NAMES, *_SETTINGS),
        f"the task {task}": get_option_types(task),
        f"the model {arch}": model_settings,
    }
    owners: dict[str, str] = {}
    for owner, names in names_by_owner.items():
        for name in names:
            if owners.setdefault(name, owner) != owner:
                raise UserError(f"'{name}' is an option of both {owners[name]} and {owner}. Rename it in the latter.")


def task_of(config: RunConfig) -> Task[Any]:
    """Return the run's task, with those of `config.options` that are its fields."""
    task_options = get_option_types(config.task)
    return TASKS[config.task].task()(**{name: value for name, value in config.options.items() if name in task_options})


def architecture_of(config: RunConfig) -> dict[str, Any]:
    """Return the model's settings: those of `config.options` that are not fields of the run's task."""
    task_options = get_option_types(config.task)
    return {name: value for name, value in config.options.items() if name not in task_options}


def dataset_of(config: RunConfig, spec: ModelSpec) -> Dataset[Any]:
    task = task_of(config)
    dataset = task.read(config.data, spec)
    if config.val is not None:
        dataset = dataset.with_validation(task.read(config.val, spec))
    if not dataset.split("train"):
        raise UserError(
            f"{config.data}: every labelled image is in a val or test split, and those are never trained on."
        )
    return dataset


def _task_name(arch: str, name: str | None) -> str:
    entry = zoo.entry(arch)
    choices = entry.task, *(task for task, row in TASKS.items() if row.variant_of == entry.task)
    if name is not None and name not in choices:
        raise no_such(f"{entry.task} task", name, choices)
    return name or entry.training_task


def _checked(given: dict[str, Any], arch: str, task: str) -> dict[str, Any]:
    model_kinds = zoo.setting_kinds(arch)
    check_option_names(arch, model_kinds, task)
    kinds = _ARGUMENTS | _SETTINGS | model_kinds
    task_options = list_task_options() - kinds.keys()  # With other tasks' options, for a specific error message.
    for_task = checked_task_options(task, {name: value for name, value in given.items() if name in task_options})
    kinds |= dict.fromkeys(get_option_types(task), Any)
    given = checked_options(given | for_task, kinds, arch)
    check_precision(given.get("precision", "auto"))
    if "size" in given:
        given["size"] = zoo.size_sides(given["size"])
    if given.get("pretrained") is True:  # The default.
        del given["pretrained"]
    for name in ("init", "pretrained"):
        if isinstance(given.get(name), str) and given[name] not in zoo.PRETRAINED:
            given[name] = str(Path(given[name]).resolve())
    return given


def _refuse_changes(earlier: RunRecord, given: Mapping[str, Any]) -> None:
    started = vars(earlier) | zoo.default_spec(earlier.arch).settings | vars(task_of(earlier))
    started |= earlier.options | asdict(TrainSettings(**earlier.settings))
    unknown = () if earlier.images else _NOT_IN_FORMAT_1
    for name, value in given.items():
        before = started.get(name)
        if name not in (*_FREE_TO_CHANGE, *unknown) and _comparable(before) != _comparable(value):
            was = f"without {name}" if before is None else f"with {name} {_shown(name, before)}"
            raise UserError(
                f"The unfinished run was started {was}, so it can't resume with {_shown(name, value)}. "
                f"Leave {name} out, or train afresh without --resume."
            )


def _comparable(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def _shown(name: str, value: Any) -> str:
    return "x".join(map(str, value)) if name == "size" else str(value)
