"""What another program must know to run an export: the text of `spec.json`, which the file holds too."""

from dataclasses import replace
from typing import Any

from gluon_models.catalogue import get_task_entry
from gluon_models.runs.spec import ModelSpec
from gluon_models.tasks.detection import tiles
from gluon_models.utils.geometry import SAME_BOX
from gluon_models.utils.image import PAD_GREY

INPUT = "image"
_FITS = {
    "letterbox": (
        "Scale the picture up or down to the largest rounded size of its own shape that fits input_size. "
        f"Put it at the top left, and fill the rest with {PAD_GREY}."
    ),
    "stretch": "Scale the picture to input_size, whatever its shape.",
    "unpadded": (
        "Scale the picture up or down to the largest rounded size of its own shape that fits input_size, "
        "upright or on its side. Don't pad it."
    ),
}
_FILTER = (
    "While a side is at least twice its target, halve it with OpenCV's INTER_AREA (a factor of 0.5). "
    "Then go to the target with INTER_LINEAR."
)
_OUTPUTS = {
    "detection": {
        "scores": "(N, classes, K): from 0 to 1, for each of K candidates.",
        "boxes": "(N, 4, K): x0, y0, x1, y1 in the input's pixels.",
    },
    "text": {"probabilities": "(N, steps, 1 + classes): the blank, and then the classes."},
    "lanes": {
        "mask": "(N, 1, h, w): how likely each cell of the picture is to lie on a lane.",
        "embedding": "(N, 4, h, w): near for the cells of one lane, and far apart for those of two.",
    },
    "homography": {"homography": "(N, 6, 1): a to f of the matrix [[a, b, c], [0, d, e], [0, f, 1]]."},
}
_CORNERS = "(N, 8, K): x and y of four corners in the input's pixels, clockwise from the top left."


def described(spec: ModelSpec, with_provenance: bool = False) -> str:
    """Return `spec` as JSON, with what follows from it for the export's input and outputs.

    `spec.json` omits the provenance, whose strings are longer than OpenCV's JSON parser accepts.
    """
    spec = spec if with_provenance else replace(spec, provenance=None)
    outputs = dict(_OUTPUTS.get(spec.task) or get_task_entry(spec.task).task().output_descriptions)
    outputs |= {"corners": _CORNERS} if spec.settings.get("corners") else {}
    return spec.to_json({"input": _input(spec), "before": _before(spec), "outputs": outputs, "after": _after(spec)})


def _input(spec: ModelSpec) -> dict[str, Any]:
    width, height = spec.input_size
    sides = [None, None] if spec.resize == "unpadded" else [height, width]
    return {
        "name": INPUT,
        "type": "uint8",
        "layout": "NHWC",
        "shape": [1 if spec.portable else None, *sides, 3],
        "colour_order": "BGR",
        "values": "0 to 255, as they are. The graph normalises them.",
    }


def _before(spec: ModelSpec) -> dict[str, str]:
    """Return the steps from an upright picture to the input, in order."""
    steps = {}
    if spec.value_range:
        black, white = spec.value_range
        steps["depth"] = f"Map values of more than 8 bits from {black:g} and {white:g} to 0 and 256, and clip to bytes."
    if crop := spec.crop:
        steps["crop"] = (
            f"Of a {crop.width}x{crop.height} frame, take x from {crop.x0} to {crop.x1} and y from {crop.y0} to "
            f"{crop.y1}. Take a frame of any other size whole."
        )
    if spec.tile:
        steps["tiles"] = (
            f"Cover it evenly with the fewest squares of {spec.tile} pixels that overlap by {tiles.OVERLAP:.0%} or "
            f"more. Pad a shorter side with {PAD_GREY} at its end. Each square is a picture in what follows."
        )
    return steps | {"resize": _FITS[spec.resize], "filter": _FILTER}


def _after(spec: ModelSpec) -> dict[str, str]:
    """Return the steps from the outputs to a result, in order."""
    if spec.task == "detection":
        return _after_detection(spec)
    if spec.task == "text":
        return {"decode": "Take each step's likeliest symbol, merge runs of one symbol, and drop the blanks."}
    if spec.task == "lanes":
        return {
            "cluster": f"Group the cells whose mask is over {spec.threshold:g} by their embeddings, and fit curves."
        }
    return {}


def _after_detection(spec: ModelSpec) -> dict[str, str]:
    steps = {
        "threshold": f"Keep each pair of a class and a candidate that scores {spec.threshold:g} or more.",
        "scale": "Multiply x and y by the picture's width and height over those that it was scaled to.",
    }
    if spec.nms_iou < 1:
        steps["suppress"] = (
            f"From the best down, drop a box whose IoU with a kept one of its class is over {spec.nms_iou:g}."
        )
    steps["clip"] = "Clip the boxes to the image, and drop empty ones."
    if spec.tile:
        steps["tiles"] = (
            "Move the boxes by their square's origin. Suppress those away from the seams again, at an IoU of "
            f"{min(spec.nms_iou, 0.5):g}. Of those that end at a seam, drop any that a whole box covers, "
            "and join the pieces of each object."
        )
    if spec.crop:
        steps["crop"] = f"If the frame was cropped, move the boxes by {spec.crop.x0} in x and {spec.crop.y0} in y."
    if len(spec.classes) > 1:
        steps["one_class"] = (
            f"From the best down, drop a box whose IoU with a kept one of another class is over {SAME_BOX:g}, "
            "unless one set in shared_boxes holds both classes."
        )
    return steps
