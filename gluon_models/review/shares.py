"""A share with its 95% interval, as scores hold it and as people read it."""

from typing import TypedDict


class Share(TypedDict):
    share: float | None  # None if there was nothing to count.
    count: int
    of: int
    interval: list[float]


def percent(share: float) -> str:
    """Only all is 100%."""
    text = f"{100 * share:.{3 if share >= 0.01 else 2}g}%"
    return "99.9%" if text == "100%" and share < 1 else text


def format_operating_metric(name: str, value: Share | float | None) -> str:
    """Format the entry `name` of an operating point."""
    if value is None:
        return "-"
    if isinstance(value, dict):
        return share_text(value)
    return f"{value:{'+' if name == 'count_bias' else ''}.1%} of the mean count" if "count" in name else f"{value:g}"


def share_text(share: Share) -> str:
    if share["share"] is None:
        return "-"
    return f"{percent(share['share'])} ({share['count']} of {share['of']}; {interval_text(share)})"


def interval_text(share: Share) -> str:
    low, high = share["interval"]
    return f"{percent(round(low, 4))} to {percent(high)}"
