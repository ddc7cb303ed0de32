"""Detection. Every detector's graph gives `scores` (classes, K) and `boxes` (4, K), and may give `corners` (8, K)."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from gluon_models import zoo
from gluon_models.inference.backends import Backend, run_batch
from gluon_models.inference.batching import MAX_BATCH_SIZE, MAX_CONCURRENT_BATCHES, Outputs
from gluon_models.inference.predictor import Predictor
from gluon_models.results import Detections
from gluon_models.tasks.detection import tiles
from gluon_models.tasks.detection.batch_decoding import decode_batch
from gluon_models.tasks.detection.suppression import one_class_a_box, suppress
from gluon_models.utils.errors import UserError, suggestion
from gluon_models.utils.geometry import sizes
from gluon_models.utils.image import ImageLike, Size, as_bgr, fitted_size, letterbox, resize, size_of
from gluon_models.video.sources import map_ahead

MIN_SCORE = 1e-6
MAX_UNFILTERED_CANDIDATES = 5000
FAR_FROM_TRAINING = 2  # A factor on a picture's side, beyond what augmentation teaches.
log = logging.getLogger(__name__)


def _select_candidates(scores: np.ndarray, threshold: float, max_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the class ids and cell indices of the (classes, cells) `scores` from `threshold` up, highest first.

    Beyond MAX_UNFILTERED_CANDIDATES, a cell keeps only its `max_classes` best classes. No cell is dropped.
    """
    class_ids, cells = np.divmod(np.flatnonzero(scores >= max(threshold, MIN_SCORE)), scores.shape[1])
    if len(cells) > MAX_UNFILTERED_CANDIDATES and len(scores) > max_classes:
        min_scores = np.partition(scores, -max_classes, axis=0)[-max_classes]
        is_kept = scores[class_ids, cells] >= min_scores[cells]
        class_ids, cells = class_ids[is_kept], cells[is_kept]
    order = np.argsort(-scores[class_ids, cells], kind="stable")
    return class_ids[order], cells[order]


def _clipped(found: Detections, size: Size) -> Detections:
    """Clip the boxes to an image of `size`, and drop those with nothing left."""
    found = replace(found, boxes=found.boxes.clip(0, np.array(size * 2, np.float32)))
    visible = sizes(found.boxes).min(1) > 0
    return found if visible.all() else found[visible]


def unpadded_size(size: Size, frame: Size) -> Size:
    """Return the largest size of the same shape that fits in `frame`, upright or on its side."""
    return max(fitted_size(size, frame), fitted_size(size, frame[::-1]))


def _chosen_classes(wanted: str | Iterable[str], known: tuple[str, ...]) -> tuple[str, ...]:
    if isinstance(wanted, str):
        wanted = [wanted] if wanted in known else filter(None, map(str.strip, re.split("[,，]", wanted)))
    names = list(wanted)
    choices = f"This model's classes are: {', '.join(known)}."
    if not names:
        raise UserError(f"No class was named. {choices}")
    for name in names:
        if name not in known:
            raise UserError(f"There is no class '{name}'.{suggestion(str(name), known)} {choices}")
    return tuple(name for name in known if name in names)


