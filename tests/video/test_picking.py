from contextlib import closing

import cv2
import numpy as np
import pytest
from helpers import save_image, write

from gluon_models.utils.image import read_image
from gluon_models.video import picking
from gluon_models.video.codec import VideoWriter

VISITS = {40: 10, 41: 60, 90: 110}  # The only frames with something in them, and where it is.


def record(path, length=120):
    """Write a noisy view of an empty yard."""
    path.parent.mkdir(parents=True, exist_ok=True)
    video, rng = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 25, (160, 96)), np.random.default_rng(0)
    for number in range(length):
        frame = rng.integers(95, 105, (96, 160, 3), np.uint8)
        if number in VISITS:
            frame[30:60, VISITS[number] : VISITS[number] + 20] = 220
        video.write(frame)
    video.release()
    return path


def numbers(folder):
    return sorted(int(path.stem.rpartition("_")[2]) for path in folder.rglob("*.jpg"))


def test_brief_visits_are_picked_and_the_empty_view_only_once(cli, tmp_path):
    status, printed, errors = cli("frames", record(tmp_path / "yard.avi"), "--out", tmp_path / "out", "--count", 10)
    assert status == 0 and "4 frames" in printed and "Only 4" in errors
    assert numbers(tmp_path / "out") == [0, *VISITS]
    assert read_image(tmp_path / "out/yard.avi_000041.jpg")[45, 70].min() > 200


def test_a_visit_that_differs_only_in_color_is_picked(tmp_path):
    with closing(VideoWriter(tmp_path / "yard.mp4", (160, 96))) as writer:
        for index in range(10):
            frame = np.full((96, 160, 3), 62, np.uint8)
            frame[30:60, 40:70] = (130, 10, 135) if index == 4 else 62
            writer.write(frame, index / 25)
    picking.pick_frames([tmp_path / "yard.mp4"], tmp_path / "out")
    assert numbers(tmp_path / "out") == [0, 4]


def test_long_videos_are_thinned_evenly(tmp_path, monkeypatch):
    monkeypatch.setattr(picking, "MOST_CANDIDATES", 64)
    picking.pick_frames([record(tmp_path / "yard.avi")], tmp_path / "out")
    assert numbers(tmp_path / "out") == [0, 40, 90]


def test_videos_of_one_name_are_picked_from_together(tmp_path):
    videos = [record(tmp_path / "a/yard.avi", 41), record(tmp_path / "b/yard.avi")]
    assert picking.pick_frames(videos, tmp_path / "out") == 4
    assert numbers(tmp_path / "out") == [0, *VISITS] and numbers(tmp_path / "out/2") == [41, 90]


def test_a_cut_video_gives_what_it_has(cli, tmp_path):
    content = record(tmp_path / "yard.avi").read_bytes()
    status, _, errors = cli(
        "frames", write(tmp_path / "cut.avi", content[: len(content) // 2]), "--out", tmp_path / "out"
    )
    assert status == 0 and "cut.avi" in errors and numbers(tmp_path / "out") == [0, 40, 41]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("a.jpg --out new", "a.jpg: not a video"),
        ("broken.mp4 --out new", "broken.mp4: can't be opened"),
        ("broken.mp4 --out .", "exists already"),
        ("broken.mp4 --out new --count 0", "from 1 to 2000"),
    ],
)
def test_mistakes(cli, tmp_path, monkeypatch, line, words):
    monkeypatch.chdir(tmp_path)
    save_image(tmp_path / "a.jpg")
    write(tmp_path / "broken.mp4", "no video")
    status, _, errors = cli("frames", *line.split())
    assert status == 2 and words in errors and not (tmp_path / "new").exists()
