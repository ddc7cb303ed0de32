"""The routes."""

import uuid
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Header, HTTPException, Query, Request
from fastapi.responses import HTMLResponse, Response, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, ConfigDict

from gluon_models import __version__
from gluon_models.server.live import Live
from gluon_models.server.metrics import Metrics
from gluon_models.server.uploads import Bodies
from gluon_models.server.workers import PredictOptions, Workers
from gluon_models.utils.errors import UserError, suggestion

_BYTES = {"type": "string", "format": "binary"}
# The body is read by hand, within limits, so FastAPI can't describe it.
_PICTURE = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _BYTES},
        "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _BYTES}, "required": ["file"]}},
    },
}
_ANSWERS: dict[int | str, dict[str, Any]] = {
    400: {"description": "No picture, a damaged one, or a bad or unknown parameter"},
    408: {"description": "The body stopped arriving"},
    413: {"description": "The body is too large"},
    503: {"description": "The queue is full; see Retry-After"},
}


class Places(BaseModel):
    """Each is x0, y0, x1, y1 as shares of the frame, or null to remove it. One that is left out stays."""

    model_config = ConfigDict(extra="forbid")
    line: list[float] | None = None
    zone: list[float] | None = None


def _validate_query(request: Request, names: Sequence[str], repeatable: str | None = None) -> None:
    """Reject the parameters that FastAPI would ignore: unknown ones, and repeated ones."""
    for name in request.query_params:
        if name not in names:
            raise HTTPException(400, f"Unknown parameter {name!r}.{suggestion(name, names)} Known: {', '.join(names)}.")
        if name != repeatable and len(set(request.query_params.getlist(name))) > 1:
            raise HTTPException(400, f"Parameter {name!r} has several values. Give one.")


def make_app(name: str, workers: Workers, live: Live | None) -> FastAPI:
    # FastAPI's own pages of documentation load their scripts from the internet.
    app = FastAPI(title="gluon-models", version=__version__, docs_url=None, redoc_url=None)
    bodies, metrics = Bodies(), Metrics(workers, live)
    instance_id = uuid.uuid4().hex
    html = files(__package__).joinpath("page.html").read_bytes()

    @app.post("/predict", openapi_extra={"requestBody": _PICTURE}, responses=_ANSWERS)
    async def predict(
        request: Request,
        classes: Annotated[list[str], Query(default_factory=list)],
        threshold: float | None = None,
        draw: bool = False,
    ) -> Response:
        """Return the object that `predict --json` prints. `draw` adds `drawn`, a JPEG as a data URL."""
        with metrics.counting_request():
            _validate_query(request, PredictOptions._fields, repeatable="classes")
            options = PredictOptions(threshold, classes, draw)
            async with bodies.read(request) as body:
                try:
                    answer = await workers.answer(body, request.headers.get("content-type", ""), options)
                except UserError as error:
                    raise HTTPException(400, str(error)) from None
        return Response(answer, media_type="application/json")

    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> dict[str, str]:
        """The server listens only once the model is warm."""
        return {"status": "ok"}

    @app.head("/model", include_in_schema=False)
    @app.get("/model")
    async def model() -> dict[str, Any]:
        spec = workers.model.spec
        threshold = workers.model.resolve_threshold(workers.threshold)
        return {
            "name": Path(name).name or name,
            "task": spec.task,
            "threshold": threshold,
            "live": live is not None,
            "instance_id": instance_id,
        }

    @app.head("/metrics", include_in_schema=False)
    @app.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @app.head("/", include_in_schema=False)
    @app.get("/", response_class=HTMLResponse)
    async def page() -> Response:
        return HTMLResponse(html)

    if live:
        app.include_router(_live_routes(live))
    else:

        @app.get("/events", include_in_schema=False)
        async def no_events() -> None:
            raise HTTPException(404, "There are no events without a camera. Start the server with --source.")

    return app


def _live_routes(live: Live) -> APIRouter:
    routes = APIRouter()

    @routes.get("/events", response_class=StreamingResponse)
    async def events(
        recent: Annotated[int, Query(ge=0)] = 0, last_event_id: Annotated[int | None, Header()] = None
    ) -> Response:
        """Send `watch`'s events as server-sent events, starting with the `recent` ones."""
        unbuffered = {"X-Accel-Buffering": "no"}  # Or nginx would hold them back.
        return StreamingResponse(live.listen(last_event_id, recent), headers=unbuffered, media_type="text/event-stream")

    @routes.get("/events/{number}.jpg", response_class=Response)
    async def snapshot(number: int) -> Response:
        """Return the picture of a recent event, by the `id:` that it was sent under."""
        if (jpeg := live.pictures.get(number)) is None:
            raise HTTPException(404, "That event has no picture, or is too old.")
        return Response(jpeg, media_type="image/jpeg")

    @routes.get("/frame.jpg", response_class=Response)
    def frame(unless: int = 0) -> Response:
        """Return the latest frame with its result, `unless` that is the one with this X-Frame."""
        number, jpeg = live.picture()
        if not jpeg or number == unless:
            return Response(status_code=204)
        return Response(jpeg, headers={"X-Frame": str(number)}, media_type="image/jpeg")

    @routes.get("/watch")
    async def state() -> dict[str, Any]:
        return live.get_state()

    @routes.patch("/watch")
    def move(places: Places) -> dict[str, Any]:
        """Set the line or the zone, until the server stops. A video that has ended is replayed."""
        try:
            live.set_regions(places.model_dump(exclude_unset=True))
        except UserError as error:
            raise HTTPException(400, str(error)) from None
        return live.get_state()

    return routes
