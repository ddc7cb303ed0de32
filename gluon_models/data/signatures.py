"""Perceptual signatures, which identify a labeled part after its image was re-encoded, resized, flipped or retaken.

Under a fixed camera all images are nearly equal, so a hash of the whole image cannot tell parts apart. A signature
therefore describes only the region around the labeled objects.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, product

import cv2
import numpy as np

from gluon_models.data.dataset import Sample
from gluon_models.data.detection.reading import BoxSample, boxes_of
from gluon_models.data.near_copies import label_components
from gluon_models.utils.cores import usable_cores
from gluon_models.utils.files import natural_key
from gluon_models.utils.geometry import areas, bounding_boxes, centres, iou, sizes

GRID_SIDE = 8
# `box` encloses all objects, in normalized coordinates times BOX_SCALE. `cells` are mean gray levels around it.
SIGNATURE_DTYPE, BOX_SCALE = np.dtype([("box", "<u2", 4), ("cells", "u1", GRID_SIDE**2)]), 65535
REGION_SCALE, MIN_REGION_SIDE = 1.5, 1 / 24  # Relative to the box, and to the image.
ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE = 1.5, 0.1  # RMS gray levels, and a fraction of the region's contrast.
MAX_SENSOR_NOISE = 8  # Gray levels. Anything stronger is the part's texture.
MIN_CANDIDATE_IOU = 0.3  # Labels that were drawn again overlap by more than this.
POSITION_TOLERANCE = 0.04  # A fraction of the box size.
MAX_SYMMETRY = 0.8  # A region that correlates more with its 180-degree rotation is a generic shape, such as a disk.
MIN_FRAME_IOU, MIN_FRAME_CORRELATION = 0.5, 0.9  # For consecutive frames of a video.

_ORIENTATIONS = list(product((False, True), repeat=3))  # Flip x, flip y, transpose.


class _RegionSampler:
    """Mean gray levels of arbitrary regions of one sample's image."""

    def __init__(self, sample: BoxSample) -> None:
        self._gray = cv2.cvtColor(sample.read(), cv2.COLOR_BGR2GRAY)
        self._integral = cv2.integral(self._gray, sdepth=cv2.CV_64F)
        self.size = np.array(self._gray.shape[::-1])
        corners = boxes_of(item for item in sample.objects if not item.crowd).reshape(-1, 2)
        self.box = bounding_boxes(corners / sample.size)

    def sample_cells(self, boxes: np.ndarray) -> np.ndarray:
        """Return (N, GRID_SIDE, GRID_SIDE) cell means around the (N, 4) normalized `boxes`."""
        from scipy.ndimage import map_coordinates

        regions = _get_regions(boxes) * np.tile(self.size, 2)
        xs, ys = np.linspace(regions[:, :2], regions[:, 2:], GRID_SIDE + 1).transpose(2, 1, 0)
        sums = map_coordinates(
            self._integral, np.broadcast_arrays(ys[:, :, None], xs[:, None]), order=1, mode="nearest"
        )
        return np.diff(np.diff(sums, axis=1), axis=2) * GRID_SIDE**2 / areas(regions)[:, None, None]

    def estimate_cell_noise(self) -> float:
        """Return the standard deviation that sensor noise gives the difference of two cell means around `box`."""
        region = _get_regions(self.box) * np.tile(self.size, 2)
        (x0, y0), (x1, y1) = np.floor(region[:2]).astype(int), np.ceil(region[2:]).astype(int)
        laplacian = cv2.Laplacian(self._gray[y0:y1, x0:x1], cv2.CV_32F)
        pixel_noise = 1.48 * np.median(abs(laplacian)) / np.sqrt(20)  # 20 is the kernel's sum of squares.
        return float(min(pixel_noise, MAX_SENSOR_NOISE) * np.sqrt(2 / max(areas(region) / GRID_SIDE**2, 1)))

    def compute_signature(self) -> np.ndarray:
        box = np.round(self.box * BOX_SCALE)
        return np.array((box, self.sample_cells(box[None] / BOX_SCALE).round().ravel()), SIGNATURE_DTYPE)


def compute_signatures(samples: Sequence[Sample]) -> np.ndarray:
    """Return the signatures of those `samples` that have a labeled box."""
    labeled = [sample for sample in samples if isinstance(sample, BoxSample) and sample.classes]
    with ThreadPoolExecutor(min(usable_cores(), 4)) as pool:
        return np.array(list(pool.map(lambda s: _RegionSampler(s).compute_signature(), labeled)), SIGNATURE_DTYPE)


