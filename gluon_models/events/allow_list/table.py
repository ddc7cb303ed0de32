"""Splitting an allow-list into rows, and assigning a role to each column."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from gluon_models.events.allow_list import vocabulary
from gluon_models.events.allow_list.entries import EntryFormat, normalize_text
from gluon_models.events.allow_list.vocabulary import Role, get_column_role
from gluon_models.utils.errors import UserError

DELIMITERS = "\t,;|，；、"
MAX_HEADER_LINE = 50
_COMMENT_START = re.compile(r"(?<!\d)#|#(?![\d-]|[^\W\d]{1,3}(?![A-Za-z\d]))")  # In "3#楼", # is a number sign.


class Row(NamedTuple):
    line_number: int
    cells: list[str]  # Without the comment.
    raw_cells: list[str]

    def get_cell(self, index: int, with_comment: bool = False) -> str:
        cells = self.raw_cells if with_comment else self.cells
        return cells[index] if index < len(cells) else ""


@dataclass
class Table:
    rows: list[Row]  # Those below the header.
    column_names: list[str]
    roles: dict[int, Role]  # By column index.
    entry_index: int


def strip_comment(cell: str) -> str:
    return _COMMENT_START.split(cell, 1)[0].strip()


def parse_table(text: str, entry_format: EntryFormat) -> Table:
    """Raise UserError if it is ambiguous which column contains the entries, or whether a column restricts them."""
    rows = _split_rows(text)
    header = _find_header(rows, entry_format)
    names = header.raw_cells if header else []
    roles = {index: role for index, name in enumerate(names) if (role := get_column_role(name))}
    body = [row for row in rows if any(row.cells) and not (header and row.line_number <= header.line_number)]
    table = Table(body, names, roles, _find_entry_column(body, names, roles, entry_format))
    _check_sections(table, [row for row in rows if row is not header], entry_format)
    _check_unknown_columns(table)
    return table


def _split_rows(text: str) -> list[Row]:
    """Use the header's delimiter, so that punctuation in a note cannot shift the columns. Without one, use all."""
    for line in text.split("\n", MAX_HEADER_LINE)[:MAX_HEADER_LINE]:
        names = re.split(f"[{DELIMITERS}]", line)
        if len(names) > 1 and _has_column_names(names):
            delimiter = max(DELIMITERS, key=line.count)
            break
    else:
        text, delimiter = re.sub(f"[{DELIMITERS}]", ",", text), ","
    lines = (line.rstrip(" \r\n") + "\n" for line in io.StringIO(text, newline=""))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line_number = [], 1
    try:
        for fields in reader:
            raw_cells = [unicodedata.normalize("NFKC", field).strip() for field in fields]
            cells = []
            for cell in raw_cells:
                cells.append(strip_comment(cell))
                if cells[-1] != cell:
                    break
            if any(raw_cells):
                rows.append(Row(line_number, cells, raw_cells))
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"line {line_number} is not valid CSV ({error}). Check its quotation marks.") from error
    return rows


def _has_column_names(cells: list[str]) -> bool:
    """Return whether `cells` is a header. A commented line is one only if it names the entry column."""
    roles = set(map(get_column_role, cells))
    if cells[0].lstrip(' "').startswith("#"):
        return Role.ENTRY in roles and len(cells) > 1
    has_data = any(re.search(r"\d{3}", cell) for cell in cells)
    return Role.ENTRY in roles or (not has_data and bool(roles - {None, Role.NOTE}) and len(cells) > 1)


def _get_entry_indices(row: Row, entry_format: EntryFormat) -> list[int]:
    """Return the columns in which `row` has an entry. Without a grammar, a digit distinguishes it from a name."""
    return [
        index
        for index, cell in enumerate(row.cells)
        if (entry_format.has_grammar or re.search(r"\d", cell)) and entry_format.split_cell(cell)
    ]


