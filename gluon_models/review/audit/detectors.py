"""Auditing boxes: look at each picture in several views, merge those, and hold the result against the labels."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from gluon_models.data.detection.poses import Pose, poses_of
from gluon_models.data.detection.reading import BoxSample, class_names
from gluon_models.data.detection.transforms import Augmentation
from gluon_models.review.audit.boxes import box_suspects
from gluon_models.review.audit.consensus import Sightings, consensus, measure_trust
from gluon_models.review.audit.suspects import Suspect
from gluon_models.review.audit.views import VIEWS
from gluon_models.tasks.detection.detector import Detector
from gluon_models.utils.errors import UserError

log = logging.getLogger(__name__)


def audit_boxes(
    model: Detector, samples: Sequence[BoxSample], trained: Collection[BoxSample], augment: Mapping[str, Any]
) -> Iterator[Suspect]:
    """`trained` are the samples that the model may remember, and `augment` is that option of its run."""
    is_audited = _audited_classes(model, samples)
    poses = poses_of(model.spec.settings)
    is_mirrored = len(model.spec.classes) == 1 or Pose(mirror=True) in poses
    training = Augmentation(mirror=is_mirrored, flip=Pose(angle=180) in poses).changed(augment)
    views = VIEWS if trained else VIEWS[:2]
    is_learnt = [view.is_among(training) for view in views]
    if trained and all(is_learnt):
        log.warning("This run was trained on every view, so it may remember wrong labels. Train one without `rotate`.")

    pictures = []
    for sample in tqdm(samples, unit=" images", disable=None, leave=False):
        image, window = sample.read(), np.array(model.spec.window(sample.size))
        found = {view: view.detect(model, image) for view in views}
        found = {view: objects[is_audited[objects.class_ids]] for view, objects in found.items()}
        pictures.append(Sightings(sample, window, found, [sample in trained and learnt for learnt in is_learnt]))
    trust = measure_trust(pictures, model.spec.classes)
    return box_suspects({picture.sample: consensus(picture, trust) for picture in pictures}, model.spec)


def _audited_classes(model: Detector, samples: Sequence[BoxSample]) -> np.ndarray:
    """Return which of the model's classes the set labels. No other can be missing from it."""
    labelled = set(class_names(samples))
    if labelled.isdisjoint(model.spec.classes):
        raise UserError(
            f"{samples[0].image.parent}: no label has one of the model's classes ({', '.join(model.spec.classes)}). "
            "Audit with a run that was trained on this set, or match the names with --rename."
        )
    if unknown := sorted(labelled - set(model.spec.classes)):
        log.warning("The model doesn't know %s. If it was trained with --rename, pass that.", ", ".join(unknown))
    return np.isin(model.spec.classes, list(labelled))
