"""GluonCV's detector names, and the architectures that correspond to them."""

import re
from typing import NamedTuple

VOC_CLASSES = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable", "dog",
    "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor",
)  # fmt: skip

# The networks that exist here with the same layers: each one's architecture, and GluonCV's input size.
_EQUIVALENTS = {
    "center_net_resnet18_v1b": ("centernet_resnet18", 512),
    "center_net_resnet50_v1b": ("centernet_resnet50", 512),
    "yolo3_darknet53": ("yolov3_darknet53", 416),
}
# For the others, the first pattern that matches gives the most similar architecture.
_ALTERNATIVES = {
    r"center_net_resnet18.*dcnv2": "centernet_resnet18 with deformable=True",
    r"center_net_resnet.*dcnv2": "centernet_resnet50 with deformable=True",
    r"center_net_resnet18": "centernet_resnet18",
    r"center_net_resnet": "centernet_resnet50",
    r"center_net_dla34": "centernet_dla34",
    r"yolo3_mobilenet": "yolov3_tiny or yolov3_resnet18",
    r"yolo3_": "yolov3_darknet53",
    r"ssd_\d+_vgg": "ssd_darknet19",
    r"ssd_\d+_": "ssd_resnet18",
    r"center_net_|(faster|mask)_rcnn_": "centernet",
}


class GluonCvModel(NamedTuple):
    arch: str
    size: int
    dataset: str  # voc, coco or custom

    def get_classes(self) -> tuple[str, ...] | None:
        """Return the dataset's classes in GluonCV's order, or None for `custom`."""
        from gluon_models.nets.detr_coco import CLASSES as COCO_CLASSES

        return {"voc": VOC_CLASSES, "coco": COCO_CLASSES}.get(self.dataset)


def parse_gluoncv_name(name: str) -> GluonCvModel | None:
    """Return the equivalent of a name such as `yolo3_darknet53_voc`, or None if it has none."""
    network, _, dataset = name.lower().rpartition("_")
    if network in _EQUIVALENTS and dataset in ("voc", "coco", "custom"):
        return GluonCvModel(*_EQUIVALENTS[network], dataset)
    return None


def find_alternative(name: str) -> str | None:
    """Return the architecture that is most similar to a GluonCV detector, or None if `name` is no such name."""
    return next((arch for pattern, arch in _ALTERNATIVES.items() if re.match(pattern, name.lower())), None)
