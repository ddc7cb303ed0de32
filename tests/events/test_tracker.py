import numpy as np
import pytest
from helpers import detections

import gluon_models as gm

CLASSES = ("car", "truck")


def box(x, y=100, score=0.9, label="car", side=40):
    return (label, score, x, y, x + side, y + side)


def follow(script, seconds, rate):
    """Return each frame's ids, in the order of `script(time)`'s boxes."""
    tracker, frames = gm.Tracker(), []
    for time in np.arange(0, seconds, 1 / rate).tolist():
        frames.append(tracker.update(detections(script(time), CLASSES), time).ids.tolist())
    return frames


def ids_in(frames):
    return sorted({track for frame in frames for track in frame})


@pytest.mark.parametrize("rate", [5, 30, 120])
@pytest.mark.parametrize(
    ("script", "ids"),
    [
        pytest.param(lambda t: [box(200 * t)], [1], id="five sizes a second"),
        pytest.param(lambda t: [box(100, 200 * t)], [1], id="downwards"),
        pytest.param(lambda t: [box(80 * min(t, 2))], [1], id="stops dead"),
        pytest.param(lambda t: [box(60 * abs(t - 3))], [1], id="bounces"),
        pytest.param(lambda t: [box(100, side=20 * 1.6**t)], [1], id="approaches"),
        pytest.param(lambda t: [box(80 * t)] * (not 2 < t < 3.5), [1], id="is hidden briefly"),
        pytest.param(lambda t: [box(100)] * (not 1 < t < 4), [1, 2], id="is gone for long"),
        pytest.param(lambda t: [box(80 * t, score=0.25 if 1 < t < 5 else 0.9)], [1], id="is faint for long"),
        pytest.param(lambda t: [box(80 * t), box(80 * t + 9, score=0.7)], [1], id="is boxed twice"),
        pytest.param(lambda t: [box(100, score=0.3)], [], id="is never strong"),
        pytest.param(lambda t: [box(100)] * (t == 0), [], id="flickers"),
        pytest.param(lambda t: [box(100 if t < 3 else 600)], [1, 2], id="gives way to another"),
    ],
)
def test_one_id_for_each_object(script, ids, rate):
    assert ids_in(follow(script, 6, rate)) == ids


@pytest.mark.parametrize("rate", [5, 30])
def test_objects_that_pass_through_each_other_keep_their_ids(rate):
    frames = follow(lambda t: [box(80 * t), box(400 - 80 * t, score=0.8)][: 1 if abs(t - 2.5) < 0.3 else 2], 5, rate)
    assert frames[2] == frames[-1] == [1, 2]


def test_a_lost_track_doesnt_hop_to_a_faint_box_nearby():
    frames = follow(lambda t: [box(100)] if t < 2 else [box(120, score=0.25)] * (t > 2.5), 4, 10)
    assert frames[19] == [1] and not any(frames[20:])


def test_a_faint_box_at_the_edge_of_a_post_does_not_end_an_occlusion():
    def script(time):
        x = 30 * time  # The post covers 150 to 290.
        if 130 < x < 138:
            return [("car", 0.4, x, 104, 168, 136)]
        start, end = (x, min(x + 40, 150)) if x < 200 else (max(x, 290), x + 40)
        return [("car", 0.9, start, 100, end, 140)] * (end - start >= 18)

    assert ids_in(follow(script, 12, 10)) == [1]


def test_a_full_conveyor_keeps_its_order():
    frames = follow(lambda t: [box(50 * (n % 20) + 100 * t, 50 * (n // 20)) for n in range(400)], 1, 10)
    assert frames[1] == frames[-1] == list(range(1, 401))


def test_a_track_keeps_its_usual_class_its_detections_box_and_its_colour():
    tracker, colours = gm.Tracker(), set()
    for number, label in enumerate(["truck", "car", "car", "car", "truck", "car"]):
        tracked = tracker.update(detections([box(100 + number, label=label)], CLASSES), number / 10)
        if number:
            colours.add(tuple(tracked.draw(np.zeros((400, 400, 3), np.uint8))[140, 120]))
        if number > 1:
            expected = {"id": 1, "label": "car", "score": 0.9, "box": [100 + number, 100, 140 + number, 140]}
            assert tracked[:1].to_dict() == {"objects": [expected]}
    assert len(colours) == 1 and colours != {(0, 0, 0)}


def test_lists_serve_and_mistakes_are_named():
    tracker, found = gm.Tracker(), gm.Detections([[1, 2, 30, 40], [5, 5, 5, 5]], [0.9, 0.1], [1.0, 0], CLASSES)
    assert len(tracker.update(gm.Detections([], [], [], CLASSES), 0).ids) == 0
    assert [tracker.update(found, seconds).labels for seconds in (0.1, 0.2)] == [[], ["truck"]]
    for mistake, message in [
        (lambda: tracker.update(found, 0.1), "never falls"),
        (lambda: tracker.update(gm.Detections([[0, 0, np.nan, 9]], [1], [0], CLASSES), 1), "finite"),
        (lambda: gm.Detections([[0, 0, 9]], [1], [0], CLASSES), "N scores"),
        (lambda: gm.Tracker(50), "from 0 to 1"),
    ]:
        with pytest.raises(gm.UserError, match=message):
            mistake()
    assert tracker.update(found, 0.3).ids.tolist() == [1]


def test_thousands_of_objects_keep_their_ids_and_their_duplicates_get_none():
    def script(time):
        boxes = [box(50 * (n % 50) + 100 * time, 50 * (n // 50)) for n in range(2000)]
        return [*boxes[: 2000 if time < 0.25 else 1990], box(100 * time + 5, 0, score=0.7)]

    frames = follow(script, 0.45, 10)
    assert frames[1] == list(range(1, 2001)) and frames[-1] == list(range(1, 1991))


def test_classes_that_share_a_box_keep_a_track_each():
    for shared_classes, expected in [((), [1]), (["truck"], [1, 2])]:
        tracker = gm.Tracker(shared_classes=shared_classes)
        found = detections([box(100), box(101, score=0.8, label="truck")], CLASSES)
        assert [tracker.update(found, seconds).ids.tolist() for seconds in (0, 0.1, 0.2)][-1] == expected
