"""What every registered model must do. A new one is covered with no new test code.

With GLUON_MODELS_TEST_DEVICES=0,1 the tests of learning and of several devices run on those GPUs.
"""

import numpy as np
import pytest
from tiny_batches import NAMED, quick_form, scene

from gluon_models import zoo
from gluon_models.catalogue import predictor_for
from gluon_models.core.recipe import normalise
from gluon_models.data.detection.transforms import Scene
from gluon_models.data.lanes.transforms import Road
from gluon_models.data.text.transforms import Line
from gluon_models.engine import bfloat16
from gluon_models.engine.learner import Batch
from gluon_models.export.graph import to_onnx
from gluon_models.export.int8 import quantise
from gluon_models.inference.backends import MxnetBackend, OnnxRuntimeBackend, OpenVinoBackend
from gluon_models.nets.layers import conv_bn, sequence
from gluon_models.runs.checkpoint import Checkpoint
from gluon_models.utils.geometry import iou
from gluon_models.utils.mx import mx


def has_learnt(model, example):
    result = model.predict(example.image, 0.05 if isinstance(example, Scene) else None)
    if isinstance(example, Scene):
        boxes, class_ids = example.objects
        return len(result) and result.class_ids[0] == class_ids[0] and iou(result.boxes[:1], boxes).item() > 0.5
    if isinstance(example, Line):
        return result.text == example.text
    if model.spec.task == "homography":
        return result.matrix[2, 1] < -0.3
    truth = [np.interp(0.8, lane[:, 1], lane[:, 0]) * 96 for lane in example.lanes]
    return len(result) == 2 and np.allclose(np.ravel(result.at_rows([0.8 * 64])), truth, atol=4)


def assert_same_outputs(outputs, expected, tolerance):
    """Every value must agree, but for a rare peak where two cells all but tie; the best scores even so."""
    assert outputs.keys() == expected.keys()
    for name, output in outputs.items():
        agrees = np.isclose(output, expected[name], rtol=tolerance, atol=tolerance)
        if name == "scores" and "boxes" in outputs:
            assert output.max(1) == pytest.approx(expected[name].max(1), abs=tolerance)
            assert agrees.mean() > 0.99
            agrees |= (output == 0) | (expected[name] == 0)
        assert agrees.all(), name


@pytest.mark.parametrize("arch", zoo.list_models())
def test_learns_saves_and_exports(arch, tmp_path):
    learner, batch, examples = quick_form(arch, devices=NAMED or "cpu")
    copies = len(learner.devices)  # Each device's BatchNorms see all four examples.
    images, *targets = (np.concatenate([array] * copies) for array in (batch.images, *batch.targets))
    batch, net, losses = Batch(images, targets, batch.amount * copies), learner.net, []
    rate = 3e-3 if sum(p.data().size for p in net.collect_params().values()) < 3e6 else 5e-4
    model = predictor_for(MxnetBackend(judge := zoo.build(net.spec)))
    for _ in range(12):
        losses += [sum(learner.step(batch, rate * (1 - step / 30)).values()) for step in range(25)]
        judge.set_weights(learner.averaged_weights())
        if all(has_learnt(model, example) for example in examples):
            break
    assert losses[-1] < 0.6 * losses[0]

    Checkpoint(net.spec, judge.get_weights()).save(tmp_path / "weights.safetensors")
    exported = to_onnx(zoo.load_net(tmp_path)).SerializeToString()
    expected = model.backend(examples[0].image)
    for backend in (OpenVinoBackend(exported), OnnxRuntimeBackend(exported)):
        assert all(has_learnt(predictor_for(backend), example) for example in examples)
        assert_same_outputs(backend(examples[0].image), expected, 2e-3)
        if net.spec.task == "detection":
            ours, theirs = (m.predict(examples[0].image, 0.05)[:3] for m in (predictor_for(backend), model))
            assert ours.labels == theirs.labels
            assert ours.scores == pytest.approx(theirs.scores, abs=2e-3)
            assert ours.boxes == pytest.approx(theirs.boxes, abs=0.05)


