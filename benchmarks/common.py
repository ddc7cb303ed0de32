"""What the benchmarks share."""

import os
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

import gluon_models as gm
from gluon_models import zoo
from gluon_models.export.graph import to_onnx
from gluon_models.export.int8 import quantise
from gluon_models.utils.image import read_image, resize

DATA = Path(os.environ.get("GLUON_MODELS_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
BLOOD_CELLS = ["Platelets", "RBC", "WBC"]


def photo(size: tuple[int, int] = (640, 480)) -> np.ndarray:
    return resize(read_image(DATA / "bccd/JPEGImages/BloodImage_00001.jpg"), size)


def side_by_side(calls: Mapping[str, Callable[[], object]], seconds: float = 0.3, rounds: int = 3) -> dict[str, float]:
    """Return each call's median milliseconds. They take turns, so that a drifting machine treats all alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(0.1)  # Lets the last runtime's threads stop spinning.
            call()
            until = time.perf_counter() + seconds
            while (started := time.perf_counter()) < until:
                call()
                times[name].append(time.perf_counter() - started)
    return {name: 1000 * statistics.median(values) for name, values in times.items()}


def untrained(arch: str, size: int | str | None = None):
    return gm.get_model(arch, BLOOD_CELLS if zoo.entry(arch).task == "detection" else None, size)


def exported(net, int8: bool = True) -> bytes:
    model = to_onnx(net)
    return (quantise(model, [photo(net.spec.input_size)]) if int8 else model).SerializeToString()


def row(cells: Iterable[object]) -> None:
    """Print a line of a Markdown table."""
    texts = (
        f"{cell:.3g}"
        if isinstance(cell, float) and cell < 100
        else f"{cell:.0f}"
        if isinstance(cell, float)
        else str(cell)
        for cell in cells
    )
    print("|", " | ".join(texts), "|", flush=True)
