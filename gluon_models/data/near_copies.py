"""Finding pictures that are nearly the same: frames of one video, augmented copies and resaved files."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from gluon_models.utils.cores import usable_cores
from gluon_models.utils.files import natural_key
from gluon_models.utils.geometry import sizes

THUMBNAIL_SIDE, OUTLINE_SIDE = 48, 16
MAX_FINE_SEARCH_COUNT = 10_000  # Among more images, candidates are found by fewer frequencies.
NEIGHBOURS, NEXT_FRAMES = 8, 2  # How many pictures each is compared with: the most alike, and the next by name.
SAME_PIXELS = 12  # Grey levels, in the thumbnail.
LARGEST_SCENE = 50  # More pictures of one scene than this, or than a fifth of the set, are a fixed camera's.


class Tolerance(NamedTuple):
    correlation: float  # The least, of the pictures' outlines.
    shift: float  # The most, of an object's edges, as a share of its size.
    look: float  # The most grey levels by which an object changes.


STILL = Tolerance(correlation=0.85, shift=0.2, look=12)
MOVING = Tolerance(correlation=0.6, shift=0.75, look=24)  # For pictures that follow each other by name.


class Likeness(IntEnum):
    NONE = 0
    SCENE = 1  # The same view, with other objects.
    OBJECTS = 2  # Like objects in the same places too, which under a fixed camera may be chance.
    COPY = 3  # The same picture, or the next frame.


class View(NamedTuple):
    image: Path
    thumbnail: np.ndarray
    boxes: np.ndarray  # As shares of the picture.
    names: Sequence[str]


Link = tuple[int, int, Likeness]


def thumbnail_of(pixels: np.ndarray) -> np.ndarray:
    small = cv2.resize(pixels, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(small, cv2.COLOR_BGR2GRAY)


def find_links(views: Sequence[View]) -> list[Link]:
    """Return the pairs that are alike. Each picture meets only a few others, so the time grows as n log n."""
    if len(views) < 2:
        return []
    outlines = _compute_outlines(view.thumbnail for view in views)
    by_name = sorted(range(len(views)), key=lambda index: natural_key(views[index].image))
    adjacent = {
        (min(pair), max(pair))
        for gap in range(1, NEXT_FRAMES + 1)
        for pair in zip(by_name, by_name[gap:], strict=False)
    }
    links = list(_augmented_together(views))
    for a, b in sorted(adjacent | set(_similar(outlines, outlines))):
        correlation = float(np.vdot(outlines[a], outlines[b]))
        links.append((a, b, _likeness(views[a], views[b], correlation, (a, b) in adjacent)))
    backdrops = _compute_outlines(map(_without_objects, views))
    mirrored = outlines[:, :, ::-1], outlines[:, ::-1]
    turned = (np.rot90(outlines, turns, (1, 2)) for turns in (1, 2))
    for known, wanted in ((backdrops, backdrops), *((outlines, each) for each in (*mirrored, *turned))):
        links += [(a, b, Likeness.SCENE) for a, b in _similar(known, wanted)]
    return [link for link in links if link[2]]


def group_copies(count: int, links: Sequence[Link]) -> np.ndarray:
    """Return a group number for each picture. Where a weak likeness would join too many, only a stronger one counts."""
    groups = _components(count, links, Likeness.COPY)
    for likeness, most in ((Likeness.OBJECTS, count / 2), (Likeness.SCENE, min(LARGEST_SCENE, count / 5))):
        wider = _components(count, links, likeness)
        is_small = np.bincount(wider)[wider] <= most
        groups = np.where(is_small, wider + count * (Likeness.COPY - likeness), groups)
    return groups


def _components(count: int, links: Sequence[Link], least: Likeness) -> np.ndarray:
    return label_components(count, [link[:2] for link in links if link[2] >= least])


def label_components(node_count: int, edges: Sequence[tuple[int, int]]) -> np.ndarray:
    """Return the index of each node's connected component."""
    from scipy.sparse import coo_array, csgraph  # SciPy is slow to import, and prediction doesn't need it.

    pairs = np.array(edges, np.int32).reshape(-1, 2)
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (node_count, node_count))
    return csgraph.connected_components(graph, directed=False)[1]


def _compute_outlines(thumbnails: Iterable[np.ndarray]) -> np.ndarray:
    """Return each image's coarse shapes, without its lighting, at unit length."""
    size = (OUTLINE_SIDE, OUTLINE_SIDE)
    small = np.array([cv2.resize(each.astype(np.float32), size, interpolation=cv2.INTER_AREA) for each in thumbnails])
    # A Gaussian blur of the identity's columns is that blur as a matrix, which applies to all images at once.
    identity = np.eye(OUTLINE_SIDE, dtype=np.float32)
    fine, coarse = (cv2.GaussianBlur(identity, (1, 0), 0, sigmaY=sigma) for sigma in (0.7, 3))
    shapes = fine @ small @ fine.T - coarse @ small @ coarse.T
    # Capped, so that the whole scene counts, and not just its brightest object.
    shapes = np.tanh(shapes / np.maximum(np.median(abs(shapes), axis=(1, 2), keepdims=True), 2))
    return shapes / np.maximum(np.linalg.norm(shapes, axis=(1, 2), keepdims=True), 1e-3)