FAMILIES = [
    "centernet",
    "centernet_lite",
    "centernet_resnet18",
    "yolov3_tiny",
    "ssd_resnet18",
    "crnn",
    "lanenet",
    "hnet",
]


def weight_change(arch, count, devices, **settings):
    """Return what one step adds to the weights, with the BatchNorms frozen."""
    learner, batch, _ = quick_form(arch, count, devices, optimizer="sgd", weight_decay=0, **settings)
    learner.freeze(tuple(name for name in learner.net.named_parameters() if name.endswith("gamma")))
    before = learner.net.get_weights()
    assert np.isfinite(list(learner.step(batch, 0.1).values())).all()
    for parameter in learner.net.collect_params().values():
        assert all((copy.asnumpy() == parameter.list_data()[0].asnumpy()).all() for copy in parameter.list_data())
    return np.concatenate([(weight - before[name]).ravel() for name, weight in learner.net.get_weights().items()])


@pytest.mark.parametrize(("count", "devices"), [(3, NAMED or "cpu:0,cpu:1"), (2, NAMED or "cpu:0,cpu:1,cpu:2")])
@pytest.mark.parametrize("arch", FAMILIES)
def test_a_step_on_several_devices_equals_one_on_a_single_device(arch, count, devices):
    single, several = (weight_change(arch, count, some, bfloat16=False) for some in ("cpu", devices))
    tolerance = 1e-3 if "cpu" in devices else 0.05  # From Ampere on, a GPU multiplies with 11 significant bits.
    assert np.linalg.norm(several - single) < tolerance * np.linalg.norm(single)


@pytest.mark.skipif(not bfloat16.pays_here(), reason="this CPU trains in float32")
@pytest.mark.parametrize("arch", FAMILIES)
def test_a_step_in_bfloat16_differs_only_by_rounding(arch):
    exact = weight_change(arch, 3, "cpu", bfloat16=False)
    single, several = (weight_change(arch, 3, some) for some in ("cpu", "cpu:0,cpu:1"))
    assert 0 < np.linalg.norm(single - exact) < 0.1 * np.linalg.norm(exact)
    assert np.linalg.norm(several - single) < 2**-7 * np.linalg.norm(single)


@pytest.mark.parametrize(("width", "lowered"), [(2, False), (4, True)])
def test_a_stride_over_a_single_column_stays_in_float32(width, lowered):
    layers = sequence(conv_bn(16, stride=2), conv_bn(16, stride=2))
    assert ("amp_cast" in bfloat16.lowered(layers(mx.sym.var("x")), width).tojson()) == lowered


@pytest.mark.parametrize("arch", ["centernet_lite", "crnn", "lanenet"])
def test_both_runtimes_compute_the_same_in_int8(arch):
    learner, batch, _ = quick_form(arch)
    model = quantise(to_onnx(learner.net), batch.images).SerializeToString()
    ours, theirs = (backend(model)(batch.images[0]) for backend in (OpenVinoBackend, OnnxRuntimeBackend))
    for name in ours.keys() - {"scores"}:  # An untrained heatmap's peaks are ties.
        assert abs(ours[name] - theirs[name]).mean() < 0.05 * theirs[name].std(), name


def test_a_non_finite_loss_changes_nothing():
    learner, batch, _ = quick_form("centernet_lite")
    learner.step(batch, 1e-3)
    before = learner.get_state()
    assert learner.step(batch._replace(targets=[target * np.nan for target in batch.targets]), 1e-3) is None
    assert all(np.array_equal(array, before[name]) for name, array in learner.get_state().items())


def test_a_frozen_backbone_stays_put_and_thaws():
    learner, batch, _ = quick_form("centernet_lite")
    for frozen in (("backbone.",), ()):
        learner.freeze(frozen)
        before = learner.net.get_weights()
        learner.step(batch, 1e-2)
        moved = {name for name, array in learner.net.get_weights().items() if not np.array_equal(array, before[name])}
        assert "heatmap.weight" in moved and ("backbone.stages.0.0.weight" in moved) != bool(frozen)


