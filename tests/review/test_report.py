"""The report, and what `check` shows."""

import re
import shlex

import numpy as np
import pytest
from helpers import labelled, save_image
from lxml import html
from scripted import BOX, ELSEWHERE, Scripted, add_parts, add_picture

import gluon_models as gm
from gluon_models.catalogue.options import make_task
from gluon_models.cli.arguments import make_parser
from gluon_models.engine import trainer
from gluon_models.review import plots
from gluon_models.review.caveats import class_counts
from gluon_models.review.closeups import FOUND_COLOUR, LABEL_COLOUR, close_up
from gluon_models.review.report import review_run
from gluon_models.runs.record import RunRecord
from gluon_models.utils.image import read_image

pytestmark = pytest.mark.filterwarnings("error:Glyph")


def reviewed(model, data, steps=100, **config):
    task = make_task("detection")
    dataset = task.read(data)
    facts = {"settings": {"default_steps": 100}, "class_counts": class_counts(dataset.split("train"))}
    record = RunRecord("centernet", "detection", str(data), fingerprint="", **facts, **config)
    history = [{"step": steps, "epoch": 7, "loss/box": 1.0, "val/mAP": 0.5}]
    evaluator = task.evaluate(model, dataset.split("val"))
    scores, report = review_run(task, model, evaluator, dataset, record, history, None, data / "my run")
    return scores, html.fromstring(report)


def verdict_of(page):
    return [paragraph.text_content() for paragraph in page.xpath("//h2[1]/preceding-sibling::p")]


@pytest.mark.parametrize(
    ("on_training", "steps", "advice"),
    [(0.1, 20, "Train longer"), (0.1, 100, "Look for wrong labels"), (0.9, 20, "Label more pictures.")],
)
def test_the_verdict_leads_and_its_advice_follows_the_evidence(tmp_path, on_training, steps, advice):
    add_parts(model := Scripted("a"), tmp_path / "train", [0.9, on_training, on_training], [0.1])
    add_parts(model, tmp_path / "val", [0.9, 0.1, 0.1])
    scores, page = reviewed(model, tmp_path, steps)
    how_good, next_step, *_ = verdict_of(page)
    assert how_good.startswith("Poor. At its threshold of 0.3, the model finds 33.3% of the 3 objects")
    assert next_step.startswith(f"What would help most: {advice}")
    # Only the training split has an empty picture.
    assert "2 of 3 pictures with an object escape" in how_good and "2 of 3 pictures" in scores["warnings"][0]


def parse_commands(page):
    commands = [shlex.split(block.text) for block in page.xpath("//pre")]
    assert {command[0] for command in commands} == {"gluon-models"}
    return [vars(make_parser().parse_args(command[1:])) for command in commands]


def test_a_model_that_fits_its_training_images_is_not_told_to_train_longer(tmp_path):
    add_parts(model := Scripted("a"), tmp_path / "train", [0.9] * 19 + [0.1])
    add_parts(model, tmp_path / "val", [0.9] * 9 + [0.1])
    text = " ".join(verdict_of(reviewed(model, tmp_path, steps=20)[1]))
    assert "Train longer" not in text and "Label more pictures. The model's F1 is 0.97" in text


def test_the_advice_is_commands_and_the_settings_are_a_table(tmp_path):
    data = tmp_path / "it's <data>"
    model = Scripted("a")
    for split in ("train", "val"):
        add_parts(model, data / split, [0.9, 0.1], [0.1])
    options = {"rename": {"b c": "a"}, "augment": {"mosaic": 0}}
    page = reviewed(model, data, options=options, size=(96, 64))[1]
    audit, train, limit, evaluate = parse_commands(page)
    for command in (audit, limit, evaluate):
        assert (command["model"], command["data"]) == (str(data / "my run"), str(data))
        assert command["rename"] == options["rename"]
    assert (train["data"], train["epochs"], train["size"], train["changes"]) == (str(data), 14, "96x64", options)
    assert limit["max_escapes"] == 0.01 and train["out"] != limit["model"]
    rows = [[cell.text for cell in row] for row in page.xpath("(//table)[last()]//tr")]
    assert ["run", "augment.mosaic", "0"] in rows and ["model", "input_size", "64, 64"] in rows
    assert not any(re.search(r"[{(]|None", row[2]) for row in rows)


