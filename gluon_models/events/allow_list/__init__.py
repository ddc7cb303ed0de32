"""The plates or container numbers that may pass. Ambiguous input never allows an entry."""

from gluon_models.events.allow_list.access import AllowList
from gluon_models.events.allow_list.entries import get_entry_format

__all__ = ["AllowList", "get_entry_format"]