def identify_parts(samples: Sequence[BoxSample], known_signatures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group `samples`, which all have a labeled box, by the part that they show.

    Returns:
        A part index for each sample, and whether that part matches one of `known_signatures`.
    """
    order = sorted(range(len(samples)), key=lambda index: natural_key(samples[index].image))
    signatures = np.zeros(len(samples), SIGNATURE_DTYPE)  # In name order, as are the other arrays.
    is_known, pairs = np.zeros(len(samples), bool), []
    for rank, index in enumerate(order):
        sampler = _RegionSampler(samples[index])
        signatures[rank] = sampler.compute_signature()
        is_known[rank] = _match_signatures(sampler, known_signatures).any()
        pairs += [(rank, other) for other in np.flatnonzero(_match_signatures(sampler, signatures[:rank]))]
        for start in range(max(rank - 2, 0), rank):
            if _are_video_frames(signatures[start : rank + 1]):
                pairs += [(rank, other) for other in range(start, rank)]
    part_indices = label_components(len(samples), pairs)[np.argsort(order)]
    return part_indices, np.isin(part_indices, part_indices[is_known[np.argsort(order)]])


def _match_signatures(sampler: _RegionSampler, signatures: np.ndarray) -> np.ndarray:
    """Return which of `signatures` show the part in the image of `sampler`, in any of the eight orientations."""
    boxes, cells = signatures["box"] / BOX_SCALE, _center(signatures["cells"])
    own_cells, noise = sampler.sample_cells(sampler.box[None]), sampler.estimate_cell_noise()
    is_distinctive = _is_distinctive(own_cells[0], noise)
    max_shift = np.tile(np.maximum(POSITION_TOLERANCE * sizes(sampler.box), 1.01 / sampler.size), 2)
    matches = np.zeros(len(signatures), bool)
    for orientation in _ORIENTATIONS:
        oriented_boxes = _orient_boxes(boxes, *orientation)
        # The same image: the signature's own region is compared, so the labels need not be equal.
        rows = np.flatnonzero(iou(sampler.box[None], oriented_boxes)[0] >= MIN_CANDIDATE_IOU)
        aligned_cells = _orient_cells(sampler.sample_cells(oriented_boxes[rows]), *orientation)
        matches[rows] |= _are_similar(aligned_cells, cells[rows], noise)
        # The same part after a shift. A generic shape identifies no part, so its position must agree too.
        is_near = (abs(oriented_boxes - sampler.box) <= max_shift).all(1) & (not any(orientation))
        rows = np.flatnonzero(is_near | is_distinctive)
        matches[rows] |= _are_similar(_orient_cells(own_cells, *orientation), cells[rows], noise)
    return matches


def _are_video_frames(signatures: np.ndarray) -> bool:
    """Return whether two consecutive images show one slow object, or three show one at constant velocity."""
    boxes = signatures["box"] / BOX_SCALE
    predicted_box = boxes[:1] if len(boxes) == 2 else 2 * boxes[1:2] - boxes[:1]
    return iou(boxes[-1:], predicted_box).item() >= MIN_FRAME_IOU and all(
        _correlate(a, b) >= MIN_FRAME_CORRELATION for a, b in pairwise(_center(signatures["cells"]))
    )


def _get_regions(boxes: np.ndarray) -> np.ndarray:
    half_sizes = np.maximum(sizes(boxes) * REGION_SCALE, MIN_REGION_SIDE) / 2
    return np.concatenate([centres(boxes) - half_sizes, centres(boxes) + half_sizes], -1).clip(0, 1)


def _orient_boxes(boxes: np.ndarray, flip_x: bool, flip_y: bool, transpose: bool) -> np.ndarray:
    corners = boxes.reshape(-1, 2, 2)[..., :: -1 if transpose else 1]
    return bounding_boxes(np.where([flip_x, flip_y], 1 - corners, corners))


def _orient_cells(cells: np.ndarray, flip_x: bool, flip_y: bool, transpose: bool) -> np.ndarray:
    """Apply the inverse of `_orient_boxes` to (N, side, side) `cells`, and return them flat and centered."""
    cells = cells[:, :: -1 if flip_y else 1, :: -1 if flip_x else 1]
    return _center((cells.swapaxes(1, 2) if transpose else cells).reshape(-1, GRID_SIDE**2))


def _center(cells: np.ndarray) -> np.ndarray:
    return cells - cells.mean(-1, keepdims=True)


def _correlate(a: np.ndarray, b: np.ndarray) -> float:
    return float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-9))


def _compute_tolerance(contrast: np.ndarray, noise: float) -> np.ndarray:
    return np.sqrt(ABSOLUTE_TOLERANCE**2 + (RELATIVE_TOLERANCE * contrast) ** 2 + (1.5 * noise) ** 2)


def _are_similar(cells: np.ndarray, other_cells: np.ndarray, noise: float) -> np.ndarray:
    """Compare rows of centered cells, allowing for a change of exposure."""
    contrast = cells.std(1)
    gain = (contrast / np.maximum(other_cells.std(1), 1e-9)).clip(0.5, 2)
    return (cells - gain[:, None] * other_cells).std(1) <= _compute_tolerance(contrast, noise)


def _is_distinctive(cells: np.ndarray, noise: float) -> bool:
    """Return whether (side, side) `cells` hold more than noise, gradients, straight edges and a symmetric shape."""
    detail = _center(_center(cells).T).ravel()
    has_detail = detail.std() > 2 * _compute_tolerance(cells.std(), noise)
    return bool(has_detail) and _correlate(detail, detail[::-1]) < MAX_SYMMETRY
