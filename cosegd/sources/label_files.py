"""A label file that lies beside a folder's images, and was not named."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from cosegd.errors import ImageError, IncompleteClass, SourceError, UsageError
from cosegd.sources import columns, locations
from cosegd.sources.containers import images_below
from cosegd.sources.folder_names import is_generic, split_in, words_of
from cosegd.sources.layout import Layout, first_few
from cosegd.sources.listing import Entry
from cosegd.sources.manifests import Manifest, listers, open_table, read_manifest
from cosegd.sources.matching import match
from cosegd.sources.names import is_table, stem_of_image
from cosegd.sources.options import SourceOptions
from cosegd.sources.places import Place, folder_place
from cosegd.text import counted

_MOST_TABLES = 24  # in a folder; with more, they are each about one image
_SAMPLE = 1000
_LABEL_WORDS = {"label", "labels", "metadata", "annotations", "classes", "truth"}


@dataclass(frozen=True)
class LabelFile:
    name: str
    title: str
    locator: str
    prefix: str  # leads from its folder to the images' one

    @property
    def named_so(self) -> bool:
        return not _LABEL_WORDS.isdisjoint(words_of(self.name)) or bool(split_in(self.name))

    def images(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        return (entry._replace(path=self.prefix + entry.path) for entry in entries)


def tables_in(place: Place) -> list[str]:
    names = [name for name in place.contents.files if is_table(name)]
    stems = {stem_of_image(entry.path) for entry in place.contents.images} if names else set()
    names = [name for name in names if name.rpartition(".")[0] not in stems]
    names = [name for name in names if "submission" not in words_of(name)]
    return sorted(names) if len(names) <= _MOST_TABLES else []


def take_label_file(place: Place, layout: Layout, options: SourceOptions) -> bool:
    """Give the images below `place` their classes, if a table near it has them."""
    told = bool(options.label_column or options.path_column)
    usable: list[tuple[LabelFile, Manifest, dict[str, Entry]]] = []
    puzzling: list[UsageError] = []
    for file in _label_files(place):
        expected = told or file.named_so or is_generic(place.name)
        try:
            manifest = read_manifest(
                open_table(file.locator, file.title, options.encoding), options
            )
            found = match(manifest.paths(), file.images(images_below(place)), file.title)
        except (columns.NoClasses, ImageError, OSError, IncompleteClass):
            continue
        except UsageError as error:
            if _mentions_images(file, place):
                if expected:
                    puzzling.append(error)
                else:
                    layout.notes.append(f"{file.title} is not read: {error}")
            continue
        if found and manifest.guessed and not expected:
            layout.notes.append(
                f"{file.title} is not read: name it as the source if it has classes"
            )
        elif found:
            usable.append((file, manifest, found))
    usable = [each for each in usable if not each[1].guessed] or usable
    no_table = f"or give --class-level {place.depth} to take {place.location} for one class"
    if puzzling and not usable:
        raise UsageError(f"{puzzling[0]}, {no_table}")
    if len({_labelling(manifest, found) for _, manifest, found in usable if usable[1:]}) > 1:
        titles = first_few(file.title for file, *_ in usable)
        raise UsageError(f"several tables label these images; name one as the source: {titles}")
    if usable:
        _take(place, layout, *usable[0], no_table)
    return bool(usable)


def check_folders_agree(place: Place, classes: list[Place], options: SourceOptions) -> None:
    """Folders whose images a label file gives different classes are perhaps not classes."""
    for file in _label_files(place):
        if not file.named_so:
            continue
        mixed = None
        with suppress(UsageError, ImageError, OSError, IncompleteClass):
            manifest = read_manifest(
                open_table(file.locator, file.title, options.encoding), options
            )
            labels = defaultdict(list)
            for label, rows in manifest.rows.items():
                for row in rows if not manifest.guessed else ():
                    labels[row].append(label)
            for folder in classes if labels else ():
                images = islice(images_below(folder, f"{folder.name}/"), _SAMPLE)
                found = match(labels, file.images(images), file.title)
                if found and not set.intersection(*(set(labels[row]) for row in found)):
                    mixed = folder
        if mixed:
            raise UsageError(
                f"{file.title} gives the images in {mixed.location} different classes; name it as "
                f"the source, or give --class-level {place.depth + 1} to use the folders"
            )


def _labelling(manifest: Manifest, found: dict[str, Entry]) -> frozenset[tuple[str, str]]:
    rows = ((label, row) for label, rows in manifest.rows.items() for row in rows)
    return frozenset((label, found[row].locator) for label, row in rows if row in found)


def _take(
    place: Place,
    layout: Layout,
    file: LabelFile,
    manifest: Manifest,
    found: dict[str, Entry],
    no_table: str,
) -> None:
    used = {entry.locator for entry in found.values()}
    unlisted = [entry.path for entry in images_below(place) if entry.locator not in used]
    if sum("/" not in path for path in unlisted) > len(used):
        raise UsageError(
            f"{file.title} labels only {counted(len(used), 'image')}, and not {len(unlisted):,} "
            f"others; name it as the source to read those alone, {no_table}"
        )
    layout.notes += [f"the classes of the images in {place.location} come from {file.title}"]
    layout.notes += manifest.notes
    if unlisted:
        count = counted(len(unlisted), "image")
        layout.notes.append(f"{count} not in it, such as {min(unlisted)}: left out")
    if missing := manifest.paths() - found.keys():
        count = counted(len(missing), "row")
        layout.notes.append(f"{count} of it with no image here, such as {min(missing)}: left out")
        kept = {label: [r for r in rows if r in found] for label, rows in manifest.rows.items()}
        manifest.rows = {label: rows for label, rows in kept.items() if rows}
    layout.classes |= listers(manifest, place.location, found)
    layout.pass_over(place)
    layout.others -= {"." + file.name.rpartition(".")[2].lower(): 0 if file.prefix else 1}


def _label_files(place: Place) -> Iterator[LabelFile]:
    """Those in `place`, and above it while the folders are only named 'images', 'train' or so."""
    prefix, split = "", None
    while True:
        try:
            names = tables_in(place)
        except (OSError, SourceError):  # a folder above the source may be closed to us
            return
        for name in names:
            # Ids start again in each split, so one's table would seem to fit another's images.
            if not prefix or split in (None, split_in(name) or "train"):
                title = f"{place.folder.location}/{name}"
                yield LabelFile(name, title, place.contents.files[name], prefix)
        prefix, split = f"{place.name}/{prefix}", split or split_in(place.name)
        outside = locations.parent(place.location)
        if place.above:
            place = place.above
        elif is_generic(place.name) and prefix.count("/") <= 2 and outside != place.location:
            place = folder_place(outside, place.cache)
        else:
            return


def _mentions_images(file: LabelFile, place: Place) -> bool:
    """For a table that could not be read: whether it is about these images at all."""
    stems = {stem_of_image(e.path.rpartition("/")[2]) for e in images_below(place)}
    with suppress(UsageError):
        table = open_table(file.locator, file.title, "latin-1")
        rows = islice(table.read(range(len(table.header))), _SAMPLE)
        seen = about = 0
        with suppress(UsageError):
            for _, cells in rows:
                names = (columns.text_of(cell).replace("\\", "/").split("/")[-1] for cell in cells)
                seen, about = seen + 1, about + (not stems.isdisjoint(map(stem_of_image, names)))
        return 2 * about > seen or (file.named_so and about > 0)
    return False
