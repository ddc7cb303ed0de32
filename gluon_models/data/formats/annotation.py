"""Box labels as a file states them, whatever its format, before they are checked against the image."""

import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from gluon_models.utils.errors import UserError

MAX_LABEL_MB = 16
MAX_SET_FILE_MB = 512  # For a file that labels many images.
# What indexing and converting parsed JSON or XML raises, where it isn't laid out as its format says.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


@dataclass(frozen=True, slots=True)
class LabelledBox:
    name: str
    box: tuple[float, ...]
    difficult: bool = False  # Trained on, but neither a hit nor a miss when scoring.
    crowd: bool = False  # A region of unlabelled objects: not trained on and not scored.
    corners: tuple[tuple[float, float], ...] | None = None


@dataclass
class Annotation:
    """One file's labels for one image."""

    source: Path  # The label file.
    objects: list[LabelledBox] = field(default_factory=list)
    size: tuple[float, float] | None = None  # Of the frame that was labelled, if the file says.
    relative: bool = False  # Coordinates are fractions of the frame.
    image_name: str = ""
    by_name: bool = False  # `image_name` finds the image. Otherwise the label file's own name does.
    split: str | None = None
    format: str = ""
    revision: tuple[bool, str, float] = (False, "", 0)  # Is ground truth, time and id. Of two, the greater is used.
    notes: list[str] = field(default_factory=list)  # What had to be mended or left out.
    fault: str | None = None  # Why none of it can be used.

    @contextmanager
    def reading(self, what: str) -> Iterator[None]:
        """Let one bad object cost only itself."""
        try:
            yield
        except MALFORMED as error:
            where = f"{what} of {self.image_name}" if self.by_name else what
            self.notes.append(f"{where}: {cause_of(error)} Left out.")


def cause_of(error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    return f"{error} is missing." if isinstance(error, KeyError) else f"malformed ({error})."


def number(text: object, what: str) -> float:
    if isinstance(text, str) and not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    # A decimal comma, but for 1,234, which may be a thousand.
    has_comma = isinstance(text, str) and "," in text and not re.fullmatch(r"\s*-?[1-9]\d{0,2},\d{3}\s*", text)
    try:
        value = float(str(text).replace(",", ".") if has_comma else text)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        value = math.nan
    if not math.isfinite(value):
        raise UserError(f"{what} is {'missing' if text is None else f'{text!r}, not a number'}.")
    return value


def frame_size(width: object, height: object) -> tuple[float, float] | None:
    """Return the size that a label file states. Tools that don't know it write 0 or nothing."""
    size = number(str(width or "").strip() or 0, "the width"), number(str(height or "").strip() or 0, "the height")
    return size if min(size) > 0 else None


def is_true(flag: object) -> bool:
    return str(flag).strip().lower() in ("1", "1.0", "true")


def class_name(value: object) -> str:
    return "" if value is None else str(value).strip()
