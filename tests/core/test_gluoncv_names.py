"""The parts that bear GluonCV's names, with GluonCV and MXNet as the references."""

import pickle
from importlib import import_module

import numpy as np
import pytest
from helpers import labelled, save_image, voc_text, write
from references import import_gluoncv

import gluon_models as gm
from gluon_models import core
from gluon_models.data import DetectionTransform, VOCDetection, batchify
from gluon_models.utils.image import read_image
from gluon_models.utils.mx import mx, nd

gluoncv = import_gluoncv()


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "constant", "niters": 9},
        {"mode": "linear", "base_lr": 0, "target_lr": 0.3, "niters": 9, "offset": 3},
        {"mode": "poly", "power": 0.9, "target_lr": 0.01, "nepochs": 3, "iters_per_epoch": 4},
        {"mode": "cosine", "base_lr": 0.2, "niters": 11},
        {"mode": "step", "step_iter": [2, 7], "niters": 12},
        {"mode": "step", "step_epoch": [1, 3], "step_factor": 0.5, "nepochs": 3, "iters_per_epoch": 4},
    ],
)
@pytest.mark.parametrize("warm_up", [None, 0, 5])
def test_schedules(options, warm_up):
    def rates(library):
        schedule = library.LRScheduler(**options)
        if warm_up is not None:
            parts = {"mode": "linear", "base_lr": 0, "target_lr": 0.1, "niters": warm_up}, options | {"offset": 0}
            schedule = library.LRSequential([library.LRScheduler(**part) for part in parts])
        return list(map(pickle.loads(pickle.dumps(schedule)), range(22)))  # As Trainer.save_states does.

    assert rates(core) == pytest.approx(rates(gluoncv.utils))


@pytest.mark.parametrize("hybrid", [False, True])
def test_losses_and_their_gradients(hybrid):
    rng, theirs = np.random.default_rng(0), import_module("gluoncv.loss")
    raw, heat = nd.array(rng.normal(size=(2, 2, 5, 5))), nd.array((rng.random((2, 2, 5, 5)) * 1.2).clip(0, 1))
    mask = nd.array(rng.random((2, 1, 5, 5)) < 0.3)
    full_mask = mask.tile((1, 2, 1, 1))

    def judged(block, pred, *targets):
        block.hybridize(hybrid)
        pred.attach_grad()
        with mx.autograd.record():
            loss = block(pred, *targets)
        loss.backward()
        return np.append(loss.asnumpy(), pred.grad.asnumpy())

    def assert_same(ours, reference):
        assert ours == pytest.approx(reference, rel=1e-3, abs=1e-5)

    for from_logits, pred in ((False, raw), (True, raw.sigmoid())):
        assert_same(*(judged(library.HeatmapFocalLoss(from_logits), pred, heat) for library in (core, theirs)))
    for ours in (mask, full_mask):
        assert_same(
            judged(core.MaskedL1Loss(0.1), raw, heat, ours), judged(theirs.MaskedL1Loss(0.1), raw, heat, full_mask)
        )
    logits, labels = nd.array(rng.normal(size=(2, 6, 4))), nd.array([[1, 1, 3], [2, 0, 0]])
    blank_last = nd.concat(logits[:, :, 1:], logits[:, :, :1], dim=2)
    assert_same(judged(core.CTCLoss(), logits, labels)[:2], judged(mx.gluon.loss.CTCLoss(), blank_last, labels - 1)[:2])


def test_the_discriminative_loss_by_hand():
    embedding = nd.array([[[[0, 2], [2, 2]]]])  # The top row is a lane with its mean at 1, the bottom one at 2.
    places = nd.array([[[[-1, 1], [-1, 1], [0, 0]], [[-1, -1], [1, 1], [0, 0]]]])
    loss = core.DiscriminativeLoss(delta_v=0.5, delta_d=3)(embedding, places, nd.array([[1, 1, 0]]))
    assert loss.asscalar() == pytest.approx((0.5**2 + 0) / 2 + (3 - 1) ** 2, abs=1e-3)


