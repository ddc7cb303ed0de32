"""The library as a Gluon user meets it. The loops are those of the manual."""

import json
import os
import random
import re
from dataclasses import fields

import numpy as np
import pytest
from helpers import ROOT, detections, noise, python, write, write_grades
from serving import serving

import gluon_models as gm
from gluon_models.catalogue import TASKS
from gluon_models.core import CTCLoss, Recipe, Targets
from gluon_models.data import DetectionTransform, LaneTransform, PlateRecognition, TextTransform, TuSimple, VOCDetection
from gluon_models.data.synthetic.pills import write_pills
from gluon_models.engine.settings import TrainSettings
from gluon_models.pipelines.plates.synthetic import PlateGenerator
from gluon_models.results import Lane, Lanes
from gluon_models.tasks.detection import DetectionTask, Detector
from gluon_models.utils.image import write_image
from gluon_models.utils.mx import mx, nd, nn

EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/gluon.md").read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def example(pills, tmp_path, monkeypatch):
    """Runs the manual's example that holds some words, in full, and returns its variables."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pills").symlink_to(pills)
    write_image(tmp_path / "photo.jpg", noise((160, 128)))
    for seed in (random.seed, np.random.seed, mx.random.seed):
        seed(0)

    def run(words):
        (code,) = (code for code in EXAMPLES if words in code)
        exec(code, variables := {})
        return variables

    return run


@pytest.mark.parametrize("line", ["import mxnet as mx; nd = mx.nd", "from mxnet import gluon, nd"])
def test_mxnet_imports_after_the_package_with_our_settings(line):
    code = f"""
import importlib.util, os, sys
import gluon_models
assert importlib.util.find_spec("mxnet") and not {{"mxnet", "numpy"}} & set(sys.modules)
{line}
assert os.environ["OMP_NUM_THREADS"] == str(len(os.sched_getaffinity(0)))
threads = len(os.listdir("/proc/self/task"))
print((nd.ones(1) + 1).asscalar(), len(os.listdir("/proc/self/task")) - threads)  # The default engine starts some.
"""
    done = python(code, env={name: value for name, value in os.environ.items() if not re.match("OMP|MXNET", name)})
    assert (done.stdout, done.stderr) == ("2.0 0\n", "")


def test_an_mxnet_that_came_first_is_not_taken_for_synchronous():
    code = """
import numpy; numpy.bool = bool
import mxnet
mxnet.nd.ones(1).asnumpy()
import gluon_models as gm
from gluon_models.utils.mx import ENGINE_IS_SYNCHRONOUS
print(ENGINE_IS_SYNCHRONOUS, gm.get_model("centernet_lite", ["a"], 64).classes)
"""
    assert python(code).stdout == "False ('a',)\n"


def test_the_manuals_loop_learns_and_its_folder_is_a_run(example, cli):
    variables = example("HeatmapFocalLoss")
    run, (_, scores) = variables["run"], variables["metric"].get()
    assert scores[-1] > 0.6
    assert gm.evaluate(gm.load(run), "pills", "val")["mAP50_voc07"] == pytest.approx(scores[-1], abs=0.01)
    exported = gm.load("own.onnx")
    assert exported.spec.precision == "int8" and gm.evaluate(exported, "pills", "test")["mAP50"] > 0.6
    assert cli("eval", run, "pills")[0] == cli("export", run, "--out", "again.onnx")[0] == 0
    tuned = gm.train("centernet", "pills", "tuned", init=run, epochs=1, learning_rate=1e-5, precision="fp32")
    assert tuned.metrics["mAP50"] > 0.6


def test_a_registered_network_learns_and_its_export_needs_no_class(example):
    run = example("class Grid")["run"]
    assert run.metrics["mAP50"] > 0.6 and "grid" in gm.list_models("detection")
    assert gm.load_net(run).spec.settings == {"width": 48}
    code = """
