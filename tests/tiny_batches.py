"""Each architecture at a tiny input size, with a batch of synthetic examples for it."""

import os

import cv2
import numpy as np

from gluon_models import zoo
from gluon_models.data.detection.transforms import Scene
from gluon_models.data.lanes.fit import upwards
from gluon_models.data.lanes.transforms import Road, draw_instances
from gluon_models.data.text.transforms import Line
from gluon_models.engine.cluster import Cluster
from gluon_models.engine.executors import choose_executor
from gluon_models.engine.feed import ExampleFeed
from gluon_models.engine.settings import TrainSettings
from gluon_models.tasks.base import Examples
from gluon_models.utils.geometry import box_corners
from gluon_models.utils.mx import mx

NAMED = os.environ.get("GLUON_MODELS_TEST_DEVICES")


def scene(index, size):
    image, box = np.full((size[1], size[0], 3), 60, np.uint8), np.array([6, 8, 30, 36]) + 8 * index
    image[box[1] : box[3], box[0] : box[2], 2 * (index % 2)] = 250
    return Scene(image, box_corners(box[None].astype(np.float32)), np.array([index % 2]))


def line(index, size):
    text, image = ["012", "110", "21", "20"][index], np.zeros((size[1], size[0], 3), np.uint8)
    return Line(cv2.putText(image, text, (1, size[1] - 6), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255,) * 3, 2), text)


def road(index, size):
    """Bending lanes on flat ground whose horizon is at v = 0.8, so that f = -1.25 fits them exactly."""
    v = np.linspace(0.7, 0, 30)
    depth = 1 - 1.25 * v
    xs = [0.5 + depth * (side + 0.03 * index + 0.03 * (v / depth) ** 2) for side in (-0.35, 0.3)]
    lanes = [upwards(np.column_stack([x, v])).astype(np.float32)[8:] for x in xs]
    return Road(np.dstack([np.uint8(200) * (draw_instances(lanes, size, 3) > 0)] * 3), lanes)


QUICK = {  # For each task: an example, the classes and the input size.
    "detection": (scene, ["a", "b"], "64x64"),
    "text": (line, list("012"), "64x32"),
    "lanes": (road, None, "96x64"),
    "homography": (road, None, "32x16"),
}


def quick_form(arch, count=4, devices="cpu", model_settings=None, **settings):
    draw, classes, size = QUICK[zoo.entry(arch).task]
    mx.random.seed(0)
    net = zoo.get_model(arch, classes, size, **model_settings or {})
    examples = [draw(index % 4, net.spec.input_size) for index in range(count)]
    settings = TrainSettings(batch_size=count, ema=0, **settings)
    batch = ExampleFeed(Examples(count, lambda i, *_: examples[i]), net, settings, Cluster()).batch(0, 0)
    return choose_executor(devices).create_learner(net, settings, Cluster()), batch, examples
