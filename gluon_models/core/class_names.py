"""Parsing the `classes` and `reuse_weights` arguments of `get_model` and `reset_class`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral

from gluon_models.utils.errors import UserError

MAX_CLASS_COUNT = 100_000
Classes = int | str | Iterable[str]
ReuseWeights = Mapping[str | int, str | int] | Iterable[str | int]


def parse_classes(classes: Classes, task: str) -> tuple[str, ...]:
    """Return the class names. A string is a reader's alphabet, or else names separated by commas.

    An integer N gives the names "0" to "N-1".
    """
    if isinstance(classes, Integral) and not isinstance(classes, bool) and task != "text":
        if not 0 < int(classes) <= MAX_CLASS_COUNT:
            raise UserError(f"The number of classes must be from 1 to {MAX_CLASS_COUNT}, but is {classes}.")
        return tuple(map(str, range(classes)))
    if isinstance(classes, str) and task != "text":
        classes = [name.strip() for name in classes.split(",")]
    names = tuple(classes) if isinstance(classes, Iterable) else ()
    if not (names and all(isinstance(name, str) and name for name in names)):
        example = '"0123456789"' if task == "text" else '["bolt", "nut"]'
        raise UserError(f"classes must be one or more names, as in {example}, but is {classes!r}.")
    for name, count in Counter(names).items():
        if count > 1:
            raise UserError(f"classes has '{name}' {count} times. List each class once.")
    return tuple(map(str, names))


def parse_reuse_weights(
    reuse_weights: ReuseWeights, new_classes: Sequence[str], old_classes: Sequence[str]
) -> dict[str, str | None]:
    """Return for each new class the old class whose weights it takes, or None."""
    if isinstance(reuse_weights, str) or not isinstance(reuse_weights, Iterable):
        raise UserError(f"reuse_weights must be a list of classes or a {{new: old}} dict, but is {reuse_weights!r}.")
    if not isinstance(reuse_weights, Mapping):
        reuse_weights = {name: name for name in reuse_weights}
    sources = {
        _resolve_class(new, new_classes, "new"): _resolve_class(old, old_classes, "old")
        for new, old in reuse_weights.items()
    }
    return {name: sources.get(name) for name in new_classes}


def _resolve_class(name_or_index: str | int, classes: Sequence[str], label: str) -> str:
    if isinstance(name_or_index, Integral) and 0 <= int(name_or_index) < len(classes):
        return classes[int(name_or_index)]
    if name_or_index not in classes:
        raise UserError(f"reuse_weights: {name_or_index!r} is not among the {label} classes: {', '.join(classes)}.")
    return str(name_or_index)
