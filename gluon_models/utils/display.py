"""Showing a result on its source image, in an image viewer or a notebook."""

import io
import os
import weakref
from collections import deque
from typing import Any

import numpy as np
from PIL import Image, ImageShow

from gluon_models.utils.depth import ValueRange
from gluon_models.utils.errors import UserError
from gluon_models.utils.image import ImageLike, as_bgr

# Keeps the pixels of the latest prediction alive, for `predict(cv2.imread(path)).show()`.
_latest_image: deque[Any] = deque(maxlen=1)


class SourceImage:
    """A result's input: its path, or a weak reference to its pixels, so that stored results retain no images."""

    def __init__(self, image: ImageLike | None, value_range: ValueRange | None = None) -> None:
        self._value_range = value_range
        self._path = os.path.abspath(image) if isinstance(image, str | os.PathLike) else None
        self._reference: weakref.ref[Any] | None = None
        if image is not None and self._path is None:
            pixels = image if isinstance(image, np.ndarray | Image.Image) else as_bgr(image, value_range)
            self._reference = weakref.ref(pixels)
            _latest_image.append(pixels)

    def __reduce__(self) -> tuple[Any, ...]:
        return SourceImage, (self._path, self._value_range)  # A weak reference can't be pickled.

    def read(self) -> np.ndarray:
        image = self._reference() if self._reference else self._path
        if image is None:
            raise UserError("This result holds no reference to its image. Pass the image, as in show(image).")
        return as_bgr(image, self._value_range)


class Displayable:
    """The base of result types. It adds `show`, and display in a notebook, to a class that has `draw`."""

    _source = SourceImage(None)

    def draw(self, image: ImageLike) -> np.ndarray:
        """Return a BGR copy of `image` with the result drawn on it."""
        raise NotImplementedError

    def set_source(self, source: SourceImage) -> None:
        vars(self)["_source"] = source  # Most results are frozen dataclasses.

    def show(self, image: ImageLike | None = None) -> None:
        """Display the result on its image: inline in a notebook, and otherwise in the system's image viewer.

        Args:
            image: The image to draw on. By default the one that was passed to `predict`: a path is read again, and
                an array is available while the caller holds it, or until the next prediction.

        Raises:
            UserError: The image is no longer available, or the system has no image viewer.
        """
        if not ImageShow.show(self._render(image)):
            raise UserError("No image viewer is available. Use cv2.imwrite(path, result.draw(image)) instead.")

    def _render(self, image: ImageLike | None = None) -> Image.Image:
        return Image.fromarray(self.draw(self._source.read() if image is None else image)[..., ::-1])

    def _repr_jpeg_(self) -> bytes | None:
        """IPython's display hook. With None, it shows the `repr`."""
        try:
            self._render().save(buffer := io.BytesIO(), "JPEG", quality=90)
        except UserError:
            return None
        return buffer.getvalue()
