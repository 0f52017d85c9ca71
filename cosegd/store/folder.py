"""The folder, local or at an fsspec URL, that holds batch files."""

import os
import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from fsspec import AbstractFileSystem, url_to_fs
from fsspec.implementations.local import LocalFileSystem

from cosegd.errors import DamagedBatch
from cosegd.store.keys import content_hash

if TYPE_CHECKING:  # workers do without SQLAlchemy
    from cosegd.store.index import Index

LOCAL_FOLDER = "arrays"
_BATCH_FILE = re.compile(r"[0-9a-f]{32}\.zip")


@dataclass(frozen=True)
class BatchFolder:
    """A batch's name is its path below `root`: the prefix, if any, then its content hash."""

    root: str
    prefix: str = ""  # at a URL, the part that this store alone writes to and deletes from

    @classmethod
    def of(cls, index: "Index") -> "BatchFolder":
        if remote := index.meta("arrays"):
            return cls(remote["url"], remote["prefix"])
        return cls(str(index.folder / LOCAL_FOLDER))

    def __reduce__(self) -> tuple[type["BatchFolder"], tuple[str, str]]:
        # A file system may hold credentials. Each process finds its own.
        return BatchFolder, (self.root, self.prefix)

    @cached_property
    def _system(self) -> tuple[AbstractFileSystem, str]:
        if "://" not in self.root:
            return LocalFileSystem(), self.root
        return url_to_fs(self.root, use_listings_cache=False)

    def _at(self, name: str) -> tuple[AbstractFileSystem, str]:
        system, root = self._system
        return system, posixpath.join(root, name)

    def create(self) -> None:
        """Only the driver does this. A worker that finds no folder has lost a mount."""
        system, path = self._at(self.prefix)
        if not system.isdir(path):
            system.makedirs(path, exist_ok=True)

    def write(self, data: bytes) -> str:
        """Return the new batch's name once it would survive a power cut."""
        name = posixpath.join(self.prefix, f"{content_hash(data)}.zip")
        system, path = self._at(name)
        if not isinstance(system, LocalFileSystem):
            system.pipe_file(path, data)
            return name
        with open(path, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if os.name == "posix":
            parent = os.open(os.path.dirname(path), os.O_RDONLY)
            try:
                os.fsync(parent)
            finally:
                os.close(parent)
        return name

    def read(self, name: str, start: int | None = None, end: int | None = None) -> bytes:
        system, path = self._at(name)
        try:
            return system.cat_file(path, start=start, end=end)
        except FileNotFoundError:
            raise DamagedBatch(name, "it is missing") from None

    def check(self, name: str) -> None:
        if f"{content_hash(self.read(name))}.zip" != posixpath.basename(name):
            raise DamagedBatch(name, "it fails its checksum")

    def sizes(self, prefix: str) -> dict[str, int]:
        """The batch files under a prefix. Nothing else there is ours."""
        system, path = self._at(prefix)
        try:
            files = system.ls(path, detail=True)
        except FileNotFoundError:
            return {}
        found = ((posixpath.basename(file["name"]), file["size"]) for file in files)
        return {posixpath.join(prefix, n): size for n, size in found if _BATCH_FILE.fullmatch(n)}

    def owns(self, name: str) -> bool:
        return posixpath.dirname(name) == self.prefix

    def delete(self, name: str) -> None:
        """Batches inherited from the index that this one was copied from are left alone."""
        if self.owns(name):
            system, path = self._at(name)
            with suppress(FileNotFoundError):
                system.rm_file(path)
