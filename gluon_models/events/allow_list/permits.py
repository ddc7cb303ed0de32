"""Converting the rows of an allow-list to permits."""

import logging
import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from gluon_models.events.allow_list import vocabulary
from gluon_models.events.allow_list.entries import EntryFormat, normalize_text
from gluon_models.events.allow_list.table import Row, Table, is_restricting, parse_table, strip_comment
from gluon_models.events.allow_list.vocabulary import Role
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import read_text

MAX_FILE_MB = 16
MAX_WARNING_COUNT = 5
log = logging.getLogger(__name__)


@dataclass
class Permits:
    periods: dict[str, list[tuple[datetime, datetime]]] = field(default_factory=lambda: defaultdict(list))
    blocked: set[str] = field(default_factory=set)

    def is_allowed(self, entry: str, now: datetime) -> bool:
        return entry not in self.blocked and any(start <= now <= end for start, end in self.periods.get(entry, ()))


def read_permits(path: Path, entry_format: EntryFormat) -> Permits:
    """Parse the file and log its entry count and skipped rows. Raise UserError if it is unreadable or ambiguous."""
    text, permits = read_text(path, MAX_FILE_MB), Permits()
    try:
        table = parse_table(text, entry_format)
        warnings = [
            f"line {row.line_number} allows nobody: {cause}."
            for row in table.rows
            if (cause := _add_row(permits, table, row, entry_format))
        ]
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    if "\0" in text or (warnings and not (permits.periods or permits.blocked)):
        cause = "its encoding is not UTF-8." if "\0" in text else f"no line is valid, and {warnings[0]}"
        raise UserError(f"{path}: {cause}")
    now = datetime.now()
    allowed_count = sum(permits.is_allowed(entry, now) for entry in permits.periods)
    other_count = len(permits.periods.keys() | permits.blocked) - allowed_count
    log.info("%s: allows %d.%s", path, allowed_count, f" Blocked or not valid now: {other_count}." * bool(other_count))
    for warning in warnings[:MAX_WARNING_COUNT]:
        log.warning("%s: %s", path, warning)
    if len(warnings) > MAX_WARNING_COUNT:
        log.warning("%s: %d more lines allow nobody.", path, len(warnings) - MAX_WARNING_COUNT)
    return permits


def _add_row(permits: Permits, table: Table, row: Row, entry_format: EntryFormat) -> str | None:
    """Add `row` to `permits`. Return the cause if it allows nobody and the user may not have intended that."""
    cell = row.get_cell(table.entry_index)
    splits = entry_format.split_cell(cell)
    if not splits:
        is_title = not re.search(r"\d{3}", "".join(row.raw_cells)) and not (permits.periods and cell)
        return None if is_title else f"{cell!r} does not start with a plate or container number that the model reads"
    entry, remainder = splits[-1]
    if len(splits) > 1:
        return f"{cell!r} could be {splits[0][0]} or {entry}"
    _check_remainder(remainder, row, entry_format)
    rule_cells = [
        (role, strip_comment(row.get_cell(index, with_comment=True)))
        for index, role in table.roles.items()
        if role not in (Role.ENTRY, Role.NOTE)
    ]
    if word := _find_blocking_word(table, row, entry, entry_format):
        permits.blocked.add(entry)
        return None if word in (value for _, value in rule_cells) else f"it contains {word!r}"
    if rule_cells and (any(row.cells[len(table.column_names) :]) or re.search("[,;|\t、]", remainder)):
        return "its cells do not align with the header"
    start, end = datetime.min, datetime.max
    for role, value in rule_cells:
        normalized = normalize_text(value)
        if role is Role.VALID_FROM:
            start = max(start, _parse_limit(value, row, is_end=False))
        elif role is Role.VALID_UNTIL:
            end = min(end, _parse_limit(value, row, is_end=True))
        elif role is Role.BLOCKED and value and normalized not in vocabulary.FALSE_VALUES:
            permits.blocked.add(entry)
        elif role is Role.STATUS and normalized not in vocabulary.ALLOWING_VALUES:
            permits.blocked.add(entry)
            if normalized not in vocabulary.RESTRICTING_VALUES:
                return f"its status is {value!r}; use 'allowed' or 'blocked'"
    permits.periods[entry].append((start, end))
    return None


def _check_remainder(remainder: str, row: Row, entry_format: EntryFormat) -> None:
    """Reject a second entry, a date or a status that follows the entry in the same cell."""
    normalized = normalize_text(remainder)
    has_second_entry = entry_format.has_grammar and entry_format.is_valid(normalized)
    if normalized and (has_second_entry or is_restricting(remainder)):
        raise UserError(
            f"line {row.line_number} has {remainder.strip()!r} in the same cell as its entry. Write one entry per "
            "line, and put a status or a date in a column named 'status' or 'valid_until'."
        )


def _find_blocking_word(table: Table, row: Row, entry: str, entry_format: EntryFormat) -> str | None:
    """Return a word such as "stolen" in any cell of `row`, unless that cell is a note about another entry."""
    for index, cell in enumerate(row.raw_cells):
        if match := vocabulary.BLOCKING_WORD.search(cell):
            is_status = table.roles.get(index) is Role.STATUS
            mentioned = entry_format.find_entries(cell)
            if is_status or not mentioned - {entry} or (entry in mentioned and index != table.entry_index):
                return match[0]
    return None


def _parse_limit(value: str, row: Row, is_end: bool) -> datetime:
    try:
        return vocabulary.parse_time_limit(value, is_end)
    except ValueError:
        raise UserError(
            f"line {row.line_number} has the date {value!r}. Write the year first, as in 2027-01-31 or "
            "2027-01-31 18:00."
        ) from None
