"""Which classes a folder or an archive holds."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from cosegd.errors import IncompleteClass, UsageError
from cosegd.sources.archives import ArchiveFolder
from cosegd.sources.folders import look_up, walk, whole_contents
from cosegd.sources.listing import Entry, Listing
from cosegd.sources.names import is_compressed_tar, is_wnid, stem_of_archive, stem_of_image
from cosegd.sources.places import Place
from cosegd.sources.reading import parse_member, read_bytes
from cosegd.sources.solution import SOLUTION_FILE, read_classes
from cosegd.text import counted

_KAGGLE = ("imagenet-object-localization-challenge", "ILSVRC", "Data", "CLS-LOC")
_SPLIT = re.compile(
    r"(?:ILSVRC\d{4}_img_)?(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)(?:\d*|_v\d+)",
    re.IGNORECASE,
)
_UNSORTED_IMAGE = re.compile(r"ILSVRC\d{4}_(val|test)_\d+\.", re.IGNORECASE)
_MOST_WRAPPERS = 16


@dataclass
class Layout:
    classes: dict[str, Callable[[], Listing]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    other_files: int = 0
    archives: dict[str, Place] = field(default_factory=dict)  # the classes that are archives


def one_class(place: Place) -> Layout:
    return Layout({place.name: partial(_everything_in, place)})


def find_layout(top: Place) -> Layout:
    layout = Layout()
    place = _choose_split(_under_kaggle(_unwrapped(top, layout)), layout)
    layout.faults += dict.fromkeys(filter(None, (top.damage, place.damage)))
    if not _sort_validation(place, layout):
        _take_classes(place, layout)
    return layout


def validation_beside(top: Place) -> Layout:
    """The validation set that the solution file in `top` is about."""
    inner = _under_kaggle(top).inner
    for place in (top, *(inner[name] for name in sorted(inner) if _split_of(name) == "val")):
        layout = Layout(faults=[place.damage] if place.damage else [])
        if _sort_validation(place, layout):
            return layout
    raise UsageError(f"the images of {SOLUTION_FILE} are not in {top.location} or its val folder")


def files_about(top: Place, names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The title and locator of files so named, from the classes' folder upward."""
    return _under_kaggle(_unwrapped(top, Layout())).nearby(names)


def _everything_in(place: Place) -> Listing:
    return walk(place.open())


def _unwrapped(place: Place, layout: Layout) -> Place:
    """An archive is often made of the folder that holds the classes, and not of its contents."""
    top = place
    for _ in range(_MOST_WRAPPERS):
        contents = place.contents
        only = len(place.inner) == len(contents.folders) == 1 and not contents.images
        if not (only and isinstance(place.folder, ArchiveFolder)):
            break
        (inner,) = place.inner.values()
        if is_wnid(inner.name) or inner.contents.images:
            break
        place = inner
    if place is not top:
        layout.notes.append(f"all of {top.location} is in one folder, so {place.location} is read")
    return place


def _under_kaggle(top: Place) -> Place:
    for start in range(len(_KAGGLE)):
        place = top
        for name in _KAGGLE[start:]:
            if name not in place.inner:
                break
            place = place.inner[name]
        else:
            return place
    return top


def _split_of(name: str) -> str | None:
    match = _SPLIT.fullmatch(name)
    return match[match.lastindex or 0].lower() if match else None


