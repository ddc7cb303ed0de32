"""POST /predict, and the life of the server."""

import base64
import io
import json
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import cv2
import numpy as np
import pytest
from cameras import wait_until
from helpers import noise
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from serving import DETECTOR, PILLS, Client, serving
from urllib3 import encode_multipart_formdata

from gluon_models.inference.backends import OpenVinoBackend
from gluon_models.pipelines.plates.synthetic import PlateGenerator
from gluon_models.server import running, uploads, workers
from gluon_models.utils.image import read_image, write_image

PNG = PILLS.read_bytes()
JPEG = cv2.imencode(".jpg", read_image(PILLS))[1].tobytes()
HEAD = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture(scope="module")
def server():
    with serving(queue=2) as client:
        yield client


def form(*fields, keep=None):
    body, kind = encode_multipart_formdata(fields)
    return body[:keep], {"Content-Type": kind}


def saved(*pictures, kind, **options):
    file = io.BytesIO()
    pictures[0].save(file, kind, append_images=pictures[1:], **options)
    return file.getvalue()


def pictures():
    upright, exif = Image.open(PILLS).convert("RGB"), Image.Exif()
    exif[0x0112] = 6
    deep = read_image(PILLS).astype(np.uint16) * 257
    return {
        "a.png": PNG,
        "a.jpg": JPEG,
        "turned.jpg": saved(upright.rotate(90, expand=True), kind="JPEG", exif=exif),
        "deep.tif": cv2.imencode(".tif", deep)[1].tobytes(),
        "药 片.webp": saved(upright, kind="WEBP"),
    }


@pytest.mark.parametrize("threshold", [None, 0.05])
def test_a_body_and_a_form_get_what_predict_prints(server, cli, tmp_path, monkeypatch, threshold):
    monkeypatch.chdir(tmp_path)
    for name, content in (files := pictures()).items():
        (tmp_path / name).write_bytes(content)
    option, path = (["--threshold", threshold], f"/predict?threshold={threshold}") if threshold else ([], "/predict")
    printed = cli("predict", DETECTOR, *files, "--json", *option)[1].splitlines()
    for expected, (name, content) in zip(map(json.loads, printed), files.items(), strict=True):
        assert expected["objects"]
        assert server.ask("POST", path, *form(("camera", "3"), ("photo", (name, content)))).json == expected
        as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
        as_java_sends_it = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAIAAAAA"}
        in_chunks, as_a_field = (iter([content[:99], content[99:]]), {}), form(("a", content))
        for request in ((content, as_curl_sends_it), (content, as_java_sends_it), in_chunks, as_a_field):
            assert server.ask("POST", path, *request).json == expected | {"image": "upload"}


def test_a_pipeline_is_warm_in_every_stage_and_agrees_with_predict(cli, tmp_path, monkeypatch):
    rng, generator = np.random.default_rng(0), PlateGenerator()
    scene = generator.backdrop(rng, (360, 580))
    scene[200:240, 100:220] = cv2.resize(generator.crop(rng)[0], (120, 40))
    write_image(tmp_path / "car.png", scene)
    expected = json.loads(cli("predict", "plate", tmp_path / "car.png", "--json")[1])["plates"]
    with serving("plate") as client, ThreadPoolExecutor(4) as pool:
        monkeypatch.setattr(OpenVinoBackend, "_compile", None)
        answers = list(pool.map(client.ask, ["POST"] * 8, ["/predict"] * 8, [(tmp_path / "car.png").read_bytes()] * 8))
    assert expected and [answer.json["plates"] for answer in answers] == [expected] * 8


def test_classes_filter_as_the_option_of_predict_does(server, cli):
    all_objects = server.ask("POST", "/predict?threshold=0.01", PNG).json["objects"]
    printed = cli("predict", DETECTOR, PILLS, "--json", "--classes", "tablet", "--threshold", 0.01)[1]
    expected = json.loads(printed)["objects"]
    assert 0 < len(expected) < len(all_objects)
    assert server.ask("POST", "/predict?classes=tablet&threshold=0.01", PNG).json["objects"] == expected
    assert server.ask("POST", "/predict?classes=tablet&threshold=1", PNG).json["objects"] == []
    for separator in (",", "&classes="):
        query = separator.join(server.workers.model.classes)
        assert server.ask("POST", f"/predict?classes={query}&threshold=0.01", PNG).json["objects"] == all_objects


