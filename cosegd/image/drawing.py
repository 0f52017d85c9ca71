"""Masks and regions as pictures."""

import io

import numpy as np
from PIL import Image

_OUTLINE = (255, 214, 10, 255)
_SHADE = (12, 14, 40, 165)  # over the background, so that the object keeps its own colours
_INKS = np.array([(0, 0, 0, 0), _SHADE, _OUTLINE], np.uint8)


def layer(values: np.ndarray, shape: tuple[int, ...]) -> Image.Image:
    """What an overlay adds to a picture of `shape`, as a palette image with transparency."""
    rows, columns = (
        ((np.arange(shape[axis]) + 0.5) * values.shape[axis] / shape[axis]).astype(int)
        for axis in (0, 1)
    )
    if values.shape != shape[:2]:
        values = values[rows][:, columns]
    inks = (~values).view(np.uint8) if values.dtype == bool else np.zeros(values.shape, np.uint8)
    for step in range(1, 2 + max(values.shape) // 800):
        for ink, value in ((inks, values), (inks.T, values.T)):
            differs = value[step:] != value[:-step]
            if values.dtype == bool:  # outside the object, so that it hides no thin part
                ink[step:][differs & ~value[step:]] = 2
                differs &= ~value[:-step]
            ink[:-step][differs] = 2
    image = Image.fromarray(inks)
    image.putpalette(_INKS.tobytes(), "RGBA")
    return image


def overlay(rgb: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A mask is outlined and its background dimmed. Regions are outlined."""
    image, drawn = Image.fromarray(rgb), layer(values, rgb.shape).convert("RGBA")
    image.paste(drawn, mask=drawn)
    return np.array(image)


def cut_out(rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The background's colours go too, so that a shared cut-out does not give them away."""
    rgba = np.dstack([rgb, np.full(mask.shape, 255, np.uint8)])
    rgba *= mask[..., None]
    return rgba


def encode_png(image: np.ndarray | Image.Image) -> bytes:
    """A boolean mask becomes 0 and 255."""
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image * np.uint8(255) if image.dtype == bool else image)
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def encode_jpeg(rgb: np.ndarray, quality: int) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(rgb).save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()
