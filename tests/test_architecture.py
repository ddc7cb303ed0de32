import pytest
from helpers import python

import gluon_models as gm
from gluon_models.catalogue import TASKS
from gluon_models.core.metrics import DetectionEvaluator
from gluon_models.pipelines.containers import ContainerPipeline
from gluon_models.pipelines.containers import synthetic as containers_synthetic
from gluon_models.pipelines.plates.synthetic import PlateGenerator
from gluon_models.runs.checksum import is_intact
from gluon_models.tasks.base import Task
from gluon_models.tasks.lanes import LaneDetector


def test_data_prediction_and_scoring_need_no_mxnet(pill_run, pills):
    code = """
import importlib, pkgutil, sys
sys.modules["mxnet"] = sys.modules["safetensors"] = sys.modules["onnx"] = None
import gluon_models as gm
for package in ("data", "inference", "tasks", "pipelines", "catalogue", "video", "review"):
    package = importlib.import_module("gluon_models." + package)
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        # Those are Gluon's data sets, and the modules of the "cuda" extra, which installs onnx.
        if not module.name.endswith(("data.datasets", "plates.dataset", "gpu_graph", "gpu_runner")):
            importlib.import_module(module.name)
assert "centernet" in gm.list_models() and gm.check(sys.argv[2])["images"] == 76
assert gm.evaluate(gm.load(sys.argv[1]), sys.argv[2])["mAP50"] > 0.5
for attempt in (lambda: gm.train, lambda: gm.get_model("crnn"), lambda: gm.load(sys.argv[1], "mxnet")):
    try:
        attempt()
    except gm.UserError as error:
        print(error)
"""
    done = python(code, pill_run.path, pills)
    assert done.stdout.count('pip install ".[cpu]"') == 3, done.stderr


def test_prediction_loads_no_task_and_no_other_subject():
    """The module names come from the classes that define them, so a rename can't empty the check."""
    code = """
import sys, gluon_models as gm
gm.load("plate_reader")
print(*sys.modules)
"""
    done = python(code)
    loaded_modules = set(done.stdout.split())
    assert type(gm.load("plate_reader")).__module__ in loaded_modules, done.stderr
    unused_classes = [Task, *(entry.task() for entry in TASKS.values())]
    unused_classes += [DetectionEvaluator, PlateGenerator, ContainerPipeline, LaneDetector]
    assert loaded_modules & {cls.__module__ for cls in unused_classes} == set()
    assert not any(name.startswith(f"{containers_synthetic.__name__}.") for name in loaded_modules)


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ("", ("", "message\n")),
        ("logging.basicConfig(stream=sys.stdout, format='root %(message)s')", ("root message\n", "")),
        ("logging.getLogger('gluon_models').addHandler(logging.StreamHandler(sys.stdout))", ("message\n", "")),
    ],
)
def test_log_records_go_to_the_applications_handler_or_else_to_standard_error(setup, expected):
    done = python(f"import logging, sys, gluon_models\n{setup}\nlogging.getLogger('gluon_models.a').info('message')")
    assert (done.stdout, done.stderr) == expected


def test_help_imports_nothing_heavy():
    code = """
import sys
from gluon_models.cli.main import main
try:
    main(["--help"])
finally:
    print(sorted({"cv2", "openvino", "numpy", "mxnet"} & set(sys.modules)))
"""
    assert python(code).stdout.endswith("[]\n")


def test_nothing_touches_the_network_or_the_home_folder(tmp_path, pills, monkeypatch):
    code = """
import sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print("NETWORK", event, arguments)
        raise OSError("no network in this test")
    if event == "pickle.find_class" and "run" in globals():
        print("PICKLE", arguments)
sys.addaudithook(watch)
import gluon_models as gm, numpy, os
run = gm.train("centernet_lite", sys.argv[1], sys.argv[2], epochs=1, size=64)
gm.export_run(run, sys.argv[2] + "/again.onnx", "fp32")
for backend in ("openvino", "onnxruntime", "mxnet"):
    gm.load(run, backend).predict(numpy.zeros((9, 9, 3), "uint8"))
print([name for name in sys.modules if "telemetry" in name and "openvino" in name], os.environ["ORT_DISABLE_TELEMETRY"])
"""
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("CI", "ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    done = python(code, pills, tmp_path / "run")
    assert done.stdout == "[] 1\n", done.stderr
    assert [path for path in home.rglob("*") if path.is_file() and "matplotlib" not in path.parts] == []


def test_a_damaged_or_unwritable_cache_changes_no_result(tmp_path, monkeypatch):
    code = """
import numpy, gluon_models as gm
from gluon_models.pipelines.plates.synthetic import PlateGenerator
crop, text = PlateGenerator().crop(numpy.random.default_rng(1))
print(gm.load("plate_reader").predict(crop).text == text)
"""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert python(code).stdout == "True\n"
    (blob,) = (tmp_path / "gluon-models").iterdir()
    content = blob.read_bytes()
    written = blob.stat().st_mtime_ns
    assert python(code).stdout == "True\n" and blob.stat().st_mtime_ns == written
    middle = len(content) // 2
    for damaged in (content[:middle] + bytes(50_000) + content[middle + 50_000 :], content[:middle], b""):
        blob.write_bytes(damaged)
        assert python(code).stdout == "True\n" and is_intact(blob.read_bytes())
    monkeypatch.setenv("XDG_CACHE_HOME", str(blob))
    assert python(code).stdout == "True\n"
