"""Every task by name. Its classes load on first use, so that prediction imports nothing that trains or scores."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from gluon_models.inference.backends import Backend
from gluon_models.inference.predictor import Predictor
from gluon_models.pipelines import containers, plates
from gluon_models.tasks import detection, lanes
from gluon_models.utils.errors import UserError

if TYPE_CHECKING:
    from gluon_models.tasks.base import Task

PredictorMaker = Callable[..., Predictor[Any]]


class TaskEntry(NamedTuple):
    task: Callable[[], "type[Task[Any]]"]
    predictor: Callable[[], PredictorMaker]
    variant_of: str | None = None  # The task whose models this one trains, on examples of its own.
    pipeline: str | None = None  # The pipeline that this one scores.


TASKS = {
    "detection": TaskEntry(lambda: detection.DetectionTask, lambda: detection.Detector),
    "text": TaskEntry(lambda: plates.PlateTextTask, lambda: plates.open_reader),
    "lanes": TaskEntry(lambda: lanes.LanesTask, lambda: lanes.LaneDetector),
    "homography": TaskEntry(lambda: lanes.HomographyTask, lambda: lanes.HomographyNet),
    "plate_scenes": TaskEntry(lambda: plates.PlateScenesTask, lambda: detection.Detector, variant_of="detection"),
    "container_numbers": TaskEntry(
        lambda: containers.ContainerNumbersTask, lambda: detection.Detector, variant_of="detection"
    ),
    "container_characters": TaskEntry(
        lambda: containers.ContainerCharactersTask, lambda: detection.Detector, variant_of="detection"
    ),
    "plates": TaskEntry(lambda: plates.PlatesTask, lambda: plates.PlatePipeline, pipeline="plate"),
    "containers": TaskEntry(
        lambda: containers.ContainersTask, lambda: containers.ContainerPipeline, pipeline="container"
    ),
}
_BUILT_IN = frozenset(TASKS)  # `register_task` adds others.


def is_built_in_task(name: str) -> bool:
    return name in _BUILT_IN


def get_task_entry(name: str) -> TaskEntry:
    """Return the entry of the task that a model file names."""
    if name not in TASKS:
        raise UserError(f"The model's task '{name}' is not registered. First call gluon_models.register_task for it.")
    return TASKS[name]


def predictor_for(backend: Backend, **options: Any) -> Predictor[Any]:
    """Return the predictor for the back end's task."""
    return get_task_entry(backend.spec.task).predictor()(backend, **options)


def pipeline_maker(name: str) -> PredictorMaker:
    return next(entry for entry in TASKS.values() if entry.pipeline == name).predictor()
