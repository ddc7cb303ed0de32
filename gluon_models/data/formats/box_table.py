"""A CSV table with a row for each box: any with a header, and RetinaNet's, TensorFlow's and makesense's without."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from gluon_models.data.formats.annotation import Annotation, LabelledBox, frame_size, number
from gluon_models.data.formats.source import Source
from gluon_models.data.tables import column_name, read_table
from gluon_models.utils.errors import UserError
from gluon_models.utils.image import is_image

_HEADINGS = {
    "image": ("filename", "file", "imagename", "image", "imagepath", "filepath", "path", "imageid"),
    "class": ("classname", "labelname", "class", "label", "category", "name"),
    "x0": ("xmin", "x1", "bboxx"),
    "y0": ("ymin", "y1", "bboxy"),
    "x1": ("xmax", "x2", "bboxwidth"),
    "y1": ("ymax", "y2", "bboxheight"),
    "width": ("imagewidth", "width"),
    "height": ("imageheight", "height"),
}
_EDGES = ("x0", "y0", "x1", "y1")
_HEADERLESS_LAYOUTS = (
    ("filename", "xmin", "ymin", "xmax", "ymax", "class"),
    ("filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax"),
    ("class", "bbox_x", "bbox_y", "bbox_width", "bbox_height", "filename", "width", "height"),
)


def parse(path: Path, source: Source) -> Iterable[Annotation]:
    rows = read_table(path, _has_headings) or read_table(
        path, lambda cells: bool(_guess_header(cells)), with_earlier=True
    )
    if not rows:
        raise UserError("needs a header row with the columns filename, class, xmin, ymin, xmax and ymax.")
    header = rows.pop(0)[1] if _has_headings(rows[0][1]) else next(filter(None, (_guess_header(c) for _, c in rows)))
    columns = _columns(header)
    has_box_sizes = "bboxwidth" in map(column_name, header)
    images: dict[str, Annotation] = {}
    for line, cells in rows:
        row = {name: cells[index] for name, index in columns.items()}
        if not is_image(Path(row["image"])) and not any(row[edge] for edge in _EDGES):  # A title or a remark.
            continue
        key = unicodedata.normalize("NFKC", row["image"]).replace("\\", "/")
        annotation = images.setdefault(key, Annotation(path, image_name=row["image"], by_name=True))
        with annotation.reading(f"line {line}"):
            if any(row[edge] for edge in _EDGES):  # A row without a box is a background image.
                x0, y0, x1, y1 = (number(row[edge], "an edge") for edge in _EDGES)
                box = (x0, y0, x0 + x1, y0 + y1) if has_box_sizes else (x0, y0, x1, y1)
                size = frame_size(row.get("width"), row.get("height"))
                if size != (box[2] - box[0], box[3] - box[1]):  # Some tables mean the box's own width and height.
                    annotation.size = size
                annotation.objects.append(LabelledBox(row["class"], box))
    relative = all(max(item.box) <= 1.01 for annotation in images.values() for item in annotation.objects)
    for annotation in images.values():
        annotation.relative = relative
    return images.values()


def _columns(cells: Sequence[str]) -> dict[str, int]:
    names = list(map(column_name, cells))
    found = {key: [names.index(name) for name in headings if name in names] for key, headings in _HEADINGS.items()}
    return {key: indices[0] for key, indices in found.items() if indices}


def _has_headings(cells: Sequence[str]) -> bool:
    return {"image", "class", *_EDGES} <= _columns(cells).keys()


def _guess_header(cells: Sequence[str]) -> Sequence[str]:
    """Return the columns of the headerless layout that the row `cells` fits, or none."""

    def fits(name: str, cell: str) -> bool:
        if name == "filename":
            return is_image(Path(cell))
        return name == "class" or re.fullmatch(r"[-+\d.,eE]+", cell) is not None

    layouts = (names for names in _HEADERLESS_LAYOUTS if len(cells) >= len(names) and not any(cells[len(names) :]))
    return next((names for names in layouts if all(map(fits, names, cells))), ())
