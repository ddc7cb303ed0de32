"""What every reader returns: samples in splits, and all that was wrong with the files."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from gluon_models.data.near_copies import THUMBNAIL_SIDE, Likeness, Link, View, find_links, group_copies, thumbnail_of
from gluon_models.data.split_names import SPLITS, folders_between, leading_split, plain_split
from gluon_models.utils.cores import usable_cores
from gluon_models.utils.decoding import InMemory, decode
from gluon_models.utils.depth import ValueRange, extremes_of, range_of_set
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike, read_bytes, walk
from gluon_models.utils.image import Size, as_bgr, is_image, read_image

TOLERATED_COPIES = 0.2  # Of the validation images. Under a fixed camera, a few pictures are alike by chance.
MAX_IMAGE_FILE_MB = 4096
MAX_IMAGES_PER_TASK = 64  # A thread pool's overhead for each task rivals the decoding of a small image.
MIN_STRATUM_SIZE = 5  # A class in this many images gets one of them into an automatic validation split.
_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z", ".rar")


class Problem(NamedTuple):
    file: str
    message: str

    def __str__(self) -> str:
        return f"{self.file}: {self.message}"

    @classmethod
    def left_out(cls, file: Path, error: UserError) -> "Problem":
        return cls(str(file), f"{str(error).removeprefix(f'{file}: ')} Left out.")


@dataclass(frozen=True, eq=False)
class Sample:
    """An image file that is known to decode."""

    image: Path
    size: Size  # Upright.
    digest: str
    split: str | None  # As the user's files say; None where they don't.
    extremes: ValueRange | None = field(default=None, kw_only=True)  # Of its values, if they are more than bytes.
    value_range: ValueRange | None = field(default=None, kw_only=True)  # Black and white, for such values.
    thumbnail: np.ndarray | None = field(default=None, kw_only=True, repr=False)

    def read(self) -> np.ndarray:
        """Return the pixels as the model is to see them."""
        return read_image(self.image, value_range=self.value_range, page=0)

    def view(self) -> View | None:
        """Return what tells a near copy of this sample, or None if `group` says all."""
        return None if self.thumbnail is None else View(self.image, self.thumbnail, np.zeros((0, 4)), ())

    @property
    def group(self) -> str:
        """Samples of one group never straddle a split that we make."""
        return self.digest

    @property
    def classes(self) -> set[str]:
        """A split that we make leaves some of each of these to train on."""
        return set()


S = TypeVar("S", bound=Sample)
T = TypeVar("T")


@dataclass
class Dataset(Generic[S]):
    root: Path
    samples: list[S]
    problems: list[Problem] = field(default_factory=list)
    unlabelled: list[Path] = field(default_factory=list)
    group_near_copies: bool = True  # Runs of format 1 made their split without.

    def __post_init__(self) -> None:
        if not self.samples:
            causes = "".join(f"\n  {problem}" for problem in self.problems[:10])
            raise UserError(f"{self.root}: no usable labelled image is left.{causes}")
        self.use_range(self.value_range)

    def __repr__(self) -> str:
        return f"<Dataset {self.root}: {len(self.samples)} images, {len(self.problems)} problems>"

    @property
    def value_range(self) -> ValueRange | None:
        """Black and white, as the images outside the test split decide them. None if those are all of 8 bits."""
        extremes = [sample.extremes for sample in self.samples if sample.extremes and sample.split != "test"]
        return range_of_set(extremes) if extremes else None

    def use_range(self, value_range: ValueRange | None) -> None:
        """Read deep images with a model's range, in place of the set's own."""
        self.samples = [replace(s, value_range=value_range) if s.extremes else s for s in self.samples]

    def split(self, name: str) -> list[S]:
        """Return a split. Without a validation split, a tenth of the training images is one."""
        if name == "all":
            return self.samples
        if name not in SPLITS:
            raise UserError(f"There is no split '{name}'. Choose from {', '.join(SPLITS)} and all.")
        named = [sample for sample in self.samples if (sample.split or "train") == name]
        if name == "test" or any(sample.split == "val" for sample in self.samples):
            return named
        pool = [sample for sample in self.samples if sample.split != "test"]
        if not self._held_out:  # Too few images to spare one.
            return pool
        return [sample for sample in pool if (sample.group in self._held_out) == (name == "val")]

    def validation_flaw(self) -> str | None:
        """Return why scores on the validation split would flatter, if they would."""
        trained, validated = ({sample.group for sample in self.split(name)} for name in ("train", "val"))
        if validated and validated <= trained and not any(sample.split == "val" for sample in self.samples):
            return "No image can be spared for validation, so the scores are of trained images. Label more scenes."
        groups, links = self._links
        pairs = [(groups[a], groups[b]) for a, b, likeness in links if likeness >= Likeness.OBJECTS]
        copied = {ours for pair in pairs for ours, theirs in (pair, pair[::-1]) if theirs in trained} & validated
        digests = {sample.digest for sample in self.split("train")}
        copied |= {sample.group for sample in self.split("val") if sample.digest in digests}
        # Under a fixed camera, all images without an object are alike.
        if with_objects := {sample.group for sample in self.split("val") if sample.classes}:
            copied, validated = copied & with_objects, with_objects
        if len(copied) > TOLERATED_COPIES * len(validated):
            return (
                f"{len(copied)} of {len(validated)} validation images have a near copy among the training images, "
                "so the scores flatter. Put pictures of other scenes or visits into val/."
            )
        return None

    @cached_property
    def _links(self) -> tuple[list[str], list[Link]]:
        """The groups outside the test split, and the likenesses between them."""
        views = {s.group: view for s in self.samples if s.split != "test" and (view := s.view())}
        return list(views), find_links(list(views.values()))

    @cached_property
    def _held_out(self) -> set[str]:
        """The groups that validate, where the user named none."""
        pool = [sample for sample in self.samples if sample.split != "test"]
        if not self.group_near_copies:
            return _choose_tenth(_get_group_classes(pool), [[group] for group in {sample.group for sample in pool}])
        groups, links = self._links
        families = defaultdict(list)
        for group, family in zip(groups, group_copies(len(groups), links), strict=True):
            families[family].append(group)
        return _choose_stratified(pool, list(families.values()))

    def with_validation(self, other: "Dataset[S]") -> "Dataset[S]":
        """Return this set with `other` as its validation split: all of it, or its own such split."""
        chosen = [s for s in other.samples if s.split == "val"] or [s for s in other.samples if s.split != "test"]
        if not chosen:
            raise UserError(f"{other.root}: holds only a test split, which must not steer training.")
        files = {sample.image.resolve() for sample in chosen}
        kept = [s for s in self.samples if s.split != "val" and s.image.resolve() not in files]
        samples = kept + [replace(sample, split="val") for sample in chosen]
        return Dataset(self.root, samples, self.problems + other.problems, self.unlabelled + other.unlabelled)

    def doubtful_folders(self) -> list[Problem]:
        """Name the folders that are trained on, though their names start like a held-out split's."""
        trained = {sample.image.parent: sample.image for sample in self.samples if sample.split is None}
        folders = {folder for image in trained.values() for folder in folders_between(self.root, image)}
        message = "is trained on, as its name is no split's. To hold it out, call it val or test."
        return [Problem(str(folder), message) for folder in sorted(folders) if leading_split(folder.name) in SPLITS[1:]]

    def duplicates(self) -> list[Problem]:
        copies: dict[str, list[S]] = defaultdict(list)
        for sample in self.samples:
            if all(other.image != sample.image for other in copies[sample.digest][-1:]):
                copies[sample.digest].append(sample)
        problems = []
        for first, *others in copies.values():
            for other in others:
                splits = first.split or "train", other.split or "train"
                leak = "" if splits[0] == splits[1] else " across {} and {}, which flatters scores".format(*splits)
                problems.append(Problem(str(other.image), f"a duplicate of {first.image}{leak}."))
        return problems