def test_missed_small_objects_ask_for_a_larger_input(tmp_path):
    model = Scripted()
    for name in ("train/0", "val/0", "val/1", "val/2"):
        add_picture(model, tmp_path / f"{name}.png", [("a", *BOX), ("b", 40, 5, 45, 10)], [("a", 0.9, *BOX)])
    page = reviewed(model, tmp_path)[1]
    _, weakest, next_step, *_ = verdict_of(page)
    assert parse_commands(page)[0]["size"] == "128"
    assert weakest == "Weakest: 'b' (0 of 3 found, 0 reported wrongly)."
    assert "larger input" in next_step and "misses 3 of the 3" in next_step


def test_only_mistakes_are_shown_and_every_name_stays_text(tmp_path):
    odd = "<b>결함 ü $x$"
    model, right = Scripted(("a", odd)), ("a", 0.9, *BOX)
    add_picture(model, tmp_path / "train/0.png", [("a", *BOX)], [right])
    add_picture(model, tmp_path / "val/fine.png", [("a", *BOX)], [right])
    add_picture(model, tmp_path / "val/<i>.png", [("a", *BOX)], [(odd, 0.8, *BOX)])
    add_picture(model, tmp_path / "val/faint.png", [("a", *BOX)], [("a", 0.2, *BOX), ("a", 0.5, *ELSEWHERE)])
    page = reviewed(model, tmp_path)[1]
    assert [(caption.text, caption[0].text) for caption in page.xpath("//figcaption[small]")] == [
        ("a, scored only 20%", "val/faint.png"),
        ("a 50%", "val/faint.png"),
        (f"{odd} 80%, labelled a", "val/<i>.png"),
    ]
    assert [[cell.text_content() for cell in row] for row in page.xpath("//table[@class='matrix']//tr")] == [
        ["", odd, "a", "(nothing)"],
        [odd, "", "", ""],
        ["a", "1", "1", "1"],
        ["(nothing)", "", "1", ""],
    ]
    assert not page.xpath("//b | //i")


def test_a_close_up_frames_its_object_even_in_a_corner():
    image = np.zeros((600, 800, 3), np.uint8)
    image[590:, 790:] = 255
    view = close_up(image, (790, 590, 800, 600), (780, 585, 796, 597))
    assert (view == 255).all(2).sum() > 500 and image.sum() == 100 * 3 * 255
    assert all((view == colour).all(2).any() for colour in (LABEL_COLOUR, FOUND_COLOUR))


def test_check_names_unlabelled_files_and_the_sheets_pictures(cli, tmp_path):
    labelled(tmp_path / "data/a.png")
    forgotten = save_image(tmp_path / "data/forgotten.png")
    assert f"unlabelled: 1\n  {forgotten}\n" in cli("check", tmp_path / "data", "--sheet", tmp_path / "a.png")[1]
    for suffix in (".png", ".xml"):
        (tmp_path / f"data/a{suffix}").rename(tmp_path / f"data/b{suffix}")
    assert gm.check(tmp_path / "data", sheet=tmp_path / "b.png")["unlabelled_files"] == [str(forgotten)]
    assert (read_image(tmp_path / "a.png") != read_image(tmp_path / "b.png")).any()


def test_a_short_run_has_a_curve_and_its_summary_tells_of_escapes(cli, tmp_path, monkeypatch):
    for index in range(6):
        labelled(tmp_path / f"data/train/{index}.png", objects=[("a", *BOX)] * (index > 0))
    labelled(tmp_path / "data/val/0.png", objects=[("a", *BOX)])
    plotted = []
    monkeypatch.setattr(plots, "training_curves", lambda history: plotted.extend(history) or "")
    monkeypatch.setattr(trainer, "FEWEST_STEPS_FOR_A_CURVE", 10)
    options = "--epochs", 5, "--batch-size", 3, "--size", 64, "--precision", "fp32"
    _, printed, _ = cli("train", "centernet_lite", tmp_path / "data", "--out", tmp_path / "run", *options)
    assert [row["step"] for row in plotted if "glimpse/mAP" in row] == [1, 3, 6, 10]
    assert re.search(r"escapes +\S+ \([01] of 1;", printed)
