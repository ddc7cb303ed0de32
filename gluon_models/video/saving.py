"""Writing results: drawn pictures and drawn videos."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gluon_models.utils.errors import UserError
from gluon_models.utils.image import refuse_unless_drawing, size_of
from gluon_models.video.sources import Frame, Source

if TYPE_CHECKING:
    from gluon_models.video.codec import VideoWriter
    from gluon_models.video.recording import Recorder


def check_folder(folder: Path) -> None:
    """Refuse a folder that could not be made, or written in."""
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise UserError(f"{nearest}: not a folder that can be written in. Choose another.")


def check_drawings(folder: Path, sources: Sequence[Source]) -> None:
    """Refuse to draw `sources` into `folder` if that would replace an input, or a file that isn't a drawing."""
    check_folder(folder)
    files = [source for source in sources if source.kind != "camera"]  # A camera's segments get unused names.
    inputs = {Path(source.address).resolve() for source in files}
    for source in files:
        target = folder / source.name
        if target.resolve() in inputs:
            raise UserError(f"{target}: --save would draw over this input. Choose another folder.")
        if source.kind == "image":
            refuse_unless_drawing(target)
        else:
            from gluon_models.video.codec import refuse_unless_drawn

            refuse_unless_drawn(target)


class VideoOutput:
    """Writes frames as they come, one video for each file, and a series of segments for each camera."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writer: VideoWriter | Recorder | None = None

    def write(self, frame: Frame, drawn: np.ndarray) -> None:
        if frame.number == 0 or self._writer is None:
            from gluon_models.video.codec import VideoWriter
            from gluon_models.video.recording import Recorder

            self.close()
            path = self._folder / frame.source.name
            self._writer = Recorder(path) if frame.source.kind == "camera" else VideoWriter(path, size_of(drawn))
        self._writer.write(drawn, frame.seconds)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
