"""Any Pillow image to upright 8-bit RGB, a band at a time, so that none is copied at full size."""

import io
import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from PIL import Image, ImageCms

from cosegd.image.depth import SAMPLE_SIZE, alpha_scale, scale_of
from cosegd.image.picture import Picture

BEHIND = (128, 128, 128)  # behind transparent pixels; both black and white objects show on it
_BAND_PIXELS = 1 << 21

# By EXIF orientation: Pillow's operation, and whether it reverses the upright columns and rows.
_TURNS: dict[int, tuple[Image.Transpose | None, bool, bool]] = {
    1: (None, False, False),
    2: (Image.Transpose.FLIP_LEFT_RIGHT, True, False),
    3: (Image.Transpose.ROTATE_180, True, True),
    4: (Image.Transpose.FLIP_TOP_BOTTOM, False, True),
    5: (Image.Transpose.TRANSPOSE, False, False),
    6: (Image.Transpose.ROTATE_270, True, False),
    7: (Image.Transpose.TRANSVERSE, True, True),
    8: (Image.Transpose.ROTATE_90, False, True),
}


def to_picture(
    image: Image.Image, orientation: int, long_side: int, *, draft: bool = False
) -> Picture:
    """Load `image`, turn it upright and, if it is longer than `long_side`, reduce it to that.

    With `draft`, a JPEG is loaded at a smaller size, which changes `image`.
    """
    stored = image.size
    shrinks = 0 < long_side < max(stored)
    extent: tuple[float, float] = stored  # what the picture covers of the loaded pixels
    if shrinks and draft and (drafted := image.draft(None, _fitted(stored, long_side))):
        extent = drafted[1][2:]
    image.load()

    sideways = orientation >= 5
    width, height = stored[::-1] if sideways else stored
    factor = max(1, int(max(extent) / long_side / 2)) if shrinks else 1
    rgb, opaque = _upright(image, orientation, factor)
    if shrinks:
        # Reducing by a whole factor leaves a part-filled last pixel, which must not stretch it.
        across, down = extent[::-1] if sideways else extent
        _, columns_reversed, rows_reversed = _TURNS[orientation]
        left, top = -across % 1 * columns_reversed, -down % 1 * rows_reversed
        box = (left / factor, top / factor, (left + across) / factor, (top + down) / factor)
        rgb = rgb.resize(_fitted((width, height), long_side), Image.Resampling.BICUBIC, box)
    return Picture(np.array(rgb), (height, width), opaque, orientation)


def from_samples(samples: np.ndarray) -> Image.Image:
    """Rows of grey, grey and alpha, RGB or RGBA, of any type of number."""
    if samples.dtype == bool:
        samples = samples * np.uint8(255)
    elif samples.dtype != np.uint8:
        # Alpha has a scale of its own, and what it hides does not set the colours' scale.
        colours, alpha = np.split(samples, [3 if samples.shape[2] > 2 else 1], axis=2)
        scales = scale_of(colours[alpha[..., 0] > 0] if alpha.size else colours), alpha_scale(alpha)
        samples = np.empty_like(samples, np.uint8)
        step = max(1, _BAND_PIXELS // samples.shape[1])
        for top in range(0, len(samples), step):
            rows = slice(top, top + step)
            samples[rows] = np.dstack(
                [scales[0].apply(colours[rows]), scales[1].apply(alpha[rows])]
            )
    return Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples)


def _fitted(size: tuple[int, int], long_side: int) -> tuple[int, int]:
    width, height = (max(1, round(side * long_side / max(size))) for side in size)
    return width, height


def _upright(
    image: Image.Image, orientation: int, factor: int
) -> tuple[Image.Image, np.ndarray | None]:
    """Bands are cut upright and converted before they are reduced, so all forms round alike."""
    turn, _, rows_reversed = _TURNS[orientation]
    if (turn, factor, image.mode) == (None, 1, "RGB") and not image.has_transparency_data:
        return image, None
    sideways = orientation >= 5
    width, height = image.size[::-1] if sideways else image.size
    convert = _converter(image)
    rgb = Image.new("RGB", (-(-width // factor), -(-height // factor)))
    opaque = None
    step = factor * max(1, _BAND_PIXELS // (width * factor))
    for top in range(0, height, step):
        bottom = min(top + step, height)
        first, last = (height - bottom, height - top) if rows_reversed else (top, bottom)
        band = convert(image.crop((first, 0, last, width) if sideways else (0, first, width, last)))
        if turn is not None:
            band = band.transpose(turn)
        if band.mode == "RGBA":
            shown = np.asarray(band.getchannel("A")) > 0
            if not shown.all():
                opaque = np.ones((height, width), bool) if opaque is None else opaque
                opaque[top:bottom] = shown
            behind = Image.new("RGB", band.size, BEHIND)
            behind.paste(band, mask=band)
            band = behind
        rgb.paste(band.reduce(factor) if factor > 1 else band, (0, top // factor))
    return rgb, opaque


def _converter(image: Image.Image) -> Callable[[Image.Image], Image.Image]:
    """How a band of `image` becomes RGB or RGBA."""
    if image.mode == "F" or image.mode.startswith("I"):
        return _deep_grey_converter(image)
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        with suppress(OSError, TypeError, ImageCms.PyCMSError):  # a broken profile is as none
            inks = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            return ImageCms.buildTransform(
                inks, ImageCms.createProfile("sRGB"), "CMYK", "RGB"
            ).apply
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return lambda band: band if band.mode == mode else band.convert(mode)


def _deep_grey_converter(image: Image.Image) -> Callable[[Image.Image], Image.Image]:
    """Pillow's own conversion clips at 255 where it should scale."""
    step = math.isqrt(image.width * image.height // SAMPLE_SIZE) + 1
    size = -(-image.width // step), -(-image.height // step)
    sample = np.asarray(image.resize(size, Image.Resampling.NEAREST))
    clear = image.info.get("transparency")
    scale = scale_of(sample if clear is None else sample[sample != clear])

    def convert(band: Image.Image) -> Image.Image:
        samples = np.asarray(band)
        rgb = Image.fromarray(scale.apply(samples)).convert("RGB")
        if clear is not None:
            rgb.putalpha(Image.fromarray(samples != clear))
        return rgb

    return convert
