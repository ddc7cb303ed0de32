"""Writing to a standard stream without blocking the caller."""

import errno
import logging
import threading
from typing import BinaryIO

MAX_BACKLOG_BYTES = 16 << 20
CHUNK_BYTES = 4096
RETRY_SECONDS = 1.0
STALL_TIMEOUT_SECONDS = 2.0
CLOSED_PIPE_ERRNOS = (errno.EPIPE, errno.EINVAL)  # Windows reports the second.
log = logging.getLogger(__name__)


class BackgroundWriter:
    """Queues lines while a pipe is unread or a disk is full. Lines beyond MAX_BACKLOG_BYTES are dropped whole."""

    def __init__(self, raw_stream: BinaryIO, name: str) -> None:
        """`raw_stream` must be unbuffered: a write that blocks while it holds a buffer's lock prevents exit."""
        self._raw_stream, self._name = raw_stream, name
        self._condition = threading.Condition()
        self._backlog, self._partial_line = bytearray(), b""
        self._written_byte_count = self._dropped_line_count = 0
        self._is_closed = False
        threading.Thread(target=self._write_backlog, name=name, daemon=True).start()

    def write(self, data: bytes) -> None:
        with self._condition:
            lines, newline, self._partial_line = (self._partial_line + data).rpartition(b"\n")
            if self._is_closed or not newline:
                return
            if len(self._backlog) < MAX_BACKLOG_BYTES:
                self._backlog += lines + newline
                self._condition.notify_all()
                return
            is_first_drop = not self._dropped_line_count
            self._dropped_line_count += lines.count(b"\n") + 1
        if is_first_drop:
            log.warning("%s is %d MB behind, so lines are being dropped.", self._name, MAX_BACKLOG_BYTES >> 20)

    def close(self) -> None:
        """Wait until the backlog is written, or until no byte is written for STALL_TIMEOUT_SECONDS."""
        with self._condition:
            while self._backlog and self._wait_for_progress():
                pass
            lost_line_count = self._dropped_line_count + self._backlog.count(b"\n")
            self._is_closed = True
            self._condition.notify_all()
        if lost_line_count:
            log.warning("%d lines could not be written to %s.", lost_line_count, self._name)

    def _wait_for_progress(self) -> bool:
        byte_count = self._written_byte_count
        return self._condition.wait_for(lambda: self._written_byte_count > byte_count, STALL_TIMEOUT_SECONDS)

    def _write_backlog(self) -> None:
        previous_errno = None
        while chunk := self._wait_for_chunk():
            try:
                byte_count, previous_errno = self._raw_stream.write(chunk), None
            except OSError as error:
                is_pipe_closed = error.errno in CLOSED_PIPE_ERRNOS
                byte_count = len(chunk) if is_pipe_closed else 0
                if not is_pipe_closed and error.errno != previous_errno:
                    log.warning("%s can't be written (%s). Its lines are queued.", self._name, error.strerror)
                previous_errno = error.errno
            with self._condition:
                if byte_count:
                    del self._backlog[:byte_count]
                    self._written_byte_count += byte_count
                    self._condition.notify_all()
                else:
                    self._condition.wait_for(lambda: self._is_closed, RETRY_SECONDS)

    def _wait_for_chunk(self) -> bytes:
        """Return the start of the backlog, ending with a whole line if possible; or no bytes once closed."""
        with self._condition:
            self._condition.wait_for(lambda: self._backlog or self._is_closed)
            line_end = self._backlog.rfind(b"\n", 0, CHUNK_BYTES) + 1
            return b"" if self._is_closed else bytes(self._backlog[: line_end or CHUNK_BYTES])
