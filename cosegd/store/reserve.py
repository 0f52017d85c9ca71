"""Disk space that a store holds back, since even deleting rows needs room for SQLite's journal."""

import os
from contextlib import suppress
from pathlib import Path

from sqlalchemy import func, select

from cosegd.store.index import Index
from cosegd.store.schema import snapshots

FILE = "reserve"
_LEAST_BYTES = 1 << 20
_BYTES_AN_IMAGE = 600  # of the largest class, which goes in one transaction


def keep(index: Index) -> None:
    """Top the reserve up, if there is room."""
    largest = index.rows(select(func.max(snapshots.c.images)))[0][0] or 0
    with suppress(OSError), open(index.folder / FILE, "ab", buffering=0) as file:
        # Random, or a file system that compresses would hold nothing back.
        file.write(os.urandom(max(0, _LEAST_BYTES + _BYTES_AN_IMAGE * largest - file.tell())))


def release(folder: Path) -> None:
    (folder / FILE).unlink(missing_ok=True)
