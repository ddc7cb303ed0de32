"""The exception for invalid user input."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """Invalid input, such as a missing file, a malformed label or an unknown option.

    The message names the file or the value, the cause, and the next step. The command line prints it without a
    traceback, and exits with status 2.
    """


def suggestion(word: object, choices: Iterable[str]) -> str:
    """Return " Did you mean ...?" if one of `choices` is close to `word`, and else nothing."""
    return "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(str(word).lower(), choices, 1))
