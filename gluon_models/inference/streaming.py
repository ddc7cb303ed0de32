"""Running a model over a video's frames, and following what it finds."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gluon_models.utils.cores import usable_cores
from gluon_models.utils.errors import UserError
from gluon_models.utils.image import size_of
from gluon_models.video.rescaling import Rescaler
from gluon_models.video.sources import Frame, Source, map_ahead

if TYPE_CHECKING:
    from gluon_models.inference.predictor import Predictor

TRACKED_TASKS = ("detection", "plates", "containers")
T = TypeVar("T")
U = TypeVar("U")


class StreamTracker:
    """Tracks a model's results in one video, in the coordinates of its first frame."""

    def __init__(self, model: "Predictor[Any]", threshold: float) -> None:
        # SciPy is slow to load, and pictures don't need it.
        from gluon_models.video.passages import Passages
        from gluon_models.video.tracker import Tracker

        if model.spec.task not in TRACKED_TASKS:
            raise UserError("This model finds no boxes to follow. Use a detector, plate or container.")
        self.rescaler = Rescaler()
        self.box_tracker: Tracker | None = None
        if model.spec.task == "detection":
            self.box_tracker = Tracker(threshold, shared_classes=chain(*model.spec.shared_boxes))
        self.tracker: Tracker | Passages = self.box_tracker or Passages(threshold)

    def update(self, pixels: np.ndarray, result: Any, seconds: float) -> tuple[np.ndarray, Any, Any]:
        """Return `pixels`, `result` and its tracked part, all at the first frame's size."""
        pixels, result = self.rescaler.to_reference(pixels, result)
        if self.box_tracker:
            return pixels, result, self.box_tracker.update(result, seconds, pixels)
        return pixels, result, self.tracker.update(result, seconds)


class Following:
    """Takes the results of `sources` in order, and lets each video's earlier frames add to its later ones."""

    def __init__(
        self, model: "Predictor[Any]", sources: Sequence[Source], threshold: float | None, track: bool
    ) -> None:
        self._model, self._threshold = model, model.resolve_threshold(threshold)
        self._tracker = StreamTracker(model, self._threshold) if track else None
        self.least_score = self._tracker.tracker.least_score if self._tracker else threshold  # To ask the model for.
        for source in sources:
            if track and source.kind == "image":
                raise UserError(f"{source}: is a still picture, and tracking needs a video or a camera.")

    def __call__(self, frame: Frame, result: Any) -> Any:
        if frame.source.kind == "image":
            return result
        if frame.number == 0:
            self._follow = self._model.follower()
            self._tracker = self._tracker and StreamTracker(self._model, self._threshold)
        result = self._follow(result, frame.seconds)
        if not self._tracker:
            return result
        pixels = frame.image()
        return self._tracker.rescaler.from_reference(
            self._tracker.update(pixels, result, frame.seconds)[2], size_of(pixels)
        )


def workers_for(sources: Sequence[Source]) -> int:
    """Return how many frames to work on at once. A camera's would go stale while they wait."""
    is_many = len(sources) > 1 or sources[0].kind == "video"
    return usable_cores() + 1 if is_many and all(source.kind != "camera" for source in sources) else 1


def map_to_the_end(function: Callable[[T], U], frames: Iterable[T], workers: int) -> Generator[U, None, None]:
    """Like `map_ahead`, but a video that breaks off gives all that it has before its error."""
    errors = []

    def until_broken() -> Iterator[T]:
        try:
            yield from frames
        except UserError as error:
            errors.append(error)

    yield from map_ahead(function, until_broken(), workers)
    if errors:
        raise errors[0]