@pytest.mark.parametrize("name", ["VOC07MApMetric", "VOCMApMetric"])
@pytest.mark.parametrize("options", [{}, {"iou_thresh": 0.7, "class_names": ["a", "b", "c", "unseen"]}])
def test_metrics(name, options):
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 100, (8, 6, 2))
    truths, ids = np.concatenate([corners, corners + 40], 2), rng.integers(-1, 3, (8, 6, 1))
    found = np.tile(truths, (1, 2, 1)) + rng.normal(0, 5, (8, 12, 4))
    found_ids = np.where(rng.random((8, 12, 1)) < 0.7, np.tile(ids, (1, 2, 1)), rng.integers(-1, 3, (8, 12, 1)))
    truths[ids[..., 0] < 0] = -1
    scores, difficult = rng.random((8, 12, 1)), rng.random((8, 6, 1)) < 0.2

    def scored(library, inset):
        metric = getattr(library, name)(**options)
        batch = found - inset, found_ids, scores, truths - inset, ids, difficult
        metric.update(*([nd.array(field[:4]), nd.array(field[4:])] for field in batch))
        return metric.get()

    names, values = scored(core, 0)
    their_names, their_values = scored(import_module("gluoncv.utils.metrics.voc_detection"), np.array([0, 0, 1, 1]))
    assert names == their_names and values == pytest.approx(their_values, nan_ok=True) and np.nanmax(values) > 0.05


def test_batchify():
    rng = np.random.default_rng(0)
    samples = [(nd.array(rng.random((3, 4))), rng.random((n, 6), np.float32), np.ones((2, n)), n) for n in (2, 5, 1)]

    def batched(b):
        join = b.Tuple(b.Stack(), b.Pad(pad_val=-1, ret_length=True), b.Pad(axis=1), b.Stack())
        images, (labels, lengths), *rest = join(samples)
        return [array.asnumpy().tolist() for array in (images, labels, lengths, *rest)]

    assert batched(batchify) == batched(import_module("gluoncv.data.batchify"))
    with pytest.raises(gm.UserError, match="4 fields, but this Tuple has 1"):
        batchify.Tuple([batchify.Stack()])(samples)


def test_voc_detection(tmp_path):
    objects = ("dog", 10, 11, 30, 40, "<difficult>1</difficult>"), ("cat", 2, 3, 20, 21, "<difficult>0</difficult>")
    save_image(tmp_path / "VOC2007/JPEGImages/a.jpg", format="PNG")  # Lossless, so that any decoder agrees.
    write(tmp_path / "VOC2007/Annotations/a.xml", voc_text(objects))
    write(tmp_path / "VOC2007/ImageSets/Main/train.txt", "a\n")
    theirs = gluoncv.data.VOCDetection(str(tmp_path), [(2007, "train")])
    ours = VOCDetection(tmp_path, "train", classes=theirs.classes)
    (image, label), (their_image, their_label) = ours[0], theirs[0]
    assert isinstance(ours, mx.gluon.data.Dataset) and len(ours) == len(list(ours)) == 1
    assert image.dtype == np.uint8 and (image.asnumpy() == their_image.asnumpy()).all()
    assert (label - [1, 1, 1, 1, 0, 0]).tolist() == their_label.tolist()
    with pytest.raises(gm.UserError, match="has no test split"):
        VOCDetection(tmp_path, "test")


def test_splits_share_their_classes_and_a_still_transform_changes_nothing(tmp_path):
    labelled(tmp_path / "train/a.png", objects=[("a", 1, 1, 9, 9), ("b", 9, 9, 30, 30)])
    labelled(tmp_path / "val/b.png", objects=[("b", 8, 12, 24, 36), ("new", 40, 1, 60, 9)])
    data = VOCDetection(tmp_path, "val")
    assert data.classes == ("a", "b") and data[0][1][:, 4].tolist() == [1, -1]
    net = gm.get_model("centernet_resnet18", data.classes, 64, backbone="lite", size_weight=0.1)
    still = dict.fromkeys(["scale", "stretch", "shift", "colour", "hue"], 0)
    image, heatmap, size, _, mask, _ = DetectionTransform(net, **still)(*data[0])
    assert mask.sum() == heatmap[1].max() == 1 and size.max((1, 2)) == pytest.approx([4, 6])
    expected = (read_image(tmp_path / "val/b.png")[..., ::-1].mean((0, 1)) / 255 - net.spec.mean) / net.spec.std
    rows = np.ptp(image[0], axis=1) > 0  # The others are padding.
    assert image[:, rows].mean((1, 2)) == pytest.approx(expected, abs=0.03)
