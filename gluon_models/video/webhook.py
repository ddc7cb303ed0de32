"""Posting events to a URL from a background thread, with retries that neither repeat an action nor block the queue."""

import json
import logging
import threading
import uuid
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from gluon_models.utils.errors import UserError
from gluon_models.video.retrying import pauses
from gluon_models.video.webhook_client import Outcome, Response, WebhookClient

MAX_QUEUE_LENGTH = 100_000
DRAIN_TIMEOUT_SECONDS = 60.0  # At the end of a video, for one more event to be resolved.
ABORT_TIMEOUT_SECONDS = 3.0  # The same, after Ctrl-C or an error.
MAX_INTERRUPTED_ATTEMPTS = 2  # The receiver may have acted on each of them.
MAX_BLOCKING_ATTEMPTS = 4  # After these, a failing event is deferred and later ones are sent first.
MAX_ISOLATED_ATTEMPTS = 5  # Failures of a deferred event, counted only once the receiver has accepted another.
log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Request:
    index: int
    body: bytes
    idempotency_key: str = field(default_factory=lambda: str(uuid.uuid4()))
    outcome_counts: Counter[Outcome] = field(default_factory=Counter)
    accepted_count_at_deferral: int | None = None  # None until it is deferred.
    isolated_failure_count: int = 0


class Webhook:
    """Use it in a `with` block, whose end waits for the events that are still to be delivered."""

    def __init__(self, url: str) -> None:
        self._client = WebhookClient(url)
        self._queue: deque[_Request] = deque()
        self._deferred: deque[_Request] = deque()  # Retried in rotation while `_queue` is empty.
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._posted_count = self._accepted_count = self._resolved_count = 0
        self._backoff_delays = pauses()
        self._retry_after_seconds = 0.0
        self._is_failing = self._is_overflowing = self._has_reported_redirect = False

    def __enter__(self) -> "Webhook":
        threading.Thread(target=self._deliver_all, name="webhook", daemon=True).start()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            self._drain(is_aborting=error_type is not None)
        finally:
            with self._changed:
                self._closed.set()
                self._changed.notify_all()
        if missed_count := self._posted_count - self._accepted_count:
            message = (
                f"{self._client.name} did not confirm {missed_count} of {self._posted_count} events. "
                "Check that it is up, and responds with a 2xx status."
            )
            if error_type is None:
                raise UserError(message)
            log.warning("%s", message)

    def post(self, event: Mapping[str, Any]) -> None:
        """Queue `event`, and return at once."""
        body = json.dumps(event).encode()
        with self._changed:
            if len(self._queue) + len(self._deferred) >= MAX_QUEUE_LENGTH:
                if not self._is_overflowing:
                    log.warning(
                        "%s is %d events behind, so the oldest are dropped.", self._client.name, MAX_QUEUE_LENGTH
                    )
                self._is_overflowing = True
                (self._deferred or self._queue).popleft()
                self._resolved_count += 1
            self._queue.append(_Request(self._posted_count, body))
            self._posted_count += 1
            self._changed.notify_all()

    def _drain(self, is_aborting: bool) -> None:
        """Wait until every event is resolved, or none has been for the timeout plus the receiver's Retry-After."""
        with self._changed:
            while self._resolved_count < self._posted_count:
                if is_aborting:
                    has_progress = self._wait_for_progress(ABORT_TIMEOUT_SECONDS)
                else:
                    has_progress = self._wait_for_progress(DRAIN_TIMEOUT_SECONDS)
                    has_progress = has_progress or self._wait_for_progress(self._retry_after_seconds)
                if not has_progress:
                    return

    def _wait_for_progress(self, timeout: float) -> bool:
        initial_count = self._resolved_count
        return self._changed.wait_for(lambda: self._resolved_count > initial_count, timeout)

    def _deliver_all(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._deferred or self._closed.is_set())
                if self._closed.is_set():
                    return
                request = (self._queue or self._deferred).popleft()
            response = self._client.post(request.body, request.idempotency_key)
            with self._changed:
                if self._closed.is_set():
                    return
                self._retry_after_seconds = 0.0
                self._handle_response(request, response)
                self._changed.notify_all()
                if self._is_failing:
                    self._wait_before_next_attempt(request, response)

    def _handle_response(self, request: _Request, response: Response) -> None:
        outcome = response.outcome
        request.outcome_counts[outcome] += 1
        if outcome is Outcome.FAILED and request.accepted_count_at_deferral not in (None, self._accepted_count):
            request.isolated_failure_count += 1
        if outcome in (Outcome.ACCEPTED, Outcome.REDIRECTED):
            self._record_acceptance(response)
        elif (
            outcome in (Outcome.REJECTED, Outcome.UNCONFIRMED)
            or request.outcome_counts[Outcome.INTERRUPTED] >= MAX_INTERRUPTED_ATTEMPTS
            or request.isolated_failure_count >= MAX_ISOLATED_ATTEMPTS
        ):
            log.warning("%s did not confirm an event (%s). It won't be sent again.", self._client.name, response.cause)
            self._is_failing = False
        else:
            self._schedule_retry(request, response)
            return
        self._resolved_count += 1
        self._is_overflowing &= bool(self._queue)

    def _record_acceptance(self, response: Response) -> None:
        if self._is_failing:
            log.info("%s accepts events again.", self._client.name)
            self._deferred = deque(sorted(self._deferred, key=attrgetter("index")))
        if response.outcome is Outcome.REDIRECTED and not self._has_reported_redirect:
            log.warning(
                "%s responds with status 302, which counts as delivered. If it redirects to a login page or to "
                "HTTPS, the events are lost: correct the URL.",
                self._client.name,
            )
            self._has_reported_redirect = True
        self._accepted_count += 1
        self._is_failing, self._backoff_delays = False, pauses()

    def _schedule_retry(self, request: _Request, response: Response) -> None:
        if not self._is_failing:
            log.warning("%s failed (%s). Events are kept for it, and tried again.", self._client.name, response.cause)
        self._is_failing = True
        # While others are deferred, the order is already lost, so blocking the queue would gain nothing.
        max_attempts = 1 if self._deferred else MAX_BLOCKING_ATTEMPTS
        if request.accepted_count_at_deferral is None and request.outcome_counts[Outcome.FAILED] >= max_attempts:
            request.accepted_count_at_deferral = self._accepted_count
        if request.accepted_count_at_deferral is None:
            self._queue.appendleft(request)
        else:
            self._deferred.append(request)

    def _wait_before_next_attempt(self, request: _Request, response: Response) -> None:
        """Honor Retry-After, and back off. A new event does not wait for the backoff of a deferred one."""
        self._retry_after_seconds = response.retry_after_seconds
        self._changed.wait_for(self._closed.is_set, response.retry_after_seconds)
        is_deferred = request.accepted_count_at_deferral is not None
        self._changed.wait_for(
            lambda: self._closed.is_set() or (is_deferred and self._queue),
            next(self._backoff_delays) - response.retry_after_seconds,
        )
