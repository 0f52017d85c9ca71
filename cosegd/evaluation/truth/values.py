"""A truth mask's file as distinct values, before anything says what they mean."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from cosegd.errors import CosegdError
from cosegd.evaluation.truth.vocabularies import INDEX_OF, colour_of

Coding = Literal["grey", "voc", "palette", "colour"]  # "voc" is VOC's and MSRC's colour map

_GREY_TOLERANCE = 16  # between channels, in a grey mask that was saved as a colour JPEG
_CUT_OUT_COLOURS = 32  # more than this under a transparent background are a photograph's
_MOST_COLOURS = 256


class Value(NamedTuple):
    number: int  # a grey level, an index in a palette or in VOC's colour map, or else the colour
    colour: int  # 0xRRGGBB
    coding: Coding
    blank: bool  # black or transparent, and so the background unless something says otherwise

    def __str__(self) -> str:
        return f"#{self.colour:06x}" if self.coding == "colour" else str(self.number)


@dataclass(frozen=True)
class MaskFile:
    numbers: np.ndarray
    pixels: dict[Value, int]  # how many have each value

    def where(self, values: Collection[Value]) -> np.ndarray:
        return np.isin(self.numbers, [value.number for value in self.pixels if value in values])


def packed(red: int, green: int, blue: int) -> int:
    return red << 16 | green << 8 | blue


def looks_like_msrc(file: Path) -> bool:
    return file.stem.casefold().endswith("_gt") or file.suffix.lower() == ".bmp"


def open_mask(file: Path) -> MaskFile:
    try:
        with Image.open(file) as opened:
            lossy = opened.format == "JPEG"
            image = ImageOps.exif_transpose(opened)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise CosegdError(f"the truth mask {file} cannot be read: {error}") from None
    if image.mode == "F":
        levels = np.nan_to_num(np.asarray(image))
        return _grey(np.rint(levels if (levels % 1 == 0).all() else 255 * levels / levels.max()))
    if image.mode.startswith("I"):
        return _grey(np.asarray(image))
    if image.mode in ("1", "L") and not lossy:
        return _grey(np.asarray(image.convert("L")))
    if image.mode == "P":
        return _from_palette(image, file)
    rgba = np.asarray(image.convert("RGBA" if "A" in image.getbands() else "RGB"))
    if lossy:
        if np.ptp(rgba, axis=2).max() > _GREY_TOLERANCE:
            raise CosegdError(f"{file} is a JPEG in colour: it is a photograph, not a mask")
        return _grey((rgba[..., 1] > 127) * np.uint8(255))
    codes = rgba[..., 0].astype(np.uint32) << 16 | rgba[..., 1].astype(np.uint32) << 8
    codes |= rgba[..., 2]
    if rgba.shape[2] == 4 and not (opaque := rgba[..., 3] >= 128).all():
        shown = np.unique(codes[opaque])
        if not shown.any() or len(shown) > _CUT_OUT_COLOURS:
            return _grey(opaque * np.uint8(255))
        codes *= opaque
    return _from_colours(codes, file)


def _counts(numbers: np.ndarray) -> dict[int, int]:
    if numbers.dtype == np.uint8:
        return {n: count for n, count in enumerate(Image.fromarray(numbers).histogram()) if count}
    found, counts = np.unique(numbers, return_counts=True)
    return dict(zip(found.tolist(), counts.tolist(), strict=True))


def _channels(code: int) -> tuple[int, int, int]:
    return code >> 16, code >> 8 & 255, code & 255


def _grey(levels: np.ndarray) -> MaskFile:
    levels = levels if levels.dtype.kind in "iu" else levels.astype(np.int64)
    counts = _counts(levels).items()
    return MaskFile(levels, {Value(n, min(n, 255) * 0x010101, "grey", not n): c for n, c in counts})


def _from_colours(codes: np.ndarray, file: Path) -> MaskFile:
    counts = _counts(codes)
    grey = all(code == (code & 255) * 0x010101 for code in counts)
    in_map = all(_channels(code) in INDEX_OF for code in counts)
    if in_map and (not grey or (looks_like_msrc(file) and len(counts) < 3)):
        values = [Value(INDEX_OF[_channels(code)], code, "voc", not code) for code in counts]
        indices = np.array([value.number for value in values], np.uint8)
        numbers = indices[np.searchsorted(list(counts), codes)]
        return MaskFile(numbers, dict(zip(values, counts.values(), strict=True)))
    if grey:
        return _grey(codes.astype(np.uint8))
    if len(counts) > _MOST_COLOURS:
        raise CosegdError(f"{file} has {len(counts):,} colours: it is a photograph, not a mask")
    return MaskFile(codes, {Value(code, code, "colour", not code): c for code, c in counts.items()})


def _from_palette(image: Image.Image, file: Path) -> MaskFile:
    indices = np.asarray(image)
    counts = _counts(indices)
    palette = [*(image.getpalette() or []), *[0] * 768]
    colours = {n: packed(*palette[3 * n : 3 * n + 3]) for n in counts}
    coding: Coding = "palette"
    if not any(palette[:3]) and all(colours[n] == packed(*colour_of(n)) for n in counts):
        coding = "voc"
    elif len(set(colours.values())) < len(colours):  # saved with no palette of its own
        return _grey(indices)
    elif all(code == (code & 255) * 0x010101 for code in colours.values()) or all(
        _channels(code) in INDEX_OF for code in colours.values()
    ):  # the palette only saves space, as a GIF's does
        table = np.zeros(256, np.uint32)
        table[list(colours)] = list(colours.values())
        return _from_colours(table[indices], file)
    blank = next((n for n, colour in colours.items() if not colour), 0)
    values = {Value(n, colours[n], coding, n == blank): count for n, count in counts.items()}
    return MaskFile(indices, values)
