"""ModelSpec: everything but the weights that a model needs to run."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, TypedDict

from gluon_models.utils.errors import UserError

FORMAT_VERSION = 3
METADATA_KEY = "gluon_models.spec"  # Where ONNX and safetensors files hold the spec.
MAX_INPUT_SIDE = 4096
# An export has these inside its graph. Stored beside the rest, they would tell its user to normalise a second time.
_GLUON_ONLY, _GLUON_KEY = ("colour_order", "mean", "std"), "gluon_weights_only"
_DESCRIPTION_KEY = "onnx"
# By the format that added them and a setting that marks a family: settings, with the values that describe older models.
_ADDED_SETTINGS: dict[tuple[int, str], dict[str, Any]] = {
    (2, "voting"): {"peaks": True, "poses": "none"},  # Our CenterNets
    (2, "neck_depths"): {"dense": False},  # YOLOv3
    (2, "scales"): {"slim": 1},  # YOLOv3 and SSD
    (3, "voting"): {"multiscale": False},
}


class Crop(NamedTuple):
    """A fixed camera's frame, and the part of it to look at."""

    width: int
    height: int
    x0: int
    y0: int
    x1: int
    y1: int

    @property
    def frame(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def window(self) -> tuple[int, int, int, int]:
        return self.x0, self.y0, self.x1, self.y1


class StoredProvenance(TypedDict):
    """The serialized form of `data.provenance.Provenance`. The strings are base64."""

    is_complete: bool
    trained: str
    held_out: str
    signatures: str


@dataclass(frozen=True)
class ModelSpec:
    arch: str
    task: str
    classes: tuple[str, ...]  # For a reader, the alphabet without the blank.
    input_size: tuple[int, int]  # width, height
    settings: dict[str, Any] = field(default_factory=dict)  # The architecture's own: backbone, anchors, ...
    resize: str = "letterbox"  # or "stretch", or "unpadded": scaled to fit either way round
    colour_order: str = "RGB"  # Of the Gluon network, and of `mean` and `std`. Exports take BGR bytes.
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    threshold: float = 0.3
    nms_iou: float = 0.5  # 1 turns suppression off.
    tile: int | None = None  # Detect in overlapping tiles of this many source pixels.
    crop: Crop | None = None
    precision: str = "fp32"
    value_range: tuple[float, ...] | None = None  # Black and white in the 16-bit or float images that it learnt from.
    shared_boxes: tuple[Sequence[str], ...] = ()  # Sets of classes that its labels put on one box, as results may.
    image_sides: tuple[int, ...] | None = None  # The least and the greatest longer side of the images it learnt from.
    portable: bool = False  # An export that takes one picture of `input_size`, and no other.
    provenance: StoredProvenance | None = field(default=None, repr=False, compare=False)  # None if unknown.

    def __post_init__(self) -> None:
        if self.crop:  # JSON has it as six numbers.
            object.__setattr__(self, "crop", Crop(*self.crop))

    def __str__(self) -> str:
        classes = ", ".join(self.classes) if len(self.classes) <= 4 else f"{len(self.classes)} classes"
        width, height = self.input_size
        return f"{self.arch} ({classes}) at {width}x{height}, {self.precision}"

    def window(self, size: tuple[int, int]) -> tuple[int, ...]:
        """Return the part of a frame of `size` that the model looks at, as x0, y0, x1, y1."""
        return self.crop.window if self.crop and self.crop.frame == size else (0, 0, *size)

    def to_json(self, description: Mapping[str, Any] | None = None) -> str:
        """Return the stored form. An export's `description` is for other programs, and is never read back."""
        fields = {"format_version": FORMAT_VERSION, **asdict(self)}
        if self.provenance is None:
            del fields["provenance"]
        if description:
            fields[_DESCRIPTION_KEY] = description
        fields[_GLUON_KEY] = {name: fields.pop(name) for name in _GLUON_ONLY}
        return json.dumps(fields, ensure_ascii=False, indent=1)

    @classmethod
    def from_json(cls, text: str | None, source: object) -> "ModelSpec":
        """Parse a stored spec. `source` names its file in errors."""
        if text is None:
            raise UserError(f"{source}: holds no gluon-models spec. Only models made by gluon-models can be run.")
        try:
            fields = json.loads(text)
            version = fields.pop("format_version")
            fields.pop(_DESCRIPTION_KEY, None)
            fields |= fields.pop(_GLUON_KEY, {})
            for (first_version, mark), added in _ADDED_SETTINGS.items():
                if version < first_version and mark in fields["settings"]:
                    fields["settings"] |= added
            if version <= FORMAT_VERSION:
                return cls(**fields | {name: tuple(v) for name, v in fields.items() if isinstance(v, list)})
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise UserError(f"{source}: its model spec is damaged ({error}).") from error
        raise UserError(
            f"{source}: saved in format {version}, but this gluon-models reads up to format {FORMAT_VERSION}. "
            "Upgrade gluon-models."
        )
