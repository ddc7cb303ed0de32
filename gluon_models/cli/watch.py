"""The watch and gate commands."""

import json
import os
from collections.abc import Generator
from contextlib import closing
from typing import Any

from gluon_models import watching, zoo
from gluon_models.cli.streams import reader_left, start_background_output
from gluon_models.utils.errors import UserError


def watch(model: str, source: str, **options: Any) -> None:
    _print(watching.watch(model, source, **options), source, options)


def gate(model: str, source: str, fps: float | None = None, **options: Any) -> None:
    if zoo.pipeline(model):
        raise UserError(f"{model}: the gate needs a detector. For a list of plates or numbers, use watch --allow.")
    options.setdefault("snapshots", "gate_snapshots")
    moments = watching.watcher_for(model, source, **options).run(source, fps, patient=False)
    # The gate's times are seconds for a camera too, and its every line is a decision.
    events = (event | {"time": round(m.frame.seconds, 3)} for m in moments if m.frame for event in m.events)
    _print(events, source, options)


def _print(events: Generator[watching.Record, None, None], source: str, options: dict[str, Any]) -> None:
    """Stop once nothing reads the lines, unless a webhook takes them, or a file's snapshots are still to be saved."""
    has_other_use = "webhook" in options or ("snapshots" in options and os.path.exists(source))
    if "webhook" in options and not os.path.exists(source):  # Unread output must not stall a barrier.
        start_background_output()
    with closing(events):
        for event in events:
            print(json.dumps(event, ensure_ascii=False), flush=True)
            if reader_left() and not has_other_use:
                return
