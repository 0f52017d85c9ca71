import io
import re
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps

from cosegd.errors import ImageError, UsageError
from cosegd.image import pixels
from cosegd.image.decoding import decode, from_array

_ROWS, _COLUMNS = np.mgrid[:101, :147]
RGB = np.dstack([_ROWS * 2.5, _COLUMNS * 1.7, 127 + 120 * np.sin(_ROWS / 9 + _COLUMNS / 13)])
RGB = RGB.astype(np.uint8)
GREY = RGB[..., 2]
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "PPM", "JPEG2000")
# RGB, stored sideways, with the rotation box and the EXIF orientation that a phone writes.
HEIC = (Path(__file__).parent / "data/sideways.heic").read_bytes()


def saved(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def turned(orientation):
    """RGB as a camera would store it, and its EXIF."""
    image, exif = Image.fromarray(RGB), Image.Exif()
    image.getexif()[ExifTags.Base.Orientation] = {6: 8, 8: 6}.get(orientation, orientation)
    exif[ExifTags.Base.Orientation] = orientation
    return np.array(ImageOps.exif_transpose(image)), exif


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def error(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.fixture(autouse=True, scope="module")
def many_bands():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pixels, "_BAND_PIXELS", 2000)
        yield


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_decodes_by_content(kind):
    picture = decode(saved(RGB, kind), 0)
    assert (picture.shape, picture.opaque) == (RGB.shape[:2], None)
    assert error(picture.rgb, RGB) < (8 if kind == "GIF" else 3)


def test_heic_decodes_upright_without_a_plugin():
    assert error(decode(HEIC, 0).rgb, RGB) < 4
    assert "HEIF" not in Image.OPEN


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("long_side", [0, 20])
def test_every_orientation_gives_the_upright_pixels(orientation, long_side):
    stored, exif = turned(orientation)
    clean = decode(saved(RGB), long_side)
    for kind, allowed in {"PNG": 0, "TIFF": 0, "WEBP": 0, "JPEG": 2.5, "AVIF": 2.5}.items():
        picture = decode(
            saved(stored, kind, exif=exif, lossless=True, subsampling="4:4:4"), long_side
        )
        assert (picture.shape, picture.orientation) == (clean.shape, orientation), kind
        assert error(picture.rgb, clean.rgb) <= allowed, kind


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("long_side", [9, 17, 73, 146, 147, 500])
def test_a_large_image_is_reduced_and_not_shifted(kind, long_side):
    picture = decode(saved(RGB, kind, subsampling=0), long_side)
    assert picture.shape == RGB.shape[:2]
    assert max(picture.rgb.shape[:2]) == min(long_side, 147)
    expected = Image.fromarray(RGB).resize(picture.rgb.shape[1::-1])
    assert error(picture.rgb, np.array(expected)) < 2.5


DEEP = {
    "16 bits": GREY * np.uint16(257),
    "12 bits in 16": GREY * np.uint16(16),
    "8 bits in 16": GREY.astype(np.uint16),
    "big-endian": (GREY * np.uint16(256)).astype(">u2"),
    "32 bits": GREY * np.int32(257),
    "float to 1": GREY / np.float32(255),
    "float to 255": GREY.astype(np.float32),
}


@pytest.mark.parametrize("depth", DEEP)
def test_every_depth_gives_the_clean_pixels(depth):
    clean = decode(saved(np.dstack([GREY] * 3)), 30).rgb
    assert np.array_equal(decode(saved(DEEP[depth], "TIFF"), 30).rgb, clean)
    assert np.array_equal(from_array(DEEP[depth], 30).rgb, clean)


FULL = np.uint8((RGB - RGB.min()) / np.ptp(RGB) * 255)
FULL[0, :2] = [[0], [255]]
NARROW = {
    "centikelvin": lambda share: (29315 + 1000 * share).astype(np.uint16),
    "14 bits in 16": lambda share: (16383 * share).astype(np.uint16),
    "kelvin": lambda share: (290 + 20 * share).astype(np.float32),
    "around 255": lambda share: (200 + 110 * share).astype(np.float32),
    "faint": lambda share: (0.5 + share / 100).astype(np.float32),
    "below zero": lambda share: (2000 * share - 1000).astype(np.int16),
    "doubles": lambda share: 1e-9 * share,
}


@pytest.mark.parametrize("form", NARROW)
@pytest.mark.parametrize("plain", [FULL, np.dstack([FULL[..., 2]])], ids=["colour", "grey"])
def test_values_that_fill_little_of_their_type_are_stretched(form, plain):
    values = NARROW[form](plain / 255)
    for kind in (".tif", ".png", ".pnm") if values.dtype == np.uint16 else (".tif",):
        exactly = [cv2.IMWRITE_TIFF_COMPRESSION, 1] if kind == ".tif" else []
        data = cv2.imencode(kind, values[..., ::-1], exactly)[1].tobytes()
        assert error(decode(data, 0).rgb, plain) < 1, kind
        with pytest.raises(ImageError):
            decode(data[: len(data) // 2], 0)
    assert error(from_array(values, 0).rgb, plain) < 1


@pytest.mark.parametrize(
    ("form", "gap"),
    [("kelvin", -9999), ("faint", np.nan), ("faint", -3.4e38), ("centikelvin", 0)],
)
@pytest.mark.parametrize("rows", [1, 70])
def test_no_data_and_hot_pixels_do_not_set_the_scale(form, gap, rows):
    values = NARROW[form](FULL[..., 2] / 255)
    values[-rows:] = gap
    values[-1, :3] = [50_000, 60_000, 65_535]
    assert error(decode(saved(values, "TIFF"), 0).rgb[:-rows], FULL[:-rows, :, 2:]) < 1


@pytest.mark.parametrize("orientation", [3, 6])
def test_deep_colour_is_turned_upright(orientation):
    stored, exif = turned(orientation)
    deep = stored * np.uint16(4)
    png = cv2.imencode(".png", deep[..., ::-1])[1].tobytes()
    files = [png[:33] + chunk(b"eXIf", exif.tobytes()[6:]) + png[33:]]
    for values in (deep, stored / np.float32(255)):
        buffer = io.BytesIO()
        tifffile.imwrite(buffer, values, photometric="rgb", extratags=[(274, "H", 1, orientation)])
        files.append(buffer.getvalue())
    for data in files:
        assert np.array_equal(decode(data, 0).rgb, RGB)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_and_nothing_more(options):
    noisy = RGB ^ np.random.default_rng(0).integers(0, 32, RGB.shape, np.uint8)
    data = saved(noisy, "JPEG", exif=turned(6)[1], **options)
    for lost in (1, 2):
        assert np.array_equal(decode(data[:-lost], 40).rgb, decode(data, 40).rgb)
    restarts = [mark.start() for mark in re.finditer(rb"\xff[\xd0-\xd7]", data)]
    for end in (*range(700, len(data) - 20, 97), *restarts):
        with pytest.raises(ImageError, match="damaged"):
            decode(data[:end], 40)


def test_other_colour_modes_give_the_clean_pixels():
    image = Image.fromarray(RGB)
    assert error(decode(saved(image.convert("CMYK"), "JPEG"), 0).rgb, RGB) < 2
    assert error(decode(saved(image.convert("LAB"), "TIFF"), 0).rgb, RGB) < 2
    wrong = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for profile in (wrong, b"broken"):
        data = saved(image.convert("CMYK"), "TIFF", icc_profile=profile)
        assert np.array_equal(decode(data, 0).rgb, RGB)
    palette = image.quantize()
    assert np.array_equal(
        decode(saved(palette), 30).rgb, from_array(palette.convert("RGB"), 30).rgb
    )
    assert decode(saved(image.convert("RGBA")), 0).opaque is None


@pytest.mark.parametrize("long_side", [0, 20])
def test_what_transparency_hides_does_not_matter(long_side):
    shown = _ROWS + _COLUMNS > 90
    pictures = []
    for hidden in (0, 255):
        rgba = np.dstack([np.where(shown[..., None], RGB, hidden), shown * 255]).astype(np.uint8)
        pictures += [decode(saved(rgba), long_side), from_array(rgba / 255, long_side)]
    keyed = np.where(shown[..., None], RGB, 1).astype(np.uint8)
    pictures.append(decode(saved(keyed, transparency=(1, 1, 1)), long_side))
    for picture in pictures:
        assert np.array_equal(picture.opaque, shown)
        assert np.array_equal(picture.rgb, pictures[0].rgb)


@pytest.mark.parametrize(
    "segment",
    [
        b"\xff\xe1\x00\x10Exif\0\0II*\0\xff\xff\xff\xff",
        b"\xff\xe0\x00\x07JFIF\0",
        b"\xff\xe2\x00\x0eICC_PROFILE\0",
        b"\xff\xee\x00\x07Adobe",
        b"\xff\xe2\x00\x0aMPF\0junk",
    ],
)
def test_broken_jpeg_metadata_costs_neither_picture_nor_orientation(segment):
    stored, exif = turned(6)
    data = saved(stored, "JPEG", exif=exif)
    place = data.index(b"\xff\xdb")
    assert np.array_equal(decode(data[:place] + segment + data[place:], 0).rgb, decode(data, 0).rgb)


@pytest.mark.parametrize(
    "broken",
    [
        chunk(b"tEXt", b"a\0b")[:-1] + b"?",
        chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(5 << 20))),
        chunk(b"pHYs", b""),
        chunk(b"iCCP", b"a\0\x07junk"),
    ],
    ids=["checksum", "huge", "short", "profile"],
)
@pytest.mark.parametrize("place", [33, -12])
def test_broken_png_metadata_costs_neither_picture_nor_orientation(broken, place):
    stored, exif = turned(6)
    data = saved(stored, exif=exif)
    assert np.array_equal(decode(data[:place] + broken + data[place:], 0).rgb, RGB)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF"])
def test_an_exif_block_of_junk_means_upright(kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "maker"
    data = saved(RGB, kind, exif=exif)
    assert b"MM\0*" in data
    assert error(decode(data.replace(b"MM\0*", b"junk"), 0).rgb, RGB) < 4


@pytest.mark.parametrize("kind", [*FORMATS, "HEIC"])
def test_a_truncated_file_is_refused_whatever_the_caller_has_set(kind, monkeypatch):
    data = HEIC if kind == "HEIC" else saved(RGB, kind)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert decode(data, 0).shape == RGB.shape[:2]
    with pytest.raises(ImageError, match=kind):
        decode(data[: len(data) * 2 // 3], 0)
    assert (ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS) == (True, 10)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html>", "a web page"),
        (saved(RGB, "EPS"), "not a JPEG"),
        (saved(RGB, "PCX"), "not a JPEG"),
    ],
    ids=["empty", "page", "EPS", "PCX"],
)
def test_other_content_is_refused(data, cause):
    with pytest.raises(ImageError, match=cause):
        decode(data, 0)


@pytest.mark.parametrize(("width", "cause"), [(20_001, "200 megapixels"), (20_000, "truncated")])
def test_the_size_is_checked_before_decoding(width, cause):
    data = saved(GREY > 0)
    header = chunk(b"IHDR", struct.pack(">II", width, 10_000) + data[24:29])
    with pytest.raises(ImageError, match=cause):
        decode(data[:8] + header + chunk(b"IDAT", zlib.compress(bytes(9999))[:-8]), 64)


def test_threads_decode_at_once_and_leave_the_callers_settings(monkeypatch):
    both, convert = threading.Barrier(2, timeout=30), pixels._upright

    def meeting(*arguments):
        both.wait()
        assert not ImageFile.LOAD_TRUNCATED_IMAGES
        return convert(*arguments)

    monkeypatch.setattr(pixels, "_upright", meeting)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with ThreadPoolExecutor(2) as pool:
        pictures = list(pool.map(decode, [saved(RGB)] * 2, [0, 0]))
    assert all(np.array_equal(picture.rgb, RGB) for picture in pictures)
    assert ImageFile.LOAD_TRUNCATED_IMAGES


def test_running_out_of_memory_is_not_the_files_fault(monkeypatch):
    def fail(*_):
        raise MemoryError

    data = saved(RGB)
    monkeypatch.setattr(Image.core, "new", fail)
    with pytest.raises(MemoryError):
        decode(data, 0)


@pytest.mark.parametrize("kind", FORMATS)
@given(place=st.floats(0, 1), noise=st.binary(min_size=1, max_size=2))
def test_damage_gives_a_picture_or_an_image_error(kind, place, noise):
    data = bytearray(saved(RGB[:16, :16], kind))
    start = int(place * min(300, len(data)))
    data[start : start + len(noise)] = noise
    try:
        picture = decode(bytes(data), 8)
    except ImageError:
        return
    assert (picture.rgb.dtype, picture.rgb.shape[2]) == (np.uint8, 3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (3000, 1, 1), (2, 2, 2)])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16])
