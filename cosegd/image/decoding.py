"""From a file's bytes, or a caller's array, to a Picture."""

import io
import threading
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace

import numpy as np
from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    ExifTags,
    GifImagePlugin,
    Image,
    ImageFile,
    Jpeg2KImagePlugin,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from cosegd.errors import ImageError, UsageError
from cosegd.image.deep_colour import deep_samples, has_deep_colour, tiff_size
from cosegd.image.metadata import has_every_scan, split_metadata
from cosegd.image.picture import Picture
from cosegd.image.pixels import from_samples, to_picture

MAX_PIXELS = 200_000_000

# Named one by one, so that no other decoder that Pillow or a plugin has ever sees a file.
_READERS: dict[str, Callable[[io.BytesIO], Image.Image]] = {
    "JPEG": JpegImagePlugin.JpegImageFile,
    "PNG": PngImagePlugin.PngImageFile,
    "WEBP": WebPImagePlugin.WebPImageFile,
    "TIFF": TiffImagePlugin.TiffImageFile,
    "BMP": BmpImagePlugin.BmpImageFile,
    "GIF": GifImagePlugin.GifImageFile,
    "AVIF": AvifImagePlugin.AvifImageFile,
    "PPM": PpmImagePlugin.PpmImageFile,
    "JPEG2000": Jpeg2KImagePlugin.Jpeg2KImageFile,
}
_JPEG_END = b"\xff\xd9"
# Arbitrary scan data, between all eight restart markers, since a decoder may be looking for one.
_JPEG_FILLER = b"".join(bytes(range(n, 255, 3)) + bytes([0xFF, 0xD0 + n]) for n in range(8)) * 2


def decode(data: bytes, long_side: int) -> Picture:
    """Decode by content, reduced to `long_side` if it is longer; 0 keeps the full size.

    Raises ImageError for any fault of the file.
    """
    kind = _kind_of(data)
    with _OUR_SETTINGS:
        try:
            return _decode(data, kind, long_side)
        except _Undecodable as error:
            cause = str(error)
        bare, exif = split_metadata(data, kind)
        if bare != data:
            with suppress(_Undecodable):
                return _decode(bare, kind, long_side, exif)
        if kind == "JPEG" and has_every_scan(bare):
            with suppress(_Undecodable):
                if _lacks_only_its_end(bare):
                    return _decode(bare + _JPEG_END, kind, long_side, exif)
    raise ImageError(cause)


def from_array(image: np.ndarray | Image.Image, long_side: int) -> Picture:
    """A Pillow image, or rows of grey, grey and alpha, RGB or RGBA. It is left as it is."""
    with _OUR_SETTINGS:
        if not isinstance(image, Image.Image):
            return to_picture(_as_image(image), 1, long_side)
        _check_size(image.size, UsageError)
        try:
            image.load()
        except (OSError, ValueError, SyntaxError) as error:
            raise UsageError(f"the Pillow image cannot be loaded: {error}") from None
        return to_picture(image, _orientation(image.getexif), long_side)


class _Undecodable(ImageError):
    pass


def _kind_of(data: bytes) -> str:
    if not data:
        raise ImageError("the file is empty")
    if data[4:8] == b"ftyp":
        brands = data[8 : min(int.from_bytes(data[:4]), 256)]
        if b"avif" in brands or b"avis" in brands:
            return "AVIF"
        if any(brand in brands for brand in (b"hei", b"hev", b"mif1", b"msf1")):
            return "HEIC"
    for kind in _READERS:
        accepts = Image.OPEN[kind][1]
        if accepts and accepts(data[:16]):
            return kind
    if data.startswith(b"version https://git-lfs"):
        raise ImageError("a Git LFS pointer, not the image; run: git lfs pull")
    if data[:256].lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise ImageError("a web page, not an image")
    raise ImageError("not a JPEG, PNG, WebP, TIFF, BMP, GIF, HEIC, AVIF, PPM or JPEG 2000 image")


def _lacks_only_its_end(jpeg: bytes) -> bool:
    """Given an end marker, libjpeg makes up what is missing: from a filler, if there is one."""
    ended, filled = (_decode(jpeg + end + _JPEG_END, "JPEG", 0) for end in (b"", _JPEG_FILLER))
    return np.array_equal(ended.rgb, filled.rgb)