def _find_header(rows: list[Row], entry_format: EntryFormat) -> Row | None:
    """Return the last row with known column names before the first entry, or else the last row without digits."""
    named_row = unnamed_row = None
    for row in rows[:MAX_HEADER_LINE]:
        if _has_column_names(row.raw_cells):
            named_row = row
        elif _get_entry_indices(row, entry_format):
            if entry_format.has_grammar or named_row or len(list(filter(None, row.cells))) > 1:
                break
        elif any(row.cells) and not re.search(r"\d{3}", "".join(row.cells)):
            unnamed_row = row if entry_format.has_grammar else None
    return named_row or unnamed_row


def _find_entry_column(rows: list[Row], names: list[str], roles: dict[int, Role], entry_format: EntryFormat) -> int:
    named_indices = [index for index, role in roles.items() if role is Role.ENTRY]
    if len(named_indices) > 1:
        first, second = (names[index] for index in named_indices[:2])
        raise UserError(f"columns {first!r} and {second!r} could both contain the entries. Rename one of them.")
    if named_indices:
        return named_indices[0]
    line_numbers: dict[int, int] = {}
    for row in rows:
        for index in _get_entry_indices(row, entry_format):
            line_numbers.setdefault(index, row.line_number)
    if len(line_numbers) > 1:
        first, second = (f"column {index + 1} (line {number})" for index, number in list(line_numbers.items())[:2])
        raise UserError(
            f"{first} and {second} both contain entries. Write one entry per line, or add a header that names one "
            "column 'plate' or 'container'."
        )
    index = next(iter(line_numbers), 0)
    name = names[index] if line_numbers and index < len(names) else ""
    is_former = vocabulary.FORMER_ENTRY_NAME.search(normalize_text(name))
    if line_numbers and (index in roles or is_former or vocabulary.BLOCKING_WORD.search(name)):
        raise UserError(f"the only entries are in column {name!r}. To allow them, rename it 'plate' or 'container'.")
    return index


def _check_sections(table: Table, rows: list[Row], entry_format: EntryFormat) -> None:
    """Reject a title such as "Blocked:" or a second header, either of which changes the meaning of later rows."""
    for row in rows:
        text = " ".join(filter(None, row.cells))
        if re.search(r"\d", text) and (re.search(r"\d{3}", text) or entry_format.find_entries(text)):
            continue
        is_title = len(list(filter(None, row.cells))) == 1 and bool(row.cells[0])
        is_second_header = Role.ENTRY in map(get_column_role, row.cells) and row.raw_cells != table.column_names
        if (is_title and vocabulary.BLOCKING_WORD.search(text)) or (is_second_header and not is_title):
            raise UserError(
                f"line {row.line_number} ({text!r}) starts a section whose entries may not be allowed. Use one table, "
                "with a 'status' column."
            )


def _check_unknown_columns(table: Table) -> None:
    """Reject a column without a role whose name or values suggest a status or a validity period."""
    columns: dict[int, list[tuple[int, str]]] = defaultdict(list)
    for row in table.rows:
        for index, cell in enumerate(row.cells):
            if cell and index != table.entry_index and index not in table.roles:
                columns[index].append((row.line_number, cell))
    for index, cells in columns.items():
        name = table.column_names[index] if index < len(table.column_names) else ""
        has_restricting_name = vocabulary.RESTRICTING_NAME.search(name.upper()) or vocabulary.BLOCKING_WORD.search(name)
        is_binary = all(cell in ("0", "1") for _, cell in cells)
        for line_number, cell in cells:
            if has_restricting_name or (is_restricting(cell) and (is_binary or cell != "0")):
                raise UserError(
                    f"column {repr(name) if name else index + 1} may restrict access: line {line_number} has "
                    f"{cell!r}. Name it 'status', 'blocked', 'valid_from' or 'valid_until' in a header, or 'note' to "
                    "ignore it."
                )


def is_restricting(text: str) -> bool:
    """Return whether `text` contains a date or is a negative status."""
    return bool(vocabulary.DATE_LIKE.search(text)) or normalize_text(text) in vocabulary.RESTRICTING_VALUES
