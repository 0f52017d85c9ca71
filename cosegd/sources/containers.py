"""Every image below a place, in whatever holds it: for `segment`, and for matching a table."""

from collections.abc import Iterator

from cosegd.errors import IncompleteClass
from cosegd.sources.folders import Contents, folders_below
from cosegd.sources.listing import Entry, Listing
from cosegd.sources.names import is_archive, is_compressed_tar, is_parquet, stem_of_archive
from cosegd.sources.parquet import holds_images
from cosegd.sources.places import Place, archive_place
from cosegd.sources.shard_index import Shard, all_images

_MOST_NESTING = 4


def images_below(place: Place, prefix: str = "") -> Iterator[Entry]:
    """Folder by folder. It keeps nothing, and passes over what cannot be read."""
    for inner, contents in _contents_below(place, prefix, {}, lenient=True):
        yield from (entry._replace(path=inner + entry.path) for entry in contents.images)


def everything_below(place: Place) -> Listing:
    listing = Listing()
    shards: dict[str, Shard] = {}
    for prefix, contents in _contents_below(place, "", listing.unreadable, shards=shards):
        contents.add_to(listing, prefix)
    for stem, shard in shards.items():
        inner = all_images([shard], place.cache)
        listing.entries += [entry._replace(path=f"{stem}/{entry.path}") for entry in inner.entries]
        listing.unreadable |= {f"{stem}/{path}": why for path, why in inner.unreadable.items()}
    return listing


def _contents_below(
    place: Place,
    start: str,
    unreadable: dict[str, str],
    *,
    lenient: bool = False,
    shards: dict[str, Shard] | None = None,
    nesting: int = 0,
) -> Iterator[tuple[str, Contents]]:
    for inner, folder, contents in folders_below(place.open(), lenient=lenient):
        prefix, archives = start + inner, []
        taken = set(contents.folders)  # an archive beside its unpacked folder counts once
        for name, locator in sorted(contents.files.items()):
            title = f"{folder.location}/{name}"
            if is_archive(name) and not is_compressed_tar(name) and nesting < _MOST_NESTING:
                if stem_of_archive(name) not in taken:
                    taken.add(stem_of_archive(name))
                    archives.append((name, archive_place(name, locator, title, place.cache)))
                    del contents.files[name]
            elif shards is not None and is_parquet(name) and holds_images(locator, title):
                shards[prefix + name.rpartition(".")[0]] = Shard(name, title, locator)
                del contents.files[name]
        yield prefix, contents
        for name, archive in archives:
            try:
                yield from _contents_below(
                    archive,
                    f"{prefix}{archive.name}/",
                    unreadable,
                    lenient=lenient,
                    shards=shards,
                    nesting=nesting + 1,
                )
            except IncompleteClass as error:
                unreadable[prefix + name] = str(error)
