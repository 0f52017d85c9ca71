"""What Dask carries to a worker and back. The scheduler imports this, so it stays light."""

import os
import pickle
import traceback
from dataclasses import dataclass
from pathlib import Path

from distributed import Worker, WorkerPlugin, get_worker

from cosegd.errors import CosegdError
from cosegd.version import __version__


@dataclass(frozen=True)
class Reply:
    worker: str
    value: object = None
    error: Exception | None = None


class TaskBug(CosegdError):
    """An exception that neither an image nor the world explains."""


def perform(version: str, task: bytes, isolated: bool) -> Reply:
    """Errors come back as values: Dask would log a failed task's arguments, and a traceback."""
    worker = get_worker().address
    try:
        if version != __version__:
            raise CosegdError(f"it has cosegd {__version__}, and the driver has {version}")
        return Reply(worker, pickle.loads(task)(isolated))
    except CosegdError as error:
        return Reply(worker, error=error)
    except (OSError, MemoryError, ImportError) as error:
        return Reply(worker, error=CosegdError(str(error) or type(error).__name__))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        cause = " ".join(line.strip() for line in traceback.format_exception_only(error))
        return Reply(worker, error=TaskBug(f"{cause} ({Path(place.filename).name}:{place.lineno})"))


class Delivery(WorkerPlugin):
    """Gives each worker, present or yet to join, a copy of one of the driver's files."""

    idempotent = True

    def __init__(self, file: Path) -> None:
        self.name = f"cosegd-{file.name}"
        self._file_name, self._content = file.name, file.read_bytes()

    def setup(self, worker: Worker) -> None:
        from cosegd.models.delivery import FOLDER_VARIABLE

        Path(worker.local_directory, self._file_name).write_bytes(self._content)
        os.environ[FOLDER_VARIABLE] = worker.local_directory
