import io
import pickle
import weakref

import numpy as np
import pytest
from helpers import ROOT, noise
from PIL import Image, ImageShow

import gluon_models as gm
from gluon_models.utils.image import read_image

PILLS = ROOT / "tests/fixtures/pills.png"


@pytest.fixture(scope="module")
def detector():
    return gm.load(ROOT / "tests/fixtures/run_format_2")


@pytest.fixture
def shown_images(monkeypatch):
    images = []
    monkeypatch.setattr(ImageShow, "show", lambda image: images.append(np.asarray(image)[..., ::-1]) or True)
    return images


@pytest.mark.parametrize("open_image", [str, read_image, Image.open])
def test_show_draws_on_the_predicted_image(detector, shown_images, open_image):
    detections = detector.predict(open_image(PILLS))[:2]
    detections.show()
    assert len(detections) == 2
    assert np.array_equal(shown_images[0], detections.draw(PILLS))


@pytest.mark.parametrize("name", ["plate", "plate_reader", "container"])
def test_a_result_displays_in_a_notebook(name):
    result = gm.load(name).predict([PILLS])[0]
    assert Image.open(io.BytesIO(result._repr_jpeg_())).size == result.draw(PILLS).shape[1::-1]


def test_a_stored_result_does_not_retain_its_image(detector, shown_images):
    image = noise()
    detections, reference = detector.predict(image), weakref.ref(image)
    assert len(pickle.loads(pickle.dumps(detections))) == len(detections)
    del image
    detector.predict(noise())
    assert reference() is None
    assert detections._repr_jpeg_() is None
    with pytest.raises(gm.UserError, match=r"show\(image\)"):
        detections.show()
    detections.show(noise())
    assert len(shown_images) == 1


def test_show_without_a_viewer_raises(detector, monkeypatch):
    monkeypatch.setattr(ImageShow, "show", lambda image: False)
    with pytest.raises(gm.UserError, match="No image viewer"):
        detector.predict(PILLS).show()
