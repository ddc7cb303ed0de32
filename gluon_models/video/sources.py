"""Frames from images, folders, videos and cameras, and running a model over them on all cores."""

import glob
import itertools
import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from gluon_models.utils.decoding import count_pages
from gluon_models.utils.depth import ValueRange
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import natural_key, walk
from gluon_models.utils.image import is_image, read_image
from gluon_models.video.addresses import has_secrets, is_url, without_secrets
from gluon_models.video.cameras import Camera, Notice

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg", ".ts", ".flv", ".wmv", ".asf", ".ogv", ".3gp"}
    | {".mts", ".m2ts", ".dav", ".vob", ".mxf", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"}
)
# Tried like any picture, so that those that can't be read count as failures.
_RARER_PICTURES = frozenset({".gif", ".jpe", ".pbm", ".pnm", ".heic", ".heif", ".jxl", ".jp2", ".dng", ".cr2", ".nef"})
_LABELS_AND_NOTES = frozenset({".xml", ".txt", ".json", ".csv", ".yaml", ".yml", ".names", ".md", ".ini", ".db"})
T = TypeVar("T")
U = TypeVar("U")
log = logging.getLogger(__name__)


class Frame(NamedTuple):
    source: "Source"
    pixels: np.ndarray | None = None  # None for a still, which is decoded when asked for.
    number: int = 0
    seconds: float = 0.0
    taken: datetime | None = None  # When a camera's frame arrived.

    def image(self, value_range: ValueRange | None = None) -> np.ndarray:
        if self.pixels is not None:
            return self.pixels
        return read_image(self.source.address, value_range=value_range, page=self.source.page)


class Source(NamedTuple):
    address: str
    name: Path  # What to save it as once drawn on, below an output folder.
    kind: str  # "image", "video" or "camera"
    page: int | None = None  # From 0, in a file of several.

    def __str__(self) -> str:
        return without_secrets(self.address) if self.kind == "camera" else self.address

    def frames(self) -> Iterator[Frame]:
        """Yield the frames. A camera must answer at first, and from then on is reconnected whenever it is lost."""
        is_image_url = is_image(Path(self.address.partition("?")[0]))
        return (item for item in self.feed(patient=False, allow_still=is_image_url) if isinstance(item, Frame))

    def feed(
        self, stop: threading.Event | None = None, patient: bool = True, allow_still: bool = False
    ) -> Iterator[Frame | Notice]:
        """Yield the frames, and a notice for each loss and return of a camera, until `stop` is set."""
        if self.kind == "image":
            yield Frame(self)
        elif self.kind == "video":
            yield from self._file_frames(stop)
        else:
            numbers = itertools.count()
            for item in Camera(self.address, patient, allow_still).follow(stop):
                if isinstance(item, Notice):
                    yield item
                else:
                    taken = item.taken if item.decoded.live else None
                    yield Frame(self, item.decoded.pixels(), next(numbers), item.seconds, taken)

    def _file_frames(self, stop: threading.Event | None) -> Iterator[Frame]:
        from gluon_models.video.codec import read_video  # Pictures needn't wait for PyAV to load.

        for number, decoded in enumerate(read_video(self.address)):
            if stop and stop.is_set():
                return
            yield Frame(self, decoded.pixels(), number, decoded.seconds)


def find_sources(addresses: Sequence[str]) -> list[Source]:
    """Expand wildcards, folders and pages, and give each source a name of its own. A number or a URL is a camera."""
    sources: dict[str, Source] = {}
    for source in itertools.chain.from_iterable(map(_expand, _expand_wildcards(addresses))):
        names = itertools.chain([source.name], (Path(str(copy), source.name) for copy in itertools.count(2)))
        name = next(name for name in names if str(name).casefold() not in sources)  # Some disks ignore case.
        sources[str(name).casefold()] = source._replace(name=name)
    return list(sources.values())


def _expand_wildcards(addresses: Iterable[str]) -> Iterator[str]:
    """Expand `*`, `?` and `**`, which the Windows shell passes through. Brackets are literal, as they are there."""
    for address in addresses:
        matches = []
        if ("*" in address or "?" in address) and not (is_url(address) or os.path.exists(address)):
            matches = glob.glob(address.replace("[", "[[]"), recursive=True)
        if "**" in address:  # A matching directory's files match too, and would be read twice.
            matches = list(filter(os.path.isfile, matches))
        yield from sorted(matches, key=natural_key) or [address]


def _expand(address: str) -> list[Source]:
    path = Path(address)
    if is_url(address) or (address.isdecimal() and not path.exists()):
        return [Source(address, Path("camera.mp4"), "camera")]
    if path.is_dir():
        return [source for file in _media_in(path) for source in _in_file(str(file), file.relative_to(path))]
    if not path.exists():
        raise UserError(f"{without_secrets(address) if has_secrets(address) else address}: no such file or folder.")
    return _in_file(address, Path(path.name))


def _media_in(folder: Path) -> list[Path]:
    media = []
    for file in walk(folder):
        suffix = file.suffix.lower()
        if is_image(file) or suffix in VIDEO_SUFFIXES or suffix in _RARER_PICTURES:
            media.append(file)
        elif suffix not in _LABELS_AND_NOTES:
            log.warning("%s: left out, as its name is not a picture's or a video's.", file)
    if not media:
        raise UserError(f"{folder}: holds no image and no video.")
    return media


def _in_file(address: str, name: Path) -> list[Source]:
    if name.suffix.lower() in VIDEO_SUFFIXES:
        return [Source(address, name if name.suffix == ".mp4" else Path(f"{name}.mp4"), "video")]
    pages = 1
    if name.suffix.lower() not in (".jpg", ".jpeg"):
        with suppress(UserError):  # It is reported in its turn.
            pages = count_pages(address)
    name = name if is_image(name) else Path(f"{name}.jpg")
    if pages == 1:
        return [Source(address, name, "image")]
    return [Source(address, name.with_stem(f"{name.stem}_page{page + 1}"), "image", page) for page in range(pages)]


def map_ahead(function: Callable[[T], U], items: Iterable[T], workers: int) -> Iterator[U]:
    """Like `map`, in order, with a few items in flight on `workers` threads."""
    if workers == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[U]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            while pending and (len(pending) > 2 * workers or pending[0].done()):
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
