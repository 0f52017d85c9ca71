"""Parquet files: as tables, and as Hugging Face writes them, with the images inside."""

import json
import os
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any, cast

from cosegd.errors import SourceError, UsageError
from cosegd.sources import locations
from cosegd.sources.archives import extent
from cosegd.sources.folder_names import mentions_masks, words_of
from cosegd.sources.members import Window
from cosegd.sources.parquet_pages import NotInPlace, Value, values_in
from cosegd.sources.tables import Rows, Table, plain

_BUFFER = 1 << 20
_IMAGES_AT_ONCE = 16
_IMAGE_WORDS = {"image", "img", "jpg", "jpeg", "png", "webp", "photo", "bytes", "content", "data"}


@contextmanager
def _opened(locator: str, title: str) -> Iterator[tuple[Any, IO[bytes]]]:
    import pyarrow.parquet

    location, start, size = extent(locator, title)
    with locations.open_file(location) as stream:
        file = cast(IO[bytes], Window(stream, start, size))
        try:
            footer = _footer(location, start, size, locations.status(location).stamp)
            options = {"metadata": footer, "buffer_size": _BUFFER, "pre_buffer": False}
            yield pyarrow.parquet.ParquetFile(file, **options), file
        except (UsageError, MemoryError):
            raise
        except (
            pyarrow.ArrowException,
            OSError,
            ValueError,
            LookupError,
            TypeError,
            RecursionError,
        ) as error:
            if getattr(error, "errno", None):  # the disk's, and not pyarrow's
                raise
            file.seek(0)
            if file.read(23) == b"version https://git-lfs":
                raise SourceError(f"{title} is a Git LFS pointer; run: git lfs pull") from None
            cause = " ".join(str(error).split())
            raise SourceError(f"{title} is cut off, damaged or not Parquet: {cause}") from None


@lru_cache(maxsize=32)
def _footer(location: str, start: int, size: int, stamp: str) -> Any:
    import pyarrow.parquet

    with locations.open_file(location) as stream:
        return pyarrow.parquet.read_metadata(Window(stream, start, size))


def _binary_columns(parquet: Any) -> dict[str, int]:
    """The number of each column of bytes, by its field's name."""
    leaves = map(parquet.schema.column, range(len(parquet.schema)))
    return {
        leaf.path.removesuffix(".bytes"): number
        for number, leaf in enumerate(leaves)
        if leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE"
        if not leaf.max_repetition_level
    }


def _is_empty(parquet: Any, column: int) -> bool:
    """Hugging Face leaves `bytes` null where `path` leads to a file."""
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    counts = (group.column(column).statistics for group in groups)
    return parquet.metadata.num_rows > 0 and all(each and not each.num_values for each in counts)


def _image_columns(parquet: Any, wanted: str | None) -> list[str]:
    """Bytes may also be a hash or a mask, so the name must suggest an image."""
    binary = _binary_columns(parquet)
    names = [name for name, number in binary.items() if not _is_empty(parquet, number)]
    if wanted:
        return [name for name in names if plain(name) == plain(wanted)]
    images = [
        name
        for name in names
        if parquet.schema.column(binary[name]).path != name or _IMAGE_WORDS & set(words_of(name))
    ]
    return [name for name in images if not mentions_masks(name)] or images


def holds_images(locator: str, title: str, wanted: str | None = None) -> bool:
    with _opened(locator, title) as (parquet, _):
        return bool(_image_columns(parquet, wanted))


def image_column(locator: str, title: str, wanted: str | None) -> str:
    with _opened(locator, title) as (parquet, _):
        names, header = _image_columns(parquet, wanted), parquet.schema_arrow.names
    if len(names := [name for name in names if name == "image"] or names) == 1:
        return names[0]
    raise UsageError(
        f"{title} has the columns {', '.join(header)}; "
        "which holds the images? Name it with --path-column"
    )


def parquet_table(locator: str, title: str) -> Table:
    """A column of images stands for their paths. Numbered classes get their names."""
    with _opened(locator, title) as (parquet, _):
        header, binary = parquet.schema_arrow.names, _binary_columns(parquet)
        leaves = {parquet.schema.column(n).path for n in range(len(parquet.schema))}
        names = _class_names(parquet.schema_arrow.metadata or {})
        count = parquet.metadata.num_rows

    def cells(parquet: Any, name: str, group: int) -> list[Any]:
        leaf = f"{name}.path" if name in binary else name
        if name in binary and leaf not in leaves:
            return [None] * parquet.metadata.row_group(group).num_rows
        values = parquet.read_row_group(group, [leaf], use_threads=False).column(0).to_pylist()
        if name in binary:
            return [value and value["path"] for value in values]
        return list(map(partial(_named, names[name]), values)) if name in names else values

    def read(places: Sequence[int]) -> Rows:
        number = 0
        with _opened(locator, title) as (parquet, _):
            for group in range(parquet.num_row_groups if count else 0):
                for row in zip(*(cells(parquet, header[p], group) for p in places), strict=True):
                    yield (number := number + 1), row

    declared = tuple(header.index(name) for name in names if name in header)
    return Table(title, header, read, unit="row", class_columns=declared)


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """For each of Hugging Face's ClassLabel columns."""
    found = {}
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        for column, feature in json.loads(metadata[b"huggingface"])["info"]["features"].items():
            feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
                found[column] = distinct(feature["names"])
    return found


def distinct(names: Sequence[str]) -> list[str]:
    """Namesakes, such as ImageNet's two cranes, get their numbers."""
    uses = Counter(names)
    return [f"{name} ({n})" if uses[name] > 1 else str(name) for n, name in enumerate(names)]


def _named(names: list[str], value: Any) -> Any:
    if isinstance(value, list):
        return [_named(names, each) for each in value]
    return (names[value],) if isinstance(value, int) and 0 <= value < len(names) else value


def locate_images(locator: str, title: str, column: str, spool: Path) -> list[Value | None]:
    """Where each row's image is. Those that cannot be read in place are written to `spool`."""
    with _opened(locator, title) as (parquet, file):
        number = _binary_columns(parquet)[column]
        leaf = parquet.schema.column(number)
        with suppress(NotInPlace):
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            chunks = (group.column(number) for group in groups if group.num_rows)
            return [v for c in chunks for v in values_in(file, c, leaf.max_definition_level)]
        return _unpack(parquet, leaf.path, spool)


def _unpack(parquet: Any, leaf: str, spool: Path) -> list[Value | None]:
    values: list[Value | None] = []
    spool.parent.mkdir(parents=True, exist_ok=True)
    draft = spool.with_name(f".{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            for batch in parquet.iter_batches(_IMAGES_AT_ONCE, columns=[leaf], use_threads=False):
                for cell in batch.column(0).to_pylist():
                    data = cell["bytes"] if isinstance(cell, dict) else cell
                    there = data is not None
                    values.append(
                        Value("spool", (file.tell(), len(data)), data[:12]) if there else None
                    )
                    file.write(data or b"")
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, spool)
    finally:
        draft.unlink(missing_ok=True)
    return values
