"""Turning GluonCV's .params files into runs."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gluon_models.utils.mx import mx  # noqa: F401  # isort: skip  # First, as it names the extra to install.

from gluon_models import zoo
from gluon_models.nets.centernet_classic import PAPER_WEIGHTS
from gluon_models.own_loop import save
from gluon_models.runs.checkpoint import Weights
from gluon_models.runs.folder import refuse_foreign_files
from gluon_models.runs.params_file import read_params
from gluon_models.runs.spec import ModelSpec
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike

# From GluonCV's parameter names to ours.
_RENAMES = (
    (r"base_network\.base_network\.0\.", "backbone.conv1."),
    (r"base_network\.base_network\.1\.", "backbone.bn1."),
    (r"base_network\.base_network\.([4-7])\.", lambda m: f"backbone.layer{int(m[1]) - 3}."),
    (r"base_network\.deconv\.", "neck."),
    (r"heads\.(\d)\.", lambda m: ("heatmap.", "size.", "offset.")[int(m[1])]),
    (r"stages\.0\.([0-5])\.", r"backbone.stages.0.\1."),
    (r"stages\.0\.(\d+)\.", lambda m: f"backbone.stages.1.{int(m[1]) - 6}."),
    (r"stages\.([12])\.", lambda m: f"backbone.stages.{int(m[1]) + 1}."),
    (r"yolo_blocks\.(\d)\.body\.", r"bodies.\1."),
    (r"yolo_blocks\.(\d)\.tip\.", r"tips.\1."),
    (r"yolo_outputs\.(\d)\.prediction\.", r"heads.\1."),
)  # fmt: skip


def import_gluoncv(params: PathLike, classes: Sequence[str], out: PathLike, size: int | str | None = None) -> Path:
    """Convert GluonCV weights to a run directory that predicts, exports and fine-tunes.

    Args:
        params: A file from `save_parameters` of `center_net_resnet18_v1b`, `center_net_resnet50_v1b` or
            `yolo3_darknet53`.
        classes: The class names, in the order of the GluonCV model.
        out: The run directory to write.
        size: The input size, as `"640x480"` or one side of a square. By default 512 for CenterNet and 416 for YOLOv3.

    Returns:
        The run directory.

    Raises:
        UserError: `params` is unreadable or holds another network, `classes` doesn't match its class count, or `out`
            holds files that are not part of a run.

    Examples:
        ```python
        model = gm.load(gm.import_gluoncv("old.params", ["car", "person"], "runs/old"))
        ```
    """
    refuse_foreign_files(Path(out))  # Before the work, as saving would after it.
    path = Path(params)
    weights = {_our_name(name): array for name, array in read_params(path).items()}
    spec, count = _recognise(weights, path)
    if len(classes) != count or len(set(classes)) != count:
        raise UserError(f"{path}: has {count} classes, but {len(set(classes))} different names were given.")
    input_size = spec.input_size if size is None else zoo.parse_size(size, (1, 1), spec.arch)
    # Its labels are unknown, so any classes may share a box, as they may in GluonCV.
    net = zoo.build(replace(spec, classes=tuple(classes), input_size=input_size, shared_boxes=(list(classes),)))
    net.set_weights(weights, path)
    return save(net, out)


def _our_name(name: str) -> str:
    for pattern, replacement in _RENAMES:
        if re.match(pattern, name):
            return re.sub(pattern, replacement, name, count=1)
    return name


def _recognise(weights: Weights, path: Path) -> tuple[ModelSpec, int]:
    """Return the spec that `weights` fit, and their number of classes."""
    if "yolo_outputs.2.anchors" in weights and "backbone.stages.3.4.body.0.0.weight" in weights:
        anchors = np.concatenate([weights[f"yolo_outputs.{i}.anchors"].reshape(-1, 2) for i in (2, 1, 0)])
        spec = zoo.with_settings(
            zoo.default_spec("yolov3_darknet53"), {"anchors": anchors.tolist(), "class_free": False}
        )
        return replace(spec, input_size=(416, 416)), len(weights["heads.0.bias"]) // 3 - 5
    blocks = {name.split(".")[2] for name in weights if name.startswith("backbone.layer3.")}
    depth = {(2, False): 18, (6, False): 34, (6, True): 50}.get(
        (len(blocks), "backbone.layer1.0.conv3.weight" in weights)
    )
    if depth and "neck.0.weight" in weights and "heatmap.2.bias" in weights:
        spec = zoo.with_settings(zoo.default_spec(f"centernet_resnet{depth}"), PAPER_WEIGHTS)
        return replace(spec, input_size=(512, 512), nms_iou=1.0), len(weights["heatmap.2.bias"])
    raise UserError(
        f"{path}: not a center_net_resnet18_v1b, center_net_resnet50_v1b or yolo3_darknet53 saved by "
        "`save_parameters`. The DCNv2 variants can't be imported, as MXNet has no CPU kernel for them."
    )