def test_large_images_share_one_thread_and_do_not_block_small_ones(server, monkeypatch):
    release, thread_ids = threading.Event(), []

    def read_when_released(upload, **options):
        if upload.content == PNG:
            thread_ids.append(threading.get_ident())
            release.wait(60)
        return read_image(upload, **options)

    monkeypatch.setattr(workers, "MAX_PARALLEL_PIXELS", 100)
    monkeypatch.setattr(workers, "read_image", read_when_released)
    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(server.ask, "POST", "/predict", PNG) for _ in range(2)]
        wait_until(lambda: server.workers.in_flight == 2 and thread_ids)
        assert server.ask("POST", "/predict", b"P5 8 8 255 " + bytes(64)).status == 200
        release.set()
    assert [future.result().status for future in futures] == [200, 200] and thread_ids == [thread_ids[0]] * 2


@pytest.mark.parametrize("path", ["/health", "/", "/model", "/metrics"])
def test_head_is_answered(server, path):
    assert server.ask("HEAD", path).status == 200


def test_a_drawing_comes_on_request(server):
    drawn = server.ask("POST", "/predict?draw=true", PNG).json["drawn"]
    assert Image.open(io.BytesIO(base64.b64decode(drawn.partition(",")[2]))).size == Image.open(PILLS).size


