"""The calls that a GluonCV user makes on `get_model` and on a network."""

import numpy as np
import pytest
from helpers import ROOT, noise

import gluon_models as gm
from gluon_models import zoo
from gluon_models.core.recipe import normalise
from gluon_models.data.synthetic.pills import write_pills
from gluon_models.utils.image import letterbox, read_image
from gluon_models.utils.mx import mx, nd

LITE = "centernet_lite"


def test_a_gluoncv_name_gives_its_architecture_classes_and_imagenet_backbone(monkeypatch):
    requests = []
    monkeypatch.setattr(zoo, "load_backbone", lambda net, weights: requests.append(weights) or True)
    net = gm.get_model("center_net_resnet18_v1b_voc", size=64)
    assert (net.spec.arch, len(net.classes), net.classes[14]) == ("centernet_resnet18", 20, "person")
    assert requests == [True]
    net = gm.get_model("yolo3_darknet53_custom", classes=3, size=32, pretrained_base=False, slim=4)
    assert (net.spec.arch, net.classes) == ("yolov3_darknet53", ("0", "1", "2"))
    assert requests == [True]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("center_net_resnet18_v1b_voc", {"pretrained": True}, "import_gluoncv"),
        ("yolo3_darknet53_custom", {"classes": 2, "transfer": "voc"}, "import_gluoncv"),
        ("yolo3_darknet53_custom", {}, "needs its classes"),
        ("center_net_resnet18_v1b_dcnv2_coco", {}, "centernet_resnet18 with deformable=True"),
        ("ssd_512_resnet50_v1_voc", {}, "most similar model is ssd_resnet18"),
        ("yolo3_mobilenet1.0_coco", {}, "yolov3_tiny"),
        ("plate", {}, "Name one of its models: plate_finder, plate_reader"),
        (LITE, {"classes": 1, "pretrained": True}, "has no pretrained weights"),
        (LITE, {"classes": 1, "pretrained_base": True}, "has no pretrained weights"),
        (LITE, {"classes": 0}, "number of classes must be from 1"),
        (LITE, {"classes": ["a", "a"]}, "'a' 2 times"),
        (LITE, {"classes": [1, 2]}, "one or more names"),
        (LITE, {"classes": 1, "ctx": "gpu"}, "ctx must be an MXNet context"),
        (LITE, {"classes": 1, "ctx": mx.gpu(63)}, r"can't use ctx=gpu\(63\)"),
        ("crnn", {"classes": 10}, "0123456789"),
    ],
)
def test_an_unsupported_request_names_the_alternative(name, options, message):
    with pytest.raises(gm.UserError, match=message):
        gm.get_model(name, size=32, **options)


def test_train_names_the_equivalent_and_rejects_missing_weights(tmp_path):
    write_pills(tmp_path / "data", 4, size=(64, 64))
    with pytest.raises(gm.UserError, match="pass yolov3_darknet53"):
        gm.train("yolo3_darknet53_custom", tmp_path / "data", tmp_path / "run")
    with pytest.raises(gm.UserError, match="has no pretrained weights"):
        gm.train(LITE, tmp_path / "data", tmp_path / "run", pretrained=True)


def test_ctx_places_the_parameters():
    contexts = [mx.cpu(1), mx.cpu(2)]
    assert gm.get_model(LITE, "bolt", 32, ctx=contexts).heatmap.bias.list_ctx() == contexts


@pytest.mark.parametrize(
    ("name", "options", "is_trained"),
    [
        ("plate_reader", {}, True),
        ("plate_reader", {"size": "192x32"}, True),
        ("plate_reader", {"pretrained": False}, False),
        ("plate_finder", {"pretrained": True}, True),
        ("plate_finder", {"classes": "plate"}, False),
    ],
)
def test_a_pretrained_name_gives_its_weights(name, options, is_trained):
    actual, expected = gm.get_model(name, **options).get_weights(), gm.load_net(name).get_weights()
    assert all(np.array_equal(array, expected[key]) for key, array in actual.items()) == is_trained


def test_a_string_is_class_names_for_a_detector_and_an_alphabet_for_a_reader():
    net = gm.get_model(LITE, "bolt, nut", 32)
    assert net.classes == ("bolt", "nut")
    net.reset_class("bolt")
    assert net.classes == ("bolt",)
    assert gm.get_model("crnn", "012").classes == ("0", "1", "2")


