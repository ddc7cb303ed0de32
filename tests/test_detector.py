"""The default detector, and what every detector does with a set's labels."""

import json

import numpy as np
import pytest
import safetensors.numpy
from helpers import detections, labelled, noise, python, save_image, voc_text, write

import gluon_models as gm
from gluon_models import zoo
from gluon_models.data.detection.transforms import Scene
from gluon_models.data.synthetic.pills import write_pills
from gluon_models.runs.spec import METADATA_KEY
from gluon_models.tasks.detection.suppression import one_class_a_box
from gluon_models.tasks.detection.task import DetectionTask
from gluon_models.utils.geometry import box_corners
from gluon_models.utils.image import read_image


def fitted(folder, arch="centernet", spec=None, size=None, **options):
    task = DetectionTask(**options)
    samples = task.read(folder).samples
    spec = task.fit_spec(spec or zoo.default_spec(arch), samples, size, inherited=spec is not None)
    return task, samples, spec


def test_the_default_detector_learns_from_windows_with_no_download(tmp_path, monkeypatch):
    write_pills(tmp_path / "data/train", 24, seed=0, size=(320, 256))
    write_pills(tmp_path / "data/val", 8, seed=1, size=(320, 256))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    code = """
import sys, gluon_models as gm
run = gm.train("centernet", sys.argv[1], sys.argv[2], default_steps=120, size=320, window=128, precision="int8")
print(run.metrics["mAP50"], "huggingface_hub" in sys.modules)
"""
    done = python(code, tmp_path / "data", tmp_path / "run")
    assert done.returncode == 0, done.stderr
    score, has_tried_the_hub = done.stdout.split()
    assert float(score) > 0.9 and has_tried_the_hub == "False"


def test_windows_show_small_objects_at_the_inputs_scale_and_widen_at_the_end(tmp_path):
    for index in range(3):
        labelled(tmp_path / f"{index}.jpg", objects=[("a", 300, 200, 328, 228)], size=(640, 480))
        save_image(tmp_path / f"{index}.jpg", (640, 480))
    task, samples, spec = fitted(tmp_path, augment={"scale": 0, "stretch": 0})
    examples, rng = task.examples(samples, spec), np.random.default_rng(0)
    early = [examples.draw(index, rng, 0) for index in range(examples.length)]
    assert spec.input_size == (640, 480) and examples.length == 3 * 8
    assert {scene.image.shape for scene in early} == {(192, 192, 3)}
    boxes = np.concatenate([scene.objects[0] for scene in early])
    assert len(boxes) > len(early) / 2 and np.median(boxes[:, 2:] - boxes[:, :2]) == pytest.approx(28)
    assert examples.draw(0, rng, 0.9).image.shape == (384, 384, 3) and examples.places(0.9) == 4
    assert DetectionTask(window=0).frame(samples, spec) == (640, 480)


def test_large_objects_are_learnt_from_whole_pictures(tmp_path):
    labelled(tmp_path / "0.jpg", objects=[("a", 5, 5, 50, 40)])
    task, samples, spec = fitted(tmp_path, size=384)
    assert task.frame(samples, spec) == spec.input_size


def test_a_centernet_of_format_1_opens_and_fine_tunes_as_the_resnet_that_it_is(tmp_path):
    settings = {"backbone": "resnet18_trimmed", "pyramid": [64, 64, 128]}
    net = zoo.get_model("centernet", ["pill"], 64, peaks=True, poses="none", **settings)
    settings |= {"widths": None, "corners": False, "voting": True, "flip_test": False}
    stored = {"format_version": 1, "arch": "centernet", "task": "detection", "classes": ["pill"]}
    metadata = {METADATA_KEY: json.dumps(stored | {"input_size": [64, 64], "settings": settings})}
    write(tmp_path / "old/weights.safetensors", safetensors.numpy.save(net.get_weights(), metadata))
    assert zoo.load_net(tmp_path / "old").spec == net.spec
    for index in range(3):
        labelled(tmp_path / f"data/{index}.jpg")
    run = gm.train("centernet", tmp_path / "data", tmp_path / "new", init=tmp_path / "old", epochs=1, precision="fp32")
    tuned = zoo.load_net(run)
    assert tuned.spec.settings == net.spec.settings
    assert np.array_equal(tuned.get_weights()["backbone.conv1.weight"], net.get_weights()["backbone.conv1.weight"])


def test_one_object_comes_back_once_unless_its_classes_share_boxes():
    rows = [("king", 0.9, 0, 0, 20, 40), ("queen", 0.8, 1, 0, 20, 41), ("white", 0.7, 0, 0, 20, 40)]
    found = detections([*rows, ("queen", 0.6, 6, 0, 26, 40)], ["king", "queen", "white"])
    assert one_class_a_box(found, []).labels == ["king", "queen"]
    assert one_class_a_box(found, []).scores == pytest.approx([0.9, 0.6])
    assert one_class_a_box(found, [["king", "white"], ["queen", "white"]]).labels == ["king", "white", "queen"]


def test_a_trained_model_gives_no_box_twice(pill_run, pills):
    model = gm.load(pill_run)
    images = [read_image(path) for path in sorted((pills / "test/DataImage").iterdir())]
    assert sum(len(model.find(image, 0.01)) - len(model.predict(image, 0.01)) for image in images) > 0
    for found in model.predict(images, 0.01):
        assert len(np.unique(found.boxes, axis=0)) == len(found)


def test_classes_that_the_labels_put_on_one_box_are_both_learnt(tmp_path):
    for index in range(12):
        rider = [("person", 2, 2, 30, 30), ("rider", 2, 2, 30, 30)]
        slip = [("bus", 34, 2, 60, 30)] * (index == 0)
        others = [("car", 34, 2, 60, 30), ("bus", 2, 32, 30, 46)]
        labelled(tmp_path / f"{index}.jpg", objects=rider + others + slip)
    _, _, spec = fitted(tmp_path, "centernet_lite")
    assert spec.shared_boxes == (["person", "rider"],)
    scene = Scene(noise((64, 64)), box_corners(np.array([[2.0, 2, 22, 22]] * 2)), np.array([2, 3]))
    classes = zoo.build(spec).encode(scene).arrays[0]
    assert sorted(classes[:, 1, 1]) == [2, 3] and (classes[:, 7, 7] == -1).all()


def test_a_picture_far_from_the_training_scale_is_named_once(pill_run, capsys):
    model = gm.load(pill_run)
    model.predict([noise((160, 128)), noise((240, 200))])
    assert capsys.readouterr().err == ""
    model.predict([noise((640, 512))] * 2)
    assert capsys.readouterr().err.count("640x512 picture is far from the training scale") == 1


def test_a_model_that_loses_its_crop_gets_a_new_input_size(tmp_path):
    for index in range(3):
        save_image(tmp_path / f"{index}.jpg", (1280, 720))
        write(tmp_path / f"{index}.xml", voc_text([("a", 600, 300, 660, 360)], (1280, 720)))
    cropped, fresh = fitted(tmp_path, crop=True)[2], fitted(tmp_path)[2]
    assert cropped.input_size != fresh.input_size
    assert fitted(tmp_path, spec=cropped)[2] == fresh
    assert fitted(tmp_path, spec=fresh, crop=True)[2] == cropped
    assert fitted(tmp_path, spec=fitted(tmp_path, size=256)[2])[2].input_size == (256, 160)
