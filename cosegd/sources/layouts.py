"""Which classes a folder or an archive holds.

The search goes down through folders that only wrap the data. At each it reads what is plain, and
stops with a question where the folders could mean two things.
"""

import re
from collections.abc import Iterator, Sequence

from cosegd.errors import UsageError
from cosegd.sources import imagenet, survey
from cosegd.sources.class_folders import take_classes, take_level, usable_inner
from cosegd.sources.folder_names import (
    is_aside,
    is_generic,
    is_numbered_part,
    is_only_masks,
    is_session,
    is_shard_name,
    says_images,
    split_of,
    splits_among,
)
from cosegd.sources.label_files import check_folders_agree, tables_in, take_label_file
from cosegd.sources.layout import Layout, first_few
from cosegd.sources.names import is_archive, is_wnid
from cosegd.sources.options import SourceOptions
from cosegd.sources.places import Place
from cosegd.sources.shards import shards_in, take_shards
from cosegd.text import counted

_MOST_WRAPPERS = 16

_Places = dict[str, Place]


def find_layout(top: Place, options: SourceOptions) -> Layout:
    layout = Layout()
    if options.class_level is not None:
        take_level(top, options.class_level, layout)
        return layout
    place: Place | None = top
    while place:
        if place.depth > _MOST_WRAPPERS:
            raise UsageError(f"no classes down to {place.location}; name a deeper folder")
        place = imagenet.under_kaggle(place)
        if place.damage and place.damage not in layout.faults:
            layout.faults.append(place.damage)
        place = _read_or_enter(place, layout, options)
    top.forget()
    return layout


