"""Reading crops of one line of text, labelled by their names, by list files, by CCPD names or in LabelMe."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os.path import relpath
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gluon_models.data.dataset import (
    Dataset,
    ImageFacts,
    Problem,
    Sample,
    inspect_images,
    list_files,
    parse_each,
)
from gluon_models.data.formats import find_labels
from gluon_models.data.formats.annotation import Annotation
from gluon_models.data.formats.source import Source
from gluon_models.data.pairing import ImageFinder
from gluon_models.data.plates.ccpd import is_ccpd_name, parse_ccpd_name
from gluon_models.data.split_names import split_named, split_of, strictest
from gluon_models.data.text.grammar import Grammar
from gluon_models.data.text.labelme import fit_regions, parse_text_shapes
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike, holds, read_text
from gluon_models.utils.image import IMAGE_SUFFIXES, is_image

_INDICES = re.compile(r"\d+(\s+\d+)*")
_INDICES_HEADER = "# indices"
_NO_LISTS = {".yaml", ".yml", ".json", ".xml", *IMAGE_SUFFIXES}
_SUFFIXES = "|".join(map(re.escape, IMAGE_SUFFIXES))
_LINE = re.compile(rf'"?(.+?(?:{_SUFFIXES}))"?(?:[\s,]\s*(.*))?', re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class TextSample(Sample):
    text: str  # As a reader should return it.
    corners: np.ndarray | None = None  # Where the text is, if the image is a whole photo.

    @property
    def group(self) -> str:
        return self.text

    def view(self) -> None:
        """Crops of different texts are no copies, however alike they look."""


class _Label(NamedTuple):
    text: str
    split: str | None = None
    corners: np.ndarray | None = None


def read_text_set(data: PathLike, grammar: Grammar) -> Dataset[TextSample]:
    """Read a folder, through its list files if it has any, or else one list file."""
    one_list = Path(data).is_file()
    root, files = list_files(data, or_file=Path(data).suffix.lower() not in _NO_LISTS)
    images = list(filter(is_image, files))
    problems: list[Problem] = []
    labels: dict[Path, _Label] = {}
    for file in [Path(data)] if one_list else [f for f in files if f.suffix.lower() == ".txt"]:
        for image, text in _read_list(file, images, grammar, problems).items():
            earlier = labels.get(image, _Label(text))
            if earlier.text != text:
                raise UserError(f"{file}: gives {image.name} the text {text}, but another list {earlier.text}.")
            labels[image] = _Label(text, strictest([earlier.split, None if one_list else split_named(file)]))
    unlabelled = [image for image in images if image not in labels] if labels and not one_list else []
    annotations: dict[Path, Annotation] = {}
    if not (labels or one_list or problems):
        annotations, photo_directories = _read_shapes(root, files, problems)
        unlabelled = [image for image in images if image.parent in photo_directories and image not in annotations]
        labels = _read_names([image for image in images if image.parent not in photo_directories], problems)
    if not (labels or annotations or problems):
        raise UserError(f"{data}: no labelled crops found. Name each like 京A12345_0.jpg, or list them as `path text`.")
    samples = []
    for image, facts in inspect_images([*labels, *annotations], problems).items():
        image_labels = [labels[image]] if image in labels else _fit_shapes(annotations[image], image, facts, problems)
        for raw_text, split, corners in image_labels:
            text = grammar.tidy(raw_text)
            if strange := "".join(sorted(set(grammar.to_alphabet(text)) - set(grammar.alphabet))):
                message = f"its text '{text}' has '{strange}', outside the alphabet. Mend it, or pass --alphabet."
                problems.append(Problem(str(image), f"{message} Left out."))
            elif not text:
                problems.append(Problem(str(image), "its text is empty. Left out."))
            else:
                split = None if one_list else strictest([split, split_of(image, root)])
                samples.append(facts.sample(TextSample, image, split, text, corners))
    return Dataset(root, samples, problems, unlabelled)


def _read_shapes(root: Path, files: list[Path], problems: list[Problem]) -> tuple[dict[Path, Annotation], set[Path]]:
    """Return the LabelMe texts of each photo, and the directories of all photos with box labels.

    The images in those directories are no crops, so their file names are no texts.
    """
    source = Source(root, [file for file in files if not is_ccpd_name(file.stem)])
    box_labels = {image: annotations[0] for image, annotations in find_labels(source).items()}
    labelme_files = {image: label.source for image, label in box_labels.items() if label.format == "LabelMe"}
    parsed = parse_each(labelme_files.values(), parse_text_shapes, problems)
    for name, label in {label.format: label for label in box_labels.values() if label.format != "LabelMe"}.items():
        message = f"holds {name} boxes, which have no text. Label the photos in LabelMe, with each text as the"
        problems.append(Problem(str(label.source), f"{message} description of its shape, or pass crops. Left out."))
    problems.extend(source.problems)
    annotations = {image: parsed[file] for image, file in labelme_files.items() if file in parsed}
    return annotations, {image.parent for image in box_labels}


def _fit_shapes(annotation: Annotation, image: Path, facts: ImageFacts, problems: list[Problem]) -> list[_Label]:
    try:
        regions = fit_regions(annotation, image, facts)
    except UserError as error:
        problems.append(Problem.left_out(annotation.source, error))
        return []
    problems.extend(Problem(str(annotation.source), note) for note in annotation.notes)
    return [_Label(text, corners=corners) for text, corners in regions]


def _read_names(images: Sequence[Path], problems: list[Problem]) -> dict[Path, _Label]:
    labels = {}
    for image in images:
        try:
            labels[image] = _label_in_name(image)
        except ValueError as error:
            problems.append(Problem(str(image), f"{str(error).partition(': ')[2]} Left out."))
    return labels


def looks_like_text_set(files: Sequence[Path], grammar: Grammar) -> bool:
    """Return whether `files` hold a list of crops, or images named in one of the forms of `grammar`."""
    lists = (file for file in files if file.suffix.lower() == ".txt")
    return any(holds(file, rf"(?i)\A\s*({_INDICES_HEADER}\s+)?.+({_SUFFIXES})".encode()) for file in lists) or any(
        grammar.has_form(grammar.tidy(_label_in_name(file).text)) for file in files if is_image(file)
    )


def _label_in_name(image: Path) -> _Label:
    if plate := parse_ccpd_name(image.stem):
        return _Label(plate.text, corners=plate.corners)
    # File managers add ` (2)` to a copy.
    return _Label(re.sub(r"(_\d+)?( ?\(\d+\))?$", "", image.stem, count=1))


def _read_list(file: Path, images: Sequence[Path], grammar: Grammar, problems: list[Problem]) -> dict[Path, str]:
    """Return each listed image's text, or nothing if `file` is no list."""
    lines = {number: line.strip() for number, line in enumerate(read_text(file).splitlines(), 1) if line.strip()}
    matches = {number: _LINE.fullmatch(line) for number, line in lines.items() if line != _INDICES_HEADER}
    if not any(matches.values()):
        if split_named(file) or re.search("(?i)list|label", file.name):  # Falling back on names would misread.
            raise UserError(f"{file}: has no line of the form `path text`. Fill it in, or remove it.")
        return {}
    finder, split, alphabet = ImageFinder(images), split_named(file), grammar.alphabet
    has_indices = _INDICES_HEADER in lines.values() or _look_like_indices(filter(None, matches.values()), alphabet)
    texts, indexed = {}, {}
    first_lines: dict[Path, re.Match[str]] = {}
    for number, match in matches.items():
        image = finder.find(match[1], file, split) if match else None
        if not (match and image):
            cause = f"{match[1]} is not there, or fits several images" if match else "it names no image"
            problems.append(Problem(str(file), f"line {number}: {cause}. Left out."))
        elif (earlier := first_lines.setdefault(image, match))[2] != match[2]:
            raise UserError(f"{file}: line {number} and the line '{earlier[0]}' give {image} different texts.")
        elif has_indices and _INDICES.fullmatch(match[2] or ""):
            indexed[image] = [int(index) for index in match[2].split()]
        else:
            texts[image] = match[2] or _label_in_name(image).text
    if grammar.forms:
        return _agreeing_with_names(file, texts, indexed, grammar, problems)
    return texts | {image: _decode(indices, alphabet) for image, indices in indexed.items()}


