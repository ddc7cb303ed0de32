"""The rules, on scripted results. The frames are 1000 pixels square."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import detections

import gluon_models as gm
from gluon_models import watching
from gluon_models.events.places import Line
from gluon_models.results import Container, Containers, Plate, Plates
from gluon_models.tasks.detection import Detector
from gluon_models.utils.geometry import box_corners
from gluon_models.video.sources import Frame

PIXELS = np.zeros((1000, 1000, 3), np.uint8)
UPRIGHT, MIDDLE = (0.5, 0, 0.5, 1), (0.4, 0.2, 0.6, 0.8)
A, B = "皖A12345", "皖A98760"


class Scripted(Detector):
    def __init__(self, task, results):
        self.spec = SimpleNamespace(task=task, threshold=0.5, value_range=None, shared_boxes=())
        self.classes, self._results = ("car", "person"), iter(results)

    def _predict(self, image, threshold):
        return next(self._results)


@pytest.fixture
def play(monkeypatch):
    """Return a watcher of `script(seconds)`, and its moments."""

    def run(task, script, seconds, rate=25, **options):
        times = np.arange(0, seconds, 1 / rate).tolist()
        frames = [Frame(None, PIXELS, number, time) for number, time in enumerate(times)]
        monkeypatch.setattr(watching, "play", lambda *_: frames)
        monkeypatch.setattr(watching, "without_repeats", iter)
        watcher = gm.Watcher(Scripted(task, map(script, times)), **options)
        return watcher, watcher.run("0")

    return run


@pytest.fixture
def events(play):
    return lambda *script, **options: [event for moment in play(*script, **options)[1] for event in moment.events]


def car(times, xs, y=500, jitter=0):
    rng = np.random.default_rng(0)

    def script(time):
        x = np.interp(time, times, xs) + rng.uniform(-jitter, jitter)
        return detections([("car", 0.9, x - 50, y - 40, x + 50, y + 40)] * (time <= times[-1]), ("car", "person"))

    return script


def plate(text, score=0.99, x=500, y=500):
    return Plate(text, score, "blue", box_corners(np.array([x - 70, y - 20, x + 70, y + 20.0])))


@pytest.mark.parametrize("rate", [5, 30])
@pytest.mark.parametrize(
    ("times", "xs", "directions"),
    [
        ((0, 4), (100, 900), ["right"]),
        ((0, 4), (900, 100), ["left"]),
        ((0, 2, 8, 10), (200, 500, 500, 800), ["right"]),  # It waits on the line.
        ((0, 2, 8, 10), (200, 500, 500, 200), []),
        ((0, 3, 4, 7), (200, 700, 700, 200), ["right", "left"]),
        ((0, 2, 6), (300, 518, 518), ["right"]),  # It parks just beyond.
        ((0, 1), (470, 900), ["right"]),  # It is across before it is confirmed.
    ],
)
def test_crossings(events, rate, times, xs, directions):
    seen = events("detection", car(times, xs, jitter=8), times[-1] + 3, rate, line=UPRIGHT)
    assert [(event["direction"], event["label"], event["id"]) for event in seen] == [(d, "car", 1) for d in directions]
    for count, event in enumerate(seen, 1):
        assert event["counts"] == {side: directions[:count].count(side) for side in ("left", "right")}


@pytest.mark.parametrize(
    ("line", "directions"),
    [((0.5, 1, 0.5, 0), ["right"]), ((0.5, 0, 0.5, 0.4), []), ((0, 0.3, 1, 0.7), ["up"]), ((1, 0.3, 0, 0.7), ["down"])],
)
def test_a_line_has_ends_and_its_directions_are_the_pictures(events, line, directions):
    assert [event["direction"] for event in events("detection", car((0, 4), (100, 900)), 4, line=line)] == directions


@pytest.mark.parametrize(
    ("times", "xs", "length", "stays"),
    [
        ((0, 4), (100, 900), 4, [1]),
        ((0, 2, 6, 7), (200, 400, 400, 200), 7, [4]),  # It waits on the border.
        ((0, 3), (500, 500), 8, [3]),  # It vanishes.
        ((0, 3), (500, 500), 4, [3]),
        ((0, 3), (500, 500), 3, []),  # It is there to the end.
    ],
)
def test_visits(events, times, xs, length, stays):
    seen = events("detection", car(times, xs, jitter=6), length, zone=MIDDLE)
    assert [event["event"] for event in seen] == ["enter"] + ["leave"] * len(stays)
    assert [event["seconds"] for event in seen[1:]] == pytest.approx(stays, abs=0.25)


@pytest.mark.parametrize(("xs", "count"), [((100, 400, 550, 850), 1), ((470, 470, 530, 530), 0)])
def test_a_crossing_out_of_sight_counts_only_for_what_was_seen_to_move(events, xs, count):
    script = car((0, 2, 3, 5), xs)
    assert len(events("detection", lambda time: script(time)[: int(not 2 < time < 3)], 5, line=UPRIGHT)) == count


def test_a_car_that_comes_back_behind_a_pillar_counts_again(events):
    script = car((0, 4, 5, 9), (400, 900, 900, 400))
    seen = events("detection", lambda time: script(time)[: int(not 6.5 < time < 7.5)], 9, line=UPRIGHT)
    assert [event["direction"] for event in seen] == ["right", "left"]


def test_a_line_that_is_moved_behind_a_car_doesnt_count_it(play):
    watcher, moments = play("detection", car((0, 4), (100, 900)), 4, line=(0.2, 0, 0.2, 1))
    for moment in moments:
        if moment.frame and moment.frame.number == 70:
            assert watcher.counts == {"left": 0, "right": 1}
            watcher.line = UPRIGHT
    assert watcher.counts == {"left": 0, "right": 0}


@pytest.mark.parametrize(
    ("line", "zone", "line_names", "zone_names"),
    [
        ({"a": (0.3, 0, 0.3, 1), "b": UPRIGHT}, {"bay": MIDDLE}, ["a", "b"], ["bay"]),
        ([(0.3, 0, 0.3, 1), ("b", UPRIGHT)], [MIDDLE, (0.7, 0, 0.8, 1)], ["line1", "b"], ["zone1", "zone2"]),
        (np.array(UPRIGHT), [MIDDLE], [None], [None]),
    ],
)
def test_events_name_their_line_or_zone(play, line, zone, line_names, zone_names):
    watcher, moments = play("detection", car((0, 4), (100, 900)), 4, 5, line=line, zone=zone)
    records = [event for moment in moments for event in moment.events]
    assert [event.get("line") for event in records if event["event"] == "cross"] == line_names
    for event_type in ("enter", "leave"):
        assert [event.get("zone") for event in records if event["event"] == event_type] == zone_names
    assert watcher.counts_by_line == {name: {"left": 0, "right": 1} for name in line_names}


def test_replacing_a_zone_ends_its_visits(play):
    watcher, moments = play("detection", car((0, 2), (500, 500)), 2, 5, zone={"old": MIDDLE})
    records = []
    for moment in moments:
        records += [(event["event"], event["zone"]) for event in moment.events]
        if moment.frame and moment.frame.number == 4:
            watcher.zone = {"new": (0, 0, 1, 1)}
    assert records == [("enter", "old"), ("leave", "old"), ("enter", "new")]


@pytest.mark.parametrize(("size", "directions"), [((1920, 1080), ("up", "down")), ((1080, 1920), ("left", "right"))])
def test_direction_names_follow_the_line_in_pixels(size, directions):
    for line in (Line(0.2, 0.1, 0.8, 0.9), Line(0.1, 0.2, 0.9, 0.8)):
        assert line.get_directions(size) == directions


def test_a_detectors_allowed_classes_make_a_gate(events):
    seen = events("detection", car((0, 2), (500, 500)), 4, zone=MIDDLE, allow="car")
    assert [(event["event"], event["labels"], event["id"]) for event in seen] == [
        ("allow", ["car"], 1),
        ("clear", [], 1),
    ]


def test_a_standing_car_is_reported_at_once_and_once_only(events):
    def script(time):
        is_hidden, text = time % 60 > 50, "鄂A12345" if 20 < time % 60 < 23 else A
        return Plates([] if is_hidden else [plate(text)])

    (event,) = events("plates", script, 600, 5)
    assert event == {"event": "plate", "time": 0.2, "id": 1, "text": A, "score": 0.99, "colour": "blue"}


def test_a_car_that_stands_through_an_outage_is_reported_once(monkeypatch):
    frames = [Frame(None, PIXELS, number, number / 5 + 600 * (number >= 10)) for number in range(20)]
    monkeypatch.setattr(watching, "play", lambda *_: frames)
    assert [event["text"] for event in gm.watch(Scripted("plates", [Plates([plate(A)])] * 20), "0")] == [A]


def test_the_vote_is_by_character(events):
    texts = ["皖A72345", "皖A17345", "皖A12745", "皖A12375", "皖A12347", "皖A123455"]
    seen = events("plates", lambda t: Plates([plate(texts[round(t * 25) % 6], 0.7, 100 + 400 * t)] * (t < 2)), 5)
    assert [(event["text"], event["score"] < 0.7) for event in seen] == [(A, True)] and seen[0]["time"] < 3.1


def test_a_clear_view_outvotes_a_long_dim_approach(events):
    seen = events("plates", lambda t: Plates([plate(*((A,) if t > 4 else ("鄂A12845", 0.5)), x=100 + 150 * t)]), 5)
    assert [event["text"] for event in seen] == [A] and seen[0]["time"] < 4.5


@pytest.mark.parametrize(
    ("script", "texts"),
    [
        (lambda t: [plate(A if t < 3 else B)], [A, B]),  # One takes the other's place.
        (lambda t: [plate(A if t < 4 else "皖A12346", x=100 + t % 4 * 200)], [A, "皖A12346"]),  # A fleet.
        (lambda t: [plate(A if t < 4 else "皖A12346")] * (not 3 < t < 4), [A, "皖A12346"]),
        (lambda t: [plate(A) if t < 4 else plate("皖A12346", 0.7)] * (not 3 < t < 4), [A]),
        (lambda t: [plate(A, x=100 + t % 6 * 400)] * (t % 6 < 2), [A, A]),  # It comes again.
        (lambda t: [plate(A, x=t * 1500 % 1000)] * (t < 0.6), [A]),
        (lambda t: [plate(A), plate(A, y=200)], [A]),
        (lambda t: [plate(A), plate(B, y=560)], [A, B]),
        (lambda t: [plate(A, 0.6)] * (t == 0), []),
        (lambda t: [plate(A, 0.6)], [A]),  # It stands, and reads no better.
    ],
)
@pytest.mark.parametrize("rate", [5, 25])
def test_one_event_for_each_passage(events, script, texts, rate):
    seen = events("plates", lambda time: Plates(script(time)), 8, rate)
    assert [event["text"] for event in seen] == texts and len({event["id"] for event in seen}) == len(texts)
    assert all(event["time"] < 7.5 for event in seen)


def test_only_plates_in_the_zone_are_reported(events):
    seen = events("plates", lambda t: Plates([plate(A), plate(B, x=100)]), 1, zone=MIDDLE, allow=[A, B])
    assert [(e["event"], e.get("text"), e.get("allowed")) for e in seen] == [("enter", None, None), ("plate", A, True)]


def test_containers_of_one_series_are_told_apart_and_only_a_valid_one_is_allowed(events):
    numbers = [("CSQU3054383", True), ("CSQU3054399", True), ("TGHU7777770", False)]

    def script(time):
        return Containers([Container(*numbers[int(time)], 0.8, np.array([400, 400, 700, 440.0]))])

    seen = events("containers", script, 3, allow="CSQU3054383,TGHU7777770")
    assert [(event["number"], event["valid"]) for event in seen] == numbers
    assert [event["allowed"] for event in seen] == [True, False, False]
