"""Kill a job at random moments, resume it each time, and compare it with an undisturbed one.

    python -m benchmarks.kills [--kills 100] [--images FOLDER]

Each SIGKILL hits a worker, the driver, the scheduler or the whole process group. With no folder,
the job has stand-ins for the mathematics, which puts more of the kills in the store's work.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

import cosegd
from benchmarks.measure import COSEGD
from benchmarks.stand_in import write_noise


def _contents(store: Path) -> dict[tuple[str, str], tuple[bytes, int]]:
    return {(r.label, r.path): (r.mask.tobytes(), r.group) for r in cosegd.open(store).images()}


def _running(processes: list[psutil.Process]) -> list[psutil.Process]:
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


def _strike(driver: psutil.Popen, victim: str, rng: random.Random) -> bool:
    with suppress(psutil.NoSuchProcess, ProcessLookupError, IndexError):
        if victim == "everything":
            os.killpg(driver.pid, signal.SIGKILL)
        elif victim == "driver":
            driver.kill()
        elif victim == "scheduler":
            driver.children()[0].kill()
        else:
            below = driver.children()[0].children()
            rng.choice([p for p in below if "--multiprocessing-fork" in p.cmdline()]).kill()
        return True
    return False


def _await_work(driver: psutil.Popen, store: Path) -> None:
    """Until a new batch is written, or on a slow machine every kill would hit the start-up."""
    before = set(store.glob("arrays/*"))
    while driver.poll() is None and set(store.glob("arrays/*")) <= before:
        time.sleep(0.05)


def _disturb(command: list[object], store: Path, kills: int, longest_pause: float) -> Counter[str]:
    rng, struck = random.Random(0), Counter[str]()
    while struck.total() < kills:
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        driver = psutil.Popen([*command, store], process_group=0, **pipes)
        victim, below = "worker", []
        while victim == "worker" and struck.total() < kills:
            if rng.random() < 0.7:  # the rest hit whatever is starting
                _await_work(driver, store)
            time.sleep(rng.uniform(0, longest_pause))
            if driver.poll() is not None:
                sys.exit(
                    f"the job ended after {struck.total()} kills: {driver.stderr.read()[-300:]}"
                )
            victim = rng.choice(["worker", "worker", "driver", "scheduler", "everything"])
            below += driver.children(recursive=True)
            if _strike(driver, victim, rng):
                struck[victim] += 1
            else:
                victim = "worker"
        if victim == "worker":
            driver.kill()
        driver.wait(60)
        deadline = time.monotonic() + 20
        while _running(below):
            assert time.monotonic() < deadline, f"outlived the driver: {_running(below)}"
            time.sleep(0.1)
    return struck


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--images", type=Path)
    parser.add_argument("--pause", type=float, default=0.5, help="the longest wait before a kill")
    parser.add_argument("--workers", default="2")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        images, calm, rough = (Path(scratch, name) for name in ("images", "calm", "rough"))
        program = COSEGD if arguments.images else [sys.executable, "-m", "benchmarks.stand_in"]
        if not arguments.images:
            write_noise(images, classes=2 * arguments.kills, images=100)
        run = [*program, "run", arguments.images or images, "--workers", arguments.workers]
        run.append("--store")
        struck = _disturb(run, rough, arguments.kills, arguments.pause)
        survived = cosegd.open(rough).status()["done"]
        for command in ([*run, rough], [*COSEGD, "verify", rough], [*run, calm]):
            subprocess.run(command, check=True)
        expected = _contents(calm)
        assert _contents(rough) == expected, "the results differ"
        print(f"{len(expected)} masks are the same; {survived} were done between {dict(struck)}")


if __name__ == "__main__":
    main()
