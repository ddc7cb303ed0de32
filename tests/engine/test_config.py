import runpy
import sys
from dataclasses import asdict, dataclass

import pytest
from helpers import ROOT, save_image

import gluon_models as gm
from gluon_models import presets, training
from gluon_models.engine.config import architecture_of, configure, task_of
from gluon_models.engine.learner import Learner
from gluon_models.engine.settings import TrainSettings
from gluon_models.nets import CenterNet, Crnn
from gluon_models.runs.record import RunRecord
from gluon_models.tasks.detection import DetectionTask

LITE = "centernet_lite"
STEPS = {"epochs": 9, "schedule": "step", "milestones": (0.5,), "batch_size": 32}


@pytest.fixture
def paper(monkeypatch):
    options = STEPS | {"size": 96, "voting": False, "augment": {"mosaic": 0, "hue": 0.1}}
    monkeypatch.setitem(presets.PAPER, LITE, options)
    return lambda **given: configure(LITE, "data", {"recipe": "paper"} | given)


def test_a_recipe_lies_under_the_users_options(paper):
    config = paper(batch_size=4, augment={"hue": 0})
    assert config.settings == STEPS | {"batch_size": 4} and config.size == (96,)
    assert config.options == {"voting": False, "augment": {"mosaic": 0, "hue": 0}}
    assert paper(minutes=2, schedule="cosine").settings == {"minutes": 2, "schedule": "cosine", "batch_size": 32}


def test_a_resumed_run_keeps_what_overruled_its_recipe(paper):
    started = paper(batch_size=4)
    record = RunRecord(**vars(started) | {"settings": asdict(TrainSettings(**started.settings))}, fingerprint="")
    assert configure(LITE, "data", {"recipe": "paper"}, record).settings["batch_size"] == 4
    with pytest.raises(gm.UserError, match="started without recipe"):
        configure(LITE, "data", {"recipe": "paper"}, RunRecord(LITE, "detection", "data", fingerprint=""))


@pytest.mark.parametrize("arch", presets.PAPER)
def test_each_papers_options_exist(arch):
    assert configure(arch, "data", {"recipe": "paper"}).recipe == "paper"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--recipe paper", "centernet_lite has no paper's recipe"),
        ("--recipe papers", "Did you mean paper?"),
        ("--epochs 5 --patience 5 --size 64", "patience of 5 epochs has no effect on a run of 5"),
    ],
)
def test_what_could_have_no_effect_is_refused(cli, pills, tmp_path, flags, message):
    status, _, errors = cli("train", LITE, pills, "--out", tmp_path, *flags.split())
    assert status == 2 and message in errors


@pytest.mark.parametrize(
    ("flags", "is_idle"),
    [
        ("--epochs 12 --patience 2", True),  # It is first validated after 8 epochs.
        ("--epochs 20 --patience 2", False),
        ("--set default_steps=20 --patience 30", True),
        ("--minutes 0.001 --patience 1000", True),
    ],
)
def test_a_patience_that_cannot_come_into_play_is_named(cli, pills, tmp_path, monkeypatch, flags, is_idle):
    monkeypatch.setattr(Learner, "step", lambda *_: {"stuck": 1.0})
    monkeypatch.setattr("gluon_models.training._finish", lambda *_: gm.training.Run(tmp_path, "fp32", {}))
    status, _, errors = cli(
        "train", LITE, pills, "--out", tmp_path, "--size", 32, "--set", "processes=1", *flags.split()
    )
    assert status == 0 and ("has no effect on this run" in errors) == is_idle


def add_setting(network, name):
    return type("Custom", (network,), {"default_settings": network.default_settings | {name: 1}})


def test_a_task_registered_late_receives_its_options():
    @dataclass
    class RotatedTask(DetectionTask):
        max_angle: int = 10

    gm.register_task("rotated", RotatedTask, variant_of="detection")
    config = configure(LITE, "data", {"task": "rotated", "max_angle": "30", "voting": False})
    assert task_of(config).max_angle == 30
    assert architecture_of(config) == {"voting": False}
    with pytest.raises(gm.UserError, match="'max_angle' doesn't apply to detection"):
        configure(LITE, "data", {"max_angle": 30})


def test_a_model_receives_a_setting_named_like_an_option_of_another_task():
    gm.register_model("custom", add_setting(Crnn, "window"), "text")
    assert architecture_of(configure("custom", "data", {"window": 5})) == {"window": 5}


@pytest.mark.parametrize(
    ("name", "owner"), [("window", "the task detection"), ("decay", "the trainer"), ("devices", "the trainer")]
)
def test_a_setting_with_an_ambiguous_name_is_rejected_at_registration(name, owner):
    with pytest.raises(gm.UserError, match=f"'{name}' is an option of both {owner} and the model custom"):
        gm.register_model("custom", add_setting(CenterNet, name))
    assert "custom" not in gm.list_models()


def test_a_setting_that_only_a_variant_shares_is_rejected_with_that_variant():
    gm.register_model("custom", add_setting(CenterNet, "generated"))
    assert architecture_of(configure("custom", "data", {"generated": 2})) == {"generated": 2}
    with pytest.raises(gm.UserError, match="both the task container_numbers and the model custom"):
        configure("custom", "data", {"task": "container_numbers"})


def test_a_script_and_the_library_use_the_same_defaults(tmp_path, monkeypatch):
    class StopBeforeTraining(Exception):
        pass

    def record_settings(net, job, *_):
        settings.append(job.record.settings)
        raise StopBeforeTraining

    settings, data, output_directory = [], tmp_path / "data", tmp_path / "run"
    monkeypatch.setattr(training, "_make_trainer", record_settings)
    for index in range(3):
        save_image(data / f"京A1234{index}_0.jpg")
    with pytest.raises(StopBeforeTraining):
        gm.train("crnn_small", data, output_directory)
    monkeypatch.setattr(sys, "argv", ["", str(data), "--arch", "crnn_small", "--out", str(output_directory)])
    with pytest.raises(StopBeforeTraining):
        runpy.run_path(str(ROOT / "train_scripts/train_crnn.py"), run_name="__main__")
    assert settings[0] == settings[1]
    assert settings[0].items() >= presets.PRESETS["crnn_small"].items()
