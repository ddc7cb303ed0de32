"""One HTTP request to a webhook, and what its result means for the event."""

import base64
import http.client
import time
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from gluon_models import __version__
from gluon_models.utils.errors import UserError
from gluon_models.video.addresses import without_secrets

CONNECT_TIMEOUT_SECONDS, RESPONSE_TIMEOUT_SECONDS = 10.0, 30.0
MAX_RETRY_AFTER_SECONDS = 600.0
_CONNECTIONS: dict[str, type[http.client.HTTPConnection]] = {
    "http": http.client.HTTPConnection,
    "https": http.client.HTTPSConnection,
}


class Outcome(Enum):
    ACCEPTED = auto()
    REDIRECTED = auto()  # POST-redirect-GET: the receiver has handled the request.
    REJECTED = auto()  # The event is invalid for this receiver.
    UNAVAILABLE = auto()  # The receiver has not handled the request, and would handle no other.
    FAILED = auto()  # An error that may be specific to the event.
    INTERRUPTED = auto()  # The request was read, but the connection ended without a response.
    UNCONFIRMED = auto()  # The request was sent, but the response is late or is not HTTP.


_STATUS_OUTCOMES = {
    **dict.fromkeys(range(200, 300), Outcome.ACCEPTED),
    302: Outcome.REDIRECTED,
    303: Outcome.ACCEPTED,
    **dict.fromkeys((400, 413, 415, 422), Outcome.REJECTED),
    **dict.fromkeys((429, 503), Outcome.UNAVAILABLE),
    504: Outcome.INTERRUPTED,
}


class Response(NamedTuple):
    outcome: Outcome
    cause: str  # For messages.
    retry_after_seconds: float = 0.0


class WebhookClient:
    """Follows no redirect, which would turn the POST into a GET or send the credentials to another host."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            self._connection = _CONNECTIONS[parts.scheme]
            self._host, self._port = (parts.hostname or "").encode("idna").decode(), parts.port
            if not self._host or " " in self._host:
                raise ValueError
        except (KeyError, ValueError):  # Their messages may quote the password.
            raise UserError(
                "The webhook must be a URL like http://host:8080/events. Percent-encode any / ? or # in a password."
            ) from None
        # Many keep their secret in the path.
        self.name = f"The webhook at {'/'.join(without_secrets(url).split('/')[:3])}"
        self._target = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), safe="%/?:@!$&'()*+,;=")
        self._headers = {"Content-Type": "application/json", "User-Agent": f"gluon-models/{__version__}"}
        if parts.username is not None:
            login = unquote(f"{parts.username}:{parts.password or ''}")
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"

    def post(self, body: bytes, idempotency_key: str) -> Response:
        port = self._port or self._connection.default_port
        with closing(self._connection(self._host, port, timeout=CONNECT_TIMEOUT_SECONDS)) as connection:
            try:
                connection.connect()
            except OSError as error:
                return Response(Outcome.UNAVAILABLE, error.strerror or type(error).__name__)
            with suppress(OSError):  # A receiver may respond and close the connection without reading the body.
                connection.request("POST", self._target, body, self._headers | {"Idempotency-Key": idempotency_key})
                return _read_response(connection)
            response = _read_response(connection)
            has_status = response.outcome not in (Outcome.INTERRUPTED, Outcome.UNCONFIRMED)
            return response if has_status else Response(Outcome.UNAVAILABLE, "connection closed during the request")


def _read_response(connection: http.client.HTTPConnection) -> Response:
    try:
        connection.sock.settimeout(RESPONSE_TIMEOUT_SECONDS)
        with connection.getresponse() as response:
            outcome = _STATUS_OUTCOMES.get(response.status, Outcome.FAILED)
            return Response(outcome, f"status {response.status}", parse_retry_after(response.getheader("Retry-After")))
    except TimeoutError:
        return Response(Outcome.UNCONFIRMED, f"no response in {RESPONSE_TIMEOUT_SECONDS:g} s")
    except OSError as error:
        # TCP resets a connection that is closed with unread data, as by a port forwarder whose target is down.
        outcome = Outcome.UNAVAILABLE if type(error) is ConnectionResetError else Outcome.INTERRUPTED
        return Response(outcome, "connection closed without a response")
    except http.client.HTTPException:
        return Response(Outcome.UNCONFIRMED, "invalid HTTP response")


def parse_retry_after(value: str | None) -> float:
    """Return the delay in seconds of a Retry-After header, which is a number or a date. Return 0 if it is invalid."""
    text, seconds = (value or "").strip(), 0.0
    with suppress(ValueError, OverflowError):
        is_number = text.replace(".", "", 1).isdecimal()
        seconds = float(text) if is_number else parsedate_to_datetime(text).timestamp() - time.time()
    return min(max(seconds, 0.0), MAX_RETRY_AFTER_SECONDS)
