"""The registry: every architecture by name. A net's module, and MXNet, load only when one is built."""

from __future__ import annotations

import math
import os
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from platformdirs import user_cache_path

from gluon_models import __version__, nets
from gluon_models.nets.gluoncv_names import find_alternative, parse_gluoncv_name
from gluon_models.runs import run_files
from gluon_models.runs.spec import MAX_INPUT_SIDE, ModelSpec
from gluon_models.utils.errors import UserError, suggestion
from gluon_models.utils.files import PathLike

if TYPE_CHECKING:
    from gluon_models.core.class_names import Classes
    from gluon_models.core.recipe import Recipe


class Family(NamedTuple):
    """A network's class, and what prediction must know of it without MXNet."""

    recipe: Callable[[], type[Recipe]]  # Calling it imports the class.
    any_size: bool = False  # Its export takes inputs of other sizes than its spec's.
    soft_scores: bool = False  # Its scores grade how good a box is, and so stay well below 1.


class Entry(NamedTuple):
    task: str
    family: Family
    about: str
    settings: dict[str, Any] = {}
    special_task: str | None = None  # A task with the same outputs, but training examples of its own.

    @property
    def training_task(self) -> str:
        return self.special_task or self.task


_OURS = Family(lambda: nets.CenterNet, any_size=True, soft_scores=True)
_CLASSIC = Family(lambda: nets.ClassicCenterNet, any_size=True)
_YOLO = Family(lambda: nets.YoloV3, any_size=True)
_SSD = Family(lambda: nets.Ssd)  # Its priors are tied to its input size.
_READER = Family(lambda: nets.ClassicCrnn)

ARCHITECTURES = {
    "centernet": Entry(
        "detection",
        _OURS,
        "the recommended detector; no download",
        {"backbone": "mobilenetv4", "pyramid": [48, 64, 96], "peaks": False},
    ),
    "centernet_lite": Entry("detection", _OURS, "for fixed scenes and small CPUs; no download"),
    "centernet_resnet18": Entry("detection", _CLASSIC, "the classic CenterNet", {"backbone": "resnet18"}),
    "centernet_resnet34": Entry("detection", _CLASSIC, "the classic CenterNet", {"backbone": "resnet34"}),
    "centernet_resnet50": Entry("detection", _CLASSIC, "the classic CenterNet", {"backbone": "resnet50"}),
    "centernet_dla34": Entry("detection", _CLASSIC, "the classic CenterNet", {"backbone": "dla34"}),
    "centernet_mobilenetv2": Entry("detection", _OURS, "our CenterNet on MobileNetV2", {"backbone": "mobilenetv2"}),
    "yolov3_tiny": Entry(
        "detection",
        _YOLO,
        "YOLOv3-tiny",
        {"backbone": "darknet_tiny", "scales": 2, "neck_width": 256, "neck_depths": [1, 0, 0]},
    ),
    "yolov3_resnet18": Entry(
        "detection",
        _YOLO,
        "YOLOv3 with a light neck",
        {"backbone": "resnet18", "neck_width": 256, "neck_depths": [1, 1, 1], "activation": "relu"},
    ),
    "yolov3_darknet53": Entry("detection", _YOLO, "YOLOv3"),
    "ssd_darknet19": Entry("detection", _SSD, "SSD300"),
    "ssd_resnet18": Entry("detection", _SSD, "SSD300", {"backbone": "resnet18"}),
    "plate_finder": Entry("detection", _OURS, "finds plates and their four corners", {"corners": True}, "plate_scenes"),
    "crnn": Entry("text", Family(lambda: nets.Crnn), "the recommended reader"),
    "crnn_small": Entry("text", _READER, "the classic reader", {"widths": [8, 8, 16, 16, 32, 32, 48, 48, 64, 128]}),
    "crnn_medium": Entry("text", _READER, "the classic reader"),
    "crnn_big": Entry(
        "text", _READER, "the classic reader", {"widths": [32, 32, 64, 64, 128, 128, 196, 196, 256, 256]}
    ),
    "crnn_lstm": Entry("text", _READER, "the classic reader with an LSTM, for longer text", {"lstm": 128}),
    "lanenet": Entry("lanes", Family(lambda: nets.LaneNet), "the recommended lane model"),
    "lanenet_enet": Entry("lanes", Family(lambda: nets.EnetLaneNet), "the paper's LaneNet"),
    "hnet": Entry("homography", Family(lambda: nets.HNet), "the transform to fit a picture's lanes under"),
}
_BUILT_IN = frozenset(ARCHITECTURES)  # `register_model` adds others.

