"""Skipping static frames, and no others."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from gluon_models.video.playing import without_repeats
from gluon_models.video.sources import Frame, Source

BACKGROUND = (70, 62, 58)
FRAME_COUNT = 10


def count_retained_frames(color, pixels_per_frame, noise_sigma):
    rng, frames = np.random.default_rng(0), []
    for index in range(FRAME_COUNT):
        image = np.full((192, 256, 3), BACKGROUND, np.uint8)
        cv2.circle(image, (40 + pixels_per_frame * index, 96), 15, color, -1)
        image = np.rint(image + rng.normal(0, noise_sigma, image.shape)).astype(np.uint8)
        frames.append(Frame(Source("belt.mp4", Path("belt.mp4"), "video"), image, index, index / 25))
    return len(list(without_repeats(frames)))


@pytest.mark.parametrize(
    ("color", "noise_sigma"),
    [((130, 10, 135), 2), ((120, 52, 58), 2), ((78, 70, 66), 0.5)],
    ids=["equal luminance", "blue channel", "low contrast"],
)
def test_frames_with_motion_are_retained(color, noise_sigma):
    assert count_retained_frames(color, 6, noise_sigma) == FRAME_COUNT


@pytest.mark.parametrize("noise_sigma", [0, 0.5, 1, 2])
def test_a_static_scene_with_sensor_noise_is_sampled_at_five_frames_per_second(noise_sigma):
    assert count_retained_frames((225, 230, 235), 0, noise_sigma) == 2