def _decode(data: bytes, kind: str, long_side: int, exif: bytes = b"") -> Picture:
    try:
        if kind == "HEIC":
            return _decode_heic(data, long_side)
        try:
            image = _READERS[kind](io.BytesIO(data))
        except SyntaxError:  # Pillow has no mode for floats in colour, nor for doubles
            if kind != "TIFF":
                raise
            _check_size(tiff_size(data), ImageError)
            return to_picture(from_samples(deep_samples(data)), 1, long_side)
        _check_size(image.size, ImageError)
        if kind == "TIFF":  # Pillow turns it upright as it loads
            orientation = _orientation(image.getexif)
            image.load()
            picture = to_picture(_with_low_bits(image, data), 1, long_side)
            return replace(picture, orientation=orientation)
        if kind != "JPEG":  # a PNG's EXIF may follow its pixels; a JPEG is loaded at a draft size
            image.load()
        if kind == "PNG":
            _scale_colour_key(image, bits=data[24])
        orientation = _orientation(lambda: _parsed(exif) if exif else image.getexif())
        return to_picture(_with_low_bits(image, data), orientation, long_side, draft=True)
    except (MemoryError, ImportError, ImageError):
        raise
    except Image.DecompressionBombError:
        raise ImageError(f"over the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except Exception as error:  # decoders raise almost every type
        cause = " ".join(str(error).split()) or type(error).__name__
        if "out of memory" in cause.lower():
            raise MemoryError(cause) from None
        raise _Undecodable(f"a damaged or unsupported {kind}: {cause}") from None


def _with_low_bits(image: Image.Image, data: bytes) -> Image.Image:
    """Of 16-bit colour Pillow keeps the high bytes, which may hold little of the picture."""
    if image.mode not in ("RGB", "RGBA") or not has_deep_colour(image, data):
        return image
    if np.ptp(image.convert("RGB").getextrema()) >= 128 and image.convert("L").entropy() > 5:
        return image
    return from_samples(deep_samples(data))


def _decode_heic(data: bytes, long_side: int) -> Picture:
    """libheif turns the picture upright itself. Its plugin is not registered with Pillow."""
    import pi_heif

    file = pi_heif.open_heif(data, remove_stride=False)
    frame = file[file.primary_index]
    _check_size(frame.size, ImageError)
    return to_picture(frame.to_pillow(), 1, long_side)


def _scale_colour_key(image: Image.Image, bits: int) -> None:
    """Pillow scales a PNG's samples to 8 bits, but not the value that stands for transparent."""
    key = image.info.get("transparency")
    if isinstance(key, int) and image.mode == "L" and key < 2**bits:
        image.info["transparency"] = key * 255 // (2**bits - 1)
    elif isinstance(key, tuple) and bits == 16:
        image.info["transparency"] = tuple(sample >> 8 for sample in key)


def _check_size(size: tuple[int, int], fault: type[Exception]) -> None:
    width, height = size
    if width * height > MAX_PIXELS:
        limit = MAX_PIXELS // 10**6
        raise fault(f"{width:,} x {height:,} pixels is over the limit of {limit} megapixels")
    if not width or not height:
        raise fault("the image has no pixels")


def _as_image(array: np.ndarray) -> Image.Image:
    samples = np.asarray(array) if hasattr(array, "__array__") else None
    if samples is None or samples.dtype.kind not in "buif":
        given = type(array).__name__ if samples is None else f"an array of {samples.dtype}"
        raise UsageError(f"an image is an array of numbers or a Pillow image, not {given}")
    if samples.ndim == 2:
        samples = samples[..., None]
    if samples.ndim != 3 or not 1 <= samples.shape[2] <= 4:
        raise UsageError(
            "an image's shape is (rows, columns) or (rows, columns, 1 to 4 channels), "
            f"not {samples.shape}"
        )
    _check_size((samples.shape[1], samples.shape[0]), UsageError)
    return from_samples(samples)


class _PillowSettings:
    """Pillow's limits are global, and the caller's program may have set them for its own ends.

    Threads decode at once: the first one in sets ours, and the last one out puts theirs back.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(warnings.catch_warnings(action="ignore"))
                self._undo.callback(
                    self._set, Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
                )
                self._set(MAX_PIXELS // 2, False)  # Pillow warns at its limit, and refuses at twice
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()

    @staticmethod
    def _set(most_pixels: int | None, load_truncated: bool) -> None:
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = most_pixels, load_truncated


_OUR_SETTINGS = _PillowSettings()


def _parsed(block: bytes) -> Image.Exif:
    exif = Image.Exif()
    exif.load(block)
    return exif


def _orientation(read_exif: Callable[[], Image.Exif]) -> int:
    """Broken metadata means upright."""
    with suppress(Exception):
        value = read_exif().get(ExifTags.Base.Orientation)
        return int(value or 1) if value in range(1, 9) else 1
    return 1
