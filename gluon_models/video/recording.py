"""Saving a camera's frames as segments that survive a restart, a kill and a full disk."""

import itertools
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import ClassVar

import numpy as np

from gluon_models.utils.errors import UserError
from gluon_models.utils.image import Size, size_of
from gluon_models.video.codec import VideoWriter

SEGMENT_SECONDS = 600
FRAGMENT_SECONDS = 1


class Recorder:
    """Writes `camera_20270102-124835.mp4` and so on for a `base_path` of `camera.mp4`, and never replaces a file."""

    def __init__(self, base_path: Path) -> None:
        self._base_path = base_path
        self._writer: _FragmentedWriter | None = None
        self._start_seconds, self._size = 0.0, (0, 0)

    def write(self, image: np.ndarray, seconds: float) -> None:
        if self._writer is None or seconds - self._start_seconds >= SEGMENT_SECONDS or size_of(image) != self._size:
            self.close()
            self._start_seconds, self._size = seconds, size_of(image)
            self._writer = _FragmentedWriter(self._create_segment_file(), self._size)
        self._writer.write(image, seconds - self._start_seconds)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _create_segment_file(self) -> Path:
        """Create an empty file exclusively, since another process may be recording to the same directory."""
        stem = f"{self._base_path.stem}_{datetime.now():%Y%m%d-%H%M%S}"
        path, suffix_numbers = self._base_path.with_stem(stem), itertools.count(2)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            while True:
                with suppress(FileExistsError):
                    path.touch(exist_ok=False)
                    return path
                path = path.with_stem(f"{stem}_{next(suffix_numbers)}")
        except OSError as error:
            raise UserError(f"{path}: can't be written ({error.strerror}).") from error


class _FragmentedWriter(VideoWriter):
    """Writes fragmented MP4 directly to `path`, which is playable up to its last complete fragment at all times."""

    _container_options: ClassVar[dict[str, str]] = {
        "movflags": "empty_moov+default_base_moof",
        "frag_duration": str(FRAGMENT_SECONDS * 1_000_000),
        "flush_packets": "1",
    }
    _encoder_options = VideoWriter._encoder_options | {"tune": "zerolatency"}  # The encoder buffers no frames.

    def __init__(self, path: Path, size: Size) -> None:
        self._header_size = self._complete_size = 0  # In bytes.
        super().__init__(path, size)

    def write(self, image: np.ndarray, seconds: float) -> None:
        super().write(image, seconds)
        with suppress(FileNotFoundError):  # A cleanup job may have moved or deleted the open segment.
            self._complete_size = self._path.stat().st_size
        self._header_size = self._header_size or self._complete_size

    def _get_working_path(self) -> Path:
        return self._path

    def _commit(self) -> None:
        """The file already has its final name."""

    def _roll_back(self) -> None:
        if self._complete_size > self._header_size:
            with suppress(OSError):
                os.truncate(self._path, self._complete_size)
        else:
            super()._roll_back()
