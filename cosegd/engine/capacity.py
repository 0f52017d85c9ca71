"""How many workers this process's share of the machine can hold."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dask.system import CPU_COUNT
from distributed.system import MEMORY_LIMIT

_WORKER_BYTES = 1.5e9
_DRIVER_BYTES = 1e9
_GPU_WORKER_BYTES = 4e9


def _own_settings(root: Path, controller: str, *names: str) -> Iterator[list[list[str]]]:
    """The words of these files, in each cgroup from ours up. Dask reads only the topmost."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                for each in (Path(group), *Path(group).parents):
                    folder = root / "sys/fs/cgroup" / controllers / each.relative_to("/")
                    with suppress(OSError):
                        yield [(folder / name).read_text().split() for name in names]


def memory_limit(root: Path = Path("/")) -> float:
    names = ("memory.max", "memory.high", "memory.limit_in_bytes")
    found = (words[0][0] for name in names for words in _own_settings(root, "memory", name))
    return min([MEMORY_LIMIT, *(int(limit) for limit in found if limit.isdigit())])


def cores(root: Path = Path("/")) -> int:
    quotas = [each[0] for each in _own_settings(root, "cpu", "cpu.max")]
    quotas += [
        a + b for a, b in _own_settings(root, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    ]
    shares = (-(-int(quota) // int(period)) for quota, period in quotas if quota.isdigit())
    return min([CPU_COUNT, *shares])


def default_workers(worker_bytes: float = 0, root: Path = Path("/"), gpus: int = 0) -> int:
    """One a usable core, as far as memory allows. Each GPU's own worker comes on top."""
    spare = memory_limit(root) - _DRIVER_BYTES - gpus * _GPU_WORKER_BYTES
    return max(1, min(cores(root), int(spare // max(worker_bytes, _WORKER_BYTES))))
