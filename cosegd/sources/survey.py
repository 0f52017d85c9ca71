"""Cheap looks into folders, to judge their layout by. What cannot be read tells nothing."""

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from cosegd.errors import IncompleteClass
from cosegd.sources.folder_names import (
    is_generic,
    is_only_masks,
    is_session,
    mentions_masks,
    split_of,
    splits_among,
)
from cosegd.sources.listing import Entry
from cosegd.sources.masks import look_like_masks, named_as_masks
from cosegd.sources.names import is_parquet, stem_of_image
from cosegd.sources.places import Place

_SAMPLE = 8
_FEW = 32  # folders; among more, nothing is a wrapper
_DEEPEST = 6
_CLOSED = (PermissionError, FileNotFoundError, IncompleteClass)  # reported when they are listed
_CAMERAS = {"img", "image", "dsc", "dscn", "dscf", "pxl", "p", "photo", "frame", "screenshot"}


def is_open(place: Place) -> bool:
    with suppress(*_CLOSED):
        return not place.contents.cut
    return False


def inner_of(place: Place) -> dict[str, Place]:
    with suppress(*_CLOSED):
        return place.inner
    return {}


def images_in(place: Place) -> list[Entry]:
    with suppress(*_CLOSED):
        return place.contents.images
    return []


def spread(places: dict[str, Place]) -> list[Place]:
    names = sorted(places)
    return [places[name] for name in names[:: (len(names) - 1) // _SAMPLE + 1 or 1]]


def with_images(places: dict[str, Place], depth: int = 0) -> dict[str, Place]:
    if len(places) > _FEW:
        return places if any(_holds_images(each, depth) for each in spread(places)) else {}
    return {name: place for name, place in places.items() if _holds_images(place, depth)}


def _holds_images(place: Place, depth: int) -> bool:
    try:
        contents = place.contents
    except _CLOSED:
        return True
    if contents.images or contents.cut or any(map(is_parquet, contents.files)):
        return not contents.is_our_output
    return depth >= _DEEPEST or any(_holds_images(each, depth + 1) for each in spread(place.inner))


def is_mask_folder(name: str, places: dict[str, Place]) -> bool:
    if not mentions_masks(name):
        return False
    if named_as_masks(name, places):
        return True
    place = places[name]
    for _ in range(_DEEPEST):
        if images_in(place) or not (inner := spread(with_images(inner_of(place)))):
            break
        place = inner[0]
    return look_like_masks(images_in(place))


def subfolders(place: Place) -> dict[str, Place]:
    """Those that hold photographs."""
    held = with_images(inner_of(place))
    return {name: each for name, each in held.items() if not named_as_masks(name, held)}


def possible_classes(place: Place, depth: int = 0) -> list[str]:
    """The subfolders whose names could be classes', here or below 'images' or 'train'."""
    inner = subfolders(place)
    splits = splits_among(inner)
    names = [
        name
        for name in inner
        if not (name in splits or is_generic(name) or is_only_masks(name))
        if not is_session(name, place.name)
    ]
    if names or depth > 1:
        return sorted(names)
    # Not 'test': where only it has subfolders, they are kinds of defect, as in MVTec.
    plain = (name for name in inner if is_generic(name) and split_of(name) in (None, "train"))
    return max((possible_classes(inner[name], depth + 1) for name in plain), key=len, default=[])


def level_of_classes(place: Place) -> int:
    """The level of the folders that `possible_classes` gives."""
    wanted, level = possible_classes(place)[0], [place]
    while not any(wanted in inner_of(each) for each in level):
        level = [sub for each in level for sub in inner_of(each).values() if is_generic(sub.name)]
    return level[0].depth + 1


def is_copy(place: Place, siblings: Collection[str]) -> bool:
    """Downloads often hold all of themselves once more, in one of their folders."""
    others = set(siblings) - {place.name}
    inside = inner_of(place).keys()
    return len(others) > 1 and others == inside - {place.name} and not images_in(place)


def are_initials(places: dict[str, Place]) -> bool:
    """`a/abbey`, `a/airfield`, `b/bakery`."""
    return all(len(name) == 1 and name.isalpha() for name in places) and all(
        not images_in(place)
        and all(name.casefold().startswith(initial.casefold()) for name in inner_of(place))
        for initial, place in places.items()
    )


def name_families(place: Place) -> list[str]:
    """`cat` and `dog`, for `cat.1.jpg`, `cat.2.jpg`, `dog.1.jpg` and `dog.2.jpg`."""
    stems = (stem_of_image(entry.path) for entry in images_in(place))
    counts = Counter(stem.rstrip("0123456789() ._-") for stem in stems)
    families = [
        name
        for name, count in counts.items()
        if count > 1 and re.fullmatch(r"\D{3,}", name) and name.lower() not in _CAMERAS
    ]
    most = sum(counts[name] for name in families) >= 0.9 * counts.total()
    return sorted(families) if most and len(families) > 1 else []
