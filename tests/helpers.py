"""Small builders that several tests use."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from PIL import Image

from gluon_models.results import Detections
from gluon_models.utils.image import read_image, write_image

ROOT = Path(__file__).parents[1]


def real_data(name):
    path = Path(os.environ.get("GLUON_MODELS_TEST_DATA", ROOT.parent / "shared" / "data"), name)
    if not path.exists():
        pytest.skip(f"{path} is absent; set GLUON_MODELS_TEST_DATA")
    return path


def noise(size=(64, 48), seed=0):
    return np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), dtype=np.uint8)


def portrait():
    """Return a real photo that needs no download: Grace Hopper in her uniform, as matplotlib ships it."""
    return read_image(get_sample_data("grace_hopper.jpg", asfileobj=False))


def save_image(path, size=(64, 48), **options):
    """Write an image that differs from every other."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise(size, list(str(path).encode()))).save(path, **options)
    return path


def voc_text(objects=(("pill", 10, 10, 30, 40),), size=(64, 48), filename="stale"):
    body = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax>"
        f"</bndbox>{''.join(extra)}</object>\n"
        for name, x0, y0, x1, y1, *extra in objects
    )
    frame = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>" if size else ""
    return f"<annotation>\n<filename>{filename}</filename>{frame}\n{body}</annotation>\n"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def labelled(image, label=None, **options):
    save_image(image)
    return write(label or image.with_suffix(".xml"), voc_text(**options))


def detections(rows, classes):
    """Build a result from (label, score, x0, y0, x1, y1) rows."""
    rows = sorted(rows, key=lambda row: -row[1])
    boxes = np.array([row[2:] for row in rows], np.float32).reshape(-1, 4)
    ids = np.array([classes.index(row[0]) for row in rows], int)
    return Detections(boxes, np.array([row[1] for row in rows], np.float32), ids, tuple(classes))


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def write_grades(directory, count):
    """Write `count` noise images for each grade. Those in `stained/` have no blue channel."""
    for index in range(count):
        write_image(directory / f"good/{index}.png", noise(seed=index))
        write_image(directory / f"stained/{index}.png", noise(seed=count + index) * np.uint8([0, 1, 1]))
