import base64
import json
import socket
import threading
import time
from email.utils import formatdate

import pytest
from cameras import LoopbackServer, wait_until

import gluon_models as gm
from gluon_models.video import retrying, webhook, webhook_client
from gluon_models.video.webhook import Webhook


class Receiver(LoopbackServer):
    """Answers with `statuses` in turn, and then with 200. None hangs up without an answer."""

    def __init__(self, *statuses):
        super().__init__()
        self.statuses, self.requests, self.events = list(statuses), [], []
        self.url = f"http://gate:hunter%402@127.0.0.1:{self.port}/hooks/hunter?key=hunter"
        self.extra_headers, self.request_times, self.requested_ids = b"", [], []
        self.answering = threading.Event()
        self.answering.set()

    def answer(self, request):
        event = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        self.requests.append(request)
        self.request_times.append(time.monotonic())
        self.requested_ids.append(event["id"])
        self.answering.wait()
        status = self.get_status(event)
        if status == 200:
            self.events.append(event)
        if status:
            request.wfile.write(b"HTTP/1.0 %d X\r\nLocation: /elsewhere\r\n%b\r\n" % (status, self.extra_headers))

    def get_status(self, event):
        return self.statuses.pop(0) if self.statuses else 200


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_PAUSE", 0.005)
    monkeypatch.setattr(retrying, "LONGEST_PAUSE", 0.02)


EVENTS = [{"event": "plate", "id": number, "text": "粤B12345"} for number in range(20)]


def post_all(hook):
    for event in EVENTS:
        hook.post(event)


def test_events_arrive_in_order_through_every_kind_of_failure(capsys):
    with Receiver(500, None, 200, 307, 404, 409, *[429, 503] * 4) as receiver, Webhook(receiver.url) as hook:
        post_all(hook)
    assert receiver.events == EVENTS and "hunter" not in capsys.readouterr().err
    assert {request.path for request in receiver.requests} == {"/hooks/hunter?key=hunter"}
    headers = [request.headers for request in receiver.requests]
    assert base64.b64decode(headers[0]["Authorization"].removeprefix("Basic ")) == b"gate:hunter@2"
    keys = [header["Idempotency-Key"] for header in headers]
    assert keys[0] == keys[2] != keys[3] and len(set(keys)) == len(EVENTS)


def test_nothing_is_lost_while_the_receiver_is_down(capsys):
    receiver = Receiver()
    with Webhook(receiver.url) as hook:
        post_all(hook)
        wait_until(lambda: "failed" in capsys.readouterr().err)
        receiver.start()
    receiver.drop()
    assert receiver.events == EVENTS


def test_a_hanging_receiver_holds_nothing_up_and_past_the_bound_the_oldest_are_dropped(monkeypatch):
    monkeypatch.setattr(webhook, "MAX_QUEUE_LENGTH", 4)
    with Receiver() as receiver, pytest.raises(gm.UserError, match="confirm 15 of"), Webhook(receiver.url) as hook:
        receiver.answering.clear()
        hook.post(EVENTS[0])
        wait_until(lambda: receiver.requests)
        for event in EVENTS[1:]:
            hook.post(event)
        assert receiver.events == []
        receiver.answering.set()
    assert receiver.events == EVENTS[:1] + EVENTS[-4:]


def test_a_rejected_event_holds_no_other_back():
    with Receiver(422) as receiver, pytest.raises(gm.UserError, match="confirm 1 of"), Webhook(receiver.url) as hook:
        post_all(hook)
    assert receiver.events == EVENTS[1:]


@pytest.mark.parametrize(("status", "warning_count"), [(302, 1), (303, 0)])
def test_a_redirect_after_the_post_is_a_delivery(capsys, status, warning_count):
    with Receiver(*[status] * 100) as receiver, Webhook(receiver.url) as hook:
        post_all(hook)
    assert receiver.requested_ids == list(range(20)) and capsys.readouterr().err.count("302,") == warning_count


