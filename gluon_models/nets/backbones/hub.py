"""Downloading published weights from Hugging Face: anonymously, at a pinned revision, and with a verified checksum."""

import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple

from gluon_models.utils.errors import UserError
from gluon_models.utils.files import read_bytes

FILE_NAME = "model.safetensors"
MAX_FILE_SIZE_MB = 256


class Pin(NamedTuple):
    revision: str
    sha256: str | None


PINS = {
    "facebook/detr-resnet-50": Pin(
        "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b", "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81"
    ),
    "timm/mobilenetv2_100.ra_in1k": Pin(
        "5afa12513b048c79b9147a5d210e9bdc50035481", "55ea4fb3a96010b933710ebf44fc965b070d5cd054d3f35e44f2d1320b4a714e"
    ),
    "timm/mobilenetv4_conv_small.e2400_r224_in1k": Pin(
        "331fb803779522b685cf942e15f914fb6741c1eb", "7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4"
    ),
    "timm/resnet18.tv_in1k": Pin(
        "bbd144b3e5565108aad885f145491d11bc6ce807", "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81"
    ),
    "timm/resnet34.tv_in1k": Pin(
        "1b7b21cca82ff974d341713f777bf740c2db38c4", "0bb82595a564991a9d424708b33f5d843f5aaed7f6c0886ff10849ff97022235"
    ),
    "timm/resnet50.tv_in1k": Pin(
        "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa", "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888"
    ),
}
_UNPINNED = Pin("main", None)  # For DLA-34, Darknet-53 and a user's own backbone.


def fetch_weights(hub_name: str, advice: str) -> Path:
    """Return a model's weights in Hugging Face's cache. `advice` says what to do if they can't be downloaded."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    revision = PINS.get(hub_name, _UNPINNED).revision
    path = try_to_load_from_cache(hub_name, FILE_NAME, revision=revision)
    if not isinstance(path, str):
        try:
            # The models are public. By default the user's token would be sent, to any host in HF_ENDPOINT.
            path = hf_hub_download(hub_name, FILE_NAME, revision=revision, token=False)
        except Exception as error:  # The hub's client lets its HTTP library's own errors through.
            raise UserError(f"The weights {hub_name} can't be fetched ({_describe_cause(error)}). {advice}") from error
    verify_checksum(Path(path), hub_name)
    return Path(path)


def get_download_url(hub_name: str) -> str:
    return f"https://huggingface.co/{hub_name}/resolve/{PINS.get(hub_name, _UNPINNED).revision}/{FILE_NAME}"


def verify_checksum(path: Path, hub_name: str) -> None:
    """Raise `UserError` if `hub_name` is pinned and `path` has other content. A mirror can serve anything."""
    expected = PINS.get(hub_name, _UNPINNED).sha256
    if expected and hashlib.sha256(read_bytes(path, MAX_FILE_SIZE_MB)).hexdigest() != expected:
        raise UserError(
            f"{path.resolve()}: is damaged, or is not {get_download_url(hub_name)}. Remove it, and try again."
        )


def _describe_cause(error: BaseException) -> str:
    """Return the innermost cause's first line, without the credentials or the query of any URL in it."""
    chain = [error]
    while (cause := error.__cause__ or error.__context__) is not None and cause not in chain:
        chain.append(error := cause)
    first_line = str(error).strip().partition("\n")[0].rstrip(".")
    first_line = re.sub(r"(?<=://)\S*@|\?[^\s'\"]+", "", first_line)
    return f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__