def _get_group_classes(samples: Sequence[Sample]) -> dict[str, set[str]]:
    classes: dict[str, set[str]] = defaultdict(set)
    for sample in samples:
        classes[sample.group] |= sample.classes
    return classes


def _choose_stratified(pool: Sequence[Sample], families: Sequence[Sequence[str]]) -> set[str]:
    """Return about a tenth of the groups with objects and a tenth of those without, with every frequent class."""
    classes = _get_group_classes(pool)
    families = families or [[group] for group in classes]
    with_objects = [family for family in families if any(classes[group] for group in family)]
    chosen = _choose_from_stratum(classes, with_objects)
    chosen |= _choose_from_stratum(classes, [f for f in families if not any(classes[group] for group in f)])
    class_counts = Counter(name for names in classes.values() for name in names)
    for name in sorted(class_counts.keys() - {name for group in chosen for name in classes[group]}):
        if class_counts[name] >= MIN_STRATUM_SIZE and not any(name in classes[group] for group in chosen):
            remaining = class_counts - Counter(other for group in chosen for other in classes[group])
            candidates = (family for family in with_objects if any(name in classes[group] for group in family))
            for family in sorted(candidates, key=lambda family: (len(family), _hash_family(family))):
                taken = Counter(other for group in family for other in classes[group])
                if all(2 * count <= remaining[other] for other, count in taken.items()):
                    chosen.update(family)
                    break
    # Good parts may all be near-duplicates of bad ones, and so in no family of their own.
    if all(classes[group] for group in chosen):
        chosen |= _choose_from_stratum(classes, [[group] for group, names in classes.items() if not names])
    return chosen


def _choose_from_stratum(classes: Mapping[str, set[str]], families: Sequence[Sequence[str]]) -> set[str]:
    """Return a tenth of the groups in `families`: whole families if any can be spared, else single groups."""
    stratum = {group: classes[group] for family in families for group in family}
    return _choose_tenth(stratum, families) or _choose_tenth(stratum, [[group] for group in stratum])


def _hash_family(family: Sequence[str]) -> bytes:
    return min(hashlib.sha1(group.encode()).digest() for group in family)