def test_degenerate_arrays(shape, dtype):
    picture = from_array(np.ones(shape, dtype), 64)
    assert picture.shape == shape[:2]
    assert len(np.unique(picture.rgb)) == 1


def test_a_callers_pillow_image_is_turned_upright_and_left_alone():
    stored, exif = turned(8)
    image = Image.open(io.BytesIO(saved(stored, "JPEG", exif=exif)))
    assert from_array(image, 16).shape == RGB.shape[:2]
    assert image.size == stored.shape[1::-1]


@pytest.mark.parametrize(
    "wrong", ["a.jpg", None, np.zeros(5), np.zeros((3, 9, 9)), np.zeros((0, 4)), np.eye(2) * 1j]
)
def test_what_is_no_image_is_a_wrong_call(wrong):
    with pytest.raises(UsageError):
        from_array(wrong, 0)


def test_real_files_in_other_forms(shared):
    def read(pattern):
        return [decode(f.read_bytes(), 100) for f in sorted(shared.glob(f"data/formats/{pattern}"))]

    upright, *others = read("exif/*.jpg")
    assert max(error(picture.rgb, upright.rgb) for picture in others) < 2
    rgb, _, cmyk = read("colour/*.jpg")
    assert error(rgb.rgb, cmyk.rgb) < 2
    for plain, interlaced in zip(read("pngsuite/basn*"), read("pngsuite/basi*"), strict=True):
        assert np.array_equal(plain.rgb, interlaced.rgb)
    assert all(not picture.opaque[0, 0] for picture in read("pngsuite/tb*"))
