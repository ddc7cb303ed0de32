"""COCO train2017 as 256x256 images with YOLO label files, in memory and with each photo's aspect ratio recovered."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from gluon_models.utils.cores import usable_cores
from gluon_models.utils.errors import UserError

PHOTO_SIDE = 256
SOURCE_SIDES = np.arange(120, 641)  # The widths and heights that an original photo may have had.
MAX_LABEL_ERROR = 8e-7  # Of a normalized box edge, from the six decimals of its center and its size.
MAX_SIZE_COUNT = 2000  # Only the most common sizes are tried.
MIN_PRIOR_BOX_COUNT = 5  # With this many boxes, hardly any wrong side fits by chance.


class Photos(NamedTuple):
    classes: tuple[str, ...]
    images: np.ndarray  # (N, 256, 256, 3) BGR bytes
    labels: list[np.ndarray]  # For each photo, rows of class id and normalized x0, y0, x1, y1.
    shapes: np.ndarray  # (N, 2): the original width and height, divided by the longer of the two.


def load_photos(directory: Path, excluded_ids: Collection[int] = (), max_count: int | None = None) -> Photos:
    """Read the photos under `directory`/images that have a label file, but for those in `excluded_ids`."""
    labeled_stems = {path.stem for path in (directory / "labels").iterdir()}
    paths = sorted(
        p for p in (directory / "images").iterdir() if p.stem in labeled_stems and int(p.stem) not in excluded_ids
    )[:max_count]
    images = np.empty((len(paths), PHOTO_SIDE, PHOTO_SIDE, 3), np.uint8)

    def store_image(index: int) -> None:
        image = cv2.imread(str(paths[index]))  # Unlike `read_image`, it leaves the interpreter to the other threads.
        if np.shape(image) != images.shape[1:]:
            raise UserError(f"{paths[index]}: expected {PHOTO_SIDE}x{PHOTO_SIDE} readable pixels.")
        images[index] = image

    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(store_image, range(len(paths))))
    labels = [_read_labels(directory / "labels" / f"{path.stem}.txt") for path in paths]
    classes = tuple((directory / "classes.txt").read_text(encoding="utf-8").splitlines())
    return Photos(classes, images, labels, recover_shapes(labels))


def _read_labels(path: Path) -> np.ndarray:
    rows = np.array(path.read_bytes().split(), float).reshape(-1, 5)
    return np.hstack([rows[:, :1], rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2])


def recover_shapes(labels: list[np.ndarray]) -> np.ndarray:
    """Return each photo's most common size under which all its box edges are multiples of 0.01 pixel, as COCO's are."""
    fits = np.empty((len(labels), 2, len(SOURCE_SIDES)), bool)
    for photo_fits, rows in zip(fits, labels, strict=True):
        hundredths = rows[:MIN_PRIOR_BOX_COUNT, 1:].reshape(-1, 2, 1) * (100 * SOURCE_SIDES)
        photo_fits[:] = (abs(hundredths - hundredths.round()) <= 100 * SOURCE_SIDES * MAX_LABEL_ERROR).all(0)
    certain = fits[[len(rows) >= MIN_PRIOR_BOX_COUNT for rows in labels]].astype(np.float32)
    counts = certain[:, 0].T @ certain[:, 1]
    by_count = np.argsort(-counts, axis=None, kind="stable")[: min(np.count_nonzero(counts), MAX_SIZE_COUNT)]
    widths, heights = np.unravel_index(by_count, counts.shape)
    best = [(width_fits[widths] & height_fits[heights]).argmax() for width_fits, height_fits in fits]
    sizes = SOURCE_SIDES[np.column_stack([widths[best], heights[best]])]
    return sizes / sizes.max(1, keepdims=True)
