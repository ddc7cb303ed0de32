"""Decoded training images, cached in memory and, if they are large, in a temporary file."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic

import numpy as np

from gluon_models.data.dataset import S
from gluon_models.utils.cores import usable_cores

BUDGET_BYTES = 1 << 30
DISK_BUDGET_BYTES = 16 << 30
MIN_DISK_IMAGE_BYTES = 2 << 20  # A smaller image decodes fast enough to be read again for each example.


class ImageCache(Generic[S]):
    """Fills at once, so that forked processes share one copy. It then stays as it is: evicting gains nothing."""

    def __init__(self, samples: Sequence[S], load: Callable[[S], np.ndarray]) -> None:
        self._load = load
        self._images: dict[S, np.ndarray] = {}
        loaded, byte_count = _load_in_batches(samples, load), 0
        for sample, image in loaded:
            self._images[sample] = image
            byte_count += image.nbytes
            if byte_count >= BUDGET_BYTES:
                break
        if len(self._images) < len(samples) and byte_count >= MIN_DISK_IMAGE_BYTES * len(self._images):
            self._images |= _map_to_disk(loaded)

    def __getitem__(self, sample: S) -> np.ndarray:
        image = self._images.get(sample)
        return self._load(sample) if image is None else image


def _load_in_batches(samples: Sequence[S], load: Callable[[S], np.ndarray]) -> Iterator[tuple[S, np.ndarray]]:
    """Yield each sample with its image. No thread is alive while the generator is suspended, so forking is safe."""
    thread_count = min(usable_cores(), 8)
    for start in range(0, len(samples), 4 * thread_count):
        batch = samples[start : start + 4 * thread_count]
        with ThreadPoolExecutor(thread_count) as pool:
            images = list(pool.map(load, batch))
        yield from zip(batch, images, strict=True)


def _map_to_disk(loaded: Iterator[tuple[S, np.ndarray]]) -> dict[S, np.ndarray]:
    """Return memory-mapped copies of the uint8 images that fit into DISK_BUDGET_BYTES and half of the free space.

    A training window then reads only its own rows. The file has no name, and is released with the last array.
    """
    max_byte_count = min(DISK_BUDGET_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 2)
    locations = {}
    with tempfile.TemporaryFile() as file:
        for sample, image in loaded:
            if file.tell() + image.nbytes > max_byte_count:
                break
            locations[sample] = file.tell(), image.shape
            image.tofile(file)
        if not locations:
            return {}
        buffer = np.memmap(file, np.uint8, "r")
    return {sample: np.ndarray(shape, np.uint8, buffer, offset) for sample, (offset, shape) in locations.items()}
