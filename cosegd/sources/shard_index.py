"""The images of many shards by class. Each shard is indexed once, and its index is kept."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

from cosegd.errors import SourceError
from cosegd.sources import columns, locations, parquet, urls, webdataset
from cosegd.sources.archive_index import ArchiveIndex, IndexCache, index_by_class, safe_parts
from cosegd.sources.archives import archive_window, extent, member_entry
from cosegd.sources.folders import REQUESTS_AT_ONCE
from cosegd.sources.listing import Listing
from cosegd.sources.members import Damage, Member
from cosegd.sources.names import (
    extension_for,
    is_image,
    is_parquet,
    stem_of_archive,
)
from cosegd.sources.options import SourceOptions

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


def all_images(
    shards: list[Shard], cache: IndexCache, options: SourceOptions | None = None
) -> Listing:
    """Of Parquet files, whatever their classes."""
    return ShardIndex(shards, cache, options or SourceOptions(), [], labelled=False).listing(
        [""], ""
    )


class ShardIndex:
    """Opening reads only classes. A Parquet file's images are found when first listed."""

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
