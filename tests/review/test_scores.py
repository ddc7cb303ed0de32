"""Scores that don't flatter, and runs that fail aloud."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import labelled, write

import gluon_models as gm
from gluon_models.catalogue.options import make_task
from gluon_models.data.synthetic.pills import write_pills
from gluon_models.engine.learner import Learner

LITE, QUICK = "centernet_lite", {"epochs": 1, "size": 64, "precision": "fp32"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A set of 20 images that names no split, and a run on it."""
    folder = tmp_path_factory.mktemp("unsplit")
    write_pills(folder / "data", 20, size=(64, 64))
    gm.train(LITE, folder / "data", folder / "run", **QUICK)
    return folder


@pytest.fixture
def here(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "moved"))
    return tmp_path / "moved"


def scored(model, data, split=None):
    scores = gm.evaluate(gm.load(model), data, split)
    return scores["split"], scores["images"], scores["trained_on"]


def test_eval_scores_what_the_run_held_out(here, cli):
    assert scored("run", "data") == scored("run/model.onnx", "data") == ("val", 2, 0)
    _, printed, errors = cli("eval", "run", "data", "--split", "all", "--json")
    scores = json.loads(printed)
    assert scores["trained_on"] == 18 and "trained on 18 of the 20" in scores["warnings"][0] in errors


def test_a_grown_set_keeps_the_runs_split_and_a_new_one_is_scored_whole(here):
    write_pills(here / "data/more", 30, seed=1, size=(64, 64))
    assert scored("run", "data") == scored("run", "data", "val") == ("val", 2, 0)
    assert scored("run", "data/more") == ("all", 30, 0)


def test_a_run_with_its_own_validation_set_trained_on_all_the_rest(here):
    write_pills("other", 3, seed=1, size=(64, 64))
    run = gm.train(LITE, "data", "second", val="other", **QUICK)
    assert scored(run, "data") == ("all", 20, 20) and scored(run, "other") == ("all", 3, 0)


def test_training_images_in_a_test_split_are_counted(here):
    shutil.copytree(here / "data", here / "leaky/test")
    assert scored("run", "leaky") == ("test", 20, 18)


def test_a_tuned_model_remembers_the_images_of_its_start(here):
    write_pills("other", 3, seed=1, size=(64, 64))
    second = gm.train(LITE, "other", "second", init="run", val="data", **QUICK)
    assert second.metrics["trained_on"] == 18
    assert scored(gm.train(LITE, "other", "third", init=second, **QUICK), "data") == ("val", 2, 0)


def load_without_provenance(path):
    model = gm.load(path)
    model.spec = replace(model.spec, provenance=None)
    return model


def test_a_bare_export_knows_its_images_unless_an_earlier_version_wrote_it(here):
    assert scored(gm.export_run("run", "a.onnx"), "data", "all") == ("all", 20, 18)
    scores = gm.evaluate(load_without_provenance("a.onnx"), "data")
    assert scores["trained_on"] is None and "no record of which images" in scores["warnings"][0]


def test_a_record_of_format_1_knows_its_own_set(here):
    record = json.loads((here / "run/training.json").read_text())
    kept = ("arch", "task", "data", "val", "fingerprint", "options", "settings")
    write(here / "run/training.json", json.dumps({name: record[name] for name in kept}))
    model = load_without_provenance("run")
    scores = gm.evaluate(model, "data")
    assert (scores["split"], scores["images"], scores["trained_on"]) == ("val", 2, 0)
    write_pills(here / "data/more", 10, seed=1, size=(64, 64))
    assert "no record of which images" in gm.evaluate(model, "data")["warnings"][0]


def test_rare_and_unscored_classes_are_named_everywhere(cli, tmp_path):
    data, common = tmp_path / "data", [("dot", x, 5, x + 10, 15) for x in (2, 14, 26, 38)]
    for index in range(3):
        labelled(data / f"train/{index}.jpg", objects=[*common, ("crack", 5, 20, 30, 40)])
    labelled(data / "val/0.jpg", objects=common)
    run = gm.train(LITE, data, tmp_path / "run", **QUICK)
    for scores in (run.metrics, gm.evaluate(gm.load(run), data)):
        assert (scores["rare_classes"], scores["unscored_classes"]) == ({"crack": 3}, ["crack"])
    _, printed, errors = cli("train", LITE, data, "--out", tmp_path / "b", "--epochs", 1, "--precision", "fp32")
    assert {"unscored_classes crack", "rare_classes: crack 3"} <= {" ".join(s.split()) for s in printed.splitlines()}
    for text in (errors, (run.path / "report.html").read_text(encoding="utf-8").replace("&#x27;", "'")):
        assert "Too few training objects to learn: 'crack' (3)" in text and "'crack', so it isn't scored" in text


def test_a_run_that_learnt_nothing_says_so_and_displaces_no_model(here, cli, monkeypatch):
    monkeypatch.setattr(Learner, "step", lambda *_: {"stuck": 1.0})
    command = "train", LITE, "data", "--epochs", 1, "--size", 64, "--precision", "fp32", "--out"
    status, _, errors = cli(*command, "first")
    assert status == 0 and "learnt nothing" in errors and gm.load("first").spec.arch == LITE

    before = (here / "run/model.onnx").read_bytes()
    status, printed, errors = cli(*command, "run")
    assert (status, printed) == (2, "") and "learnt nothing" in errors and "--learning-rate" in errors
    assert (here / "run/model.onnx").read_bytes() == before and not (here / "run/unfinished").exists()
    assert "run/failed/1" in errors and (here / "run/failed/1/report.html").exists()


def test_weights_that_are_not_finite_make_no_model(here, monkeypatch):
    def spoilt(learner):
        return {name: array * np.nan for name, array in learner.net.get_weights().items()}

    monkeypatch.setattr(Learner, "averaged_weights", spoilt)
    with pytest.raises(gm.UserError, match="weights are not finite"):
        gm.train(LITE, "data", "first", **QUICK)
    assert not (here / "first/model.onnx").exists()


@pytest.mark.parametrize(
    ("task", "nothing", "something"),
    [
        ("detection", {"mAP": 0.0008}, {"mAP": 0.05}),
        ("text", {"accuracy": 0}, {"accuracy": 0.1}),
        ("lanes", {"accuracy": 0.4, "FN": 1}, {"accuracy": 0.7, "FN": 0.6}),
        ("homography", {"gain_over_fixed": -3}, {"gain_over_fixed": 0.5}),
    ],
)
def test_each_task_knows_its_own_nothing(task, nothing, something):
    assert make_task(task).has_learnt(something) and not make_task(task).has_learnt(nothing)
