"""Telling a data set's own masks from its photographs, so that they are not segmented."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from cosegd.errors import ImageError
from cosegd.sources.folder_names import (
    MASK_WORDS,
    is_generic,
    is_only_masks,
    mentions_masks,
    words_of,
)
from cosegd.sources.listing import Entry, Listing
from cosegd.sources.names import is_jpeg, stem_of_image
from cosegd.sources.reading import read_bytes

_SAMPLE = 3
_MASK_WORD = re.compile("|".join(MASK_WORDS))


def named_as_masks(name: str, siblings: Collection[str]) -> bool:
    """Beside 'images' or 'train', 'masks' is no class. Beside 'hats' it may well be one."""
    others = [other for other in siblings if not is_only_masks(other)]
    return is_only_masks(name) and bool(others) and all(map(is_generic, others))


def look_like_masks(entries: Sequence[Entry]) -> bool:
    sample = sorted(entries)[:: len(entries) // _SAMPLE + 1]
    return bool(sample) and all(map(_has_few_flat_colours, sample))


def without_masks(listing: Listing) -> Listing:
    """A name raises the suspicion: `masks/a.png`, `a_mask.png`, or `a.png` beside `a.jpg`."""
    folders = {entry.path.rpartition("/")[0] for entry in listing.entries}
    inner: defaultdict[str, set[str]] = defaultdict(set)
    for parts in (folder.split("/") for folder in folders if folder):
        for depth, name in enumerate(parts):
            inner["/".join(parts[:depth])].add(name)
    suspects = {folder: _mask_folder(folder, inner) for folder in folders}
    photographs = {stem_of_image(e.path) for e in listing.entries if is_jpeg(e.path)}
    groups: defaultdict[tuple[str, bool], list[Entry]] = defaultdict(list)
    for entry in listing.entries:
        folder, _, name = entry.path.rpartition("/")
        if group := suspects[folder] or _mask_file(name, entry.path, photographs):
            groups[group].append(entry)
    masks = {
        entry.path
        for (name, sure), group in groups.items()
        if sure or (bool(name or group[1:]) and look_like_masks(group))
        for entry in group
    }
    if 0 < len(masks) < len(listing.entries):
        listing.entries = [entry for entry in listing.entries if entry.path not in masks]
        listing.masks = sorted(masks)
    return listing


def _mask_folder(folder: str, inner: dict[str, set[str]]) -> tuple[str, bool] | None:
    """The name that suggests masks, and whether it settles the matter."""
    parts = folder.split("/")
    for depth, name in enumerate(parts):
        if mentions_masks(name):
            return f"{name}/", named_as_masks(name, inner["/".join(parts[:depth])])
    return None


def _mask_file(name: str, path: str, photographs: set[str]) -> tuple[str, bool] | None:
    if _MASK_WORD.search(name.lower()) and (words := MASK_WORDS.intersection(words_of(name))):
        return min(words), False
    return ("", False) if not is_jpeg(name) and stem_of_image(path) in photographs else None


def _has_few_flat_colours(entry: Entry) -> bool:
    import numpy as np

    from cosegd.image.decoding import decode

    try:
        levels = (decode(read_bytes(entry.locator), 512).rgb.astype(int) + 4) // 8
    except (ImageError, FileNotFoundError, PermissionError):
        return False
    colours = levels @ [1, 33, 33 * 33]
    commonest = np.sort(np.bincount(colours.ravel()))[-6:].sum() / colours.size
    changes = np.count_nonzero(np.diff(colours)) / colours.size
    grey_or_on_black = np.ptp(levels, axis=2).max() <= 1 or np.mean(colours == 0) > 0.1
    return bool(commonest > 0.9 and changes < 0.1 and grey_or_on_black)
