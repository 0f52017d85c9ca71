"""A folder that holds one export, and the list of what was written there.

A file is written under a scratch name, entered in the list with its digest, and then renamed.
So whenever an export is killed, every file of ours is whole and listed.
"""

import hashlib
import io
import json
import os
import sqlite3
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, Self

from filelock import FileLock, Timeout

from cosegd.errors import CosegdError, UsageError
from cosegd.export.names import Fold, ignoring_case, is_safe
from cosegd.markers import AMONG_IMAGES, EXPORT_LIST
from cosegd.sources.outputs import first_image, shares_its_folder
from cosegd.text import counted, printable

_SCRATCH, _NEXT_LIST, _LOCK = (f".cosegd-export.{end}" for end in ("part", "list", "lock"))
RESERVED = (EXPORT_LIST, _SCRATCH, _NEXT_LIST, _LOCK)
_HEADER = {"cosegd_export": 1}


@dataclass(frozen=True)
class Exported:
    """What an export did. `str` gives it in words.

    Attributes
    ----------
    folder : pathlib.Path
        Where it is.
    images, files : int
        What was written. A photograph in two classes counts as two images.
    removed, left : int
        Files of an earlier export that this one does not replace: those that were deleted, and
        those that stayed because they had been edited.
    pending : int
        Images of the store that a job has still to do.
    results : str
        Which results it took, and where their settings differ.
    absent : int
        Images that were left out because their class is not in them.
    splits : dict
        The photographs in each split of a data set.
    notes : tuple of str
        What to know before training on it.
    """

    folder: Path
    images: int
    files: int
    removed: int
    left: int
    pending: int
    results: str
    absent: int = 0
    splits: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        text = f"wrote {counted(self.files, 'file')} for {counted(self.images, 'image')}"
        text += f" to {printable(self.folder)} ({self.results})"
        if self.splits:
            text += "; " + ", ".join(f"{name} has {n:,}" for name, n in self.splits.items())
        if self.absent:
            text += f"; left out {counted(self.absent, 'absent image')} (see --empty and --guess)"
        if self.removed:
            text += f"; removed {counted(self.removed, 'stale file')} of an earlier export"
        if self.left:
            text += f"; left {counted(self.left, 'file')} of an earlier export in place"
        if self.pending:
            text += f"; the job is not complete: {counted(self.pending, 'image')} pending"
        return "\n".join([text, *map(printable, self.notes)])


