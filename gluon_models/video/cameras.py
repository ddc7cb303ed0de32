"""Keeping up with a camera: a thread reads it and reconnects, and whoever takes its frames gets only fresh ones."""

import atexit
import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from gluon_models.utils.errors import UserError
from gluon_models.video.addresses import without_secrets
from gluon_models.video.retrying import pauses
from gluon_models.video.segmented import PacketHistory

if TYPE_CHECKING:
    from gluon_models.video.codec import Decoded

STALE_SECONDS = 0.2  # Networks deliver frames in bunches, so one isn't stale just because another has followed it.
MOST_WAITING = 16
NO_SIGNAL_TIMEOUT_SECONDS = 10.0  # How long a camera that must answer at first may send a still image instead.
log = logging.getLogger(__name__)


class Notice(NamedTuple):
    """The loss or the return of a camera."""

    event: str  # "offline" or "online"
    taken: datetime
    cause: str = ""


class Arrival(NamedTuple):
    decoded: "Decoded"
    seconds: float  # Since the camera's first frame, outages included.
    taken: datetime
    stale_at: float  # By the monotonic clock.


class Camera:
    def __init__(self, address: str, patient: bool, allow_still: bool = False) -> None:
        """A `patient` one waits for a camera that is down from the start, too. `allow_still` is `read_video`'s."""
        self._address, self._patient, self._allow_still = address, patient, allow_still
        self._history = PacketHistory()
        self._start_time = time.monotonic()
        self._waiting: deque[Arrival | Notice | Exception | None] = deque()  # None is the end of a recording.
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._reader = threading.Thread(target=self._read, name="camera", daemon=True)
        self._offline = self._was_live = False
        self._first_arrival: float | None = None
        self._seconds = 0.0

    def follow(self, stop: threading.Event | None = None) -> Iterator[Arrival | Notice]:
        """Yield fresh frames and every notice, in order, until `stop` is set."""
        atexit.register(self._wait_for_reader)
        self._reader.start()
        try:
            while not (stop and stop.is_set()):
                with self._changed:
                    if not self._changed.wait_for(lambda: self._waiting, timeout=0.1):
                        continue
                    self._drop_stale()
                    item = self._waiting.popleft()
                    self._changed.notify()
                if item is None:
                    return
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            self._close()

    def _close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify()

    def _wait_for_reader(self) -> None:
        """FFmpeg calls back into Python while it waits, which would crash an interpreter that has shut down."""
        self._close()
        self._reader.join()

    def _drop_stale(self) -> None:
        """Keep the notices, the newest frame, and a few more frames if they are fresh."""
        frames = [item for item in self._waiting if isinstance(item, Arrival) and item.decoded.live]
        now = time.monotonic()
        for newer, frame in enumerate(reversed(frames)):
            if newer >= MOST_WAITING or (newer and frame.stale_at < now):
                self._waiting.remove(frame)

    def _put(self, item: Arrival | Notice | Exception | None) -> None:
        with self._changed:
            if isinstance(item, Arrival) and not item.decoded.live:  # A recording can wait, and so loses nothing.
                self._changed.wait_for(lambda: len(self._waiting) < MOST_WAITING or self._closed.is_set())
            self._waiting.append(item)
            self._drop_stale()
            self._changed.notify()

    def _read(self) -> None:
        try:
            self._reconnect_until_closed()
            self._put(None)
        except Exception as error:  # It is raised in the thread that takes the frames.
            self._put(error)
        finally:
            atexit.unregister(self._wait_for_reader)

    def _reconnect_until_closed(self) -> None:
        waits = pauses()
        while not self._closed.is_set():
            try:
                return self._read_connection()
            except UserError as error:
                if not self._may_come_back(error):
                    raise
                if not self._offline:
                    waits = pauses()
                    self._notify_offline(error)
            self._closed.wait(next(waits))

    def _may_come_back(self, error: UserError) -> bool:
        from gluon_models.video.codec import NoSignal, Unreachable  # Pictures needn't wait for PyAV to load.

        if isinstance(error, NoSignal) and time.monotonic() - self._start_time < NO_SIGNAL_TIMEOUT_SECONDS:
            return True
        return self._was_live or (self._patient and isinstance(error, Unreachable))

    def _read_connection(self) -> None:
        from gluon_models.video.codec import read_device, read_video

        address, offset = self._address, None
        if address.isdecimal():
            frames = read_device(int(address))
        else:
            frames = read_video(address, self._history, self._allow_still)
        with closing(frames):
            for decoded in frames:
                if self._closed.is_set():
                    return
                if self._was_live and not decoded.live:  # Some relays play a "no signal" clip.
                    raise UserError(f"{without_secrets(address)}: sends a file in place of the camera.")
                self._was_live, now = decoded.live, time.monotonic()
                if self._first_arrival is None:
                    self._first_arrival = now
                if offset is None:  # Each connection's times start at 0.
                    offset = max(now - self._first_arrival, self._seconds)
                if self._offline:
                    self._notify_online()
                self._seconds = offset + decoded.seconds
                self._put(Arrival(decoded, self._seconds, _now(), now + STALE_SECONDS))

    def _notify_offline(self, error: UserError) -> None:
        self._offline = True
        if not self._closed.is_set():
            log.warning("%s Trying again until it is back.", error)
            self._put(Notice("offline", _now(), str(error)))

    def _notify_online(self) -> None:
        self._offline = False
        log.info("%s: the camera is back.", without_secrets(self._address))
        self._put(Notice("online", _now()))


def _now() -> datetime:
    return datetime.now().astimezone()
