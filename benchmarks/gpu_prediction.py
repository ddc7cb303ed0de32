"""Prediction on a GPU: agreement with the CPU's results, and the batched rate beside YOLO26n's.

    python benchmarks/gpu_prediction.py --data DATA --run runs/aquarium DATA/aquarium/test --peer-python PEER/bin/python

A rate is that of `predict` on a list of decoded images, with all preprocessing and postprocessing. A run and the peer
get the same images, resized to the run's input size. It needs no MXNet, and exits with status 1 if any part fails.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

import gluon_models as gm
from gluon_models.results import Detections, Text
from gluon_models.utils.geometry import iou
from gluon_models.utils.image import is_image, read_image, resize

# Each pipeline runs its stages, so these cover every bundled network that needs no download.
BUNDLED_IMAGE_DIRECTORIES = {
    "plate_reader": "plates/test_wild",
    "plate": "plate_scenes/test",
    "container": "containers/DataImage",
}
IMAGE_COUNT = 16
MIN_AGREEMENT = 0.9  # The CPU rounds activations to 8 bits and the GPU does not, so marginal results differ.
MATCH_IOU = 0.8
TARGET_RATIO = 2


def read_images(directory: Path) -> list[np.ndarray]:
    paths = sorted(filter(is_image, directory.rglob("*")))[:IMAGE_COUNT]
    if not paths:
        raise FileNotFoundError(f"{directory}: contains no image.")
    return [read_image(path) for path in paths]


def count_matches(actual: Any, expected: Any) -> tuple[int, int]:
    """Return how many objects or texts the two results share, and the larger of their counts."""
    if isinstance(expected, Text):
        return int(actual.text == expected.text), 1
    if isinstance(expected, Detections):
        is_match = (iou(actual.boxes, expected.boxes) > MATCH_IOU) & (actual.class_ids[:, None] == expected.class_ids)
        match_count = int(min(is_match.any(0).sum(), is_match.any(1).sum()))
    else:
        match_count = len({item.text for item in actual} & {item.text for item in expected})
    return match_count, max(len(actual), len(expected))


def measure_rate(predict: Callable[[list[np.ndarray]], object], images: Sequence[np.ndarray], seconds: float) -> float:
    """Return images a second, over the calls that start within `seconds` after two warm-up calls."""
    batch, image_count = list(images), 0
    for _ in range(2):
        predict(batch)
    start = time.perf_counter()
    while time.perf_counter() - start < seconds:
        predict(batch)
        image_count += len(batch)
    return image_count / (time.perf_counter() - start)


def benchmark_model(name: str, images: list[np.ndarray], list_length: int, arguments: argparse.Namespace) -> dict:
    model = gm.load(name, arguments.backend)
    expected = gm.load(name, arguments.cpu_backend).predict(images)
    # The first image alone, and then all in batches, as these run in different sessions.
    actual = [model.predict(images[0]), *model.predict(images)]
    match_count, total_count = np.sum(list(map(count_matches, actual, [expected[0], *expected])), 0).tolist()
    rate = measure_rate(model.predict, list(islice(cycle(images), list_length)), arguments.seconds)
    is_agreeing = total_count > 0 and match_count >= MIN_AGREEMENT * total_count
    print(f"{name} ({model.spec}): {match_count}/{total_count} equal to the CPU's, {rate:.0f} images/s", flush=True)
    return {"rate": rate, "passed": is_agreeing}


def start_peer(arguments: argparse.Namespace, input_paths: Sequence[Path]) -> subprocess.Popen:
    """Start the peer. It prints a line once it has warmed up, and measures when its standard input closes."""
    script = Path(__file__).with_name("yolo26_batch_peer.py")
    options = ["--device", arguments.peer_device, "--seconds", str(arguments.seconds)]
    command = [arguments.peer_python, script, *options, *input_paths]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def run_benchmarks(arguments: argparse.Namespace, stack: ExitStack) -> list[str]:
    """Return the names of the parts that failed."""
    failures, run_images, input_paths, rates = [], {}, [], {}

    def run_part(name: str, function: Callable[[], dict]) -> None:
        try:
            outcome = function()
        except Exception:
            traceback.print_exc()
            outcome = {"rate": np.nan, "passed": False}
        rates[name] = outcome["rate"]
        if not outcome["passed"]:
            failures.append(name)

    directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    for index, (run, image_directory) in enumerate(arguments.run):
        spec = gm.load(run, arguments.cpu_backend).spec
        run_images[run] = [resize(image, spec.input_size) for image in read_images(Path(image_directory))]
        input_paths.append(directory / f"{index}.npz")
        np.savez(input_paths[-1], images=run_images[run], class_count=len(spec.classes))
    peer = stack.enter_context(start_peer(arguments, input_paths)) if arguments.peer_python and input_paths else None
    if peer:
        peer.stdout.readline()  # Its warm-up must not overlap with a measurement.
    for run, images in run_images.items():
        run_part(run, lambda run=run, images=images: benchmark_model(run, images, arguments.list_length, arguments))
    if peer:
        lines = peer.communicate()[0].splitlines()
        failures += ["YOLO26n"] * bool(peer.returncode)
        for run, line in zip(run_images, lines, strict=False):
            peer_rates = json.loads(line)
            ratio = rates[run] / max(peer_rates.values())
            print(f"{run}: {ratio:.2f}x YOLO26n's best (target {TARGET_RATIO}x); images/s by batch size: {line}")
            failures += [f"{run} rate"] * (not ratio >= TARGET_RATIO)
    for name, subdirectory in BUNDLED_IMAGE_DIRECTORIES.items() if arguments.data else ():
        path = arguments.data / subdirectory
        run_part(name, lambda name=name, path=path: benchmark_model(name, read_images(path), 64, arguments))
    return failures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="the datasets' root; without it, the bundled models are skipped")
    parser.add_argument("--run", nargs=2, action="append", default=[], metavar=("DETECTOR", "IMAGE_DIRECTORY"))
    parser.add_argument("--peer-python")
    parser.add_argument("--peer-device", default="0")
    parser.add_argument("--backend", default="onnxruntime:cuda")
    parser.add_argument("--cpu-backend", default="onnxruntime")
    parser.add_argument("--seconds", type=float, default=1, help="the duration of each measurement")
    parser.add_argument("--list-length", type=int, default=1024, help="the images in each call of a run's predict")
    with ExitStack() as exit_stack:
        failed_parts = run_benchmarks(parser.parse_args(), exit_stack)
    sys.exit(f"Failed: {', '.join(failed_parts)}" if failed_parts else 0)
