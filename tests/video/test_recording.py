"""A camera's recording across restarts, kills and a full disk."""

from contextlib import closing

import pytest
from helpers import noise, python, write

from gluon_models.video import recording
from gluon_models.video.codec import read_video
from gluon_models.video.recording import Recorder

RECORDING_SCRIPT = """
import os, resource, signal, sys, pathlib, numpy
from gluon_models.video.recording import Recorder
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
recorder = Recorder(pathlib.Path(sys.argv[1], "camera.mp4"))
for index in range(100):
    recorder.write(numpy.random.default_rng(index).integers(0, 256, (48, 64, 3), "uint8"), index / 10)
os.kill(os.getpid(), signal.SIGKILL)
"""


def read_segment_times(directory):
    return [[frame.seconds for frame in read_video(str(path))] for path in sorted(directory.glob("camera_*.mp4"))]


def test_recorders_replace_no_file(tmp_path):
    existing_path = write(tmp_path / "camera.mp4", "an earlier recording")
    for frame_count in (1, 2, 3):
        with closing(Recorder(existing_path)) as recorder:
            for index in range(frame_count):
                recorder.write(noise(), index)
    assert read_segment_times(tmp_path) == [[0], [0, 1], [0, 1, 2]]
    assert existing_path.read_text() == "an earlier recording"


def test_a_segment_ends_at_its_duration_or_a_change_of_size(tmp_path):
    limit = recording.SEGMENT_SECONDS
    with closing(Recorder(tmp_path / "camera.mp4")) as recorder:
        for seconds, width in ((0, 64), (0.5, 64), (limit - 1, 64), (limit, 64), (limit + 1, 64), (limit + 2, 32)):
            recorder.write(noise((width, 48)), seconds)
    assert read_segment_times(tmp_path) == [[0, 0.5, limit - 1], [0, 1], [0]]


@pytest.mark.parametrize(("size_limit", "min_frame_count"), [(10**9, 90), (80_000, 20)], ids=["kill", "full disk"])
def test_an_interrupted_recording_stays_readable(tmp_path, size_limit, min_frame_count):
    process = python(RECORDING_SCRIPT, tmp_path, size_limit)
    assert process.returncode == -9 if size_limit == 10**9 else "can't be written" in process.stderr
    (times,) = read_segment_times(tmp_path)
    assert len(times) >= min_frame_count and times == pytest.approx([index / 10 for index in range(len(times))])
