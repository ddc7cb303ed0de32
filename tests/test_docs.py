"""Runs every `bash` and `python` example in the docs, on generated data and with training cut to two steps."""

import json
import re
import runpy
import shlex
import shutil
import sys

import cv2
import numpy as np
import pytest
from helpers import ROOT, save_image, write, write_grades

from gluon_models.cli.main import main
from gluon_models.data.synthetic.pills import write_pills
from gluon_models.engine.trainer import Trainer
from gluon_models.export import precision as exporting
from gluon_models.pipelines.containers.synthetic.export import write_containers
from gluon_models.pipelines.plates.synthetic import PlateGenerator
from gluon_models.tasks import base
from gluon_models.utils.image import read_image, write_image

PAGES = [*sorted(ROOT.glob("README*.md")), *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(scope="module")
def files(tmp_path_factory, pill_run):
    folder, rng, generator = tmp_path_factory.mktemp("docs"), np.random.default_rng(0), PlateGenerator()
    shutil.copytree(pill_run.path, folder / "runs/pills")
    write_pills(folder / "pills", 8)
    for name in ("photo.jpg", "unlabelled/1.jpg", "pills/test/1.jpg"):
        write_image(folder / name, read_image(folder / "pills/DataImage/000.jpg"))
    video = cv2.VideoWriter(str(folder / "clip.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 5, (256, 192))
    for _ in range(4):
        video.write(read_image(folder / "photo.jpg"))
    video.release()
    write(folder / "allowed.csv", "京A12345")
    write_containers(folder / "yard", 6, size=(640, 480))
    shutil.copy(folder / "yard/0000.jpg", folder / "door.jpg")
    for index in range(6):
        crop, text = generator.crop(rng)
        for name in (f"crops/{text}_0.jpg", "crop.jpg", f"serials/12-{index}_0.jpg"):
            write_image(folder / name, crop)
        scene = generator.backdrop(rng, (360, 580))
        scene[200:240, 100:220] = cv2.resize(crop, (120, 40))
        for name in (
            f"ccpd/1-90_90-100&200_220&240-220&240_100&240_100&200_220&200-0_0_1_2_3_4_{index}-1-1.jpg",
            "car.jpg",
        ):
            write_image(folder / name, scene)
        save_image(folder / f"roads/{index}.jpg", (320, 180))
        lanes = [[x + (160 - x) * (170 - y) / 100 for y in range(80, 180, 10)] for x in (40, 280)]
        line = {"raw_file": f"{index}.jpg", "h_samples": list(range(80, 180, 10)), "lanes": lanes}
        write(folder / f"roads/label_{index}.json", json.dumps(line))
    write_grades(folder / "grades", 4)
    save_image(folder / "road.jpg", (1280, 720))
    return folder


def run_command(line, monkeypatch):
    program, *arguments = shlex.split(line, comments=True)
    if program == "gluon-models":
        return main(arguments)
    monkeypatch.setattr(sys, "argv", arguments)
    with pytest.raises(SystemExit) as exit_:
        runpy.run_path(str(ROOT / arguments[0]), run_name="__main__")
    return exit_.value.code


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, files, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    monkeypatch.setattr(Trainer, "progress", property(lambda trainer: trainer.state.step / 2))
    monkeypatch.setattr(exporting, "CALIBRATION_IMAGES", 2)
    monkeypatch.setattr(base, "NEAR_ZERO", 0)  # Two steps learn nothing, and would displace no model.
    for language, code in re.findall(r"```(bash|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, {})
        else:
            for line in code.splitlines():
                expected_status = 1 if "--max-escapes" in line else 0  # These few images prove no limit.
                assert run_command(line, monkeypatch) == expected_status, line


def test_the_demo(cli, tmp_path):
    status, printed, _ = cli("demo", "--out", tmp_path, "--minutes", 0.02)
    assert status == 0 and "mAP50" in printed and len(list((tmp_path / "predictions").iterdir())) == 12
