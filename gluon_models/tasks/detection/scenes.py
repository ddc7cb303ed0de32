"""A detection set's training examples: whole pictures, mosaics, and windows aimed at objects."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from gluon_models.data.detection.poses import UPRIGHT, poses_of
from gluon_models.data.detection.reading import BoxSample, boxes_of, class_ids_of
from gluon_models.data.detection.transforms import Augmentation, Scene, augment
from gluon_models.data.image_cache import ImageCache
from gluon_models.runs.spec import ModelSpec
from gluon_models.tasks.base import Examples
from gluon_models.tasks.detection import tiles
from gluon_models.tasks.detection.framing import input_scale
from gluon_models.utils.geometry import box_corners
from gluon_models.utils.image import Size, size_of

MOSAIC_UNTIL = 0.9  # The end of a run sees no seams, as prediction won't.
SMALL_UNTIL = 0.85  # After that, windows are twice as wide, to wean the network off their edges.
POSED_UNTIL = 0.85  # The end of a run sees pictures only as prediction will.
MAX_WINDOWS_PER_IMAGE = 32  # In one epoch. A run has whole epochs, so this bounds the shortest run.
MIN_CACHED_OBJECT_COUNT = 32  # The labels of an image with fewer objects are converted on every access.
MAX_WARP_SIDE = 32766  # The limit of cv2.warpAffine on its source image.
LARGE_IMAGE_PIXEL_COUNT = 1024**2
AIMED = 0.6  # The share of windows that are put on an object. The others fall anywhere.


class SceneCache:
    """Samples as scenes, each shrunk to fit the frame that `frame_for` gives it."""

    def __init__(
        self,
        samples: Sequence[BoxSample],
        classes: Sequence[str],
        frame_for: Callable[[BoxSample], tuple[float, float]],
    ) -> None:
        self._ids = {name: index for index, name in enumerate(classes)}
        self._images = ImageCache(samples, lambda sample: sample.read(frame_for(sample)))
        self._labels = {s: self._convert_labels(s) for s in samples if len(s.objects) >= MIN_CACHED_OBJECT_COUNT}

    def __getitem__(self, sample: BoxSample) -> Scene:
        image = self._images[sample]
        corners, class_ids, outlined = self._labels.get(sample) or self._convert_labels(sample)
        return Scene(image, corners * np.divide(size_of(image), sample.size), class_ids, outlined)

    def _convert_labels(self, sample: BoxSample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the corners in source pixels, the class ids, and whether each object has corners of its own."""
        objects = sample.objects
        corners = box_corners(boxes_of(objects))
        outlined = np.array([item.corners is not None for item in objects], bool)
        for index in np.flatnonzero(outlined):
            corners[index] = objects[index].corners
        return corners, class_ids_of(objects, self._ids), outlined


class _Objects:
    """Draws a set's objects at random, and those of rare classes and of emptier pictures more often."""

    def __init__(self, samples: Sequence[BoxSample]) -> None:
        self._places = [(s, index) for s in samples for index, item in enumerate(s.objects) if not item.crowd]
        names = [sample.objects[index].name for sample, index in self._places]
        counts = Counter(names)
        commonness = [counts[name] * len(sample.objects) for name, (sample, _) in zip(names, self._places, strict=True)]
        self._bounds = np.cumsum(np.power(commonness, -0.5))

    def draw(self, rng: np.random.Generator) -> tuple[BoxSample, int]:
        return self._places[self._bounds.searchsorted(rng.random() * self._bounds[-1])]


def _split_oversized(sample: BoxSample) -> list[BoxSample]:
    """Return overlapping parts of `sample` with sides up to MAX_WARP_SIDE."""
    if max(sample.size) <= MAX_WARP_SIDE:
        return [sample]
    return [sample.cut(window) for window in tiles.windows(sample.size, MAX_WARP_SIDE)]


def scene_examples(samples: Sequence[BoxSample], spec: ModelSpec, frame: Size, how: Augmentation) -> Examples:
    """Return examples of the size `frame` that show `samples` at the scale of the model's input."""

    def shown(sample: BoxSample, zoom: float = 1) -> tuple[float, float]:
        scale = input_scale(sample, spec) * zoom
        return sample.size[0] * scale, sample.size[1] * scale

    def get_cached_size(sample: BoxSample) -> tuple[float, float]:
        zoom = 1 + how.scale
        if math.prod(shown(sample)) > LARGE_IMAGE_PIXEL_COUNT:
            # To shrink by more than 2, `augment` resizes the whole image, which costs far more than one window.
            zoom = np.clip(2 / (zoom * math.sqrt(1 + how.stretch)), 1, zoom)
        return shown(sample, zoom)

    if spec.tile:
        samples = [part for sample in samples for part in _split_oversized(sample)]
    scenes = SceneCache(samples, spec.classes, get_cached_size)
    objects = _Objects(samples)
    # In an epoch, an image comes up once for each frame that it fills.
    frame_counts = np.array([math.prod(shown(sample)) / math.prod(frame) for sample in samples])
    repeats = (frame_counts + 1e-6).astype(int).clip(1, None if frame == spec.input_size else MAX_WINDOWS_PER_IMAGE)
    turns = np.repeat(np.arange(len(samples)), repeats)
    wide = min(2 * frame[0], spec.input_size[0]), min(2 * frame[1], spec.input_size[1])
    poses = poses_of(spec.settings)

    def frame_at(progress: float) -> Size:
        return frame if progress < SMALL_UNTIL else wide

    def places(progress: float) -> int:
        return round(math.prod(frame_at(progress)) / math.prod(frame))

    def draw(index: int, rng: np.random.Generator, progress: float) -> Scene:
        turn = turns[index]
        pose = poses[rng.integers(len(poses))] if progress < POSED_UNTIL else UPRIGHT
        if progress < MOSAIC_UNTIL and rng.random() < how.mosaic:
            chosen = [samples[i] for i in rng.permutation([turn, *rng.choice(turns, 3)])]
            return augment(
                [(scenes[sample], shown(sample)) for sample in chosen], frame_at(progress), how, rng, None, pose
            )
        sample, aim = objects.draw(rng) if repeats[turn] > 1 and rng.random() < AIMED else (samples[turn], None)
        return augment([(scenes[sample], shown(sample))], frame_at(progress), how, rng, aim, pose)

    per_image = max(math.prod(spec.input_size) / math.prod(frame), float(frame_counts.mean()))
    return Examples(len(turns), draw, places, per_image)
