import cv2
import numpy as np
import pytest
from helpers import noise, portrait, python
from PIL import Image, ImageFile

from gluon_models import UserError
from gluon_models.utils import decoding
from gluon_models.utils.decoding import InMemory, count_pages, count_pixels, register_heif_plugin
from gluon_models.utils.draw import caption
from gluon_models.utils.image import as_bgr, is_drawing, letterbox, read_image, resize, write_image


@pytest.mark.parametrize(
    ("mode", "name"), [("L", "a.png"), ("P", "a.png"), ("RGBA", "a.png"), ("CMYK", "a.tif"), ("RGB", "a.bmp")]
)
def test_colour_modes(tmp_path, mode, name):
    rgb = np.kron(noise((4, 3)) // 51 * 51, np.ones((8, 8, 1), np.uint8))
    rgb = rgb[..., [0, 0, 0]] if mode == "L" else rgb
    Image.fromarray(rgb).convert(mode).save(tmp_path / name)
    misnamed = (tmp_path / name).rename(tmp_path / "图.jpg")
    assert np.array_equal(read_image(misnamed), rgb[..., ::-1])
    assert np.array_equal(as_bgr(Image.open(misnamed)), rgb[..., ::-1])


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}, {"keep_rgb": True}])
def test_a_jpeg_reads_as_in_pillow_and_a_cut_one_is_refused(tmp_path, options):
    path = tmp_path / "图.jpg"
    Image.fromarray(noise((61, 47))).save(path, **options)
    assert np.array_equal(read_image(path), as_bgr(Image.open(path)))
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(UserError, match="truncated"):
        read_image(path)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("channels", [1, 3])
def test_16_bits_read_as_in_opencv(tmp_path, name, channels):
    deep = noise()[..., :channels].astype(np.uint16) * 257
    cv2.imwrite(str(tmp_path / name), deep)
    assert np.array_equal(read_image(tmp_path / name), cv2.imread(str(tmp_path / name)))
    assert np.array_equal(read_image(tmp_path / name), as_bgr(deep))


@pytest.mark.parametrize(
    "image", [None, np.zeros((4, 4, 3), bool), np.zeros((3, 8, 8), np.uint8), np.zeros((0, 4, 3), np.uint8)]
)
def test_what_is_no_image_is_refused(image):
    with pytest.raises(UserError, match="Expected"):
        as_bgr(image)


def test_shrinking_does_not_alias():
    stripes = np.tile(np.array([0, 255], np.uint8), (1501, 1000))
    assert np.ptp(resize(stripes, (320, 240))) < 8


def test_letterbox_keeps_the_shape():
    pixels, fitted = letterbox(np.full((100, 400, 3), 7, np.uint8), (64, 64))
    assert fitted == (64, 16) and (pixels[:16] == 7).all() and (pixels[16:] == 114).all()


def test_chinese_captions_have_glyphs_of_their_own():
    def drawn(text):
        caption(canvas := np.zeros((40, 80, 3), np.uint8), text, 0, 30, (255, 255, 255))
        return canvas.tobytes()

    assert len({drawn(text) for text in ("划", "痕", "皖", "\U0010fffd")}) == 4


def nut(channels=1):
    """A picture of 220 on 55."""
    pixels = np.full((24, 32, channels), 55, np.uint8)
    pixels[4:12, 8:20, 0] = 220
    return pixels


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("name", "dtype", "gain"),
    [
        *[("a.png", "uint16", gain) for gain in (1, 4, 16, 64, 256)],
        *[("a.tif", dtype, 16) for dtype in ("uint16", "int16", "int32", "float32")],
        *[("a.tif", dtype, gain) for dtype in ("float32", "float64") for gain in (1, 1 / 255)],
    ],
)
def test_deep_files_and_arrays_keep_their_brightness(tmp_path, name, dtype, gain, channels):
    deep = (nut(channels) * float(gain)).astype(dtype)
    cv2.imwrite(str(tmp_path / name), deep, [cv2.IMWRITE_TIFF_COMPRESSION, 1] if name == "a.tif" else [])
    for image in (tmp_path / name, deep):
        assert np.array_equal(as_bgr(image), as_bgr(nut(channels)))
    if dtype == "uint16" or (dtype, channels) == ("float32", 1):
        assert np.array_equal(as_bgr(Image.open(tmp_path / name)), as_bgr(nut(channels)))


