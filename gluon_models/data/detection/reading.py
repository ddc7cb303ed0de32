"""Reading a detection set: find its labels in whatever formats, then hold every label against its image."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gluon_models.data.dataset import (
    Dataset,
    ImageFacts,
    Problem,
    Sample,
    inspect_images,
    list_files,
    refuse_archives,
    split_by_file_name,
)
from gluon_models.data.detection.fitting import fit_to_image, labels_agree
from gluon_models.data.formats import FORMATS, find_labels
from gluon_models.data.formats.annotation import Annotation, LabelledBox
from gluon_models.data.formats.source import Source
from gluon_models.data.near_copies import View
from gluon_models.data.split_lists import listed_splits
from gluon_models.data.split_names import split_of, strictest
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike, holds
from gluon_models.utils.image import fitted_size, is_drawing, read_image, resize

Labels = Mapping[Path, list[Annotation]]  # Each image's, the preferred one first.


@dataclass(frozen=True, eq=False)
class BoxSample(Sample):
    objects: tuple[LabelledBox, ...]  # In the upright image's pixels.
    window: tuple[int, ...] | None = None  # The part of the file that this sample is, if not all of it.
    transposed: bool = False

    @property
    def classes(self) -> set[str]:
        return {item.name for item in self.objects if not item.crowd}

    def view(self) -> View | None:
        boxes, names = boxes_of(self.objects) / (self.size * 2), [item.name for item in self.objects]
        return None if self.thumbnail is None else View(self.image, self.thumbnail, boxes, names)

    def cut(self, window: Sequence[int], transposed: bool = False) -> "BoxSample":
        """Return a part of this sample, with the objects whose centres lie in it."""
        origin, size = np.array(window[:2]), np.subtract(window[2:], window[:2])
        order = slice(None, None, -1 if transposed else 1)

        def moved(item: LabelledBox) -> Iterator[LabelledBox]:
            box = np.reshape(item.box, (2, 2)) - origin
            inside = box.clip(0, size)
            keeps_corners = item.corners and not transposed and (inside == box).all()
            corners = tuple(map(tuple, (np.array(item.corners) - origin).tolist())) if keeps_corners else None
            if (abs(box.mean(0) - size / 2) < size / 2).all():
                yield replace(item, box=tuple(inside[:, order].ravel().tolist()), corners=corners)

        objects = tuple(kept for item in self.objects for kept in moved(item))
        return replace(
            self, size=tuple(size[order].tolist()), objects=objects, window=tuple(window), transposed=transposed
        )

    def read(self, frame: tuple[float, float] | None = None) -> np.ndarray:
        """Return the pixels, shrunk to fit `frame` if they don't."""
        size = min(fitted_size(self.size, frame), self.size) if frame else self.size
        if self.window is None:
            return resize(read_image(self.image, max(size), self.value_range, page=0), size)
        x0, y0, x1, y1 = self.window
        part = super().read()[y0:y1, x0:x1]
        return resize((part.transpose(1, 0, 2) if self.transposed else part).copy(), size)


def class_names(samples: Iterable[BoxSample]) -> tuple[str, ...]:
    return tuple(sorted({name for sample in samples for name in sample.classes}))


def boxes_of(objects: Iterable[LabelledBox]) -> np.ndarray:
    return np.array([item.box for item in objects], np.float32).reshape(-1, 4)


def class_ids_of(objects: Iterable[LabelledBox], ids: Mapping[str, int]) -> np.ndarray:
    """Return each object's class id, or -1 for one to ignore."""
    return np.array([-1 if item.crowd else ids.get(item.name, -1) for item in objects], int)


def read_detection_set(
    data: PathLike, rescale_labels: bool = False, rename: Mapping[str, str] | None = None
) -> Dataset[BoxSample]:
    source = Source(*list_files(data))
    root, problems = source.root, source.problems
    labels = find_labels(source)
    if not labels and not problems:
        refuse_archives(source.files)
        raise UserError(
            f"{root}: no labels found. Label the images in labelImg, and keep the XML files beside them or in "
            f"DataLabel/ next to DataImage/. These formats are read, in UTF-8: {', '.join(f.name for f in FORMATS)}."
        )
    label_files = {annotation.source for annotations in labels.values() for annotation in annotations}
    unread = _unread_labels(source, labels, label_files)
    labels |= {image: [Annotation(image)] for image in _backgrounds(source, labels) if image not in unread}
    stated = {image: strictest(a.split for a in annotations) for image, annotations in labels.items()}
    splits = listed_splits(source, stated, label_files)

    samples, sources = [], {}
    second_labels = _SecondLabels()
    for image, facts in inspect_images(sorted(splits), problems).items():
        usable = list(_usable(labels[image], image, facts, rescale_labels, rename or {}, problems))
        if not usable:
            continue
        annotation, objects = usable[0]
        problems.extend(Problem(str(annotation.source), note) for note in annotation.notes)
        for other, their_objects in usable[1:]:
            second_labels.add(image, annotation, other, labels_agree(objects, their_objects))
        split = strictest([splits[image], *(split_of(file, root) for file in (image, annotation.source))])
        samples.append(facts.sample(BoxSample, image, split, objects))
        sources[image] = annotation.source
    problems.extend(second_labels.problems())

    if problems and not any(sample.objects for sample in samples):  # Backgrounds alone would hide that.
        samples = []
    unknown = set(rename or ()) - {item.name for each in labels.values() for a in each for item in a.objects}
    problems.extend(Problem(str(root), f"has no class '{name}' to rename.") for name in sorted(unknown))
    problems.extend(_lookalike_classes(samples, sources))
    unlabelled = [image for image in source.finder.images if image not in labels]
    return Dataset(root, split_by_file_name(samples), problems, unlabelled)


