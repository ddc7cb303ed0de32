"""Train the default detector on several datasets, and print one JSON row for each run.

    python benchmarks/detectors.py
    python benchmarks/detectors.py seeds cracks --data datasets --devices 0 --set default_steps=500
    taskset -c 0 python benchmarks/detectors.py --minutes 4

A dataset is a directory, or the name of one in the test data or in a --data directory. Each run is scored once on the
test split, if the dataset has one. `peers.py` times the models.
"""

import argparse
import json
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from common import DATA

import gluon_models as gm
from gluon_models.data.detection.reading import BoxSample, read_detection_set
from gluon_models.review.operating_point import Outcomes
from gluon_models.tasks.detection import Detector
from gluon_models.tasks.detection.scoring import judge

DEFAULT_DATASETS = ("aquarium", "pcb", "masks", "raccoon", "bccd")


def score_samples(model: Detector, samples: list[BoxSample]) -> dict[str, float]:
    """Return mAP50, mAP, and the mean absolute count error at the model's threshold as a fraction of the mean count."""
    evaluator = judge(model, samples)
    metrics = evaluator.summarise() | Outcomes.of(model, samples, evaluator).compute_count_errors()
    return {name: round(float(metrics[name]), 4) for name in ("mAP50", "mAP", "count_error")}


def measure_run(
    arch: str, data_directory: Path, run_directory: Path, options: dict[str, Any], compare_precisions: bool
) -> dict[str, Any]:
    start_time = time.perf_counter()
    run = gm.train(arch, data_directory, run_directory, **options)
    total_seconds = time.perf_counter() - start_time
    # The training processes share much of their memory, so this is an upper bound.
    kilobytes = sum(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    last_epoch = json.loads((run.path / "metrics.jsonl").read_text().splitlines()[-1])
    model, dataset = gm.load(run), read_detection_set(data_directory)
    dataset.use_range(model.spec.value_range)
    splits = {name: samples for name in ("val", "test") if (samples := dataset.split(name))}
    result = {
        "input_size": model.spec.input_size,
        "tile": model.spec.tile,
        "steps": last_epoch["step"],
        "seconds": last_epoch["seconds"],
        "total_seconds": round(total_seconds, 1),
        "peak_gb": round(kilobytes / 2**20, 1),
        "precision": run.precision,
        "threshold": model.spec.threshold,
        **{name: score_samples(model, samples) for name, samples in splits.items()},
    }
    if compare_precisions:
        precision = "fp32" if run.precision == "int8" else "int8"
        model = gm.load(gm.export_run(run, run.path.with_name(f"{run.path.name}_{precision}.onnx"), precision))
        result[precision] = {name: score_samples(model, samples) for name, samples in splits.items()}
    return result


def parse_option(text: str) -> tuple[str, Any]:
    name, value = text.split("=", 1)
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("datasets", nargs="*", default=DEFAULT_DATASETS)
    add("--data", type=Path, action="append", default=[DATA], help="another directory of datasets; repeatable")
    add("--arch", default="centernet")
    add("--minutes", type=float, help="by default, the length that the data decides")
    add("--devices", help="cpu, or GPUs as 0,1")
    add("--set", type=parse_option, action="append", default=[], metavar="NAME=VALUE", help="an option of `train`")
    add("--compare-precisions", action="store_true", help="also score the precision that the run did not export")
    add("--runs", type=Path, default=Path("runs"))
    arguments = parser.parse_args()
    options = {name: value for name in ("minutes", "devices") if (value := getattr(arguments, name))}
    options |= dict(arguments.set)

    directories = {}
    for name in arguments.datasets:
        matches = [root / name for root in (*arguments.data, Path()) if (root / name).is_dir()]
        if not matches:
            parser.error(f"The dataset '{name}' is in none of: {', '.join(map(str, arguments.data))}.")
        directories[name] = matches[0]
    for name, directory in directories.items():
        run_directory = arguments.runs / f"{arguments.arch}_{name.strip('/').replace('/', '_')}"
        # A new process for each run, so that its peak memory is its own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            future = pool.submit(
                measure_run, arguments.arch, directory, run_directory, options, arguments.compare_precisions
            )
        print(json.dumps({"dataset": name, "arch": arguments.arch, "options": options} | future.result()), flush=True)


if __name__ == "__main__":
    main()
