"""Every check that needs a GPU, in one command. A failing part does not stop the later ones.

    python benchmarks/gpu.py --peer-python PEER/bin/python    # pip install ultralytics
    python benchmarks/gpu.py tests training --peer-python PEER/bin/python

The pretraining rate needs --coco-train, the directory that train_scripts/pretraining/pretrain_centernet.py reads.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import DATA, row

from gluon_models.utils.cores import usable_cores

ROOT = Path(__file__).parents[1]
TRAINING_SIDE, TRAINING_BATCH_SIZE, TRAINING_SECONDS = 320, 64, 12


def run_python(*words: object, **environment: str) -> None:
    subprocess.run([sys.executable, *map(str, words)], cwd=ROOT, env=os.environ | environment, check=True)


def run_doctor(arguments: argparse.Namespace) -> None:
    run_python("-m", "gluon_models", "doctor")


def run_tests(arguments: argparse.Namespace) -> None:
    """Run every architecture's parity and learning tests on the GPU."""
    tests = "tests/engine/test_torch_executor.py", "tests/nets/test_registry.py::test_learns_saves_and_exports"
    run_python("-m", "pytest", "-q", *tests, GLUON_MODELS_TEST_DEVICES=arguments.device)


def compare_training(arguments: argparse.Namespace) -> None:
    """Print steady-state images/s. Both sides train every layer, on mosaics of images that are cached in memory."""
    import gluon_models as gm

    worker_count = usable_cores() - 1
    with tempfile.TemporaryDirectory() as directory:
        dataset, run_directory = Path(directory, "dataset"), Path(directory, "run")
        run_python("-m", "gluon_models", "convert", DATA / "aquarium/train", "--out", dataset, "--to", "yolo")
        options = {"size": (TRAINING_SIDE,) * 2, "window": 0, "augment": {"mosaic": 1}, "optimizer": "muon"}
        options |= {"batch_size": TRAINING_BATCH_SIZE, "workers": worker_count, "minutes": TRAINING_SECONDS / 60}
        gm.train(
            "centernet", dataset, run_directory, devices=arguments.device, pretrained=False, precision="fp32", **options
        )
        epochs = [json.loads(line) for line in (run_directory / "metrics.jsonl").read_text().splitlines()]
        peer_options = f"--size {TRAINING_SIDE} --batch-size {TRAINING_BATCH_SIZE} --workers {worker_count} --cache"
        command = [arguments.peer_python, ROOT / "benchmarks/yolo26_training_peer.py", dataset, *peer_options.split()]
        output = subprocess.check_output([*command, "--device", arguments.device], text=True)
    first, last = epochs[len(epochs) // 4], epochs[3 * len(epochs) // 4]
    rate = (last["step"] - first["step"]) * TRAINING_BATCH_SIZE / (last["seconds"] - first["seconds"])
    peer_rate = json.loads(output.splitlines()[-1])["images_per_second"]
    row(["centernet, images/s", rate, "YOLO26n", peer_rate, "ratio", rate / peer_rate])


def time_aquarium(arguments: argparse.Namespace) -> None:
    run_python("benchmarks/detectors.py", "aquarium", "--devices", arguments.device, "--runs", arguments.runs)


def compare_prediction(arguments: argparse.Namespace) -> None:
    """Compare the bundled models, and the run of `time_aquarium`, with the CPU's results and with YOLO26n's rate."""
    run = "--run", arguments.runs / "centernet_aquarium", DATA / "aquarium/test"
    run_python("benchmarks/gpu_prediction.py", "--data", DATA, *run, "--peer-python", arguments.peer_python)


def time_pretraining(arguments: argparse.Namespace) -> None:
    if arguments.coco_train is None:
        print("The pretraining rate is not measured without --coco-train.")
        return
    with tempfile.TemporaryDirectory() as directory:
        options = "--side", 256, "--minutes", 0.5, "--device", f"cuda:{arguments.device}", "--out", directory
        run_python("train_scripts/pretraining/pretrain_centernet.py", arguments.coco_train, DATA / "objects", *options)


PARTS = {
    "doctor": run_doctor,
    "tests": run_tests,
    "training": compare_training,
    "aquarium": time_aquarium,
    "prediction": compare_prediction,
    "pretraining": time_pretraining,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of: {', '.join(PARTS)}")
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--device", default="0")
    parser.add_argument("--coco-train", type=os.path.abspath)
    parser.add_argument("--runs", type=lambda text: Path(text).resolve(), default="runs")
    arguments = parser.parse_args()
    failed_parts = []
    for name in arguments.parts:
        try:
            PARTS[name](arguments)
        except subprocess.CalledProcessError:
            failed_parts.append(name)
    sys.exit(f"Failed: {', '.join(failed_parts)}" if failed_parts else 0)
