"""The CPU and memory of a whole command, every process included. Linux only.

CPU is given in yardsticks too: the CPU time of 45 GFLOP of float32 matrix products on one core,
which is the arithmetic of one ViT-S pass over 784 tokens. Such costs carry between machines.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

COSEGD = [sys.executable, "-m", "cosegd"]
# Where these are set, they hold OpenBLAS to an old kernel.
ENVIRONMENT = {
    **{k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")},
    "OPENBLAS_NUM_THREADS": "1",
}
_PRODUCTS = """
import time, timeit, numpy
tokens, weights = numpy.ones((784, 384), "f4"), numpy.ones((384, 1536), "f4")
seconds = timeit.timeit(lambda: tokens @ weights, number=500, timer=time.process_time)
print(seconds * 45e9 / (500 * 2 * tokens.size * weights.shape[1]))
"""


def yardstick() -> float:
    return float(subprocess.check_output([sys.executable, "-c", _PRODUCTS], env=ENVIRONMENT))


@dataclass(frozen=True)
class Cost:
    stdout: str
    seconds: float
    cpu: dict[str, float]  # seconds: "all", and by role ("driver", "scheduler", "worker")
    peak_mb: dict[str, float]  # of the largest process of each role
    yardstick: float

    def yardsticks(self, images: int, role: str = "all") -> float:
        return self.cpu[role] / images / self.yardstick


def _role(process: psutil.Process, driver: int) -> str:
    if process.pid == driver:
        return "driver"
    return "scheduler" if "cosegd.engine.host" in process.cmdline() else "worker"


def _peak_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def measure(command: Sequence[object]) -> Cost:
    """The total comes from the kernel. The split by role is sampled, and misses a last moment."""
    before = yardstick()
    seen: dict[int, tuple[str, float, float]] = {}
    with tempfile.TemporaryFile("w+") as stdout:
        started = time.monotonic()
        driver = psutil.Popen([str(word) for word in command], stdout=stdout, env=ENVIRONMENT)
        while not (ended := os.wait4(driver.pid, os.WNOHANG))[0]:
            with suppress(psutil.Error, OSError, IndexError):
                for process in (driver, *driver.children(recursive=True)):
                    cpu = sum(process.cpu_times()[:2])
                    seen[process.pid] = _role(process, driver.pid), cpu, _peak_mb(process.pid)
            time.sleep(0.25)
        seconds = time.monotonic() - started
        if ended[1]:
            sys.exit(f"failed: {command}")
        stdout.seek(0)
        printed = stdout.read()
    roles = ("driver", "scheduler", "worker")
    of = {role: [row for row in seen.values() if row[0] == role] for role in roles}
    return Cost(
        printed,
        seconds,
        {
            "all": ended[2].ru_utime + ended[2].ru_stime,
            **{role: sum(row[1] for row in of[role]) for role in roles},
        },
        {role: max((row[2] for row in of[role]), default=0) for role in roles},
        (before + yardstick()) / 2,
    )


def disk_use(folder: Path) -> tuple[int, int]:
    """Bytes and files."""
    sizes = [file.stat().st_size for file in folder.rglob("*") if file.is_file()]
    return sum(sizes), len(sizes)
