"""Picking the frames of videos that are worth labelling: those least like each other."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from gluon_models.data.near_copies import SAME_PIXELS, THUMBNAIL_SIDE
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike, refuse_existing, staged_folder
from gluon_models.utils.image import write_image
from gluon_models.video.codec import Decoded, read_video
from gluon_models.video.saving import check_folder
from gluon_models.video.sources import Source, find_sources

MOST_FRAMES = 2000
MOST_CANDIDATES = 8192  # Of more frames than this, only every second, fourth, ... is looked at.
log = logging.getLogger(__name__)


class _Candidate(NamedTuple):
    video: Source
    number: int
    thumbnail: np.ndarray


def pick_frames(videos: Sequence[PathLike], out: PathLike, count: int = 100) -> int:
    """Save up to `count` varied frames in the new folder `out`, and return how many."""
    if not 1 <= count <= MOST_FRAMES:
        raise UserError(f"--count must be from 1 to {MOST_FRAMES}, but is {count}.")
    refuse_existing(Path(out))
    check_folder(Path(out))
    sources = _recordings(videos)
    with staged_folder(Path(out)) as folder:  # Locks `out` before the slow scan, so that a second job fails at once.
        candidates = _candidates(sources)
        thumbnails = np.array([candidate.thumbnail.ravel() for candidate in candidates])
        chosen = [candidates[index] for index in _most_varied(thumbnails, count)]
        if len(chosen) < count:
            log.warning("Only %d of the frames differ from each other. For more, add other videos.", len(chosen))
        for source in sources:
            _save(source, {frame.number for frame in chosen if frame.video == source}, folder)
    return len(chosen)


def _recordings(addresses: Sequence[PathLike]) -> list[Source]:
    """Return the video files. Pictures among them, such as a recorder's previews, are passed over."""
    sources = find_sources(list(map(str, addresses)))
    videos = [source for source in sources if source.kind == "video"]
    cameras = [source for source in sources if source.kind == "camera"]
    if cameras or not videos:
        raise UserError(f"{(cameras or sources)[0]}: not a video file. Pass recordings, or a folder of them.")
    return videos


def _candidates(videos: Sequence[Source]) -> list[_Candidate]:
    candidates, step = list[_Candidate](), 1
    frames = ((video, number, frame) for video in videos for number, frame in enumerate(_readable_frames(video)))
    for index, (video, number, frame) in enumerate(tqdm(frames, unit=" frames", disable=None, leave=False)):
        if index % step == 0:
            thumbnail = cv2.resize(frame.pixels(), (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)
            candidates.append(_Candidate(video, number, thumbnail))
        if len(candidates) > MOST_CANDIDATES:
            candidates, step = candidates[::2], 2 * step
    return candidates


def _readable_frames(video: Source) -> Iterator[Decoded]:
    """A recorder's last file is often cut short, and what it does hold is as good as any."""
    frame = None
    try:
        for frame in read_video(video.address):
            yield frame
    except UserError as error:
        if frame is None:
            raise
        log.warning("%s Its readable frames are used.", error)


def _most_varied(thumbnails: np.ndarray, count: int) -> list[int]:
    """Take, again and again, the frame that differs in the most places from its nearest match among those taken."""
    pixels = thumbnails.astype(np.int16)
    novelty, chosen = np.full(len(pixels), np.inf), list[int]()
    while len(chosen) < count and novelty.any():
        chosen.append(int(novelty.argmax()))
        # Counting places, and not adding up their differences, keeps noise from passing for change.
        changed = np.count_nonzero(abs(pixels - pixels[chosen[-1]]) > SAME_PIXELS, axis=1)
        novelty = np.minimum(novelty, changed)
    return chosen


def _save(video: Source, numbers: Collection[int], folder: Path) -> None:
    with closing(read_video(video.address)) as frames:
        for number, frame in zip(range(max(numbers, default=-1) + 1), frames, strict=False):
            if number in numbers:
                write_image(folder / video.name.with_name(f"{video.name.stem}_{number:06d}.jpg"), frame.pixels())
