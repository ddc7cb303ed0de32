"""Times YOLO26n's batched `predict` for `gpu_prediction.py`. Ultralytics is AGPL, so this runs in its own process.

Each input is an .npz file of `images` (N, H, W, 3) and a `class_count`. After warming up it prints "ready", waits for
standard input to close, and prints one JSON line for each input: images a second by batch size.
The weights are random and find no object, which spares the peer most of its postprocessing.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from functools import partial
from itertools import cycle, islice
from pathlib import Path

directory = tempfile.TemporaryDirectory()
os.environ |= {"YOLO_OFFLINE": "1", "YOLO_VERBOSE": "false", "YOLO_CONFIG_DIR": directory.name}

import numpy as np
import yaml
from ultralytics import YOLO
from ultralytics.nn.tasks import yaml_model_load

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("inputs", nargs="+", type=np.load)
parser.add_argument("--device", default="0")
parser.add_argument("--seconds", type=float, default=1)
parser.add_argument("--batch-sizes", nargs="+", type=int, default=[32, 128])
arguments = parser.parse_args()
output, sys.stdout = sys.stdout, sys.stderr

calls_by_input = []
for arrays in arguments.inputs:
    config_path, images = Path(directory.name, "yolo26n.yaml"), list(arrays["images"])
    config_path.write_text(yaml.safe_dump(yaml_model_load("yolo26n.yaml") | {"nc": int(arrays["class_count"])}))
    options = {"imgsz": images[0].shape[:2], "device": arguments.device, "quantize": 16, "verbose": False}
    model = YOLO(config_path)
    calls = {
        size: partial(model.predict, list(islice(cycle(images), size)), **options) for size in arguments.batch_sizes
    }
    for call in calls.values():
        call()
    calls_by_input.append(calls)
print("ready", file=output, flush=True)
sys.stdin.read()

for calls in calls_by_input:
    rates = {}
    for batch_size, call in calls.items():
        call()
        start, image_count = time.perf_counter(), 0
        while time.perf_counter() - start < arguments.seconds:
            image_count += len(call())
        rates[batch_size] = round(image_count / (time.perf_counter() - start), 1)
    print(json.dumps(rates), file=output, flush=True)
