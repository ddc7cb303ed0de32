"""A plate's rows and its colour, in a rectified picture."""

import math

import cv2
import numpy as np

from gluon_models.data.plates.grammar import PROVINCES

MAX_MONOCHROME_CHROMA = 6  # The spread of a pixel's channels that compression noise explains.
MONOCHROME_PERCENTILE = 97  # Leaves room for a colored timestamp overlay.
OVEREXPOSED_LEVEL, MIN_OVEREXPOSED_FRACTION = 200, 0.2
_LEVELS = np.linspace(0, 1, 256)[None, :, None]
_BLUE_TINT = ((1 - _LEVELS) * (170, 70, 20) + _LEVELS * (240, 235, 230)).astype(np.uint8)
_HIGHLIGHT_GAMMA = (255 * _LEVELS**4).astype(np.uint8)


def is_monochrome(image: np.ndarray) -> bool:
    """Return whether a BGR image has no color, as from an infrared camera."""
    samples = cv2.resize(image, (24, 24), interpolation=cv2.INTER_NEAREST)
    return bool(np.mean(np.ptp(samples, axis=2) <= MAX_MONOCHROME_CHROMA) * 100 >= MONOCHROME_PERCENTILE)


def is_overexposed(plate: np.ndarray) -> bool:
    return bool(np.mean(plate >= OVEREXPOSED_LEVEL) >= MIN_OVEREXPOSED_FRACTION)


def tint_blue(image: np.ndarray) -> np.ndarray:
    """Map a monochrome BGR image's black to blue, the background of most plates that the models were trained on."""
    return cv2.LUT(image, _BLUE_TINT)


def get_infrared_variants(view: np.ndarray) -> list[np.ndarray]:
    """Return the views to read of an overexposed monochrome plate. Erosion thins the strokes that bloom widens."""
    return [view, tint_blue(view), tint_blue(cv2.erode(view, np.ones((2, 2), np.uint8)))]


def expand_highlights(image: np.ndarray) -> np.ndarray:
    """Apply a gamma of 4, which restores contrast to a plate that an infrared lamp overexposes."""
    return cv2.LUT(image, _HIGHLIGHT_GAMMA)


def unfold(plate: np.ndarray) -> np.ndarray:
    """Return a rectified two-row plate as one row of the same size, with the top row on the left."""
    height, width = plate.shape[:2]
    # The rows part at 0.375 of the height. The cuts overlap, to forgive corners that are a little off.
    top = plate[: math.ceil(0.42 * height), int(0.19 * width) : math.ceil(0.81 * width)]
    bottom = plate[int(0.34 * height) :]
    split = round(0.38 * width)
    return np.hstack([cv2.resize(top, (split, height)), cv2.resize(bottom, (width - split, height))])


def plate_colour(plate: np.ndarray, text: str = "") -> str:
    """Return blue, yellow, green, white or black for a rectified BGR plate of one or two rows that reads `text`."""
    face = cv2.resize(plate, (80, 20))[3:17, 4:76]
    grey = cv2.cvtColor(face, cv2.COLOR_BGR2GRAY).astype(np.float32)
    relief = grey - cv2.blur(grey, (15, 1))
    is_light = (relief > 0).view(np.uint8)
    # Lettering covers less than the ground, so light lettering skews the relief upwards, and dark downwards.
    skew = float(np.vdot(relief * relief, relief)) / relief.size / (cv2.meanStdDev(relief)[1].item() ** 3 + 1e-6)
    # The light parts serve as a white reference, which takes out much of a colour cast.
    light_blue, light_green = _tints(face, is_light)
    dark_blue, dark_green = _tints(face, 1 - is_light)
    blueness = dark_blue - 0.5 * light_blue
    if skew > 0 and dark_green - max(dark_blue, 0) > 0.3 + max(light_green, 0):
        return "green"  # Airport plates are white on green.
    if skew > -0.45 and blueness > 0.09 - 0.5 * min(skew, 0):
        return "blue"
    if skew > 0:
        return "black"
    # A new-energy plate is greenest at the bottom right, and white or yellow at the top left.
    blue, green = _tints(face[9:, 24:], is_light[9:, 24:])
    _, corner_green = _tints(face[:4, :20], is_light[:4, :20])
    if green > max(blue, 0) + 0.25 or (green > 0.05 and green > corner_green + 0.09):
        return "green"
    if len(text) == 8 and text[0] in PROVINCES and text[1:].isascii():
        return "green"  # Only new-energy plates have this form, and glare bleaches theirs.
    return "yellow" if min(green, 0) - blue > 0.2 else "white"


def _tints(image: np.ndarray, mask: np.ndarray) -> tuple[float, float]:
    """Return log(blue / red) and log(green / red) under `mask`: ratios, so that exposure does not matter."""
    blue, green, red = (channel + 8 for channel in cv2.mean(image, mask)[:3])
    return math.log(blue / red), math.log(green / red)
