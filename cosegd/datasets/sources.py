"""Which kind of source a location is."""

import os
from pathlib import Path

from cosegd.datasets.listing import Entry, Listing, Source
from cosegd.errors import UsageError


class _Folder:
    def __init__(self, location: str, flat: bool) -> None:
        self.location, self.other_files = location, 0
        self.notes: list[str] = []
        self.faults: list[str] = []
        top = Path(location)
        folders = {} if flat else {p.name: p for p in top.iterdir() if p.is_dir()}
        self._folders = folders or {top.name: top}

    def labels(self) -> list[str]:
        return sorted(self._folders)

    def listing(self, label: str) -> Listing:
        listing = Listing()
        for file in self._folders[label].rglob("*") if label in self._folders else ():
            if file.suffix.lower() in (".jpg", ".jpeg", ".png"):
                info = file.stat()
                stamp = f"{info.st_size}:{info.st_mtime_ns}:{info.st_ctime_ns}"
                path = file.relative_to(self._folders[label]).as_posix()
                listing.entries.append(Entry(path, str(file), stamp))
        return listing


def open_source(location: str, *, cache: Path | None = None, flat: bool = False) -> Source:
    if not os.path.isdir(location):
        raise UsageError(f"{location} does not exist")
    return _Folder(os.path.abspath(location), flat)
