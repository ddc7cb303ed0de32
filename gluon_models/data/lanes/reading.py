"""Reading lane labels: TuSimple JSON lines, CULane, LabelMe JSON, or the prepared form with its masks."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gluon_models.data.dataset import (
    Dataset,
    Problem,
    Sample,
    inspect_images,
    list_files,
    parse_each,
    split_by_file_name,
)
from gluon_models.data.lanes import culane, labelme
from gluon_models.data.pairing import ImageFinder, ImageNames, pair_labels
from gluon_models.data.split_names import split_named, split_of, strictest
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike, holds, read_text
from gluon_models.utils.image import is_image, read_image, size_of

PREPARED_FOLDERS = ("gt_image", "gt_binary_image", "gt_instance_image")
MAX_JSON_MB = 256
LINE_POINT_COUNT = 8


@dataclass(frozen=True, eq=False)
class LaneSample(Sample):
    lanes: tuple[np.ndarray, ...]  # Each (P, 2), top to bottom.
    rows: np.ndarray  # Where the lanes are scored.


class _Label(NamedTuple):
    source: Path
    lanes: list[np.ndarray]
    rows: np.ndarray | None = None
    size: tuple[int, int] | None = None
    split: str | None = None


def scoring_rows(size: tuple[int, int]) -> np.ndarray:
    """Return TuSimple's rows, 160 to 710 of 720, for a frame of any size."""
    return np.arange(16, 72) * size[1] / 72


def _json_files(files: Sequence[Path], key: bytes) -> list[Path]:
    return [file for file in files if file.suffix.lower() == ".json" and holds(file, key)]


def _masks(files: Sequence[Path]) -> list[Path]:
    return [file for file in files if PREPARED_FOLDERS[2] in file.parts and is_image(file)]


def looks_like_lane_set(files: Sequence[Path]) -> bool:
    if _masks(files) or any(map(culane.is_label_file, files)) or _json_files(files, b'"h_samples"'):
        return True
    return labelme.looks_like_lane_labels(_json_files(files, b'"shapes"'))


def read_lane_set(data: PathLike) -> Dataset[LaneSample]:
    """Read a folder, or one TuSimple label file."""
    one_file = Path(data).is_file()
    root, files = list_files(data, or_file=True)
    problems: list[Problem] = []
    images = [f for f in files if is_image(f) and not set(PREPARED_FOLDERS[1:]) & set(f.parts)]
    if tusimple := [Path(data)] if one_file else _json_files(files, b'"h_samples"'):
        labels = _read_tusimple(tusimple, images, problems)
    elif masks := _masks(files):
        labels = _read_prepared(masks, images, files, problems)
    elif any(map(culane.is_label_file, files)):
        images = [i for i in images if not any(part.startswith(culane.MASK_DIRECTORY_PREFIX) for part in i.parts)]
        labels = _read_culane(files, images, root, problems)
    elif labelme_files := _json_files(files, b'"shapes"'):
        labels = _read_labelme(labelme_files, images, root, problems)
    else:
        raise UserError(f"{root}: no lane labels found. TuSimple JSON, CULane, LabelMe JSON and masks are read.")
    samples = []
    for image, facts in inspect_images(list(labels), problems).items():
        label = labels[image]
        if label.size not in (None, facts.size):
            sizes = "labelled at {}x{}, but {} is {}x{}.".format(*label.size or (), image.name, *facts.size)
            problems.append(Problem(str(label.source), f"{sizes} Left out."))
            continue
        lanes = tuple(_sort_and_interpolate(lane) for lane in label.lanes if len(lane) > 1)
        if short := sum(len(lane) == 1 for lane in label.lanes):
            problems.append(Problem(str(label.source), f"{short} lanes of {image.name} have one point only. Left out."))
        rows = scoring_rows(facts.size) if label.rows is None else label.rows
        split = strictest([label.split, split_of(image, root)])
        samples.append(facts.sample(LaneSample, image, split, lanes, rows))
    # A TuSimple clip has 19 unlabelled frames before its labelled one.
    clips = {image.parent for image in labels} if tusimple else set()
    unlabelled = [] if one_file else [i for i in images if i not in labels and i.parent not in clips]
    return Dataset(root, split_by_file_name(samples), problems, unlabelled)


def _sort_and_interpolate(lane: np.ndarray) -> np.ndarray:
    """Return `lane` from top to bottom. A straight line gets points between its ends, as curve fits need them."""
    lane = lane[np.argsort(lane[:, 1], kind="stable")]
    return np.linspace(lane[0], lane[1], LINE_POINT_COUNT, dtype=np.float32) if len(lane) == 2 else lane


