import json

import numpy as np
import pytest
from helpers import ROOT, python, save_image, write

from gluon_models import Ctu_CenterNet, Ctu_CRNN, Ctu_SSD, Ctu_YoloV3, UserError, load
from gluon_models.data.synthetic.pills import write_pills
from gluon_models.tasks import base


def test_an_existing_program_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(base, "NEAR_ZERO", 0)  # These runs are too short to learn.
    write_pills("pills", 4)
    save_image(tmp_path / "pills/test/001.png")
    ctu = Ctu_CenterNet(USEGPU="", image_size=64)
    ctu.InitModel(DataDir="pills", batch_size=1, Pre_Model=None, num_workers=0, backbone="resnet18")
    ctu.train(
        TrainNum=2, learning_rate=0.001, lr_decay_epoch="50,100,150,200", lr_decay=0.9, ModelPath="./Model", optim=0
    )
    assert ctu.predict(ctu.read_image("pills/test/001.png"), 0.5)["image_result"].shape == (48, 64, 3)
    ctu.InitModel(DataDir="pills", Pre_Model="./Model")
    ctu.train(TrainNum=1, ModelPath="./Model", optim=1)
    assert load("Model").spec.arch == load("Model/previous/1").spec.arch == "centernet_resnet18"


@pytest.mark.parametrize(
    ("facade", "backbone", "arch"), [(Ctu_YoloV3, None, "yolov3_tiny"), (Ctu_SSD, "resnet18", "ssd_resnet18")]
)
def test_the_other_detectors(facade, backbone, arch, tmp_path):
    write_pills(tmp_path / "pills", 4)
    ctu = facade(USEGPU="-1", image_size=96)
    ctu.InitModel(tmp_path / "pills", batch_size=2, backbone=backbone)
    ctu.train(TrainNum=1, ModelPath=tmp_path / "Model", optim=2)
    assert ctu.model.spec.arch == arch and ctu.predict(np.zeros((50, 50, 3), np.uint8), 0.0)["bbox"]


def test_the_options_of_init_model_reach_the_run(tmp_path):
    write_pills(tmp_path / "pills", 4, size=(64, 64))
    ctu = Ctu_CenterNet(USEGPU="", image_size=64)
    options = {"learning_rate": 0.0123, "epochs": 2, "weight_decay": 0.25, "precision": "fp32", "out": tmp_path / "run"}
    ctu.InitModel(tmp_path / "pills", backbone="lite", **options)
    with pytest.raises(UserError, match="no effect without lr_decay_epoch"):
        ctu.train(lr_decay=0.5)
    ctu.train(optim=1, lr_decay_epoch="1")
    settings = json.loads((tmp_path / "run/training.json").read_text())["settings"]
    expected = {"learning_rate": 0.0123, "epochs": 2, "weight_decay": 0.25, "optimizer": "sgd", "milestones": [0.5]}
    assert {name: settings[name] for name in expected} == expected


def test_a_result(pill_run, pills, tmp_path):
    ctu = Ctu_CenterNet(USEGPU="")
    ctu.LoadModel(pill_run.path)
    image = ctu.read_image(pills / "test/DataImage/000.jpg")
    untouched = image.copy()
    result = ctu.predict(image, 0.3, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
    best = next(iter(load(pill_run).predict(image, 0.3)))
    box, class_id, name, score = result["bbox"][0]
    assert (box, class_id, name, score) == (tuple(np.rint(best.box)), best.class_id, best.label, f"{best.score:.0%}")
    assert {type(value) for value in (*box, class_id)} == {int} and result["time"] > 0
    assert np.array_equal(image, untouched) and not np.array_equal(result["image_result"], image)
    assert ctu.read_image(write(tmp_path / "a.png", "text")) is None and ctu.read_image("missing.png") is None
    with pytest.raises(UserError, match="trained with the mean"):
        ctu.predict(image, 0.5, mean=(0.5, 0.5, 0.5))
    with pytest.raises(UserError, match="is for text"):
        Ctu_CRNN().LoadModel(pill_run.path)


def test_a_missing_gpu_fails_only_training(tmp_path):
    ctu = Ctu_CenterNet(USEGPU="63")
    ctu.InitModel(tmp_path)
    with pytest.raises(UserError, match=r'GPU 63 is not usable: .*USEGPU=""'):
        ctu.train(ModelPath=tmp_path / "Model")


def test_prediction_with_usegpu_needs_neither_a_gpu_nor_mxnet():
    code = """
import sys
sys.modules["mxnet"] = None
from gluon_models import Ctu_CenterNet
ctu = Ctu_CenterNet(USEGPU="0")
ctu.LoadModel(sys.argv[1])
print(len(ctu.predict(ctu.read_image(sys.argv[2]), 0.3)["bbox"]) > 0)
"""
    done = python(code, ROOT / "tests/fixtures/run_format_2", ROOT / "tests/fixtures/pills.png")
    assert done.stdout == "True\n", done.stderr
