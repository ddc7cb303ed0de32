"""Texts in LabelMe JSON: a shape around each line of text, with the text as its description."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from gluon_models.data.dataset import ImageFacts
from gluon_models.data.detection.fitting import fit_to_image
from gluon_models.data.formats import labelme
from gluon_models.data.formats.annotation import MALFORMED, Annotation, cause_of, frame_size
from gluon_models.data.formats.source import read_json
from gluon_models.utils.errors import UserError
from gluon_models.utils.geometry import box_corners

_TEXT_KEYS = ("description", "text", "transcription")


class TextRegion(NamedTuple):
    text: str
    corners: np.ndarray  # (4, 2), clockwise from the top left.


def parse_text_shapes(path: Path) -> Annotation:
    """Return the shapes that have a text, with that text as their name."""
    try:
        content = read_json(path, labelme.MAX_MB, "LabelMe")
        annotation = Annotation(path, size=frame_size(content.get("imageWidth"), content.get("imageHeight")))
        for shape in content["shapes"]:
            with annotation.reading(f"the shape '{shape.get('label')}'"):
                text = next((text for key in _TEXT_KEYS if (text := str(shape.get(key) or "").strip())), None)
                if text is None:
                    raise UserError("it has no text. Type the text into its description.")
                annotation.objects.append(labelme.parse_shape(shape | {"label": text}))
    except MALFORMED as error:
        raise UserError(cause_of(error)) from error
    return annotation


def fit_regions(annotation: Annotation, image: Path, facts: ImageFacts) -> list[TextRegion]:
    """Return the regions of `annotation` in the upright image's pixels."""
    return [
        TextRegion(item.name, np.array(item.corners or box_corners(np.array(item.box)), np.float32))
        for item in fit_to_image(annotation, image, facts, rescale=False)
    ]
