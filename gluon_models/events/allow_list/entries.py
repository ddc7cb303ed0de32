"""Recognizing plates and container numbers in typed text."""

import itertools
import re
import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

from gluon_models.data.plates.grammar import PLATES, grammar_for

MAX_TOKEN_COUNT = 6  # Of one entry: CSQU 305 438 3 has four.
# An optional list number, then alphanumeric tokens with only whitespace, dots and dashes between them.
_LEADING_TOKENS = re.compile(r"(?:\d{1,6}[.)]\s+|[\s=\"'*•-]*)([\w\s·•・.\u2010-\u2015\u200b-\u200f\ufeff-]*)")
_TOKEN = re.compile(r"[^\W_]+")


def normalize_text(text: str) -> str:
    """Return `text` in upper case, with only its letters and digits."""
    return "".join(_TOKEN.findall(unicodedata.normalize("NFKC", text).upper()))


class EntryFormat(NamedTuple):
    is_valid: Callable[[str], object]  # Takes normalized text.
    has_grammar: bool = True  # If false, only punctuation can mark the end of an entry.

    def split_cell(self, cell: str) -> list[tuple[str, str]]:
        """Return every way to split an NFKC-normalized `cell` into a leading entry and the remaining text."""
        span = _LEADING_TOKENS.match(cell).span(1)  # type: ignore[union-attr]
        tokens = list(itertools.islice(_TOKEN.finditer(cell, *span), MAX_TOKEN_COUNT))
        prefixes = itertools.accumulate(token[0].upper() for token in tokens)
        splits = [(prefix, cell[token.end() :]) for prefix, token in zip(prefixes, tokens, strict=True)]
        return [split for split in (splits if self.has_grammar else splits[-1:]) if self.is_valid(split[0])]

    def find_entries(self, text: str) -> set[str]:
        """Return the entries that start at any token of `text`. Without a grammar they cannot be told from words."""
        starts = (token.start() for token in _TOKEN.finditer(text, 0, 1000) if self.has_grammar)
        return {entry for start in starts for entry, _ in self.split_cell(text[start : start + 50])}


ENTRY_FORMATS = {
    "plates": EntryFormat(PLATES.has_form),
    "containers": EntryFormat(re.compile(r"[A-Z]{4}\d{7}").fullmatch),
}


def get_entry_format(pipeline: Any) -> EntryFormat:
    """Return the format of the texts that a plate or container `pipeline` can output."""
    reader = getattr(pipeline, "reader", None)
    if pipeline.spec.task == "plates" and reader and grammar_for(reader.spec.classes) is not PLATES:
        return EntryFormat(frozenset(normalize_text("".join(reader.spec.classes))).issuperset, has_grammar=False)
    return ENTRY_FORMATS[pipeline.spec.task]
