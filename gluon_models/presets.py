"""Named sets of training options: the defaults of architectures, the container stages, and the papers' recipes.

A preset holds only what differs from its network's own `training_defaults`.
"""

from typing import Any

Preset = dict[str, Any]

_MUON: Preset = {"optimizer": "muon", "learning_rate": 0.008}
_READER: Preset = {"batch_size": 64, "learning_rate": 0.005}
# Characters stand close, so their detector works at stride 4 and keeps each box to itself.
_CHARACTERS: Preset = {"widths": [32, 64, 96, 128], "pyramid": [48, 64, 64, 64], "voting": False}
_LIGHT_NECK: Preset = {"neck_depths": [1, 1, 3]}
_SLIM: Preset = {"slim": 4, "batch_size": 16, "learning_rate": 0.006, "precision": "fp32"}
_GENTLE: Preset = {"learning_rate": 5e-5, "backbone_rate": 1.0, "freeze_epochs": 0}

# The trainer's defaults for training an architecture from scratch. `train` applies them for every entry point.
PRESETS: dict[str, Preset] = {
    "plate_finder": _MUON | {"batch_size": 16},
    "crnn_small": _READER,
    "crnn_medium": _READER,
    "crnn_big": _READER,
    "crnn_lstm": _READER,
}

# By one detector for both stages, or the two joined by a plus.
CONTAINER_PRESETS: dict[str, dict[str, Preset]] = {
    "centernet_lite": {"finder": _MUON | {"size": "256x256"}, "reader": _MUON | _CHARACTERS},
    "yolov3_tiny+yolov3_darknet53": {
        "finder": {"size": "288x288", "default_steps": 900},
        "reader": _LIGHT_NECK,
        "slim_reader": _LIGHT_NECK | _SLIM | {"default_steps": 3000},
        "widened_reader": _GENTLE | {"slim": 1, "default_steps": 250},
        "paper": {"finder": {"size": "288x288"}, "reader": {"size": "320x96", "scales": 2}},
    },
}

# The papers' own settings, for `--recipe paper`. They were made for large sets and days on GPUs.
_STEPS: Preset = {"schedule": "step", "decay": 0.1, "backbone_rate": 1.0, "freeze_epochs": 0, "frozen": [], "ema": 0.0}
_SGD: Preset = _STEPS | {"optimizer": "sgd", "learning_rate": 1e-3, "weight_decay": 5e-4}
_CENTERNET_PAPER: Preset = _STEPS | {
    "size_weight": 0.1,
    "offset_weight": 0.1,
    "size": 512,
    "batch_size": 32,
    "optimizer": "adam",
    "learning_rate": 1.25e-4,
    "weight_decay": 0.0,
    "milestones": [90 / 140, 120 / 140],
}
_YOLO_PAPER: Preset = _SGD | {"dense": False, "size": 416, "batch_size": 64, "milestones": [0.8, 0.9]}
_READER_PAPER: Preset = {
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "weight_decay": 0.0,
    "batch_size": 384,
    "schedule": "step",
    "milestones": [0.6, 0.8],
    "warmup": 0.0,
    "ema": 0.0,
    "generated": 0.0,
}
_LANES_PAPER: Preset = {
    "optimizer": "adam",
    "weight_decay": 0.0,
    "schedule": "step",
    "milestones": [],
    "ema": 0.0,
    "repainted": 0.0,
    "augment": dict.fromkeys(("scale", "stretch", "shift", "rotate", "colour", "hue", "mirror"), 0),
}
_ENET_PAPER: Preset = {"size": "512x256", "activation": "prelu", "ridges": False, "order": 3}
PAPER: dict[str, Preset] = {
    "centernet_resnet18": _CENTERNET_PAPER,
    "centernet_resnet34": _CENTERNET_PAPER,
    "centernet_resnet50": _CENTERNET_PAPER,
    "centernet_dla34": _CENTERNET_PAPER,
    "yolov3_tiny": _YOLO_PAPER,
    "yolov3_darknet53": _YOLO_PAPER,
    "ssd_darknet19": _SGD | {"scales": [0.2, 0.9], "batch_size": 32, "milestones": [2 / 3, 5 / 6]},
    "crnn_small": _READER_PAPER,
    "crnn_medium": _READER_PAPER,
    "crnn_big": _READER_PAPER,
    "lanenet_enet": _LANES_PAPER | _ENET_PAPER | {"learning_rate": 5e-4, "batch_size": 8},
    "hnet": _LANES_PAPER | {"learning_rate": 5e-5, "batch_size": 10, "orders": [3]},
}
