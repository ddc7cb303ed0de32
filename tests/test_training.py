import errno
import json
import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import ROOT, labelled, noise, save_image, voc_text, write
from lxml import html

import gluon_models as gm
from gluon_models.data.formats import voc
from gluon_models.data.formats.annotation import LabelledBox
from gluon_models.data.synthetic.pills import draw_pills, write_pills
from gluon_models.engine.learner import Learner
from gluon_models.runs.checkpoint import Checkpoint
from gluon_models.runs.folder import staged_run
from gluon_models.tasks import base
from gluon_models.utils.geometry import iou
from gluon_models.utils.image import read_image, write_image

QUICK = {"size": 64, "precision": "fp32"}


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    write_pills(folder := tmp_path_factory.mktemp("few"), 18, size=(64, 64))
    return folder


def weights(run):
    return Checkpoint.load(run / "last.safetensors").arrays


def history(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def start_training(data, out, *flags, **options):
    command = [sys.executable, "-m", "gluon_models", "train", "centernet_lite", data, "--out", out, "--size", "64"]
    return subprocess.Popen([*map(str, command), *flags], stderr=subprocess.PIPE, text=True, **options)


def wait_for(path, process):
    deadline = time.monotonic() + 120
    while not path.exists():
        assert process.poll() is None and time.monotonic() < deadline, process.stderr.read()
        time.sleep(0.01)


def test_a_run_learns_and_is_complete(pill_run, pills):
    assert gm.evaluate(gm.load(pill_run), pills)["mAP50"] > 0.8
    assert {path.name for path in pill_run.path.iterdir()} - {".lock"} == {
        *("spec.json", "model.onnx", "weights.safetensors", "last.safetensors"),
        *("training.json", "metrics.jsonl", "tensorboard", "report.html"),
    }
    assert any((pill_run.path / "tensorboard").glob("events.out.tfevents*"))
    assert [row["epoch"] for row in history(pill_run.path)] == list(range(1, 33))


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_resumes_to_where_an_unbroken_one_ends(few, tmp_path, stop):
    flags = "--epochs", "30", "--seed", "3", "--precision", "fp32"
    process = start_training(few, tmp_path / "broken", *flags)
    wait_for(tmp_path / "broken/unfinished/checkpoint.safetensors", process)
    process.send_signal(stop)
    errors = process.communicate(timeout=60)[1]
    assert stop == signal.SIGKILL or (process.returncode == 130 and "--resume" in errors and "Traceback" not in errors)
    with pytest.raises(gm.UserError, match="has not finished"):
        gm.load(tmp_path / "broken")
    with pytest.raises(gm.UserError, match="started with epochs 30"):
        gm.train("centernet_lite", few, tmp_path / "broken", resume=True, epochs=5)
    gm.train("centernet_lite", few, tmp_path / "broken", resume=True)
    gm.train("centernet_lite", few, tmp_path / "whole", epochs=30, seed=3, **QUICK)
    for name, array in weights(tmp_path / "whole").items():
        assert weights(tmp_path / "broken")[name] == pytest.approx(array, abs=1e-5), name


def test_training_over_a_model_keeps_it(few, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(base, "NEAR_ZERO", 0)  # These runs are too short to learn.
    gm.train("centernet_lite", few, tmp_path, epochs=1, **QUICK)
    old = (tmp_path / "model.onnx").read_bytes()
    write(tmp_path / "notes.txt", "mine")

    def full_disk(descriptor):
        calls.append(descriptor)
        if len(calls) > 4:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(gm.UserError, match="No space left"):
        calls = []
        patch.setattr(os, "fsync", full_disk)
        gm.train("centernet_lite", few, tmp_path, epochs=4, init=tmp_path, **QUICK)
    assert (tmp_path / "model.onnx").read_bytes() == old
    gm.train("centernet_lite", few, tmp_path, resume=True, **QUICK)
    assert (tmp_path / "previous/1/model.onnx").read_bytes() == old != (tmp_path / "model.onnx").read_bytes()
    assert str(tmp_path / "previous/1") in capsys.readouterr().err and (tmp_path / "notes.txt").read_text() == "mine"
    assert gm.load(tmp_path / "previous/1", "mxnet").spec.classes == ("capsule", "tablet")
    assert len(history(tmp_path)) == 4


def test_a_run_says_what_it_starts_from(few, tmp_path, monkeypatch, capsys):
    def origin(arch, **options):
        with pytest.raises(KeyboardInterrupt):
            gm.train(arch, few, tmp_path / "run", size=64, epochs=2, processes=1, **options)
        return capsys.readouterr().err.partition("Starting from ")[2].partition(".\n")[0]

    monkeypatch.setattr(Learner, "step", lambda *_: signal.raise_signal(signal.SIGINT) or {"stuck": 1.0})
    assert origin("centernet_lite") == "scratch"
    assert origin("centernet_lite", resume=True) == "the checkpoint of its unfinished run"
    assert origin("centernet_lite", init="container_finder").endswith("container_finder")
    assert origin("centernet") == "the detector that ships with it"


def test_two_runs_cannot_share_a_folder(few, tmp_path):
    with staged_run(tmp_path), pytest.raises(gm.UserError, match="another run is writing here"):
        gm.train("centernet_lite", few, tmp_path, epochs=1, **QUICK)


def test_a_loss_that_stays_non_finite_stops_with_advice(few, tmp_path):
    with pytest.raises(gm.UserError, match=r"not finite for 10 steps.*Lower the learning rate"):
        gm.train("centernet_lite", few, tmp_path, epochs=50, optimizer="sgd", learning_rate=1e30, **QUICK)


def test_minutes_fit_the_whole_schedule(few, tmp_path):
    gm.train("centernet_lite", few, tmp_path, minutes=0.03, **QUICK)
    assert history(tmp_path)[-1]["learning_rate"] == 0 and "val/mAP" in history(tmp_path)[-1]


def test_frozen_layers_stay_put_while_the_backbone_is_frozen_too(few, tmp_path):
    gm.train("centernet_lite", few, tmp_path, epochs=2, freeze_epochs=1, frozen=["heatmap."], **QUICK)
    assert (weights(tmp_path)["heatmap.bias"] == -3).all() and weights(tmp_path)["size.bias"].any()


def test_patience_stops_early(few, tmp_path, monkeypatch):
    monkeypatch.setattr(Learner, "step", lambda *_: {"stuck": 1.0})
    gm.train("centernet_lite", few, tmp_path, epochs=500, patience=5, **QUICK)
    assert len(history(tmp_path)) < 100


def test_three_images_one_class_a_large_batch_and_500_objects(tmp_path):
    cells = [(x, y) for x in range(8, 600, 24) for y in range(8, 480, 24)]
    for index in range(3):
        image, corners = noise((608, 480), index) // 8, np.array(cells) + np.random.default_rng(index).integers(0, 3, 2)
        for x, y in corners:
            image[y : y + 12, x : x + 12] = 230
        write_image(tmp_path / f"data/{index}.png", image)
        write(tmp_path / f"data/{index}.xml", voc_text([("dot", x, y, x + 12, y + 12) for x, y in corners], (608, 480)))
    run = gm.train("centernet_lite", tmp_path / "data", tmp_path / "run", epochs=70, batch_size=4, precision="fp32")
    found = gm.load(run).predict(image)
    assert len(found) == 500 and iou(np.hstack([corners, corners + 12]), found.boxes).max(1).min() > 0.5


def test_a_model_trained_on_tiles_finds_small_objects(tmp_path):
    rng = np.random.default_rng(0)
    for name in ("a", "b", "c", "val/d", "test/e"):
        parts = [draw_pills(rng, (128, 128)) for _ in range(16)]
        image = np.vstack([np.hstack([part[0] for part in parts[i : i + 4]]) for i in range(0, 16, 4)])
        shifts = [np.tile([128 * (i % 4), 128 * (i // 4)], 2) for i in range(16)]
        pills = [LabelledBox("pill", tuple(o.box + s)) for p, s in zip(parts, shifts, strict=True) for o in p[1]]
        write_image(path := tmp_path / f"data/{name}.png", image)
        write(path.with_suffix(".xml"), voc.to_xml(path, (512, 512), pills))
    assert "--tile" in gm.check(tmp_path / "data", size=64)["problems"][0]["message"]
    options = {"tile": 160, "size": 160, "epochs": 60, "peaks": False, "window": 0}
    model = gm.load(gm.train("centernet_lite", tmp_path / "data", tmp_path / "run", **options))
    found = model.predict(image)
    overlaps = iou(np.array([pill.box for pill in pills]), found.boxes)
    assert (overlaps > 0.2).sum(1).max() == 1
    assert (overlaps.max(1) > 0.5).mean() > 0.9 and len(found) < 1.1 * len(pills)


def test_a_camera_crop_applies_only_to_that_cameras_frames(tmp_path):
    for index in range(4):
        save_image(tmp_path / f"data/{index}.jpg", (400, 200))
        write(tmp_path / f"data/{index}.xml", voc_text([("a", 220, 60, 300, 120)], (400, 200)))
    model = gm.load(gm.train("centernet_lite", tmp_path / "data", tmp_path / "run", crop=True, epochs=1, **QUICK))
    assert model.spec.crop == (400, 200, 200, 50, 320, 130)
    boxes = model.predict(noise((400, 200)), 0).boxes
    assert (boxes >= (200, 50, 200, 50)).all() and (boxes <= (320, 130, 320, 130)).all()
    assert model.predict(noise((402, 200)), 0).boxes[:, 0].min() < 100


def test_names_stay_text_in_the_report(tmp_path):
    name, escaped = "<script>$\\x$&划痕", "&lt;script>$\\x$&amp;划痕"
    objects = [(escaped, 5, 5, 30, 30), (escaped, 50, 40, 52, 42)]  # The tiny one is missed, and so gets a picture.
    for index in range(3):
        labelled(tmp_path / f"data/<img src=x>{index}.jpg", objects=objects)
    gm.train("centernet_lite", tmp_path / "data", tmp_path / "run", epochs=1, **QUICK)
    page = html.fromstring((tmp_path / "run/report.html").read_text(encoding="utf-8"))
    assert name in page.text_content() and not page.xpath("//script")
    assert len(page.xpath("//img")) >= 3 and all(source.startswith("data:") for source in page.xpath("//@src"))


def test_from_a_messy_set_to_a_prediction(cli, tmp_path):
    data, rng, size = tmp_path / "我的 set (1)", np.random.default_rng(0), (128, 96)
    coco = {"images": [], "annotations": [], "categories": [{"id": 7, "name": "药片"}]}
    for index in range(36):
        image, pills = draw_pills(rng, size)
        boxes = [[round(edge) for edge in pill.box] for pill in pills]
        write_image(path := data / f"{('día.1', 'a&b #', '图')[index % 3]} {index}{('.JPG', '.png')[index % 2]}", image)
        if index % 3 == 0:
            write(path.with_suffix(".xml"), "\ufeff" + voc_text([("药片", *box) for box in boxes], size))
        elif index % 3 == 1:
            shapes = [{"label": "药片", "shape_type": "rectangle", "points": [box[2:], box[:2]]} for box in boxes]
            frame = {"imagePath": f"..\\old\\{path.name}", "imageWidth": size[0], "imageHeight": size[1]}
            write(path.with_suffix(".json"), json.dumps({"shapes": shapes, **frame}))
        else:
            coco["images"].append({"id": index, "file_name": path.name, "width": size[0], "height": size[1]})
            bboxes = ([x0, y0, x1 - x0, y1 - y0] for x0, y0, x1, y1 in boxes)
            coco["annotations"] += [{"image_id": index, "category_id": 7, "bbox": bbox} for bbox in bboxes]
    write(data / "_annotations.coco.json", json.dumps(coco))
    labelled(data / "cut.jpg", objects=[("药片", 5, 5, 30, 30)])
    write(data / "cut.jpg", (data / "cut.jpg").read_bytes()[:900])

    summary = json.loads(cli("check", data, "--json")[1])
    assert summary["images"] == 36 and any("cut.jpg" in problem["file"] for problem in summary["problems"])
    status, _, errors = cli("train", "centernet_lite", data, "--out", tmp_path / "run", "--epochs", 50, "--size", 128)
    assert status == 0 and "cut.jpg" in errors and "learnt nothing" not in errors
    scores = json.loads(cli("eval", tmp_path / "run", data, "--json")[1])
    assert (scores["split"], scores["trained_on"]) == ("val", 0)
    image, pills = draw_pills(rng, size)
    write_image(tmp_path / "new.png", image)
    found = json.loads(cli("predict", tmp_path / "run", tmp_path / "new.png", "--json")[1])["objects"]
    overlaps = iou(np.array([pill.box for pill in pills]), np.array([item["box"] for item in found]))
    assert {item["label"] for item in found} == {"药片"} and (overlaps.max(1) > 0.5).mean() > 0.7


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_run_of_each_format_opens_whole(tmp_path, version):
    run, image = ROOT / f"tests/fixtures/run_format_{version}", read_image(ROOT / "tests/fixtures/pills.png")
    stored = json.loads((ROOT / "tests/fixtures/pills.json").read_text())["objects"]
    assert len(stored) == 8  # Four boxes, each under its better class and then under the other.
    for model in (gm.load(run), gm.load(run, "mxnet"), gm.load(gm.export_run(run, tmp_path / "a.onnx", "fp32"))):
        for found, expected in ((model.find(image, model.spec.threshold), stored), (model.predict(image), stored[::2])):
            assert found.labels == [item["label"] for item in expected]
            assert found.boxes == pytest.approx(np.array([item["box"] for item in expected]), abs=0.02)


WORKER = """
import os, sys
from gluon_models import training
from gluon_models.engine.learner import Learner
step = Learner.step
def spy(self, batch, rate):
    if self.cluster.rank and self._steps == int(sys.argv[3]):
        os._exit(9)
    spy.learner, spy.pixels = self, int(batch.images.sum())
    return step(self, batch, rate)
Learner.step = spy
training.train("centernet_lite", sys.argv[1], sys.argv[2], epochs=3, size=64, batch_size=4, precision="fp32")
total = sum(float(abs(w).sum()) for n, w in spy.learner.net.get_weights().items() if "running" not in n)
print(spy.learner._steps, repr(total), spy.pixels)
"""


@pytest.fixture
def cluster(few, tmp_path):
    processes = []

    def start(die_at, timeout):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        shared = {
            "PS_ROOT_URI": "127.0.0.1",
            "NODE_HOST": "127.0.0.1",
            "PS_ROOT_PORT": port,
            "NUM_SERVER": 1,
            "NUM_WORKER": 2,
        }
        for role in ("scheduler", "server", "worker", "worker"):
            variables = {f"DMLC_{name}": str(value) for name, value in (shared | {"ROLE": role}).items()}
            variables |= {"OMP_NUM_THREADS": "1", "GLUON_MODELS_PEER_TIMEOUT": str(timeout)}
            command = [sys.executable, "-c", WORKER, few, tmp_path, str(die_at)]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            processes.append(subprocess.Popen(command, env=os.environ | variables, **pipes))
        return [(*worker.communicate(timeout=180), worker.returncode) for worker in processes[2:]]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def test_two_workers_end_with_equal_weights(cluster, tmp_path):
    outcomes = cluster(die_at=-1, timeout=120)
    assert [status for *_, status in outcomes] == [0, 0], outcomes
    (steps, total, pixels), other = (printed.split() for printed, *_ in outcomes)
    assert [steps, total] == other[:2] and steps == "6" and pixels != other[2]
    assert gm.load(tmp_path).spec.arch == "centernet_lite"


def test_a_dead_worker_ends_the_job(cluster):
    survivor, dead = sorted(cluster(die_at=2, timeout=15), key=lambda outcome: outcome[2])
    assert (survivor[2], dead[2]) == (1, 9) and "no answer from the other workers" in survivor[1]
