"""Which GPUs PyTorch can use. A driver asks a child process, and only where there may be one."""

import ctypes
import gc
import json
import os
import signal
import sys
from functools import cache
from typing import NamedTuple

from cosegd.engine.isolation import private_stdout, start_python
from cosegd.models import device

VISIBLE = "CUDA_VISIBLE_DEVICES"
CPU = "CPU"  # the Dask resource that marks a worker as one for the other stages
# What a task asks for, of a resource. It says where the task runs, and the threads say how many do.
SHARE = 1 / 32
MOST_THREADS = 6  # of a GPU's worker; beyond this, they wait for Python's lock
_DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


class Gpu(NamedTuple):
    name: str
    visible: str  # its own value of CUDA_VISIBLE_DEVICES


class Found(NamedTuple):
    usable: list[Gpu]
    faults: list[str]  # why there is none, or why some are left out


def has_driver() -> bool:
    """Loading the library starts nothing."""
    try:
        return bool(ctypes.CDLL(_DRIVER_LIBRARY))
    except OSError:
        return False


def in_this_process(most: int | None = None) -> Found:
    """Each GPU runs a kernel, since a build of PyTorch may list a card that it has none for."""
    import torch

    if not torch.cuda.is_available():
        build = f"PyTorch {torch.__version__}"
        return Found([], [f"{build} finds none" if torch.version.cuda else f"{build} has no CUDA"])
    given, found = os.environ.get(VISIBLE, "").split(","), Found([], [])
    for number in range(torch.cuda.device_count())[:most]:
        try:
            ones = torch.ones(8, 8, dtype=torch.float16, device=f"cuda:{number}")
            (ones @ ones).sum().item()
            visible = given[number].strip() if any(given) else str(number)
            found.usable.append(Gpu(torch.cuda.get_device_name(number), visible))
        except RuntimeError as error:
            found.faults.append(f"GPU {number}: {str(error).strip().splitlines()[0]}")
    return found


@cache
def on_this_machine() -> Found:
    if not has_driver():
        return Found([], ["NVIDIA's driver is not installed"])
    if not device.is_installed():
        return Found([], [f"it needs PyTorch and transformers: {device.INSTALL}"])
    with start_python(__name__) as child:
        answer = child.communicate()[0]
    if child.returncode:
        return Found([], ["PyTorch fails as it looks for one"])
    usable, faults = json.loads(answer)
    return Found([Gpu(*each) for each in usable], faults)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the driver reports Ctrl-C
    gc.disable()
    with private_stdout() as channel:
        channel.write(json.dumps(in_this_process()).encode())
    os._exit(0)  # the driver waits, and PyTorch is slow to take itself apart
