"""Reading and writing videos with PyAV, which keeps FFmpeg from printing anything, a camera's URL included."""

import itertools
import os
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import av
import cv2
import numpy as np

from gluon_models.utils.errors import UserError
from gluon_models.utils.image import DRAWING_MARK, size_of
from gluon_models.video.addresses import is_url, without_secrets
from gluon_models.video.conversion import convert_frame
from gluon_models.video.segmented import SEGMENTED_FORMATS, Pacer, PacketHistory
from gluon_models.video.stated_size import missing_bytes
from gluon_models.video.timestamps import DEFAULT_FRAME_RATE, FrameClock

SILENT_SECONDS = 10.0
PICTURELESS_SECONDS = 30.0  # Some cameras send a key frame only every 20 seconds.
TICKS = 90_000  # In a second of a written video.
LONGEST_FRAME = 3600 * TICKS  # A camera may be offline for longer than MP4 lets one frame last.
_FILE_OPTIONS = {"merge_pmt_versions": "1"}  # Follows the video of an MPEG-TS stream to a new PID.
_STREAM_OPTIONS = _FILE_OPTIONS | {
    "rtsp_flags": "prefer_tcp",
    "fpsprobesize": "0",  # Measuring a stream's rate would delay its first frames.
    # Overrides the variable http_proxy, whose proxy would receive the URL with its password. FFmpeg ignores a proxy
    # that is not an http:// URL. An empty value would not be passed on to the requests for HLS segments.
    "http_proxy": "none",
}


class Unreachable(UserError):
    """A camera that can't be opened or has stopped, through no mistake that is known to be the user's."""


class NoSignal(Unreachable):
    """A camera's URL returned a single still image, as relays do while they have no video."""


class Decoded(NamedTuple):
    pixels: Callable[[], np.ndarray]  # Upright BGR. A frame that is dropped is never converted.
    seconds: float  # Since the first frame.
    live: bool  # From a camera, and not from a recording.


def read_video(
    address: str, history: PacketHistory | None = None, allow_still: bool = False
) -> Generator[Decoded, None, None]:
    """Yield the frames of a file or a stream. A live stream never ends but with `Unreachable`.

    Args:
        address: A path or a URL.
        history: The packets of earlier connections to `address`. Live HLS repeats some, whose frames are skipped.
        allow_still: Whether a URL may return a single image. If not, that raises `NoSignal`.
    """
    live = is_url(address)
    shown = without_secrets(address) if live else address
    frames = damaged = 0
    try:
        with _open(address) as container:
            live = live and not _is_recording(container)
            if not container.streams.video:
                raise (Unreachable if live else UserError)(f"{shown}: holds no video.")
            decoded_frames = _decode(container, live, history or PacketHistory())
            if is_url(address) and (not live or container.format.name.endswith(("_pipe", "image2"))):
                first_frames = list(itertools.islice(decoded_frames, 2))
                if len(first_frames) == 1 and not allow_still:
                    raise NoSignal(f"{shown}: sends a single still image instead of a video stream.")
                live = live and len(first_frames) != 1
                decoded_frames = itertools.chain(first_frames, decoded_frames)
            for decoded in decoded_frames:
                if decoded is None:
                    damaged += 1
                    continue
                frames += 1
                yield decoded._replace(live=live)
            missing = missing_bytes(address, container.format.name)
    except av.FFmpegError as error:  # Its own message holds the address.
        raise (_camera_error if live else _file_error)(shown, frames, error) from None
    if live:
        raise Unreachable(f"{shown}: the camera stopped after {frames} frames.")
    if missing or not frames:
        lacking = f", {missing:,} bytes too soon" if missing else ""
        raise UserError(f"{shown}: ends after {frames} frames{lacking}; it may be cut short. Copy it again.")
    if damaged:
        raise UserError(f"{shown}: {damaged} damaged frames were left out. Copy it again.")


def _file_error(shown: str, frames: int, error: av.FFmpegError) -> UserError:
    what = f"stopped after {frames} frames" if frames else "can't be opened as a video"
    return UserError(f"{shown}: {what} ({error.strerror}). It may be damaged.")


def _camera_error(shown: str, frames: int, error: av.FFmpegError) -> UserError:
    cause = "it sends nothing" if isinstance(error, av.ExitError) else error.strerror
    if frames:
        return Unreachable(f"{shown}: the camera stopped after {frames} frames ({cause}).")
    advice = "Check the address, and percent-encode any / ? # or % in its password"
    message = f"{shown}: can't be opened as a camera ({cause}). {advice}."
    # Waiting mends none of these, and trying a wrong password again and again gets the account locked.
    is_mistake = isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError | av.ProtocolNotFoundError)
    return UserError(message) if is_mistake else Unreachable(message)


def _open(address: str) -> Any:
    if is_url(address):
        return av.open(address, container_options=_STREAM_OPTIONS, timeout=SILENT_SECONDS, metadata_errors="replace")
    # FFmpeg would take the start of `cam1:30.mp4` for a protocol.
    return av.open(os.path.abspath(address), container_options=_FILE_OPTIONS, metadata_errors="replace")


