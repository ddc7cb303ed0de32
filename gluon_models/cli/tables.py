"""Scores as plain text."""

import unicodedata
from typing import Any, cast

from gluon_models.review.shares import Share, format_operating_metric, share_text


def _cell(value: Any) -> str:
    if isinstance(value, dict) and value.keys() == Share.__required_keys__:
        return share_text(cast(Share, value))
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return f"{value:.4f}" if isinstance(value, float) else str(value)


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def _table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(_width, column)) + 2 for column in zip(*rows, strict=True)]
    return ["".join(c + " " * (w - _width(c)) for c, w in zip(row, widths, strict=True)).rstrip() for row in rows]


def _shown(scores: dict[str, Any]) -> dict[str, Any]:
    """Warnings are left out, as the library has logged them."""
    apart = ("warnings", "operating_point", "claim")
    return {name: value for name, value in scores.items() if name not in apart and value is not None and _cell(value)}


def format_scores(scores: dict[str, Any]) -> str:
    figures = _shown(scores)
    lines = _table([[name, _cell(value)] for name, value in figures.items() if not isinstance(value, dict)])
    for name, group in figures.items():
        if not (isinstance(group, dict) and group):
            continue
        if isinstance(first := next(iter(group.values())), dict):
            lines += ["", *_table([[name, *first], *([key, *map(_cell, row.values())] for key, row in group.items())])]
        else:
            lines += ["", f"{name}: " + ", ".join(f"{key} {_cell(value)}" for key, value in group.items())]
    if point := scores.get("operating_point"):
        classes = [[name, *map(_cell, row.values())] for name, row in point["classes"].items()]
        lines += ["", f"At the threshold {point['threshold']:g}, with 95% intervals:"]
        lines += _table([["classes", "precision", "recall"], *classes])
        lines += [
            "",
            *_table([[name, _cell(value)] for name, value in _at_threshold(scores).items() if name != "threshold"]),
        ]
    if claim := scores.get("claim"):
        threshold = scores["operating_point"]["threshold"]
        lines += [
            "",
            claim["verdict"],
            f"`gluon-models export RUN --out FILE.onnx --threshold {threshold:g}` stores it.",
        ]
    return "\n".join(lines)


def _at_threshold(scores: dict[str, Any]) -> dict[str, Any]:
    point = {name: value for name, value in scores.get("operating_point", {}).items() if name != "classes"}
    chosen_by = scores.get("claim", {}).get("validation", {})
    point |= {f"{name} on validation": share for name, share in chosen_by.items()}
    return {name: format_operating_metric(name, value) for name, value in point.items()}


def format_comparison(comparison: dict[str, Any]) -> str:
    models = comparison["models"]
    columns = [
        {name: value for name, value in _shown(scores).items() if not isinstance(value, dict)}
        | _at_threshold(scores)
        | {f"mAP of {name}": row["mAP"] for name, row in scores.get("classes", {}).items()}
        for scores in models
    ]
    names = dict.fromkeys(name for column in columns for name in column)
    lines = _table([[name, *(_cell(column.get(name, "-")) for column in columns)] for name in names])
    tests = [
        [
            row["model"],
            row["figure"],
            f"{row['difference']:+.4f}",
            "{:+.4f} to {:+.4f}".format(*row["interval"]) if row["interval"] else "",
            f"{row['p']:.2g}",
            "yes" if row["beyond_chance"] else "no",
        ]
        for row in comparison["differences"]
    ]
    header = [f"against {models[0]['model']}", "figure", "difference", "95% interval", "p", "beyond chance"]
    claims = [f"{scores['model']}: {scores['claim']['verdict']}" for scores in models if "claim" in scores]
    return "\n".join([*lines, "", *_table([header, *tests]), "", *claims, comparison["verdict"]])
