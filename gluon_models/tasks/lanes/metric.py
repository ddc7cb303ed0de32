"""The TuSimple benchmark's metric."""

from collections.abc import Sequence
from typing import Any

import numpy as np

TOLERANCE, MATCH, ABSENT = 20, 0.85, -100


def score_frame(
    predicted: Sequence[Sequence[float]], truth: Sequence[Sequence[float]], rows: Sequence[float]
) -> tuple[float, float, float]:
    """Return accuracy, FP and FN. A lane is its x at each of `rows`, negative where it has none."""
    if not len(truth) and not len(predicted):  # The benchmark has no such frame, and its code would give it 0.
        return 1.0, 0.0, 0.0
    if len(predicted) > len(truth) + 2:
        return 0.0, 0.0, 1.0
    guesses, ys = np.array(predicted, float).reshape(-1, len(rows)), np.array(rows, float)
    guesses[guesses < 0] = ABSENT
    accuracies = []
    for lane in np.array(truth, float).reshape(-1, len(rows)):
        present = lane >= 0
        slope = np.polyfit(ys[present], lane[present], 1)[0] if present.sum() > 1 else 0
        right = abs(guesses - np.where(present, lane, ABSENT)) < TOLERANCE * np.hypot(1, slope)
        accuracies.append(float(right.mean(1).max(initial=0)))
    matched = sum(accuracy >= MATCH for accuracy in accuracies)
    misses = len(truth) - matched
    if len(truth) > 4:
        accuracies.remove(min(accuracies))
        misses = max(misses - 1, 0)
    counted = max(min(4, len(truth)), 1)
    return sum(accuracies) / counted, (len(predicted) - matched) / max(len(predicted), 1), misses / counted


class LaneEvaluator:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.frames: list[tuple[float, float, float]] = []

    def add(
        self, predicted: Sequence[Sequence[float]], truth: Sequence[Sequence[float]], rows: Sequence[float]
    ) -> None:
        self.frames.append(score_frame(predicted, truth, rows))

    def faults(self, threshold: float) -> list[float]:
        return [1 - accuracy + fp + fn for accuracy, fp, fn in self.frames]

    def summarise(self) -> dict[str, Any]:
        return dict(zip(("accuracy", "FP", "FN"), np.mean(self.frames, 0).tolist(), strict=True))
