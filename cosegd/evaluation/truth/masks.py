"""Truth masks: binary, soft, palette, and MSRC's colour-coded labels."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from cosegd.errors import CosegdError
from cosegd.evaluation.truth.vocabularies import INDEX_OF, MSRC, VOC, VOID, canonical, colour_of

ObjectValues = Collection[int] | Literal["any"] | None

_MOST_LABELS = 16  # more grey levels than this are a soft edge, or JPEG's noise
_GREY_TOLERANCE = 16  # between channels, in a grey mask that was saved as a colour JPEG


class TruthMask(NamedTuple):
    inside: np.ndarray
    scored: np.ndarray | None = None  # None where every pixel counts


def read_mask(file: Path, label: str, object_values: ObjectValues = None) -> TruthMask:
    """The object of the class `label`. `object_values` settles a file of several values."""
    try:
        with Image.open(file) as opened:
            lossy = opened.format == "JPEG"
            image = ImageOps.exif_transpose(opened)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise CosegdError(f"the truth mask {file} cannot be read: {error}") from None
    if image.mode in ("RGBA", "LA"):
        opaque = np.asarray(image.getchannel("A")) >= 128
        if not opaque.all():
            return TruthMask(opaque)
    name = canonical(label)
    like_msrc = file.stem.casefold().endswith("_gt") or file.suffix.lower() == ".bmp"
    values, coding = _values(image, file, lossy, like_msrc)
    used = np.unique(values).tolist()
    if coding == "grey" and (lossy or len(used) > _MOST_LABELS):
        return TruthMask(values > (127 if lossy else used[-1] / 2))
    if object_values is not None and object_values != "any" and VOID in object_values:
        return TruthMask(np.isin(values, list(object_values)))

    objects = [value for value in used if value]
    # In grey, 255 is the object unless small indices stand beside it.
    indexed = coding == "colours" or (coding != "other" and 0 < min(objects, default=0) < 100)
    void = VOID in objects and indexed
    scored = values != VOID if void else None
    objects = objects[:-1] if void else objects
    if object_values == "any":
        chosen = objects
    elif object_values is not None:
        chosen = list(object_values)
    else:
        palette = image.mode == "P"
        chosen = _choose(objects, name, coding, like_msrc=like_msrc, void=void, palette=palette)
        if not chosen and objects:
            raise CosegdError(
                f"the truth mask {file} holds the values {', '.join(map(str, objects[:8]))}, and "
                f"nothing says which is {label}: name it with --object {label}=VALUE, or take "
                "them all with --object any"
            )
    return TruthMask(np.isin(values, chosen), scored)


def _choose(
    objects: list[int], name: str, coding: str, *, like_msrc: bool, void: bool, palette: bool
) -> list[int]:
    """The values of the class `name`, or none if that is not clear."""
    msrc = coding == "colours" and not void and set(objects) <= set(MSRC.values())
    voc = coding != "other" and max(objects, default=0) <= len(VOC)
    if msrc and like_msrc and name in MSRC and objects != [1]:
        return [MSRC[name]]
    if voc and void and coding == "colours" and name in VOC and objects[:1] != [1]:
        return [VOC[name]]  # also where it is absent; numbered instances would start at 1
    if len(objects) <= 1:
        return objects
    readings = {VOC.get(name) if voc else None, MSRC.get(name) if msrc and not palette else None}
    found = [value for value in objects if value in readings]
    return found if len(found) == 1 else []


def _values(image: Image.Image, file: Path, lossy: bool, like_msrc: bool) -> tuple[np.ndarray, str]:
    """A number for each pixel, 0 for background.

    They are "colours" (indices in VOC's and MSRC's colour map), "grey" levels, or "other".
    """
    if image.mode in ("1", "L", "LA"):
        return np.asarray(image.convert("L")), "grey"
    if image.mode == "F" or image.mode.startswith("I"):
        return np.asarray(image), "grey"
    rgb = np.asarray(image.convert("RGB"))
    packed = rgb[..., 0].astype(np.uint32) << 16 | rgb[..., 1].astype(np.uint32) << 8 | rgb[..., 2]
    codes = np.unique(packed)
    colours = [(code >> 16, code >> 8 & 255, code & 255) for code in codes.tolist()]
    grey = all(max(c) - min(c) <= _GREY_TOLERANCE * lossy for c in colours)
    if image.mode == "P":
        indices = np.asarray(image)
        used = np.unique(indices).tolist()
        if sorted(map(colour_of, used)) == colours and (image.getpalette() or [])[:3] == [0, 0, 0]:
            return indices, "colours"
        if len(used) > len(colours):  # saved with no palette of its own
            return indices, "grey"
    if all(colour in INDEX_OF for colour in colours) and (
        not grey or (like_msrc and len(codes) < 3)
    ):
        lookup = np.array([INDEX_OF[colour] for colour in colours], np.uint8)
        return lookup[np.searchsorted(codes, packed)], "colours"
    if grey:
        return rgb[..., 1], "grey"
    if image.mode == "P":
        black = indices[packed == 0][:1].tolist() or [0]
        return np.where(indices == black[0], 0, np.where(indices, indices, black[0])), "other"
    if len(colours) > 256:
        raise CosegdError(f"{file} has {len(colours):,} colours: it is a photograph, not a mask")
    return packed, "other"