def _look_like_indices(lines: Iterable[re.Match[str]], alphabet: str) -> bool:
    """One number alone may be a text or an index, so the whole list decides, or else the images' names."""
    numbers = {line[1]: line[2].split() for line in lines if _INDICES.fullmatch(line[2] or "")}
    if " " not in alphabet and any(len(indices) > 1 for indices in numbers.values()):
        return True
    return all(
        _decode(map(int, indices), alphabet) == _label_in_name(Path(name.replace("\\", "/"))).text
        for name, indices in numbers.items()
    )


def _decode(indices: Iterable[int], alphabet: str) -> str:
    return "".join(alphabet[i - 1] if 0 < i <= len(alphabet) else f"<index {i}>" for i in indices)


def _agreeing_with_names(
    file: Path, texts: dict[Path, str], indexed: dict[Path, list[int]], grammar: Grammar, problems: list[Problem]
) -> dict[Path, str]:
    """Decode a list in the order that its file names bear out or, failing those, that gives texts with a form."""
    named = {image: grammar.tidy(_label_in_name(image).text) for image in [*texts, *indexed]}
    named = {image: text for image, text in named.items() if grammar.has_form(text)}
    readings = {
        order: texts | {image: _decode(indices, order) for image, indices in indexed.items()}
        for order in (grammar.alphabet, *grammar.other_orders)
    }

    def contradicted(order: str) -> list[Path]:
        return [image for image in named if grammar.tidy(readings[order][image]) != named[image]]

    def well_formed(order: str) -> int:
        return sum(map(grammar.has_form, readings[order].values()))

    order = min(readings, key=lambda order: (len(contradicted(order)), -well_formed(order)))
    reading = readings[order]
    for image in contradicted(order):
        raise UserError(f"{file}: labels {image.name} as {reading[image]}, which contradicts its name. Mend one.")
    if mark := grammar.other_orders.get(order):
        problems.append(Problem(str(file), f"its indices use the order with {mark}, and were read so."))
    return reading


def format_list(samples: Sequence[TextSample], file: Path, grammar: Grammar, indices: bool) -> str:
    """Return the lines of a list that will be saved as `file`."""
    # Other programs read these lists too, so only one that would be taken for texts says what it holds.
    is_ambiguous = indices and (" " in grammar.alphabet or all(len(sample.text) == 1 for sample in samples))
    return f"{_INDICES_HEADER}\n" * is_ambiguous + "".join(
        f"{Path(relpath(sample.image.resolve(), file.resolve().parent)).as_posix()} "
        f"{' '.join(map(str, grammar.encode(sample.text))) if indices else sample.text}\n"
        for sample in samples
    )
