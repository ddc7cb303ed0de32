"""Taking a picture from a request, within limits on size, memory and time."""

import asyncio
import difflib
import io
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from python_multipart import FormParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.exceptions import HTTPException
from starlette.requests import Request

from gluon_models.utils.decoding import InMemory
from gluon_models.utils.errors import UserError

MOST_BYTES = 64 << 20
MOST_HELD_BYTES = 512 << 20  # Of all requests together.
SILENT_SECONDS = 10.0
LONGEST_SECONDS = 120.0
MOST_PARTS = 32
UNNAMED = "upload"


def busy() -> HTTPException:
    return HTTPException(503, "The server is busy. Try again in a moment.", {"Retry-After": "1"})


class Bodies:
    """Reads requests' bodies. A slow client holds only what it has sent, and no place in the model's queue."""

    def __init__(self) -> None:
        self._held_bytes = 0

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytes]:
        _refuse_if_large(int(request.headers.get("content-length", 0)))
        body = io.BytesIO()
        try:
            async for chunk in _chunks(request):
                self._held_bytes += body.write(chunk)
                _refuse_if_large(body.tell())
                if self._held_bytes > MOST_HELD_BYTES:
                    raise busy()
            yield body.getvalue()
        finally:
            self._held_bytes -= body.tell()


def _refuse_if_large(size: int) -> None:
    if size > MOST_BYTES:
        raise HTTPException(413, f"The body is larger than the limit of {MOST_BYTES >> 20} MB. Send a JPEG.")


async def _chunks(request: Request) -> AsyncIterator[bytes]:
    clock = asyncio.get_running_loop().time
    deadline, more = clock() + LONGEST_SECONDS, True
    while more:
        try:
            message = await asyncio.wait_for(request.receive(), min(SILENT_SECONDS, deadline - clock()))
        except asyncio.TimeoutError:
            cause = "The body was cut short, or came too slowly. Check its Content-Length."
            raise HTTPException(408, cause, {"Connection": "close"}) from None
        if message["type"] == "http.disconnect":
            raise HTTPException(400, "The body was cut short.")
        more = message["more_body"]
        yield message["body"]


def picture_in(body: bytes, content_type: str, query_parameters: Sequence[str]) -> InMemory:
    """Return the body itself, whatever type it claims, or the one file of a multipart form."""
    if not body:
        raise UserError("The body is empty. Send a picture as the body, or as a form's file.")
    kind, parameters = parse_options_header(content_type)
    if kind.lower() != b"multipart/form-data":
        return InMemory(UNNAMED, body)
    fields, files = _parts(body, parameters.get(b"boundary", b""))
    for field in fields:
        name = field.field_name.decode(errors="replace")[:100]
        for parameter in difflib.get_close_matches(name.lower(), query_parameters, 1, cutoff=0.8):
            raise UserError(f"The form has a field {name!r}. Put it in the URL, as in /predict?{parameter}=VALUE.")
    if len(files) == 1:
        return InMemory(files[0].file_name.decode(errors="replace") or UNNAMED, files[0].file_object.getvalue())
    if len(fields) == 1 and not files:  # .NET names no file unless it is told to.
        return InMemory(UNNAMED, fields[0].value or b"")
    raise UserError(f"The form must hold one whole file, but holds {len(files)}. Send each picture by itself.")


def _parts(body: bytes, boundary: bytes) -> tuple[list[Any], list[Any]]:
    fields: list[Any] = []
    files: list[Any] = []

    def keep(parts: list[Any], part: Any) -> None:
        parts.append(part)
        if len(fields) + len(files) > MOST_PARTS:
            raise UserError(f"The form has more than {MOST_PARTS} parts. Send only the picture.")

    try:
        parser = FormParser(
            "multipart/form-data",
            on_field=lambda field: keep(fields, field),
            on_file=lambda file: keep(files, file),
            boundary=boundary,
            config={"MAX_MEMORY_FILE_SIZE": MOST_BYTES},
        )
        parser.write(body)
        parser.finalize()
    except FormParserError as error:
        raise UserError("The form is damaged, or its boundary is not that of its Content-Type.") from error
    if not (fields or files):
        raise UserError("The form is empty or cut short. Send it again, with a picture as its file.")
    return fields, files
