"""From a file's bytes, or a caller's array, to a Picture."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from cosegd.datasets.picture import Picture
from cosegd.datasets.pixels import extremes, to_eight_bits, to_picture
from cosegd.errors import ImageError, UsageError

MAX_PIXELS = 200_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF")
_PILLOW_SETTINGS = threading.Lock()


def decode(data: bytes, long_side: int) -> Picture:
    """Decode by content. A `long_side` of 0 keeps the full size. Raises ImageError."""
    if not data:
        raise ImageError("the file is empty")
    try:
        with _our_limits(), Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            return to_picture(image, _orientation(image), long_side)
    except UnidentifiedImageError:
        raise ImageError("not an image") from None
    except (MemoryError, ImageError):
        raise
    except Exception as error:
        raise ImageError(f"cannot be decoded: {error}") from None


def from_array(image: np.ndarray | Image.Image, long_side: int) -> Picture:
    if not isinstance(image, Image.Image):
        samples = np.asarray(image)
        if samples.ndim not in (2, 3):
            raise UsageError("an image is an array of rows, columns and channels")
        if samples.dtype != np.uint8:
            samples = to_eight_bits(samples, *extremes(samples))
        image = Image.fromarray(samples)
    return to_picture(image, _orientation(image), long_side)


@contextmanager
def _our_limits() -> Iterator[None]:
    with _PILLOW_SETTINGS, warnings.catch_warnings(action="ignore"):
        theirs = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = MAX_PIXELS // 2, False
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = theirs


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):
        value = image.getexif().get(ExifTags.Base.Orientation)
        return int(value) if value in range(1, 9) else 1
    return 1
