"""A few real training steps, by which `doctor` judges devices: `python -m gluon_models.engine.trial 0,1`."""

import sys

import numpy as np

from gluon_models import zoo
from gluon_models.data.detection.transforms import Scene
from gluon_models.engine.cluster import Cluster
from gluon_models.engine.executors import choose_executor
from gluon_models.engine.feed import ExampleFeed
from gluon_models.engine.settings import TrainSettings
from gluon_models.tasks.base import Examples
from gluon_models.utils.errors import UserError
from gluon_models.utils.geometry import box_corners

STEPS = 8


def _square(index: int, rng: np.random.Generator, progress: float) -> Scene:
    image = rng.integers(0, 64, (64, 64, 3), np.uint8)
    image[16:48, 16:48] = 255
    return Scene(image, box_corners(np.array([[16, 16, 48, 48]], np.float32)), np.array([0]))


def try_training(devices: str) -> None:
    """Raise an error unless a small detector starts to learn on `devices`."""
    executor, net = choose_executor(devices), zoo.get_model("centernet_lite", ["square"], 64)
    settings = TrainSettings(batch_size=4 * len(executor.devices), optimizer="muon", workers=1)
    batch = ExampleFeed(Examples(1, _square), net, settings, Cluster()).batch(0, 0)
    learner = executor.create_learner(net, settings, Cluster())
    first, *_, last = (learner.step(batch, settings.learning_rate) for _ in range(STEPS))
    if not (first and last and sum(last.values()) < sum(first.values())):
        raise UserError(f"the loss went from {first} to {last} in {STEPS} steps")


if __name__ == "__main__":
    try:
        try_training(sys.argv[1])
    except UserError as error:
        sys.exit(str(error))
