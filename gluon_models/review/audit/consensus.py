"""What a detector's views of a picture agree on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gluon_models.core.matching import HIT_IOU, IGNORED, match, must_be_found
from gluon_models.data.detection.reading import BoxSample, boxes_of, class_ids_of
from gluon_models.results import Detections
from gluon_models.review.audit.views import View
from gluon_models.tasks.detection.suppression import suppress
from gluon_models.utils.geometry import iou

REMEMBERED = 0.02  # The weight left to a view that was trained on. It decides only where no other can.
CHOOSINESS = 6  # A view that agrees with the labels 0.9 times as well as another counts about half as much.
BORROWED_LABELS = 3  # Each class is judged as if it also had this many average labels, which steadies rare ones.


class Sightings(NamedTuple):
    """What each view of one picture gave."""

    sample: BoxSample
    window: np.ndarray  # The part that the model looks at.
    found: dict[View, Detections]
    remembered: list[bool]  # For each view, whether the model was trained on it.


class Trust(NamedTuple):
    """How to count each view's scores for each class, as (views, classes)."""

    weight: np.ndarray
    gain: np.ndarray  # The factor with which a view's scores best foretell the labels.


def measure_trust(pictures: Sequence[Sightings], classes: Sequence[str]) -> Trust:
    """Hold each view against the labels, most of which are right.

    Faces can't be found upside down, and a mirror turns a left arrow into a right one. Such views lose their say.
    """
    ids = {name: index for index, name in enumerate(classes)}
    sums = np.zeros((3, len(pictures[0].found), len(classes)))
    labels, hit_scores, squared_scores = sums
    for sample, window, sightings, _ in pictures:
        wanted = [item for item in sample.objects if must_be_found(item) and item.name in ids]
        for row, (view, found) in enumerate(sightings.items()):
            found = found[view.shows(found.boxes, window)]
            matches = match(found, sample.objects)
            np.add.at(labels[row], class_ids_of(wanted, ids), view.shows(boxes_of(wanted), window))
            np.add.at(hit_scores[row], found.class_ids, found.scores * (matches >= 0))
            np.add.at(squared_scores[row], found.class_ids, found.scores**2 * (matches != IGNORED))
    sums += BORROWED_LABELS * sums.sum(2, keepdims=True) / labels.sum(1, keepdims=True).clip(1) + 1e-6
    agreement = hit_scores / np.sqrt(squared_scores * labels)  # The cosine between scores and labels.
    return Trust((agreement / agreement.max(0)) ** CHOOSINESS, hit_scores / squared_scores)


def consensus(picture: Sightings, trust: Trust) -> Detections:
    """Return each object with its mean box and score over the views that show it. It may have several classes."""
    objects = suppress(Detections.joined(list(picture.found.values())), HIT_IOU)
    says, votes, boxes = np.zeros(len(objects)), np.zeros(len(objects)), np.zeros((len(objects), 4))
    weights = trust.weight * np.where(picture.remembered, REMEMBERED, 1)[:, None]
    for (view, found), weight, gain in zip(picture.found.items(), weights, trust.gain, strict=True):
        say = weight[objects.class_ids] * view.shows(objects.boxes, picture.window)
        says += say
        if len(found):
            is_same = (iou(objects.boxes, found.boxes) >= HIT_IOU) & (objects.class_ids[:, None] == found.class_ids)
            scores = is_same * found.scores
            vote = say * gain[objects.class_ids] * scores.max(1)
            votes += vote
            boxes += vote[:, None] * found.boxes[scores.argmax(1)]
    seen = votes > 0
    mean_boxes = (boxes[seen] / votes[seen, None]).clip(0, picture.sample.size * 2).astype(np.float32)
    mean_scores = (votes[seen] / says[seen]).astype(np.float32)
    agreed = Detections(mean_boxes, mean_scores, objects.class_ids[seen], objects.classes)
    return suppress(agreed[np.argsort(-mean_scores, kind="stable")], HIT_IOU)
