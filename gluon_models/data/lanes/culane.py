"""CULane's labels: a `.lines.txt` file for each frame, and split lists such as `list/train_gt.txt`."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from gluon_models.data.dataset import Problem
from gluon_models.data.formats.source import read_lines
from gluon_models.data.lanes.labelme import parse_points
from gluon_models.data.split_names import split_named, strictest
from gluon_models.utils.errors import UserError
from gluon_models.utils.image import IMAGE_SUFFIXES

LABEL_SUFFIX = ".lines.txt"
MASK_DIRECTORY_PREFIX = "laneseg_label"
MAX_LIST_MB = 64
_LISTED_IMAGE = re.compile(rf"(?i).+?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})(?=\s|$)")
_KEY_PART_COUNT = 3  # Driver, clip and frame.


def is_label_file(path: Path) -> bool:
    return path.name.lower().endswith(LABEL_SUFFIX)


def parse_lanes(path: Path) -> list[np.ndarray]:
    """Return one lane for each line of `x y x y ...`. An empty file is a frame with no lane."""
    lanes = []
    for number, line in read_lines(path):
        try:
            lanes.append(parse_points(np.array(line.split(), float).reshape(-1, 2)))
        except ValueError as error:
            raise UserError(f"{path}: line {number} must be pairs of numbers, as `x y x y ...`.") from error
    return lanes


def read_split_lists(
    files: Sequence[Path], images: Collection[Path], problems: list[Problem]
) -> dict[Path, str | None]:
    """Return the split of each of `images` that a list names."""
    by_tail: dict[tuple[str, ...], list[Path]] = {}
    for image in images:
        for length in range(1, _KEY_PART_COUNT + 1):
            by_tail.setdefault(image.parts[-length:], []).append(image)
    splits: dict[Path, str | None] = {}
    for file in files:
        if file.suffix.lower() != ".txt" or is_label_file(file) or not (split := split_named(file)):
            continue
        names = [match[0] for _, line in read_lines(file, MAX_LIST_MB) if (match := _LISTED_IMAGE.match(line))]
        matches = [
            by_tail.get(Path(name.replace("\\", "/").lstrip("/")).parts[-_KEY_PART_COUNT:], []) for name in names
        ]
        splits |= {image: strictest([split, splits.get(image)]) for match in matches for image in match}
        if missing := [name for name, match in zip(names, matches, strict=True) if not match]:
            problems.append(Problem(str(file), f"lists {len(missing)} images without a label, such as {missing[0]}."))
    return splits