def test_a_response_may_take_longer_than_the_connect_timeout(monkeypatch):
    monkeypatch.setattr(webhook_client, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with Receiver() as receiver, Webhook(receiver.url) as hook:
        receiver.answering.clear()
        hook.post(EVENTS[0])
        wait_until(lambda: receiver.requests)
        time.sleep(0.3)
        receiver.answering.set()
    assert receiver.requested_ids == [0]


def test_an_event_is_not_sent_again_after_a_response_timeout(monkeypatch):
    monkeypatch.setattr(webhook_client, "RESPONSE_TIMEOUT_SECONDS", 0.05)
    with Receiver() as receiver:
        receiver.answering.clear()
        with pytest.raises(gm.UserError, match="confirm 2 of 2"), Webhook(receiver.url) as hook:
            hook.post(EVENTS[0])
            hook.post(EVENTS[1])
        wait_until(lambda: len(receiver.requested_ids) >= 2)
        receiver.answering.set()
    assert sorted(receiver.requested_ids) == [0, 1]


@pytest.mark.parametrize("status", [None, 504])
def test_an_event_that_may_have_been_handled_is_sent_at_most_twice(status):
    with Receiver(*[status] * 100) as receiver, pytest.raises(gm.UserError), Webhook(receiver.url) as hook:
        post_all(hook)
    assert receiver.requested_ids == sorted([*range(20)] * 2)


def test_a_reset_before_the_request_is_read_counts_as_unavailable():
    def close_unread():
        with listener.accept()[0] as connection:
            wait_until(lambda: connection.recv(4096, socket.MSG_PEEK).endswith(b"{}"))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=close_unread, daemon=True).start()
        response = webhook_client.WebhookClient(f"http://127.0.0.1:{listener.getsockname()[1]}").post(b"{}", "key")
    assert response.outcome is webhook_client.Outcome.UNAVAILABLE


@pytest.mark.parametrize("status", [500, 502, 404, 409])
def test_events_that_always_fail_block_no_others_and_are_abandoned(status):
    receiver = Receiver()
    receiver.get_status = lambda event: status if event["id"] in (0, 7) else 200
    with receiver, pytest.raises(gm.UserError, match="confirm 2 of 20"), Webhook(receiver.url) as hook:
        post_all(hook)
    assert receiver.events == EVENTS[1:7] + EVENTS[8:]
    assert receiver.requested_ids.count(0) == webhook.MAX_BLOCKING_ATTEMPTS + webhook.MAX_ISOLATED_ATTEMPTS


def test_no_event_is_abandoned_while_the_receiver_fails_on_all(monkeypatch):
    monkeypatch.setattr(retrying, "LONGEST_PAUSE", 0.001)
    with Receiver(*[500] * 250) as receiver, Webhook(receiver.url) as hook:
        post_all(hook)
    first_event, *later_events = receiver.events
    assert later_events == [event for event in EVENTS if event != first_event]


@pytest.mark.parametrize("status", [429, 503, 500])
def test_retry_after_is_honored(status):
    receiver = Receiver(status)
    receiver.extra_headers = b"Retry-After: 0.3\r\n"
    with receiver, Webhook(receiver.url) as hook:
        post_all(hook)
    assert receiver.events == EVENTS and receiver.request_times[1] - receiver.request_times[0] >= 0.3


def test_retry_after_is_seconds_or_a_date():
    values = ["120", "9" * 400, "-1", "nan", "soon", "", None, formatdate(0, usegmt=True)]
    assert list(map(webhook_client.parse_retry_after, values)) == [120, 600, 0, 0, 0, 0, 0, 0]
    assert 200 < webhook_client.parse_retry_after(formatdate(time.time() + 300, usegmt=True)) <= 300


def test_a_receiver_that_never_returns_is_reported_at_the_end(monkeypatch):
    monkeypatch.setattr(webhook, "DRAIN_TIMEOUT_SECONDS", 0.05)
    with pytest.raises(gm.UserError, match="confirm 20 of") as error, Webhook(Receiver().url) as hook:
        post_all(hook)
    assert "hunter" not in str(error.value)


@pytest.mark.parametrize("url", ["127.0.0.1/hunter", "file:///hunter", "http://a:hunter/2@127.0.0.1/", "http://", ""])
def test_what_is_no_web_address_is_refused(url):
    with pytest.raises(gm.UserError, match="must be a URL") as error:
        Webhook(url)
    assert "hunter" not in str(error.value)
