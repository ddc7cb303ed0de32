"""What every model and pipeline offers."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from pathlib import Path
from typing import Generic, TypeVar, overload

import numpy as np

from gluon_models.inference.backends import Backend
from gluon_models.inference.batching import MAX_BATCH_SIZE, BatchingBackend
from gluon_models.inference.streaming import Following, map_to_the_end, workers_for
from gluon_models.results import Result
from gluon_models.runs.spec import ModelSpec
from gluon_models.utils.cores import usable_cores
from gluon_models.utils.display import Displayable, SourceImage
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike
from gluon_models.utils.image import ImageLike, as_bgr
from gluon_models.video.sources import Frame, find_sources, map_ahead

R = TypeVar("R", bound=Result)


class Predictor(Generic[R]):
    """The base class of everything that `load` returns. Several threads may call one predictor.

    The predictor of a registered task implements `_predict(image, threshold)`, which runs `self.backend` on a BGR
    array of `spec.input_size` and returns a result with `to_dict` and `draw`.

    Args:
        backend: Runs the model's graph on one image, and returns the outputs by name.

    Attributes:
        spec: The model's architecture, task, classes, input size and default threshold.
        origins: The directories or files that its networks were loaded from.
    """

    spec: ModelSpec
    origins: tuple[Path, ...] = ()

    def __init__(self, backend: Backend) -> None:
        self.backend, self.spec = backend, backend.spec

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.spec}>"

    @property
    def is_batched(self) -> bool:
        """Whether the back end, or that of a stage, runs the images of concurrent calls in batches."""
        parts = vars(self).values()
        return any(isinstance(p, BatchingBackend) or (isinstance(p, Predictor) and p.is_batched) for p in parts)

    @property
    def thread_count(self) -> int:
        """The number of threads calling `predict` that gives the most images a second."""
        return max(usable_cores() + 1, MAX_BATCH_SIZE if self.is_batched else 0)  # One decodes while the others infer.

    @overload
    def predict(self, image: ImageLike, threshold: float | None = None) -> R: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, image: Sequence[ImageLike], threshold: float | None = None) -> list[R]: ...
    def predict(self, image: ImageLike | Sequence[ImageLike], threshold: float | None = None) -> R | list[R]:
        """Run the model on an image, or on a list of images.

        Args:
            image: A BGR array, a PIL image, an RGB NDArray or a path, or a list of them.
            threshold: The minimum score, from 0 to 1. By default the model's own.

        Returns:
            The task's result, such as `Detections`, in pixels of `image`. For a list of images, a list of results.

        Raises:
            UserError: An image is unreadable, or `threshold` is out of range.

        Examples:
            ```python
            detections = gm.load("runs/pills").predict("photo.jpg", threshold=0.5)
            detections.show()
            ```
        """
        threshold = self.resolve_threshold(threshold)
        if isinstance(image, list | tuple):
            return list(map(self._attach_source, self._predict_list(image, threshold), image))
        result = self._predict(as_bgr(image, self.spec.value_range), threshold)  # type: ignore[arg-type]
        return self._attach_source(result, image)  # type: ignore[arg-type]

    def _attach_source(self, result: R, image: ImageLike) -> R:
        if isinstance(result, Displayable):
            result.set_source(SourceImage(image, self.spec.value_range))
        return result

    def stream(
        self, source: PathLike | int | Sequence[PathLike], threshold: float | None = None, track: bool = False
    ) -> Iterator[tuple[Frame, R]]:
        """Run the model on each frame of a source.

        Args:
            source: An image, a directory, a video, a camera's URL or index, or a list of them.
            threshold: The minimum score, from 0 to 1. By default the model's own.
            track: Give each object an id that persists across the frames of a video.

        Returns:
            An iterator of `(frame, result)` pairs, in order. `frame.pixels` is the BGR image.

        Raises:
            UserError: A source is missing or unreadable, or `track` is set for a still image or for a model that
                returns no boxes.
        """
        sources = find_sources(list(map(str, source if isinstance(source, list | tuple) else [source])))
        follow = Following(self, sources, threshold, track)

        def look(frame: Frame) -> tuple[Frame, R]:
            pixels = frame.image(self.spec.value_range)
            return frame._replace(pixels=pixels), self.predict(pixels, follow.least_score)

        frames = (frame for source in sources for frame in source.frames())
        thread_count = self.thread_count if workers_for(sources) > 1 else 1
        return ((frame, follow(frame, result)) for frame, result in map_to_the_end(look, frames, thread_count))

    def resolve_threshold(self, threshold: float | None) -> float:
        """Return `threshold`, or the model's own for None. Raise UserError unless it is from 0 to 1."""
        if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
            raise UserError(f"The threshold must be from 0 to 1, but is {threshold!r}.")
        return self.spec.threshold if threshold is None else threshold

    def follower(self) -> Callable[..., R]:
        """Return a function to pass one video's results through in order, with their times if they are known.

        It may improve each by the earlier ones.
        """
        return lambda result, seconds=None: result

    def _predict_list(self, images: Sequence[ImageLike], threshold: float) -> list[R]:
        def predict_image(image: ImageLike) -> R:
            return self._predict(as_bgr(image, self.spec.value_range), threshold)

        return list(map_ahead(predict_image, images, self.thread_count if self.is_batched else 1))

    def _predict(self, image: np.ndarray, threshold: float) -> R:
        raise NotImplementedError
