"""The bundled pipeline on monochrome, overexposed and upside-down images."""

import cv2
import numpy as np
import pytest

import gluon_models as gm
from gluon_models.pipelines.plates import pipeline
from gluon_models.pipelines.plates.appearance import is_monochrome
from gluon_models.pipelines.plates.synthetic import PlateGenerator


@pytest.fixture(scope="module")
def model():
    return gm.load("plate")


@pytest.fixture(scope="module")
def scenes(model):
    """Return 12 generated images, each with the blue plate that the model reads in it with confidence."""
    rng, generator, scenes = np.random.default_rng(0), PlateGenerator(), []
    while len(scenes) < 12:
        image, labels = generator.scene(rng, (256, 256))
        if len(labels) == 1 and labels[0].colour == "blue":
            plates = model.predict(image, 0.99)
            scenes += [(image, plate) for plate in plates if (plate.text, plate.colour) == (labels[0].text, "blue")]
    return scenes


def test_a_monochrome_image_gives_no_color(model, scenes):
    results = [model.predict(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)) for image, _ in scenes]
    colors = [plate["colour"] for result in results for plate in result.to_dict()["plates"]]
    assert len(colors) >= 10 and set(colors) == {None} and "None" not in repr(results)


def test_chroma_noise_and_a_colored_overlay_do_not_count_as_color():
    image = np.random.default_rng(0).integers(100, 105, (360, 640, 3), np.uint8)
    image[10:30, 10:200] = (0, 255, 255)
    assert is_monochrome(image)
    image[200:] = (120, 100, 90)
    assert not is_monochrome(image)


def test_an_upside_down_plate_gives_its_text_or_nothing(model, scenes):
    pairs = [(plate, expected) for image, expected in scenes for plate in model.predict(image[::-1, ::-1].copy())]
    assert len(pairs) >= 10
    for plate, expected in pairs:
        assert plate.text == expected.text and np.abs(256 - plate.corners - expected.corners).max() < 10


def test_more_overexposed_plates_are_read_with_the_infrared_processing_than_without(model, scenes, monkeypatch):
    def count_correct():
        return sum([plate.text for plate in model.predict(image)] == [text] for image, text in samples)

    rng, samples = np.random.default_rng(0), []
    for image, expected in scenes:
        gray, mask = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), np.zeros(image.shape[:2], np.float32)
        cv2.fillConvexPoly(mask, expected.corners.astype(np.int32), 1)
        for level in (200, 220, 240):
            gain = 0.15 + cv2.GaussianBlur(mask, (0, 0), 2) * level / np.percentile(gray[mask > 0], 70)
            infrared = cv2.GaussianBlur(gray * gain, (0, 0), 0.7) + rng.normal(0, 4, gray.shape)
            samples.append((infrared.clip(0, 255).astype(np.uint8), expected.text))
    correct_count = count_correct()
    monkeypatch.setattr(pipeline, "is_monochrome", lambda image: False)
    assert correct_count > count_correct()