def _choose_split(place: Place, layout: Layout) -> Place:
    """ImageNet's training set, or else its validation set. Others' splits must be named."""
    splits = {_split_of(name): inner for name, inner in sorted(place.inner.items(), reverse=True)}
    has_classes = splits.pop(None, None) is not None
    if any(map(is_wnid, place.inner)) and len(splits) < 2:
        return place
    for kind in ("train", "val"):
        split = splits.get(kind)
        if split and _is_imagenet(split, kind):
            left = sorted(inner.location for inner in place.inner.values() if inner is not split)
            named = ", ".join(left[:5]) + (f" and {len(left) - 5:,} more" if left[5:] else "")
            hint = f"; left out, unless named as a source: {named}" if left else ""
            layout.notes.append(f"the classes are those of {split.location}{hint}")
            return split
        if split:
            break
    if len(splits) > 1:
        names = " and ".join(sorted(split.name for split in splits.values()))
        if not has_classes or all(split.inner for split in splits.values()):
            each = " ".join(sorted(split.location for split in splits.values()))
            raise UsageError(f"{names} are splits, not classes; name those you want: {each}")
        layout.notes.append(f"{names} in {place.location} are taken as classes, not as splits")
    return place


def _is_imagenet(split: Place, kind: str) -> bool:
    try:
        return any(map(is_wnid, split.inner)) or (kind == "val" and _is_unsorted(split))
    except (PermissionError, IncompleteClass):  # reported when it is listed as a class
        return False


def _is_unsorted(place: Place) -> bool:
    return any(_UNSORTED_IMAGE.match(entry.path) for entry in place.contents.images)


def _sort_validation(place: Place, layout: Layout) -> bool:
    """Give the images of ImageNet's flat validation folder their classes, if this is it."""
    named = _split_of(place.name) == "val"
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
        if _split_of(place.name) and _is_unsorted(place):
            raise UsageError(
                f"{place.location} mixes the images of many classes; "
                f"it needs a {SOLUTION_FILE} that names them, in it or beside it"
            )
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
    _note_leftovers(place, layout)
    return True


def _looked_up_again(entries: list[Entry], cut: str | None) -> Listing:
    if cut:
        raise IncompleteClass(cut)
    if parse_member(entries[0].locator):
        return Listing(list(entries))
    return look_up({entry.path: entry.locator for entry in entries})


def _take_classes(place: Place, layout: Layout) -> None:
    inner = dict(place.inner)
    has_plain = place.contents.images or not all(map(_is_compressed, inner.values()))
    for name in sorted(place.archives):
        title = f"{place.folder.location}/{name}"
        taken = inner.get(stem_of_archive(name))
        if taken and taken.location != title:
            layout.notes.append(f"{title} is left out, because {taken.location} is there too")
        elif taken and is_compressed_tar(name) and has_plain and not is_wnid(taken.name):
            # Beside classes, it is more likely a devkit or a backup than one of them.
            del inner[taken.name]
            layout.notes.append(f"{title} is left out: decompress it if it is a class")
    layout.classes |= {name: partial(_everything_in, each) for name, each in inner.items()}
    layout.archives = {name: inner[name] for name in inner.keys() - place.contents.folders.keys()}
    if not inner:
        layout.classes[place.name] = partial(_loose_images, place, None)
        return
    if place.contents.images:
        namesake = inner.get(place.name)
        layout.classes[place.name] = partial(_loose_images, place, namesake, count_others=False)
        loose = counted(len(place.contents.images), "loose image")
        layout.notes.append(f"{loose} beside the classes of {place.location}: class {place.name}")
    _note_leftovers(place, layout)


def _is_compressed(place: Place) -> bool:
    return is_compressed_tar(place.location)


def _note_leftovers(place: Place, layout: Layout) -> None:
    layout.other_files += len(place.contents.files) - len(place.archives)
    for name, cause in sorted(place.contents.unreadable.items()):
        layout.notes.append(f"{name} in {place.location} is left out: {cause}")


def _loose_images(place: Place, namesake: Place | None, *, count_others: bool = True) -> Listing:
    contents = whole_contents(place.open())
    if count_others:
        return Listing(contents.images, contents.unreadable, len(contents.files))
    listing = _everything_in(namesake) if namesake else Listing()
    if clash := {e.path for e in listing.entries} & {e.path for e in contents.images}:
        raise IncompleteClass(
            f"{min(clash)} is both in {place.location} and in its folder {place.name}, "
            "which are one class; rename one of them"
        )
    listing.entries += contents.images
    return listing
