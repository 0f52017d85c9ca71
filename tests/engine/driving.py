"""Run the command as a process of its own, and read what it left."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from distributed import Client

import cosegd

REPOSITORY = Path(__file__).parents[2]


def contents(store, **view):
    """Everything that a reader sees, in a form that can be compared."""
    return {
        (result.label, result.path): (result.mask.tobytes(), result.group, result.confidence)
        for result in cosegd.open(store, **view).images()
    }


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Driver:
    """`cosegd ARGS` with the scripted recipe, in a process group of its own."""

    def __init__(self, script, *arguments, prelude="", **options):
        program = (
            f"{prelude}\nimport runpy\nrunpy.run_module('tests.scripted', run_name='__main__')"
        )
        self._log = script.folder / f"stderr-{time.monotonic_ns()}"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", program, script.folder, *map(str, arguments)],
                cwd=REPOSITORY,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
                **options,
            )

    @property
    def stderr(self):
        return self._log.read_text()

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def workers(self):
        found = []
        for process in self.descendants():
            with suppress(psutil.NoSuchProcess):
                if "--multiprocessing-fork" in process.cmdline():
                    found.append(process)
        return found

    def finish(self):
        self.stdout = self.process.communicate(timeout=180)[0]
        return self.process.returncode


def threaded_client(**options):
    """A cluster whose one worker is a thread of this process."""
    loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return Client(processes=False, n_workers=1, set_as_default=False, **loopback, **options)
