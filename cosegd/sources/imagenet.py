"""How ImageNet is shipped: Kaggle's folders, its splits, and the unsorted validation set."""

import re
from collections import defaultdict
from functools import partial

from cosegd.errors import IncompleteClass, UsageError
from cosegd.sources.folder_names import split_of, splits_among
from cosegd.sources.layout import Layout, first_few
from cosegd.sources.listing import Entry, Listing
from cosegd.sources.names import is_wnid, stem_of_image
from cosegd.sources.places import Place
from cosegd.sources.reading import parse_member, read_bytes
from cosegd.sources.solution import SOLUTION_FILE, read_classes
from cosegd.text import counted

_KAGGLE = ("imagenet-object-localization-challenge", "ILSVRC", "Data", "CLS-LOC")
_UNSORTED_IMAGE = re.compile(r"ILSVRC\d{4}_(val|test)_\d+\.", re.IGNORECASE)


def under_kaggle(top: Place) -> Place:
    for start in range(len(_KAGGLE)):
        place = top
        for name in _KAGGLE[start:]:
            if name not in place.inner:
                break
            place = place.inner[name]
        else:
            return place
    return top


def holds_synsets(place: Place) -> bool:
    return any(map(is_wnid, place.inner)) and len(set(splits_among(place.inner).values())) < 2


def imagenet_split(place: Place, layout: Layout) -> Place | None:
    """ImageNet's training set, or else its validation set."""
    kinds = splits_among(place.inner)
    for kind in ("train", "val"):
        if name := min((name for name in kinds if kinds[name] == kind), default=None):
            split = place.inner[name]
            if not _is_imagenet(split, kind):
                return None
            left = first_few(each.location for each in place.inner.values() if each is not split)
            hint = f"; left out, unless named as a source: {left}" if left else ""
            layout.notes.append(f"the classes are those of {split.location}{hint}")
            return split
    return None


def validation_beside(top: Place) -> Layout:
    """The validation set that the solution file in `top` is about."""
    inner = under_kaggle(top).inner
    for place in (top, *(inner[name] for name in sorted(inner) if split_of(name) == "val")):
        layout = Layout(faults=[place.damage] if place.damage else [])
        if sort_validation(place, layout):
            return layout
    raise UsageError(f"the images of {SOLUTION_FILE} are not in {top.location} or its val folder")


def check_sorted(place: Place) -> None:
    if split_of(place.name) and _is_unsorted(place):
        raise UsageError(
            f"{place.location} mixes the images of many classes; "
            f"it needs a {SOLUTION_FILE} that names them, in it or beside it"
        )


def sort_validation(place: Place, layout: Layout) -> bool:
    """Give the images of ImageNet's flat validation folder their classes, if this is it."""
    named = split_of(place.name) == "val"
    likely = named or _is_unsorted(place) or SOLUTION_FILE in place.contents.files
    if not likely or is_wnid(place.name) or not place.contents.images:
        return False
    title, locator = next(place.nearby([SOLUTION_FILE]), ("", ""))
    classes = read_classes(read_bytes(locator), title) if locator else {}
    members: defaultdict[str, list[Entry]] = defaultdict(list)
    for entry in place.contents.images:
        members[classes.get(stem_of_image(entry.path).casefold(), "")].append(entry)
    unnamed = members.pop("", [])
    if not members:
        return False
    if place.inner:
        layout.notes.append(f"the folders and archives in {place.location} are left out")
    for wnid, entries in members.items():
        layout.classes[wnid] = partial(_looked_up_again, entries, place.contents.cut)
    layout.notes.append(f"the classes of the images in {place.location} come from {title}")
    if unnamed:
        first = min(unnamed).path
        layout.notes.append(
            f"{counted(len(unnamed), 'image')} not in it, such as {first}: left out"
        )
    layout.pass_over(place)
    return True


def _is_imagenet(split: Place, kind: str) -> bool:
    try:
        return any(map(is_wnid, split.inner)) or (kind == "val" and _is_unsorted(split))
    except (PermissionError, IncompleteClass):  # reported when it is listed as a class
        return False


def _is_unsorted(place: Place) -> bool:
    return any(_UNSORTED_IMAGE.match(entry.path) for entry in place.contents.images)


def _looked_up_again(entries: list[Entry], cut: str | None) -> Listing:
    if cut:
        raise IncompleteClass(cut)
    if parse_member(entries[0].locator):
        return Listing(list(entries))
    return Listing([entry._replace(stamp="") for entry in entries])
