"""`serve --source`."""

import json
from contextlib import closing, contextmanager

import cv2
import numpy as np
from cameras import wait_until
from helpers import write
from serving import DETECTOR, PillCamera, serving

from gluon_models.video.codec import VideoWriter


@contextmanager
def listening(server, query="", headers={}):  # noqa: B006
    """Yield an iterator over each event's number and object."""

    def events(lines):
        for line in lines:
            if line.startswith(b"id: "):
                yield int(line[4:]), json.loads(next(lines).removeprefix(b"data: "))

    with server.connect() as connection:
        connection.request("GET", f"/events{query}", headers=headers)
        response = connection.getresponse()
        assert response.headers["Content-Type"].startswith("text/event-stream")
        yield events(iter(response))


def patch(server, **places):
    return server.ask("PATCH", "/watch", json.dumps(places), {"Content-Type": "application/json"})


def write_pill_video(path):
    pills = PillCamera().picture()
    with closing(VideoWriter(path, pills.shape[1::-1])) as writer:
        for number in range(20):
            writer.write(np.roll(pills, 2 * number, 1), number / 25)
    return path


def test_a_videos_events_are_those_of_watch(cli, capsys, tmp_path):
    write_pill_video(tmp_path / "a.mp4")
    printed = cli("watch", DETECTOR, tmp_path / "a.mp4", "--zone", "0,0,1,1", "--line", "0.5,0,0.5,1")[1]
    expected = list(map(json.loads, printed.splitlines()))
    with serving(source=str(tmp_path / "a.mp4"), zone=[0, 0, 1, 1], line=[0.5, 0, 0.5, 1]) as server:
        wait_until(lambda: server.ask("GET", "/watch").json["status"] == "ended")
        with listening(server, "?recent=1000") as events:
            assert [next(events)[1] for _ in expected] == expected
        crossings = [event for event in expected if event["event"] == "cross"]
        assert server.ask("GET", "/watch").json["counts"] == crossings[-1]["counts"]
    assert capsys.readouterr().out == printed


def test_drawing_on_an_ended_video_replays_it_without_delivering_events_again(tmp_path, capsys):
    def wait_for_end(server):
        return wait_until(lambda: (state := server.ask("GET", "/watch").json)["status"] == "ended" and state)

    video, snapshot_directory = write_pill_video(tmp_path / "a.mp4"), tmp_path / "snapshots"
    with serving(source=str(video), zone=[0, 0, 1, 1], line=[0.5, 0, 0.5, 1], snapshots=snapshot_directory) as server:
        first_pass, snapshots = wait_for_end(server), sorted(snapshot_directory.rglob("*.jpg"))
        assert capsys.readouterr().out and snapshots and any(first_pass["counts"].values())
        assert patch(server, line=[0.5, 0, 0.5, 0]).status == 400
        assert (
            patch(server, line=[0.1, 0, 0.1, 1]).json["replay"] and patch(server, line=[0.5, 0, 0.5, 1]).status == 200
        )
        replay = wait_for_end(server)
        assert all(replay[key] == first_pass[key] for key in ("counts", "zone_counts", "events"))
        assert replay["first_event_id"] > first_pass["first_event_id"]
        assert patch(server, line=None, zone=None).json["zone_counts"] == {}
    assert not capsys.readouterr().out and sorted(snapshot_directory.rglob("*.jpg")) == snapshots


def test_a_redrawn_zone_counts_from_zero():
    def get_state(server):
        return server.ask("GET", "/watch").json

    with PillCamera() as camera, serving(source=camera.url, zone=[0, 0, 1, 1]) as server:
        wait_until(lambda: get_state(server)["zone_counts"].get("enter") == 4)
        assert patch(server, zone=[0, 0, 0.01, 0.01]).json["zone_counts"] == {}
        wait_until(lambda: get_state(server)["events"].get("leave") == 4)
        assert get_state(server)["zone_counts"] == {}


def test_a_camera_is_followed_through_a_new_zone_an_outage_and_a_listeners_return(capsys):
    with PillCamera() as camera, serving(source=camera.url) as server:
        frame = wait_until(lambda: server.ask("GET", "/frame.jpg").body)
        assert cv2.imdecode(np.frombuffer(frame, np.uint8), cv2.IMREAD_COLOR).shape == camera.picture().shape
        assert patch(server, zone=[0, 0, 2, 1]).status == 400 and patch(server, webhook="a").status == 422
        with listening(server) as events:
            assert patch(server, zone=[0, 0, 1, 1]).json["zone"] == [0, 0, 1, 1]
            number, event = next(events)
        assert event["event"] == "enter" and server.ask("GET", f"/events/{number}.jpg").body.startswith(b"\xff\xd8")
        camera.drop()
        wait_until(lambda: server.ask("GET", "/watch").json["status"] == "offline")
        told = server.ask("GET", "/watch").body + server.ask("GET", "/metrics").body
        assert b"gluon_models_source_online 0" in told
        with listening(server, headers={"Last-Event-ID": str(number)}) as returned, listening(server) as new:
            assert next(returned)[0] == number + 1
            camera.start()
            assert next(new)[1]["event"] == "online"  # An old event must not open a barrier again.
    assert "hunter" not in told.decode() + "".join(capsys.readouterr())


def test_a_removed_allow_list_gives_an_event(tmp_path):
    path = write(tmp_path / "allowed.csv", "京A12345")
    with (
        PillCamera() as camera,
        serving("plate", source=camera.url, allow=[path]) as server,
        listening(server) as events,
    ):
        path.unlink()
        event = next(event for _, event in events if event["event"] == "allow_list_error")
    assert event["file"] == str(path) and "can't be read" in event["cause"] and "id" not in event


def test_stopping_ends_the_streams_of_events():
    with PillCamera() as camera:
        with serving(source=camera.url) as server:
            listener = server.begin(b"GET /events HTTP/1.1\r\nHost: localhost\r\n\r\n")
            listener.recv(1)
        with listener:
            assert listener.makefile("rb").read().endswith(b"0\r\n\r\n")


def test_a_refused_password_ends_the_server(cli):
    with PillCamera() as camera:
        status, _, errors = cli("serve", DETECTOR, "--port", 0, "--source", camera.url.replace("hunter", "gatherer"))
    assert status == 2 and "401" in errors and "gatherer" not in errors
