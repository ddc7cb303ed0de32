"""Finding the labels that are likely wrong."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gluon_models import zoo
from gluon_models.catalogue.options import make_task
from gluon_models.data.dataset import Dataset
from gluon_models.inference.predictor import Predictor
from gluon_models.loading import resolve_model
from gluon_models.review import provenance
from gluon_models.review.audit.detectors import audit_boxes
from gluon_models.review.audit.readers import audit_texts
from gluon_models.review.audit.sheet import make_page, refuse_unless_page
from gluon_models.review.audit.suspects import Suspect
from gluon_models.review.bench import READING_OPTIONS
from gluon_models.runs.record import RunRecord
from gluon_models.tasks.detection.detector import Detector
from gluon_models.tasks.text.reader import Reader
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike, write_atomically

LEAST_SCORE = 0.2  # Of a suspect that is worth listing.
log = logging.getLogger(__name__)


def audit(
    model: PathLike | Predictor[Any], data: PathLike, page: PathLike | None = None, **options: Any
) -> list[Suspect]:
    """Find probable label errors in all splits of a dataset. No label is modified.

    Args:
        model: A detector or a text recognizer, from `load`, or a name or path that `load` accepts.
        data: The dataset directory.
        page: The path at which to write an HTML report, with a crop of each label issue.
        **options: The dataset options `rename` and `rescale_labels`, as in `train`.

    Returns:
        The label issues by descending `score`, each with `image`, `kind`, `box`, `label`, `suggested` and
        `suggested_box`.

    Raises:
        UserError: If `model` is neither a detector nor a text recognizer, if the dataset cannot be read, or if `page`
            would overwrite a file that is not an audit report.

    Examples:
        ```python
        for issue in gm.audit(gm.load("runs/pills"), "pills")[:10]:
            print(issue.image, issue.kind, issue.box)
        ```
    """
    model = resolve_model(model)
    if not isinstance(model, Detector | Reader):
        raise UserError(
            f"Only a detector or a reader can audit labels, and this model is for {model.spec.task}. "
            "Of a pipeline, pass one stage, such as plate_reader."
        )
    if page is not None:
        refuse_unless_page(Path(page))
    dataset = make_task(model.spec.task, options, READING_OPTIONS).read(data, model.spec)
    dataset.use_range(model.spec.value_range)
    for problem in dataset.problems:
        log.warning("%s", problem)
    log.info("Auditing the labels of %d images.", len(dataset.samples))
    if isinstance(model, Detector):
        found = audit_boxes(model, dataset.samples, *_training_of(model, dataset))
    else:
        found = audit_texts(model, dataset.samples)
    suspects = sorted((suspect for suspect in found if suspect.score >= LEAST_SCORE), key=lambda s: -s.score)
    if page is not None:
        write_atomically(Path(page), make_page(suspects, dataset))
    return suspects


def _training_of(model: Detector, dataset: Dataset[Any]) -> tuple[set[Any], Mapping[str, Any]]:
    """Return the samples that the model may remember, and its run's `augment`. With no record, that is all of them."""
    if any(map(zoo.is_pretrained, model.origins)):
        return set(), {}
    record = RunRecord.find(model.origins[0]) if model.origins else None
    seen = provenance.seen_by(record, dataset)
    digests = provenance.trained_on([seen])
    trained = {sample for sample in dataset.samples if seen is None or sample.digest in digests}
    return trained, record.options.get("augment", {}) if record else {}
