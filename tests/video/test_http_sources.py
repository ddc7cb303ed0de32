"""Live HLS, "no signal" images and proxies, with servers on the loopback interface."""

import itertools
import threading
from contextlib import closing, contextmanager

import av
import cv2
import numpy as np
import pytest
from cameras import LoopbackServer, MjpegCamera

import gluon_models as gm
from gluon_models.video import cameras, codec, segmented
from gluon_models.video.sources import Frame, find_sources

SEGMENT_FRAME_COUNT = 20  # More than a camera's queue holds.


class HlsServer(LoopbackServer):
    """Serves four segments, of which the playlist lists `segment_count`. Frame n has a luma of 20 + 2n."""

    segment_count, playlist_end = 3, ""

    def __init__(self, directory):
        super().__init__()
        self.directory, self.url = directory, f"http://127.0.0.1:{self.port}/a.m3u8"
        with av.open(str(directory / "a.m3u8"), "w", options={"hls_time": "0.2"}) as container:
            stream = container.add_stream("libx264", 100, options={"g": str(SEGMENT_FRAME_COUNT), "qp": "0"})
            stream.width = stream.height = 64
            for index in range(4 * SEGMENT_FRAME_COUNT):
                planes = np.repeat(np.uint8([20 + 2 * index, 128]), [4096, 2048]).reshape(96, 64)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
            container.mux(stream.encode())

    def answer(self, request):
        entries = "".join(f"#EXTINF:0.2,\na{index}.ts\n" for index in range(self.segment_count))
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n{entries}{self.playlist_end}".encode()
        send_file(
            request, playlist if request.path.endswith("m3u8") else (self.directory / request.path[1:]).read_bytes()
        )


class NoSignalCamera(MjpegCamera):
    """Responds to the first `still_count` requests with one JPEG."""

    def __init__(self, still_count, has_length=True):
        super().__init__()
        self.still_count, self.has_length = still_count, has_length

    def answer(self, request):
        if not self.still_count:
            return super().answer(request)
        self.still_count -= 1
        send_file(request, cv2.imencode(".jpg", np.zeros((48, 64, 3), np.uint8))[1].tobytes(), self.has_length)


def send_file(request, content, has_length=True):
    body = b"Content-Length: %d\r\n\r\n%b" if has_length else b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n"
    request.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n" + body % (len(content), content))


@contextmanager
def open_feed(url):
    """Yield the feed of `url`, which ends after a timeout so that a failing test does not hang."""
    stop = threading.Event()
    timer = threading.Timer(60, stop.set)
    timer.start()
    try:
        with closing(find_sources([url])[0].feed(stop)) as items:
            yield items
    finally:
        timer.cancel()


def get_frame_index(frame):
    return round((frame.pixels.mean() * 219 / 255 + 16.4 - 20) / 2)


def test_live_hls_is_reconnected_and_repeats_no_frame(tmp_path, monkeypatch):
    monkeypatch.setattr(codec, "SILENT_SECONDS", 1.0)
    monkeypatch.setattr(cameras, "MOST_WAITING", 1000)
    monkeypatch.setattr(cameras, "STALE_SECONDS", 1000)
    frames, notices = [], []
    with HlsServer(tmp_path) as server, open_feed(server.url) as items:
        for item in items:
            if not isinstance(item, Frame):
                notices.append(item.event)
                server.segment_count = 4
                continue
            frames.append(item)
            if get_frame_index(item) == 70:
                break
    assert notices[:2] == ["offline", "online"] and list(map(get_frame_index, frames)) == list(range(71))
    assert (frames[50].taken - frames[0].taken).total_seconds() > 0.3  # Paced, and not delivered in one burst.


def test_the_pacer_plays_slightly_faster_than_real_time_and_limits_a_gap(monkeypatch):
    class FakeTime:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(segmented, "time", clock := FakeTime())
    pacer = segmented.Pacer()
    for seconds in [*np.arange(111) / 10, 500]:
        pacer.wait_for_frame(seconds)
    assert clock.now == pytest.approx(10 + segmented.MAX_FRAME_DELAY_SECONDS)


def test_finished_hls_is_a_recording_and_no_request_goes_to_http_proxy(tmp_path, monkeypatch):
    proxy, proxy_requests = LoopbackServer(), []
    proxy.answer = proxy_requests.append
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
    monkeypatch.delenv("no_proxy", raising=False)
    with proxy, HlsServer(tmp_path) as server, MjpegCamera() as camera:
        server.playlist_end = "#EXT-X-ENDLIST\n"
        assert list(map(get_frame_index, find_sources([server.url])[0].frames())) == list(range(60))
        with open_feed(camera.url) as items:
            assert isinstance(next(items), Frame)
    assert proxy_requests == []


@pytest.mark.parametrize("has_length", [True, False])
def test_a_no_signal_image_is_an_outage(has_length):
    with NoSignalCamera(2, has_length) as camera, open_feed(camera.url) as items:
        offline, online, *frames = itertools.islice(items, 5)
    assert (offline.event, online.event) == ("offline", "online") and "still image" in offline.cause
    assert [frame.pixels.shape for frame in frames] == [(240, 320, 3)] * 3


def test_predict_waits_for_a_signal_only_until_a_timeout(monkeypatch):
    monkeypatch.setattr(cameras, "NO_SIGNAL_TIMEOUT_SECONDS", 60)
    with NoSignalCamera(1) as camera:
        assert next(find_sources([camera.url])[0].frames()).pixels.shape == (240, 320, 3)
    monkeypatch.setattr(cameras, "NO_SIGNAL_TIMEOUT_SECONDS", 0)
    with NoSignalCamera(1) as camera, pytest.raises(gm.UserError, match="single still image"):
        next(find_sources([camera.url])[0].frames())


@pytest.mark.parametrize("has_length", [True, False])
def test_predict_reads_the_url_of_an_image_once(has_length):
    with NoSignalCamera(1, has_length) as camera:
        frames = itertools.islice(find_sources([f"{camera.url}.jpg?size=2"])[0].frames(), 2)
        assert [frame.pixels.shape for frame in frames] == [(48, 64, 3)]
