"""Data sets whose classes are scattered over many files: WebDataset's tars and Parquet files.

Each shard is indexed once, by class, and the index is kept. An image is then read by offset.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

from cosegd.errors import IncompleteClass, SourceError, UsageError
from cosegd.sources import columns, locations, parquet, urls, webdataset
from cosegd.sources.archive_index import ArchiveIndex, IndexCache, index_by_class, safe_parts
from cosegd.sources.archives import archive_window, extent, member_entry
from cosegd.sources.class_lists import names_for_numbers
from cosegd.sources.folder_names import is_generic, is_numbered_part, is_shard_name, split_in
from cosegd.sources.folders import REQUESTS_AT_ONCE
from cosegd.sources.layout import Layout, first_few
from cosegd.sources.listing import Listing
from cosegd.sources.members import Damage, Member
from cosegd.sources.names import (
    extension_for,
    extensions_of,
    is_compressed_tar,
    is_image,
    is_parquet,
    is_wnid,
    stem_of_archive,
)
from cosegd.sources.options import SourceOptions
from cosegd.sources.places import Place
from cosegd.text import counted

_PAGES_AT_ONCE = 4


@dataclass(frozen=True)
class Shard:
    name: str
    title: str
    locator: str

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0] if is_parquet(self.name) else stem_of_archive(self.name)

    @cached_property
    def place(self) -> tuple[str, int]:
        """The file that it is or lies in, and where it starts there."""
        return extent(self.locator, self.title)[:2]

    @cached_property
    def stamp(self) -> str:
        return locations.status(self.place[0]).stamp


def shards_in(place: Place, options: SourceOptions) -> list[Shard]:
    """Of each kind of file, only the first is looked into."""
    files = place.contents.files

    def shards(is_kind: Callable[[str], bool]) -> list[Shard]:
        names = sorted(filter(is_kind, files))
        return [Shard(n, locations.join(place.folder.location, n), files[n]) for n in names]

    tars = shards(lambda name: name.lower().endswith(".tar"))
    first = min(
        tars, key=lambda tar: split_in(tar.stem) == "test", default=None
    )  # it has no classes
    if first and _is_webdataset(first, len(tars), options):
        # Indexing refuses a compressed shard, and says how to decompress it.
        done = {tar.stem for tar in tars}
        packed = shards(is_compressed_tar)
        return tars + [s for s in packed if is_numbered_part(s.stem) and s.stem not in done]
    tables = shards(is_parquet)
    holds = partial(parquet.holds_images, wanted=options.path_column)
    if any(holds(table.locator, table.title) for table in (*tables[:1], *tables[1:][-1:])):
        return tables
    return []


def _is_webdataset(shard: Shard, count: int, options: SourceOptions) -> bool:
    """A class's own tar may have a JSON file beside each image too, but it has the class's name."""
    if is_wnid(shard.stem):
        return False
    try:
        with archive_window(shard.locator, shard.title) as file:
            labelled, kinds, at_top = webdataset.first_samples(file, options.label_column)
    except IncompleteClass:  # reported when it is read as an archive
        return False
    numbered = is_numbered_part(shard.stem) or is_shard_name(shard.stem)
    if kinds and not labelled and (options.label_column or (numbered and at_top)):
        found = ", ".join(sorted(kind.removeprefix("json:") for kind in kinds))
        raise UsageError(
            f"{shard.title} is a WebDataset shard, and its samples have {found}; which holds the "
            "classes? Name it with --label-column, or give the --class-level of the classes: "
            "0 if the source is one, and 1 if each tar in it is"
        )
    unnamed = (
        numbered or options.label_column or (at_top and (count == 1 or is_generic(shard.stem)))
    )
    return webdataset.has_label_file(kinds) or (labelled and bool(unnamed))


def take_shards(shards: list[Shard], near: Place, layout: Layout, options: SourceOptions) -> None:
    """Only the training split is read where there are others too."""
    layout.others += extensions_of(near.contents.files.keys() - {shard.name for shard in shards})
    if loose := near.contents.images:
        count = counted(len(loose), "image")
        layout.notes.append(f"{count} beside the shards, such as {min(loose).path}: left out")
    training = [shard for shard in shards if split_in(shard.stem) == "train"]
    if 0 < len(training) < len(shards):
        left_out = first_few({shard.name for shard in shards} - {shard.name for shard in training})
        layout.notes.append(
            f"the training shards of {near.location} are read; "
            f"left out, unless named as a source: {left_out}"
        )
        shards = training
    found = _Shards(shards, near.cache, options, layout.notes, labelled=True)
    cells = found.cells()
    if "" in cells:
        count = counted(found.unlabelled, "image")
        if len(cells) == 1:
            raise UsageError(
                f"no image in {shards[0].title} has a class; name the field or column that holds "
                "it with --label-column, or give --class-level 0 if all is one class"
            )
        layout.notes.append(f"{count} in {near.location} with no class: left out")
    lists = defaultdict(list)
    for cell in cells:
        numbers = " " if re.fullmatch(r"\d+( \d+)+", cell) else None
        given = options.label_separator and columns.find_separator(
            (), "", "", options.label_separator
        )
        for label in columns.as_tuple(cell, given or numbers):
            lists[label].append(cell)
    names = names_for_numbers(list(lists), near, layout)
    layout.classes |= {names[n]: partial(found.listing, lists[n], names[n]) for n in lists}


def all_images(
    shards: list[Shard], cache: IndexCache, options: SourceOptions | None = None
) -> Listing:
    """Of Parquet files, whatever their classes."""
    return _Shards(shards, cache, options or SourceOptions(), [], labelled=False).listing([""], "")


class _Shards:
    """Opening reads the classes alone. A Parquet file's images are found when first listed."""

    def __init__(
        self,
        shards: list[Shard],
        cache: IndexCache,
        options: SourceOptions,
        notes: list[str],
        *,
        labelled: bool,
    ) -> None:
        self._shards, self._cache, self._options, self._notes = shards, cache, options, notes
        self._labelled = labelled
        # By class, as JSON: a fifth of the memory that objects take.
        self._members: defaultdict[str, bytearray] = defaultdict(bytearray)
        self._waiting: defaultdict[str, list[int]] = defaultdict(list)
        self._located: set[int] = set()
        self.unlabelled = 0
        remote = urls.is_url(shards[0].place[0])
        for number, index in self._each(
            self._classes_of, range(len(shards)), REQUESTS_AT_ONCE if remote else 1
        ):
            self.unlabelled += len(index.rows(""))
            if is_parquet(shards[number].name):
                for cell in index.folders:
                    self._waiting[cell].append(number)
            else:
                self._add(number, index)

    def cells(self) -> list[str]:
        return sorted(self._members.keys() | self._waiting.keys())

    def listing(self, cells: list[str], label: str) -> Listing:
        coming = {
            number for cell in cells for number in self._waiting.get(cell, ())
        } - self._located
        for number, index in self._each(self._images_of, sorted(coming), _PAGES_AT_ONCE):
            self._add(number, index)
            self._located.add(number)
            self._cache.flush()
        groups = json.loads(b"[%b]" % b"".join(self._members[cell] for cell in cells)[:-1])
        members = [
            (number, Member(_within(row[0], label), *row[1:]))
            for number, rows in sorted(groups, key=lambda group: group[0])
            for row in rows
        ]
        uses, seen = Counter(member.name for _, member in members), Counter[str]()
        listing = Listing()
        for number, member in members:
            shard, path = self._shards[number], member.name
            if uses[path] > 1:  # keys may start again in each shard, and paths need not differ
                seen[path := f"{shard.stem}/{path}"] += 1
                path = path if seen[path] == 1 else f"{shard.stem}/{seen[path]}/{member.name}"
            if isinstance(member.detail, str):
                listing.unreadable[path] = (
                    member.detail if member.kind != "link" else "a link in a shard"
                )
            elif member.kind == "spool":
                spool = str(self._cache.spool(self._key(shard, "images")))
                listing.entries.append(
                    member_entry(member._replace(name=path, kind="tar"), spool, 0, shard.stamp)
                )
            else:
                listing.entries.append(
                    member_entry(
                        member._replace(name=path), shard.place[0], shard.place[1], shard.stamp
                    )
                )
        return listing

    def _each(
        self, index: Callable[[Shard], ArchiveIndex], numbers: Iterable[int], threads: int
    ) -> Iterator[tuple[int, ArchiveIndex]]:
        pool = ThreadPoolExecutor(threads)
        try:
            yield from pool.map(lambda number: (number, index(self._shards[number])), numbers)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _add(self, number: int, index: ArchiveIndex) -> None:
        for cell, rows in index.folders.items():
            self._members[cell] += f"[{number},[{rows[:-1]}]],".encode()

    def _key(self, shard: Shard, part: str) -> str:
        chosen = self._options.path_column, self._options.label_column, self._labelled
        return self._cache.key(*shard.place, part, *chosen)

    def _classes_of(self, shard: Shard) -> ArchiveIndex:
        rows = self._parquet_rows if is_parquet(shard.name) else self._samples
        build = partial(index_by_class, rows(shard), shard.stamp)
        return self._cache.get(self._key(shard, "classes"), shard.stamp, build)

    def _samples(self, shard: Shard) -> Iterator[tuple[str, Member]]:
        with archive_window(shard.locator, shard.title) as file:
            try:
                for image, labels in webdataset.samples(file, self._options.label_column):
                    yield from ((label, image) for label in columns.as_tuple(labels) or [""])
            except Damage as error:
                raise SourceError(
                    f"{shard.title} {error}, and any class may have had images there; "
                    "fetch it again, or leave it out"
                ) from None

    def _parquet_rows(self, shard: Shard) -> Iterator[tuple[str, Member]]:
        table = parquet.parquet_table(shard.locator, shard.title)
        images = table.header.index(self._image_column(shard).partition(".")[0])
        chosen = columns.ClassColumns(())
        if self._labelled:
            chosen = columns.class_columns(table, images, self._options.label_column)
        for number, (path, *cells) in table.read([images, *chosen.places]):
            member = Member(_file_name(path), "row", (number - 1,))
            yield from ((label, member) for label in columns.as_tuple(chosen.labels(cells)) or [""])

    def _image_column(self, shard: Shard) -> str:
        return parquet.image_column(shard.locator, shard.title, self._options.path_column)

    def _images_of(self, shard: Shard) -> ArchiveIndex:
        key = self._key(shard, "images")
        spool = self._cache.spool(key)

        def members() -> Iterator[tuple[str, Member]]:
            rows = self._classes_of(shard)
            values = parquet.locate_images(
                shard.locator, shard.title, self._image_column(shard), spool
            )
            for cell in rows.folders:
                for name, _, detail in rows.rows(cell):
                    value = values[row := int(detail[0])]
                    name = name or f"{shard.stem}-{row:06}"
                    if not is_image(name):
                        name += extension_for(value.head if value else b"")
                    yield (
                        cell,
                        Member(
                            name,
                            *(value[:2] if value else ("unreadable", "its row holds no image")),
                        ),
                    )

        def is_whole(index: ArchiveIndex) -> bool:
            return spool.exists() or not any('"spool",[' in rows for rows in index.folders.values())

        index = self._cache.get(
            key, shard.stamp, partial(index_by_class, members(), shard.stamp), is_whole
        )
        note = (
            "Parquet that is neither uncompressed nor Snappy cannot be read an image at a time, "
            f"so its images are unpacked into {spool.parent}"
        )
        if spool.exists() and note not in self._notes:
            self._notes.append(note)
        return index


def _file_name(path: object) -> str:
    """Hugging Face keeps the name of the file that an image came from, or all of its path."""
    parts = safe_parts(path.replace("\\", "/").rpartition("/")[2]) if isinstance(path, str) else ()
    return parts[-1] if parts else ""


def _within(path: str, label: str) -> str:
    """As in a folder, the path starts below the class's name."""
    *folders, name = path.split("/")
    return "/".join([*folders[folders.index(label) + 1 :], name]) if label in folders else path
