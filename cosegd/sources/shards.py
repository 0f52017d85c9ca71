"""Data sets whose classes are scattered over many files: WebDataset's tars and Parquet files."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from cosegd.errors import IncompleteClass, UsageError
from cosegd.sources import columns, locations, parquet, webdataset
from cosegd.sources.archives import archive_window
from cosegd.sources.class_lists import names_for_numbers
from cosegd.sources.folder_names import is_generic, is_numbered_part, is_shard_name, split_in
from cosegd.sources.layout import Layout, first_few
from cosegd.sources.names import (
    extensions_of,
    is_compressed_tar,
    is_parquet,
    is_wnid,
)
from cosegd.sources.options import SourceOptions
from cosegd.sources.places import Place
from cosegd.sources.shard_index import Shard, ShardIndex
from cosegd.text import counted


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
    found = ShardIndex(shards, near.cache, options, layout.notes, labelled=True)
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
