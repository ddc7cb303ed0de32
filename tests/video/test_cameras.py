"""Real RTSP and MJPEG servers that stall, drop and return."""

import itertools
import json
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing

import numpy as np
import pytest
from cameras import TYPED_LOGIN, LoopbackServer, MjpegCamera, RtspCamera, wait_until
from helpers import noise

import gluon_models as gm
from gluon_models.video import cameras, codec, retrying
from gluon_models.video.codec import VideoWriter
from gluon_models.video.sources import Frame, Notice, find_sources


@pytest.fixture(params=["mjpeg", "rtsp"])
def camera(request, tmp_path):
    with MjpegCamera() if request.param == "mjpeg" else RtspCamera(tmp_path) as started:
        yield started


def feed(url):
    """Follow a camera for at most two minutes, so that a fault fails the test and doesn't hang it."""
    stop = threading.Event()
    timer = threading.Timer(120, stop.set)
    timer.daemon = True
    timer.start()
    return closing(find_sources([url])[0].feed(stop))


def first(items, kind):
    return next(item for item in items if isinstance(item, kind))


def test_a_camera_that_drops_or_stalls_is_reported_and_comes_back(camera, monkeypatch, capsys):
    monkeypatch.setattr(codec, "SILENT_SECONDS", 1.0)
    with feed(camera.url) as items:
        before = first(items, Frame)
        for lose, restore, brightness in ((camera.drop, camera.start, 30), (camera.stall, camera.resume, 220)):
            lose()
            offline = first(items, Notice)
            camera.brightness = brightness
            restore()
            online = first(items, Notice)
            after = next(item for item in items if isinstance(item, Frame) and abs(item.pixels.mean() - brightness) < 5)
            assert (offline.event, online.event) == ("offline", "online") and "hunter" not in offline.cause
            assert before.taken <= offline.taken <= online.taken <= after.taken and after.number > before.number
            assert after.seconds - before.seconds >= (online.taken - offline.taken).total_seconds() - 0.01
            before = after
    errors = capsys.readouterr().err
    assert f"127.0.0.1:{camera.port}/live" in errors and "hunter" not in errors


def test_a_slow_model_stays_in_the_present(camera):
    with feed(camera.url) as items:
        first(items, Frame)
        busy_until = camera.sent + 2 * cameras.MOST_WAITING
        wait_until(lambda: camera.sent > busy_until)
        camera.brightness = 200
        old = list(itertools.takewhile(lambda frame: frame.pixels.mean() < 150, items))
    assert len(old) <= cameras.MOST_WAITING + 2 and [frame.number for frame in old] == list(range(1, len(old) + 1))


def test_a_wrong_password_is_an_error_at_once(camera):
    with feed(camera.url.replace("hunter", "gatherer")) as items, pytest.raises(gm.UserError, match="401") as error:
        next(items)
    assert "gatherer" not in str(error.value)


def test_a_camera_that_starts_late_is_waited_for_only_by_a_feed():
    camera = MjpegCamera()
    with pytest.raises(gm.UserError, match="can't be opened as a camera"):
        next(find_sources([camera.url])[0].frames())
    with feed(camera.url) as items:
        assert next(items).event == "offline"
        with camera:
            assert next(items).event == "online" and next(items).number == 0


def test_stopping_ends_a_feed_and_its_thread_while_the_camera_is_down():
    stop, others = threading.Event(), set(threading.enumerate())
    items = find_sources([MjpegCamera().url])[0].feed(stop)
    assert next(items).event == "offline"
    stop.set()
    assert list(items) == []
    wait_until(lambda: set(threading.enumerate()) <= others)


def test_pauses_double_up_to_a_limit():
    assert list(itertools.islice(retrying.pauses(), 7)) == [0.25, 0.5, 1, 2, 4, 5, 5]


def test_a_slow_camera_is_timed_by_the_clock():
    with MjpegCamera(interval=0.15) as camera, feed(camera.url) as items:
        frames = list(itertools.islice(items, 8))
    assert np.median(np.diff([frame.seconds for frame in frames])) > 0.12  # FFmpeg would make it 0.04.


def test_a_recording_on_a_web_server_is_read_whole_and_once(tmp_path):
    with closing(VideoWriter(tmp_path / "a.mp4", (64, 48))) as writer:
        for number in range(60):
            writer.write(noise(), number / 25)
    content = (tmp_path / "a.mp4").read_bytes()

    class Files(LoopbackServer):
        def answer(self, request):
            request.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(content), content))

    with Files() as server, feed(f"http://127.0.0.1:{server.port}/a.mp4") as items:
        frames = [next(items)]
        time.sleep(2 * cameras.STALE_SECONDS)
        frames += items
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(60) / 25)


@pytest.mark.parametrize(
    "url", [f"http://{TYPED_LOGIN}@127.0.0.1:{{}}/live", "http://127.0.0.1:{}/live?pwd=hunter%402"]
)
def test_predict_outlives_a_drop_finishes_its_video_on_sigterm_and_shows_no_password(tmp_path, url):
    with MjpegCamera() as camera:
        arguments = ["predict", "container_finder", url.format(camera.port), "--json", "--save", tmp_path]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-m", "gluon_models", *arguments], **pipes) as process:
            try:
                printed = process.stdout.readline()
                camera.drop()
                errors = process.stderr.readline()
                camera.start()
                errors += process.stderr.readline()
            finally:
                process.send_signal(signal.SIGTERM)
            printed, errors = printed + process.stdout.read(), errors + process.stderr.read()
    assert process.returncode == 130 and f"127.0.0.1:{camera.port}/live: the camera is back" in errors
    (recording,) = tmp_path.glob("camera_*.mp4")
    assert len(list(codec.read_video(str(recording)))) >= len(list(map(json.loads, printed.splitlines()))) > 0
    assert "hunter" not in printed + errors + str(recording.read_bytes())
