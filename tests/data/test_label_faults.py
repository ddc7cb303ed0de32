"""Label files that tools and scripts write in unusual ways are read correctly, or refused with the cause."""

import json

import numpy as np
import pytest
from helpers import labelled, save_image, write

import gluon_models as gm
from gluon_models.data.detection.reading import read_detection_set
from gluon_models.data.lanes.reading import read_lane_set
from gluon_models.data.text.grammar import Grammar
from gluon_models.data.text.reading import read_text_set
from gluon_models.tasks.lanes.metric import score_frame

BOXES = [(x, y, x + 10, y + 8) for x in (4, 20, 36, 52) for y in (3, 20, 38)]
TOP_LEFT_BOXES = [(x, y, x + 4, y + 4) for x in (2, 9, 16, 23) for y in (2, 9, 16)]


def read_boxes(directory):
    dataset = read_detection_set(directory)
    boxes = [item.box for sample in dataset.samples for item in sample.objects]
    return np.array(boxes), [problem.message for problem in dataset.problems]


def write_coco(directory, bboxes, **fields):
    save_image(directory / "a.jpg")
    annotations = [{"id": i, "image_id": 1, "category_id": 1, "bbox": bbox} | fields for i, bbox in enumerate(bboxes)]
    images = [{"id": 1, "file_name": "a.jpg", "width": 64, "height": 48}]
    content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "nut"}]}
    write(directory / "labels.json", json.dumps(content))


def write_labelme(image, shapes):
    save_image(image, (200, 100))
    keys = ("label", "shape_type", "points", "description")
    content = {"shapes": [dict(zip(keys, shape, strict=False)) for shape in shapes], "imageWidth": 200}
    write(image.with_suffix(".json"), json.dumps(content | {"imageHeight": 100}))


def test_duplicate_boxes_are_dropped_and_reported(tmp_path):
    distinct = [("a", 10, 10, 30, 40), ("b", 10, 10, 30, 40), ("a", 12, 10, 32, 40)]
    labelled(tmp_path / "a.jpg", objects=[*distinct, distinct[0], ("a", 9.9, 10, 30.1, 40)])
    boxes, problems = read_boxes(tmp_path)
    assert boxes.tolist() == [list(row[1:]) for row in distinct]
    assert len(problems) == 2 and all("is a duplicate" in problem for problem in problems)


@pytest.mark.parametrize(
    ("expected", "to_bbox", "fields", "problem_count"),
    [
        (BOXES, lambda x0, y0, x1, y1: (x0, y0, x1 - x0, y1 - y0), {}, 0),
        (BOXES, lambda *box: box, {}, 1),
        (TOP_LEFT_BOXES, lambda *box: box, {"area": 16}, 1),
        (BOXES, lambda x0, y0, x1, y1: (x0 / 64, y0 / 48, 10 / 64, 8 / 48), {}, 0),
        ([(x, x, 40, 40) for x in range(12)], lambda x0, y0, x1, y1: (x0, y0, x1 - x0, y1 - y0), {}, 0),
    ],
    ids=["coco", "corners", "corners by area", "normalized", "large objects"],
)
def test_the_bbox_convention_is_detected(tmp_path, expected, to_bbox, fields, problem_count):
    write_coco(tmp_path, [to_bbox(*box) for box in expected], **fields)
    boxes, problems = read_boxes(tmp_path)
    assert np.allclose(boxes, expected) and len(problems) == problem_count


@pytest.mark.parametrize(
    ("bboxes", "convention"), [(TOP_LEFT_BOXES, "corners"), ([(x + 5, y + 4, 10, 8) for x, y, *_ in BOXES], "a center")]
)
def test_an_ambiguous_bbox_convention_is_an_error(tmp_path, bboxes, convention):
    write_coco(tmp_path, bboxes)
    with pytest.raises(gm.UserError, match=rf"labels\.json: its bbox values look like {convention}"):
        read_detection_set(tmp_path)


@pytest.mark.parametrize("is_reversed", [False, True])
@pytest.mark.parametrize("layout", ["one task", "two files", "flat"])
def test_the_latest_label_studio_annotation_is_used(tmp_path, layout, is_reversed):
    save_image(tmp_path / "a.jpg")
    size = {"original_width": 64, "original_height": 48}
    revisions = [(10, "2026-01-05T08:00:00Z"), (50, "2026-09-01T08:00:00Z")][:: -1 if is_reversed else 1]
    annotations, rows = [], []
    for x, time in revisions:
        value = {"x": x, "y": 0, "width": 25, "height": 50, "rectanglelabels": ["nut"]}
        annotations.append({"result": [size | {"value": value}], "updated_at": time})
        rows.append({"image": "a.jpg", "label": [size | value], "updated_at": time})
    groups = [annotations] if layout == "one task" else [[annotation] for annotation in annotations]
    files = [rows] if layout == "flat" else [[{"data": {"image": "a.jpg"}, "annotations": group}] for group in groups]
    for index, content in enumerate(files):
        write(tmp_path / f"export{index}.json", json.dumps(content))
    boxes, (problem,) = read_boxes(tmp_path)
    assert boxes.tolist() == [[32, 0, 48, 24]] and "earlier annotation" in problem