class _SecondLabels:
    """Each that differs from the label in use is a problem. Those that agree make one for each pair of formats."""

    def __init__(self) -> None:
        self._differing: list[Problem] = []
        self._agreeing: dict[tuple[str, str], list[Problem]] = defaultdict(list)

    def add(self, image: Path, used: Annotation, second: Annotation, agree: bool) -> None:
        if agree:
            message = f"labels {image.name} just as {used.source} does, and is not needed."
            self._agreeing[used.format, second.format].append(Problem(str(second.source), message))
        elif second.format == used.format and second.revision < used.revision:
            message = f"has an earlier annotation of {image.name}, which differs from the latest and is not used."
            self._differing.append(Problem(str(second.source), message))
        else:
            message = f"labels {image.name} unlike {used.source}, which is used. Remove the wrong label."
            self._differing.append(Problem(str(second.source), message))

    def problems(self) -> Iterator[Problem]:
        yield from self._differing
        for first, *more in self._agreeing.values():
            others = f" {len(more)} more images have two such labels." if more else ""
            yield Problem(first.file, first.message + others)


def _usable(
    annotations: Iterable[Annotation],
    image: Path,
    facts: ImageFacts,
    rescale: bool,
    rename: Mapping[str, str],
    problems: list[Problem],
) -> Iterator[tuple[Annotation, tuple[LabelledBox, ...]]]:
    """Yield the annotations that fit the image, each with its objects."""
    for annotation in annotations:
        try:
            objects = fit_to_image(annotation, image, facts, rescale)
        except UserError as error:
            problems.append(Problem.left_out(annotation.source, error))
        else:
            yield annotation, tuple(replace(o, name=rename[o.name]) if o.name in rename else o for o in objects)


def _unread_labels(source: Source, labels: Labels, label_files: set[Path]) -> set[Path]:
    """Report the files that may be labels, but are in no known format. Return the images named like them."""
    known = label_files | {Path(problem.file) for problem in source.problems}
    images = set()
    for file in source.files:
        if file.suffix.lower() not in (".json", ".csv") or file in known:
            continue
        owners = [image for image in source.finder.called(file.stem) if image not in labels]
        # No format's marks show in UTF-16, which has a zero in every other byte.
        if owners or holds(file, rb"\A.{0,3}\0"):
            source.problems.append(Problem(str(file), "not in a format that is read, or not UTF-8. Left out."))
            images.update(owners)
    return images


def _backgrounds(source: Source, labels: Labels) -> list[Path]:
    """By YOLO's custom, an image with no label file is background, in a folder that is labelled in that format."""
    lead: Counter[Path] = Counter()
    for image, (annotation, *_) in labels.items():
        if annotation.objects:
            lead[image.parent] += 1 if annotation.format == "YOLO" else -1

    def holds_backgrounds(folder: Path) -> bool:
        return lead[folder] > 0 or (is_yolo and bool(re.match("(?i)backgrounds?$|negatives?$", folder.name)))

    is_yolo = lead.total() > 0
    return [i for i in source.finder.images if i not in labels and holds_backgrounds(i.parent) and not is_drawing(i)]


def _lookalike_classes(samples: list[BoxSample], sources: Mapping[Path, Path]) -> list[Problem]:
    spellings: dict[str, dict[str, Path]] = defaultdict(dict)
    for sample in samples:
        for item in sample.objects:
            spellings[unicodedata.normalize("NFKC", item.name).casefold()].setdefault(item.name, sources[sample.image])
    return [
        Problem(
            str(files[second]),
            f"the classes '{first}' and '{second}' differ only in case or in the form of a letter, and are kept apart. "
            f'To merge them, pass --rename "{second}={first}".',
        )
        for files in spellings.values()
        for first, *others in [list(files)]
        for second in others
    ]
