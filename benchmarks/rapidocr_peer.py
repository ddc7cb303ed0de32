"""Prints RapidOCR's mean milliseconds a photo, for `peers.py`."""

import os
import sys
import time

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2
from rapidocr import RapidOCR

engine, images = RapidOCR(), [cv2.imread(path) for path in sys.argv[1:]]
engine(images[0])
started = time.perf_counter()
for image in images:
    engine(image)
print(1000 * (time.perf_counter() - started) / len(images))
