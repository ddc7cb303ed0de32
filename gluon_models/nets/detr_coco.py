"""The pretrained `coco`: DETR with the weights that its authors trained, fetched on first use."""

import re
from pathlib import Path

from gluon_models.nets.backbones.hub import fetch_weights, get_download_url, verify_checksum
from gluon_models.nets.detr import LOGITS, WAVES, Detr
from gluon_models.runs.checkpoint import Weights, prefixed, read_safetensors
from gluon_models.runs.spec import ModelSpec

HUB_NAME = "facebook/detr-resnet-50"
CLASSES = (
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat", "traffic light",
    "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog", "horse", "sheep", "cow", "elephant",
    "bear", "zebra", "giraffe", "backpack", "umbrella", "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard",
    "sports ball", "kite", "baseball bat", "baseball glove", "skateboard", "surfboard", "tennis racket", "bottle",
    "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich", "orange", "broccoli",
    "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch", "potted plant", "bed", "dining table", "toilet",
    "tv", "laptop", "mouse", "remote", "keyboard", "cell phone", "microwave", "oven", "toaster", "sink",
    "refrigerator", "book", "clock", "vase", "scissors", "teddy bear", "hair drier", "toothbrush",
)  # fmt: skip
SPEC = ModelSpec("detr_resnet50", "detection", CLASSES, (1333, 800), resize="unpadded", threshold=0.85, nms_iou=1.0)

_NO_CLASS = [0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83, 91]  # Among the published logits.
_RENAMES = (
    (r"^model\.|conv_encoder\.model\.|layers\.|decoder\.(?=layernorm)", ""),
    (r"query_position_embeddings\.weight", "queries"),
    (r"(bn\d|downsample\.1|norm)\.weight", r"\1.gamma"),
    (r"(bn\d|downsample\.1|norm)\.bias", r"\1.beta"),
)


def load_coco(local_copy: Path) -> Detr:
    """Return the trained network. Its weights are downloaded, unless they are at `local_copy`."""
    if local_copy.exists():
        verify_checksum(path := local_copy, HUB_NAME)
    else:
        advice = f"Set HF_ENDPOINT to a mirror of Hugging Face, or save {get_download_url(HUB_NAME)} as {local_copy}."
        path = fetch_weights(HUB_NAME, advice)
    net = Detr(SPEC)
    net.materialise()
    constants = prefixed("places.", WAVES)
    net.set_weights(constants | _in_our_terms(read_safetensors(path)[0]), path)
    return net


def _in_our_terms(published: Weights) -> Weights:
    classes_first = sorted(range(LOGITS), key=_NO_CLASS.__contains__)
    weights = {}
    for name, array in published.items():
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
        weights[name] = array[classes_first] if name.startswith("class_labels") else array
    return weights
