"""Registering a task from outside the package."""

from dataclasses import is_dataclass
from typing import Any

from gluon_models.catalogue import TASKS, PredictorMaker, TaskEntry, is_built_in_task
from gluon_models.tasks.base import Task
from gluon_models.utils.errors import UserError
from gluon_models.utils.validation import no_such


def register_task(
    name: str, task: type[Task[Any]], predictor: PredictorMaker | None = None, *, variant_of: str | None = None
) -> None:
    """Register a task in this process, so that its models train, export, evaluate and serve.

    Args:
        name: The task's name, for `register_model(task=...)`. Model files store it.
        task: A dataclass that subclasses `gluon_models.tasks.base.Task`. Its fields are options of `train`.
        predictor: A subclass of `Predictor`, which is constructed from a back end. Omit it for a variant.
        variant_of: An existing task whose models and predictor this one uses, with training examples of its own.
            `train(..., task=name)` selects a variant.

    Raises:
        UserError: `name` is that of a built-in task, `task` is not a `Task` dataclass, `variant_of` is unknown, or
            not exactly one of `predictor` and `variant_of` is given.

    Examples:
        ```python
        gm.register_task("brightness", BrightnessTask, BrightnessPredictor)
        gm.register_model("light_meter", LightMeter, task="brightness")
        ```
    """
    if is_built_in_task(name):
        raise UserError(f"'{name}' is the name of a built-in task. Choose another.")
    if not (isinstance(task, type) and issubclass(task, Task) and is_dataclass(task)):
        raise UserError(f"The task '{name}' must be a dataclass that subclasses gluon_models.tasks.base.Task.")
    if predictor is not None and variant_of is None:
        TASKS[name] = TaskEntry(lambda: task, lambda: predictor)
    elif predictor is None and variant_of is not None:
        check_model_task(variant_of)
        TASKS[name] = TaskEntry(lambda: task, TASKS[variant_of].predictor, variant_of)
    else:
        raise UserError(f"The task '{name}' needs exactly one of `predictor` and `variant_of`.")


def check_model_task(name: str) -> None:
    """Raise UserError unless a network can implement the task `name`, which excludes variants and pipelines."""
    choices = sorted(task for task, entry in TASKS.items() if not (entry.variant_of or entry.pipeline))
    if name not in choices:
        raise no_such("task", name, choices)
