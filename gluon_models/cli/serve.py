"""The serve command."""

import json
import os
from functools import partial
from typing import Any

from gluon_models.cli.arguments.watching import WATCH_OPTIONS
from gluon_models.cli.streams import start_background_output
from gluon_models.server import running
from gluon_models.server.live import Live
from gluon_models.server.workers import Workers
from gluon_models.utils.errors import UserError
from gluon_models.watching import Record, Watcher


def serve(
    model: str,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    source: str | None = None,
    threshold: float | None = None,
    **options: Any,
) -> None:
    for_watching = {name: options.pop(name) for name in WATCH_OPTIONS if name in options}
    if for_watching and source is None:
        raise UserError(f"--{next(iter(for_watching)).replace('_', '-')} needs a --source to watch.")
    token = os.environ.get("GLUON_MODELS_TOKEN") if token is None else token
    with running.bind(host, port, token) as listener:
        workers, live = Workers(model, threshold, **options), None
        if source is not None:
            regions = {name: for_watching.pop(name, None) for name in ("line", "zone")}
            live = Live(partial(Watcher, workers.model, threshold=threshold, **for_watching), regions, source, _print)
        start_background_output()
        running.run(listener, token, model, workers, live)


def _print(event: Record) -> None:
    print(json.dumps(event, ensure_ascii=False), flush=True)
