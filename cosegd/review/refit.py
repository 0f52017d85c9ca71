"""Applying corrections: one class's job, with its own sources and settings, in a child process."""

import json
import signal
import subprocess
import sys
import tempfile
from functools import partial
from typing import Any

from sqlalchemy import func, select

from cosegd.errors import CosegdError
from cosegd.review.classes import shown_view
from cosegd.store import files
from cosegd.store.index import Index
from cosegd.store.lock import is_locked
from cosegd.store.schema import run_classes, runs
from cosegd.store.writer import open_beside_a_job
from cosegd.text import printable

_SECONDS_TO_STOP = 20


class Refit:
    def __init__(self, index: Index, class_id: int, workers: int | None) -> None:
        if is_locked(index.folder):
            raise CosegdError(
                "a job is writing to this store. The corrections are saved: apply them once it ends"
            )
        self._index, self.class_id, self._stopped = index, class_id, False
        self._last_run = index.rows(select(func.max(runs.c.id)))[0][0] or 0
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        arguments = [str(index.folder), str(class_id), str(workers or 0)]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=self._output,
        )

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def state(self) -> dict[str, Any]:
        """While it runs, how far it is. Then its `notes`, or its `error`."""
        about = {"class": self.class_id, "running": self.running}
        if about["running"]:
            query = select(*run_classes.c["stage", "images", "described", "solved"]).where(
                run_classes.c.class_id == self.class_id, run_classes.c.run_id > self._last_run
            )
            return about | next((row._asdict() for row in self._index.rows(query)), {})
        if self._process.returncode and self._stopped:
            return about | {"error": "Stopped. The class keeps the masks that it had"}
        self._output.seek(0)
        try:
            return about | json.loads(self._output.read().splitlines()[-1])
        except (IndexError, ValueError):
            return about | {"error": "the job ended early: the terminal may say why"}

    def stop(self) -> None:
        if self.running:
            self._stopped = True
            self._process.send_signal(signal.SIGTERM if sys.platform == "win32" else signal.SIGINT)
            try:
                self._process.wait(_SECONDS_TO_STOP)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()


def refit(index: Index, class_id: int, workers: int | None = None) -> list[str]:
    """Returns the job's notes."""
    from cosegd.engine.job import run_job
    from cosegd.engine.request import Request
    from cosegd.engine.summary import raise_if_failed
    from cosegd.methods import registry
    from cosegd.methods.options import Options

    (snapshot,) = shown_view(index, class_id).snapshots
    ((call,),) = index.rows(select(runs.c.call).filter_by(id=snapshot.run))
    location, reading = _reachable_source(index, class_id, snapshot.label)
    # The engine adds the class's other sources, each read as it was before.
    request = Request(
        [location],
        index.folder,
        classes=[snapshot.label],
        limit=call.get("limit") if snapshot.limited else None,
        reading=reading,
        workers=workers,
        progress=False,
    )
    settings = snapshot.settings
    summary = run_job(
        request, partial(registry.build, settings.recipe, Options(**settings.options))
    )
    raise_if_failed(summary, strict=False)
    return summary["notes"]


def _reachable_source(index: Index, class_id: int, label: str) -> tuple[str, Any]:
    from cosegd.sources.opening import open_source
    from cosegd.sources.options import SourceOptions
    from cosegd.store.writer import ARCHIVE_CACHE

    with open_beside_a_job(index.folder) as writer:
        sources = files.sources_of(writer, class_id, flat=False)
    why = "it was found in unlabelled images, so it has no source of its own"
    for location, (_, options) in sources.items():
        reading = SourceOptions(**options)
        try:
            source = open_source(location, cache=index.folder / ARCHIVE_CACHE, options=reading)
            if label in source.labels():
                return location, reading
            why = f"{location} no longer has it"
        except (CosegdError, OSError) as error:
            why = str(error)
    raise CosegdError(f"{label} cannot be fitted again: {why}")


def _main(store: str, class_id: str, workers: str) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's & makes it ignored
    try:
        notes = refit(Index(store), int(class_id), int(workers) or None)
    except (CosegdError, OSError) as error:
        print(json.dumps({"error": printable(error)}))
    except KeyboardInterrupt:
        sys.exit(1)
    else:
        print(json.dumps({"notes": [printable(note) for note in notes]}))


if __name__ == "__main__":
    _main(*sys.argv[1:])
