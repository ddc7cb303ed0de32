"""Choosing a task, and holding a user's options against it."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from gluon_models.catalogue import TASKS, get_task_entry
from gluon_models.data.detection.transforms import Augmentation
from gluon_models.data.formats import has_box_labels
from gluon_models.data.lanes.reading import looks_like_lane_set
from gluon_models.data.plates.grammar import PLATES
from gluon_models.data.text.reading import looks_like_text_set
from gluon_models.tasks.base import Task
from gluon_models.utils.errors import UserError
from gluon_models.utils.validation import NonNegative, Share, checked_options, field_kinds, no_such

_Parts = Annotated[dict[str, Any], Meta(description='parts and their values, as {"mosaic": 0} or --augment mosaic=0')]
_Zoom = Annotated[float, Meta(ge=0, le=10, description="a number from 0 to 10")]
_Degrees = Annotated[float, Meta(ge=0, le=360, description="from 0 to 360 degrees")]
_PART_KINDS: dict[str, Any] = {
    name: NonNegative if kind is float else kind for name, kind in field_kinds(Augmentation).items()
}
_PART_KINDS |= {"scale": _Zoom, "stretch": _Zoom, "colour": _Zoom, "rotate": _Degrees}
_PART_KINDS |= {"shift": Share, "hue": Share, "mosaic": Share, "visible": Share}


def get_option_types(task: str) -> dict[str, Any]:
    """Return the type of each option of `task`, by name."""
    return field_kinds(get_task_entry(task).task())


def list_task_options() -> set[str]:
    """Return the option names of all tasks that are registered at the time of the call."""
    return {option for task in TASKS for option in get_option_types(task)}


def make_task(name: str, options: Mapping[str, Any] = {}, only: Collection[str] | None = None) -> Task[Any]:
    """Return a task with a user's `options`. `only` restricts them to those that the caller supports."""
    if name not in TASKS:
        raise no_such("task", name, TASKS)
    return TASKS[name].task()(**checked_task_options(name, options, only))


def checked_task_options(name: str, options: Mapping[str, Any], only: Collection[str] | None = None) -> dict[str, Any]:
    task, all_options = TASKS[name].task(), list_task_options()
    kinds = {option: _Parts if option == "augment" else kind for option, kind in field_kinds(task).items()}
    kinds = {option: kind for option, kind in kinds.items() if only is None or option in only}
    for option, value in options.items():
        if option in all_options and (option not in kinds or (option in task.lacks and value)):
            raise UserError(f"The option '{option}' doesn't apply to {name} here. Leave it out.")
    own = checked_options(options, kinds, f"The task {name}")
    if "augment" in own:
        own["augment"] = checked_options(own["augment"], _PART_KINDS, "Augmentation")
        for part in task.lacks:
            if own["augment"].get(part):
                raise UserError(f"The augmentation '{part}' doesn't apply to {name}. Leave it out.")
    return own


def guess_task(files: Sequence[Path]) -> str:
    if looks_like_lane_set(files):
        return "lanes"
    if not has_box_labels(files) and looks_like_text_set(files, PLATES):
        return "text"
    return "detection"
