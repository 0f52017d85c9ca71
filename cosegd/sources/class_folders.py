"""Listing classes that are folders or archives, once it is settled which level holds them."""

from collections import defaultdict
from functools import partial

from cosegd.errors import IncompleteClass, UsageError
from cosegd.sources.folder_names import is_only_masks
from cosegd.sources.folders import walk, whole_contents
from cosegd.sources.layout import Layout, first_few
from cosegd.sources.listing import Listing
from cosegd.sources.masks import named_as_masks, without_masks
from cosegd.sources.names import extensions_of, is_compressed_tar, is_wnid, stem_of_archive
from cosegd.sources.places import Place
from cosegd.text import counted


def usable_inner(place: Place, layout: Layout) -> dict[str, Place]:
    """The folders and archives in `place`, without second copies and backups."""
    inner = dict(place.inner)
    has_plain = place.contents.images or not all(
        is_compressed_tar(each.location) for each in inner.values()
    )
    for name in sorted(place.archives):
        title = f"{place.folder.location}/{name}"
        taken = inner.get(stem_of_archive(name))
        if taken and taken.location != title:
            layout.notes.append(f"{title} is left out, because {taken.location} is there too")
        elif taken and is_compressed_tar(name) and has_plain and not is_wnid(taken.name):
            # Beside classes, it is more likely a devkit or a backup than one of them.
            del inner[taken.name]
            layout.notes.append(f"{title} is left out: decompress it if it is a class")
    return inner


def take_classes(place: Place, inner: dict[str, Place], layout: Layout) -> None:
    """Each of `inner` is a class, and so are the images in `place` itself."""
    layout.classes |= {name: partial(_photographs_in, each) for name, each in inner.items()}
    layout.archives = {name: inner[name] for name in inner.keys() - place.contents.folders.keys()}
    if not inner:
        layout.classes[place.name] = partial(_loose_images, place, None)
        return
    if place.contents.images:
        namesake = inner.get(place.name)
        layout.classes[place.name] = partial(_loose_images, place, namesake, count_others=False)
        loose = counted(len(place.contents.images), "loose image")
        layout.notes.append(f"{loose} beside the classes of {place.location}: class {place.name}")
    layout.pass_over(place)


def take_level(top: Place, level: int, layout: Layout) -> None:
    """The folders `level` below `top` are the classes. Those of one name are one class."""
    places: dict[tuple[str, ...], Place] = {(): top}
    above: list[str] = []
    for depth in range(1, level + 1):
        deeper = {}
        for path, place in places.items():
            layout.pass_over(place)
            layout.faults += filter(None, [place.damage])
            above += [f"{place.location}/{entry.path}" for entry in place.contents.images]
            inner = usable_inner(place, layout)
            for name, each in inner.items():
                if depth < level and is_only_masks(name) and named_as_masks(name, inner):
                    layout.notes.append(f"{each.location} is left out: it holds annotations")
                else:
                    deeper[(*path, name)] = each
        if not (places := deeper):
            raise UsageError(
                f"{top.location} has no folders {depth} levels down: --class-level is too high"
            )
    homes: defaultdict[str, dict[tuple[str, ...], Place]] = defaultdict(dict)
    for path, place in places.items():
        homes[place.name][path[:-1]] = place
    layout.classes |= {name: partial(_joined, folders) for name, folders in homes.items()}
    if joined := [name for name, folders in homes.items() if len(folders) > 1]:
        layout.notes.append(f"folders of the same name are one class: {first_few(joined)}")
    if above:
        count = counted(len(above), "image")
        layout.notes.append(f"{count} above level {level}, such as {min(above)}: left out")


def _photographs_in(place: Place) -> Listing:
    return without_masks(walk(place.open()))


def _joined(folders: dict[tuple[str, ...], Place]) -> Listing:
    """Paths begin with the folders that tell the class's own apart, such as `train/`."""
    differs = [len(set(names)) > 1 for names in zip(*folders, strict=True)]
    listing = Listing()
    for path, place in folders.items():
        prefix = "".join(f"{name}/" for name, kept in zip(path, differs, strict=True) if kept)
        walk(place.open(), listing, prefix)
    return without_masks(listing)


def _loose_images(place: Place, namesake: Place | None, *, count_others: bool = True) -> Listing:
    contents = whole_contents(place.open())
    if count_others:
        others = extensions_of(contents.files)
        return without_masks(Listing(contents.images, contents.unreadable, others))
    listing = walk(namesake.open()) if namesake else Listing()
    if clash := {e.path for e in listing.entries} & {e.path for e in contents.images}:
        raise IncompleteClass(
            f"{min(clash)} is both in {place.location} and in its folder {place.name}, "
            "which are one class; rename one of them"
        )
    listing.entries += contents.images
    return without_masks(listing)
