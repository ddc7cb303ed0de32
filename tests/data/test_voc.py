import numpy as np
import pytest
from helpers import labelled, real_data, save_image, voc_text, write
from PIL import Image

import gluon_models as gm
from gluon_models.data.detection.reading import class_names, read_detection_set
from gluon_models.utils.image import read_image


def boxes(dataset):
    return [(item.name, *item.box) for sample in dataset.samples for item in sample.objects]


def names(samples):
    return sorted(sample.image.name for sample in samples)


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("DataImage/1.png", "DataLabel/1.xml"),
        ("JPEGImages/a.b.1.jpg", "Annotations/a.b.1.xml"),
        ("images/cars/A.JPG", "annotations/A.xml"),
        ("图片/no #1.bmp", "图片/no #1.xml"),
        ("pictures/1.tif", "marks/1.XML"),
    ],
)
def test_layouts_and_names(tmp_path, image, label):
    labelled(tmp_path / image, tmp_path / label)
    for clutter in ("Thumbs.db", ".DS_Store", "._1.jpg", "._1.xml", "classes.txt"):
        write((tmp_path / image).with_name(clutter), b"\0")
    dataset = read_detection_set(tmp_path)
    assert (boxes(dataset), dataset.problems, dataset.unlabelled) == ([("pill", 10, 10, 30, 40)], [], [])


def test_classes_stay_as_typed(tmp_path):
    labelled(tmp_path / "1.jpg", objects=[(n, 1, 1, 9, 9) for n in ("pill", " Pill ", "划痕", "01", "Traffic sign")])
    dataset = read_detection_set(tmp_path)
    assert class_names(dataset.samples) == ("01", "Pill", "Traffic sign", "pill", "划痕")
    assert "'pill' and 'Pill'" in dataset.problems[0].message
    merged = read_detection_set(tmp_path, rename={"Pill": "pill"})
    assert "Pill" not in class_names(merged.samples) and not merged.problems


def test_one_stem_twice(tmp_path):
    for folder in "ab":
        labelled(
            tmp_path / "images" / folder / "1.jpg",
            tmp_path / "labels" / folder / "1.xml",
            objects=[(folder, 1, 1, 9, 9)],
        )
    assert [(s.image.parent.name, s.objects[0].name) for s in read_detection_set(tmp_path).samples] == [
        ("a", "a"),
        ("b", "b"),
    ]
    save_image(tmp_path / "images/a/1.png")
    with pytest.raises(gm.UserError, match=r"1\.xml: could go with .*1\.jpg or with .*1\.png"):
        read_detection_set(tmp_path)


def test_a_label_never_takes_a_loose_test_image(tmp_path):
    labelled(tmp_path / "DataImage/1.png", tmp_path / "DataLabel/1.xml")
    write(tmp_path / "DataLabel/2.xml", voc_text())
    for name in ("1.png", "2.png"):
        save_image(tmp_path / "test" / name)
    dataset = read_detection_set(tmp_path)
    assert [sample.image for sample in dataset.samples] == [tmp_path / "DataImage/1.png"]
    assert "no image named 2" in dataset.problems[0].message


def test_boxes_are_mended_and_each_mend_is_reported(tmp_path):
    part = "<part><name>hand</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    objects = [("a", 1.5, 2.25, 9, 9, part), ("b", 30, 40, 10, 10), ("c", -5, 10, 70, 20), ("d", 5, 5, 5, 9)]
    labelled(tmp_path / "1.jpg", objects=[*objects, ("e", 0, 0, 64, 48, "<difficult>1</difficult>")])
    dataset = read_detection_set(tmp_path)
    assert boxes(dataset) == [("a", 1.5, 2.25, 9, 9), ("b", 10, 10, 30, 40), ("c", 0, 10, 64, 20), ("e", 0, 0, 64, 48)]
    assert [item.difficult for item in dataset.samples[0].objects] == [False, False, False, True]
    for problem, word in zip(dataset.problems, ("swapped", "Clipped", "zero size"), strict=True):
        assert word in problem.message and problem.file.endswith("1.xml")


@pytest.mark.parametrize("size", [None, (0, 0), ("", "")])
def test_no_size_means_the_decoded_one(tmp_path, size):
    labelled(tmp_path / "1.jpg", size=size)
    assert boxes(read_detection_set(tmp_path)) == [("pill", 10, 10, 30, 40)]


def test_a_resized_image_is_left_out_or_rescaled(tmp_path):
    labelled(tmp_path / "1.jpg", size=(128, 96))
    with pytest.raises(gm.UserError, match=r"labelled at 128x96, but 1\.jpg is 64x48.*--rescale-labels"):
        read_detection_set(tmp_path)
    assert boxes(read_detection_set(tmp_path, rescale_labels=True)) == [("pill", 5, 5, 15, 20)]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize(("orientation", "old_labelimg"), [(o, old) for o in range(1, 9) for old in {False, o > 4}])
def test_boxes_lie_on_the_object_in_a_rotated_photo(tmp_path, suffix, orientation, old_labelimg):
    def bright_box(pixels):
        rows, columns = np.nonzero(pixels[..., 0] > 128)
        return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1

    stored, exif = np.zeros((48, 64, 3), np.uint8), Image.Exif()
    stored[8:16, 8:32], exif[0x0112] = 255, orientation
    Image.fromarray(stored).save(tmp_path / f"1{suffix}", exif=exif)
    upright = read_image(tmp_path / f"1{suffix}")
    assert upright.shape[:2] == ((64, 48) if orientation > 4 else (48, 64))
    seen = stored if old_labelimg else upright
    write(tmp_path / "1.xml", voc_text([("pill", *bright_box(seen))], seen.shape[1::-1]))
    assert boxes(read_detection_set(tmp_path)) == [("pill", *bright_box(upright))]


