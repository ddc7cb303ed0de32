"""Standard output and error, as the commands use them."""

import io
import os
import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO

from gluon_models.cli.background_writer import CLOSED_PIPE_ERRNOS, STALL_TIMEOUT_SECONDS, BackgroundWriter


class OutputError(Exception):
    """A standard stream can't be written, as on a full disk. Unlike a UserError, it may not recur after a restart."""


class _Stream:
    """Goes quiet once its reader has left, as `| head` does, so that a command can finish its files."""

    def __init__(self, stream: TextIO, name: str) -> None:
        self._stream, self._name, self.reader_left = stream, name, False
        self._background_writer: BackgroundWriter | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        if self._background_writer:
            self._background_writer.write(text.encode(self._stream.encoding, "backslashreplace"))
        else:
            with self._handle_write_errors():
                self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._handle_write_errors():
            self._stream.flush()

    def start_background_writer(self) -> None:
        self.flush()
        buffer = self._stream.buffer  # Under `python -u` it is the raw stream itself.
        self._background_writer = BackgroundWriter(getattr(buffer, "raw", buffer), self._name)

    def stop_background_writer(self) -> None:
        if self._background_writer:
            self._background_writer.close()

    @contextmanager
    def _handle_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            _redirect_to_null(self._stream)  # Python would try again as it exits.
            if error.errno not in CLOSED_PIPE_ERRNOS:
                raise OutputError(f"{self._name} can't be written ({error.strerror}).") from error
            self.reader_left = True


def _redirect_to_null(stream: TextIO) -> None:
    with open(os.devnull, "w") as sink:
        os.dup2(sink.fileno(), stream.fileno())


@contextmanager
def command_streams() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows would redirect in its local code page. And a file's name need not be text that can be printed.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    stdout, stderr = _Stream(sys.stdout, "standard output"), _Stream(sys.stderr, "standard error")
    with redirect_stdout(stdout), redirect_stderr(stderr):  # type: ignore[type-var]
        try:
            yield
        finally:
            with suppress(KeyboardInterrupt):
                stdout.stop_background_writer()
                stderr.stop_background_writer()


def start_background_output() -> None:
    """Make writes to both streams non-blocking for the rest of the command. A service must not stall on its log."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, _Stream):
            stream.start_background_writer()


def discard_blocked_output() -> None:
    """Discard buffered standard output if its pipe stays full, as flushing it would block an interrupted command."""
    with suppress(OSError, ValueError):  # select() needs a file descriptor, and on Windows a socket.
        if not select.select([], [sys.stdout], [], STALL_TIMEOUT_SECONDS)[1]:
            _redirect_to_null(sys.stdout)


def reader_left() -> bool:
    """Return whether nothing reads standard output any more."""
    return getattr(sys.stdout, "reader_left", False)
