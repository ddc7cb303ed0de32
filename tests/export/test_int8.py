import cv2
import numpy as np
import onnx
import pytest
from helpers import portrait

from gluon_models import zoo
from gluon_models.export import int8
from gluon_models.export.equalising import equalise
from gluon_models.export.graph import to_onnx
from gluon_models.export.raw_bytes import fold_mean
from gluon_models.export.rounding import InputStatistics, round_kernel, step_sizes
from gluon_models.inference.backends import OnnxRuntimeBackend, OpenVinoBackend
from gluon_models.utils.geometry import iou


def views(count, side):
    """Return parts of a real photo."""
    photo, rng = cv2.resize(portrait(), (256, 300)), np.random.default_rng(0)
    return [photo[y : y + side, x : x + side].copy() for y, x in rng.integers(0, 256 - side, (count, 2))]


@pytest.mark.parametrize("arch", ["centernet", "centernet_resnet18", "yolov3_tiny", "crnn", "lanenet_enet"])
def test_equalising_changes_the_weights_and_no_output(arch):
    net = zoo.get_model(arch, ["a"], "64x32" if arch == "crnn" else "64x64")
    images = [cv2.resize(view, net.spec.input_size) for view in views(3, 64)]
    model = to_onnx(net)
    before = model.SerializeToString()
    equalise(model, images)
    assert model.SerializeToString() != before
    expected, outputs = (OnnxRuntimeBackend(content)(images[0]) for content in (before, model.SerializeToString()))
    for name in outputs.keys() - {"scores"} or outputs:  # An untrained heatmap's peaks are ties.
        assert outputs[name] == pytest.approx(expected[name], rel=1e-3, abs=1e-3), name


def test_rounding_in_turn_changes_the_output_less_than_rounding_to_the_nearest():
    rng = np.random.default_rng(0)
    kernel = rng.normal(size=(8, 3, 3, 3)).astype(np.float32)
    node = onnx.helper.make_node("Conv", [], [], group=1, pads=[0] * 4, dilations=[1, 1])
    statistics, steps = InputStatistics(node, kernel), step_sizes(kernel, 0)
    *calibration, other = (view.transpose(2, 0, 1).astype(np.float32) for view in views(9, 96))
    for maps in calibration:
        statistics.add(maps, rng)
    levels, drift = round_kernel(kernel, steps, statistics)
    patches = np.lib.stride_tricks.sliding_window_view(other, (3, 3), (1, 2))

    def error(levels, drift):
        return np.abs(np.einsum("cyxij,ocij->yxo", patches, levels * steps - kernel) + drift).mean()

    assert np.abs(levels).max() <= 63 and (levels == np.rint(levels)).all()
    assert error(levels, drift) < error(np.rint(kernel / steps), 0) / 3


def test_the_shipped_start_keeps_its_boxes_and_scores_in_int8():
    net = zoo.load_net(zoo.STARTS["mobilenetv4"]).rebuilt(input_size=(224, 224))
    *calibration, image = views(17, 224)
    exact = to_onnx(net)
    rounded = int8.quantise(exact, calibration)
    onnx.checker.check_model(rounded)
    expected, outputs = (OpenVinoBackend(model.SerializeToString())(image) for model in (exact, rounded))
    best = np.argsort(-expected["scores"].max(0))[:30]
    assert iou(outputs["boxes"].T[best], expected["boxes"].T[best]).diagonal().mean() > 0.93
    assert np.abs(outputs["scores"] - expected["scores"]).max(0)[best].mean() < 0.03


@pytest.mark.parametrize("arch", ["centernet", "centernet_resnet18", "yolov3_tiny"])
def test_folding_the_mean_changes_no_output_if_that_is_a_grey(arch):
    net = zoo.get_model(arch, ["a"], "64x64").rebuilt(mean=(0.4, 0.4, 0.4))
    model, (image,) = to_onnx(net), views(1, 64)
    expected = OnnxRuntimeBackend(model.SerializeToString())(image)
    fold_mean(model)
    assert [node.op_type for node in model.graph.node[:3]] == ["Pad", "Cast", "Transpose"]
    assert OnnxRuntimeBackend(model.SerializeToString())(image)["boxes"] == pytest.approx(expected["boxes"], abs=1e-2)
