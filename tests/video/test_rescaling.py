import numpy as np
import pytest
from helpers import detections, noise

from gluon_models.results import Container, Containers, Plate, Plates
from gluon_models.utils.geometry import box_corners
from gluon_models.video.rescaling import Rescaler

BOX = np.array([20, 30, 60, 90], np.float32)


@pytest.mark.parametrize(
    "result",
    [
        detections([("tablet", 0.9, *BOX)], ["tablet"]),
        Plates([Plate("京A12345", 0.9, "blue", box_corners(BOX[None])[0])]),
        Containers([Container("CSQU3054383", True, 0.9, BOX)]),
    ],
    ids=["detections", "plates", "containers"],
)
def test_results_map_to_the_first_frame_size_and_back(result):
    rescaler = Rescaler()
    assert rescaler.to_reference(noise((64, 48)), result)[1] is result
    pixels, scaled = rescaler.to_reference(noise((128, 144)), result)
    assert pixels.shape == (48, 64, 3) and next(iter(scaled)).box == pytest.approx([10, 10, 30, 30])
    assert rescaler.from_reference(scaled, (128, 144)).to_dict() == result.to_dict()