def _is_recording(container: Any) -> bool:
    """Return whether a URL leads to something with an end, such as a file on a web server."""
    has_size = (container.size or 0) > 0 and container.format.name not in SEGMENTED_FORMATS  # Not a playlist's size.
    return (container.duration or 0) > 0 or has_size


def _decode(container: Any, live: bool, history: PacketHistory) -> Iterator[Decoded | None]:
    """Yield the frames, and None for each damaged one. End if a camera sends only sound, or nothing that decodes."""
    stream = container.streams.best("video")
    clock, decoder = FrameClock(stream), stream.codec_context
    pacer = Pacer() if live and container.format.name in SEGMENTED_FORMATS else None
    # For a bare run of pictures, such as MJPEG, FFmpeg makes times up from a rate of 25.
    by_arrival = live and container.format.flags & av.format.Flags.no_timestamps.value
    # A container's ratio overrides the codec's, which may change within the stream.
    container_ratio = stream.sample_aspect_ratio if stream.sample_aspect_ratio != decoder.sample_aspect_ratio else None
    last_packet = last_frame = time.monotonic()
    for packet in container.demux():
        is_flush = not packet.size and packet.pts is None and packet.dts is None
        if packet.stream is stream and (packet.size or is_flush):
            clock.observe_packet(packet)
            is_repeat = pacer is not None and not history.add(packet)
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                frames = []
                yield None
            for frame in frames:
                if not is_repeat:
                    seconds = clock.advance(frame, time.perf_counter() if by_arrival else None)
                    if pacer:
                        pacer.wait_for_frame(seconds)
                    aspect_ratio = container_ratio or decoder.sample_aspect_ratio
                    yield Decoded(partial(convert_frame, frame, aspect_ratio), seconds, live)
                last_frame = time.monotonic()
            if is_flush:  # PyAV would go on to flush streams that appeared after opening, and raise IndexError.
                return
        # At a time-out FFmpeg first hands over the packet that it held, and would then wait as long again.
        now = time.monotonic()
        if live and (now - last_packet >= SILENT_SECONDS or now - last_frame >= PICTURELESS_SECONDS):
            return
        last_packet = now


def read_device(number: int) -> Generator[Decoded, None, None]:
    """Yield the frames of a camera on this machine."""
    capture, started = cv2.VideoCapture(number), None
    try:
        for count in itertools.count():
            ok, pixels = capture.read()
            if not ok:
                cause = f"the camera stopped after {count} frames" if count else "can't be opened as a camera"
                raise Unreachable(f"{number}: {cause}.")
            now = time.perf_counter()
            started = started or now
            yield Decoded(pixels.view, now - started, live=True)
    finally:
        capture.release()


def refuse_unless_drawn(path: Path) -> None:
    """Refuse to write over anything but a video that `VideoWriter` wrote."""
    if not path.exists():
        return
    with suppress(av.FFmpegError), _open(str(path)) as container:
        if container.metadata.get("comment") == DRAWING_MARK:
            return
    raise UserError(f"{path}: exists, and gluon-models didn't draw it. Choose another name or folder.")


class VideoWriter:
    """Writes H.264 that browsers play, with each frame at its own time. The file takes its name once it is whole."""

    _container_options: ClassVar[dict[str, str]] = {"movflags": "faststart"}
    _encoder_options: ClassVar[dict[str, str]] = {"preset": "ultrafast"}

    def __init__(self, path: Path, size: tuple[int, int]) -> None:
        self._path = path.absolute()
        self._container: Any = None
        self._last_tick, self._skipped_ticks = -1, 0
        with self._whole_or_nothing():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._container = av.open(
                str(self._get_working_path()), "w", "mp4", container_options=self._container_options
            )
            self._container.metadata["comment"] = DRAWING_MARK
            self._stream = self._container.add_stream("libx264", DEFAULT_FRAME_RATE, options=self._encoder_options)
            self._stream.width, self._stream.height = (side + side % 2 for side in size)
            self._stream.codec_context.time_base = Fraction(1, TICKS)

    def write(self, image: np.ndarray, seconds: float) -> None:
        width, height = size_of(image)
        if width % 2 or height % 2:  # Players need even sides.
            image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        frame = av.VideoFrame.from_ndarray(image, format="bgr24")
        tick = max(round(seconds * TICKS) - self._skipped_ticks, self._last_tick + 1)
        excess = max(tick - self._last_tick - LONGEST_FRAME, 0)
        self._skipped_ticks += excess
        frame.pts = self._last_tick = tick - excess
        frame.time_base = Fraction(1, TICKS)
        with self._whole_or_nothing():
            self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        if self._container is None:
            return
        with self._whole_or_nothing():
            self._container.mux(self._stream.encode())
            self._container.close()
            self._container = None
            self._commit()

    def _get_working_path(self) -> Path:
        return self._path.with_name(f".{self._path.name}.partial")

    def _commit(self) -> None:
        self._get_working_path().replace(self._path)

    def _roll_back(self) -> None:
        self._get_working_path().unlink(missing_ok=True)

    @contextmanager
    def _whole_or_nothing(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            if self._container is not None:
                with suppress(av.FFmpegError):
                    self._container.close()
            self._container = None
            self._roll_back()
            raise UserError(f"{self._path}: can't be written ({error.strerror}).") from error
