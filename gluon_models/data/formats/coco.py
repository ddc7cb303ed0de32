"""COCO JSON."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gluon_models.data.dataset import Problem
from gluon_models.data.formats import shapes
from gluon_models.data.formats.annotation import (
    MAX_SET_FILE_MB,
    Annotation,
    LabelledBox,
    class_name,
    frame_size,
    is_true,
    number,
)
from gluon_models.data.formats.bbox_convention import detect_convention
from gluon_models.data.formats.source import Source, read_json
from gluon_models.utils.errors import UserError
from gluon_models.utils.image import Size


def parse(path: Path, source: Source) -> Iterable[Annotation]:
    # An official download also has key points and the like, for the same images.
    is_extra = path.name.startswith(("captions_", "person_keypoints_", "panoptic_", "stuff_"))
    if is_extra and any(path.parent.glob("instances_*.json")):
        return []
    content = read_json(path, MAX_SET_FILE_MB, "COCO")
    if not content.get("annotations"):  # A mere list of images, as for a test server.
        return []
    names = {_key(category["id"]): class_name(category["name"]) for category in content["categories"]}
    images: dict[str, Annotation] = {}
    for entry in content["images"]:
        size = frame_size(entry.get("width"), entry.get("height"))
        image = Annotation(path, size=size, image_name=str(entry["file_name"]), by_name=True)
        if images.setdefault(_key(entry["id"]), image).image_name != image.image_name:
            raise UserError(f"{image.image_name} has the id {entry['id']}, like another image. Give each its own.")
    convention = detect_convention(content["annotations"], lambda entry: images[_key(entry["image_id"])].size)
    if convention == "corners":
        message = "its bbox values are corners, x0, y0, x1, y1, instead of COCO's x, y, width, height. Read as corners."
        source.problems.append(Problem(str(path), message))
    for image in images.values():
        image.relative = convention == "normalized"
    for entry in content["annotations"]:
        where = f"annotation {entry.get('id')}"
        if annotation := images.get(_key(entry.get("image_id"))):
            with annotation.reading(where):
                annotation.objects.append(_parse_object(entry, names, has_corners=convention == "corners"))
        else:
            message = f"{where} has the image_id {entry.get('image_id')}, which the file doesn't list. Left out."
            source.problems.append(Problem(str(path), message))
    return images.values()


def _key(identifier: object) -> str:
    """Return the same for 1, 1.0 and "1"."""
    return str(identifier).removesuffix(".0")


def _parse_object(entry: Mapping[str, Any], names: Mapping[str, str], has_corners: bool) -> LabelledBox:
    name = names.get(_key(entry["category_id"]))
    if name is None:
        raise UserError(f"it has the category_id {entry['category_id']}, which the file doesn't list.")
    values = _polygon_values(entry.get("segmentation"))
    if entry.get("bbox"):
        x, y, width, height = (number(value, "its bbox") for value in entry["bbox"])
        box = (x, y, width, height) if has_corners else (x, y, x + width, y + height)
        rotation = entry["attributes"].get("rotation") if isinstance(entry.get("attributes"), dict) else 0  # From CVAT.
        item = shapes.rectangle(name, box, number(rotation or 0, "its rotation"))
    elif values:
        item = shapes.polygon(name, shapes.paired(values))
    else:
        raise UserError("its bbox is empty.")
    keypoints = entry.get("keypoints") or []
    if len(keypoints) == 12:
        values = [value for index, value in enumerate(keypoints) if index % 3 < 2]
    is_only_the_box = not keypoints and len(set(values[::2])) == len(set(values[1::2])) == 2
    corners = item.corners or (tuple(shapes.paired(values)) if len(values) == 8 and not is_only_the_box else None)
    crowd = is_true(entry.get("iscrowd")) or is_true(entry.get("ignore"))
    return replace(item, difficult=is_true(entry.get("difficult")), crowd=crowd, corners=corners)


def _polygon_values(segmentation: object) -> list[object]:
    """Return x, y, x, y, ... of all the parts. A mask, which is no list, has none."""
    parts = segmentation if isinstance(segmentation, list) else []
    return [value for part in parts for value in (part if isinstance(part, list) else [part])]


def category_ids(content: Mapping[str, Any]) -> dict[str, int]:
    """Return the categories that have a whole number for an id, as COCO's own have."""
    keys = {class_name(category["name"]): _key(category["id"]) for category in content["categories"]}
    return {name: int(key) for name, key in keys.items() if key.isdecimal()}


def to_json(images: Iterable[tuple[str, Size, Sequence[LabelledBox]]], ids: Mapping[str, int]) -> str:
    """Return a COCO file of images given as their name, their size and their objects. `ids` numbers the classes."""
    content: dict[str, list[Any]] = {"images": [], "annotations": []}
    for image_id, (name, (width, height), objects) in enumerate(images, 1):
        content["images"].append({"id": image_id, "file_name": name, "width": width, "height": height})
        for item in objects:
            x0, y0, x1, y1 = item.box
            entry = {
                "id": len(content["annotations"]) + 1,
                "image_id": image_id,
                "category_id": ids[item.name],
                "bbox": [round(value, 3) for value in (x0, y0, x1 - x0, y1 - y0)],
                "area": round((x1 - x0) * (y1 - y0), 3),
                "iscrowd": int(item.crowd),
            }
            if item.corners:
                entry["segmentation"] = [[round(value, 3) for corner in item.corners for value in corner]]
            content["annotations"].append(entry | ({"difficult": 1} if item.difficult else {}))
    content["categories"] = [{"id": index, "name": name} for name, index in ids.items()]
    return json.dumps(content, ensure_ascii=False)
