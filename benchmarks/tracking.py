"""IDF1 and speed of `gm.Tracker` beside the `trackers` library: tracking.py PEER_PYTHON [SEED]

PEER_PYTHON is that of an environment with `pip install "trackers==2.6.*"`, which needs NumPy 2.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from common import row
from scipy.optimize import linear_sum_assignment
from sequences import Sequence, pets, simulated

import gluon_models as gm
from gluon_models.utils.geometry import iou


def idf1(truth: np.ndarray, tracked: list) -> float:
    """`tracked` has rows of x0, y0, x1, y1, id for each frame. A box is right at an IoU of 0.5."""
    frames = [np.reshape(rows, (-1, 5)) for rows in tracked]
    ids = np.unique(np.concatenate(frames)[:, 4])
    together = np.zeros((truth.shape[1], len(ids)))
    for boxes, rows in zip(truth, frames, strict=True):
        together[:, np.searchsorted(ids, rows[:, 4])] += iou(boxes, rows[:, :4]) >= 0.5
    right = together[linear_sum_assignment(together, maximize=True)].sum()
    return 2 * right / ((~np.isnan(truth[..., 0])).sum() + sum(map(len, frames)))


def ours(sequence: Sequence) -> tuple[list, float]:
    tracker = gm.Tracker()
    inputs = [gm.Detections(rows[:, :4], rows[:, 4], np.zeros(len(rows)), ("object",)) for rows in sequence.found]
    started = time.process_time()
    outputs = [tracker.update(found, number / sequence.rate) for number, found in enumerate(inputs)]
    seconds = time.process_time() - started
    return [np.column_stack([out.boxes, out.ids]) for out in outputs], seconds


def peers(python: str, sequences: list[Sequence]) -> dict[str, list]:
    piped = json.dumps([(sequence.rate, [rows.tolist() for rows in sequence.found]) for sequence in sequences])
    command = [python, Path(__file__).with_name("trackers_peer.py")]
    return json.loads(subprocess.run(command, input=piped, stdout=subprocess.PIPE, text=True, check=True).stdout)


def compare(python: str, groups: dict[str, list[Sequence]]) -> None:
    sequences = [sequence for group in groups.values() for sequence in group]
    results = {"Ours": list(map(ours, sequences)), **peers(python, sequences)}
    row(["IDF1", *results, "Our µs a frame", "Times as fast as the fastest"])
    start = 0
    for name, group in groups.items():
        parts = [runs[start : start + len(group)] for runs in results.values()]
        start += len(group)
        scores = [np.mean([idf1(s.truth, out) for s, (out, _) in zip(group, part, strict=True)]) for part in parts]
        our_time, *their_times = (sum(seconds for _, seconds in part) for part in parts)
        frames = sum(len(sequence.found) for sequence in group)
        row([name, *(f"{score:.3f}" for score in scores), our_time / frames * 1e6, min(their_times) / our_time])


def measure_scaling() -> None:
    """Print the time of a frame with many objects, which move together at a tenth of their size a frame."""
    rng = np.random.default_rng(0)
    row(["Objects", "Our ms a frame"])
    for count in (100, 300, 1000, 3000):
        corners = 50.0 * np.stack(np.divmod(np.arange(count), int(count**0.5)), 1)
        boxes = np.hstack([corners, corners + 30, np.full((count, 1), 0.9)])
        frames = [
            boxes + np.array([3, 0, 3, 0, 0]) * n + rng.normal(0, [0.5] * 4 + [0], boxes.shape) for n in range(30)
        ]
        row([count, ours(Sequence(30, np.empty(0), frames))[1] / len(frames) * 1e3])


def groups(seed: int) -> dict[str, list[Sequence]]:
    scenes = simulated(seed)
    fast = {f"{name}, 30 frames/s": group for name, group in scenes.items()}
    slow = {f"{name}, 5 frames/s": [sequence.thinned(6) for sequence in group] for name, group in scenes.items()}
    return {"PETS' detections, 7 frames/s": [pets()], **fast, **slow}


if __name__ == "__main__":
    compare(sys.argv[1], groups(int(sys.argv[2]) if len(sys.argv) > 2 else 100))
    measure_scaling()
