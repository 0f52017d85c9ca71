"""Masks and regions as pictures."""

import io

import numpy as np
from PIL import Image

SHADE = (12, 14, 40, 165)  # over the background, so that the object keeps its own colours
# The first is every mask's and region's outline. Further instances take the others in turn.
COLOURS = np.array(
    [
        (255, 214, 10),
        (0, 229, 255),
        (255, 80, 200),
        (110, 255, 90),
        (255, 130, 40),
        (170, 140, 255),
        (255, 255, 255),
        (255, 70, 70),
    ],
    np.uint8,
)
_INKS = np.array([(0, 0, 0, 0), SHADE, *((*colour, 255) for colour in COLOURS)], np.uint8)
_FIRST_OUTLINE = 2
_TINT = 0.45
_GOLDEN = 0.618034  # steps of hue that keep neighbouring numbers apart


def layer(
    values: np.ndarray, shape: tuple[int, ...], instances: np.ndarray | None = None
) -> Image.Image:
    """What an overlay adds to a picture of `shape`, as a palette image with transparency."""
    values = resized(values, shape)
    is_mask = values.dtype == bool
    inks = (~values).view(np.uint8) if is_mask else np.zeros(values.shape, np.uint8)
    if instances is not None:  # specks are no instances, and are drawn as the first
        values = np.maximum(resized(instances, shape), values)
    for step in range(1, 2 + max(values.shape) // 800):
        for ink, value in ((inks, values), (inks.T, values.T)):
            rows, columns = np.nonzero(value[step:] != value[:-step])
            if not is_mask:
                ink[rows, columns] = _FIRST_OUTLINE
                continue
            # On the lower number's side: outside an object, so that it hides no thin part.
            above, below = value[rows, columns], value[rows + step, columns]
            colours = (np.maximum(above, below).astype(int) - 1) % len(COLOURS)
            ink[rows + step * (below < above), columns] = _FIRST_OUTLINE + colours
    image = Image.fromarray(inks)
    image.putpalette(_INKS.tobytes(), "RGBA")
    return image


def overlay(rgb: np.ndarray, values: np.ndarray, instances: np.ndarray | None = None) -> np.ndarray:
    """Outlines regions, or each of a mask's instances in a colour, with the background dimmed."""
    image, drawn = Image.fromarray(rgb), layer(values, rgb.shape, instances).convert("RGBA")
    image.paste(drawn, mask=drawn)
    return np.array(image)


def tinted(rgb: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Each region outlined, and washed with a colour of its own."""
    regions = resized(regions, rgb.shape)
    hues = (np.arange(int(regions.max()) + 1) * _GOLDEN % 1 * 255).astype(np.uint8)
    bands = [Image.fromarray(hues[regions]), *[Image.new("L", regions.shape[::-1], 220)] * 2]
    washed = Image.blend(Image.fromarray(rgb), Image.merge("HSV", bands).convert("RGB"), _TINT)
    return overlay(np.asarray(washed), regions)


def resized(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if values.shape == shape[:2]:
        return values
    rows, columns = (
        ((np.arange(shape[axis]) + 0.5) * values.shape[axis] / shape[axis]).astype(int)
        for axis in (0, 1)
    )
    return values[rows][:, columns]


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
