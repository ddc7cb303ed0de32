"""Splits as a data YAML and lists such as `val.txt` give them."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from gluon_models.data.dataset import Problem
from gluon_models.data.formats.source import Source
from gluon_models.data.pairing import KIND_FOLDER, shared_parts
from gluon_models.data.split_names import folders_between, plain_split, split_named, split_of, strictest
from gluon_models.utils.files import read_text


def listed_splits(
    source: Source, splits: Mapping[Path, str | None], labels: Collection[Path]
) -> dict[Path, str | None]:
    """Return the images of `splits` with what lists add, and without those that a training list passes over."""
    named = {
        place: split for file, content in source.descriptions.items() for place, split in _places(source, file, content)
    }
    texts = [file for file in source.files if file.suffix.lower() == ".txt" and file not in labels]
    lists = {file: split for file in texts if (split := strictest([named.get(file), split_named(file)]))}
    result = {
        image: strictest([split, *map(named.get, folders_between(source.root, image))])
        for image, split in splits.items()
    }
    if not lists:
        return result
    image_folders = {folder for image in splits for folder in image.parents}
    listed, trained_by_list = set(), set()
    for file, split in lists.items():
        # A list covers the images below its folder or, as in ImageSets/Main, below the nearest that has any.
        scope = next((folder for folder in file.parents if folder in image_folders), source.root)
        for line in _entries(file):
            images = [image for image in _images_meant(line, scope, source) if image in result]
            for image in images:
                result[image] = strictest([result[image], split])
            listed.update(images)
            if not images:
                source.problems.append(Problem(str(file), f"lists '{line}', which is no labelled image."))
            elif split == "train":
                trained_by_list.add(scope)
    for image in [image for image in result if image not in listed and trained_by_list.intersection(image.parents)]:
        if result[image] is None and split_of(image, source.root) in (None, "train"):
            source.problems.append(
                Problem(str(image), "in none of the split lists. Add it to one to use it. Left out.")
            )
            del result[image]
    return result


def _entries(file: Path) -> list[str]:
    if {"Layout", "Segmentation", "Action"} & set(file.parts[-2:]):  # Pascal's lists for its other tasks.
        return []
    lines = [line.strip().strip('"') for line in read_text(file).splitlines() if line.strip()]
    is_for_one_class = any(line.endswith(" -1") for line in lines)  # Pascal has such lists, and a class `train`.
    return [] if is_for_one_class else lines


def _images_meant(line: str, scope: Path, source: Source) -> list[Path]:
    """Return the images whose paths end most like the line."""
    entry = PureWindowsPath(line)
    namesakes = source.finder.called(entry.name) or source.finder.called(entry.stem)
    likeness = {i: shared_parts(i.parts[-2::-1], entry.parts[-2::-1]) for i in namesakes if i.is_relative_to(scope)}
    most = max(likeness.values(), default=0)
    return [image for image, count in likeness.items() if count == most]


def _places(source: Source, file: Path, content: Mapping[str, Any]) -> Iterator[tuple[Path, str]]:
    """Yield the folders and lists that a data YAML names. One that is also `train` is no held-out split."""
    claims: dict[Path, set[str]] = {}
    for key, entries in content.items():
        if not (split := plain_split(str(key))):
            continue
        for entry in filter(None, entries if isinstance(entries, list) else [entries]):
            if place := _locate(str(content.get("path", "")), str(entry), (file.parent, source.root)):
                claims.setdefault(place, set()).add(split)
            elif split != "train" and entry not in ("null", "~"):
                source.problems.append(Problem(str(file), f"its {key}, {entry}, is not in the set."))
    for place, splits in claims.items():
        yield place, "train" if "train" in splits else str(strictest(splits))


def _locate(base: str, entry: str, folders: Iterable[Path]) -> Path | None:
    """Return the longest end of `base`/`entry` that is in the set, as both are often paths on another machine."""
    parts, own = (
        [part for part in path.parts if part not in ("..", path.anchor)]
        for path in (PureWindowsPath(base, entry), PureWindowsPath(entry))
    )
    for folder in folders:
        for start in range(len(parts)):
            end = parts[start:]
            if len(end) < len(own) and all(map(KIND_FOLDER.fullmatch, end)):  # A missing test/images isn't images.
                break
            if found := _in_any_case(folder, end):
                return found
    return None


def _in_any_case(folder: Path, parts: Iterable[str]) -> Path | None:
    for part in parts:
        names = os.listdir(folder) if folder.is_dir() else []
        name = part if part in names else next((name for name in names if name.casefold() == part.casefold()), None)
        if name is None:
            return None
        folder /= name
    return folder