class ExportFolder:
    """Enter it, `plan` every file, `write` each, and `finish`.

    The earlier export goes once the first new file is ready, so the two are never mixed, and an
    export that can write nothing costs nothing. With `keep_earlier`, only what is replaced goes.
    """

    def __init__(self, out: Path, header: Mapping[str, Any], *, keep_earlier: bool = False) -> None:
        self.path = out.expanduser().resolve()
        self.files = self.removed = self.left = 0
        self._header = _HEADER | dict(header)
        self._keep_earlier = keep_earlier
        self._list: IO[bytes] | None = None
        self._last_folder = self.path
        self._obstacle = lru_cache(1024)(self._first_non_folder)

    def __enter__(self) -> Self:
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{self.path} is a file, not a folder")
        self.path.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            stack.enter_context(self._locked())
            # On disk, since an export may list millions of files.
            self._earlier = stack.enter_context(closing(sqlite3.connect("")))
            self._earlier.execute(
                "CREATE TABLE files (key PRIMARY KEY, line, planned DEFAULT 0) WITHOUT ROWID"
            )
            self.fold: Fold = ignoring_case if (self.path / _LOCK.upper()).exists() else str
            self._read_list()
            self._header[AMONG_IMAGES] = self._holds_other_images()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def made(self, name: str) -> bool:
        """Whether the file `name` is listed, and still as it was written."""
        found = self._earlier.execute("SELECT line FROM files WHERE key = ?", [self._key(name)])
        return any(self._unchanged(json.loads(line)) for (line,) in found)

    def plan(self, names: Iterable[str]) -> None:
        """Stop if anything that no export made is in the way of these files."""
        for name in names:
            blocker = self._obstacle(name.rpartition("/")[0])
            if blocker is None and os.path.lexists(self.path / name):
                blocker = name
            if blocker is None:
                continue
            if not self._goes(blocker, replaced=blocker == name):
                raise CosegdError(
                    f"{self.path / blocker} is in the way, and is not as an export wrote it: "
                    "move it, or choose another folder"
                )
            self._earlier.execute("UPDATE files SET planned = 1 WHERE key = ?", [self._key(name)])

    @contextmanager
    def writing(self, name: str, **facts: Any) -> Iterator[IO[bytes]]:
        """The file appears when the block ends without an error. `facts` go in the list."""
        with open(self.path / _SCRATCH, "x+b") as file:
            try:
                yield file
                file.seek(0)
                digest = _digest(file)
            except BaseException:
                with suppress(OSError):
                    file.close()
                (self.path / _SCRATCH).unlink()
                raise
        self._place({"file": name, "digest": digest, **facts})

    def write(self, name: str, data: bytes, *, like: str | None = None, **facts: Any) -> None:
        """`like` is a file with these bytes. A file system that can will share its blocks."""
        with self.writing(name, **facts) as file:
            if not (like and _cloned(like, file, data)):
                file.write(data)

    def link(self, name: str, target: str, **facts: Any) -> None:
        (self.path / _SCRATCH).symlink_to(target)
        self._place({"file": name, "link": os.readlink(self.path / _SCRATCH), **facts})

    def finish(self, images: int) -> None:
        self._record({"complete": True, "images": images})

    def _place(self, entry: Mapping[str, Any]) -> None:
        self._record(entry)
        target = self.path / entry["file"]
        if target.parent != self._last_folder:
            target.parent.mkdir(parents=True, exist_ok=True)
            self._last_folder = target.parent
        if os.path.lexists(target):
            raise CosegdError(f"{target} appeared during the export: it was not replaced")
        os.replace(self.path / _SCRATCH, target)
        self.files += 1

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            lock = FileLock(self.path / _LOCK, blocking=False, fallback_to_soft=False).acquire()
        except Timeout:
            raise CosegdError(f"another export is writing to {self.path}") from None
        with lock:
            try:
                self._sweep(_SCRATCH, _NEXT_LIST)
                yield
            finally:
                with suppress(OSError):  # Windows removes the lock's file on release instead
                    self._sweep(_SCRATCH, _NEXT_LIST, _LOCK)

    def _sweep(self, *names: str) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)

    def _key(self, name: str) -> bytes:
        return self.fold(name).encode("utf-8", "surrogatepass")

    def _read_list(self) -> None:
        listed = self.path / EXPORT_LIST
        if not os.path.lexists(listed):
            return
        with open(listed, "rb") as lines:
            if not _HEADER.items() <= _parse(lines.readline()).items():
                raise CosegdError(f"{listed} is not the list of an export: move it away")
            for line in lines:
                name = _parse(line).get("file")
                if isinstance(name, str) and all(map(is_safe, name.split("/"))):
                    entry = self._key(name), line.rstrip() + b"\n"
                    self._earlier.execute("REPLACE INTO files (key, line) VALUES (?, ?)", entry)

    def _holds_other_images(self) -> bool:
        if os.path.lexists(self.path / EXPORT_LIST):
            return shares_its_folder(str(self.path))
        return first_image(self.path) is not None

    def _first_non_folder(self, folder: str) -> str | None:
        """The file or link that stands where `folder`, or one above it, should be."""
        if not folder:
            return None
        if above := self._obstacle(folder.rpartition("/")[0]):
            return above
        try:
            return None if stat.S_ISDIR(os.lstat(self.path / folder).st_mode) else folder
        except FileNotFoundError:
            return None

    def _goes(self, name: str, *, replaced: bool) -> bool:
        """Whether clearing the earlier export takes away what is at `name`."""
        path = self.path / name
        if path.is_dir() and not path.is_symlink():
            inside = os.listdir(path)
            return bool(inside) and all(self._goes(f"{name}/{n}", replaced=False) for n in inside)
        return (replaced or not self._keep_earlier) and self.made(name)

    def _unchanged(self, entry: Mapping[str, Any]) -> bool:
        path = self.path / entry["file"]
        if self._obstacle(entry["file"].rpartition("/")[0]) or not os.path.lexists(path):
            return False
        info = path.lstat()
        if stat.S_ISLNK(info.st_mode):
            return os.readlink(path) == entry.get("link")
        if not stat.S_ISREG(info.st_mode):
            return False
        with open(path, "rb") as file:  # a power cut can leave a file of ours empty
            return not info.st_size or _digest(file) == entry.get("digest")

    def _record(self, entry: Mapping[str, Any]) -> None:
        if self._list is None:
            self._clear_earlier()
            self._list = self._stack.enter_context(open(self.path / EXPORT_LIST, "ab"))  # noqa: SIM115
        self._list.write(_line(entry))
        self._list.flush()

    def _clear_earlier(self) -> None:
        if (self.path / EXPORT_LIST).is_file() and not (self.path / EXPORT_LIST).is_symlink():
            with open(self.path / EXPORT_LIST, "ab") as earlier:  # in case this is cut short
                earlier.write(_line({"superseded": True}))
        with open(self.path / _NEXT_LIST, "xb") as next_list:
            next_list.write(_line(self._header))
            emptied: set[Path] = set()
            for line, planned in self._earlier.execute("SELECT line, planned FROM files"):
                entry = json.loads(line)
                path = self.path / entry["file"]
                if (planned or not self._keep_earlier) and self._unchanged(entry):
                    path.unlink()
                    self.removed += not planned
                    emptied.add(path.parent)
                elif os.path.lexists(path):
                    self.left += 1
                    next_list.write(line if self._keep_earlier else b"")
            next_list.flush()
            os.fsync(next_list.fileno())
        for folder in emptied:
            with suppress(OSError):  # it holds something else
                while folder != self.path:
                    folder.rmdir()
                    folder = folder.parent
        os.replace(self.path / _NEXT_LIST, self.path / EXPORT_LIST)


def _cloned(source: str, file: IO[bytes], data: bytes) -> bool:
    """Linux makes this a reflink on Btrfs, XFS and ZFS. The source may have changed meanwhile."""
    if hasattr(os, "copy_file_range"):
        with suppress(OSError), open(source, "rb") as original:
            os.copy_file_range(original.fileno(), file.fileno(), len(data), 0, 0)
        if file.read() == data:
            return True
        file.seek(0)
        file.truncate()
    return False


def _digest(file: io.BufferedIOBase) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _line(entry: Mapping[str, Any]) -> bytes:
    return json.dumps(entry).encode() + b"\n"


def _parse(line: bytes) -> dict[str, Any]:
    """A line that a killed export cut short names no file that exists."""
    try:
        entry = json.loads(line)
    except ValueError:
        return {}
    return entry if isinstance(entry, dict) else {}
