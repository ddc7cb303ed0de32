"""GluonCV as the independent reference."""

from importlib import import_module

import numpy as np
import pytest
from helpers import noise
from references import import_gluoncv
from safetensors.numpy import save_file

import gluon_models as gm
from gluon_models import zoo
from gluon_models.core.losses import heatmap_focal
from gluon_models.core.recipe import normalise
from gluon_models.data.detection.transforms import Scene
from gluon_models.data.synthetic.pills import write_pills
from gluon_models.nets.backbones import BACKBONES
from gluon_models.nets.backbones.weights import load_imagenet
from gluon_models.nets.ssd import encode_offsets
from gluon_models.runs.params_file import read_params
from gluon_models.utils.geometry import box_corners
from gluon_models.utils.mx import mx, nd

gluoncv = import_gluoncv()
BOXES = np.array([[10, 12, 50, 60], [70, 30, 121, 90.5]], np.float32)
SCENE = Scene(noise((128, 96)), box_corners(BOXES), np.array([1, 0]))


def settled(net, size=128):
    """Give a random network BatchNorm statistics that fit it, so that its outputs vary as a trained one's do."""
    mx.random.seed(0)
    net.initialize(mx.init.Xavier(magnitude=3), force_reinit=True)
    net(images := nd.random.normal(shape=(2, 3, size, size)))
    for name, parameter in net.collect_params().items():
        if name.endswith("gamma"):
            parameter.set_data(nd.random.uniform(0.6, 1, parameter.shape))
        elif name.endswith(("beta", "running_mean")):
            parameter.set_data(nd.random.normal(0, 0.1, parameter.shape))
        elif name.endswith("weight") and "yolo" not in name and "darknet" not in name:
            parameter.set_data(nd.random.normal(0, (1.6 / np.prod(parameter.shape[1:])) ** 0.5, parameter.shape))
    return images


@pytest.mark.parametrize("name", ["center_net_resnet18_v1b_voc", "center_net_resnet50_v1b_voc", "yolo3_darknet53_voc"])
def test_an_imported_model_gives_gluoncvs_boxes_and_scores(name, tmp_path, cli):
    reference = gluoncv.model_zoo.get_model(name, pretrained_base=False)
    settled(reference)
    if "center_net" in name:
        reference.heads[1][2].bias.set_data(nd.array([6, 6]))
    reference.save_parameters(str(tmp_path / "old.params"))
    arguments = "import-gluoncv", tmp_path / "old.params", "--out", tmp_path / "run", "--size", 128, "--classes"
    assert "has 20 classes, but 2" in cli(*arguments, "a,b")[2]
    assert cli(*arguments, ",".join(reference.classes))[0] == 0

    image = noise((128, 128))
    for backend in ("mxnet", "openvino"):
        model = gm.load(tmp_path / "run", backend)
        ids, scores, boxes = (x.asnumpy()[0] for x in reference(nd.array(normalise(image[None], model.spec))))
        found = model.predict(image, 0.001)
        assert np.ptp(scores[:20]) > 1e-4
        for class_id, score, box in zip(ids.ravel()[:20], scores.ravel(), boxes.clip(0, 128), strict=False):
            twins = found[(found.class_ids == class_id) & (abs(found.scores - score) < 1e-3)]
            assert abs(twins.boxes - box).max(1).min() < 1e-3
    if "18" in name:
        write_pills(tmp_path / "pills", 4)
        run = gm.train("centernet_resnet18", tmp_path / "pills", tmp_path / "tuned", init=tmp_path / "run", epochs=1)
        assert gm.load(run).spec.classes == ("capsule", "tablet")


def test_a_damaged_params_file_is_refused(tmp_path):
    nd.save(str(tmp_path / "a.params"), {"w": nd.arange(6).reshape((2, 3))})
    assert read_params(tmp_path / "a.params")["w"].tolist() == [[0, 1, 2], [3, 4, 5]]
    content = (tmp_path / "a.params").read_bytes()
    for damaged in (content[:-12], content[:36] + b"\xff" * 7 + content[43:], b"text"):
        (tmp_path / "a.params").write_bytes(damaged)
        with pytest.raises(gm.UserError, match=r"a\.params: can't be read"):
            read_params(tmp_path / "a.params")


@pytest.mark.parametrize(
    ("name", "theirs"), [("resnet34", "resnet34_v1b"), ("darknet53", "darknet53"), ("dla34", "dla34")]
)
def test_backbones_load_gluoncvs_files(name, theirs, tmp_path):
    reference = gluoncv.model_zoo.get_model(theirs, **({"use_feature": True} if name == "dla34" else {}))
    images = settled(reference, 224 if name != "dla34" else 64)[:, :, :64, :64]
    reference.save_parameters(str(tmp_path / "imagenet.params"))
    backbone = BACKBONES[name]()
    backbone.initialize()
    backbone(images)
    load_imagenet(backbone, tmp_path / "imagenet.params")
    if name == "resnet34":
        expected = reference.maxpool(reference.relu(reference.bn1(reference.conv1(images))))
        expected = reference.layer4(reference.layer3(reference.layer2(reference.layer1(expected))))
    else:
        expected = reference.features(images) if name == "darknet53" else reference(images)[-1]
    assert np.allclose(backbone(images)[-1].asnumpy(), expected.asnumpy(), rtol=1e-3, atol=1e-4)


