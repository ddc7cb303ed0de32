"""Counts in simulated scenes, against their truth."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from simulation import CLASSES, FRAME_SIDE, Lane, Scenario, create_scenario, create_texture, watch_frames

import gluon_models as gm

LINE, ZONE = (0.5, 0, 0.5, 1), (0.25, 0, 0.75, 1)
FPS = 25


def count_events(events):
    return Counter(event.get("direction", event["event"]) for event in events)


def create_detections(centers, side=30):
    boxes = np.reshape([(x - side / 2, y - side / 2, x + side / 2, y + side / 2) for x, y in centers], (-1, 4))
    boxes = boxes.clip(0, FRAME_SIDE)
    boxes = boxes[(boxes[:, 2:] - boxes[:, :2]).min(1) > 0.4 * side]
    return gm.Detections(boxes, np.full(len(boxes), 0.9), np.zeros(len(boxes)), CLASSES)


def create_row(step, spacing, count=12, first_offset=20):
    return Scenario([Lane(100, step * FPS, first_offset + spacing * np.arange(count), 30)], FPS)


@pytest.mark.parametrize("seed", range(18))
def test_belts_and_roads_are_counted_exactly(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    scenario = create_scenario(rng, is_road=seed % 3 == 0)
    zone = (0, 0.25, 1, 0.75) if scenario.is_vertical else ZONE
    events = watch_frames(monkeypatch, scenario.generate_frames(rng), line=scenario.get_line(), zone=zone)
    expected = Counter(scenario.count_crossings())
    assert count_events(events) == expected + Counter(enter=expected.total(), leave=expected.total())


@pytest.mark.parametrize(("step", "spacing"), [(26, 320), (-70, 320), (20, 48), (24, 48), (-40, 48), (60, 48)])
def test_a_fast_row_is_counted_in_its_direction(monkeypatch, step, spacing):
    frames = create_row(step, spacing).generate_frames(np.random.default_rng(0))
    assert count_events(watch_frames(monkeypatch, frames, line=LINE)) == {"right" if step > 0 else "left": 12}


@pytest.mark.parametrize(("step", "expected"), [(8, {"right": 7}), (21, {}), (27, {})])
def test_an_endless_even_row_has_a_direction_only_if_it_is_slow(monkeypatch, capsys, step, expected):
    frames = list(create_row(step, 48, count=60, first_offset=-300).generate_frames(np.random.default_rng(0)))
    assert count_events(watch_frames(monkeypatch, frames[:42], line=LINE)) == expected
    assert ("direction is unknown" in capsys.readouterr().err) == (not expected)


@pytest.mark.parametrize("seed", range(4))
def test_missed_detections_do_not_make_a_slow_even_row_look_fast(monkeypatch, seed):
    lanes = [Lane(y, 6 * FPS, 60 * np.arange(8) - 230, 30) for y in (60, 105, 150)]
    frames = Scenario(lanes, FPS, miss_probability=0.1).generate_frames(np.random.default_rng(seed))
    assert count_events(watch_frames(monkeypatch, frames, line=LINE)) == {"right": 18}


def test_a_belt_that_starts_and_stops_abruptly_loses_no_object(monkeypatch):
    offsets = np.cumsum(np.random.default_rng(0).uniform(45, 90, 12)) - 90
    travel = np.cumsum(([0] * 15 + [22] * 12) * 5)
    image = np.zeros((FRAME_SIDE, FRAME_SIDE, 3), np.uint8)
    frames = [(n / FPS, image, create_detections((x, 100) for x in d - offsets)) for n, d in enumerate(travel)]
    assert count_events(watch_frames(monkeypatch, frames, line=LINE)) == {"right": 12}


def test_a_slow_object_keeps_its_id_behind_a_post_for_longer_than_the_timeout(monkeypatch):
    scenario = replace(create_row(3, 150, count=2), fps=5, post=(100, 156))
    scenario = replace(scenario, lanes=[replace(scenario.lanes[0], speed=12)])
    events = watch_frames(monkeypatch, scenario.generate_frames(np.random.default_rng(0)), line=LINE, zone=ZONE)
    assert count_events(events) == {"right": 2, "enter": 2, "leave": 2}


def test_a_narrow_zone_is_visited_between_two_frames(monkeypatch):
    frames = create_row(40, 320, count=4).generate_frames(np.random.default_rng(0))
    assert count_events(watch_frames(monkeypatch, frames, zone=(0.48, 0, 0.52, 1))) == {"enter": 4, "leave": 4}


@pytest.mark.parametrize("occluder_step", [4, 90])
@pytest.mark.parametrize("is_removed", [False, True])
def test_a_parked_object_stays_while_something_passes_in_front(monkeypatch, occluder_step, is_removed):
    background, frames = create_texture(np.random.default_rng(0), FRAME_SIDE, FRAME_SIDE), []
    for number in range(130):  # At 10 frames a second. The occluder covers the object for about 5 s.
        front = int(np.clip(occluder_step * (number - 20) + 80, 0, FRAME_SIDE))
        back = int(np.clip(occluder_step * (number - 75) + 80, 0, FRAME_SIDE))
        image, is_present = background.copy(), not (is_removed and number > 60)
        image[113:143, 113:143] += 100 * is_present
        image[:, back:front] = 20
        x0, x1 = (max(front, 113), 143) if back <= 113 else (113, min(back, 143))
        boxes = [(x0, 113, x1, 143)] * (is_present and x1 - x0 >= 12)
        frames.append((number / 10, image, gm.Detections(boxes, [0.9] * len(boxes), [0] * len(boxes), CLASSES)))
    events = watch_frames(monkeypatch, frames, line=LINE, zone=ZONE)
    assert [event["event"] for event in events] == ["enter"] + ["leave"] * is_removed


def generate_moving_view(offsets, get_centers):
    """Yield the frames of a camera at `offsets` over a textured scene, with objects at `get_centers(seconds)`."""
    scene = create_texture(np.random.default_rng(0), 1024, 512)
    for number, (x, y) in enumerate(np.rint(offsets).astype(int).tolist()):
        image = np.ascontiguousarray(scene[128 + y :, 640 + x :][:FRAME_SIDE, :FRAME_SIDE])
        yield number / FPS, image, create_detections(np.reshape(get_centers(number / FPS), (-1, 2)) - (x, y))


TIMES = np.arange(4 * FPS) / FPS
CAMERA_PATHS = {
    "pan and return": np.outer(np.interp(TIMES, [0.5, 1.5, 2, 3], [0, 110, 110, 0]), (1, 0)),
    "pan and stay": np.outer(np.interp(TIMES, [1, 3], [0, 70]), (1, 0.5)),
    "sway": np.outer(np.sin(4 * TIMES), (45, 10)),
    "shake": np.random.default_rng(0).uniform(-10, 10, (len(TIMES), 2)) * (TIMES > 0)[:, None],
}


@pytest.mark.parametrize("camera_path", CAMERA_PATHS)
def test_a_moving_camera_counts_only_what_moves_in_the_scene(monkeypatch, camera_path):
    def get_centers(seconds):
        return [(131, 60), (160, 110), (205, 160), (90 + 30 * seconds, 210)]

    events = watch_frames(monkeypatch, generate_moving_view(CAMERA_PATHS[camera_path], get_centers), line=LINE)
    assert count_events(events) == {"right": 1}


@pytest.mark.parametrize(
    ("times", "travel", "count"),
    [((0, 4), (0, 600), 8), ((0.6, 1.2, 2, 2.6, 3.2, 3.8), (0, 200, 200, 400, 400, 600), 8), ((0, 4), (0, 150), 2)],
    ids=["running", "indexing", "short recording"],
)
def test_a_textured_belt_that_fills_the_frame_is_not_a_camera_pan(monkeypatch, times, travel, count):
    offsets = np.outer(np.interp(TIMES, times, travel), (-1, 0))
    centers = [(90 - 75 * index, 60 + 100 * (index % 2)) for index in range(8)]
    events = watch_frames(monkeypatch, generate_moving_view(offsets, lambda _: centers), line=LINE)
    assert count_events(events) == {"right": count} and events[-1]["counts"] == {"left": 0, "right": count}


def test_a_vehicle_with_boxes_of_several_classes_is_one_object(monkeypatch):
    rng, image, frames = np.random.default_rng(0), np.zeros((FRAME_SIDE, FRAME_SIDE, 3), np.uint8), []
    for number in range(40):
        x, class_ids = 5 * number, rng.permutation(2)[: rng.integers(1, 3)]
        boxes = [(x, 100, x + 60 + 12 * class_id, 140 + 5 * class_id) for class_id in class_ids]
        frames.append((number / 10, image, gm.Detections(boxes, [0.9, 0.7][: len(boxes)], class_ids, CLASSES)))
    events = watch_frames(monkeypatch, frames, line=LINE, zone=ZONE)
    assert [(event["event"], event["id"]) for event in events] == [("enter", 1), ("cross", 1), ("leave", 1)]