def test_a_known_range_leaves_a_dark_frame_dark():
    assert np.unique(as_bgr(nut().astype(np.uint16) * 4, (0, 4096))).tolist() == [13, 55]
    with pytest.warns(UserWarning, match="all black or all white"):
        as_bgr(nut() / 255, (0, 4096))


def test_hot_pixels_gaps_and_negative_values():
    deep = nut() * np.float32(16)
    deep[20, 5], deep[20, 15], deep[20, 25] = 65535, np.nan, np.inf
    assert as_bgr(deep)[[0, 8, 20], 15, 0].tolist() == [55, 220, 0]
    assert np.unique(as_bgr(nut().astype(np.int16) * 10 - 1500)).tolist() == [0, 255]


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.bmp", "a.webp", "a.avif"])
def test_a_cut_file_is_refused_whatever_pillow_was_told(tmp_path, monkeypatch, name):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    Image.fromarray(noise()).save(path := tmp_path / name)
    assert read_image(path).shape == (48, 64, 3)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(UserError, match=name):
        read_image(path)
    assert ImageFile.LOAD_TRUNCATED_IMAGES is True


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_pages(tmp_path, dtype):
    pages = [nut(3), nut(3)[::-1, :20].copy()]
    cv2.imwritemulti(
        str(path := tmp_path / "a.tif"), [p.astype(dtype) for p in pages], [cv2.IMWRITE_TIFF_COMPRESSION, 1]
    )
    assert count_pages(path) == 2
    assert all(np.array_equal(read_image(path, page=number), page) for number, page in enumerate(pages))
    with pytest.raises(UserError, match="has 2 pages"):
        read_image(path)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp", ".webp", ".avif", ".ppm"])
def test_a_drawing_replaces_only_a_drawing(tmp_path, suffix):
    photo, drawing = tmp_path / f"photo{suffix}", tmp_path / f"drawing{suffix}"
    write_image(photo, noise())
    for size in ((8, 8), (16, 8)):
        write_image(drawing, noise(size), drawing=True)
    before = photo.read_bytes()
    with pytest.raises(UserError, match="didn't draw it"):
        write_image(photo, noise((8, 8)), drawing=True)
    assert photo.read_bytes() == before and is_drawing(drawing) and read_image(drawing).shape == (8, 16, 3)


def test_heic_is_decoded_upright_and_loads_its_plugin_on_first_use(tmp_path):
    register_heif_plugin()
    expected, path, exif = resize(portrait(), (96, 128)), tmp_path / "photo.HEIC", Image.Exif()
    exif[274] = 6  # Stored a quarter turn counterclockwise.
    Image.fromarray(np.rot90(expected[..., ::-1])).save(path, exif=exif.tobytes(), quality=90)
    for source in (path, InMemory("upload", path.read_bytes())):
        assert cv2.absdiff(read_image(source), expected).mean() < 4
    with pytest.raises(UserError, match=r"truncated\.heic"):
        read_image(InMemory("truncated.heic", path.read_bytes()[:-500]))
    code = (
        "import sys, pathlib; from gluon_models.utils.image import *; print('pillow_heif' in sys.modules);"
        "write_image(pathlib.Path(sys.argv[2]), read_image(sys.argv[1]), drawing=True)"
    )
    assert python(code, path, tmp_path / "drawn.heic").stdout == "False\n" and is_drawing(tmp_path / "drawn.heic")


def test_pixels_are_counted_without_decoding(tmp_path, monkeypatch):
    cv2.imwritemulti(str(tmp_path / "float.tif"), [noise().astype(np.float32)] * 2)
    cv2.imwrite(str(tmp_path / "a.png"), noise())
    monkeypatch.delattr(cv2, "imdecodemulti")
    assert count_pixels(tmp_path / "float.tif") == 2 * 64 * 48
    assert count_pixels(InMemory("upload", (tmp_path / "a.png").read_bytes()[:100])) == 64 * 48
    monkeypatch.setattr(decoding, "MAX_PIXELS", 64 * 48)
    with pytest.raises(UserError, match="more than the limit"):
        read_image(tmp_path / "float.tif")
