"""A detector that says what a test tells it to, with the labelled set that goes with it."""

import numpy as np
from helpers import detections, labelled

from gluon_models.data.provenance import Provenance
from gluon_models.runs.spec import ModelSpec
from gluon_models.tasks.detection.detector import Detector
from gluon_models.utils.image import read_image

BOX, ELSEWHERE = (10, 10, 30, 40), (40, 5, 60, 25)


class Scripted(Detector):
    def __init__(self, classes=("a", "b"), kept=None, **spec):
        untrained = Provenance().store_in(ModelSpec("centernet", "detection", tuple(classes), (64, 64), **spec))
        backend = type("Backend", (), {"spec": untrained})
        super().__init__(backend, kept)
        self.script = {}

    def says(self, image, rows):
        self.script[read_image(image).tobytes()] = rows

    def find(self, image, threshold, zoom=1):
        found = detections(self.script[image.tobytes()], self.spec.classes)
        return found[found.scores >= threshold]


def add_picture(model, image, objects, rows):
    """Write a picture with `objects` as (name, *box), in which `model` finds `rows` of (label, score, *box)."""
    labelled(image, objects=objects)
    model.says(image, rows)
    return image


def add_parts(model, folder, bad, good=()):
    """Write a picture with a flaw for each score in `bad`, and one without for each in `good`."""
    for index, score in enumerate(np.concatenate([bad, good])):
        add_picture(model, folder / f"{index}.png", [("a", *BOX)] * (index < len(bad)), [("a", score, *BOX)])
