"""What works with no extra installed. The GitHub workflow also runs these tests on Windows and macOS."""

import json
import shutil

import pytest
from helpers import python
from serving import DETECTOR, PILLS, serving

import gluon_models as gm

COMMAND = """
import sys
sys.modules.update(dict.fromkeys(["mxnet", "onnx", "onnxruntime", "safetensors", "huggingface_hub", "tensorboardX"]))
from gluon_models.cli.main import main
sys.exit(main())
"""


def run_command(*arguments):
    return python(COMMAND, *arguments, encoding="utf-8", errors="replace")


@pytest.fixture(scope="module")
def object_count():
    detections = gm.load(DETECTOR).predict(PILLS)
    assert len(detections)
    return len(detections)


def test_predict_reads_and_writes_non_ascii_paths(tmp_path, object_count):
    names, input_directory = ["药片 1.png", "药片 2.png"], tmp_path / "图 片"
    input_directory.mkdir()
    for name in names:
        shutil.copy(PILLS, input_directory / name)
    process = run_command("predict", DETECTOR, input_directory / "*.png", "--json", "--save", tmp_path / "输出")
    assert process.returncode == 0, process.stderr
    assert [len(json.loads(line)["objects"]) for line in process.stdout.splitlines()] == [object_count] * 2
    assert sorted(path.name for path in (tmp_path / "输出").iterdir()) == names


def test_serve_answers_an_upload(object_count):
    with serving() as client:
        response = client.ask("POST", "/predict", PILLS.read_bytes(), {"Content-Type": "image/png"})
    assert len(response.json["objects"]) == object_count


def test_doctor_says_that_training_needs_mxnet():
    process = run_command("doctor")
    assert process.returncode == 0, process.stderr
    assert "need MXNet" in process.stdout


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["train", "centernet", "{directory}", "--out", "{directory}/run"], "need MXNet"),
        (["export", DETECTOR, "--out", "{directory}/model.onnx"], "need MXNet"),
        (["predict", DETECTOR, PILLS, "--backend", "onnxruntime:cuda"], '".[cuda]"'),
    ],
)
def test_a_command_that_needs_an_extra_says_so(tmp_path, arguments, expected):
    process = run_command(*(str(argument).replace("{directory}", str(tmp_path)) for argument in arguments))
    assert (process.returncode, process.stdout) == (2, ""), process.stderr
    assert expected in process.stderr
