"""Images in and out, as BGR uint8 arrays."""

import io
import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image

from gluon_models.utils.decoding import ImageFileLike, decode, pixels_of, register_heif_plugin
from gluon_models.utils.depth import ValueRange, to_bytes
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike, write_atomically

HEIF_SUFFIXES = (".heic", ".heif", ".hif")
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".ppm", ".pgm", *HEIF_SUFFIXES}
)
PAD_GREY = 114
DRAWING_MARK = "Drawn by gluon-models"

Size = tuple[int, int]  # width, height
ImageLike = np.ndarray | Image.Image | PathLike


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def size_of(image: np.ndarray) -> Size:
    return image.shape[1], image.shape[0]


def read_image(
    path: ImageFileLike, at_least: int | None = None, value_range: ValueRange | None = None, page: int | None = None
) -> np.ndarray:
    """Return the upright picture. With `at_least`, a JPEG may come reduced, down to that longer side.

    `value_range` is black and white in a picture of more than 8 bits. A file of several pages needs a `page`, from 0.
    """
    picture = decode(path, at_least, page or 0)
    if page is None and picture.pages > 1:
        raise UserError(f"{path}: has {picture.pages} pages. Pass each as a picture, or use `gluon-models predict`.")
    return as_bgr(picture.pixels, value_range)


def as_bgr(image: ImageLike, value_range: ValueRange | None = None) -> np.ndarray:
    """Return a path, a PIL image, an MXNet picture, or a grey, BGR or BGRA array, as a BGR uint8 array."""
    if isinstance(image, Image.Image):
        image = pixels_of(image)
    elif hasattr(image, "asnumpy"):  # MXNet's pictures are RGB. Naming their type would import it.
        pixels = image.asnumpy()
        image = np.ascontiguousarray(pixels[..., 2::-1]) if pixels.ndim == 3 else pixels
    elif isinstance(image, str) or hasattr(image, "__fspath__"):
        return read_image(image, value_range=value_range)  # type: ignore[arg-type]
    if not isinstance(image, np.ndarray):
        raise UserError(f"Expected a BGR array, a PIL image or a path, but got {type(image).__name__}.")
    channels = image.shape[2] if image.ndim == 3 else 1
    if image.ndim not in (2, 3) or channels not in (1, 3, 4) or not image.size:
        raise UserError(f"Expected an image of height x width x 3, but got an array of shape {image.shape}.")
    if image.dtype.kind not in "uif":
        raise UserError(f"Expected pixels that are numbers, but got {image.dtype}. Convert the array first.")
    image = to_bytes(image[..., :3] if channels == 4 else image, value_range)
    if channels == 1:
        return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    return np.ascontiguousarray(image) if channels == 4 else image


def write_image(path: Path, image: np.ndarray, drawing: bool = False) -> None:
    """Write a picture. A `drawing` gets a mark, and takes the place of no file but another drawing."""
    if not is_image(path):
        raise UserError(f"{path}: a picture's name must end in .jpg, .png or the like.")
    if path.suffix.lower() in HEIF_SUFFIXES:
        register_heif_plugin()
    kind = Image.registered_extensions()[path.suffix.lower()]
    options: dict[str, Any] = {"JPEG": {"quality": 92}, "PNG": {"compress_level": 1}}.get(kind, {})
    if drawing:
        refuse_unless_drawing(path)
        options["exif"] = Image.Exif()
        options["exif"][ExifTags.Base.Software] = DRAWING_MARK
    encoded = io.BytesIO()
    Image.fromarray(image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)).save(encoded, kind, **options)
    # These two have no metadata, and their readers stop at the last pixel.
    trailer = DRAWING_MARK.encode() if drawing and kind in ("BMP", "PPM") else b""
    write_atomically(path, encoded.getvalue() + trailer)


def is_drawing(path: Path) -> bool:
    """Return whether `write_image` wrote this file as a drawing."""
    return is_image(path) and path.is_file() and DRAWING_MARK.encode() in path.read_bytes()


def refuse_unless_drawing(path: Path) -> None:
    """Refuse to write over anything but an earlier drawing or an empty file."""
    if path.exists() and not (path.is_file() and path.stat().st_size == 0) and not is_drawing(path):
        raise UserError(f"{path}: exists, and gluon-models didn't draw it. Choose another name or folder.")


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    """Resize without aliasing. Exact halvings come first, as OpenCV's general area filter is slow."""
    while image.shape[1] >= 2 * size[0] or image.shape[0] >= 2 * size[1]:
        fx, fy = (0.5 if have >= 2 * want else 1 for have, want in zip(size_of(image), size, strict=True))
        image = cv2.resize(image, None, fx=fx, fy=fy, interpolation=cv2.INTER_AREA)
    return image if size_of(image) == size else cv2.resize(image, size)


def fitted_size(size: Size, frame: tuple[float, float]) -> Size:
    """Return the largest size of the same shape that fits in `frame`."""
    scale = min(frame[0] / size[0], frame[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def letterbox(image: np.ndarray, frame: Size, enlarge: bool = True) -> tuple[np.ndarray, Size]:
    """Fit `image` into the top left of a grey `frame`. Return that, and the size of the fitted part."""
    fitted = fitted_size(size_of(image), frame)
    width, height = fitted = fitted if enlarge else min(fitted, size_of(image))
    image = resize(image, fitted)
    if fitted != frame:
        bottom, right = frame[1] - height, frame[0] - width
        image = cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=(PAD_GREY,) * 3)
    return image, fitted


def rectify(image: np.ndarray, corners: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the quadrilateral `corners` of `image`, seen head on at `size` (width, height).

    `corners` is (4, 2), clockwise from the top left, in pixel edges: a whole image spans (0, 0) to (w, h).
    """
    top_left, top_right, _, bottom_left = corners.tolist()
    spans = math.dist(top_left, top_right), math.dist(top_left, bottom_left)
    # A warp skips pixels when it shrinks, so warp to a multiple of the size and average that down.
    width, height = (side * min(max(round(span / side), 1), 16) for side, span in zip(size, spans, strict=True))
    upright = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
    to_image = cv2.getPerspectiveTransform(upright - 0.5, corners.astype(np.float32) - 0.5)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    plate = cv2.warpPerspective(image, to_image, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(plate, size, interpolation=cv2.INTER_AREA)