PRETRAINED_FOLDER = Path(__file__).with_name("pretrained")
PRETRAINED = {
    "coco": "finds people, vehicles and the rest of COCO's 80 classes; downloads 167 MB",
    "plate": "finds and reads the Chinese plates in a photo",
    "plate_reader": "reads a crop of one Chinese plate",
    "plate_finder": "finds plates and their four corners",
    "container": "finds and reads the container numbers in a photo",
    "container_finder": "locates container numbers",
    "container_reader": "detects the characters of a container number",
}
# For a backbone, the whole detector that ships with it. Runs start from that, in place of ImageNet's weights.
STARTS = {"mobilenetv4": PRETRAINED_FOLDER / "centernet_start"}
PIPELINES = ("plate", "container")
STAGES = ("finder", "reader")  # Each pipeline has both.


def list_models(task: str | None = None) -> list[str]:
    """List the architectures that can be trained, including registered ones.

    Args:
        task: Only those for this task, such as `detection`, `text` or `lanes`.

    Returns:
        The names that `get_model` and `train` accept.

    Examples:
        >>> list_models("lanes")
        ['lanenet', 'lanenet_enet']
    """
    return [name for name, entry in ARCHITECTURES.items() if task in (None, entry.task)]


def is_built_in(arch: str) -> bool:
    return arch in _BUILT_IN


def takes_any_size(spec: ModelSpec) -> bool:
    # Only the zoo's own models count, so that any other predicts alike whether it is registered or not.
    return is_built_in(spec.arch) and entry(spec.arch).family.any_size


def has_soft_scores(spec: ModelSpec) -> bool:
    return is_built_in(spec.arch) and entry(spec.arch).family.soft_scores


def entry(arch: str) -> Entry:
    if arch in ("coco", "detr_resnet50"):
        raise UserError("coco doesn't train. Let it label your pictures with --save-labels, and train centernet.")
    if arch not in ARCHITECTURES:
        if equivalent := parse_gluoncv_name(str(arch)):
            raise UserError(f"'{arch}' is GluonCV's name. To train that network, pass {equivalent.arch}.")
        if alternative := find_alternative(str(arch)):
            raise UserError(f"GluonCV's '{arch}' is not in this zoo. The most similar model is {alternative}.")
        guess = suggestion(arch, ARCHITECTURES)
        raise UserError(f"There is no model '{arch}'.{guess} `gluon-models list` names them all.")
    return ARCHITECTURES[arch]


def _require_mxnet() -> None:
    import_module("gluon_models.utils.mx")  # Names the extra to install, before a lesser import fails.


def recipe_class(arch: str) -> type[Recipe]:
    known = entry(arch)
    _require_mxnet()
    return known.family.recipe()


def default_spec(arch: str) -> ModelSpec:
    recipe = recipe_class(arch)
    settings = recipe.default_settings | entry(arch).settings
    fields: dict[str, Any] = {"classes": (), "input_size": (320, 320)} | recipe.spec_defaults
    return ModelSpec(arch, entry(arch).task, settings=settings, **fields)


def setting_kinds(arch: str) -> dict[str, Any]:
    """Return the types and bounds of an architecture's own settings."""
    return recipe_class(arch).all_setting_kinds()


def with_settings(spec: ModelSpec, changes: dict[str, Any]) -> ModelSpec:
    settings = spec.settings | changes
    recipe_class(spec.arch).refuse_unheeded(changes, settings.get("backbone"))
    return replace(spec, settings=settings)


def size_sides(size: int | str | Sequence[int]) -> tuple[int, ...]:
    """Return the one or two sides in `320`, `640x480` or a pair."""
    words = size if isinstance(size, Iterable) and not isinstance(size, str) else re.split("[xX×]", str(size))
    try:
        sides = tuple(int(word) for word in words)
    except (TypeError, ValueError, OverflowError):
        sides = ()
    if len(sides) not in (1, 2) or not all(16 <= side <= MAX_INPUT_SIDE for side in sides):
        raise UserError(f"'{size}' is no input size. Pass 320 or 640x480, with sides from 16 to {MAX_INPUT_SIDE}.")
    return sides


def parse_size(size: int | str | Sequence[int], shape: tuple[float, float], arch: str) -> tuple[int, int]:
    """Turn `640x480`, or a longer side for pictures of `shape`, into an input size that `arch` can take."""
    sides = size_sides(size)
    if len(sides) == 1:
        sides = tuple(round(sides[0] * side / max(shape)) for side in shape)
    multiple = recipe_class(arch).size_multiple
    width, height = (math.ceil(max(side, 1) / multiple) * multiple for side in sides)
    return width, height


def build(spec: ModelSpec) -> Recipe:
    net = recipe_class(spec.arch)(spec)
    net.materialise()
    return net


