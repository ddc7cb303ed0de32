"""Converting a decoded frame to the image that a player would show."""

from fractions import Fraction

import av
import cv2
import numpy as np

from gluon_models.video.deinterlacing import deinterlace

MAX_SAMPLE_ASPECT_RATIO = 4  # A ratio beyond this, or below its inverse, is treated as invalid metadata.
_ROTATIONS = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}


def convert_frame(frame: av.VideoFrame, sample_aspect_ratio: Fraction | None) -> np.ndarray:
    """Return `frame` as BGR: deinterlaced, with square pixels, and upright."""
    pixels = deinterlace(frame.to_ndarray(format="bgr24"), frame.interlaced_frame)
    ratio = float(sample_aspect_ratio or 1)
    if 1 < max(ratio, 1 / ratio) <= MAX_SAMPLE_ASPECT_RATIO:  # One axis is enlarged, so that no detail is lost.
        size = round(frame.width * max(ratio, 1)), round(frame.height / min(ratio, 1))
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC)
    rotation = _ROTATIONS.get(frame.rotation % 360)
    return np.ascontiguousarray(pixels) if rotation is None else cv2.rotate(pixels, rotation)
