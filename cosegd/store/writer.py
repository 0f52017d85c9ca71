"""The one writer of a store: its creation, its lock and its transactions."""

import json
import shutil
import sqlite3
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sqlalchemy import ColumnElement, Connection, Executable, Row, Table, func, select
from sqlalchemy.dialects.sqlite import insert

from cosegd.errors import CosegdError, UsageError
from cosegd.markers import INDEX_FILE
from cosegd.store import lock, migrations, reserve, schema
from cosegd.store.folder import LOCAL_FOLDER, BatchFolder
from cosegd.store.index import Index, engine_for, explained

ARCHIVE_CACHE = "archives"
_DRAFT = f"{INDEX_FILE}.new"
_IDENTITY_FILE = "identity"
# What a first run that was killed early may have left.
_OWN_FILES = {lock.LOCK_FILE, _DRAFT, f"{_DRAFT}-journal", ARCHIVE_CACHE}


def among(column: ColumnElement[Any], values: Iterable[str | int]) -> ColumnElement[bool]:
    """SQL's IN, without SQLite's limit on the number of parameters."""
    return column.in_(select(func.json_each(json.dumps(list(values))).table_valued("value")))


class Writer:
    def __init__(self, index: Index, connection: Connection) -> None:
        self.index = index
        self.batches = BatchFolder.of(index)
        self._connection = connection
        self._in_transaction = False

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. An inner transaction joins the outer one."""
        if self._in_transaction:
            yield
            return
        self._in_transaction = True
        try:
            with explained(self.index.folder):
                self._connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield
                self._connection.commit()
        finally:
            self._in_transaction = False
            self._connection.rollback()

    def rows(self, query: Executable) -> Sequence[Row[*tuple[Any, ...]]]:
        with explained(self.index.folder):
            return self._connection.execute(query).all()

    def values(self, query: Executable) -> list[Any]:
        return [row[0] for row in self.rows(query)]

    def pairs(self, query: Executable) -> dict[Any, Any]:
        return {row[0]: row[1] for row in self.rows(query)}

    def execute(self, statement: Executable, rows: list[dict[str, Any]] | None = None) -> None:
        """Run a statement once, or once for each of `rows`."""
        if rows != []:
            with self.transaction():
                self._connection.execute(statement, rows)

    def add(self, table: Table, **values: Any) -> int:
        """Insert a row, and return its id."""
        with self.transaction():
            return self._connection.execute(table.insert(), values).lastrowid

    def put(self, table: Table, rows: list[dict[str, Any]]) -> None:
        """Insert rows, in place of any with the same keys. Not for tables that own other rows."""
        self.execute(insert(table).prefix_with("OR REPLACE"), rows)

    def maintain(self, statement: str) -> None:
        """Run what SQLite allows in no transaction."""
        driver = self._connection.connection.driver_connection
        assert driver is not None
        try:
            driver.executescript(statement)  # unlike `execute`, it steps a statement to its end
        except sqlite3.Error as error:
            raise CosegdError(f"the store {self.index.folder}: {error}") from error

    def id_of(self, table: Table, **values: Any) -> int:
        """The row with these values, added if there is none."""
        found = self.values(select(table.c.id).filter_by(**values))
        return found[0] if found else self.add(table, **values)


def _create_index(folder: Path) -> None:
    """Built aside and renamed, so that a kill never leaves half an index."""
    for leftover in (_DRAFT, f"{_DRAFT}-journal"):
        (folder / leftover).unlink(missing_ok=True)
    with explained(folder), engine_for(folder / _DRAFT, create=True).connect() as connection:
        connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")  # it needs no free disk
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        connection.exec_driver_sql(f"PRAGMA application_id = {schema.APPLICATION_ID}")
        connection.exec_driver_sql(f"PRAGMA user_version = {schema.FORMAT_VERSION}")
        schema.metadata.create_all(connection)
        connection.commit()
    (folder / _DRAFT).replace(folder / INDEX_FILE)


def _claim_prefix(writer: Writer, url: str) -> None:
    """Give this store, and each copy of it, a prefix of its own at the URL.

    A file's inode and change time survive the renaming of its folder, but no kind of copying.
    """
    marker = writer.index.folder / _IDENTITY_FILE
    if not marker.exists():
        marker.touch()
    identity = [marker.stat().st_ino, marker.stat().st_ctime_ns]
    if (writer.index.meta("arrays") or {}).get("identity") != identity:
        place = {"url": url, "prefix": uuid.uuid4().hex, "identity": identity}
        BatchFolder(url, str(place["prefix"])).create()
        writer.put(schema.meta, [{"key": "arrays", "value": place}])
        writer.batches = BatchFolder.of(writer.index)


def _place_arrays(writer: Writer, wanted: str | None) -> None:
    url = (writer.index.meta("arrays") or {}).get("url")
    if wanted is not None:
        parts = urlsplit(wanted)
        if not parts.scheme or "://" not in wanted:
            wanted = str(Path(wanted).expanduser().absolute())
        elif "@" in parts.netloc or parts.query:
            raise UsageError("the arrays' URL may hold no credentials: set them in the environment")
        wanted = wanted.rstrip("/")
        if wanted != url and writer.rows(select(schema.batches.c.id).limit(1)):
            raise UsageError(f"this store keeps its arrays at {writer.batches.root}")
        if wanted != url:
            writer.execute(schema.meta.delete().filter_by(key="arrays"))
        url = wanted
    try:
        if url:
            _claim_prefix(writer, url)
        writer.batches.create()
    except (ImportError, ValueError) as error:
        raise UsageError(f"cannot keep arrays at {url}: {error}") from error


def _remove_if_unused(writer: Writer) -> None:
    """A first call that fails before its run begins leaves no store behind."""
    folder = writer.index.folder
    if not writer.rows(select(schema.runs.c.id).limit(1)):
        shutil.rmtree(folder / ARCHIVE_CACHE, ignore_errors=True)
        with suppress(OSError):
            for name in (INDEX_FILE, _IDENTITY_FILE, lock.LOCK_FILE, reserve.FILE):
                (folder / name).unlink(missing_ok=True)
            for empty in filter(Path.exists, (folder / LOCAL_FOLDER, folder)):
                empty.rmdir()


@contextmanager
def open_writer(
    store: str | PathLike[str],
    *,
    create: bool = False,
    arrays: str | None = None,
    make_room: Callable[[Index], object] | None = None,
) -> Iterator[Writer]:
    """Lock a store and migrate it. For a full disk, `make_room` runs before anything is written."""
    if "://" in str(store):
        raise UsageError("the store is a local folder; --arrays puts its arrays at a URL")
    folder = Path(store).expanduser().absolute()
    vacant = not folder.exists() or (
        folder.is_dir() and all(f.name in _OWN_FILES or f.name[0] == "." for f in folder.iterdir())
    )
    if not (create and vacant):
        Index(folder)  # refuses what is no store, before anything is written into it
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.callback(lock.acquire(folder).release)
        except OSError as error:
            raise CosegdError(f"cannot write to the store {folder}: {error.strerror}") from error
        if new := not (folder / INDEX_FILE).exists():
            _create_index(folder)
        if make_room:
            make_room(Index(folder))
            reserve.release(folder)
        connection = stack.enter_context(engine_for(folder / INDEX_FILE).connect())
        with explained(folder):
            migrations.migrate(connection)
        writer = Writer(Index(folder), connection)
        try:
            _place_arrays(writer, arrays)
            if not make_room:
                reserve.keep(writer.index)
            yield writer
            reserve.keep(writer.index)
        except CosegdError:
            if new:
                with suppress(CosegdError):  # the index itself may be what failed
                    _remove_if_unused(writer)
            raise


@contextmanager
def open_beside_a_job(store: str | PathLike[str]) -> Iterator[Writer]:
    """A writer for corrections. It takes no lock: SQLite puts its transactions between a job's."""
    index = Index(store)
    if index.may_be_older:
        with open_writer(store):
            index = Index(store)
    with explained(index.folder), engine_for(index.folder / INDEX_FILE).connect() as connection:
        yield Writer(index, connection)