def files_about(top: Place, names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The title and locator of files so named, from the classes' folder upward."""
    place = top
    while len(place.inner) == len(place.contents.folders) == 1 and place.depth < _MOST_WRAPPERS:
        (place,) = place.inner.values()
    return imagenet.under_kaggle(place).nearby(names)


def _read_or_enter(place: Place, layout: Layout, options: SourceOptions) -> Place | None:
    """Fill in `layout`, or return the folder to go on with."""
    if imagenet.holds_synsets(place):
        take_classes(place, usable_inner(place, layout), layout)
        return None
    if shards := shards_in(place, options):
        if beside := survey.with_images({n: place.inner[n] for n in place.contents.folders}):
            raise UsageError(
                f"{place.location} holds shards, such as {shards[0].name}, and also images in "
                f"{first_few(beside)}; name the shards or the folders that you want, or give "
                f"--class-level {place.depth + 1} if the folders are the classes"
            )
        take_shards(shards, place, layout, options)
        return None
    told = options.label_column or options.path_column
    if told and take_label_file(place, layout, options):
        return None
    if split := imagenet.imagenet_split(place, layout):
        return split
    if imagenet.sort_validation(place, layout):
        return None

    inner = usable_inner(place, layout)
    held = survey.with_images(inner)
    left_out = _not_photographs(place, held)
    for name, why in left_out.items():
        layout.notes.append(f"{held.pop(name).location} is left out: {why}")
        del inner[name]
    packaging = _is_packaging(held)
    unsorted = (packaging or len(held) == 1) and not any(
        map(survey.possible_classes, held.values())
    )
    if unsorted and not told and take_label_file(place, layout, options):
        return None

    only = next(iter(held.values())) if len(held) == 1 else None
    if not held:
        _check_one_class(place, layout)
    elif only and left_out and _is_images_folder(place, inner):
        layout.notes.append(f"the images in {only.location} are one class, {place.name}")
        take_level(place, 0, layout)
        return None
    elif only and _is_wrapper(place, only):
        return _enter(place, only, layout)
    elif len(held) > 1 and survey.are_initials(held):
        layout.notes.append(
            f"the folders in {place.location} are initials: the classes are in them"
        )
        take_level(place, 2, layout)
        return None
    else:
        _check_splits(place, held, layout)
        _check_level(place, held, packaging)
        check_folders_agree(place, survey.spread(held), options)
    if told:
        layout.notes.append(f"no label file in {place.location} has the columns that were named")
    take_classes(place, inner, layout)
    return None


def _not_photographs(place: Place, held: _Places) -> dict[str, str]:
    masks = [name for name in held if survey.is_mask_folder(name, held)]
    if len(masks) == len(held) and not place.contents.images:
        return {}
    left = dict.fromkeys(masks, "it holds masks or other annotations")
    suspects = {each.name for each in survey.spread(held)} | {
        name for name in held if is_generic(name) or name.casefold() == place.name.casefold()
    }
    for name in sorted(suspects):
        if survey.is_copy(held[name], held):
            left[name] = "it holds the folders beside it once more"
    return left


def _is_packaging(held: _Places) -> bool:
    """Whether these are all splits, numbered parts, or named only 'images' or the like."""
    splits = splits_among(held)
    if all(name in splits or is_generic(name) for name in held):
        return True
    patterns = {re.sub(r"\d+", "#", name) for name in held}
    padded = (is_archive(p.location) and is_shard_name(p.name) for p in held.values())
    return len(held) > len(patterns) == 1 and (any(padded) or all(map(is_numbered_part, held)))


def _is_wrapper(place: Place, only: Place) -> bool:
    """Whether the one folder in `place` holds the data set, or else is a class."""
    inner = survey.subfolders(only)
    if not inner:
        if place.contents.images or is_wnid(only.name) or not survey.is_open(only):
            return False
        return is_generic(only.name) or bool(tables_in(only)) or not survey.images_in(only)
    if survey.images_in(only):
        return is_generic(only.name) and not place.contents.images
    if is_generic(only.name):
        return not place.contents.images or len(survey.possible_classes(only)) > 1
    if place.contents.images or all(is_session(name, only.name) for name in inner):
        return False
    beside = {name: each for name, each in only.inner.items() if not is_only_masks(name)}
    all_filled = survey.with_images(only.inner).keys() == only.inner.keys()
    return not (all_filled and _is_images_folder(only, beside))


def _is_images_folder(place: Place, inner: _Places) -> bool:
    """`cow/images`, with nothing else beside it, holds the class `cow`."""
    if len(inner) != 1 or place.contents.images or tables_in(place):
        return False
    (only,) = inner.values()
    plain = is_generic(only.name) and not split_of(only.name) and bool(survey.images_in(only))
    return plain and not (survey.subfolders(only) or tables_in(only) or survey.name_families(only))


def _enter(place: Place, only: Place, layout: Layout) -> Place:
    passed = f"all images of {place.location} are in one folder, so {only.location} is read"
    layout.notes[:] = [
        note for note in layout.notes if not note.endswith(f" {place.location} is read")
    ]
    if loose := place.contents.images:
        count = counted(len(loose), "image")
        passed = f"{only.location} is read, and not {count} beside it, such as {min(loose).path}"
    layout.notes.append(passed)
    layout.pass_over(place)
    return only


def _check_one_class(place: Place, layout: Layout) -> None:
    """A folder of images and nothing else. If the user named it, it is a class."""
    imagenet.check_sorted(place)
    if is_archive(place.location) and is_shard_name(place.name) and not is_wnid(place.name):
        raise UsageError(
            f"{place.location} is named like a part of a data set, and tells no classes; name a "
            f"label file as the source, or give --class-level {place.depth} if it is a class"
        )
    if any(name.endswith(".cls") for name in place.contents.files):
        raise UsageError(
            f"{place.location} is an unpacked WebDataset shard, with classes in .cls files; name "
            f"the tar as the source, or give --class-level {place.depth} if it is one class"
        )
    if not is_generic(place.name):
        return
    families = survey.name_families(place)
    like = f", whose names begin with {first_few(families)}" if families else ""
    found = f"{place.location} has no folders of classes, only images{like}"
    parents = list(place.parents())
    among_others = any(len(each.inner) > 1 or tables_in(each) for each in parents)
    if among_others or (families and (parents or split_of(place.name))):
        raise UsageError(
            f"{found}; name a label file as the source, or give --class-level 0 to take all of "
            f"{[place, *parents][-1].location} for one class"
        )
    if parents or families:
        layout.notes.append(f"{found}: they are one class, {place.name}")


def _check_splits(place: Place, held: _Places, layout: Layout) -> None:
    splits = splits_among(held)
    if len(set(splits.values())) < 2:
        return
    names, places = " and ".join(sorted(splits)), [held[name] for name in sorted(splits)]
    sorted_out = [each for each in places if survey.possible_classes(each)]
    if len(splits) < len(held) and not sorted_out and not all(map(survey.subfolders, places)):
        layout.notes.append(f"{names} in {place.location} are taken as classes, not as splits")
        return
    together = "0 to take all for one class"
    if sorted_out:
        together = f"{survey.level_of_classes(sorted_out[0])} to join their classes"
    raise UsageError(
        f"{names} are splits, not classes; name those you want: "
        f"{' '.join(each.location for each in places)}; or give --class-level {together}"
    )


def _check_level(place: Place, held: _Places, packaging: bool) -> None:
    """Raises UsageError unless the folders in `place` are plainly the classes."""
    level = place.depth + 1
    sample = survey.spread(held) + [held[name] for name in held if is_generic(name)][:3]
    below = {each.name: survey.possible_classes(each) for each in sample}
    filled = [n for n in below if len(survey.images_in(held[n])) >= max(1, len(below[n]))]
    parents = [n for n in below if len(below[n]) > (not packaging) and n not in filled]
    outweighs = any(is_generic(name) or len(below[name]) > 3 * len(filled) for name in parents)
    if parents and (outweighs or 2 * len(filled) < len(below) or all(map(is_aside, filled))):
        parent = held[max(parents, key=is_generic)]
        raise UsageError(
            f"which folders of {place.location} are the classes? Give --class-level {level} for "
            f"{first_few(held)}, or --class-level {survey.level_of_classes(parent)} for those such "
            f"as {first_few(below[parent.name])} in {parent.name}"
        )
    if len(held) > 1 and (packaging or any(map(says_images, held))):
        raise UsageError(
            f"{first_few(held)} in {place.location} look like parts of a data set, not classes; "
            f"name one of them or a label file as the source, or give --class-level {level} if "
            "they are classes, or --class-level 0 if all is one class"
        )
