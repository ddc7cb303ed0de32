"""Pretrain `centernet` on COCO from ImageNet weights, on one GPU.

    python train_scripts/pretraining/pretrain_centernet.py COCO_TRAIN OBJECTS --minutes 12

COCO_TRAIN holds train2017 as images/ of 256x256 pixels, YOLO labels/ and classes.txt. OBJECTS is a detection dataset
whose validation split has COCO's photo ids as file names. A stopped run continues from its checkpoint.
"""

import argparse
import logging
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from coco_photos import load_photos
from mosaics import MosaicPlanner, render_mosaics

from gluon_models import zoo
from gluon_models.catalogue import predictor_for
from gluon_models.core.recipe import Recipe
from gluon_models.engine.cluster import Cluster
from gluon_models.engine.loaders import loader_count
from gluon_models.engine.settings import TrainSettings
from gluon_models.engine.torch_executor.backend import TorchBackend
from gluon_models.engine.torch_executor.cuda_graphs import WARMUP_CALL_COUNT
from gluon_models.engine.torch_executor.learner import TorchLearner
from gluon_models.engine.trainer import Trainer
from gluon_models.nets.backbones.weights import load_imagenet
from gluon_models.runs import run_files
from gluon_models.runs.checkpoint import Checkpoint, Weights
from gluon_models.tasks.detection.task import DetectionTask
from gluon_models.utils.mx import mx

SETTINGS = TrainSettings(
    optimizer="muon", learning_rate=4e-3, backbone_rate=0.6, weight_decay=0.04, warmup=0.01, ema=0.999
)
NETWORK_SETTINGS = {"multiscale": True, "pyramid": [48, 80, 128], "voting": False}
INPUT_SIZE = (416, 416)
MAX_RELATIVE_GAIN = 2.5  # Of a BatchNorm channel at the start, over the median of its layer.
log = logging.getLogger("gluon_models.pretraining")


class MosaicLearner(TorchLearner):
    """Keeps all photos on the device, and renders each batch there."""

    def __init__(
        self, net: Recipe, settings: TrainSettings, device: torch.device, images: np.ndarray, side: int, compiles: bool
    ) -> None:
        super().__init__(net, settings, device, Cluster(), compiles)
        photos = torch.from_numpy(images).to(device)

        def render_input(plans: torch.Tensor) -> torch.Tensor:
            return self._normalize(render_mosaics(photos, plans, side))

        self._render_input = torch.compile(render_input, dynamic=False, disable=device.type == "cpu")

    def prepare_images(self, images: torch.Tensor) -> torch.Tensor:
        return self._render_input(images)


def limit_gains(weights: Weights) -> Weights:
    """Scale down outlying BatchNorm channels. ImageNet's have gains of up to 30 medians, which int8 can't resolve."""
    limited = dict(weights)
    for name in [name for name in weights if name.endswith(".gamma")]:
        gains = np.maximum(abs(weights[name]), 1e-6)
        for key in (name, name.removesuffix("gamma") + "beta"):
            limited[key] = weights[key] * np.minimum(1, MAX_RELATIVE_GAIN * np.median(gains) / gains)
    return limited


def pretrain(arguments: argparse.Namespace) -> None:
    mx.random.seed(SETTINGS.seed)
    task, device = DetectionTask(), torch.device(arguments.device)
    validation = task.read(arguments.objects).split("val")
    photos = load_photos(arguments.coco_train, excluded_ids={int(sample.image.stem) for sample in validation})
    log.info("Read %d photos with %d boxes.", len(photos.labels), sum(map(len, photos.labels)))
    net = zoo.get_model("centernet", photos.classes, INPUT_SIZE, **NETWORK_SETTINGS)
    load_imagenet(net.backbone, arguments.backbone_weights)
    net.set_weights(limit_gains(net.get_weights()))
    backend = TorchBackend(net, device)

    def validate(weights: Weights) -> dict[str, float]:
        backend.set_weights(weights)
        metrics = task.evaluate(predictor_for(backend), validation).summarise()
        return {name: metrics[name] for name in task.headline}

    idle_biases = tuple(f"backbone.{layer}.bias" for layer in net.backbone.slow)  # A BatchNorm follows each.
    settings = replace(SETTINGS, minutes=arguments.minutes, batch_size=arguments.batch_size, frozen=idle_biases)
    torch.backends.cudnn.benchmark = True
    learner = MosaicLearner(net, settings, device, photos.images, arguments.side, arguments.compile)
    photos = photos._replace(images=np.empty(0))  # Frees the host's copy before the loaders fork.
    feed = MosaicPlanner(photos, net, arguments.side, settings.batch_size, settings.seed)
    arguments.out.mkdir(parents=True, exist_ok=True)
    # It validates at the end only, so no checkpoint is chosen by the validation photos.
    trainer = Trainer(learner, feed, validate, 2**31, arguments.out, loader_count(settings.workers))
    if (arguments.out / run_files.STATE).exists():
        trainer.restore(Checkpoint.load(arguments.out / run_files.STATE))
    started = time.monotonic()
    learner.freeze(settings.frozen)
    for step in range(WARMUP_CALL_COUNT + 1):  # Compile and capture before the schedule's clock starts.
        learner.step(feed.batch(step, 0), rate=0)
    log.info("Compiled in %.0f s.", time.monotonic() - started)
    trainer.fit()
    image_count = trainer.state.step * settings.batch_size
    rate = image_count / (trainer.state.seconds - trainer.state.validation_seconds)
    log.info("%d steps, %.1f epochs, %.0f images/s.", trainer.state.step, image_count / len(photos.labels), rate)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("coco_train", type=Path)
    parser.add_argument("objects", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs", "coco_fast"))
    parser.add_argument("--minutes", type=float, default=12)
    parser.add_argument("--side", type=int, default=320, help="of a training image")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--backbone-weights", help="ImageNet weights from a local file")
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True)
    return parser.parse_args()


if __name__ == "__main__":
    pretrain(parse_arguments())