class Detector(Predictor[Detections]):
    """The predictor that `load` returns for a detection model. Its `predict` returns `Detections`.

    Args:
        backend: The inference backend that runs the network.
        classes: The classes to report, as a list or as a string such as `person,car`. By default, all of them. Class
            ids remain those of the model.

    Raises:
        UserError: If `classes` is empty, or contains a name that is not a class of the model.
    """

    def __init__(self, backend: Backend, classes: str | Iterable[str] | None = None) -> None:
        self.backend, self.spec = backend, backend.spec
        self.classes = self.spec.classes if classes is None else _chosen_classes(classes, self.spec.classes)
        self._is_chosen = np.isin(self.spec.classes, self.classes)
        self._has_warned_of_scale = False

    def _predict(self, image: np.ndarray, threshold: float) -> Detections:
        self._check_scale(size_of(image))
        return self._select_classes(one_class_a_box(self.find(image, threshold), self.spec.shared_boxes))

    def _predict_list(self, images: Sequence[ImageLike], threshold: float) -> list[Detections]:
        """On a GPU, give each thread a whole batch. A thread for each image would be limited by thread switches."""
        if not self.is_batched or self.spec.tile or self.spec.crop:
            return super()._predict_list(images, threshold)

        batches = [images[start : start + MAX_BATCH_SIZE] for start in range(0, len(images), MAX_BATCH_SIZE)]
        results = map_ahead(lambda batch: self._predict_batch(batch, threshold), batches, MAX_CONCURRENT_BATCHES + 1)
        return [self._select_classes(detections) for batch in results for detections in batch]

    def _predict_batch(self, batch: Sequence[ImageLike], threshold: float) -> list[Detections]:
        images = [as_bgr(image, self.spec.value_range) for image in batch]
        image_sizes = list(map(size_of, images))
        for size in image_sizes:
            self._check_scale(size)
        inputs, fitted_sizes = zip(*(self._prepare_input(image, self.spec.input_size) for image in images), strict=True)
        outputs = run_batch(self.backend, inputs, threshold)
        return decode_batch(outputs, max(threshold, MIN_SCORE), self.spec, image_sizes, fitted_sizes) or [
            one_class_a_box(self._decode_outputs(output, threshold, image, fitted), self.spec.shared_boxes)
            for output, image, fitted in zip(outputs, images, fitted_sizes, strict=True)
        ]

    def _select_classes(self, found: Detections) -> Detections:
        # Only after `one_class_a_box`, or a truck would come back as the car that was the model's second guess.
        return found if len(self.classes) == len(self.spec.classes) else found[self._is_chosen[found.class_ids]]

    def _check_scale(self, size: Size) -> None:
        """Say once if a picture is shrunk or enlarged far more than any in training was. Tiles keep their scale."""
        if self._has_warned_of_scale or self.spec.tile or not self.spec.image_sides:
            return
        x0, y0, x1, y1 = self.spec.window(size)
        side, (least, greatest) = max(x1 - x0, y1 - y0), self.spec.image_sides
        if not least / FAR_FROM_TRAINING < side < greatest * FAR_FROM_TRAINING:
            self._has_warned_of_scale = True
            learnt = f"{least} to {greatest}" if least < greatest else least
            log.warning(
                "A %dx%d picture is far from the training scale: this model learnt from pictures %s pixels long. "
                "That does no harm if it shows the same kind of view. If it shows much more or less, objects will be "
                "missed: cut it into views like those, or train with --tile.",
                *size,
                learnt,
            )

    def find(self, image: np.ndarray, threshold: float, zoom: float = 1) -> Detections:
        """Detect objects in the spec's region of interest, with tiling if the spec has a tile size.

        Unlike `predict`, this neither filters by `classes` nor applies class-agnostic NMS, so a box may be returned for
        several classes.

        Args:
            image: A BGR uint8 image.
            threshold: The minimum confidence score.
            zoom: A scale factor for the input size. It is ignored with tiling, and by a model of fixed input size.

        Returns:
            The detections, in pixels of `image`.
        """
        x0, y0, x1, y1 = self.spec.window(size_of(image))
        image, frame = image[y0:y1, x0:x1], self.spec.input_size
        if zoom != 1 and zoo.takes_any_size(self.spec):
            frame = (round(frame[0] * zoom / 32) * 32, round(frame[1] * zoom / 32) * 32)
        found = (
            self._detect_in_tiles(image, threshold, self.spec.tile)
            if self.spec.tile
            else self.detect(image, threshold, frame)
        )
        return found.shifted(x0, y0) if x0 or y0 else found

    def _detect_in_tiles(self, image: np.ndarray, threshold: float, tile: int) -> Detections:
        whole, cut = [], []
        for window in tiles.windows(size_of(image), tile):
            x0, y0, x1, y1 = window
            # An image smaller than a tile keeps the scale that the model has learnt.
            pixels = letterbox(image[y0:y1, x0:x1], (tile, tile), enlarge=False)[0]
            found = self.detect(pixels, threshold, self.spec.input_size).shifted(x0, y0)
            found = _clipped(found, (x1, y1))
            at_seam = tiles.is_cut(found.boxes, window, size_of(image))
            whole.append(found[~at_seam])
            cut.append(found[at_seam])
        unique = suppress(Detections.joined(whole), min(self.spec.nms_iou, 0.5))
        return Detections.joined([unique, tiles.mend_cut_boxes(unique, Detections.joined(cut))])

    def detect(self, image: np.ndarray, threshold: float, frame: Size, enlarge: bool = True) -> Detections:
        """Detect objects in a single forward pass, without tiling or a region of interest.

        Args:
            image: A BGR uint8 image.
            threshold: The minimum confidence score.
            frame: The width and height of the network input. A portable export always uses its own.
            enlarge: Whether letterboxing upscales an image that is smaller than `frame`.

        Returns:
            The detections after per-class NMS, in pixels of `image`.
        """
        pixels, fitted = self._prepare_input(image, frame, enlarge)
        return self._decode_outputs(run_batch(self.backend, [pixels], threshold)[0], threshold, image, fitted)

    def _prepare_input(self, image: np.ndarray, frame: Size, enlarge: bool = True) -> tuple[np.ndarray, Size]:
        """Return the network's input, and the size of `image` within it."""
        frame = self.spec.input_size if self.spec.portable else frame  # A portable export takes no other.
        if self.spec.resize != "unpadded":
            return letterbox(image, frame, enlarge)
        fitted = unpadded_size(size_of(image), frame)
        return resize(image, fitted), fitted

    def _decode_outputs(self, outputs: Outputs, threshold: float, image: np.ndarray, fitted: Size) -> Detections:
        # One class more than a box can have, for a cell whose best class NMS removes.
        max_classes = 1 + max(map(len, self.spec.shared_boxes), default=1)
        class_ids, cells = _select_candidates(outputs["scores"], threshold, max_classes)
        scale = np.divide(size_of(image), fitted, dtype=np.float32)
        boxes = (outputs["boxes"][:, cells].T.reshape(-1, 2, 2) * scale).reshape(-1, 4)
        corners = outputs["corners"][:, cells].T.reshape(-1, 4, 2) * scale if "corners" in outputs else None
        found = Detections(boxes, outputs["scores"][class_ids, cells], class_ids, self.spec.classes, corners)
        # Suppression comes before clipping, as in GluonCV, whose models must give the same boxes here.
        return _clipped(suppress(found, self.spec.nms_iou), size_of(image))
