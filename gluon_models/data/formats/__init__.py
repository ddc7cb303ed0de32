"""The formats of box labels. A set may mix them: each file is recognised by itself."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gluon_models.data.dataset import Problem
from gluon_models.data.formats import (
    box_table,
    ccpd,
    coco,
    createml,
    cvat,
    dota,
    keras,
    label_studio,
    labelme,
    visdrone,
    voc,
    yolo,
)
from gluon_models.data.formats.annotation import Annotation
from gluon_models.data.formats.class_names import is_class_list
from gluon_models.data.formats.source import Reader, Source, each_file
from gluon_models.data.pairing import pair_labels
from gluon_models.data.plates.ccpd import is_ccpd_name
from gluon_models.data.split_names import split_named, strictest
from gluon_models.utils.image import IMAGE_SUFFIXES

Test = Callable[[Path, Source], bool]


class Format(NamedTuple):
    name: str
    suffixes: Collection[str]
    recognises: Test  # Called only for a file with one of `suffixes`.
    read: Reader


def _marked(*marks: bytes) -> Test:
    """Return a test for files in which each of the patterns occurs."""
    return lambda file, source: all(source.matches_pattern(file, mark) for mark in marks)


def _named_after_image_or_marked(mark: bytes) -> Test:
    return lambda file, source: source.is_named_after_image(file) or source.matches_pattern(file, mark)


_XML, _JSON, _CSV, _TXT = (".xml",), (".json",), (".csv",), (".txt",)
_LINE = rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*"
_NUMBER = rb"-?\d[-+\d.eE]*"
_CELL = rb'[" ]*[,;\t|][" ]*'
_VALUE, _SUFFIX = _CELL + rb"[-+\d.e]+", rb"\.[a-z]{3,4}"
_TABLE = rb"(?i)" + b"|".join(
    [
        rb"\b(?:x[ _-]?min|x1|bbox_x)\b",
        rb"%s(?:%s){4}%s" % (_SUFFIX, _VALUE, _CELL),  # RetinaNet's columns
        rb"%s(?:%s){2}%s[^\n]{1,200}(?:%s){4}" % (_SUFFIX, _VALUE, _CELL, _VALUE),  # TensorFlow's
        rb"(?:%s){4}%s[^\n]{1,260}%s(?:%s){2}" % (_VALUE, _CELL, _SUFFIX, _VALUE),  # makesense's
    ]
)
# Eight numbers and a word, or a first number with a fraction, which no class of YOLO's has.
_DOTA = _LINE + rb"(?:(?:%s[ \t]+){8}(?!nan|inf)\d*[^-\d\s.,]|\d+\.\d*[1-9]\d*(?:[ \t]+%s){8})" % (_NUMBER, _NUMBER)
_CVAT = rb"<annotations[\s>]|" + "<annotations>".encode("utf-16-le")

# The first row that recognises a file reads it.
FORMATS = (
    Format("CVAT", _XML, _marked(_CVAT), each_file(cvat.parse)),
    Format("Pascal VOC", _XML, _named_after_image_or_marked(rb"<annotation[\s>]"), each_file(voc.parse)),
    Format("LabelMe", _JSON, _marked(b'"shapes"'), each_file(labelme.parse)),
    Format("Label Studio", _JSON, _marked(b'"original_width"'), each_file(label_studio.parse_json)),
    Format("COCO", _JSON, _marked(b'"(images|categories)"', b'"(file_name|image_id)"'), each_file(coco.parse)),
    Format("CreateML", _JSON, _marked(rb'"annotations?"\s*:', rb'"image(filename)?"\s*:'), each_file(createml.parse)),
    Format("Label Studio CSV", _CSV, _marked(b"original_width", b"annotation_id"), each_file(label_studio.parse_csv)),
    Format("CSV", _CSV, _marked(_TABLE), each_file(box_table.parse)),
    Format("YOLO Keras", _TXT, _marked(rb"\.[A-Za-z]{3,4}[ \t]+(?:[-\d.]+,){4}\d"), keras.read),
    Format("VisDrone", _TXT, _marked(_LINE + rb"(?:-?[\d.]+ *, *){5}\d"), each_file(visdrone.parse)),
    Format("DOTA", _TXT, _marked(_DOTA), each_file(dota.parse)),
    Format("YOLO", _TXT, _named_after_image_or_marked(_LINE + rb"\d+(?:[ \t]+0?\.\d+){4}"), yolo.read),
    Format("CCPD", IMAGE_SUFFIXES, lambda file, source: is_ccpd_name(file.stem), each_file(ccpd.parse)),
)


def _detect_format(file: Path, source: Source) -> Format | None:
    suffix = file.suffix.lower()
    return next((each for each in FORMATS if suffix in each.suffixes and each.recognises(file, source)), None)


def recognise(source: Source) -> dict[Format, list[Path]]:
    """Return the label files of each format that the set has."""
    files = defaultdict(list)
    for file in source.files:
        if (found := _detect_format(file, source)) and not is_class_list(file):
            files[found].append(file)
    return {found: files[found] for found in FORMATS if found in files}


def has_box_labels(files: Sequence[Path]) -> bool:
    source = Source(Path(), list(files))
    return any(_detect_format(file, source) for file in files)


def find_labels(source: Source) -> dict[Path, list[Annotation]]:
    """Return each labelled image's annotations, first that in the format which labels the most images.

    Within a format, the latest revision comes first.
    """
    by_format = [list(_paired(found, files, source)) for found, files in recognise(source).items()]
    labels = defaultdict(list)
    for pairs in sorted(by_format, key=len, reverse=True):
        for image, annotation in sorted(pairs, key=lambda pair: pair[1].revision, reverse=True):
            labels[image].append(annotation)
    return dict(labels)


def _paired(found: Format, files: list[Path], source: Source) -> Iterator[tuple[Path, Annotation]]:
    own_files = {}
    splits: dict[Path, str | None] = {}
    for annotation in found.read(files, source):
        file, annotation.format = annotation.source, found.name
        if not annotation.by_name:
            own_files[file] = annotation
            continue
        if file not in splits:
            splits[file] = split_named(file)
        annotation.split = strictest([annotation.split, splits[file]])
        if image := source.finder.find(annotation.image_name, file, annotation.split):
            yield image, annotation
        else:
            source.problems.append(
                Problem(str(file), f"{annotation.image_name} is not there, or not unique. Left out.")
            )
    written_names = {file: annotation.image_name for file, annotation in own_files.items()}
    for image, file in pair_labels(written_names, source.finder, source.root, source.problems).items():
        yield image, own_files[file]
