"""The multiscale CenterNet, and its task-aligned candidates."""

import numpy as np
import pytest
from tiny_batches import quick_form

from gluon_models import zoo
from gluon_models.catalogue import predictor_for
from gluon_models.core.targets import cell_centres
from gluon_models.export.graph import to_onnx
from gluon_models.export.int8 import quantise
from gluon_models.inference.backends import MxnetBackend, OpenVinoBackend
from gluon_models.nets.task_aligned import select_candidates
from gluon_models.utils.geometry import centres, iou

INPUT_SIZE, STRIDES = (320, 256), (8, 16, 32)
SETTINGS = {"multiscale": True, "peaks": False, "voting": False}
CELL_CENTERS = np.concatenate([cell_centres(INPUT_SIZE, stride).reshape(-1, 2) for stride in STRIDES])
CELL_STRIDES = np.repeat(STRIDES, [320 * 256 // stride**2 for stride in STRIDES])


@pytest.mark.parametrize("seed", range(5))
def test_each_candidate_is_near_its_objects_center_and_has_one_object(seed):
    rng = np.random.default_rng(seed)
    centers, half_sizes = rng.uniform(0, INPUT_SIZE, (20, 2)), np.exp(rng.uniform(0, 5, (20, 2)))
    boxes = np.hstack([centers - half_sizes, centers + half_sizes]).clip(0, INPUT_SIZE * 2)
    indices, is_candidate = select_candidates(boxes, INPUT_SIZE, STRIDES)
    distances = abs(CELL_CENTERS[indices] - centres(boxes)[:, None]).max(2) / CELL_STRIDES[indices]
    assert is_candidate.any(1).all()
    assert distances[is_candidate].max() <= 1.5
    assert len(set(indices[is_candidate])) == is_candidate.sum()


@pytest.mark.parametrize(("side", "expected_strides"), [(3, {8}), (30, {8, 16}), (200, {16, 32})])
def test_an_objects_size_selects_its_levels(side, expected_strides):
    indices, is_candidate = select_candidates(np.array([[21.0, 21, 21 + side, 21 + side]]), INPUT_SIZE, STRIDES)
    assert set(CELL_STRIDES[indices[is_candidate]]) == expected_strides


def test_it_learns_and_exports_in_both_precisions():
    learner, batch, examples = quick_form("centernet_lite", model_settings=SETTINGS)
    for step in range(120):
        learner.step(batch, 3e-3 * (1 - step / 120))
    exported = to_onnx(learner.net)
    backends = [OpenVinoBackend(model.SerializeToString()) for model in (exported, quantise(exported, batch.images))]
    for backend in (MxnetBackend(learner.net), *backends):
        for example in examples:
            best, (boxes, class_ids) = predictor_for(backend).predict(example.image, 0.2)[:1], example.objects
            assert best.class_ids.tolist() == class_ids.tolist()
            assert iou(best.boxes, boxes).item() > 0.7


def test_an_image_without_objects_has_only_a_background_loss():
    learner, batch, examples = quick_form("centernet_lite", 1, model_settings=SETTINGS)
    targets = learner.net.encode(examples[0]._replace(corners=np.zeros((0, 4, 2)), class_ids=np.zeros(0, int)))
    losses = learner.step(batch._replace(targets=[array[None] for array in targets.arrays], amount=0), 1e-3)
    assert losses["heatmap"] > 0
    assert losses["box"] == 0


def test_reset_class_keeps_a_class_on_every_level():
    net = zoo.get_model("centernet_lite", ["cat", "dog"], 64, **SETTINGS)
    image = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    expected = MxnetBackend(net)(image)["scores"][1]
    net.reset_class(["dog"])
    assert MxnetBackend(net)(image)["scores"][0] == pytest.approx(expected, rel=1e-5)
