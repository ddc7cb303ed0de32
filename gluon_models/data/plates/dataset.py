"""Plates as a Gluon data set."""

import numpy as np

from gluon_models.data.datasets import LabelledImages, Transform
from gluon_models.data.plates.grammar import PLATE_ALPHABET, grammar_for
from gluon_models.data.text.reading import TextSample, read_text_set
from gluon_models.data.text.transforms import crop_of
from gluon_models.utils.files import PathLike

CROP_SIZE = 168, 48  # Of a plate that is cut from its photo.


class PlateRecognition(LabelledImages[TextSample]):
    """A text recognition dataset of license plates, or of other single lines of text.

    An item is the crop, as an (H, W, 3) RGB NDArray, and its text.

    Args:
        root: The dataset directory.
        split: `train`, `val`, `test` or `all`.
        transform: A function that is applied to each item as `transform(image, label)`.
        alphabet: The symbols that a label may contain. By default, those of Chinese license plates.

    Raises:
        UserError: If `root` contains no readable labels, or if `split` is unknown or empty.
    """

    def __init__(
        self, root: PathLike, split: str = "train", transform: Transform | None = None, alphabet: str = PLATE_ALPHABET
    ) -> None:
        super().__init__(read_text_set(root, grammar_for(alphabet)), split, transform)
        self.classes = tuple(alphabet)

    def _pixels(self, sample: TextSample) -> np.ndarray:
        return crop_of(sample, CROP_SIZE)

    def _label(self, sample: TextSample) -> str:
        return sample.text
