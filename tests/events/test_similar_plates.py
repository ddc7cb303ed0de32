"""Telling the next vehicle from a misreading, on scripted readings."""

import numpy as np
import pytest

from gluon_models.events.reporting import Reports
from gluon_models.events.rule import Scene
from gluon_models.results import Plate, Plates
from gluon_models.utils.geometry import box_corners
from gluon_models.video.passages import Passages

PIXELS = np.zeros((1000, 1000, 3), np.uint8)
FIRST = "京A12345"


def create_plate(text, score=0.99, left=430, width=140):
    return Plate(text, score, "blue", box_corners(np.array([left, 480, left + width, 520.0])))


def get_reported_texts(segments, fps):
    """Each segment is a duration in seconds (0 for one frame) and a plate or None."""
    frames = [plate for seconds, plate in segments for _ in range(max(1, round(seconds * fps)))]
    passages, events = Passages(), []
    rule = Reports(passages, None)
    for index, plate in enumerate(frames):
        plates = passages.update(Plates([plate] if plate else []), index / fps)
        scene = Scene(PIXELS, index, index / fps, plates, plates, passages.tracks, None)
        events += rule.events(scene)
    events += rule.finish(scene)
    assert len({event.id for event in events}) == len(events)
    return [event.fields["text"] for event in events]


@pytest.mark.parametrize("fps", [5, 25])
@pytest.mark.parametrize("second", ["京A12378", "京A12346", "津A12345", "京A12999"])
@pytest.mark.parametrize(("first_score", "second_score"), [(0.99, 0.99), (0.99, 0.6), (0.6, 0.85)])
def test_a_similar_plate_that_stops_at_the_same_position_is_reported(fps, second, first_score, second_score):
    first_car = [(5, create_plate(FIRST, first_score)), (15, None)]
    second_car = [
        (0, create_plate(FIRST, 0.3)),
        (0, create_plate(second, 0.4)),
        (5, create_plate(second, second_score)),
    ]
    assert get_reported_texts(first_car + second_car, fps) == [FIRST, second]


@pytest.mark.parametrize("fps", [5, 25])
@pytest.mark.parametrize("gap_seconds", [1, 10])
@pytest.mark.parametrize("misreading", ["京A12341", "京A12311", "京A12111"])
def test_a_confident_misreading_at_the_edge_of_an_occlusion_is_no_vehicle(fps, gap_seconds, misreading):
    plate, misread = create_plate(FIRST), create_plate(misreading, 1.0)
    half_hidden = create_plate(FIRST, 0.4, left=500, width=70)
    segments = [(3, plate), (0, misread), (1, plate), (0, half_hidden), (gap_seconds, None), (0, misread), (3, plate)]
    assert get_reported_texts(segments, fps) == [FIRST]


@pytest.mark.parametrize("fps", [1, 5, 25])
def test_twenty_vehicles_of_one_fleet_give_twenty_events(fps):
    texts = [f"京A123{index:02}" for index in range(20)]
    segments = [segment for text in texts for segment in [(1, create_plate(text)), (1, None)]]
    assert get_reported_texts(segments, fps) == texts