def shipped_start(spec: ModelSpec) -> Path | None:
    """Return the shipped model that a network starts from, if there is one."""
    if spec.arch == "crnn" and spec.settings["grammar"]:  # Its texts are plates.
        return PRETRAINED_FOLDER / "plate_reader"
    return STARTS.get(spec.settings.get("backbone", ""))


def load_backbone(net: Recipe, pretrained: bool | PathLike) -> bool:
    """Load pretrained weights (shipped, published or from a file), and return whether there were any."""
    from gluon_models.nets.backbones import Backbone
    from gluon_models.nets.backbones.weights import load_imagenet

    takes_weights = isinstance(net.backbone, Backbone)
    if not takes_weights and not isinstance(pretrained, bool):
        raise UserError(f"{pretrained}: {net.spec.arch} has no backbone to load it into. Leave out --backbone-weights.")
    if pretrained is True and (start := shipped_start(net.spec)):
        net.inherit(load_net(start))
        return True
    if pretrained is False or not takes_weights:
        return False
    return load_imagenet(net.backbone, None if pretrained is True else pretrained)


def create_missing_weights_error(spec: ModelSpec) -> UserError:
    backbone = f" with the backbone {spec.settings['backbone']}" if "backbone" in spec.settings else ""
    return UserError(f"{spec.arch}{backbone} has no pretrained weights. Omit that argument to start from random ones.")


def get_model(
    arch: str,
    classes: Classes | None = None,
    size: int | str | Sequence[int] | None = None,
    pretrained: bool | PathLike | None = None,
    *,
    pretrained_base: bool | None = None,
    ctx: Any = None,
    **settings: Any,
) -> Recipe:
    """Create an initialized Gluon network.

    Args:
        arch: A name from `list_models`, a pretrained model such as `plate_reader`, or GluonCV's name of an
            equivalent network, such as `yolo3_darknet53_voc`.
        classes: The class names, as a list or separated by commas; a number N for the names "0" to "N-1"; or a
            reader's alphabet. Required for a detector, unless its name implies them.
        size: The input size: `"640x480"`, `(width, height)`, or the longer side.
        pretrained: True loads the weights that training starts from, or those of a pretrained model of this name.
            A path loads backbone weights from that file. By default, only a name that is no architecture has weights.
        pretrained_base: True loads the weights that training starts from. It is the default for GluonCV's names.
        ctx: The MXNet context, or a list of contexts, for the parameters. By default the CPU.
        **settings: The architecture's own settings, such as `backbone`.

    Returns:
        The network.

    Raises:
        UserError: A name or a setting is unknown, `classes` is missing or invalid, the requested weights don't exist
            or can't be downloaded, or `ctx` is not usable.

    Examples:
        >>> get_model("centernet_lite", classes=["bolt", "nut"], size=128).classes
        ('bolt', 'nut')
    """
    _require_mxnet()
    from gluon_models.core.class_names import parse_classes
    from gluon_models.utils.validation import checked_options

    if gluoncv_model := parse_gluoncv_name(str(arch)):
        if pretrained is True or settings.pop("transfer", None):
            raise UserError(
                f"GluonCV's trained weights for {arch} can't be downloaded here. Pass its .params file to "
                'import_gluoncv, use get_model("coco") for a trained detector, or omit `pretrained` and `transfer`.'
            )
        arch, size = gluoncv_model.arch, gluoncv_model.size if size is None else size
        classes = gluoncv_model.get_classes() if classes is None else classes
        pretrained_base = pretrained_base is not False
    if not isinstance(pretrained, bool | str | os.PathLike | None):
        raise UserError(f"pretrained must be True, False or the path of a weights file, but is {pretrained!r}.")
    is_trained_model = arch in PRETRAINED and (arch not in ARCHITECTURES or pretrained is True)
    source = load_net(arch) if is_trained_model else None

    spec = source.spec if source else default_spec(arch)
    if settings:
        spec = with_settings(spec, checked_options(settings, setting_kinds(spec.arch), arch))
    if size is not None:
        spec = replace(spec, input_size=parse_size(size, spec.input_size, spec.arch))
    if classes is not None:
        spec = replace(spec, classes=parse_classes(classes, spec.task))
    if source and spec != source.spec:
        entry(spec.arch)  # Raises for a pretrained model whose architecture is not trainable, and so can't change.
    if not spec.classes:
        raise UserError(f'{arch} needs its classes, as in get_model("{arch}", classes=["pill"]).')

    if source and pretrained in (None, True):
        net = source if spec == source.spec else source.rebuilt(**vars(spec))
    else:
        net = build(spec)
        if (weights := pretrained or bool(pretrained_base)) and not load_backbone(net, weights):
            raise create_missing_weights_error(spec)
    if ctx is not None:
        _move_parameters(net, ctx)
    return net


