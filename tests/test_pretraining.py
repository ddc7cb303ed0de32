"""The data pipeline of train_scripts/pretraining."""

import importlib

import numpy as np
import pytest
from helpers import ROOT

from gluon_models.utils.image import PAD_GREY

torch = pytest.importorskip("torch")


@pytest.fixture
def import_script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "train_scripts/pretraining")
    return importlib.import_module


def test_aspect_ratios_are_recovered_from_normalized_labels(import_script):
    rng, labels = np.random.default_rng(0), []
    sizes = np.array([(640, 480), (427, 640), (500, 333), (612, 612)] * 5)
    for index, size in enumerate(sizes):
        corners = np.sort(rng.uniform(0, size, (6 if index < 8 else 2, 2, 2)).round(2), axis=1) / size
        centers, extents = corners.mean(1).round(6), np.ptp(corners, axis=1).round(6)
        labels.append(np.hstack([np.zeros((len(corners), 1)), centers - extents / 2, centers + extents / 2]))
    assert import_script("coco_photos").recover_shapes(labels) == pytest.approx(sizes / sizes.max(1, keepdims=True))


@pytest.mark.parametrize("seed", range(4))
def test_rendered_objects_fill_their_planned_boxes(import_script, seed):
    mosaics, images = import_script("mosaics"), np.zeros((1, 256, 256, 3), np.uint8)
    images[0, 64:160, 32:128] = 255
    labels = [np.array([[0, 32 / 256, 64 / 256, 128 / 256, 160 / 256]])]
    photos = import_script("coco_photos").Photos(("square",), images, labels, np.array([[1, 0.75]]))
    planner, rng = mosaics.MosaicPlanner(photos, None, 320, 1, 0), np.random.default_rng(seed)
    plans, scenes = zip(*(planner.plan_mosaic(rng, 0) for _ in range(4)), strict=True)
    rendered = mosaics.render_mosaics(torch.from_numpy(images), torch.tensor(np.stack(plans)), 320).numpy()
    assert sum(len(scene.corners) for scene in scenes) >= 2
    for image, scene in zip(rendered, scenes, strict=True):
        for x0, y0, x1, y1 in scene.objects[0].round().astype(int):
            assert image[y0 + 1 : y1 - 1, x0 + 1 : x1 - 1].min() > PAD_GREY
