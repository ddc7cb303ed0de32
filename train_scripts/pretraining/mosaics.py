"""Mosaic augmentation in two halves: loaders plan the geometry and the targets, and the GPU renders the pixels."""

import math

import numpy as np
import torch
from coco_photos import PHOTO_SIDE, Photos

from gluon_models.core.recipe import Recipe
from gluon_models.data.detection.transforms import Augmentation, Scene, sample_color_transform
from gluon_models.engine.learner import Batch
from gluon_models.utils.geometry import areas, box_corners, sizes
from gluon_models.utils.image import PAD_GREY

SINGLE_SIDES, MOSAIC_SIDES = (272, 540), (184, 460)  # The ranges of a photo's longer side, in input pixels.
STRETCH = 1.2
COLOR = Augmentation(colour=0.4, hue=0.02)
GRAY_PROBABILITY = 0.05
MOSAIC_PROBABILITY, MOSAIC_UNTIL = 0.6, 0.9
MIN_VISIBILITY, MIN_BOX_SIDE = 0.2, 3
MAX_OBJECTS = 64  # Every batch is padded to this, so that one compiled graph serves the run.
# A plan has the seam's x and y; for each quadrant a photo index, 2 scales and 2 offsets; and a 3x4 color matrix.
SEAM, PLACEMENTS, COLOR_MATRIX = slice(0, 2), slice(2, 22), slice(22, 34)


class MosaicPlanner:
    """A trainer's feed whose batches hold plans in place of images."""

    def __init__(self, photos: Photos, net: Recipe, side: int, batch_size: int, seed: int) -> None:
        self._photos, self._net, self._side, self._batch_size, self._seed = photos, net, side, batch_size, seed
        self.steps_per_epoch = math.ceil(len(photos.labels) / batch_size)

    def batch(self, step: int, progress: float) -> Batch:
        rng = np.random.default_rng([self._seed, step])
        plans, scenes = zip(*(self.plan_mosaic(rng, progress) for _ in range(self._batch_size)), strict=True)
        encoded = [self._net.encode(scene) for scene in scenes]
        cell_weights, *per_object = zip(*(targets.arrays for targets in encoded), strict=True)
        padded = [np.zeros((len(plans), MAX_OBJECTS, field[0].shape[1]), np.float32) for field in per_object]
        for array, field in zip(padded, per_object, strict=True):
            for index, rows in enumerate(field):
                array[index, : len(rows)] = rows
        return Batch(np.stack(plans), [np.stack(cell_weights), *padded], sum(targets.amount for targets in encoded))

    def plan_mosaic(self, rng: np.random.Generator, progress: float) -> tuple[np.ndarray, Scene]:
        """Return one example's plan, and its objects on a blank image. A single photo has the seam in the corner."""
        side, is_mosaic = self._side, progress < MOSAIC_UNTIL and rng.random() < MOSAIC_PROBABILITY
        x, y = (rng.uniform(0.25, 0.75, 2) * side).round() if is_mosaic else (side, side)
        quadrants = np.array([(0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)])
        indices = rng.integers(len(self._photos.labels), size=4)
        longer_sides = np.exp(rng.uniform(*np.log(MOSAIC_SIDES if is_mosaic else SINGLE_SIDES), (4, 1)))
        extents = self._photos.shapes[indices] * longer_sides * STRETCH ** (rng.uniform(-0.5, 0.5, (4, 1)) * [1, -1])
        # Overshooting by a little puts a photo's edge at its quadrant's edge more often, as letterboxing does.
        origins = quadrants[:, :2] + rng.uniform(-0.25, 1.25, (4, 2)).clip(0, 1) * (sizes(quadrants) - extents)
        is_mirrored = rng.random(4) < 0.5
        origins[is_mirrored, 0] += extents[is_mirrored, 0]
        extents[is_mirrored, 0] *= -1

        labels = [self._photos.labels[index] for index in indices[: 4 if is_mosaic else 1]]
        owners, rows = np.repeat(np.arange(len(labels)), [len(rows) for rows in labels]), np.concatenate(labels)
        whole = np.sort(rows[:, 1:].reshape(-1, 2, 2) * extents[owners, None] + origins[owners, None], axis=1)
        boxes = whole.clip(quadrants[owners, None, :2], quadrants[owners, None, 2:]).reshape(-1, 4)
        is_kept = (areas(boxes) >= MIN_VISIBILITY * areas(whole.reshape(-1, 4))) & (sizes(boxes).min(1) >= MIN_BOX_SIDE)
        kept = np.flatnonzero(is_kept)[:MAX_OBJECTS]
        scene = Scene(np.broadcast_to(0, (side, side, 3)), box_corners(boxes[kept]), rows[kept, 0].astype(int))

        color_matrix = sample_color_transform(COLOR, rng)
        if rng.random() < GRAY_PROBABILITY:
            color_matrix[:] = color_matrix.mean(0)
        scales = PHOTO_SIDE / extents  # From input coordinates to the stored photo's.
        placements = np.column_stack([indices, scales, -origins * scales])
        return np.concatenate([(x, y), placements.ravel(), color_matrix.ravel()], dtype=np.float32), scene


def render_mosaics(images: torch.Tensor, plans: torch.Tensor, side: int) -> torch.Tensor:
    """Return the (N, side, side, 3) BGR values that `plans` describe, sampled bilinearly from all photos' `images`."""
    centers = torch.arange(side, device=plans.device) + 0.5
    xs, ys = centers[None, None, :, None], centers[None, :, None, None]
    seam_x, seam_y = plans[:, SEAM, None, None, None].unbind(1)
    top_left, top_right, bottom_left, bottom_right = plans[:, PLACEMENTS].reshape(-1, 4, 1, 1, 5).unbind(1)
    top, bottom = torch.where(xs < seam_x, top_left, top_right), torch.where(xs < seam_x, bottom_left, bottom_right)
    index, scale_x, scale_y, offset_x, offset_y = torch.where(ys < seam_y, top, bottom).split(1, 3)
    us, vs = xs * scale_x + offset_x, ys * scale_y + offset_y
    is_inside = (us >= 0) & (us <= PHOTO_SIDE) & (vs >= 0) & (vs <= PHOTO_SIDE)
    us, vs = us - 0.5, vs - 0.5
    first_bytes = index.long() * (PHOTO_SIDE * PHOTO_SIDE * 3) + torch.arange(3, device=plans.device)

    def sample_neighbor(column_step: int, row_step: int) -> torch.Tensor:
        columns, rows = (
            (t.floor() + step).clamp(0, PHOTO_SIDE - 1).long() for t, step in ((us, column_step), (vs, row_step))
        )
        return images.view(-1)[first_bytes + (rows * PHOTO_SIDE + columns) * 3].float()

    upper, lower = (torch.lerp(sample_neighbor(0, step), sample_neighbor(1, step), us - us.floor()) for step in (0, 1))
    blue, green, red = torch.lerp(upper, lower, vs - vs.floor()).split(1, 3)
    from_blue, from_green, from_red, bias = plans[:, COLOR_MATRIX].reshape(-1, 1, 1, 3, 4).unbind(4)
    colors = blue * from_blue + green * from_green + red * from_red + bias
    return torch.where(is_inside, colors.clamp(0, 255), PAD_GREY)