import sys, gluon_models as gm
print(gm.evaluate(gm.load(sys.argv[1]), "pills", "val")["mAP50"])
gm.load_net(sys.argv[1])
"""
    elsewhere = python(code, run.path)
    assert float(elsewhere.stdout) == pytest.approx(run.metrics["mAP50"])
    assert 'first call gluon_models.register_model("grid", ...)' in elsewhere.stderr


def test_a_registered_task_trains_exports_evaluates_and_serves(example, cli, tmp_path):
    write_grades(tmp_path / "grades", 20)
    run, image = example("register_task")["run"], tmp_path / "grades/stained/0.png"
    assert gm.evaluate(gm.load("grader.onnx"), "grades", "all")["accuracy"] == 1
    assert json.loads((run.path / "training.json").read_text())["options"] == {"mirror_probability": 0.25}
    assert list(json.loads((run.path / "spec.json").read_text())["onnx"]["outputs"]) == ["probabilities"]
    assert gm.check("grades", "grading", sheet="sheet.jpg")["images"] == 40
    assert "stained" in cli("predict", run.path, image)[1]
    assert "accuracy" in cli("eval", run.path, "grader.onnx", "grades")[1]
    assert cli("export", run.path, "--out", "int8.onnx", "--precision", "int8", "--data", "grades")[0] == 0
    with serving(run.path) as client:
        response = client.ask("POST", "/predict?draw=true", image.read_bytes()).json
    assert response["grade"] == "stained"
    assert response["drawn"].startswith("data:image/jpeg")
    del TASKS["grading"]
    with pytest.raises(gm.UserError, match="task 'grading' is not registered"):
        gm.load(run)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("lanes", DetectionTask, Detector), {}, "built-in task"),
        (("mine", Detector, Detector), {}, "must be a dataclass"),
        (("mine", DetectionTask), {}, "exactly one of"),
        (("mine", DetectionTask), {"variant_of": "plates"}, "no task 'plates'"),
    ],
)
def test_an_invalid_task_registration_is_rejected(arguments, options, message):
    with pytest.raises(gm.UserError, match=message):
        gm.register_task(*arguments, **options)


class Plain(Recipe):
    """It has no BatchNorm, and a backbone that is none of ours."""

    default_settings = {"order": 7}

    def __init__(self, spec):
        super().__init__(spec)
        self.backbone, self.head = nn.Conv2D(8, 8, 8), nn.Conv2D(len(spec.classes) + 4, 1)

    def hybrid_forward(self, F, images):
        return [self.head(self.backbone(images)).reshape((0, 0, -1))]

    def encode(self, example):
        return Targets((np.ones((1, 1), np.float32),))

    def losses(self, F, outputs, target):
        return {"error": F.square(F.broadcast_sub(outputs[0], target)).sum()}

    def decode(self, F, outputs):
        return {"scores": F.sigmoid(outputs[0].slice_axis(1, 4, None)), "boxes": outputs[0].slice_axis(1, 0, 4)}


def test_reuse_weights_needs_class_rows():
    gm.register_model("plain", Plain)
    with pytest.raises(gm.UserError, match="needs class_rows"):
        gm.get_model("plain", ["a", "b"], 32).reset_class(["b", "a"], ["a"])


def test_a_network_needs_none_of_our_layers(pills, tmp_path):
    gm.register_model("plain", Plain, order=8)
    run = gm.train("plain", pills, tmp_path, epochs=1, size=32, precision="fp32")
    assert gm.load(run).spec.settings == {"order": 8}


@pytest.mark.parametrize("pool", [nn.GlobalAvgPool2D, nn.GlobalMaxPool2D])
def test_global_pooling_exports(pool, tmp_path):
    class Pooled(Plain):
        def hybrid_forward(self, F, images):
            return [self.head(pool()(self.backbone(images))).reshape((0, 0, -1))]

    gm.register_model("pooled", Pooled)
    net, image = gm.get_model("pooled", ["a"], 32), noise((32, 32))
    expected = gm.as_model(net).backend(image)["boxes"]
    assert gm.load(gm.save(net, tmp_path / "run")).backend(image)["boxes"] == pytest.approx(expected, abs=1e-4)


def test_a_network_that_cannot_be_exported_is_refused_before_training(pills, tmp_path):
    class Wavy(Plain):
        def hybrid_forward(self, F, images):
            return [F.arcsinh(*super().hybrid_forward(F, images))]

    gm.register_model("wavy", Wavy)
    with pytest.raises(gm.UserError, match="no ONNX translation of arcsinh"):
        gm.train("wavy", pills, tmp_path / "run", epochs=1, size=32)
    assert not (tmp_path / "run").exists()


def test_a_network_that_cant_be_exported_is_refused_before_it_trains(pills, tmp_path):
    class Odd(Plain):
        def decode(self, F, outputs):
            return super().decode(F, [F.gammaln(outputs[0])])

    gm.register_model("odd", Odd)
    with pytest.raises(gm.UserError, match="no ONNX translation of gammaln"):
        gm.train("odd", pills, tmp_path / "run", epochs=1, size=32)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        (("centernet", Plain), {}, "one of the zoo's own"),
        (("mine", nn.Dense), {}, "must be a subclass"),
        (("mine", Plain, "detecton"), {}, "no task 'detecton'"),
        (("mine", Plain), {"width": 3}, "no setting 'width'"),
    ],
)
def test_a_bad_registration_is_refused(arguments, settings, message):
    with pytest.raises(gm.UserError, match=message):
        gm.register_model(*arguments, **settings)


def test_entry_points_accept_a_model_by_its_path(tmp_path):
    run, data = ROOT / "tests/fixtures/run_format_2", tmp_path
    write_pills(data, 3, size=(160, 128))
    model = gm.load(run)
    assert gm.evaluate(str(run), data) == gm.evaluate(model, data)
    assert [scores["model"] for scores in gm.compare([run, model], data)["models"]] == [str(run), "model 2"]
    assert len(gm.audit(run, data)) == len(gm.audit(model, data))
    with pytest.raises(gm.UserError, match="a list of two or more"):
        gm.compare("plate_reader", data)
    with pytest.raises(gm.UserError, match=r"as_model\(net\)"):
        gm.evaluate(gm.load_net(run), data)


def test_saving_loses_nothing(tmp_path):
    net = gm.get_model("centernet_lite", ["a"], 64)
    gm.save(net, tmp_path / "run")
    first = (tmp_path / "run/model.onnx").read_bytes()
    net.heatmap.bias.set_data(nd.array([np.nan]))
    with pytest.raises(gm.UserError, match="not finite"):
        gm.save(net, tmp_path / "run")
    net.heatmap.bias.set_data(nd.array([1]))
    assert gm.load_net(gm.save(net, tmp_path / "run")).get_weights()["heatmap.bias"] == 1
    assert (tmp_path / "run/previous/1/model.onnx").read_bytes() == first
    with pytest.raises(gm.UserError, match="not part of a run"):
        gm.save(net, write(tmp_path / "mine/model.onnx", "my own").parent)


@pytest.mark.parametrize("arch", ["centernet", "yolov3_tiny", "ssd_resnet18"])
def test_any_detectors_own_loss_falls_under_gluons_trainer(arch, pills):
    data = VOCDetection(pills, "val")
    net = gm.get_model(arch, data.classes, 64)
    images, *targets = next(iter(mx.gluon.data.DataLoader(data.transform(DetectionTransform(net)), 2)))
    trainer, losses = mx.gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 1e-4}), []
    for _ in range(4):
        with mx.autograd.record():
            loss = sum(net.losses(nd, net(images), *targets).values())
        loss.backward()
        trainer.step(2)
        losses.append(loss.asscalar())
    assert losses[-1] < losses[0]


def test_plates_reach_a_reader_with_their_texts(tmp_path):
    crop, text = PlateGenerator().crop(np.random.default_rng(1))
    write_image(tmp_path / f"{text}_0.png", crop)
    net, data = gm.load_net("plate_reader"), PlateRecognition(tmp_path, "all")
    assert data[0][1] == gm.as_model(net).predict(data[0][0]).text == text
    random.seed(0)
    images, labels, _ = next(iter(mx.gluon.data.DataLoader(data.transform(TextTransform(net)), 1)))
    logits, reversed_labels = net(images)[0], labels.copy()
    reversed_labels[0, : len(text)] = labels[0, : len(text)][::-1]
    assert CTCLoss()(logits, labels).asscalar() < 1 < CTCLoss()(logits, reversed_labels).asscalar()
    assert gm.load(gm.save(net, tmp_path / "run")).spec.precision == "fp32"


def test_a_lanes_mask_lies_on_its_paint(tmp_path):
    road = np.zeros((180, 320, 3), np.uint8)
    road[:, 70:90] = 255
    write_image(tmp_path / "a.png", road)
    write(tmp_path / "labels.json", json.dumps({"raw_file": "a.png", "h_samples": [40, 140], "lanes": [[80, 80]]}))
    data = TuSimple(tmp_path, "all")
    (lane,) = data[0][1]
    assert lane == pytest.approx(np.linspace([80, 40], [80, 140], 8))  # A straight lane gets points between its ends.
    random.seed(0)
    vary = LaneTransform(gm.get_model("lanenet", size="256x128", backbone="lite"), repainted=0, colour=0, hue=0)
    for _ in range(4):
        image, mask, *_, present = vary(*data[0])
        assert present.sum() == 1 and np.mean(image[0, 2::4, 2::4][mask[0] > 0.5] > 0) > 0.9


def test_a_loaders_processes_vary_an_image_each_in_its_own_way(pills):
    data = VOCDetection(pills, "val")
    varied = data.transform(DetectionTransform(gm.get_model("centernet_lite", data.classes, 64)))
    batches = list(mx.gluon.data.DataLoader(varied, batch_sampler=[[0]] * 4, num_workers=2))
    assert len({images.asnumpy().tobytes() for images, *_ in batches}) == 4


def test_reprs_are_one_short_line(pills):
    net = gm.get_model("centernet_lite", ["pill", "cap"], "96x64")
    assert re.fullmatch(r"<CenterNet: centernet_lite \(pill, cap\) at 96x64, fp32, 0\.\d\dM weights>", repr(net))
    assert "Conv2D" in str(net)
    assert repr(gm.as_model(net)) == "<Detector: centernet_lite (pill, cap) at 96x64, fp32>"
    assert repr(VOCDetection(pills, "val")) == f"<VOCDetection {pills}: 12 val images>"
    found = detections([(name, 0.5, 0, 0, 1, 1) for name in "abb"], ["a", "b"])
    assert (repr(found), repr(found[:0])) == ("<Detections: 2 b, 1 a>", "<Detections: none>")
    assert repr(Lanes([Lane(np.array([[5, 1], [6, 2], [9, 7]]))])) == "[<Lane: (5, 1) to (9, 7) 100%>]"


def test_the_help_of_train_names_every_setting():
    for field in fields(TrainSettings):
        assert re.search(rf"^ +{field.name}=", gm.train.__doc__, re.MULTILINE), field.name


def test_mypy_sees_the_lazy_names(tmp_path, monkeypatch):
    api = pytest.importorskip("mypy.api")
    code = """
import gluon_models as gm
from gluon_models.core import LRScheduler
reveal_type(gm.list_models())
reveal_type(gm.__version__)
reveal_type(LRScheduler("cosine")(0))
gm.lsit_models()
"""
    monkeypatch.chdir(ROOT)
    report = api.run(["--follow-imports=silent", "--no-site-packages", str(write(tmp_path / "user.py", code))])[0]
    assert re.findall(r'Revealed type is "(.*)"', report.replace("builtins.", "")) == ["list[str]", "str", "float"]
    assert report.count("error:") == 1 and 'no attribute "lsit_models"' in report