def _without_objects(view: View) -> np.ndarray:
    """Return the thumbnail with its objects painted over, unless they are most of it."""
    mask = np.zeros_like(view.thumbnail)
    for x0, y0, x1, y1 in (view.boxes * THUMBNAIL_SIDE).astype(int).tolist():
        mask[y0 : y1 + 1, x0 : x1 + 1] = 1
    is_minor = 0 < cv2.countNonZero(mask) < mask.size / 2
    return cv2.inpaint(view.thumbnail, mask, 1, cv2.INPAINT_NS) if is_minor else view.thumbnail


def _similar(outlines: np.ndarray, wanted: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield pairs of which one's outline shows the same scene as the other's `wanted` one."""
    from scipy.fft import dct
    from scipy.spatial import KDTree

    # In 36 dimensions, a k-d tree's query time grows almost linearly with its size.
    frequency_count = 6 if len(outlines) <= MAX_FINE_SEARCH_COUNT else 4
    basis = dct(np.eye(OUTLINE_SIDE, dtype=np.float32), axis=0, norm="ortho")[:frequency_count]
    keys, queries = ((basis @ each @ basis.T).reshape(len(each), -1) for each in (outlines, wanted))
    reach = (2 - 2 * STILL.correlation) ** 0.5
    tree = KDTree(keys)
    _, nearest = tree.query(queries, NEIGHBOURS + 1, eps=3, distance_upper_bound=2 * reach, workers=usable_cores())
    for column in nearest.T:
        rows = np.flatnonzero((column < len(keys)) & (column != np.arange(len(keys))))
        rows = rows[np.einsum("nij,nij->n", wanted[rows], outlines[column[rows]]) >= STILL.correlation]
        yield from zip(np.minimum(rows, column[rows]).tolist(), np.maximum(rows, column[rows]).tolist(), strict=True)


def _augmented_together(views: Sequence[View]) -> Iterator[Link]:
    """Roboflow names each copy of a.jpg like a_jpg.rf.<hash>.jpg."""
    first: dict[str, int] = {}
    for index, view in enumerate(views):
        if name := re.match(r"(.+)\.rf\.\w{16,}", view.image.stem):
            yield first.setdefault(name[1], index), index, Likeness.COPY


def _likeness(a: View, b: View, correlation: float, adjacent: bool) -> Likeness:
    if adjacent and correlation >= MOVING.correlation and _same_objects(a, b, MOVING):
        return Likeness.COPY
    if correlation < STILL.correlation:
        return Likeness.NONE
    are_empty = not len(a.boxes) and not len(b.boxes)
    if not are_empty and not _same_objects(a, b, STILL):
        return Likeness.SCENE
    if adjacent or _difference(a.thumbnail, b.thumbnail).max() <= SAME_PIXELS:
        return Likeness.COPY
    return Likeness.SCENE if are_empty else Likeness.OBJECTS


def _difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return how far two thumbnails differ, once they are equally bright."""
    return abs(a - b * (a.mean() / max(b.mean(), 1)))


def _same_objects(a: View, b: View, tolerance: Tolerance) -> bool:
    """Return whether most objects have a partner of their class that lies near and looks the same."""
    if not len(a.boxes) or not len(b.boxes):
        return False
    extents = np.tile(np.maximum(sizes(a.boxes), 1e-6), 2)
    shifts = (abs(a.boxes[:, None] - b.boxes) / extents[:, None]).max(2)
    shifts[np.array(a.names)[:, None] != np.array(b.names)] = np.inf
    pairs = [(ours, theirs) for ours, theirs in enumerate(shifts.argmin(1)) if shifts[ours, theirs] <= tolerance.shift]
    if len(pairs) <= max(shifts.shape) / 2:
        return False
    gain = a.thumbnail.mean() / max(b.thumbnail.mean(), 1)
    looks = [abs(_patch(a, ours) - gain * _patch(b, theirs)).mean() for ours, theirs in pairs[:5]]
    return bool(np.median(looks) <= tolerance.look)


def _patch(view: View, index: int, side: int = 6) -> np.ndarray:
    """Return the inner part of a box, as its rim is blurred with what lies around it."""
    box = view.boxes[index] * THUMBNAIL_SIDE
    x0, y0, x1, y1 = box + np.tile(sizes(box), 2) * [0.15, 0.15, -0.15, -0.15]
    across, down = (x1 - x0) / side, (y1 - y0) / side
    to_thumbnail = np.array([[across, 0, x0 + across / 2 - 0.5], [0, down, y0 + down / 2 - 0.5]], np.float32)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(view.thumbnail, to_thumbnail, (side, side), None, flags, cv2.BORDER_REPLICATE).astype(
        np.float32
    )