def _read_tusimple(files: Sequence[Path], images: Sequence[Path], problems: list[Problem]) -> dict[Path, _Label]:
    finder = ImageFinder(images)
    labels: dict[Path, _Label] = {}
    for file, text in parse_each(files, lambda path: read_text(path, MAX_JSON_MB), problems).items():
        for number, line in enumerate(text.splitlines(), 1):
            if not line.strip():
                continue
            try:
                entry = json.loads(line)
                rows, name = np.array(entry["h_samples"], np.float32), str(entry["raw_file"])
                lanes = [
                    labelme.parse_points([p for p in zip(map(float, xs), rows, strict=True) if not p[0] < 0])
                    for xs in entry["lanes"]
                ]
            except (ValueError, KeyError, TypeError, RecursionError) as error:
                problems.append(Problem(str(file), f"line {number} is no TuSimple label ({error!r}). Left out."))
                continue
            # Every frame is called 20.jpg, so its clip's folder has to agree too.
            image = finder.find(name, file, parts_needed=2)
            if image is None:
                problems.append(Problem(str(file), f"line {number}: {name} is not there. Left out."))
                continue
            # The download lists its test frames twice, once without their lanes.
            earlier = labels.get(image)
            split = strictest([split_named(file), earlier.split if earlier else None])
            label = earlier if earlier and earlier.lanes else _Label(file, lanes, rows)
            labels[image] = label._replace(split=split)
    return labels


def _read_labelme(
    files: Sequence[Path], images: Sequence[Path], root: Path, problems: list[Problem]
) -> dict[Path, _Label]:
    parsed = parse_each(files, labelme.parse_lane_shapes, problems)
    problems.extend(Problem(str(file), note) for file, shapes in parsed.items() for note in shapes.notes)
    pairs = pair_labels(dict.fromkeys(parsed, ""), ImageNames(images), root, problems)
    return {image: _Label(file, parsed[file].lanes, size=parsed[file].size) for image, file in pairs.items()}


def _read_culane(
    files: Sequence[Path], images: Sequence[Path], root: Path, problems: list[Problem]
) -> dict[Path, _Label]:
    parsed = parse_each(filter(culane.is_label_file, files), culane.parse_lanes, problems)
    # `a.lines.txt` pairs with an image as `a.txt` would.
    by_short_name = {file.with_suffix("").with_suffix(".txt"): file for file in parsed}
    pairs = pair_labels(dict.fromkeys(by_short_name, ""), ImageNames(images), root, problems)
    splits = culane.read_split_lists(files, pairs, problems)
    label_files = {image: by_short_name[short_name] for image, short_name in pairs.items()}
    return {image: _Label(file, parsed[file], split=splits.get(image)) for image, file in label_files.items()}


def _read_prepared(
    masks: Sequence[Path], images: Sequence[Path], files: Sequence[Path], problems: list[Problem]
) -> dict[Path, _Label]:
    by_place = {Path(str(i).replace(PREPARED_FOLDERS[0], PREPARED_FOLDERS[2])).with_suffix(""): i for i in images}
    labels = {}
    for mask, label in parse_each(masks, _parse_mask, problems).items():
        if image := by_place.get(mask.with_suffix("")):
            labels[image] = label
        else:
            problems.append(Problem(str(mask), "no picture in gt_image goes with this mask. Left out."))
    finder = ImageFinder(labels)
    for file in files:
        if file.suffix == ".txt" and (split := split_named(file)):
            for name in _listed_images(file):
                if image := finder.find(name, file):
                    labels[image] = labels[image]._replace(split=strictest([split, labels[image].split]))
    return labels


def _listed_images(file: Path) -> Iterator[str]:
    """Yield the first of each line's three paths, which may hold spaces."""
    for line in read_text(file).splitlines():
        head, folder, tail = line.strip().partition(PREPARED_FOLDERS[0])
        if folder:
            name, dot, rest = tail.partition(".")
            suffix = rest.partition(" ")[0]
            yield head + folder + name + dot + suffix


def _parse_mask(path: Path) -> _Label:
    """Trace each grey level's middle, row by row."""
    mask = read_image(path).max(2)
    rows, columns = np.nonzero(mask)
    levels = mask[rows, columns]
    if len(np.unique(levels)) > 32:
        raise UserError(f"{path}: has too many grey levels for one a lane. Save masks as PNG, without smoothing.")
    lanes = []
    for level in np.unique(levels):
        ys, inverse, counts = np.unique(rows[levels == level], return_inverse=True, return_counts=True)
        xs = np.bincount(inverse, columns[levels == level]) / counts
        lanes.append(labelme.parse_points(np.column_stack([xs, ys]) + 0.5))
    return _Label(path, lanes, size=size_of(mask))
