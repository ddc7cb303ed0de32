"""Times YOLO26n for `peers.py`. Ultralytics is AGPL, so this runs in an environment of its own.

    PEER_PYTHON benchmarks/yolo26_peer.py IMAGE FOLDER

It prints the median milliseconds of `predict()`, and leaves FOLDER/yolo26n_int8.xml for OpenVINO.
The weights are random, which changes no timing: the model has no NMS.
"""

import os
import statistics
import sys
import time
from pathlib import Path

os.environ |= {"YOLO_OFFLINE": "1", "YOLO_VERBOSE": "false", "YOLO_CONFIG_DIR": sys.argv[2]}
sys.modules["openvino_telemetry"] = None  # Without it, OpenVINO and NNCF send nothing.

import cv2
import nncf
import openvino
import torch
from ultralytics import YOLO

image, folder = cv2.imread(sys.argv[1]), Path(sys.argv[2]).resolve()
os.chdir(folder)
model = YOLO("yolo26n.yaml")
model.predict(image, device="cpu")
torch.set_num_threads(len(os.sched_getaffinity(0)))  # Left alone, it keeps one core idle.
times = []
for _ in range(40):
    started = time.perf_counter()
    model.predict(image, device="cpu")
    times.append(time.perf_counter() - started)

if not (folder / "yolo26n_int8.xml").exists():
    graph = openvino.Core().read_model(model.export(format="onnx", imgsz=image.shape[:2], simplify=False))
    samples = nncf.Dataset([cv2.dnn.blobFromImage(image, 1 / 255, swapRB=True)])
    quantised = nncf.quantize(graph, samples, preset=nncf.QuantizationPreset.MIXED, subset_size=1)
    openvino.save_model(quantised, folder / "yolo26n_int8.xml")
print(statistics.median(times) * 1000)
