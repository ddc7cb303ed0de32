"""The base of every network: a Gluon block that also knows its targets, its losses and its decoding."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta

from gluon_models.core.box_outputs import pad_to_multiple, select_boxes
from gluon_models.core.class_names import Classes, ReuseWeights, parse_classes, parse_reuse_weights
from gluon_models.core.widening import widened_to
from gluon_models.runs.checkpoint import Weights
from gluon_models.runs.spec import ModelSpec
from gluon_models.utils.errors import UserError
from gluon_models.utils.mx import Ops, Tensor, mx, nd, nn
from gluon_models.utils.validation import checked

_BoxLimit = Annotated[int, Meta(ge=-1, le=10**7, description="a number of boxes up to 10,000,000, or -1 for no limit")]
_IouThreshold = Annotated[float, Meta(le=1, description="an IoU up to 1")]


class Targets(NamedTuple):
    """The training targets of one example, as `Recipe.encode` returns them.

    Attributes:
        arrays: The target arrays, without a batch axis. `Recipe.losses` receives them stacked, in this order.
        amount: This example's contribution to the divisor of its batch's loss, such as its number of objects.
    """

    arrays: tuple[np.ndarray, ...]
    # This example's part of what a batch's loss is divided by. Counting here, not in the loss, keeps a step
    # the same however its batch is split over devices.
    amount: float = 1


class Recipe(nn.HybridBlock):
    """The base class of networks: a Gluon block that also defines its targets, losses and decoding.

    The forward pass maps normalized (N, 3, H, W) images to a list of raw outputs, in training and in prediction alike.
    A subclass implements `hybrid_forward`, `encode`, `losses` and `decode`.

    Args:
        spec: The architecture's name, classes, input size and settings.
    """

    default_settings: dict[str, Any] = {}  # Every architecture setting, with its default.
    setting_kinds: dict[str, Any] = {}  # The types and bounds of those that their default's type doesn't describe.
    heeded_by: dict[str, tuple[str, ...]] = {}  # For a setting that only some backbones heed, their names.
    spec_defaults: dict[str, Any] = {}  # Where the family differs from ModelSpec's defaults.
    size_multiple = 32
    object_scale = 1.0  # For a detector, how much larger than usual it needs objects to be in its input.
    backbone: Any = None  # The part that may be pretrained, be frozen at first, and learn at a rate of its own.
    has_fixed_input_size = False  # Its decoding is valid only at `spec.input_size`.
    nms_topk, post_nms = 400, 100  # The defaults of `detect`, which `set_nms` changes.
    revision = 0  # Counts the in-place changes that invalidate a predictor made from this network.

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec

    def __repr__(self) -> str:
        weights = sum(np.prod(parameter.shape) for parameter in self.collect_params().values())
        return f"<{type(self).__name__}: {self.spec}, {weights / 1e6:.2f}M weights>"

    def __str__(self) -> str:
        return super().__repr__()  # Gluon's listing of the layers.

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names, in the order of the class ids. For a reader, its alphabet."""
        return self.spec.classes

    @classmethod
    def all_setting_kinds(cls) -> dict[str, Any]:
        """Return the type of each setting: that in `setting_kinds`, or else the type of its default."""
        plain = {name: Any if default is None else type(default) for name, default in cls.default_settings.items()}
        return {name: cls.setting_kinds.get(name, kind) for name, kind in plain.items()}

    @classmethod
    def refuse_unheeded(cls, changes: Mapping[str, Any], backbone: str | None) -> None:
        """Raise UserError if a setting in `changes` has no effect on `backbone`, according to `heeded_by`."""
        for name, backbones in cls.heeded_by.items():
            if changes.get(name) and backbone not in backbones:
                raise UserError(f"{name} has no effect on {backbone}, only on {', '.join(backbones)}. Leave it out.")

    @classmethod
    def fit_settings(cls, spec: ModelSpec, box_sizes: np.ndarray) -> dict[str, Any]:
        """Return the settings that depend on the training boxes, given as (N, 2) in input pixels."""
        return {}

    @classmethod
    def learns_from_windows(cls, spec: ModelSpec) -> bool:
        """Return whether it may train on small parts of the input, at the input's scale."""
        return False

    @classmethod
    def learns_from_poses(cls, spec: ModelSpec) -> bool:
        """Return whether a mirrored or turned picture can teach it no wrong class."""
        return False

    def training_defaults(self, pretrained: bool) -> dict[str, Any]:
        """Return this network's defaults for the trainer's options.

        Args:
            pretrained: Whether training starts from trained weights.

        Returns:
            The options of `train` whose defaults differ for this network, such as `learning_rate`.
        """
        return {}

    def for_training(self) -> "Recipe":
        """Return the network for `train` to step. It may have more layers, which the finished model is without."""
        return self

    def check_sample(self, sample: Any) -> None:
        """Raise UserError if this network can't learn `sample`."""

    def encode(self, example: Any) -> Targets:
        """Compute the training targets of one example, in NumPy.

        Args:
            example: An augmented example of the task. A detector's has `image`, and `objects` as (boxes, class ids).

        Returns:
            The target arrays, and the example's contribution to the loss divisor.
        """
        raise NotImplementedError

    def training_arrays(self, example: Any) -> tuple[np.ndarray, ...]:
        """Return an augmented example as the (3, H, W) input, followed by its targets."""
        return normalise(example.image[None], self.spec)[0], *self.encode(example).arrays

    def losses(self, F: Ops, outputs: Sequence[Tensor], *targets: Tensor) -> dict[str, Tensor]:
        """Compute the loss terms of a batch.

        Args:
            F: `mxnet.nd` or `mxnet.sym`.
            outputs: The outputs of the forward pass.
            *targets: The arrays from `encode`, each with a batch axis.

        Returns:
            The loss terms by name, each summed over the batch.
        """
        raise NotImplementedError

    def decode(self, F: Ops, outputs: Sequence[Tensor]) -> dict[str, Tensor]:
        """Convert raw outputs to the task's outputs, using only operators that export to ONNX.

        Args:
            F: `mxnet.nd` or `mxnet.sym`.
            outputs: The outputs of the forward pass.

        Returns:
            The outputs by name. A detector's are `scores` (N, classes, K) and `boxes` (N, 4, K) in input pixels.
        """
        raise NotImplementedError

    def infer(self, F: Ops, images: Tensor) -> dict[str, Tensor]:
        """Run the forward pass and `decode` on normalized (N, 3, H, W) `images`. An export contains this graph."""
        return self.decode(F, self(images))

    def detect(
        self, images: Tensor, topk: int | None = None, post_nms: int | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Detect objects in a batch, and return what calling a GluonCV detector returns. NMS is per class.

        Args:
            images: A normalized (N, 3, H, W) NDArray, as GluonCV's `load_test` presets return it.
            topk: The number of candidates per image that enter NMS, or -1 for all. By default 400; see `set_nms`.
            post_nms: The number of rows per image to return, or -1 for all. By default 100; see `set_nms`.

        Returns:
            `(ids, scores, bboxes)`, of the shapes (N, post_nms, 1), (N, post_nms, 1) and (N, post_nms, 4), by
                descending score from 0.01 up. Boxes are `x0, y0, x1, y1` in input pixels. Unused rows are -1.

        Raises:
            UserError: The network is no detector, a limit is invalid, or `images` has an unsupported shape.
        """
        self._require_detector("detect")
        topk = _parse_box_limit("topk", self.nms_topk if topk is None else topk)
        post_nms = _parse_box_limit("post_nms", self.post_nms if post_nms is None else post_nms)
        if not (isinstance(images, nd.NDArray) and images.ndim == 4 and images.shape[1] == 3):
            raise UserError("detect takes a normalized (N, 3, H, W) NDArray. For an image, use as_model(net).predict.")
        width, height = self.spec.input_size
        if self.has_fixed_input_size and images.shape[2:] != (height, width):
            raise UserError(f"{self.spec.arch} takes inputs of (N, 3, {height}, {width}), but got {images.shape}.")
        if self.spec.resize != "unpadded":
            images = pad_to_multiple(images, self.size_multiple)
        with images.context:  # `decode` creates its constants on the default context.
            outputs = self.infer(nd, images)
        return select_boxes(outputs["scores"], outputs["boxes"], self.spec.nms_iou, topk, post_nms)

    def set_nms(
        self, nms_thresh: float | None = None, nms_topk: int | None = None, post_nms: int | None = None
    ) -> None:
        """Set the parameters of non-maximum suppression (NMS). Those that are omitted keep their values.

        Args:
            nms_thresh: The IoU threshold. 1, or a value of 0 or less, disables NMS. It also applies to models that
                `as_model` and `save` create afterwards.
            nms_topk: The default `topk` of `detect`.
            post_nms: The default `post_nms` of `detect`.

        Raises:
            UserError: The network is no detector, or a value is out of range.
        """
        self._require_detector("set_nms")
        iou_threshold = self.spec.nms_iou if nms_thresh is None else checked("nms_thresh", nms_thresh, _IouThreshold)
        iou_threshold = iou_threshold if iou_threshold > 0 else 1.0
        self.nms_topk, self.post_nms = (
            _parse_box_limit("nms_topk", self.nms_topk if nms_topk is None else nms_topk),
            _parse_box_limit("post_nms", self.post_nms if post_nms is None else post_nms),
        )
        if iou_threshold != self.spec.nms_iou:
            self.spec, self.revision = replace(self.spec, nms_iou=iou_threshold), self.revision + 1

    def _require_detector(self, method: str) -> None:
        if self.spec.task != "detection":
            raise UserError(f"{method} is for detectors, but the task of {self.spec.arch} is {self.spec.task}.")

    def class_rows(self) -> dict[str, Sequence[Hashable]]:
        """Return, for each layer that depends on the classes, what each of its output rows means."""
        return {}

    def materialise(self) -> None:
        """Give every parameter its shape and its first value."""
        self.initialize(mx.init.Xavier("uniform", "in", 3))
        self.run_blank_input()

    def run_blank_input(self) -> Sequence[Tensor]:
        """Return the outputs for one all-zero image of at most 320x320 pixels, on the CPU."""
        width, height = self.spec.input_size
        return self(nd.zeros((1, 3, min(height, 320), min(width, 320))))

    def named_parameters(self) -> dict[str, mx.gluon.Parameter]:
        """Return the parameters by their attribute paths, such as `heatmap.bias`."""
        return self._collect_params_with_prefix()

    def get_weights(self) -> Weights:
        """Return a NumPy copy of each parameter, keyed as in `named_parameters`."""
        return {name: p.list_data()[0].asnumpy() for name, p in self.named_parameters().items()}

    def set_weights(self, weights: Weights, source: object = "the weights") -> None:
        """Set every parameter.

        Args:
            weights: Arrays keyed as in `named_parameters`.
            source: The name of their origin, for the error message.

        Raises:
            UserError: An array is missing or has the wrong shape.
        """
        for name, parameter in self.named_parameters().items():
            if name not in weights or weights[name].shape != parameter.shape:
                raise UserError(f"{source}: doesn't fit {self.spec.arch}, which needs {name} of {parameter.shape}.")
            parameter.set_data(nd.array(weights[name]))

    def inherit(self, other: "Recipe", class_sources: Mapping[str, str | None] = {}) -> None:
        """Copy each weight of `other` that has the same name and shape here, and match class rows by class name.

        Args:
            other: The source network.
            class_sources: For a class of this network, the class of `other` to copy instead, or None to copy nothing.
        """

        def find_source(key: Hashable) -> Hashable:
            if isinstance(key, tuple):
                return tuple(map(find_source, key))
            return class_sources.get(key, key) if isinstance(key, str) else key

        ours, theirs = self.get_weights(), other.get_weights()
        our_rows, their_rows = self.class_rows(), other.class_rows()
        if other.spec.settings.get("slim") != self.spec.settings.get("slim"):
            theirs = widened_to(theirs, ours, keeps_rows=our_rows.keys())
        for name in ours.keys() & theirs.keys():
            layer = name.rpartition(".")[0]
            if layer in our_rows and layer in their_rows and ours[name].shape[1:] == theirs[name].shape[1:]:
                learnt = dict(zip(their_rows[layer], theirs[name], strict=True))
                fresh = zip(our_rows[layer], ours[name], strict=True)
                ours[name] = np.stack([learnt.get(find_source(meaning), row) for meaning, row in fresh])
            elif ours[name].shape == theirs[name].shape:
                ours[name] = theirs[name]
        self.set_weights(ours)

    def rebuilt(self, class_sources: Mapping[str, str | None] = {}, **changes: Any) -> "Recipe":
        """Return a network of the same kind whose spec has `changes`, with weights from `inherit`."""
        net = type(self)(replace(self.spec, **changes))
        net.materialise()
        net.inherit(self, class_sources)
        return net

    def reset_class(self, classes: Classes, reuse_weights: ReuseWeights | None = None) -> None:
        """Replace the classes in place. Afterwards, create any `Trainer` and `as_model` predictor again.

        Args:
            classes: The new classes, in any form that `get_model` accepts.
            reuse_weights: The classes that keep trained weights: a `{new: old}` dict of names or indices, or a list of
                those present in both. By default, every class whose name is among the old ones.

        Raises:
            UserError: `classes` is empty or has duplicates, or `reuse_weights` names an unknown class.

        Examples:
            ```python
            net.reset_class(["tablet", "blister"], reuse_weights={"tablet": "pill"})
            ```
        """
        names = parse_classes(classes, self.spec.task)
        if reuse_weights is not None and not self.class_rows():
            raise UserError(f"reuse_weights needs class_rows(), which {type(self).__name__} doesn't implement.")
        class_sources = {} if reuse_weights is None else parse_reuse_weights(reuse_weights, names, self.classes)
        devices = next(iter(self.collect_params().values())).list_ctx()
        net = self.rebuilt(class_sources, classes=names)
        net.collect_params().reset_ctx(devices)
        self.__dict__.update(vars(net), revision=self.revision + 1)


def _parse_box_limit(name: str, value: int) -> int:
    return checked(name, value, _BoxLimit) or -1  # GluonCV also takes 0 for no limit.


def normalise(images: np.ndarray, spec: ModelSpec) -> np.ndarray:
    """Turn (N, H, W, 3) BGR bytes into a network's input. MXNet's own transpose is many times slower."""
    planes = images.transpose(0, 3, 1, 2)
    batch = (planes[:, ::-1] if spec.colour_order == "RGB" else planes).astype(np.float32, order="C")
    batch -= 255 * np.array(spec.mean, np.float32)[:, None, None]
    batch /= 255 * np.array(spec.std, np.float32)[:, None, None]
    return batch