BAD_REQUESTS = {
    "empty": ("", (b"", {}), "is empty"),
    "a path": ("", (str(PILLS).encode(), {}), "not an image"),
    "a URL in a form": ("", form(("file", PILLS.as_uri())), "not an image"),
    "half a JPEG": ("", (JPEG[: len(JPEG) // 2], {}), "truncated"),
    "half a PNG": ("", form(("file", ("a.png", PNG[:2000]))), "a.png: can't be read"),
    "half a form": ("", form(("file", ("a.png", PNG)), keep=2000), "cut short"),
    "no boundary": ("", (PNG, {"Content-Type": "multipart/form-data"}), "boundary"),
    "two files": ("", form(("a", ("a.png", PNG)), ("b", ("b.png", PNG))), "holds 2"),
    "many fields": ("", form(*[("a", "b")] * 100), "more than 32"),
    "two pages": ("", (saved(*[Image.fromarray(noise())] * 2, kind="TIFF", save_all=True), {}), "2 pages"),
    "too many pixels": ("", (b"P5 20000 20000 255 ", {}), "megapixels"),
    "threshold in the form": ("", form(("threshold", "0.5"), ("a", ("a.png", PNG))), "in the URL"),
    "over the server's pixel limit": ("", (b"P5 8000 8000 255 ", {}), "--max-megapixels"),
    "misspelled form field": ("", form(("Treshold", "0.5"), ("a", ("a.png", PNG))), "?threshold="),
    "classes in the form": ("", form(("classes", "tablet"), ("a", ("a.png", PNG))), "?classes="),
    "misspelled parameter": ("?treshold=0.5", (PNG, {}), "Did you mean threshold?"),
    "repeated parameter": ("?threshold=0.5&threshold=0.9", (PNG, {}), "several values"),
    "unknown class": ("?classes=tabelt", (PNG, {}), "Did you mean tablet?"),
    "empty classes": ("?classes=", (PNG, {}), "No class"),
    "threshold of 50": ("?threshold=50", (PNG, {}), "from 0 to 1"),
    "threshold of nan": ("?threshold=nan", (PNG, {}), "from 0 to 1"),
}


@pytest.mark.parametrize("case", BAD_REQUESTS)
def test_a_bad_request_is_told_its_cause(server, case):
    query, request, cause = BAD_REQUESTS[case]
    answer = server.ask("POST", f"/predict{query}", *request)
    assert answer.status == 400 and cause in answer.json["detail"]


def test_too_large_a_body_is_refused_before_it_is_read(server, monkeypatch):
    with server.begin(HEAD % 10**10) as client:
        assert client.recv(99).startswith(b"HTTP/1.1 413")
    monkeypatch.setattr(uploads, "MOST_BYTES", 1 << 20)
    assert server.ask("POST", "/predict", iter([bytes(1 << 16)] * 64)).status == 413


def test_a_body_that_ends_early_or_stalls_is_answered(server, monkeypatch):
    with server.begin(HEAD % len(PNG) + PNG[:99]) as client:
        client.shutdown(socket.SHUT_WR)
        assert re.match(rb"(?s)HTTP/1.1 400.*cut short", client.makefile("rb").read())
    monkeypatch.setattr(uploads, "SILENT_SECONDS", 0.05)
    with server.begin(HEAD % len(PNG) + PNG[:99]) as client:
        assert re.match(rb"(?s)HTTP/1.1 408.*cut short", client.makefile("rb").read())


def test_endless_and_unfinished_headers_are_cut_off(server, monkeypatch):
    with server.begin(b"GET / HTTP/1.1\r\nA: ") as client, pytest.raises(ConnectionError):
        for _ in range(1000):
            client.sendall(b"a" * (1 << 16))
    monkeypatch.setattr(running, "IDLE_SECONDS", 0.05)
    with server.begin(b"GET / HT") as client:
        assert client.recv(1) == b""


def test_slow_clients_take_no_place_in_the_queue_and_give_their_memory_back(server, monkeypatch):
    slow = [server.begin(HEAD % len(PNG) + PNG[:1000]) for _ in range(100)]
    assert server.ask("POST", "/predict", PNG).status == 200
    monkeypatch.setattr(uploads, "MOST_HELD_BYTES", len(PNG) + 500)
    wait_until(lambda: server.ask("POST", "/predict", PNG).status == 503)
    for client in slow:
        client.close()
    wait_until(lambda: server.ask("POST", "/predict", PNG).status == 200)


def requests_by_status(server):
    families = text_string_to_metric_families(server.ask("GET", "/metrics").body.decode())
    samples = [sample for family in families for sample in family.samples]
    return {s.labels["status"]: s.value for s in samples if s.name == "gluon_models_requests_total"}


def test_past_the_queue_comes_503_while_health_still_answers(server, monkeypatch):
    release, places = threading.Event(), server.workers._most_in_flight
    monkeypatch.setattr(server.workers, "_answer", lambda *_: release.wait(60) and b"{}")
    before = requests_by_status(server)
    with ThreadPoolExecutor(places) as pool:
        admitted = [pool.submit(server.ask, "POST", "/predict", PNG) for _ in range(places)]
        wait_until(lambda: server.workers.in_flight == places)
        refused, health = server.ask("POST", "/predict", PNG), server.ask("GET", "/health")
        release.set()
    assert (refused.status, refused.headers["Retry-After"], health.status) == (503, "1", 200)
    assert {future.result().status for future in admitted} == {200}
    after = requests_by_status(server)
    assert (after["200"] - before.get("200", 0), after["503"] - before.get("503", 0)) == (places, 1)


def test_the_description_names_both_ways_to_send_a_picture(server):
    content = server.ask("GET", "/openapi.json").json["paths"]["/predict"]["post"]["requestBody"]["content"]
    assert set(content) == {"application/octet-stream", "multipart/form-data"}
    assert "--source" in server.ask("GET", "/events").json["detail"]


def is_listening(client):
    with suppress(ConnectionError), client.begin(b""):
        return True
    return False


def test_without_mxnet_it_serves_and_on_sigterm_finishes_what_is_in_flight():
    code = """
import sys
sys.modules["mxnet"] = sys.modules["safetensors"] = sys.modules["onnx"] = None
from gluon_models.cli.main import main
sys.exit(main())"""
    command = [sys.executable, "-c", code, "serve", DETECTOR, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            client = Client("127.0.0.1", int(process.stderr.readline().removeprefix("Serving at http://127.0.0.1:")))
            with client.begin(HEAD % len(PNG) + PNG[:99]) as in_flight:
                assert client.ask("GET", "/health").status == 200
                process.send_signal(signal.SIGTERM)
                wait_until(lambda: not is_listening(client))
                in_flight.sendall(PNG[99:])
                assert re.match(rb'(?s)HTTP/1.1 200.*"label"', in_flight.makefile("rb").read())
            assert (process.wait(60), process.stderr.read()) == (0, "")
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--host 127.0.0.2", "needs a token"),
        ("--token 密码", "ASCII"),
        ("--port 70000", "from 0 to 65535"),
        ("--port {port}", "Choose another"),
        ("--line 0,0,1,1", "--line needs a --source"),
        ("--threshold 2", "from 0 to 1"),
        ("--queue -1", "0 pictures or more"),
        ("--source missing.mp4", "no such file"),
    ],
)
def test_bad_options_are_refused(server, cli, monkeypatch, options, message):
    monkeypatch.delenv("GLUON_MODELS_TOKEN", raising=False)
    status, _, errors = cli("serve", DETECTOR, "--port", 0, *options.format(port=server.port).split())
    assert status == 2 and message in errors