def test_darknet53_loads_a_file_shaped_like_timms(tmp_path):
    layers = [("stem.conv1", 32, 3, 3)]
    for stage, depth in enumerate((1, 2, 8, 8, 4)):
        width = 64 << stage
        layers.append((f"stages.{stage}.conv_down", width, width // 2, 3))
        for block in range(depth):
            prefix = f"stages.{stage}.blocks.{block}"
            layers += [(f"{prefix}.conv1", width // 2, width, 1), (f"{prefix}.conv2", width, width // 2, 3)]
    arrays = {}
    for name, outputs, inputs, kernel in layers:
        shapes = {f"bn.{leaf}": outputs for leaf in ("weight", "bias", "running_mean", "running_var")}
        for leaf, shape in {"conv.weight": (outputs, inputs, kernel, kernel), **shapes}.items():
            arrays[f"{name}.{leaf}"] = np.full(shape, len(arrays), np.float16)
    save_file(arrays, tmp_path / "timm.safetensors")
    net = zoo.get_model("yolov3_darknet53", ["a"], 64, pretrained=tmp_path / "timm.safetensors")
    loaded = [array.flat[0] for name, array in net.get_weights().items() if name.startswith("backbone.")]
    assert loaded == list(range(len(arrays)))


def test_centernet_targets_and_loss():
    net = zoo.get_model("centernet_resnet18", ["a", "b"], "128x96", size_weight=0.1)
    heatmap, size, offset, *_ = net.encode(SCENE).arrays
    generator = import_module("gluoncv.model_zoo.center_net.target_generator").CenterNetTargetGenerator(2, 32, 24)
    theirs = [array.asnumpy() for array in generator(BOXES / 4, SCENE.class_ids)]
    for ours, expected in ((heatmap, theirs[0]), (size, theirs[1]), (offset, theirs[3])):
        assert ours == pytest.approx(expected, abs=1e-5)
    logits, target = nd.random.normal(shape=(1, *heatmap.shape)), nd.array(heatmap[None])
    expected = gluoncv.loss.HeatmapFocalLoss(from_logits=False)(logits, target).asscalar()
    assert heatmap_focal(nd, logits, target).sum().asscalar() / 2 == pytest.approx(expected, rel=1e-4)


def test_ssd_box_coding_and_loss():
    net = zoo.get_model("ssd_resnet18", ["a", "b"], "128x96")
    priors = net._priors[100:102]
    encoder = gluoncv.nn.coder.NormalizedBoxCenterEncoder()
    expected = encoder(nd.ones((1, 2)), nd.array([[0, 1]]), nd.array(priors[None]), nd.array(BOXES[None]))[0]
    assert encode_offsets(BOXES, priors) == pytest.approx(expected.asnumpy()[0], abs=1e-4)

    targets = net.encode(SCENE)
    outputs = [nd.random.normal(shape=output.shape) for output in net(nd.zeros((1, 3, 96, 128)))]
    ours = net.losses(nd, outputs, *(nd.array(array[None]) for array in targets.arrays))
    by_prior = (x.reshape((1, x.shape[1] // 7, 7, -1)).transpose((0, 1, 3, 2)).reshape((1, -1, 7)) for x in outputs)
    raw = nd.concat(*by_prior, dim=1)
    labels, offsets = nd.array(targets.arrays[0][None]), nd.array(targets.arrays[1].T[None])
    _, classes, boxes = gluoncv.loss.SSDMultiBoxLoss()([raw[:, :, 4:]], [raw[:, :, :4]], [labels], [offsets])
    assert [ours[name].asscalar() / targets.amount for name in ("class", "box")] == pytest.approx(
        [classes[0].asscalar(), boxes[0].asscalar()], rel=1e-4
    )


def test_yolo_targets_decode_to_their_boxes_and_the_loss_agrees():
    net = zoo.get_model("yolov3_tiny", ["a", "b"], "128x96", dense=False)
    wanted, weight, nearest, counted = net.encode(SCENE).arrays
    perfect = wanted.copy()
    perfect[:2] = np.log(wanted[:2] + 1e-9) - np.log(1 - wanted[:2])
    parts = np.split(perfect, [3 * 4 * 3], axis=1)
    maps = [nd.array(p.reshape(7, 3, -1).swapaxes(0, 1).reshape(1, 21, 3 << i, 4 << i)) for i, p in enumerate(parts)]
    decoded = net.decode(nd, maps)["boxes"].asnumpy()[0].T[wanted[4] == 1]
    assert np.sort(decoded, 0) == pytest.approx(np.sort(BOXES, 0), abs=1e-3)

    maps = [nd.random.normal(shape=m.shape) for m in maps]
    ours = net.losses(nd, maps, *(nd.array(array[None]) for array in (wanted, weight, nearest * 0, counted)))
    raw, truth = net._flatten(nd, maps)[0].transpose((0, 2, 1)), nd.array(wanted.T[None])
    fields = [slice(4, 5), slice(0, 2), slice(2, 4), slice(5, 7)]
    (objects, centre, size, classes), weights = (truth[:, :, f] for f in fields), nd.array(np.tile(weight.T, 2)[None])
    theirs = gluoncv.loss.YOLOV3Loss()(
        *(raw[:, :, f] for f in fields), objects, centre, size, weights, classes, classes >= 0
    )
    assert [loss.asscalar() for loss in ours.values()] == pytest.approx([loss.asscalar() for loss in theirs], rel=1e-4)
