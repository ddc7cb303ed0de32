"""Cameras on the loopback interface that can stall, drop and return. A frame's brightness tells when it was made."""

import base64
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import cv2
import numpy as np
import pytest
import yaml

LOGIN = "admin:hunter@2"
TYPED_LOGIN = "admin:hunter%402"


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class LoopbackServer:
    """An HTTP server that can go down, and come back on the same port."""

    def __init__(self):
        self.port, self._server = free_port(), None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.drop()

    def start(self):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(request):
                with suppress(OSError):
                    self.answer(request)

            do_POST = do_HEAD = do_GET

            def log_message(*arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def drop(self):
        if server := self._server:
            self._server = None
            server.shutdown()
            server.server_close()


class Scene:
    brightness = 100
    stalled = False

    def picture(self):
        return np.full((240, 320, 3), self.brightness, np.uint8)


class MjpegCamera(LoopbackServer, Scene):
    def __init__(self, interval=0.04):
        super().__init__()
        self.interval, self.sent, self.logins = interval, 0, 0
        self.url = f"http://{TYPED_LOGIN}@127.0.0.1:{self.port}/live"

    def answer(self, request):
        login = request.headers["Authorization"]
        self.logins += login is not None
        if login != f"Basic {base64.b64encode(LOGIN.encode()).decode()}" and "pwd=hunter" not in request.path:
            request.wfile.write(b'HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic realm="camera"\r\n\r\n')
            return
        request.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=b\r\n\r\n")
        while self._server is request.server:
            if not self.stalled:
                jpeg = cv2.imencode(".jpg", self.picture())[1].tobytes()
                head = b"--b\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                request.wfile.write(head + jpeg + b"\r\n")
                self.sent += 1
            time.sleep(self.interval)

    def stall(self):
        self.stalled = True

    def resume(self):
        self.stalled = False


class RtspCamera(Scene):
    """MediaMTX, with a thread that publishes H.264 to it."""

    def __init__(self, folder):
        self._program = shutil.which("mediamtx") or pytest.skip("needs mediamtx on PATH")
        self.port, self._folder, self.sent = free_port(), folder, 0
        self.url = f"rtsp://{TYPED_LOGIN}@127.0.0.1:{self.port}/live"
        user, password = LOGIN.split(":")
        settings = {
            **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {"user": user, "pass": password, "permissions": [{"action": "read"}, {"action": "publish"}]}
            ],
            "paths": {"live": {}},
        }
        (folder / "mediamtx.yml").write_text(yaml.safe_dump(settings))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.drop()

    def start(self):
        self._process = subprocess.Popen([self._program, "mediamtx.yml"], cwd=self._folder, stdout=subprocess.DEVNULL)
        self._publisher, before = threading.Thread(target=self._keep_publishing, daemon=True), self.sent
        self._publisher.start()
        wait_until(lambda: self.sent > before or self._process.poll() is not None)
        assert self._process.poll() is None, "mediamtx didn't start"

    def drop(self):
        self._process.kill()
        self._process.wait()
        self._publisher.join()

    def stall(self):
        self._process.send_signal(signal.SIGSTOP)

    def resume(self):
        self._process.send_signal(signal.SIGCONT)

    def _keep_publishing(self):
        while self._process.poll() is None:
            with suppress(av.FFmpegError, OSError):
                self._publish()
            time.sleep(0.05)

    def _publish(self):
        with av.open(self.url, "w", format="rtsp", options={"rtsp_transport": "tcp"}) as output:
            stream = output.add_stream("libx264", 25, options={"preset": "ultrafast", "tune": "zerolatency", "g": "5"})
            stream.width, stream.height, stream.codec_context.time_base = 320, 240, Fraction(1, 1000)
            started = time.monotonic()
            while self._process.poll() is None:
                frame = av.VideoFrame.from_ndarray(self.picture(), format="bgr24")
                frame.pts, frame.time_base = round(1000 * (time.monotonic() - started)), Fraction(1, 1000)
                output.mux(stream.encode(frame))
                self.sent += 1
                time.sleep(0.04)
