"""The part of the detection task that scores a model."""

from collections.abc import Sequence
from dataclasses import replace

from gluon_models.core.metrics import DetectionEvaluator
from gluon_models.data.detection.reading import BoxSample
from gluon_models.inference.predictor import Predictor
from gluon_models.results import Detections
from gluon_models.runs.spec import ModelSpec
from gluon_models.tasks.base import Task

SCORING_THRESHOLD = 0.01
MAX_FAINT_DETECTIONS = 1000  # For each image, unless it has more than a third as many objects.


def judge(
    model: Predictor[Detections], samples: Sequence[BoxSample], threshold: float = SCORING_THRESHOLD
) -> DetectionEvaluator:
    evaluator = DetectionEvaluator()
    for sample in samples:
        detections = model.predict(sample.read(), threshold)
        # An early checkpoint gives tens of thousands of faint boxes. Those that `predict` returns are always scored.
        confident_count = int((detections.scores >= model.spec.threshold).sum())
        evaluator.add(detections[: max(MAX_FAINT_DETECTIONS, 3 * len(sample.objects), confident_count)], sample.objects)
    return evaluator


class DetectionScoring(Task[BoxSample]):
    headline = ("mAP", "mAP50")

    def evaluate(self, model: Predictor[Detections], samples: Sequence[BoxSample]) -> DetectionEvaluator:
        return judge(model, samples)

    def tune(self, spec: ModelSpec, evaluator: DetectionEvaluator) -> ModelSpec:
        return replace(spec, threshold=evaluator.best_threshold() or spec.threshold)
