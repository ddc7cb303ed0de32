"""What light and a cheap camera do to a picture. Images are BGR uint8, and no pixel changes place."""

import math
from functools import cache

import cv2
import numpy as np

_TILE = 512


def between(rng: np.random.Generator, low: float, high: float) -> float:
    """Return what `rng.uniform` would, in a third of the time."""
    return low + (high - low) * rng.random()


def weather(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Return a mildly damaged copy of `image`, for augmenting real photos."""
    return record(rng, blur(rng, expose(rng, shade(rng, image, 0.5), 0.5), 0.4), 0.4)


def shade(rng: np.random.Generator, image: np.ndarray, strength: float) -> np.ndarray:
    """Sometimes add uneven light, the edge of a shadow, or glare. `strength` runs from 0 to 1."""
    height, width = image.shape[:2]
    effect = rng.random()
    if effect > 0.5:
        return image
    if effect < 0.25:
        light = (255 - 150 * strength * rng.random((2, 4))).astype(np.uint8)
    elif effect < 0.4:
        light = np.full((24, 32), 255, np.uint8)
        left, right = (rng.random(2) * 20 - 2).astype(int)
        shadow = np.array([[0, -2], [32, -2], [32, right], [0, left]], np.int32)
        cv2.fillConvexPoly(light, shadow, (255 - strength * between(rng, 60, 160),), cv2.LINE_AA)
    else:
        light = (170 * strength * rng.random((3, 6)) ** 4).astype(np.uint8)
    field = cv2.cvtColor(cv2.resize(light, (width, height)), cv2.COLOR_GRAY2BGR)
    if effect < 0.4:
        return cv2.multiply(image, field, scale=1 / 255)
    return cv2.add(cv2.multiply(image, ~field, scale=1 / 255), field)


def expose(rng: np.random.Generator, image: np.ndarray, strength: float) -> np.ndarray:
    """Change the exposure, white balance, saturation and haze."""
    saturation = 1 + strength * between(rng, -0.75, 0.35)
    gain = math.exp(strength * between(rng, -0.6, 0.5))
    haze = strength * between(rng, -0.25, 0.7) * rng.random()
    if rng.random() < 0.1 * strength:  # Night.
        gain, haze = 0.6 * gain, 0.3 * haze
    cast = strength * (0.4 if rng.random() < 0.15 else 0.1)
    matrix = []
    for channel in range(3):
        scale = gain * (1 - haze) * (1 + between(rng, -cast, cast))
        row = [scale * (1 - saturation) * luma for luma in (0.114, 0.587, 0.299)]
        row[channel] += scale * saturation
        matrix.append([*row, 150 * haze])
    return cv2.transform(image, np.array(matrix, np.float32))


def blur(rng: np.random.Generator, image: np.ndarray, strength: float) -> np.ndarray:
    """Sometimes defocus or shake the image: at full strength, over about five pixels."""
    effect = rng.random()
    if effect < 0.35:
        return cv2.GaussianBlur(image, (5, 5), 0.4 + strength * between(rng, 0, 0.9))
    if effect < 0.5:
        angle, reach = between(rng, 0, math.pi), 0.6 + strength * between(rng, 0, 1.7)
        x, y = round(reach * math.cos(angle)), round(reach * math.sin(angle))
        streak = np.zeros((5, 5), np.float32)
        cv2.line(streak, (2 - x, 2 - y), (2 + x, 2 + y), (1,))
        return cv2.filter2D(image, -1, streak / streak.sum())
    return image


def record(rng: np.random.Generator, image: np.ndarray, strength: float) -> np.ndarray:
    """Sometimes add sensor noise, the halos of in-camera sharpening, and JPEG blocks."""
    if rng.random() < 0.6:
        amount = 0.3 * strength * rng.random() ** 2
        image = cv2.addWeighted(image, 1, grain(rng, image.shape[1], image.shape[0]), amount, -128 * amount)
    if rng.random() < 0.25:
        amount = between(rng, 0.3, 0.5 + 1.2 * strength)
        image = cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (5, 5), 0), -amount, 0)
    if rng.random() < 0.2 + 0.3 * strength:
        quality = int(95 - 65 * strength * rng.random())
        image = cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_COLOR)
    return image


def grain(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    """Return read-only BGR noise with a mean of 128 and a deviation of about 40."""
    tile = _grain_tile(int(rng.random() * 2), 1 + max(width, height) // _TILE)
    x, y = int(rng.random() * (len(tile) - width)), int(rng.random() * (len(tile) - height))
    return tile[y : y + height, x : x + width]


@cache
def _grain_tile(coarseness: int, repeats: int) -> np.ndarray:
    rng = np.random.default_rng(coarseness)
    side = _TILE >> coarseness
    noise = rng.normal(128, 36, (side, side, 1)) + rng.normal(0, 18, (side, side, 3))
    tile = cv2.resize(noise.clip(0, 255).astype(np.uint8), (_TILE, _TILE), interpolation=cv2.INTER_CUBIC)
    tile = np.tile(tile, (repeats, repeats, 1))
    tile.flags.writeable = False
    return tile
