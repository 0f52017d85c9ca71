"""Photographs as files that every trainer shows the way that their masks have them."""

import io
import posixpath
from contextlib import suppress

from PIL import Image, JpegImagePlugin

from cosegd.errors import ImageError
from cosegd.image.decoding import decode
from cosegd.image.drawing import encode_jpeg, encode_png
from cosegd.results.result import Result

_JPEG_SIDE = 65500
_LOSSLESS = (".png", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm", ".pnm")
_PLAIN_PNG = (b"\x08\x00", b"\x08\x02")  # its header's bit depth, and then grey or RGB


def suffix_for(result: Result) -> str:
    """What was stored without loss stays so."""
    lossless = posixpath.splitext(result.path)[1].lower() in _LOSSLESS
    return ".png" if lossless or max(result.width, result.height) > _JPEG_SIDE else ".jpg"


def upright(result: Result, suffix: str, *, grey: bool = False) -> tuple[bytes, bool]:
    """The bytes of a .jpg or a .png, and whether they are the file's own. `grey` ones may be."""
    data = result.read_bytes()
    plain = _is_plain_png(data) if suffix == ".png" else _is_plain_jpeg(data, grey)
    if plain and result.orientation == 1:
        return data, True
    if suffix == ".png":
        return encode_png(decode(data, 0).rgb), False
    if max(result.width, result.height) > _JPEG_SIDE:
        raise ImageError(f"{result!r} is too long for a JPEG")
    return encode_jpeg(decode(data, 0).rgb, 95), False


def _is_plain_jpeg(data: bytes, grey: bool) -> bool:
    """Pillow, which most loaders use, refuses one whose last scan has no end marker."""
    with suppress(OSError, SyntaxError, ValueError, Image.DecompressionBombError):  # not a JPEG
        mode = JpegImagePlugin.JpegImageFile(io.BytesIO(data)).mode
        whole = data.rfind(b"\xff\xd9") > data.rfind(b"\xff\xda")
        return whole and (mode == "RGB" or (grey and mode == "L"))
    return False


def _is_plain_png(data: bytes) -> bool:
    opaque = b"tRNS" not in data[: data.find(b"IDAT")]
    return data.startswith(b"\x89PNG") and data[24:26] in _PLAIN_PNG and opaque