@pytest.mark.parametrize(
    "row", ["nut,10,5,20,30,a.jpg,64,48", "7;10;5;20;30;a.jpg;64;48", "a.jpg,64,48,nut,10,5,30,35"]
)
def test_headerless_tables(tmp_path, row):
    save_image(tmp_path / "a.jpg")
    write(tmp_path / "labels.csv", row)
    boxes, problems = read_boxes(tmp_path)
    assert boxes.tolist() == [[10, 5, 30, 35]] and not problems


LEFT, RIGHT = ([[x + slope * step, 90 - 10 * step] for step in range(7)] for x, slope in ((20, 10), (180, -10)))


def outline_lane(lane):
    return [[x - 3, y] for x, y in lane] + [[x + 3, y] for x, y in lane[::-1]]


def assert_lanes_are_read(directory):
    assert gm.check(directory)["task"] == "lanes"
    dataset = read_lane_set(directory)
    with_lanes, without = dataset.samples
    assert len(with_lanes.lanes) == 2 and without.lanes == () and not dataset.problems + dataset.unlabelled
    for lane, expected in zip(with_lanes.lanes, (LEFT, RIGHT), strict=True):
        xs, ys = np.transpose(expected)
        assert len(lane) >= 4 and np.allclose(np.interp(ys, lane[:, 1], lane[:, 0]), xs, atol=0.5)
    return dataset


@pytest.mark.parametrize(
    "shapes",
    [
        [("a", "line", [lane[0], lane[-1]]) for lane in (LEFT, RIGHT)],
        [("a", "linestrip", LEFT), ("a", "polygon", outline_lane(RIGHT))],
        [("lane", "polygon", outline_lane(lane)) for lane in (LEFT, RIGHT)],
        [(name, "point", [point]) for name, lane in (("l", LEFT), ("r", RIGHT)) for point in lane],
    ],
    ids=["lines", "mixed", "polygons", "points"],
)
def test_labelme_lane_shapes(tmp_path, shapes):
    write_labelme(tmp_path / "0.jpg", shapes)
    write_labelme(tmp_path / "1.jpg", [])
    assert_lanes_are_read(tmp_path)


def test_shapes_that_are_no_single_lane_are_reported(tmp_path):
    write_labelme(tmp_path / "0.jpg", [("lane", "linestrip", LEFT), ("lane", "polygon", LEFT + RIGHT[::-1])])
    write_labelme(tmp_path / "1.jpg", [("lane", "point", [point]) for point in LEFT + RIGHT])
    dataset = read_lane_set(tmp_path)
    assert [len(sample.lanes) for sample in dataset.samples] == [1]
    assert "several lanes" in dataset.problems[0].message and "no narrow lane" in dataset.problems[1].message


def test_culane(tmp_path):
    for clip, lanes, split in (("a", (LEFT, RIGHT), "train_gt"), ("b", (), "val")):
        name = f"driver_1/{clip}.MP4/00000"
        save_image(tmp_path / f"{name}.jpg", (200, 100))
        save_image(tmp_path / f"laneseg_label_w16/{name}.png", (200, 100))
        write(tmp_path / f"{name}.lines.txt", "".join(" ".join(map(str, np.ravel(lane))) + " \n" for lane in lanes))
        write(tmp_path / f"list/{split}.txt", f"/{name}.jpg /laneseg_label_w16/{name}.png 0 1 1 0\n")
    assert [sample.split for sample in assert_lanes_are_read(tmp_path).samples] == ["train", "val"]


def test_a_frame_without_lanes_is_right_only_if_none_is_predicted():
    assert score_frame([], [], [10, 20]) == (1, 0, 0) and score_frame([[5, 5]], [], [10, 20]) == (0, 1, 0)


ALPHANUMERIC = Grammar("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")


def test_labelme_descriptions_are_the_texts_of_photos(tmp_path):
    quadrilateral = [[100, 50], [160, 55], [160, 75], [100, 70]]
    shapes = [("plate", "rectangle", [[60, 30], [10, 10]], "ab12"), ("plate", "polygon", quadrilateral[::-1], "CD34")]
    write_labelme(tmp_path / "photo1.jpg", shapes)
    write_labelme(tmp_path / "photo2.jpg", [shapes[0][:3]])
    unlabeled = save_image(tmp_path / "photo3.jpg")
    dataset = read_text_set(tmp_path, ALPHANUMERIC)
    assert {sample.text: sample.corners.tolist() for sample in dataset.samples} == {
        "AB12": [[10, 10], [60, 10], [60, 30], [10, 30]],
        "CD34": quadrilateral,
    }
    (problem,) = dataset.problems
    assert problem.file.endswith("photo2.json") and "no text" in problem.message and dataset.unlabelled == [unlabeled]


def test_the_names_of_photos_with_boxes_are_no_texts(tmp_path):
    labelled(tmp_path / "photo1.jpg")
    with pytest.raises(gm.UserError, match="Pascal VOC boxes, which have no text"):
        read_text_set(tmp_path, ALPHANUMERIC)
