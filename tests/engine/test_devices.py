"""The way that GPUs take, on several CPU contexts."""

import json

import numpy as np
import pytest
from helpers import noise

import gluon_models as gm
from gluon_models.data.detection.transforms import Scene
from gluon_models.data.synthetic.pills import write_pills
from gluon_models.engine.cluster import Cluster
from gluon_models.engine.device_learner import DeviceLearner
from gluon_models.engine.devices import busy_devices, for_devices
from gluon_models.engine.feed import ExampleFeed
from gluon_models.engine.learner import Learner
from gluon_models.engine.processes import Processes
from gluon_models.engine.settings import TrainSettings
from gluon_models.engine.trainer import Trainer
from gluon_models.runs.checkpoint import Checkpoint
from gluon_models.tasks.base import Examples
from gluon_models.utils.geometry import box_corners
from gluon_models.utils.mx import mx, nd

TWO = [mx.cpu(0), mx.cpu(1)]


def scene(index, *_):
    return Scene(noise((64, 64), index), box_corners(np.array([[4.0, 8, 30, 36]]) + 4 * index), np.array([index % 2]))


def learner_and_feed(kind, devices, cluster=None, **settings):
    """From a progress of 0.5 on, a batch holds one example."""
    mx.random.seed(0)
    net, cluster = gm.get_model("centernet_lite", ["a", "b"], 64, widths=[16] * 4), cluster or Cluster()
    settings = TrainSettings(batch_size=4, bfloat16=False, optimizer="sgd", **settings)
    examples = Examples(4, scene, lambda progress: 4 if progress >= 0.5 else 1)
    return kind(net, settings, devices, cluster), ExampleFeed(examples, net, settings, cluster)


def state_after_steps(kind, devices, cluster=None, **settings):
    learner, feed = learner_and_feed(kind, devices, cluster, fixed_statistics=True, **settings)

    def train():
        for step, progress in enumerate([1, 0, 1, 0, 0]):
            learner.freeze(() if step else ("backbone.",))
            learner.step(feed.batch(step, progress), 1e-2)

    with learner.cluster.helping(train):
        learner.cluster.run(train)
    return learner.get_state()


@pytest.mark.parametrize("clip_norm", [0.1, 1e6])
def test_devices_and_processes_make_the_steps_of_one_cpu_even_when_some_are_idle(clip_norm):
    expected = state_after_steps(Learner, TWO[:1], clip_norm=clip_norm)
    for way in [(DeviceLearner, TWO[:1]), (DeviceLearner, TWO), (Learner, TWO[:1], Processes(2))]:
        for name, array in state_after_steps(*way, clip_norm=clip_norm).items():
            assert np.linalg.norm(array - expected[name]) <= 1e-3 * np.linalg.norm(expected[name]), name


def test_starting_a_step_waits_for_no_array(monkeypatch):
    learner, feed = learner_and_feed(DeviceLearner, TWO)
    with monkeypatch.context() as patch:
        for wait in ("asnumpy", "wait_to_read"):
            patch.delattr(nd.NDArray, wait)
        outcomes = [learner.start(feed.batch(step, 0), 1e-2) for step in range(4)]
    assert all(outcome().keys() == {"heatmap", "box"} for outcome in outcomes)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_non_finite_step_teaches_nothing(poison):
    learner, feed = learner_and_feed(DeviceLearner, TWO, weight_decay=0)
    batch, before = feed.batch(0, 0), learner.net.get_weights()
    assert learner.step(batch._replace(targets=[target + poison for target in batch.targets]), 1e-2) is None
    assert all(np.array_equal(array, before[name]) for name, array in learner.net.get_weights().items())
    assert learner.step(batch, 1e-2)
    assert all((array != before[name]).any() for name, array in learner.net.get_weights().items() if "mean" in name)


def test_the_trainer_stays_a_step_ahead_of_the_devices(tmp_path, monkeypatch):
    learner, feed = learner_and_feed(DeviceLearner, TWO, epochs=2)
    feed.steps_per_epoch, events = 3, []

    def start(batch, rate):
        events.append(step := trainer.state.step)
        return lambda: events.append(f"wait {step}") or {"loss": 1.0}

    monkeypatch.setattr(learner, "start", start)
    monkeypatch.setattr(Trainer, "_save", lambda _: None)
    trainer = Trainer(learner, feed, lambda _: {"score": 0}, 100, tmp_path)
    trainer.fit()
    assert events == [0, 1, "wait 0", 2, "wait 1", 3, "wait 2", 4, "wait 3", 5, "wait 4", "wait 5"]


def test_a_run_on_devices_resumes_exactly_with_other_loaders(tmp_path, monkeypatch):
    def stop_at_the_third(learner, batch, rate):
        if learner._steps == 3:
            raise KeyboardInterrupt
        return start(learner, batch, rate)

    write_pills(data := tmp_path / "data", 18, size=(64, 64))
    options = {"devices": "cpu:0,cpu:1", "size": 64, "epochs": 4, "precision": "fp32"}
    monkeypatch.setattr("gluon_models.training._finish", lambda *_: None)
    gm.train("centernet_lite", data, tmp_path / "whole", workers=1, **options)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        start = DeviceLearner.start
        patch.setattr(DeviceLearner, "start", stop_at_the_third)
        gm.train("centernet_lite", data, tmp_path / "broken", workers=2, **options)
    assert json.loads(Checkpoint.load(tmp_path / "broken/unfinished/checkpoint.safetensors").metadata["progress"])[
        "step"
    ]
    gm.train("centernet_lite", data, tmp_path / "broken", resume=True, workers=3, **options)
    whole, resumed = (Checkpoint.load(tmp_path / run / "last.safetensors").arrays for run in ("whole", "broken"))
    assert all(resumed[name] == pytest.approx(array, abs=1e-6) for name, array in whole.items())


@pytest.mark.parametrize(
    ("devices", "examples", "given", "expected"),
    [
        (4, 5000, [], (32, 2e-3, 1000)),
        (4, 5000, ["learning_rate", "default_steps"], (32, 1e-3, 2000)),
        (4, 5000, ["batch_size"], (8, 1e-3, 2000)),
        (2, 60, [], (8, 1e-3, 2000)),
        (8, 60, [], (32, 2e-3, 1000)),
    ],
)
def test_the_default_batch_rate_and_length_suit_the_devices(devices, examples, given, expected):
    settings = for_devices(TrainSettings(), given, devices, examples)
    assert (settings.batch_size, settings.learning_rate, settings.default_steps) == expected


def test_a_small_batch_takes_fewer_cards_unless_they_were_named():
    cards = [mx.gpu(index) for index in range(4)]
    assert [len(busy_devices(cards, size, are_named=False)) for size in (1, 4, 8, 16, 64)] == [1, 1, 2, 4, 4]
    assert busy_devices(cards, 4, are_named=True) == cards
