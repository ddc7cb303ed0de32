"""The detection task."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from gluon_models import zoo
from gluon_models.data.dataset import Dataset, Problem
from gluon_models.data.detection.reading import BoxSample, class_names, read_detection_set
from gluon_models.data.detection.regions import camera_crop, draw_heat_map
from gluon_models.data.detection.transforms import Augmentation
from gluon_models.runs.spec import MAX_INPUT_SIDE, ModelSpec
from gluon_models.tasks.base import Examples, SizeOption
from gluon_models.tasks.detection import framing
from gluon_models.tasks.detection.input_size import (
    FULL_INPUT_LIMITS,
    MIN_TILE,
    WINDOW_LIMITS,
    InputChoice,
    choose_input,
    compute_standard_side,
    measure_objects,
)
from gluon_models.tasks.detection.scenes import scene_examples
from gluon_models.tasks.detection.scoring import DetectionScoring
from gluon_models.utils.draw import class_colour, outline
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike
from gluon_models.utils.geometry import SAME_BOX, box_corners, iou
from gluon_models.utils.image import Size

SMALLEST_SIZE = 6  # Of an object, in input pixels.
MIN_VOTING_DISTANCE, CROWDED_FRACTION = 28, 0.1  # Between centers, in input pixels; and of the objects that are closer.
STEADY_SIZES = 0.25  # A standard deviation of log size.
MOSAIC_PART = 0.4  # As a share of the input: a larger object is seldom whole in a quarter of a mosaic.
MIN_ELONGATION = 2.5  # The ratio of the sides of an elongated box.
SHARED_OFTEN = 0.1  # Two classes that share fewer of the rarer one's boxes were labelled so by mistake.

Window = Annotated[int, Meta(ge=0, le=MAX_INPUT_SIDE, multiple_of=32, description="a multiple of 32, or 0 for none")]


@dataclass
class DetectionTask(DetectionScoring):
    """The object detection task. Its fields are options of `train`; subclass it to change loading or augmentation.

    Args:
        rescale_labels: Whether to rescale the boxes of images that were resized after labeling.
        rename: A mapping from old to new class names. Classes with the same new name are merged.
        augment: Overrides of the augmentation parameters, such as `{"mosaic": 0}`.
        tile: The side of the tiles for training and prediction, in source pixels. None uses tiles only if necessary.
        crop: Whether to restrict a fixed camera's images to the region that contains the labeled objects.
        window: The side of the random training crops, in input pixels: a multiple of 32, or 0 for whole images. None
            selects it from the object sizes.
    """

    rescale_labels: bool = False
    rename: Mapping[str, str] = field(default_factory=dict)
    augment: Mapping[str, Any] = field(default_factory=dict)
    tile: int | None = None
    crop: bool = False
    window: Window | None = None

    def read(self, data: PathLike, spec: ModelSpec | None = None) -> Dataset[BoxSample]:
        return read_detection_set(data, self.rescale_labels, self.rename)

    def describe(self, dataset: Dataset[BoxSample], input_side: int | None) -> dict[str, Any]:
        train = dataset.split("train")
        used = [sample for sample in dataset.samples if sample.split != "test"]
        counts = Counter(item.name for sample in used for item in sample.objects if not item.crowd)
        for name in sorted(counts.keys() - set(class_names(train))):
            message = f"the class '{name}' occurs only in validation, so it can't be learnt."
            dataset.problems.append(Problem(str(dataset.root), message))
        summary: dict[str, Any] = {"boxes": dict(sorted(counts.items()))}
        if class_names(train):
            side, tile = (input_side, self.tile) if input_side else choose_input(train, self.tile, WINDOW_LIMITS)
            extents = framing.relative_sizes(train, tile) * side
            quantiles = np.quantile(extents, [0, 0.5, 1]).round(1).tolist()
            summary |= {"input_side": side, **({"tile": tile} if tile else {})}
            summary["box_size_at_input"] = dict(zip(("smallest", "median", "largest"), quantiles, strict=True))
            if (tiny := np.mean(extents < SMALLEST_SIZE)) > 0.1:
                message = f"{tiny:.0%} of the boxes are under {SMALLEST_SIZE} pixels at an input of {side}."
                option = "a smaller --tile" if tile else "--tile"
                dataset.problems.append(Problem(str(dataset.root), f"{message} Pass {option}, or a larger --size."))
        return summary

    def bind_spec(self, spec: ModelSpec) -> "DetectionTask":
        return replace(self, tile=spec.tile)

    def fit_spec(self, spec: ModelSpec, samples: Sequence[BoxSample], size: SizeOption, inherited: bool) -> ModelSpec:
        classes = class_names(samples)
        if not classes:
            raise UserError(f"{samples[0].image.parent}: no training image has a labelled object. Label some first.")
        if self.tile is not None and not MIN_TILE <= self.tile <= MAX_INPUT_SIDE:
            raise UserError(f"A tile has {MIN_TILE} to {MAX_INPUT_SIDE} pixels a side, not {self.tile}.")
        crop, tile = camera_crop(samples) if self.crop else None, self.tile or spec.tile
        # A trained model's input size was chosen for what it looked at.
        keeps_size = inherited and not (self.tile or crop or spec.crop)
        spec = replace(spec, classes=classes, tile=tile, crop=crop, shared_boxes=_shared_boxes(samples))
        samples = framing.cropped(samples, spec)
        recipe = zoo.recipe_class(spec.arch)
        if size is None and "input_size" in recipe.spec_defaults:
            size = spec.input_size if keeps_size else max(spec.input_size)
        elif size is None:
            inherited_side = max(spec.input_size) if keeps_size else None
            side, tile = self._choose_input(samples, spec, inherited_side)
            size = spec.input_size if (side, tile) == (inherited_side, spec.tile) else side
        sides = [max(sample.size) for sample in samples]
        input_size = zoo.parse_size(size, framing.usual_shape(samples, tile), spec.arch)
        spec = replace(spec, input_size=input_size, tile=tile, image_sides=(min(sides), max(sides)))
        fitted = recipe.fit_settings(spec, framing.input_box_sizes(samples, spec))
        if "poses" in spec.settings:
            fitted["poses"] = self._fitting_poses(samples, spec) if recipe.learns_from_poses(spec) else "none"
        if spec.settings.get("voting") and _is_crowded(samples, spec):
            fitted["voting"] = False
        return zoo.with_settings(spec, fitted)

    def _choose_input(self, samples: Sequence[BoxSample], spec: ModelSpec, inherited_side: int | None) -> InputChoice:
        recipe = zoo.recipe_class(spec.arch)
        limits = WINDOW_LIMITS if recipe.learns_from_windows(spec) and self.window != 0 else FULL_INPUT_LIMITS
        limits = limits._replace(object_scale=recipe.object_scale)
        if self.generates_examples:  # A pipeline stage: its generator and its pipeline assume the standard input.
            side = inherited_side or compute_standard_side(samples, measure_objects(samples), spec.tile, limits)
            return InputChoice(side, spec.tile)
        return choose_input(samples, spec.tile, limits, inherited_side)

    def inherit(self, spec: ModelSpec) -> ModelSpec:
        return zoo.with_settings(spec, {"poses": None}) if "poses" in spec.settings else spec

    def _fitting_poses(self, samples: Sequence[BoxSample], spec: ModelSpec) -> str:
        if given := spec.settings["poses"]:
            return given
        if self.generates_examples or self.augment.keys() & {"mirror", "flip", "rotate"}:
            return "none"
        # Objects of one size are mostly seen from above, where no side is up.
        return "turned" if framing.size_spread(samples, spec.tile) < STEADY_SIZES else "mirrored"

    def frame(self, samples: Sequence[BoxSample], spec: ModelSpec) -> Size:
        """Return the size of a training example: a window where that saves time, else the whole input."""
        can_learn = zoo.recipe_class(spec.arch).learns_from_windows(spec)
        if self.window and not can_learn:
            raise UserError(f"This {spec.arch} learns from whole pictures only. Leave out `window`.")
        side = framing.fitting_window(samples, spec) if self.window is None and can_learn else self.window
        width, height = spec.input_size
        return (min(side, width), min(side, height)) if side and "window" not in self.lacks else (width, height)

    def augmentation(self, samples: Sequence[BoxSample], spec: ModelSpec) -> Augmentation:
        if _has_spanning_objects(samples, spec):
            # Cropping a crack also narrows its true box, but the clipped label keeps the width of the whole crack.
            how = Augmentation(scale=0.15, shift=0.05, mosaic=0)
        elif framing.size_spread(samples, spec.tile) >= STEADY_SIZES:
            how = Augmentation(scale=0.5, stretch=0.2, shift=0.15)
        elif zoo.recipe_class(spec.arch).learns_from_windows(spec):
            # Where each class always has one size, as under a fixed camera, that size is worth learning.
            how = Augmentation(scale=0.06, stretch=0.02)
        else:
            how = Augmentation()
        if self.frame(samples, spec) != spec.input_size:
            how = replace(how, mosaic=0, shift=0.05, visible=0.5)
        elif np.mean(framing.relative_sizes(samples, spec.tile) > MOSAIC_PART) > 0.5:
            how = replace(how, mosaic=0)
        how = how.changed(self.augment)
        # A mirror can turn one class into another, as with arrows and characters.
        return replace(how, mirror=len(spec.classes) == 1) if how.mirror is None else how

    def examples(self, samples: Sequence[BoxSample], spec: ModelSpec) -> Examples:
        samples = framing.cropped(samples, spec)
        return scene_examples(samples, spec, self.frame(samples, spec), self.augmentation(samples, spec))

    def training_defaults(self, samples: Sequence[BoxSample], spec: ModelSpec) -> dict[str, Any]:
        if not zoo.recipe_class(spec.arch).learns_from_windows(spec):
            return {}
        samples = framing.cropped(samples, spec)
        objects = sum(len(framing.learnt_boxes(sample)) for sample in samples)
        return {"default_steps": framing.steps_to_learn(objects, self.frame(samples, spec))}

    def pictures(self, samples: Sequence[BoxSample], spec: ModelSpec) -> dict[str, np.ndarray]:
        return {"Where the labelled objects lie": draw_heat_map(samples, spec.crop)} if spec.crop else {}

    def mismatches(self, dataset: Dataset[BoxSample], samples: Sequence[BoxSample], spec: ModelSpec) -> list[Problem]:
        ours, theirs = set(spec.classes), set(class_names(samples))
        messages = [f"the model doesn't know the class '{name}', which scores 0." for name in sorted(theirs - ours)]
        return [Problem(str(dataset.root), message) for message in messages]

    def draw_truth(self, sample: BoxSample) -> np.ndarray:
        picture = sample.read((480, 480))
        for item in sample.objects:
            corners = np.array(item.corners or box_corners(np.array(item.box))) * picture.shape[1] / sample.size[0]
            note = " (ignored)" if item.crowd else " (difficult)" if item.difficult else ""
            outline(picture, corners, class_colour(item.name), item.name + note)
        return picture


def _has_spanning_objects(samples: Sequence[BoxSample], spec: ModelSpec) -> bool:
    """Return whether the median object is elongated, and longer than half of the input."""
    shorter, longer = np.sort(framing.input_box_sizes(samples, spec), 1).T
    return bool(np.median(longer) > max(spec.input_size) / 2 and np.median(longer / shorter) > MIN_ELONGATION)


def _is_crowded(samples: Sequence[BoxSample], spec: ModelSpec) -> bool:
    """Return whether objects are so close in the input that box voting would average neighbors."""
    scales = np.concatenate([[framing.input_scale(s, spec)] * len(framing.learnt_boxes(s)) for s in samples])
    return np.mean(measure_objects(samples).center_distances * scales < MIN_VOTING_DISTANCE) > CROWDED_FRACTION


def _shared_boxes(samples: Sequence[BoxSample]) -> tuple[list[str], ...]:
    """Return the sets of classes that the labels put on one box, as `person` and `rider`."""
    counts, together = Counter[str](), Counter[frozenset[str]]()
    for sample in samples:
        names = np.array([item.name for item in sample.objects if not item.crowd])
        counts.update(names.tolist())
        if len(set(names)) > 1:
            boxes = framing.learnt_boxes(sample)
            together.update(frozenset(names[iou(box[None], boxes)[0] > SAME_BOX].tolist()) for box in boxes)
    # Each such box has been counted once for each of its classes.
    boxes_of = {names: count / len(names) for names, count in together.items() if len(names) > 1}
    usual = (names for names, count in boxes_of.items() if count >= SHARED_OFTEN * min(map(counts.__getitem__, names)))
    return tuple(sorted(map(sorted, usual)))
