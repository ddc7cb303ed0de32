import numpy as np
import pytest
from helpers import noise

from gluon_models.data import image_cache


@pytest.mark.parametrize(("min_disk_image_bytes", "cached_count"), [(1, 5), (10**6, 2)])
def test_only_large_images_beyond_the_memory_budget_are_cached_on_disk(monkeypatch, min_disk_image_bytes, cached_count):
    images, loaded_indices = [noise((40, 30), seed).transpose(1, 0, 2) for seed in range(7)], []
    monkeypatch.setattr(image_cache, "BUDGET_BYTES", 2 * images[0].nbytes)
    monkeypatch.setattr(image_cache, "DISK_BUDGET_BYTES", 3 * images[0].nbytes)
    monkeypatch.setattr(image_cache, "MIN_DISK_IMAGE_BYTES", min_disk_image_bytes)

    def load_image(index):
        loaded_indices.append(index)
        return images[index]

    cache = image_cache.ImageCache(range(7), load_image)
    loaded_indices.clear()
    assert all(np.array_equal(cache[index], image) for index, image in enumerate(images))
    assert loaded_indices == list(range(cached_count, 7))
