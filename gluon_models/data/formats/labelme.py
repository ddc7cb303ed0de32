"""LabelMe JSON, which X-AnyLabeling writes too."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gluon_models.data.formats import shapes
from gluon_models.data.formats.annotation import MAX_LABEL_MB, Annotation, LabelledBox, class_name, frame_size, is_true
from gluon_models.data.formats.source import Source, read_json
from gluon_models.results import ANY_CLASS
from gluon_models.utils.image import Size

MAX_MB = 4 * MAX_LABEL_MB  # The file may embed the picture.


def parse(path: Path, source: Source) -> Iterator[Annotation]:
    content = read_json(path, MAX_MB, "LabelMe")
    size = frame_size(content.get("imageWidth"), content.get("imageHeight"))
    annotation = Annotation(path, size=size, image_name=str(content.get("imagePath") or ""))
    # Points beside other shapes are those shapes' landmarks.
    drawn = [shape for shape in content["shapes"] if shape.get("shape_type") != "point"] or content["shapes"]
    parts: dict[object, list[dict[str, Any]]] = {}
    for index, shape in enumerate(drawn):
        # Polygons with one label and one group are the visible parts of one object.
        is_part = shape.get("shape_type") == "polygon" and shape.get("group_id") is not None
        parts.setdefault((shape.get("label"), shape["group_id"]) if is_part else index, []).append(shape)
    for first, *others in parts.values():
        with annotation.reading(f"the shape '{first.get('label')}'"):
            points = [point for shape in (first, *others) for point in shape["points"]]
            annotation.objects.append(parse_shape(first | {"points": points}))
    yield annotation


def parse_shape(shape: Mapping[str, Any]) -> LabelledBox:
    points = shapes.points_of(shape["points"])
    name, kind = class_name(shape["label"]), shape.get("shape_type") or "polygon"
    if kind in ("point", "points", "line", "linestrip"):
        raise shapes.no_box(kind)
    if kind == "circle":
        radius = math.dist(*points)
        item = shapes.ellipse(name, points[0], (radius, radius))
    elif kind == "rectangle":  # Of two points, or of four.
        item = replace(shapes.polygon(name, points), corners=None)
    else:  # A turned rectangle has its corners as they lie.
        item = shapes.polygon(name, points)
    if name == "__ignore__":
        return replace(item, name=ANY_CLASS, crowd=True)
    return replace(item, difficult=is_true(shape.get("difficult")))


def to_json(image_path: str, size: Size, objects: Iterable[LabelledBox]) -> str:
    """Return a label file that LabelMe opens. `image_path` leads from that file's folder to the image."""
    rectangle: dict[str, Any] = {"group_id": None, "shape_type": "rectangle", "flags": {}}
    drawn = [{"label": item.name, "points": [item.box[:2], item.box[2:]]} | rectangle for item in objects]
    image = {"imagePath": image_path, "imageData": None, "imageHeight": size[1], "imageWidth": size[0]}
    return json.dumps({"version": "5.0.1", "flags": {}, "shapes": drawn} | image, indent=2)
