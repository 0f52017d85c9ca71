"""Connections to a store's SQLite file."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, Executable, NullPool, Row, create_engine, select
from sqlalchemy.exc import DBAPIError

from cosegd.errors import CosegdError, UsageError
from cosegd.markers import INDEX_FILE
from cosegd.store import migrations, schema

# A commit on a busy network file system can take this long.
_BUSY_SECONDS = 120


def engine_for(file: Path, *, create: bool = False) -> Engine:
    """Transactions are explicit. The journal is SQLite's default, since WAL fails on NFS."""

    def connect() -> sqlite3.Connection:
        # Readers ask for "rw" too, so that they can roll back a killed writer's journal.
        # SQLite opens the file read-only where it may not be written.
        address = f"{file.as_uri()}?mode={'rwc' if create else 'rw'}"
        connection = sqlite3.connect(address, _BUSY_SECONDS, isolation_level=None, uri=True)
        connection.execute("PRAGMA foreign_keys = ON")
        return connection

    return create_engine("sqlite://", creator=connect, poolclass=NullPool)


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turn SQLite's errors, such as a full disk, into one line."""
    try:
        yield
    except DBAPIError as error:
        raise CosegdError(f"the store {folder}: {error.orig}") from error


class Index:
    """Reads a store. It holds no connection between calls, so it survives pickling and forking."""

    def __init__(self, store: str | PathLike[str]) -> None:
        self.folder = Path(store).expanduser().absolute()
        if not (self.folder / INDEX_FILE).is_file():
            cause = f"it has no {INDEX_FILE}" if self.folder.exists() else "it does not exist"
            raise UsageError(f"{self.folder} is not a cosegd store: {cause}")
        self._engine = engine_for(self.folder / INDEX_FILE)
        self.may_be_older = False
        with self.reading() as connection:
            application = connection.exec_driver_sql("PRAGMA application_id").scalar_one()
            version = connection.exec_driver_sql("PRAGMA user_version").scalar_one()
        if application != schema.APPLICATION_ID:
            raise UsageError(f"{self.folder} is not a cosegd store: {INDEX_FILE} is not ours")
        if version > schema.FORMAT_VERSION:
            raise CosegdError(
                f"the store {self.folder} has format {version}, and this cosegd reads up to "
                f"{schema.FORMAT_VERSION}: upgrade cosegd"
            )
        self.may_be_older = version < schema.FORMAT_VERSION

    def __reduce__(self) -> tuple[type["Index"], tuple[Path]]:
        return Index, (self.folder,)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One consistent view. The writer waits for it, so fetch a page and leave."""
        with explained(self.folder), self._engine.connect() as connection:
            if self.may_be_older:
                connection.exec_driver_sql("PRAGMA temp_store = MEMORY")
            connection.exec_driver_sql("BEGIN")
            if self.may_be_older:
                migrations.present_as_current(connection)
            yield connection

    def rows(self, query: Executable) -> Sequence[Row[*tuple[Any, ...]]]:
        with self.reading() as connection:
            return connection.execute(query).all()

    def meta(self, key: str) -> Any:
        found = self.rows(select(schema.meta.c.value).where(schema.meta.c.key == key))
        return found[0].value if found else None
