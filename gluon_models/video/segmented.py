"""Live HLS and DASH, which deliver seconds of video at once, and repeat their last segments to a new connection."""

import time
import zlib
from collections import OrderedDict
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import av

SEGMENTED_FORMATS = frozenset({"hls", "dash"})
PLAYBACK_SPEED = 1.1  # Above 1, so that the delay at the start or after a stall shrinks again.
MAX_FRAME_DELAY_SECONDS = 1.0
MAX_BURST_SECONDS = 0.1
MAX_HISTORY_LENGTH = 10_000  # Packets. A connection starts three segments before the end of the playlist.


class Pacer:
    """Spreads a segment's frames over its duration. All but the last few would otherwise be dropped as stale."""

    def __init__(self) -> None:
        self._seconds, self._release_time = 0.0, time.monotonic()

    def wait_for_frame(self, seconds: float) -> None:
        """Sleep until the frame at stream time `seconds` is due."""
        delay = min((seconds - self._seconds) / PLAYBACK_SPEED, MAX_FRAME_DELAY_SECONDS)
        now = time.monotonic()
        self._seconds, self._release_time = seconds, max(self._release_time + delay, now - MAX_BURST_SECONDS)
        time.sleep(max(self._release_time - now, 0))


class PacketHistory:
    """The recent packets of one camera, across connections, so that no object is counted twice."""

    def __init__(self) -> None:
        self._fingerprints: OrderedDict[tuple[int | None, int], None] = OrderedDict()

    def add(self, packet: "av.Packet") -> bool:
        """Record `packet`, and return whether it is new."""
        fingerprint = packet.pts, zlib.crc32(bytes(packet))
        is_new = fingerprint not in self._fingerprints
        self._fingerprints[fingerprint] = None
        if len(self._fingerprints) > MAX_HISTORY_LENGTH:
            self._fingerprints.popitem(last=False)
        return is_new
