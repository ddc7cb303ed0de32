"""`watch`, `predict --track` and `stream`, on a drawn lane and with the shipped models."""

import json
from contextlib import closing
from datetime import datetime, timezone

import cv2
import numpy as np
import pytest
from cameras import LoopbackServer, MjpegCamera, wait_until
from helpers import save_image, write

import gluon_models as gm
from gluon_models.pipelines.plates.synthetic import PlateGenerator
from gluon_models.utils.image import read_image
from gluon_models.video.playing import without_repeats
from gluon_models.video.sources import Frame

SIZE = (480, 240)


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture(scope="module")
def model():
    return gm.load("plate")


@pytest.fixture(scope="module")
def lane(tmp_path_factory, model):
    """Return a video in which two legible plates pass to the right at 5 frames a second, and their texts."""
    rng, generator, cars = np.random.default_rng(0), PlateGenerator(), {}
    while len(cars) < 2:
        image, drawn = generator.scene(rng, (240, 240))
        if len(drawn) == 1 and any(p.text == drawn[0].text and p.score > 0.97 for p in model.predict(image)):
            cars[drawn[0].text] = image
    strip = np.pad(np.hstack(list(cars.values())[::-1]), ((0, 0), (480, 480), (0, 0)))
    path = tmp_path_factory.mktemp("lane") / "lane.avi"
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 5, SIZE)
    for left in range(960, -1, -40):
        video.write(strip[:, left : left + 480].copy())
    video.release()
    return path, list(cars)


def test_watch(cli, lane, tmp_path):
    path, texts = lane
    allowed = write(tmp_path / "allowed.csv", f"plate,owner\n{texts[1]},Li\n")
    status, printed, _ = cli("watch", "plate", path, "--allow", allowed, "--line", ".5,0,.5,1", "--snapshots", tmp_path)
    plates, crossings = ([event for event in lines(printed) if event["event"] == kind] for kind in ("plate", "cross"))
    assert status == 0 and [(e["text"], e["allowed"]) for e in plates] == [(texts[0], False), (texts[1], True)]
    assert [e["id"] for e in crossings] == [e["id"] for e in plates]
    assert crossings[-1]["counts"] == {"left": 0, "right": 2}
    assert [read_image(event["snapshot"]).shape for event in lines(printed)] == [(240, 480, 3)] * 4


def test_a_cameras_events_carry_its_time_and_reach_the_webhook(lane, model):
    picture = next(frame.pixels for frame, found in model.stream(lane[0]) if found and found[0].score > 0.95)
    camera, receiver, posted = MjpegCamera(), LoopbackServer(), []
    camera.picture = lambda: picture

    def answer(request):
        posted.append(json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")

    receiver.answer, started = answer, datetime.now(timezone.utc).replace(microsecond=0)
    with camera, receiver, closing(gm.watch(model, camera.url, webhook=f"http://127.0.0.1:{receiver.port}")) as events:
        seen = [next(events)]
        for change in (camera.drop, camera.start):
            change()
            seen.append(next(events))
        wait_until(lambda: posted == seen)
    assert [(event["event"], event.get("id")) for event in seen] == [("plate", 1), ("offline", None), ("online", None)]
    assert all(started <= datetime.fromisoformat(event["time"]) <= datetime.now(timezone.utc) for event in seen)


def test_the_command_and_the_stream_give_each_plate_one_id(cli, lane, model):
    path, texts = lane
    printed = [line["plates"] for line in lines(cli("predict", "plate", path, "--track", "--json")[1])]
    streamed = list(model.stream(path, track=True))
    assert [frame.seconds for frame, _ in streamed] == pytest.approx(np.arange(25) / 5)
    assert [[plate["id"] for plate in frame] for frame in printed] == [[p.id for p in found] for _, found in streamed]
    assert {(p.id, p.text) for _, found in streamed for p in found if p.text in texts} == set(enumerate(texts, 1))


def test_each_video_has_tracks_of_its_own(lane):
    ids = [found.ids.tolist() for _, found in gm.load("plate_finder").stream([lane[0]] * 2, track=True)]
    assert ids[:25] == ids[25:] and any(ids)


def test_a_stream_of_pictures(model, tmp_path):
    paths = [save_image(tmp_path / f"{number}.png") for number in (2, 10)]
    streamed = [(str(frame.source), frame.pixels.shape, found) for frame, found in model.stream(tmp_path)]
    assert streamed == [(str(path), (48, 64, 3), []) for path in paths]


def test_a_video_that_is_cut_short_gives_its_events_before_its_error(lane, model, tmp_path):
    content, seen = lane[0].read_bytes(), []
    with pytest.raises(gm.UserError, match="cut short"):
        seen.extend(event["text"] for event in gm.watch(model, write(tmp_path / "cut.avi", content[:-2000])))
    assert seen == lane[1]


def test_only_frames_that_show_nothing_new_are_passed_over():
    def frame(number):
        pixels = np.random.default_rng(number).integers(90, 105, (360, 640, 3), np.uint8)
        pixels[100:108, 5 * number : 5 * number + 8] += 60 * (number >= 12)
        return Frame(None, pixels, number, number / 25)

    assert [kept.number for kept in without_repeats(map(frame, range(15)))] == [0, 5, 10, 12, 13, 14]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("watch plate_finder LANE", "needs a --line or a --zone"),
        ("watch plate_finder LANE --line 0,100,640,100", "shares"),
        ("watch plate_finder LANE --line 0,0.5,1", "shares"),
        ("watch plate_finder LANE --line 0.5,0.5,0.5,0.5", "must differ"),
        ("watch plate_finder LANE --line a=0,0,1,1 --line a=0,1,1,0", "'a' is used twice"),
        ("watch plate_finder LANE --zone =0,0,1,1", "non-empty"),
        ("watch plate_finder LANE --zone 0.8,0,0.2,1", "top left"),
        ("watch plate_finder LANE --line 0,0,1,1 --allow plate", "--zone"),
        ("watch plate_finder a.png --zone 0,0,1,1", "--fps"),
        ("watch plate_finder LANE --zone 0,0,1,1 --snapshots-mb 5", "--snapshots"),
        ("watch plate_finder LANE --zone 0,0,1,1 --classes car", "no class"),
        ("gate plate LANE --zone 0,0,1,1 --allow car", "needs a detector"),
        ("watch plate_reader LANE", "no boxes"),
        ("watch plate LANE --allow lost.csv", "lost.csv: can't be read"),
        ("predict plate_reader LANE --track", "no boxes"),
        ("predict plate_finder a.png --track", "needs a video"),
    ],
)
def test_refusals(cli, lane, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(save_image(tmp_path / "a.png").parent)
    status, printed, errors = cli(*(lane[0] if word == "LANE" else word for word in arguments.split()))
    assert (status, printed) == (2, "") and message in errors
