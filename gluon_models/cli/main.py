"""The entry point."""

import atexit
import gc
import io
import re
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from importlib import import_module
from pathlib import PurePath
from typing import Any, NoReturn

from gluon_models.cli.arguments import make_parser
from gluon_models.cli.arguments.training import script_parser
from gluon_models.cli.streams import OutputError, command_streams, discard_blocked_output
from gluon_models.utils.errors import UserError
from gluon_models.video.addresses import has_secrets, without_secrets

OUTPUT_FAILURE, USER_MISTAKE, INTERRUPTED = 1, 2, 130
# MXNet, OpenCV, OpenVINO and ONNX Runtime each raise their one kind of error, so only its words tell.
_NO_MEMORY = re.compile(r"(?i)out of memory|insufficient memory|(failed to|cannot|trying to) allocate|bad[_ ]alloc")


def main(argv: Sequence[str] | None = None) -> int:
    atexit.register(gc.freeze)  # Collecting garbage on the way out would take a sixth of a short command's time.
    _keep_freed_memory()
    words, complaint = sys.argv[1:] if argv is None else argv, io.StringIO()
    try:
        with redirect_stderr(complaint):  # It quotes the arguments that it can't place.
            options = vars(make_parser().parse_args(words))
    finally:
        sys.stderr.write(_hide_secrets(complaint.getvalue(), words))
    return run(**options)


def train_script(about: str | None, archs: Iterable[str], command: str = "commands.train") -> NoReturn:
    """Run `command` with `train`'s options from the command line. The first of `archs` is the default of --arch."""
    sys.exit(run(command, **vars(script_parser(about, *archs).parse_args())))


def run(command: str, **options: Any) -> int:
    module, name = command.split(".")
    with command_streams(), _sigterm_as_ctrl_c():
        try:
            try:
                return getattr(import_module(f"gluon_models.cli.{module}"), name)(**options) or 0
            except KeyboardInterrupt:
                discard_blocked_output()
                raise
            finally:
                sys.stdout.flush()
        except KeyboardInterrupt:
            return INTERRUPTED
        except OutputError as error:
            print(f"error: {error}", file=sys.stderr)
            return OUTPUT_FAILURE
        except Exception as error:
            if _is_out_of_memory(error):
                smaller = "a smaller --batch-size or --size" if name.startswith("train") else "smaller pictures"
                message = f"ran out of memory. Close other programs, or try {smaller}."
            elif isinstance(error, UserError | OSError):
                message = _hide_secrets(str(error), map(str, options.values()))
            else:
                raise
            print(f"error: {message}", file=sys.stderr)
            return USER_MISTAKE


def _keep_freed_memory() -> None:
    """Stop glibc from giving each picture's memory back to the system, only to fault it in again for the next.

    It holds on to twice the largest block under 32 MB that was ever freed: see mallopt(3). This one is never touched.
    """
    bytes(30 << 20)


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    """A service is stopped by SIGTERM, and should finish its files and deliver its events all the same."""
    earlier_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)


def _is_out_of_memory(error: BaseException | None) -> bool:
    if isinstance(error, UserError):  # It may have taken the failure for a damaged file.
        return _is_out_of_memory(error.__cause__)
    words = error.strerror if isinstance(error, OSError) else error
    return isinstance(error, MemoryError) or _NO_MEMORY.search(str(words)) is not None


def _hide_secrets(message: str, arguments: Iterable[str]) -> str:
    """Hide the password of a URL that was typed in the wrong place, and so is quoted as a word or as a path."""
    for url in filter(has_secrets, arguments):
        for quoted in (url, repr(url)[1:-1], str(PurePath(url))):
            message = message.replace(quoted, without_secrets(url))
    return message