@pytest.mark.parametrize("arch", ["centernet", "yolov3_resnet18", "ssd_resnet18"])
def test_frozen_layers_compute_in_training_what_they_will_in_prediction(arch):
    learner, batch, _ = quick_form(arch)
    images = mx.nd.array(normalise(batch.images, learner.net.spec))
    predicted = learner.net.backbone(images)[0].asnumpy()
    for frozen, is_same in (((), False), (learner.net.backbone.early_layers(), True), ((), False)):
        learner.freeze(frozen)
        with mx.autograd.train_mode():
            assert np.allclose(learner.net.backbone(images)[0].asnumpy(), predicted, atol=1e-4) == is_same


@pytest.mark.parametrize("arch", ["lanenet", "lanenet_enet", "hnet"])
@pytest.mark.parametrize("lanes", [0, 1])
def test_frames_with_no_lane_or_one_stay_finite(arch, lanes):
    learner, batch, examples = quick_form(arch, 2)
    targets = [learner.net.encode(Road(example.image, example.lanes[:lanes])) for example in examples]
    arrays = [np.stack(parts) for parts in zip(*(target.arrays for target in targets), strict=True)]
    assert learner.step(batch._replace(targets=arrays), 1e-3) is not None
    result = predictor_for(MxnetBackend(learner.net)).predict(examples[0].image)
    assert "nan" not in str(result.to_dict())


@pytest.mark.parametrize("arch", ["centernet_lite", "centernet_resnet18", "yolov3_tiny", "ssd_resnet18"])
def test_reset_class_keeps_classes_of_the_same_name(arch):
    net, image = zoo.get_model(arch, ["cat", "dog"], "64x64"), scene(0, (64, 64)).image
    before = MxnetBackend(net)(image)
    net.reset_class(["dog", "cat"])
    after = MxnetBackend(net)(image)
    assert after["scores"] == pytest.approx(before["scores"][::-1], abs=1e-6)
    assert after["boxes"] == pytest.approx(before["boxes"], abs=1e-4)
    net.reset_class(["ant", "cat", "dog"])
    assert len(MxnetBackend(net)(image)["scores"]) == 3 and net.spec.classes == ("ant", "cat", "dog")


@pytest.mark.parametrize(
    ("arch", "settings"),
    [
        ("centernet_resnet18", {"deformable": True}),
        ("centernet_resnet18", {"flip_test": True}),
        ("centernet_lite", {"flip_test": True}),
        ("yolov3_darknet53", {"scales": 2}),
        ("ssd_darknet19", {"activation": "prelu"}),
        ("lanenet_enet", {"activation": "prelu"}),
    ],
)
def test_options_export(arch, settings):
    net, image = (
        zoo.get_model(arch, ["a"], "64x64", **settings),
        np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8),
    )
    expected, exported = MxnetBackend(net)(image), to_onnx(net).SerializeToString()
    assert_same_outputs(OpenVinoBackend(exported)(image), expected, 1e-3)


@pytest.mark.parametrize(
    ("arch", "count"), [("crnn_small", 165_654), ("crnn_medium", 638_814), ("crnn_big", 1_925_142)]
)
def test_the_classic_readers_have_their_published_shape(arch, count):
    net = zoo.get_model(arch)
    assert sum(p.data().size for p in net.collect_params().values() if p.grad_req != "null") == count
    assert net(mx.nd.zeros((1, 3, 48, 168)))[0].shape == (1, 21, 78)


def test_shapes_of_ssd_and_class_free_yolo():
    maps = zoo.get_model("ssd_darknet19", ["a"])(mx.nd.zeros((1, 3, 300, 300)))
    assert [(m.shape[1] // 6, m.shape[2]) for m in maps] == [(4, 38), (6, 19), (6, 10), (6, 5), (4, 3), (4, 1)]
    assert [m.shape[1] for m in zoo.get_model("yolov3_tiny", ["a"])(mx.nd.zeros((1, 3, 64, 64)))] == [15, 15]
