"""Standard output that is unread, or on a full disk."""

import errno
import io
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest
from cameras import wait_until
from serving import DETECTOR, Client, PillCamera

from gluon_models.cli import background_writer, commands
from gluon_models.cli.background_writer import BackgroundWriter
from gluon_models.cli.main import run


@contextmanager
def start_with_full_pipe(code, *arguments):
    """Yield a Python process whose standard output is a full pipe that is never read."""
    read_descriptor, write_descriptor = os.pipe()
    os.set_blocking(write_descriptor, False)
    with suppress(BlockingIOError):
        while True:
            os.write(write_descriptor, bytes(4096))
    os.set_blocking(write_descriptor, True)
    command = [sys.executable, "-c", code, *map(str, arguments)]
    with subprocess.Popen(command, stdout=write_descriptor, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
            os.close(read_descriptor)
            os.close(write_descriptor)


def test_serve_keeps_watching_and_stops_on_sigterm_while_its_output_is_unread():
    code = "from gluon_models.cli.main import main; raise SystemExit(main())"
    with PillCamera() as camera:
        arguments = ["serve", DETECTOR, "--port", 0, "--zone", "0,0,1,1", "--source", camera.url]
        with start_with_full_pipe(code, *arguments) as process:
            address = next(line for line in process.stderr if line.startswith("Serving at"))
            client = Client("127.0.0.1", int(address.rpartition(":")[2]))
            wait_until(lambda: client.ask("GET", "/watch").json["events"].get("enter"))
            camera.drop()
            wait_until(lambda: client.ask("GET", "/watch").json["status"] == "offline")
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0 and "could not be written to standard output" in process.stderr.read()


def test_a_command_with_blocked_output_stops_on_the_first_sigterm():
    code = """
import signal, sys, types
from gluon_models.cli.main import run
def command():
    print("buffered")
    signal.raise_signal(signal.SIGTERM)
sys.stdout = open(1, "w")
sys.modules["gluon_models.cli.fake"] = types.SimpleNamespace(command=command)
sys.exit(run("fake.command"))"""
    with start_with_full_pipe(code) as process:
        assert process.wait(60) == 130


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_gives_a_status_that_systemd_restarts(monkeypatch, capsys):
    monkeypatch.setattr(commands, "print_event", lambda: print("event", flush=True), raising=False)
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        assert run("commands.print_event") == 1
    assert "standard output can't be written (No space left" in capsys.readouterr().err


def test_queued_lines_are_written_whole_once_the_disk_has_space(monkeypatch, capsys):
    class Disk(io.BytesIO):
        capacity = 3

        def write(self, data):
            if self.tell() >= self.capacity:
                raise OSError(errno.ENOSPC, "No space left")
            return super().write(data[: self.capacity - self.tell()])

    monkeypatch.setattr(background_writer, "RETRY_SECONDS", 0.01)
    monkeypatch.setattr(background_writer, "MAX_BACKLOG_BYTES", 8)
    monkeypatch.setattr(background_writer, "STALL_TIMEOUT_SECONDS", 60)
    disk = Disk()
    writer = BackgroundWriter(disk, "output")
    for data in (b"first\n", b"second", b"\n", b"third", b"\n"):
        writer.write(data)
    wait_until(lambda: disk.tell() == 3)
    disk.capacity = 100
    writer.close()
    assert disk.getvalue() == b"first\nsecond\n" and "1 lines could not be written" in capsys.readouterr().err
