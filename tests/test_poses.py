"""Training on mirrored and turned pictures, with each pose's classes scored apart."""

import cv2
import numpy as np
import pytest
from helpers import labelled, noise, voc_text, write

import gluon_models as gm
from gluon_models import zoo
from gluon_models.data.detection.poses import poses_of
from gluon_models.data.detection.transforms import Augmentation, Scene, augment
from gluon_models.engine.cluster import Cluster
from gluon_models.engine.device_learner import make_learner
from gluon_models.engine.learner import Batch
from gluon_models.engine.settings import TrainSettings
from gluon_models.nets import CenterNet
from gluon_models.nets.layers import conv_bn
from gluon_models.tasks.detection.task import DetectionTask
from gluon_models.utils.geometry import box_corners
from gluon_models.utils.image import write_image
from gluon_models.utils.mx import mx

STILL = Augmentation(scale=0, stretch=0, shift=0, colour=0, hue=0)
ARROW = np.array([[1, 0], [0, 1], [0, 0.4], [-1, 0.4], [-1, -0.4], [0, -0.4], [0, -1]])
ARROWS = {"right": ARROW, "left": -ARROW, "down": ARROW[:, ::-1], "up": -ARROW[:, ::-1]}


@pytest.mark.parametrize("pose", poses_of({"poses": "turned"}), ids=str)
def test_a_pose_moves_pixels_and_boxes_as_numpy_does(pose):
    image = np.zeros((64, 96, 3), np.uint8)
    image[10:20, 30:70] = 255
    expected = np.rot90(image[:, ::-1] if pose.mirror else image, -pose.angle // 90)
    scene = Scene(image, box_corners(np.array([[30.0, 10, 70, 20]])), np.array([0]), outlined=False)
    posed = augment([(scene, (96, 64))], expected.shape[1::-1], STILL, np.random.default_rng(0), pose=pose)
    rows, columns = np.nonzero(expected[..., 0])
    assert np.array_equal(posed.image, expected) and posed.pose == pose
    assert posed.objects[0][0] == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


@pytest.mark.parametrize(
    ("arch", "sides", "changes", "poses"),
    [
        ("centernet", (20, 21), {}, "turned"),
        ("centernet", (10, 40), {}, "mirrored"),
        ("centernet", (20, 21), {"mirror": False}, "none"),
        ("centernet_lite", (20, 21), {}, "none"),
    ],
)
def test_the_poses_suit_the_set(tmp_path, arch, sides, changes, poses):
    for side in sides:
        labelled(tmp_path / f"{side}.jpg", objects=[("a", 1, 1, side, side)])
    task = DetectionTask(augment=changes)
    trained_before = zoo.with_settings(zoo.default_spec(arch), {"poses": "turned"})
    spec = task.fit_spec(task.inherit(trained_before), task.read(tmp_path).samples, None, inherited=True)
    assert spec.settings["poses"] == poses


@pytest.mark.parametrize("multiscale", [False, True])
def test_a_step_in_poses_is_the_same_on_two_devices_as_on_one(multiscale):
    rng, poses = np.random.default_rng(0), poses_of({"poses": "turned"})
    scene = Scene(noise((64, 64)), box_corners(np.array([[10.0, 10, 40, 30]])), np.array([1]))
    scenes = [augment([(scene, (64, 64))], (64, 64), STILL, rng, pose=poses[index]) for index in (0, 1, 2, 5)]
    layers = []
    for devices in ([mx.cpu(0)], [mx.cpu(0), mx.cpu(1)]):
        mx.random.seed(0)
        net = gm.get_model("centernet", ["a", "b"], 64, pretrained=True, poses="turned", multiscale=multiscale)
        net = net.for_training()
        targets = [np.stack(arrays) for arrays in zip(*(net.encode(each).arrays for each in scenes), strict=True)]
        settings = TrainSettings(optimizer="sgd", fixed_statistics=True, bfloat16=False)
        learner = make_learner(net, settings, devices, Cluster())
        learner.step(Batch(np.stack([each.image for each in scenes]), targets, 4), 0.01)
        layers.append(net.get_weights()["pose_layers.weight"])
    assert np.flatnonzero(layers[0].any(1)).tolist() == [1, 2, 5]  # The upright pose has no layer of its own.
    assert layers[1] == pytest.approx(layers[0], rel=1e-2, abs=1e-6)


class WideCenterNet(CenterNet):
    """Adds a layer in front of the backbone, and changes the width of the features that the heads read."""

    def __init__(self, spec):
        super().__init__(spec)
        self.stem = conv_bn(3, 1)
        self.neck.mixers[0].add(conv_bn(80))

    def hybrid_forward(self, F, images):
        return super().hybrid_forward(F, self.stem(images))


def test_a_subclass_trains_in_poses_through_its_own_forward_pass(tmp_path):
    gm.register_model("wide", WideCenterNet, peaks=False)
    labelled(tmp_path / "a.jpg", objects=[("a", 1, 1, 20, 20)])
    task = DetectionTask()
    spec = task.fit_spec(zoo.default_spec("wide"), task.read(tmp_path).samples, 64, inherited=False)
    assert spec.settings["poses"] == "turned"
    net = zoo.build(spec).for_training()
    scene = Scene(noise((64, 64)), box_corners(np.array([[10.0, 10, 40, 30]])), np.array([0]))
    scene = augment([(scene, (64, 64))], (64, 64), STILL, np.random.default_rng(0), pose=poses_of(spec.settings)[3])
    batch = Batch(scene.image[None], [array[None] for array in net.encode(scene).arrays], 1)
    initial_stem = net.get_weights()["stem.0.weight"]
    make_learner(net, TrainSettings(optimizer="sgd", weight_decay=0), [mx.cpu()], Cluster()).step(batch, 0.01)
    weights = net.get_weights()
    assert weights["pose_layers.weight"].shape == (8, 80)
    assert np.flatnonzero(weights["pose_layers.weight"].any(1)).tolist() == [3]
    assert not np.array_equal(weights["stem.0.weight"], initial_stem)


def write_arrows(folder, count, rng):
    for number in range(count):
        image, objects = rng.integers(0, 90, (128, 128, 3), np.uint8), []
        for place in ((32, 32), (96, 32), (32, 96), (96, 96)):
            name, middle = rng.choice(list(ARROWS)), place + rng.integers(-10, 11, 2)
            cv2.fillPoly(image, [np.int32(ARROWS[name] * 16 + middle)], rng.integers(150, 256, 3).tolist())
            objects.append((name, *middle - 16, *middle + 17))
        write_image(folder / f"{number}.png", image)
        write(folder / f"{number}.xml", voc_text(objects, (128, 128)))


def test_classes_that_a_pose_turns_into_each_other_stay_apart(tmp_path):
    rng = np.random.default_rng(0)
    write_arrows(tmp_path / "data/train", 24, rng)
    write_arrows(tmp_path / "data/val", 12, rng)
    run = gm.train("centernet", tmp_path / "data", tmp_path / "run", default_steps=160, size=128, precision="fp32")
    net = gm.load_net(run)
    assert net.spec.settings["poses"] == "turned" and run.metrics["mAP50"] > 0.95
    assert net.get_weights().keys() == gm.get_model("centernet", list(ARROWS)).get_weights().keys()
