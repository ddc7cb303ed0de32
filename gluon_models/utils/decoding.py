"""Decoding image files, upright and at their own depth."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, TiffImagePlugin

from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike

MAX_PIXELS = 160_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "GIF", "AVIF")

# MAX_PIXELS is the limit here, and lies above the size at which Pillow starts to warn.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class InMemory(NamedTuple):
    """A picture's file that is on no disk, such as an upload."""

    name: str
    content: bytes

    def __str__(self) -> str:
        return self.name


ImageFileLike = PathLike | InMemory


class Picture(NamedTuple):
    pixels: np.ndarray  # Grey or BGR, of any depth.
    size: tuple[int, int]  # Upright, and in full even where `pixels` came reduced.
    orientation: int  # EXIF's, from 1 to 8.
    pages: int


class _StrictPillow:
    """Holds Pillow's LOAD_TRUNCATED_IMAGES off while any thread decodes. Importing GluonCV turns it on."""

    def __init__(self) -> None:
        self._lock, self._readers, self._was_on = threading.Lock(), 0, False

    def __enter__(self) -> None:
        with self._lock:
            self._readers += 1
            self._was_on |= bool(ImageFile.LOAD_TRUNCATED_IMAGES)
            ImageFile.LOAD_TRUNCATED_IMAGES = False

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._readers -= 1
            if self._was_on and not self._readers:
                ImageFile.LOAD_TRUNCATED_IMAGES, self._was_on = True, False


_strict_pillow = _StrictPillow()


@contextmanager
def _decoding(source: object) -> Iterator[None]:
    """Turn each way in which decoding fails into an error that names `source`."""
    try:
        with _strict_pillow:
            yield
    except Image.DecompressionBombError as error:
        raise UserError(f"{source}: more than the limit of {MAX_PIXELS // 10**6} megapixels.") from error
    except Image.UnidentifiedImageError as error:
        raise UserError(f"{source}: not an image (JPEG, PNG, BMP, TIFF, WebP, AVIF and HEIC are read).") from error
    except (OSError, SyntaxError, ValueError, EOFError, TypeError, RuntimeError, cv2.error) as error:
        cause = getattr(error, "strerror", None) or f"damaged image: {error}"
        raise UserError(f"{source}: can't be read ({cause}).") from error


def _stream(path: ImageFileLike) -> BinaryIO:
    return io.BytesIO(path.content) if isinstance(path, InMemory) else open(path, "rb")


def _content(path: ImageFileLike) -> np.ndarray:
    with _stream(path) as file:
        return np.frombuffer(file.read(), np.uint8)


def _open(path: ImageFileLike) -> Image.Image | None:
    """Return the file in Pillow, or None for a TIFF that it has no mode for, such as one of float colours."""
    try:
        return Image.open(_stream(path) if isinstance(path, InMemory) else path, formats=_FORMATS)
    except Image.UnidentifiedImageError:
        with _stream(path) as file:
            header = file.read(8)
        if header[:4] in TiffImagePlugin.PREFIXES:
            return None
        if header[4:] != b"ftyp":
            raise
    register_heif_plugin()
    return Image.open(_stream(path) if isinstance(path, InMemory) else path, formats=["HEIF"])


@cache
def register_heif_plugin() -> None:
    """Let Pillow read and write HEIF. Called on first use, to keep libheif out of the start-up time."""
    import pillow_heif

    pillow_heif.register_heif_opener()


def _count_tiff_pixels(path: ImageFileLike) -> int:
    """Return the pixel count of all pages of a TIFF, from its image file directories."""
    with _stream(path) as file:
        header = file.read(16)
        is_big_tiff = 43 in header[2:4]
        directory = TiffImagePlugin.ImageFileDirectory_v2(header if is_big_tiff else header[:8])
        pixel_counts: dict[int, int] = {}
        while (offset := directory.next) and offset not in pixel_counts:
            file.seek(offset)
            directory.load(file)
            width, height = (directory.get(tag, 0) for tag in (ExifTags.Base.ImageWidth, ExifTags.Base.ImageLength))
            pixel_counts[offset] = int(width) * int(height)
    return sum(pixel_counts.values())


def count_pixels(path: ImageFileLike) -> int:
    """Return how many pixels `decode` would allocate for the first page, from the file's header alone."""
    with _decoding(path):
        if (image := _open(path)) is None:
            return _count_tiff_pixels(path)
        with image:
            image.seek(_pages(image)[0])
            return image.width * image.height