def _choose_tenth(classes: Mapping[str, set[str]], families: Sequence[Sequence[str]]) -> set[str]:
    """Return the groups of whole families that make about a tenth, passing over those with the last of a class."""
    wanted = max(1, round(len(classes) / 10))
    # Ranking by hash keeps most of the split in place as the user adds images.
    ranked = sorted(families, key=_hash_family)
    left = Counter(name for names in classes.values() for name in names)
    chosen: set[str] = set()
    # Large families are taken only where the small ones come to less than half of what is wanted.
    for enough, most in ((wanted, 1.5 * wanted), (wanted / 2, len(classes) / 2)):
        for family in ranked:
            if len(chosen) >= enough:
                break
            taken = Counter(name for group in family for name in classes[group])
            fits = len(chosen) + len(family) <= min(most, len(classes) / 2)
            if fits and family[0] not in chosen and all(left[name] > count for name, count in taken.items()):
                chosen.update(family)
                left.subtract(taken)
        ranked.sort(key=len)
    return chosen


def split_by_file_name(samples: list[S]) -> list[S]:
    """Hold out images named like `test_1.jpg`, unless the whole set is named that way."""
    has_train = any(leading_split(sample.image.stem) == "train" for sample in samples)

    def by_name(sample: S) -> S:
        split = leading_split(sample.image.stem)
        is_meant = split and (has_train or plain_split(sample.image.stem))  # test_tube_1.jpg alone is not.
        return replace(sample, split=split) if is_meant and sample.split is None else sample

    named = list(map(by_name, samples))
    return named if any(sample.split in (None, "train") for sample in named) else samples


def list_files(data: PathLike, or_file: bool = False) -> tuple[Path, list[Path]]:
    """Return a set's folder and the files in it. With `or_file`, `data` may be a label file in that folder."""
    root = Path(data)
    if root.is_file():
        refuse_archives([root])
        root = root.parent if or_file else root
    if not root.is_dir():
        cause = "is a file, not a folder" if root.exists() else "no such folder"
        raise UserError(f"{root}: {cause}. Pass the folder that holds the images and their labels.")
    files = list(walk(root))
    if not any(map(is_image, files)) and root == Path(data):
        refuse_archives(files)
    # Another trainer's plots and predictions are no part of the set.
    runs = {
        file.parent for file in files if file.name in ("args.yaml", "opt.yaml") and (file.parent / "weights").is_dir()
    }
    runs |= {root / "runs" / task for task in ("detect", "segment", "pose", "obb")}
    return root, [file for file in files if runs.isdisjoint(folders_between(root, file))]


def refuse_archives(files: Iterable[Path]) -> None:
    for file in files:
        if file.suffix.lower() in _ARCHIVES:
            raise UserError(f"{file}: is an archive. Unpack it, and pass the folder.")


class ImageFacts(NamedTuple):
    size: Size
    orientation: int
    digest: str
    pages: int
    extremes: ValueRange | None
    thumbnail: np.ndarray

    def sample(self, kind: Callable[..., S], image: Path, split: str | None, *labels: object) -> S:
        """Return the image as a sample of `kind`, whose own fields are `labels`."""
        return kind(image, self.size, self.digest, split, *labels, extremes=self.extremes, thumbnail=self.thumbnail)


def _inspect(path: Path) -> ImageFacts | Problem:
    try:
        content = read_bytes(path, MAX_IMAGE_FILE_MB)
        picture = decode(InMemory(str(path), content), at_least=2 * THUMBNAIL_SIDE)
    except UserError as error:
        return Problem.left_out(path, error)
    digest = hashlib.sha1(content).hexdigest()
    extremes = None if picture.pixels.dtype == np.uint8 else extremes_of(picture.pixels)
    thumbnail = thumbnail_of(as_bgr(picture.pixels, extremes and range_of_set([extremes])))
    return ImageFacts(picture.size, picture.orientation, digest, picture.pages, extremes, thumbnail)


def inspect_images(images: Sequence[Path], problems: list[Problem]) -> dict[Path, ImageFacts]:
    """Decode every image once, on all cores. Those that fail go to `problems`."""
    thread_count = min(usable_cores(), 8)
    chunk_size = min(len(images) // (4 * thread_count) + 1, MAX_IMAGES_PER_TASK)
    chunks = (images[start : start + chunk_size] for start in range(0, len(images), chunk_size))
    with ThreadPoolExecutor(thread_count) as pool:
        results = chain.from_iterable(pool.map(lambda chunk: list(map(_inspect, chunk)), chunks))
        outcomes = dict(zip(images, results, strict=True))
    problems.extend(outcome for outcome in outcomes.values() if isinstance(outcome, Problem))
    facts = {path: outcome for path, outcome in outcomes.items() if isinstance(outcome, ImageFacts)}
    problems.extend(
        Problem(str(path), f"has {found.pages} pages, and only the first is used. Save the others as files.")
        for path, found in facts.items()
        if found.pages > 1
    )
    return facts


def parse_each(files: Iterable[Path], parse: Callable[[Path], T], problems: list[Problem]) -> dict[Path, T]:
    """Parse every file. Those that fail go to `problems`."""
    parsed = {}
    for file in files:
        try:
            parsed[file] = parse(file)
        except UserError as error:
            problems.append(Problem.left_out(file, error))
    return parsed
