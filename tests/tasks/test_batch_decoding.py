from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from gluon_models.inference.batching import BatchingBackend
from gluon_models.runs.spec import ModelSpec
from gluon_models.tasks.detection.detector import Detector

SPEC = ModelSpec("centernet", "detection", ("a", "b", "c"), (64, 48), shared_boxes=(("a", "b"),))


def create_outputs(seed):
    """Return random cells: clustered, partly outside the image, and with tied scores. Seed 0 has none, and 1 many."""
    rng = np.random.default_rng(seed)
    cell_count = {0: 0, 1: 600}.get(seed, 2 * seed)
    centers = rng.integers(-1, 5, (2, cell_count)) * 20 + rng.normal(0, 1, (2, cell_count))
    half_sizes = rng.uniform(6, 9, (2, cell_count))
    outputs = {
        "scores": rng.random((3, cell_count)).round(1),
        "boxes": np.vstack([centers - half_sizes, centers + half_sizes]),
        "corners": rng.uniform(0, 48, (8, cell_count)),
    }
    return {name: array.astype(np.float32) for name, array in outputs.items()}


@pytest.mark.parametrize(
    ("threshold", "nms_iou", "classes"), [(0.7, 0.5, None), (0.7, 1, "a,c"), (0, 0.5, None), (0.96, 0.5, None)]
)
def test_a_list_gives_exactly_the_results_of_single_images(threshold, nms_iou, classes):
    runner = SimpleNamespace(
        spec=replace(SPEC, nms_iou=nms_iou),
        pad_image=lambda image: image,
        get_batch_size=lambda shape: 8,
        run=lambda images, min_scores: [create_outputs(int(image[0, 0, 0])) for image in images],
    )
    detector = Detector(BatchingBackend(runner), classes)
    images = [np.full((40 + 3 * seed, 100, 3), seed, np.uint8) for seed in range(40)]
    results = detector.predict(images, threshold)
    assert sum(map(len, results)) > 20
    for image, actual in zip(images, results, strict=True):
        expected = detector.predict(image, threshold)
        for name in ("boxes", "scores", "class_ids", "corners"):
            np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), strict=True)
    assert [len(result) for result in detector.predict(images[:1] * 2, threshold)] == [0, 0]