def _pages(image: Image.Image) -> list[int]:
    """Return the frames that are pictures of their own, and no previews of another."""
    if image.format == "MPO":
        return [0]
    if image.format == "HEIF":  # It opens at its primary image.
        return [image.tell()]
    frames = list(range(getattr(image, "n_frames", 1)))
    if not isinstance(image, TiffImagePlugin.TiffImageFile) or len(frames) == 1:
        return frames

    def is_preview(frame: int) -> bool:
        image.seek(frame)
        return bool(image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 1)

    return [frame for frame in frames if not is_preview(frame)] or [0]


def count_pages(path: PathLike) -> int:
    """Return how many pictures the file holds: a TIFF's pages, or an animation's frames."""
    with _decoding(path):
        if (image := _open(path)) is None:
            return len(_decode_tiff_pages(path))
        with image:
            return len(_pages(image))


def decode(path: ImageFileLike, at_least: int | None = None, page: int = 0) -> Picture:
    """Decode one page. With `at_least`, a JPEG may come reduced, down to that longer side."""
    with _decoding(path):
        if (image := _open(path)) is None:
            pictures = _decode_tiff_pages(path)
            return Picture(pictures[page], pictures[page].shape[1::-1], 1, len(pictures))  # type: ignore[arg-type]
        with image:
            pages = _pages(image)
            image.seek(pages[page])
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            deep_colour = _has_deep_colour(image)
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
            # Pillow reports a TIFF's size already turned, and any other format's as stored.
            turned = orientation in (5, 6, 7, 8) and image.format != "TIFF"
            size = (image.height, image.width) if turned else image.size
            pixels = None
            if deep_colour:
                (pixels,) = _opencv_pages(path, pages[page])
            elif at_least:
                scale = at_least / max(image.size)
                image.draft(None, (max(1, round(image.width * scale)), max(1, round(image.height * scale))))
            elif (image.format, image.mode, orientation) == ("JPEG", "RGB", 1):
                # OpenCV gives the same pixels sooner, and lets other threads run. Where it fails, Pillow tells why.
                pixels = cv2.imdecode(_content(path), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
            if pixels is None:
                ImageOps.exif_transpose(image, in_place=True)
                pixels = _to_array(image)
    return Picture(pixels, size, orientation if orientation in range(1, 9) else 1, len(pages))


def pixels_of(image: Image.Image) -> np.ndarray:
    """Return a PIL image upright, as grey or BGR of its own depth."""
    path = getattr(image, "filename", "")
    if path and _has_deep_colour(image):
        return decode(path, page=image.tell()).pixels
    with _decoding(path or "The image"):
        return _to_array(ImageOps.exif_transpose(image))


def _has_deep_colour(image: Image.Image) -> bool:
    """Return whether this is a file, not yet loaded, of whose 16-bit colours Pillow would keep the upper byte."""
    tiles = getattr(image, "tile", None)
    return bool(tiles) and image.mode in ("RGB", "RGBA") and image.format != "BMP" and ";16" in str(tiles[0].args)  # type: ignore[index]


def _decode_tiff_pages(path: ImageFileLike) -> tuple[np.ndarray, ...]:
    """Decode all pages of a TIFF that Pillow has no mode for."""
    if _count_tiff_pixels(path) > MAX_PIXELS:
        raise Image.DecompressionBombError
    return _opencv_pages(path)


def _opencv_pages(path: ImageFileLike, only: int | None = None) -> tuple[np.ndarray, ...]:
    content, flags = _content(path), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    ok, pages = cv2.imdecodemulti(content, flags, **{} if only is None else {"range": (only, only + 1)})  # type: ignore[call-overload]
    if not ok:
        raise ValueError("truncated, or of an unknown kind")
    return tuple(pages)


def _to_array(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):  # More than 8 bits a pixel, which `convert` would clip.
        return np.asarray(image)
    if image.mode in ("1", "L"):  # An intermediate RGB image would double the peak memory.
        return cv2.cvtColor(np.asarray(image.convert("L")), cv2.COLOR_GRAY2BGR)
    return cv2.cvtColor(np.asarray(image if image.mode == "RGB" else image.convert("RGB")), cv2.COLOR_RGB2BGR)
