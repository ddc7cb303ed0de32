"""One video, camera or folder of pictures as the frames to watch."""

import math
import threading
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from gluon_models.utils.errors import UserError
from gluon_models.video.cameras import Notice
from gluon_models.video.sources import Frame, Source

THUMBNAIL, SAMPLES = (160, 90), 4  # Each of its pixels is the mean of 4 x 4 of the frame's, which evens out noise.
# The motion threshold, in 8-bit levels of any color channel, is NOISE_FACTOR times the mean absolute difference between
# two thumbnails, within these bounds. The peak of Gaussian noise over a thumbnail is about 5.5 times that mean.
MIN_MOTION_THRESHOLD, MAX_MOTION_THRESHOLD, NOISE_FACTOR = 5, 12, 8
LONGEST_REST = 0.19  # Seconds. However still the scene, five frames a second are looked at.


def play(
    sources: Sequence[Source], fps: float | None, stop: threading.Event | None, patient: bool
) -> Iterator[Frame | Notice]:
    """Return the frames with their own times, or else at `fps`."""
    if fps is not None and not 0 < fps < math.inf:
        raise UserError(f"The frame rate must be above 0, but is {fps}.")
    are_stills = all(source.kind == "image" for source in sources)
    if not (fps if are_stills else len(sources) == 1):
        raise UserError("Give one video or camera to watch, or a folder of pictures with --fps.")
    if are_stills:
        feed: Iterator[Frame | Notice] = (Frame(source, number=number) for number, source in enumerate(sources))
    else:
        feed = sources[0].feed(stop, patient)
    return (item._replace(seconds=item.number / fps) if fps and isinstance(item, Frame) else item for item in feed)


def without_repeats(feed: Iterable[Frame | Notice]) -> Iterator[Frame | Notice]:
    """Pass over frames that look like the last one that was given. An empty lane then costs little but its decoding."""
    last, given = np.empty(0), -math.inf
    for item in feed:
        if isinstance(item, Frame) and item.pixels is not None:
            thumbnail = _thumbnail(item.pixels)
            if item.seconds - given < LONGEST_REST and not _has_motion(thumbnail, last):
                continue
            last, given = thumbnail, item.seconds
        yield item


def _has_motion(thumbnail: np.ndarray, reference: np.ndarray) -> bool:
    noise_level = cv2.norm(thumbnail, reference, cv2.NORM_L1) / thumbnail.size
    threshold = min(max(NOISE_FACTOR * noise_level, MIN_MOTION_THRESHOLD), MAX_MOTION_THRESHOLD)
    return cv2.norm(thumbnail, reference, cv2.NORM_INF) >= threshold


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    width, height = THUMBNAIL
    samples = cv2.resize(pixels, (width * SAMPLES, height * SAMPLES), interpolation=cv2.INTER_NEAREST)
    return cv2.resize(samples, THUMBNAIL, interpolation=cv2.INTER_AREA)
