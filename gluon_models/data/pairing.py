"""Which image a label belongs to."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from gluon_models.data.dataset import Problem
from gluon_models.data.split_names import mentioned_split, split_of
from gluon_models.utils.errors import UserError
from gluon_models.utils.image import is_image

# Folders that say what kind of file they hold, not which part of the set.
KIND_FOLDER = re.compile(r"(?i)(data|jpeg|png)?(images?|imgs?|labels?|labeltxt|annotations?|anns?|xmls?)")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")


def shared_parts(ours: Sequence[str], theirs: Sequence[str]) -> int:
    """Return how many parts two paths have in common, from their start, in any case."""
    return sum(1 for _ in takewhile(bool, (a.casefold() == b.casefold() for a, b in zip(ours, theirs, strict=False))))


def _folded(name: str) -> str:
    """Return a file name without the differences that Windows, macOS and spreadsheets bring in."""
    return unicodedata.normalize("NFKC", name).casefold()


def _as_uploaded(name: str) -> str:
    """Return a file name as Label Studio stores it, but for its prefix."""
    return re.sub(r"[^-\w.]", "", _folded(name).replace(" ", "_"))


class ImageNames:
    """Images by their names, with or without the suffix."""

    def __init__(self, files: Iterable[Path]) -> None:
        self.images = list(filter(is_image, files))
        self._exact: dict[str, list[Path]] = defaultdict(list)
        for image in self.images:
            for name in (image.name, image.stem):
                self._exact[_folded(name)].append(image)

    @cached_property
    def _uploaded(self) -> dict[str, list[Path]]:
        images = defaultdict(list)
        for image in self.images:
            for name in (image.name, image.stem):
                images[_as_uploaded(name)].append(image)
        return images

    def called(self, name: str) -> list[Path]:
        if found := self._exact.get(_folded(name)) or self._exact.get(_folded(unquote(name))):
            return found
        original, was_uploaded = _UPLOAD_PREFIX.subn("", unquote(name))
        return self._uploaded.get(_as_uploaded(original), []) if was_uploaded else []


def _place(path: Path, root: Path) -> tuple[str, ...]:
    return _drop_kind_directories(path.parts[len(root.parts) : -1])


@lru_cache(maxsize=4096)
def _drop_kind_directories(parts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(part for part in parts if not KIND_FOLDER.fullmatch(part))


def _closeness(label: Path, image: Path, root: Path) -> tuple[int, ...] | None:
    """Rank an image that has the label's stem, or return None if it can't be the one."""
    ours, theirs = _place(label, root), _place(image, root)
    if ours != theirs:
        label_split, image_split = split_of(label, root), split_of(image, root)
        # `annotations/1.xml` may describe `images/val/1.jpg`, but never a loose `test/1.jpg`.
        in_image_folder = len(theirs) < len(image.parent.relative_to(root).parts)
        if label_split != image_split and image_split and (label_split or not in_image_folder):
            return None
    return label.parts[:-1] == image.parts[:-1], ours == theirs, shared_parts(ours, theirs), ours[-1:] == theirs[-1:]


def pair_labels(labels: Mapping[Path, str], names: ImageNames, root: Path, problems: list[Problem]) -> dict[Path, Path]:
    """Return each labelled image's label file: `a.xml` for `a.jpg`, or `a.jpg.xml`.

    `labels` maps a label file to the image name written in it. That name is often stale, so it only settles
    a tie between images in one folder.
    """
    # Looking in its own place first keeps this fast where a thousand folders each have a 1.jpg.
    by_place = defaultdict(list)
    for image in names.images:
        by_place[_folded(image.stem), _place(image, root)].append(image)
    fully_named = {(*label.parts[:-1], label.stem) for label in labels}
    claims: dict[Path, dict[Path, tuple[int, ...]]] = defaultdict(dict)
    for label, written_name in labels.items():
        ranks = {
            image: (
                *rank,
                label.stem in (image.stem, image.name),
                bool(written_name) and image.name == PureWindowsPath(written_name).name,
                (*label.parts[:-1], image.name) not in fully_named,
            )
            for image in by_place.get((_folded(label.stem), _place(label, root))) or names.called(label.stem)
            if (rank := _closeness(label, image, root))
        }
        if not ranks:
            problems.append(Problem(str(label), f"no image named {label.stem} goes with this label. Left out."))
            continue
        image, *tied = (image for image, rank in ranks.items() if rank == max(ranks.values()))
        if tied:
            raise UserError(f"{label}: could go with {image} or with {tied[0]}. Rename or remove one of them.")
        claims[image][label] = ranks[image]
    pairs = {image: max(ranks, key=ranks.__getitem__) for image, ranks in claims.items()}
    problems.extend(
        Problem(str(label), f"a second label for {image}, which has {pairs[image]}. Left out.")
        for image, ranks in claims.items()
        for label in ranks
        if label != pairs[image]
    )
    return pairs


class ImageFinder(ImageNames):
    """Finds the image that a label file names by a path, which may have been written on another machine."""

    @cached_property
    def _as_listed(self) -> dict[str, Path]:
        return {os.path.normpath(image): image for image in self.images}

    def find(self, written: str, label: Path, split: str | None = None, parts_needed: int = 1) -> Path | None:
        """Return the one image whose path ends most like `written`, and then lies nearest to `label`."""
        direct = label.parent / written.strip().replace("\\", "/")
        if os.path.isfile(direct):
            return self._as_listed.get(os.path.normpath(direct)) or Path(os.path.normpath(direct))
        parts = PureWindowsPath(written.strip()).parts[::-1]
        namesakes = self.called(parts[0]) if parts else []
        if direct.parent != label.parent and os.path.isdir(direct.parent):  # Its folder is here, so no other will do.
            namesakes = [image for image in namesakes if image.parent.samefile(direct.parent)]
        ranks = {
            image: (
                1 + shared_parts(image.parts[-2::-1], parts[1:]),
                shared_parts(image.parts, label.parts),
                split is not None and split in map(mentioned_split, image.parts[-3:-1]),
                image.name == parts[0],
            )
            for image in namesakes
        }
        top = max(ranks.values(), default=None)
        best = [image for image, rank in ranks.items() if rank == top and rank[0] >= min(parts_needed, len(parts))]
        return best[0] if len(best) == 1 else None
