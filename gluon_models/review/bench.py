"""The pictures on which `eval` scores its models: the same for all, and where possible new to all."""

import logging
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any

from gluon_models import zoo
from gluon_models.catalogue.options import make_task
from gluon_models.data.dataset import Dataset
from gluon_models.data.provenance import Provenance
from gluon_models.inference.predictor import Predictor
from gluon_models.results import ANY_CLASS
from gluon_models.review import escapes, provenance
from gluon_models.review.operating_point import Outcomes
from gluon_models.review.trial import Trial, has_empty_pictures
from gluon_models.runs.record import RunRecord
from gluon_models.tasks.detection.detector import Detector
from gluon_models.tasks.detection.scoring import judge
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike

READING_OPTIONS = ("rename", "rescale_labels", "alphabet")
_NO_RECORD = (
    "This model has no record of which images it was trained on. If these were among them, the scores "
    "flatter it. Score images that it has not seen."
)
log = logging.getLogger(__name__)


class Bench:
    def __init__(
        self, models: Sequence[Predictor[Any]], data: PathLike, split: str | None, options: Mapping[str, Any]
    ) -> None:
        self._task = make_task(models[0].spec.task, options, READING_OPTIONS)
        self._as_read = self._task.read(data, models[0].spec)
        self._provenance = reduce(or_, map(self._find_provenance, models))
        self._dataset = provenance.with_held_out(self._as_read, _held_out(self._as_read, self._provenance))
        self._present = {sample.split for sample in self._dataset.samples}
        self.split = split or next((name for name in ("test", "val") if name in self._present), "all")
        if not self._dataset.split(self.split):
            raise UserError(f"{data}: has no {self.split} split. Pass --split all to score every image in it.")
        for problem in self._dataset.problems:
            log.warning("%s", problem)

    def score(self, model: Predictor[Any], max_escapes: float | None, prefix: str = "") -> tuple[Trial, dict[str, Any]]:
        """Return the model's trial and its scores. Its warnings are logged after `prefix`."""
        for dataset in (self._dataset, self._as_read):
            dataset.use_range(model.spec.value_range)
        claim: dict[str, Any] = {}
        if max_escapes is None:
            trial = self._trial(model, has_empty_pictures(_as_asked(model, self._dataset.samples)))
        else:
            trial, claim = self._trial_for_limit(model, max_escapes)

        seen = self._find_provenance(model)
        is_named = self.split in {sample.split for sample in self._as_read.samples} & {"val", "test"}
        doubt = _NO_RECORD if not (seen.is_complete or is_named) else None
        trained = seen.trained or None
        counts = {name: count for record in _records(model) if record for name, count in record.class_counts.items()}
        scores = trial.scores(trained, counts, [doubt], warn_of_escapes=not claim)
        for warning in self._task.mismatches(self._dataset, trial.samples, model.spec) + scores["warnings"]:
            log.warning("%s%s", prefix, warning)
        return trial, {"split": self.split, "images": len(trial.samples)} | scores | claim

    def _find_provenance(self, model: Predictor[Any], with_signatures: bool = False) -> Provenance:
        spec = model.spec if len(model.origins) <= 1 else None  # A pipeline's spec is that of one stage.
        origins = model.origins or (None,)
        return reduce(or_, (provenance.find_provenance(spec, o, self._as_read, with_signatures) for o in origins))

    def _trial(self, model: Predictor[Any], with_escapes: bool) -> Trial:
        samples = _as_asked(model, self._dataset.split(self.split))
        return Trial(self._task, model, samples, self._task.evaluate(model, samples), with_escapes)

    def _trial_for_limit(self, model: Predictor[Any], limit: float) -> tuple[Trial, dict[str, Any]]:
        validation = _as_asked(model, self._validation())
        scored = judge(model, validation)
        if not scored.true_classes:
            raise UserError(
                f"{self._dataset.root}: has no validation picture with an object to choose a threshold by, and "
                "neither test pictures nor trained ones may choose it. Put some others into a folder val/."
            )
        model = at_threshold(model, escapes.threshold_for(limit, scored))
        trial = self._trial(model, with_escapes=True)
        seen = self._provenance | self._find_provenance(model, with_signatures=True)
        evidence = escapes.collect_evidence(trial, seen | Provenance.from_samples([], validation))
        false_rejects = trial.figures["operating_point"]["false_rejects"]
        return trial, {"claim": escapes.claim(limit, Outcomes.of(model, validation, scored), evidence, false_rejects)}

    def _validation(self) -> list[Any]:
        """Without a validation split, all but the test split serves, unless a model may have been trained on it."""
        has_split = "val" in self._present or not self._provenance.is_complete
        samples = self._dataset.split("val" if has_split else "all")
        return [s for s in samples if s.split != "test" and s.digest not in self._provenance.trained]


def at_threshold(model: Predictor[Any], threshold: float | None) -> Predictor[Any]:
    """Return a model that has `threshold` as its own."""
    changed = copy(model)
    changed.spec = replace(model.spec, threshold=float(model.resolve_threshold(threshold)))
    return changed


def _records(model: Predictor[Any]) -> list[RunRecord | None]:
    return [RunRecord.find(path) for path in model.origins if not zoo.is_pretrained(path)]


def _held_out(dataset: Dataset[Any], seen: Provenance) -> set[str]:
    """Return the images to score in a set that was trained on: those held out or, failing that, those added since."""
    present = {sample.digest for sample in dataset.samples}
    if present.isdisjoint(seen.trained):
        return set()
    unseen = present - seen.trained
    return unseen & seen.held_out or unseen  # An added image may be a near copy of one that was trained on.


def _as_asked(model: Predictor[Any], samples: list[Any]) -> list[Any]:
    """Return `samples` without the labels of other classes, if the model was asked for only some."""
    if not isinstance(model, Detector) or model.classes == model.spec.classes:
        return samples
    kept = {*model.classes, ANY_CLASS}
    return [replace(s, objects=tuple(item for item in s.objects if item.name in kept)) for s in samples]
