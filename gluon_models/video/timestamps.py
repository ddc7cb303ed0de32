"""Strictly increasing frame times from timestamps that may be missing, reordered or discontinuous."""

import math

import av
from av.video.frame import PictureType

DEFAULT_FRAME_RATE = 25
MAX_JITTER_SECONDS = 0.5  # A larger step backward is a discontinuity, as between two concatenated recordings.


class FrameClock:
    """Assigns each frame of `stream` its time in seconds since the first frame."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._stream = stream
        self._seconds: float | None = None
        self._offset: float | None = None  # Added to a timestamp to get the frame's time.
        self._previous_timestamp: float | None = None
        self._measured_interval: float | None = None
        self._previous_packet_pts = -math.inf
        self._has_reordered_packets = self._uses_dts = False

    def observe_packet(self, packet: av.Packet) -> None:
        """Call this with each packet before it is decoded."""
        if packet.pts is not None:
            self._has_reordered_packets |= packet.pts < self._previous_packet_pts
            self._previous_packet_pts = packet.pts

    def advance(self, frame: av.VideoFrame, arrival_time: float | None = None) -> float:
        """Return the time of `frame`, the next in display order. An `arrival_time` overrides its timestamp."""
        timestamp = self._select_timestamp(frame) if arrival_time is None else arrival_time
        interval = self._measured_interval or self._get_nominal_interval(frame)
        previous_seconds = -interval if self._seconds is None else self._seconds
        seconds = previous_seconds + interval
        if timestamp is not None and timestamp != self._previous_timestamp:
            if self._offset is None or timestamp + self._offset < previous_seconds - MAX_JITTER_SECONDS:
                self._offset = seconds - timestamp
            elif timestamp + self._offset > previous_seconds:
                seconds = timestamp + self._offset
                if self._previous_timestamp is not None and timestamp > self._previous_timestamp:
                    self._measured_interval = seconds - previous_seconds
            else:  # Jitter. Advancing at half speed lets the timestamps catch up, so that no error accumulates.
                seconds = previous_seconds + min(interval, self._get_nominal_interval(frame)) / 2
            self._previous_timestamp = timestamp
        self._seconds = seconds
        return seconds

    def _select_timestamp(self, frame: av.VideoFrame) -> float | None:
        # A B-frame's packet follows that of a later frame. If the packets' PTS have only increased, they are in decode
        # order, as in AVI or a remuxed raw stream. A decoded frame's DTS is in display order regardless.
        is_reordered = frame.pict_type == PictureType.B and self._stream.codec_context.has_b_frames
        if is_reordered and not (self._has_reordered_packets or self._uses_dts):
            self._uses_dts, self._offset, self._previous_timestamp = True, None, None
        ticks = frame.dts if self._uses_dts else frame.pts
        return None if ticks is None else float(ticks * (self._stream.time_base or 0))

    def _get_nominal_interval(self, frame: av.VideoFrame) -> float:
        """`guessed_rate` may be the field rate, and the duration of an interlaced frame that of one field."""
        if frame.duration and self._stream.time_base and not frame.interlaced_frame:
            return float(frame.duration * self._stream.time_base)
        return 1 / float(self._stream.codec_context.framerate or self._stream.guessed_rate or DEFAULT_FRAME_RATE)
