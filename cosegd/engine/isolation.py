"""Surviving an image that kills or hangs the process which touches it."""

import faulthandler
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, TypeVar, cast

import cloudpickle

from cosegd.engine.messages import dumps
from cosegd.errors import CosegdError

T = TypeVar("T")

_STRIKES = 2
_START_ATTEMPTS = 5
_SLACK_SECONDS = 0.25
_deadlines: dict[int, float] = {}
_deadlines_lock = threading.Lock()


def _set_deadline(when: float | None) -> None:
    # A process has one faulthandler timer, so it follows the earliest deadline of its threads.
    with _deadlines_lock:
        _deadlines.pop(threading.get_ident(), None)
        if when is not None:
            _deadlines[threading.get_ident()] = when
        if _deadlines:
            left = max(min(_deadlines.values()) - time.monotonic(), 0.001)
            faulthandler.dump_traceback_later(left, exit=True, file=2)
        else:
            faulthandler.cancel_dump_traceback_later()


@contextmanager
def watchdog() -> Iterator[Callable[[Callable[[], Any], float], Any]]:
    """Make calls, and end this process if one overruns. It needs no GIL to catch a hang."""
    deadline = 0.0

    def call(function: Callable[[], Any], seconds: float) -> Any:
        nonlocal deadline
        due = time.monotonic() + seconds
        if not due <= deadline <= due + _SLACK_SECONDS:  # setting the timer starts a thread
            _set_deadline(deadline := due + _SLACK_SECONDS)
        return function()

    try:
        yield call
    finally:
        _set_deadline(None)


def start_python(module: str, *arguments: str, **variables: str) -> "subprocess.Popen[bytes]":
    """Run a module with our import path and piped stdin and stdout.

    Unlike multiprocessing, this never imports the user's script, which so needs no main guard.
    """
    path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=None if sys.__stderr__ else subprocess.DEVNULL,  # ours was closed
        env={**os.environ, "PYTHONPATH": path, **variables},
    )


def private_stdout() -> IO[bytes]:
    """Take stdout for messages to the parent. Whatever else prints goes to stderr."""
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return channel


class Crashed(Exception):
    """A call killed or hung its process, twice."""


class Sandbox:
    """A child process for suspect calls.

    If the worker is preempted, nothing is reported. If the child alone dies, the call did it.
    """

    def __init__(self, warm_up: Callable[[], object], seconds: float) -> None:
        self._warm_up, self._warm_up_seconds = warm_up, seconds
        self._child: subprocess.Popen[bytes] | None = None

    def _exchange(self, function: Callable[[], T], seconds: float) -> T:
        assert self._child and self._child.stdin and self._child.stdout
        request = cloudpickle.dumps((function, seconds))
        try:
            self._child.stdin.write(request)
            self._child.stdin.flush()
            succeeded, value = pickle.load(self._child.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            self.close()
            raise Crashed from None
        if not succeeded:
            raise value
        return cast(T, value)

    def _start(self) -> None:
        """The warm-up is known to be harmless. If that crashes, no image is to blame."""
        for _ in range(_START_ATTEMPTS):
            self._child = start_python(__name__)
            with suppress(Crashed):
                self._exchange(self._warm_up, self._warm_up_seconds)
                return
        raise CosegdError("the recipe crashes on this machine, whatever the image")

    def call(self, function: Callable[[], T], seconds: float) -> T:
        for _ in range(_STRIKES):
            if self._child is None:
                self._start()
            started = time.monotonic()
            with suppress(Crashed):
                return self._exchange(function, seconds)
        hung = time.monotonic() - started >= seconds
        raise Crashed(f"hung its worker for {seconds:g} s" if hung else "killed its worker")

    def close(self) -> None:
        if self._child:
            self._child.kill()
            self._child.communicate()
            self._child = None


def _serve() -> None:
    channel = private_stdout()
    with suppress(EOFError, BrokenPipeError):
        while True:
            function, seconds = pickle.load(sys.stdin.buffer)
            try:
                with watchdog() as call:
                    reply = dumps((True, call(function, seconds)))
            except Exception as error:
                reply = dumps((False, error))
            channel.write(reply)
            channel.flush()


if __name__ == "__main__":
    _serve()