@pytest.mark.parametrize("arch", [LITE, "yolov3_tiny"])
@pytest.mark.parametrize(
    ("reuse_weights", "expected"),
    [
        (None, [1, None]),
        ({"bird": "cat"}, [None, 0]),
        ({0: 0, 1: "dog"}, [0, 1]),
        (["dog"], [1, None]),
        ([], [None] * 2),
    ],
)
def test_reuse_weights_selects_the_source_of_each_class(arch, reuse_weights, expected):
    net, image = gm.get_model(arch, ["cat", "dog"], 32), noise((32, 32))
    old_scores = gm.as_model(net).backend(image)["scores"]
    net.reset_class(["dog", "bird"], reuse_weights)
    matches = [[np.array_equal(new, old) for old in old_scores] for new in gm.as_model(net).backend(image)["scores"]]
    assert [row.index(True) if any(row) else None for row in matches] == expected


def test_an_invalid_reset_changes_nothing():
    net = gm.get_model(LITE, ["cat"], 32)
    with pytest.raises(gm.UserError, match="'cow' is not among the old classes: cat"):
        net.reset_class(["dog"], {"dog": "cow"})
    assert gm.as_model(net).classes == ("cat",)


@pytest.mark.parametrize("change", [lambda net: net.reset_class(["nut"]), lambda net: net.set_nms(0.1)])
def test_a_stale_predictor_raises(change):
    net = gm.get_model(LITE, ["bolt", "nut"], 32)
    model = gm.as_model(net)
    change(net)
    with pytest.raises(gm.UserError, match=r"Call as_model\(net\) again"):
        model.predict(noise())
    assert gm.as_model(net).predict(noise()).classes == net.classes


def test_detect_agrees_with_the_predictor_and_pads_like_gluoncv():
    net = gm.load_net(ROOT / "tests/fixtures/run_format_2")
    image = letterbox(read_image(ROOT / "tests/fixtures/pills.png"), net.spec.input_size)[0]
    expected = gm.as_model(net).find(image, 0.3)  # Per-class NMS only, as in GluonCV.
    images = nd.array(normalise(np.stack([np.zeros_like(image), image]), net.spec))
    ids, scores, bboxes = (array.asnumpy() for array in net.detect(images))
    assert (ids.shape, scores.shape, bboxes.shape) == ((2, 100, 1), (2, 100, 1), (2, 100, 4))
    is_confident = scores[1, :, 0] >= 0.3
    assert len(expected) > 1
    assert ids[1, is_confident, 0].tolist() == expected.class_ids.tolist()
    assert scores[1, is_confident, 0] == pytest.approx(expected.scores, abs=1e-4)
    assert bboxes[1, is_confident].clip(0, net.spec.input_size * 2) == pytest.approx(expected.boxes, abs=0.01)

    net.set_nms(nms_thresh=-1, nms_topk=1, post_nms=3)
    assert net.spec.nms_iou == 1
    assert net.detect(images)[0][1, :, 0].asnumpy().tolist() == [expected.class_ids[0], -1, -1]
    assert net.detect(images, topk=7, post_nms=-1)[2].shape == (2, 7, 4)


@pytest.mark.parametrize("arch", ["centernet", "centernet_resnet18", "yolov3_tiny"])
def test_detect_takes_any_input_size(arch):
    net = gm.get_model(arch, 2, 64)
    net.hybridize()
    assert net.detect(nd.ones((1, 3, 50, 70)), post_nms=5)[2].shape == (1, 5, 4)


def test_detect_rejects_what_it_would_decode_wrongly():
    net = gm.get_model("ssd_darknet19", 1, 64, slim=4)
    assert net.detect(nd.ones((1, 3, 64, 64)))[2].shape == (1, 100, 4)
    with pytest.raises(gm.UserError, match=r"takes inputs of \(N, 3, 64, 64\)"):
        net.detect(nd.ones((1, 3, 64, 96)))
    with pytest.raises(gm.UserError, match="is for detectors"):
        gm.get_model("crnn").set_nms(0.5)