def _move_parameters(net: Recipe, ctx: Any) -> None:
    from gluon_models.utils.mx import mx

    contexts = list(ctx) if isinstance(ctx, list | tuple) else [ctx]
    if not (contexts and all(isinstance(context, mx.Context) for context in contexts)):
        raise UserError(f"ctx must be an MXNet context such as mx.cpu() or mx.gpu(0), or a list, but is {ctx!r}.")
    try:
        for context in contexts:
            mx.nd.zeros(1, context).wait_to_read()
    except mx.MXNetError as error:
        cause = str(error).splitlines()[-1]
        raise UserError(f"MXNet can't use ctx={ctx} ({cause}). `gluon-models doctor` lists the GPUs.") from error
    net.collect_params().reset_ctx(contexts)


def coco_folder() -> Path:
    """Return where `coco` is kept once it has been fetched and exported. It is too large to ship."""
    return user_cache_path("gluon-models") / f"coco-{__version__}"


def is_pretrained(path: Path) -> bool:
    """Return whether `path` is one of the zoo's own trained models, or a file of one."""
    return any(path.resolve().is_relative_to(folder.resolve()) for folder in (PRETRAINED_FOLDER, coco_folder()))


def locate(model: PathLike) -> Path:
    """Return the file or folder that `model` stands for. A pretrained name wins over a folder without a model."""
    path = Path(model)
    if path.is_file() or any((path / name).exists() for name in (run_files.ONNX, run_files.WEIGHTS)):
        return path
    if str(model) in PRETRAINED:
        return coco_folder() if str(model) == "coco" else PRETRAINED_FOLDER / str(model)
    if (path / run_files.UNFINISHED).is_dir():
        raise UserError(f"{path}: its training has not finished. {unfinished_advice(path)}")
    cause = "holds no trained model" if path.exists() else "no such model"
    raise UserError(f"{path}: {cause}. Pass a run folder, an .onnx file, or one of: {', '.join(PRETRAINED)}.")


def unfinished_advice(folder: Path) -> str:
    """Return what can be done with the run that stopped in `folder`."""
    staging = folder / run_files.UNFINISHED
    if not (staging / run_files.SETTINGS).exists():
        return "Nothing was saved, so start it again."
    if not (staging / run_files.WEIGHTS).exists():
        return "Continue it with --resume."
    export = shlex.join(["gluon-models", "export", str(staging), "--out", "so_far.onnx"])
    return f"Continue it with --resume, or take its best weights so far with: {export}"


def pipeline(model: PathLike) -> tuple[str, dict[str, Path]] | None:
    """Return the name of the pipeline that `model` stands for and its stages' models, or None for one network.

    A folder is a pipeline if it holds runs named like `container_finder` and `container_reader`.
    """
    for name in PIPELINES:
        stages = {stage: Path(model, f"{name}_{stage}") for stage in STAGES}
        if all(path.is_dir() for path in stages.values()):
            return name, stages
    if str(model) in PIPELINES and locate(model).parent == PRETRAINED_FOLDER:
        return str(model), {stage: PRETRAINED_FOLDER / f"{model}_{stage}" for stage in STAGES}
    return None


def load_net(model: PathLike) -> Recipe:
    """Load a trained model as a Gluon network.

    Args:
        model: A run directory, a weights file, or the name of a pretrained model.

    Returns:
        The network, with its parameters on the CPU.

    Raises:
        UserError: `model` doesn't exist, is a pipeline or an ONNX file, or has an architecture that is not registered.

    Examples:
        >>> load_net("plate_reader").spec.arch
        'crnn'
    """
    _require_mxnet()
    from gluon_models.runs.checkpoint import Checkpoint

    if stages := pipeline(model):
        raise UserError(
            f"{model}: a pipeline. Name one of its models: {', '.join(p.name for p in stages[1].values())}."
        )
    path = locate(model)
    if path == coco_folder():
        from gluon_models.nets.detr_coco import load_coco

        return load_coco(path.with_name("detr-resnet-50.safetensors"))
    if path.suffix == ".onnx" and path.is_file():
        raise UserError(f"{path}: an export holds no Gluon weights. Pass the run folder that it came from.")
    path = path / run_files.WEIGHTS if path.is_dir() else path
    checkpoint = Checkpoint.load(path)
    if (arch := checkpoint.spec.arch) not in ARCHITECTURES:
        raise UserError(
            f"{path}: holds a '{arch}', which is not among this zoo's models. Its export predicts as it is, but for "
            f'this, first call gluon_models.register_model("{arch}", ...) with its class.'
        )
    net = build(checkpoint.spec)
    net.set_weights(checkpoint.arrays, path)
    return net
