"""Keeps exports and photographs apart, so that neither is ever taken for the other."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from sqlalchemy import select

from cosegd.errors import UsageError
from cosegd.export.folder import ExportFolder
from cosegd.markers import EXPORT_LIST, INDEX_FILE
from cosegd.sources.outputs import first_image
from cosegd.store import schema
from cosegd.store.index import Index


def source_folders(index: Index) -> set[Path]:
    return real_folders(location for (location,) in index.rows(select(schema.sources.c.location)))


def real_folders(locations: Iterable[str]) -> set[Path]:
    """Where local sources really are, and the class folders that they link to."""
    found = set()
    for location in locations:
        if os.path.isdir(location):
            found.add(Path(location).resolve())
            with os.scandir(location) as entries:
                found |= {Path(e.path).resolve() for e in entries if e.is_symlink() and e.is_dir()}
    return found


def check_outside(out: Path, sources: set[Path]) -> None:
    """An export may lie in a source, but not among its photographs."""
    if (out / INDEX_FILE).exists():
        raise UsageError(f"{out} is a store: export to another folder")
    if out in sources:
        raise UsageError(f"{out} is a source: export to another folder")
    if sources.isdisjoint(out.parents) or (out / EXPORT_LIST).exists():
        return
    if image := first_image(out):
        raise UsageError(
            f"{out} is in a source and holds images, such as {image}: export to another folder"
        )


def not_into(folder: ExportFolder, sources: set[Path], names: Iterable[str]) -> Iterator[str]:
    """Pass `names` on, but stop at one that lies in a source below the export's folder."""
    below = tuple(
        folder.fold(source.relative_to(folder.path).as_posix()) + "/"
        for source in sources
        if folder.path in source.parents
    )
    for name in names:
        if below and folder.fold(name).startswith(below):
            raise UsageError(f"{folder.path / name} would be in a source: export to another folder")
        yield name
