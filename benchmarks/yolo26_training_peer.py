"""Times YOLO26n's training, offline, with Ultralytics' own trainer. It is AGPL, so this runs in its own process.

    PEER_PYTHON benchmarks/yolo26_training_peer.py DATASET --size 640 --batch-size 64 --workers 16

DATASET has `images` and `labels` directories, directly or under `train`, or with `train` under them. The last line
printed is JSON, with the steady-state `images_per_second`. Augmentation and mixed precision are the trainer's defaults.
"""

import argparse
import io
import json
import math
import os
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

directory = tempfile.TemporaryDirectory()
os.environ |= {"YOLO_OFFLINE": "1", "YOLO_VERBOSE": "false", "YOLO_CONFIG_DIR": directory.name}

import torch
import ultralytics
import yaml
from ultralytics.data.utils import IMG_FORMATS, img2label_paths
from ultralytics.engine import trainer as trainer_module
from ultralytics.models.yolo.detect import DetectionTrainer

MIN_EPOCH_BATCHES = 50
WARMUP_BATCHES = 5
PREFETCH_FACTOR = 4  # Ultralytics' value. The batches that were prefetched during start-up are not measured.


class MeasurementCompleteError(Exception):
    """Leaves the training loop before its final validation."""


class RateMeter:
    """A callback for the end of each batch. It skips the warm-up, and stops training after `seconds` more."""

    def __init__(self, warmup_batches: int, seconds: float) -> None:
        self.warmup_batches, self.seconds = warmup_batches, seconds
        self.batch_count, self.start, self.elapsed = 0, 0.0, 0.0

    def __call__(self, trainer: DetectionTrainer) -> None:
        self.batch_count += 1
        if self.batch_count == self.warmup_batches:
            self.start = self._read_clock()
        elif self.batch_count > self.warmup_batches and time.perf_counter() - self.start >= self.seconds:
            self.elapsed = self._read_clock() - self.start
            raise MeasurementCompleteError

    def _read_clock(self) -> float:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter()


def write_dataset_config(dataset: Path, batch_size: int) -> Path:
    """Write the dataset's YAML file. The image list is repeated to whole batches, so that epochs add no overhead."""
    image_directory = next(filter(Path.is_dir, (dataset / name for name in ("images/train", "train/images", "images"))))
    paths = sorted(str(path) for path in image_directory.rglob("*") if path.suffix[1:].lower() in IMG_FORMATS)
    label_paths = filter(Path.exists, map(Path, img2label_paths(paths)))
    class_ids = {int(line.split()[0]) for path in label_paths for line in path.read_text().splitlines() if line.strip()}
    image_count = batch_size * max(MIN_EPOCH_BATCHES, math.ceil(len(paths) / batch_size))
    train_list, val_list, config_path = (Path(directory.name, name) for name in ("train.txt", "val.txt", "data.yaml"))
    train_list.write_text("\n".join(paths[index % len(paths)] for index in range(image_count)))
    val_list.write_text(paths[0])
    config_path.write_text(yaml.safe_dump({"train": str(train_list), "val": str(val_list), "nc": max(class_ids) + 1}))
    return config_path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--size", type=int, default=640, help="the side of the square input")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--cache", action="store_true", help="keep the decoded images in memory")
    parser.add_argument("--device", default="0")
    parser.add_argument("--seconds", type=float, default=8, help="the duration of the measurement")
    arguments = parser.parse_args()

    trainer_module.check_amp = lambda model: arguments.device != "cpu"  # The check downloads a model.
    overrides = {
        "model": "yolo26n.yaml",
        "data": str(write_dataset_config(arguments.dataset.resolve(), arguments.batch_size)),
        "project": directory.name,
        "imgsz": arguments.size,
        "batch": arguments.batch_size,
        "workers": arguments.workers,
        "cache": arguments.cache and "ram",
        "device": arguments.device,
    }
    disabled = dict.fromkeys(("pretrained", "val", "plots", "save", "deterministic"), False)
    trainer = DetectionTrainer(overrides=overrides | disabled)
    meter = RateMeter(WARMUP_BATCHES + PREFETCH_FACTOR * arguments.workers, arguments.seconds)
    trainer.add_callback("on_train_batch_end", meter)
    try:
        with redirect_stdout(io.StringIO()):  # Hides the progress bars.
            trainer.train()
    except MeasurementCompleteError:
        measured_batches = meter.batch_count - meter.warmup_batches
        result = {
            "images_per_second": round(measured_batches * trainer.batch_size / meter.elapsed, 1),
            "measured_batches": measured_batches,
            "size": trainer.args.imgsz,
            "batch_size": trainer.batch_size,
            "workers": trainer.train_loader.num_workers,
            "amp": trainer.amp,
            "ultralytics": ultralytics.__version__,
        }
        print(json.dumps(result), flush=True)
