"""Which split a folder's or a file's name stands for."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

SPLITS = ("train", "val", "test")
# Words that may go with a split's name and leave no doubt about it.
_FILLER = (
    r"(?:data)?sets?|data|images?|imgs?|pics?|photos?|labels?|annotations?|anns?|gt|lists?|split|dev|challenge|files?"
    r"|instances|coco|voc|yolo|obj|autosplit|visdrone|det"
)
_SPLIT_WORDS = {
    "train": re.compile(rf"train(?:ing|val)?(?:{_FILLER})?"),
    "test": re.compile(rf"test(?:s|ing)?(?:{_FILLER})?"),
    "val": re.compile(rf"val(?:id|idate|idation)?(?:{_FILLER})?"),
}


@lru_cache(maxsize=4096)
def _words(name: str) -> tuple[str, ...]:
    """Return a name's words in lower case, without digits: `Test2` and `testImages` start with `test`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.replace("VisDrone", "visdrone"))
    return tuple(re.findall(r"[^\W\d_]+", spaced.lower()))


def mentioned_split(name: str) -> str | None:
    """Return the split that a whole word of `name` is. `valves` and `valium` have none."""
    return next((split for split, word in _SPLIT_WORDS.items() if any(map(word.fullmatch, _words(name)))), None)


def plain_split(name: str) -> str | None:
    """Return the split that `name` stands for beyond doubt, as `val2017` and `test_images` do."""
    others = (word for word in _words(name) if len(word) > 1 and not mentioned_split(word))
    return mentioned_split(name) if all(re.fullmatch(_FILLER, word) for word in others) else None


def split_named(path: Path) -> str | None:
    """Return the split that a folder, a list or a label file stands for.

    `test_night` is a split and `test_tubes` is none, which only their company tells: a split has `train` beside it.
    """
    split = mentioned_split(path.name)
    if split in (None, "train"):
        return split
    is_folder = path.is_dir()
    name = path.name if is_folder else path.stem
    ends_a_file_name = not is_folder and any(map(mentioned_split, _words(name)[-1:]))
    if plain_split(name) or ends_a_file_name or _holds_train(path.parent.absolute(), path.parent.stat().st_mtime_ns):
        return split
    return None


@lru_cache(maxsize=256)
def _holds_train(folder: Path, changed: int) -> bool:
    names = (child.name for child in folder.iterdir() if child.is_dir() or child.suffix in (".txt", ".json", ".csv"))
    return any(mentioned_split(name) == "train" for name in names)


def folders_between(root: Path, file: Path) -> tuple[Path, ...]:
    return _list_directories(root.parts, file.parts[:-1])


@lru_cache(maxsize=4096)
def _list_directories(root_parts: tuple[str, ...], parts: tuple[str, ...]) -> tuple[Path, ...]:
    """Return the directory of `parts` and its parents below the root. Cached, as it is the same for all its files."""
    if not Path(*parts).is_relative_to(Path(*root_parts)):
        return ()
    return tuple(Path(*parts[:length]) for length in range(len(parts), len(root_parts), -1))


def split_of(path: Path, root: Path) -> str | None:
    """Return the split that the folders between `root` and the file `path` name."""
    return strictest(map(split_named, folders_between(root, path)))


def leading_split(name: str) -> str | None:
    """Return the split that the first word of `name` is."""
    return mentioned_split(_words(name)[0]) if name[:1].isalpha() else None


def strictest(splits: Iterable[str | None]) -> str | None:
    """Settle conflicting claims on an image so that a held-out one is never trained on."""
    return max(filter(None, splits), key=SPLITS.index, default=None)
