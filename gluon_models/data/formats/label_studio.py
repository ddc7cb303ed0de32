"""Label Studio's JSON, JSON-MIN and CSV. Coordinates are percentages of the image."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from gluon_models.data.formats import shapes
from gluon_models.data.formats.annotation import MAX_SET_FILE_MB, Annotation, LabelledBox, class_name, is_true, number
from gluon_models.data.formats.source import Source, read_json
from gluon_models.data.tables import read_table
from gluon_models.utils.errors import UserError
from gluon_models.utils.image import is_image

Region = dict[str, Any]  # As JSON-MIN has it: the shape, its labels and the image's size.


def parse_json(path: Path, source: Source) -> Iterator[Annotation]:
    content = read_json(path, MAX_SET_FILE_MB, "Label Studio")
    for task in content if isinstance(content, list) else [content]:
        if not isinstance(task.get("data"), dict):
            yield from _parse_flat(path, task)
            continue
        for result in task.get("annotations") or task.get("completions") or []:
            if not result.get("was_cancelled"):
                yield _annotation(path, task["data"], _regions(result["result"]), result)


def parse_csv(path: Path, source: Source) -> Iterator[Annotation]:
    """The rows are those of JSON-MIN, with JSON in the cells that hold regions."""
    (_, header), *rows = read_table(path, lambda cells: "annotation_id" in cells)
    for _, cells in rows:
        values = (json.loads(cell) if cell.startswith("[{") else cell for cell in cells)
        yield from _parse_flat(path, dict(zip(header, values, strict=False)))


def _parse_flat(path: Path, task: Mapping[str, Any]) -> Iterator[Annotation]:
    items = (item for value in task.values() if isinstance(value, list) for item in value)
    regions = [item for item in items if isinstance(item, dict) and "original_width" in item]
    if regions or task.get("annotation_id"):  # Otherwise nobody has looked at it yet.
        yield _annotation(path, task, [region for region in regions if _labels(region)] or regions, task)


def _regions(results: Iterable[Mapping[str, Any]]) -> Iterable[Region]:
    """Join the results that share an id: a shape, its labels and its other choices each come as one."""
    regions: dict[object, Region] = {}
    for index, result in enumerate(results):
        if "original_width" in result:
            size = {key: result[key] for key in ("original_width", "original_height")}
            regions.setdefault(result.get("id", index), size).update(result["value"])
    return regions.values()


def _annotation(
    path: Path, data: Mapping[str, Any], regions: Iterable[Region], metadata: Mapping[str, Any]
) -> Annotation:
    names = (_file_name(value) for value in (data.get("image"), *data.values()) if isinstance(value, str))
    name = next((name for name in names if is_image(Path(name))), str(data.get("image")))
    annotation = Annotation(path, relative=True, image_name=name, by_name=True, revision=_get_revision(metadata))
    for index, region in enumerate(regions, 1):
        with annotation.reading(f"region {index}"):
            item, labels = _parse_region(region), _labels(region)
            if not labels:
                raise UserError("it has no label.")
            annotation.objects += [replace(item, name=class_name(label)) for label in labels]
    return annotation


def _get_revision(metadata: Mapping[str, Any]) -> tuple[bool, str, float]:
    """Label Studio writes times in ISO 8601 and in UTC, so they sort as text."""
    time = str(metadata.get("updated_at") or metadata.get("created_at") or "").replace(" ", "T")
    identifier = str(metadata.get("annotation_id") or metadata.get("id"))
    return is_true(metadata.get("ground_truth")), time, float(identifier) if identifier.isdecimal() else 0


def _file_name(address: str) -> str:
    """Return the path in `/data/upload/1/0f6142fb-a.jpg`, `/data/local-files/?d=day1/a.jpg` or a URL."""
    if "?" not in address:
        return address
    url = urlsplit(address)
    return parse_qs(url.query.replace("+", "%2B")).get("d", [url.path])[0]


def _labels(region: Region) -> list[object]:
    return [label for key, labels in region.items() if key.endswith("labels") for label in labels]


def _parse_region(region: Region) -> LabelledBox:
    """Return the shape in shares of the image. It is turned in pixels, where angles are true."""
    width, height = number(region["original_width"], "the width"), number(region["original_height"], "the height")
    rotation = number(region.get("rotation") or 0, "the rotation")

    def in_pixels(across: object, down: object) -> shapes.Point:
        return number(across, "a coordinate") * width / 100, number(down, "a coordinate") * height / 100

    if "points" in region:
        item = shapes.polygon("", [in_pixels(*point) for point in region["points"]])
    elif "radiusX" in region:
        radii = in_pixels(region["radiusX"], region["radiusY"])
        item = shapes.ellipse("", in_pixels(region["x"], region["y"]), radii, rotation)
    elif "height" in region:
        (x, y), (across, down) = in_pixels(region["x"], region["y"]), in_pixels(region["width"], region["height"])
        item = shapes.rectangle("", (x, y, x + across, y + down), rotation, pivot=(x, y))
    else:
        raise shapes.no_box("brush" if "rle" in region else "key point")
    box = tuple(edge / (width, height)[index % 2] for index, edge in enumerate(item.box))
    return replace(item, box=box, corners=item.corners and tuple((x / width, y / height) for x, y in item.corners))
