"""The writer's lock. It is the operating system's, so it dies with its process."""

from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from cosegd.errors import CosegdError

LOCK_FILE = "writer.lock"


class StoreBusy(CosegdError):
    """Another process is writing to the store."""


def acquire(folder: Path, *, patience: float = 0.5) -> BaseFileLock:
    """The short wait outlasts a reader that is only asking `is_locked`."""
    lock = FileLock(folder / LOCK_FILE, fallback_to_soft=False, preserve_lock_file=True)
    try:
        lock.acquire(timeout=patience)
    except Timeout:
        raise StoreBusy(f"another job is already writing to the store {folder}") from None
    return lock


def is_locked(folder: Path) -> bool:
    """Whether a job is running. False too for a reader who may not open the lock."""
    if not (folder / LOCK_FILE).exists():
        return False
    try:
        acquire(folder, patience=0).release()
    except StoreBusy:
        return True
    except OSError:
        return False
    return False
