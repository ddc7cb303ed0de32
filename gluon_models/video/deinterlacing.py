"""Removing the combing that motion leaves in an interlaced frame.

FFmpeg's deinterlacers delay each frame by one, and must process every frame, including those that are then dropped.
They also rely on a flag that recorders omit when they encode an analog camera's fields as progressive frames.
"""

import cv2
import numpy as np

INTERLACED_HEIGHTS = frozenset({480, 486, 576, 1080})  # Of NTSC, PAL and 1080i.
BLOCK_SIZE = 16
COLUMN_STEP = 4  # Combing is measured on every fourth column.
# A block is combed if its mean curvature across fields exceeds COMB_RATIO times that within fields, plus COMB_MARGIN.
# In progressive content, including noise and 1-pixel lines, the first is no greater than the second.
COMB_RATIO, COMB_MARGIN = 1.3, 4.0
MIN_UNFLAGGED_BLOCK_COUNT = 4
_ACROSS_FIELDS = np.array([[-1], [2], [-1]], np.float32)
_WITHIN_FIELD = np.array([[-1], [0], [2], [0], [-1]], np.float32)


def deinterlace(pixels: np.ndarray, is_flagged: bool) -> np.ndarray:
    """Return BGR `pixels` with the bottom field interpolated in combed regions. Static regions keep both fields.

    Args:
        pixels: A frame at its coded size.
        is_flagged: Whether the stream marks the frame as interlaced. If not, only `INTERLACED_HEIGHTS` are examined.
    """
    height, width = pixels.shape[:2]
    if min(height, width) < BLOCK_SIZE or not (is_flagged or height in INTERLACED_HEIGHTS):
        return pixels
    combed_blocks = _find_combed_blocks(pixels)
    if np.count_nonzero(combed_blocks) < (1 if is_flagged else MIN_UNFLAGGED_BLOCK_COUNT):
        return pixels
    above, below = pixels[:-2:2], pixels[2::2]
    combed_regions = cv2.dilate(combed_blocks, np.ones((5, 5), np.uint8))
    mask = cv2.resize(combed_regions, (width, len(above)), interpolation=cv2.INTER_NEAREST)
    result = pixels.copy()
    result[1:-1:2] = cv2.copyTo(cv2.addWeighted(above, 0.5, below, 0.5, 0), mask, pixels[1:-1:2].copy())
    return result


def _find_combed_blocks(pixels: np.ndarray) -> np.ndarray:
    """Return a uint8 mask with one element for each block of about `BLOCK_SIZE` pixels square."""
    height, width = pixels.shape[:2]
    column_count, row_count = width // BLOCK_SIZE, height // BLOCK_SIZE
    sample_size = column_count * BLOCK_SIZE // COLUMN_STEP, height
    samples = cv2.resize(pixels, sample_size, interpolation=cv2.INTER_NEAREST)[: row_count * BLOCK_SIZE]
    luma = cv2.cvtColor(samples, cv2.COLOR_BGR2GRAY)

    def compute_curvature(kernel: np.ndarray) -> np.ndarray:
        curvature = cv2.convertScaleAbs(cv2.filter2D(luma, cv2.CV_16S, kernel))
        return cv2.resize(curvature, (column_count, row_count), interpolation=cv2.INTER_AREA)

    threshold = COMB_RATIO * compute_curvature(_WITHIN_FIELD) + COMB_MARGIN
    return (compute_curvature(_ACROSS_FIELDS) > threshold).astype(np.uint8)
