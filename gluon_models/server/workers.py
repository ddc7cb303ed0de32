"""Running a model for many requests at once, behind a bounded queue."""

import asyncio
import base64
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from gluon_models import zoo
from gluon_models.inference.predictor import Predictor
from gluon_models.loading import load
from gluon_models.server.uploads import busy, picture_in
from gluon_models.tasks.detection.detector import Detector
from gluon_models.utils.cores import usable_cores
from gluon_models.utils.decoding import InMemory, count_pixels
from gluon_models.utils.errors import UserError
from gluon_models.utils.image import fitted_size, read_image, resize, size_of

SHOWN_SIDE = 1280
MAX_MEGAPIXELS = 52.0  # Admits a phone's 8192 x 6144 photo.
# A small file can decode to an image of any size. Those above this pixel count run one at a time, on one thread, as
# each thread's inference request retains the memory of its largest input.
MAX_PARALLEL_PIXELS = 13_000_000


class PredictOptions(NamedTuple):
    threshold: float | None
    classes: list[str]  # Each is a class name, or comma-separated names.
    draw: bool


class Workers:
    def __init__(
        self,
        model: str,
        threshold: float | None = None,
        queue: int = 64,
        max_megapixels: float = MAX_MEGAPIXELS,
        **options: Any,
    ) -> None:
        """`queue` pictures may wait beside those that are being run. `options` are those of `load`."""
        if queue < 0:
            raise UserError(f"The queue must hold 0 pictures or more, but is {queue}.")
        if not max_megapixels > 0:
            raise UserError(f"--max-megapixels must be above 0, got {max_megapixels}.")
        self._max_megapixels, self._large_image_pool = max_megapixels, ThreadPoolExecutor(1, "predict-large")
        # A lone request is answered soonest by all the cores together, and a crowd by a core for each.
        self.model = load(model, **options)
        self.model.resolve_threshold(threshold)
        can_share_out = usable_cores() > 1 and options.get("backend", "openvino").lower() == "openvino"
        self._for_a_crowd = load(model, parallel=True, **options) if can_share_out else self.model
        self.threshold, self.in_flight = threshold, 0
        threads = self.model.thread_count
        self._pool, self._most_in_flight = ThreadPoolExecutor(threads, "predict"), threads + queue

    def warm(self) -> None:
        """Compile every network for each kind of size. A blank picture would never reach a pipeline's second stage."""
        Image.init()
        for stage in {*_networks(self.model), *_networks(self._for_a_crowd)}:
            width, height = stage.spec.input_size
            takes_any_size = stage.spec.task == "detection" and zoo.takes_any_size(stage.spec)
            for extra in (0, 32) if takes_any_size else (0,):
                stage.backend(np.zeros((height, width + extra, 3), np.uint8))
            if stage.is_batched:
                stage.backend.run_batch([np.zeros((height, width, 3), np.uint8)] * stage.thread_count, min_score=1)

    async def answer(self, body: bytes, content_type: str, options: PredictOptions) -> bytes:
        """Return the JSON for a request's body."""
        if self.in_flight >= self._most_in_flight:
            raise busy()
        self.in_flight += 1
        try:
            run = asyncio.get_running_loop().run_in_executor
            upload, pixel_count = await run(self._pool, self._inspect_upload, body, content_type)
            is_large = pixel_count > MAX_PARALLEL_PIXELS
            model = self.model if is_large or self.in_flight == 1 else self._for_a_crowd
            return await run(self._large_image_pool if is_large else self._pool, self._answer, model, upload, options)
        finally:
            self.in_flight -= 1

    def _inspect_upload(self, body: bytes, content_type: str) -> tuple[InMemory, int]:
        """Return the image file in `body` and its pixel count, without decoding it."""
        upload = picture_in(body, content_type, PredictOptions._fields)
        pixel_count = count_pixels(upload)
        if pixel_count > self._max_megapixels * 1e6:
            raise UserError(
                f"{upload}: has {pixel_count / 1e6:.1f} megapixels, above the limit of {self._max_megapixels:g}. "
                "Downscale it, or start the server with a higher --max-megapixels."
            )
        return upload, pixel_count

    def _parse_classes(self, values: list[str]) -> list[str]:
        """Return the class names in `values`, which may narrow the server's --classes but not extend them."""
        if not isinstance(self.model, Detector):
            raise UserError(f"'classes' needs a detector, but this model's task is {self.model.spec.task!r}.")
        names = [name for value in values for name in Detector(self.model.backend, value).classes]
        for name in names:
            if name not in self.model.classes:
                raise UserError(f"Class {name!r} is not in the server's --classes: {', '.join(self.model.classes)}.")
        return names

    def _answer(self, model: Predictor[Any], upload: InMemory, options: PredictOptions) -> bytes:
        class_names = self._parse_classes(options.classes) if options.classes else None
        image = read_image(upload, value_range=model.spec.value_range)
        result = model.predict(image, self.threshold if options.threshold is None else options.threshold)
        if class_names:
            result = result[np.isin(result.labels, class_names)]
        answer = {"image": upload.name} | result.to_dict()
        if options.draw:
            answer["drawn"] = f"data:image/jpeg;base64,{base64.b64encode(for_the_page(result.draw(image))).decode()}"
        return json.dumps(answer, ensure_ascii=False).encode()


def _networks(model: Predictor[Any]) -> Iterator[Any]:
    """Yield the model and its stages, as far as they have a back end."""
    if hasattr(model, "backend"):
        yield model
    for part in vars(model).values():
        if isinstance(part, Predictor):
            yield from _networks(part)


def for_the_page(image: np.ndarray) -> bytes:
    """Return a JPEG that is no larger than a screen needs."""
    size = min(fitted_size(size_of(image), (SHOWN_SIDE, SHOWN_SIDE)), size_of(image))
    return cv2.imencode(".jpg", resize(image, size), [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