TEXT = voc_text([("划痕", 10, 10, 30, 40)])


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n\r\n").encode(),
        ('<?xml version="1.0" encoding="GBK"?>' + TEXT).encode("gbk"),
        ('\n\n<?xml version="1.0"?>\n' + TEXT).encode("utf-8-sig"),
        TEXT.encode("utf-16"),
    ],
)
def test_ways_of_saving_xml(tmp_path, content):
    save_image(tmp_path / "1.jpg")
    write(tmp_path / "1.xml", content)
    assert boxes(read_detection_set(tmp_path)) == [("划痕", 10, 10, 30, 40)]


LAUGHS = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(9))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT[:60], "broken XML"),
        ("", "broken XML"),
        (TEXT.encode("gbk"), "encoding"),
        (voc_text([("a", "ten", 1, 9, 9)]), "'ten', not a number"),
        (voc_text([("a", "nan", 1, 9, 9)]), "not a number"),
        (voc_text([("", 1, 1, 9, 9)]), "no <name>"),
        (voc_text([("a", 5, 5, 5, 5)]), "zero size"),
        ("<html/>", "not a Pascal VOC label"),
        (f'<!DOCTYPE annotation [<!ENTITY e0 "ha">{LAUGHS}]>' + voc_text([("&e9;", 1, 1, 9, 9)]), "entit"),
        (" " * (17 << 20), "limit of 16 MB"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_label_is_named_and_left_out(tmp_path, content, cause):
    save_image(tmp_path / "bad.jpg")
    write(tmp_path / "bad.xml", content)
    with pytest.raises(gm.UserError, match=rf"(?s)no usable.*bad\.xml: .*{cause}"):
        read_detection_set(tmp_path)
    labelled(tmp_path / "good.jpg")
    dataset = read_detection_set(tmp_path)
    assert (names(dataset.samples), len(dataset.problems), dataset.unlabelled) == (["good.jpg"], 1, [])


def test_truncated_unlabelled_background_and_duplicate_images(tmp_path):
    for name in ("good", "cut"):
        labelled(tmp_path / f"{name}.jpg")
    write(tmp_path / "cut.jpg", (tmp_path / "cut.jpg").read_bytes()[:-400])
    labelled(tmp_path / "empty.jpg", objects=[])
    save_image(tmp_path / "unlabelled.jpg")
    labelled(tmp_path / "val/copy.jpg")
    write(tmp_path / "val/copy.jpg", (tmp_path / "good.jpg").read_bytes())
    summary = gm.check(tmp_path, sheet=tmp_path / "sheet.png")
    assert (summary["images"], summary["boxes"], summary["unlabelled"]) == (3, {"pill": 2}, 1)
    cut, copy = summary["problems"]
    assert cut["file"].endswith("cut.jpg") and "truncated" in cut["message"]
    assert "duplicate" in copy["message"] and "across train and val" in copy["message"]
    assert "scores flatter" in summary["warning"]
    assert read_image(tmp_path / "sheet.png").shape[1] >= 3 * 64


def test_splits_by_folder_list_and_name(tmp_path):
    for name in ("valves/a", "valid/b", "Test2/c", "d", "e", "test_f", "g"):
        labelled(tmp_path / f"{name}.jpg")
    write(tmp_path / "ImageSets/Main/val.txt", "\ufeffd\r\n\r\n")
    write(tmp_path / "ImageSets/Main/test.txt", "e\nmissing\n")
    dataset = read_detection_set(tmp_path)
    assert [names(dataset.split(name)) for name in ("train", "val", "test")] == [
        ["a.jpg", "g.jpg"],
        ["b.jpg", "d.jpg"],
        ["c.jpg", "e.jpg", "test_f.jpg"],
    ]
    assert "missing" in dataset.problems[0].message


def test_the_made_split_is_a_tenth_and_keeps_copies_together(tmp_path):
    for index in range(40):
        label = labelled(tmp_path / f"{index}.jpg")
        for path in (label, label.with_suffix(".jpg")):
            write(tmp_path / "copies" / path.name, path.read_bytes())
    dataset = read_detection_set(tmp_path)
    assert (len(dataset.split("train")), len(dataset.split("val"))) == (72, 8)
    assert not set(names(dataset.split("train"))) & set(names(dataset.split("val")))
    assert names(dataset.split("val")) == names(read_detection_set(tmp_path).split("val"))


def test_too_many_pixels_are_refused(tmp_path):
    Image.new("1", (13000, 13000)).save(tmp_path / "huge.png")
    with pytest.raises(gm.UserError, match="limit of 160 megapixels"):
        read_image(tmp_path / "huge.png")


@pytest.mark.parametrize(
    ("name", "splits"),
    [("bccd", (205, 87, 72)), ("raccoon", (143, 17, 40)), ("trucks", (279, 52, 102)), ("containers", (18, 2, 20))],
)
def test_real_sets(name, splits):
    assert tuple(gm.check(real_data(name))["splits"].values()) == splits


def test_the_made_split_leaves_every_class_to_train_on(tmp_path):
    for index in range(12):
        labelled(tmp_path / f"{index}.jpg", objects=[(f"rare{max(index, 1)}", 1, 1, 9, 9)])
    dataset = read_detection_set(tmp_path)
    assert len(class_names(dataset.split("train"))) == 11 and len(dataset.split("val")) == 1
