"""Downloads from a mock mirror of Hugging Face on the loopback interface."""

import hashlib

import pytest
from cameras import LoopbackServer
from huggingface_hub import constants

import gluon_models as gm
from gluon_models.nets.backbones import hub

HUB_NAME, CONTENT = "timm/resnet18.tv_in1k", b"weights"
REVISION = hub.PINS[HUB_NAME].revision


class Mirror(LoopbackServer):
    status = 200

    def __init__(self):
        super().__init__()
        self.requests = []

    def answer(self, request):
        self.requests.append(request)
        request.send_response(self.status)
        for name, value in {"X-Repo-Commit": REVISION, "ETag": '"a"', "Content-Length": len(CONTENT)}.items():
            request.send_header(name, value)
        request.end_headers()
        if request.command == "GET":
            request.wfile.write(CONTENT)


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    with Mirror() as server:
        endpoint = f"http://127.0.0.1:{server.port}"
        monkeypatch.setenv("HF_TOKEN", "hf_secret")
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 30)
        yield server


def test_the_pinned_revision_is_downloaded_without_the_token(mirror, monkeypatch):
    monkeypatch.setitem(hub.PINS, HUB_NAME, hub.Pin(REVISION, hashlib.sha256(CONTENT).hexdigest()))
    assert hub.fetch_weights(HUB_NAME, "").read_bytes() == CONTENT
    assert mirror.requests[-1].path == f"/{HUB_NAME}/resolve/{REVISION}/model.safetensors"
    assert not any("hf_secret" in str(request.headers) for request in mirror.requests)


def test_other_content_than_the_pinned_is_refused(mirror):
    with pytest.raises(gm.UserError, match="is damaged, or is not"):
        hub.fetch_weights(HUB_NAME, "")


def test_a_failed_download_names_its_cause(mirror):
    mirror.status = 403
    with pytest.raises(gm.UserError, match=r"403.*Advice"):
        hub.fetch_weights(HUB_NAME, "Advice")


def test_the_cause_is_the_innermost_error_without_credentials():
    error = OSError("Check your connection.")
    error.__cause__ = ConnectionError("refused by https://user:hunter2@127.0.0.1/a?signature=hunter2\nDetails")
    assert hub._describe_cause(error) == "ConnectionError: refused by https://127.0.0.1/a"
