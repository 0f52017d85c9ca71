"""What Dask carries to a worker and back. The scheduler imports this, so it stays light."""

import os
import pickle
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import Worker, WorkerPlugin, get_worker

from cosegd.engine.messages import dumps
from cosegd.errors import CosegdError
from cosegd.version import __version__


class TaskBug(CosegdError):
    """An exception that neither an image nor the world explains."""


@dataclass(frozen=True)
class Reply:
    """Plain bytes, which Dask cannot fail to pickle, or to load."""

    worker: str
    message: bytes

    def opened(self, stage: str) -> Any:
        """The task's value. Raises its error."""
        try:
            value, error = pickle.loads(self.message)
        except Exception as failure:
            value, error = None, TaskBug(f"its reply cannot be read: {failure!r}")
        if error:
            error.add_note(f"{stage} on worker {self.worker}")
            raise error
        return value


def _as_ours(error: BaseException) -> CosegdError:
    if isinstance(error, CosegdError):
        return error
    if isinstance(error, OSError | MemoryError | ImportError):
        return CosegdError(str(error) or type(error).__name__)
    place = traceback.extract_tb(error.__traceback__)[-1]
    cause = " ".join(line.strip() for line in traceback.format_exception_only(error))
    return TaskBug(f"{cause} ({Path(place.filename).name}:{place.lineno})")


def perform(version: str, task: bytes, isolated: bool) -> Reply:
    """Errors come back as values: Dask would log a failed task's arguments, and a traceback."""
    try:
        if version != __version__:
            raise CosegdError(f"it has cosegd {__version__}, and the driver has {version}")
        message = dumps((pickle.loads(task)(isolated), None))
    except BaseException as error:
        message = dumps((None, _as_ours(error)))
    return Reply(get_worker().address, message)


class Delivery(WorkerPlugin):
    """Gives each worker, present or yet to join, a copy of one of the driver's files."""

    idempotent = True

    def __init__(self, file: Path) -> None:
        self.name = f"cosegd-{file.name}"
        self._file_name, self._content = file.name, file.read_bytes()

    def setup(self, worker: Worker) -> None:
        from cosegd.models.delivery import FOLDER_VARIABLE

        Path(worker.local_directory, self._file_name).write_bytes(self._content)
        del self._content  # this is the worker's own copy of the plugin
        os.environ[FOLDER_VARIABLE] = worker.local_directory
