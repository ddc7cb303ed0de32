"""Access decisions from allow-list files that may change at any time."""

import logging
import re
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from gluon_models.events.allow_list.entries import EntryFormat, normalize_text
from gluon_models.events.allow_list.permits import read_permits
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike

GRACE_SECONDS = 2.0  # An editor may remove or lock the file while it saves.
log = logging.getLogger(__name__)


class _ListFile:
    def __init__(self, path: Path, entry_format: EntryFormat) -> None:
        self.path, self._entry_format = path, entry_format
        self._version = self._get_version()
        self.permits = read_permits(path, entry_format)
        self._error: UserError | None = None
        self._last_valid_time = time.monotonic()
        self.failure: str | None = None  # The error's message, once the grace period has passed.

    def refresh(self) -> None:
        version = self._get_version()
        # A lock or a network error can end without a change of version.
        if version != self._version or (self._error and isinstance(self._error.__cause__, OSError)):
            self._version = version
            try:
                self.permits, self._error = read_permits(self.path, self._entry_format), None
            except UserError as error:
                self._error = error
        if self._error is None:
            self._last_valid_time, self.failure = time.monotonic(), None
        elif time.monotonic() - self._last_valid_time >= GRACE_SECONDS:
            self.failure = str(self._error)

    def _get_version(self) -> tuple[int, ...]:
        try:
            status = self.path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class AllowList:
    def __init__(self, items: Sequence[PathLike], entry_format: EntryFormat) -> None:
        """Each item is a file, or comma-separated entries. Raise UserError for an unreadable or ambiguous file."""
        self._files, self._inline_entries = [], set[str]()
        for item in items:
            entries = _parse_inline_entries(str(item), entry_format)
            if entries and not Path(item).exists():
                self._inline_entries |= entries
            else:
                self._files.append(_ListFile(Path(item), entry_format))

    def __contains__(self, text: str) -> bool:
        entry, now = normalize_text(text), datetime.now()
        # An unreadable file may block an entry that another file allows.
        if any(file.failure or entry in file.permits.blocked for file in self._files):
            return False
        return entry in self._inline_entries or any(file.permits.is_allowed(entry, now) for file in self._files)

    def refresh(self) -> list[tuple[str, dict[str, Any]]]:
        """Reload changed files. Return an event type and its fields for each file that has failed or recovered."""
        events = []
        for file in self._files:
            previous_failure = file.failure
            file.refresh()
            if file.failure and file.failure != previous_failure:
                log.error("%s Nobody is allowed until this is fixed.", file.failure)
                events.append(("allow_list_error", {"file": str(file.path), "cause": file.failure}))
            elif previous_failure and not file.failure:
                events.append(("allow_list_restored", {"file": str(file.path)}))
        return events


def _parse_inline_entries(item: str, entry_format: EntryFormat) -> set[str]:
    """Return the entries in `item`, or an empty set if it may be a path."""
    if not entry_format.has_grammar and (re.search(r"[/\\]|\.[A-Za-z]{3,4}$", item) or not re.search(r"\d", item)):
        return set()
    entries = set(map(normalize_text, item.split(",")))
    return entries if all(entry and entry_format.is_valid(entry) for entry in entries) else set()
