"""Running networks through PyTorch, on a GPU or a CPU, from several threads of one process."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np

from cosegd.collector import collection_paused
from cosegd.errors import CosegdError

Device = Literal["cpu", "cuda"]
INSTALL = "pip install 'cosegd[torch]'"
LOADING = threading.Lock()  # transformers imports lazily, and patches PyTorch while it loads

_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_SPREAD = np.array([0.229, 0.224, 0.225], np.float32) * 255
_BYTES_A_CALL = 5 * 2**30  # the most that one batch takes, with its share of the weights
_METER_SECONDS = 2
# PyTorch's allocator has a type for it. The driver, cuBLAS and cuDNN only say so.
_NO_MEMORY = re.compile(r"out of memory|ALLOC_FAILED|ALLOCATION_FAILED")
_CUDA_FAULT = re.compile(r"CUDA|CUBLAS|cuDNN|CUDNN|NVIDIA")


class DeviceError(CosegdError):
    """The GPU's fault, never an image's."""


class _Meter:
    """For the dashboard: the share of the time in which a network is running, and the memory."""

    def __init__(self) -> None:
        self._lock, self._calls, self._busy = threading.Lock(), 0, 0.0
        self._changed = self._since = time.monotonic()
        self.facts: dict[str, Any] = {"busy": 0.0}

    def count(self, calls: int) -> None:
        with self._lock:
            now = time.monotonic()
            self._busy += (now - self._changed) * bool(self._calls)
            self._changed, self._calls = now, self._calls + calls
            if now - self._since >= _METER_SECONDS:
                self.facts["busy"] = self._busy / (now - self._since)
                self._busy, self._since = 0, now


_meter = _Meter()


def use() -> dict[str, Any]:
    _meter.count(0)
    return dict(_meter.facts)


def is_installed() -> bool:
    return all(find_spec(name) for name in ("torch", "transformers"))


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        if _NO_MEMORY.search(cause):
            raise DeviceError(
                f"the GPU ran out of memory ({'. '.join(cause.split('. ')[:3])}); free it, or "
                "resume with --device cpu"
            ) from None
        if _CUDA_FAULT.search(cause):
            raise DeviceError(f"the GPU failed, and its worker needs a restart: {cause}") from None
        raise


@cache
def _turns(device: Device) -> threading.Semaphore:
    """As many calls at once as the card has room for."""
    import torch

    if device == "cpu":
        return threading.Semaphore(1 << 16)
    free, total = torch.cuda.mem_get_info()
    _meter.facts |= {"name": torch.cuda.get_device_name(), "total": total}
    return threading.Semaphore(max(1, int(free / _BYTES_A_CALL)))


@contextmanager
def loading(device: Device) -> Iterator[None]:
    """Hold `LOADING` around this."""
    if not is_installed():  # a remote worker may lack what its driver has
        raise CosegdError(f"PyTorch and transformers are needed: {INSTALL}")
    with collection_paused():
        import torch

        if device == "cuda" and not torch.cuda.is_available():
            raise DeviceError(f"PyTorch {torch.__version__} finds no GPU")
        torch.set_num_threads(1)  # so that sums come in one order whatever the machine's size
        torch.backends.cudnn.deterministic = True  # SAM's transposed convolutions might not be
        with explained():
            _turns(device)
            yield


@contextmanager
def running(device: Device) -> Iterator[None]:
    """One call of a network that is loaded."""
    import torch

    with _turns(device), explained(), torch.inference_mode():
        _meter.count(1)
        try:
            yield
            if device == "cuda":
                free, total = torch.cuda.mem_get_info()
                _meter.facts["used"] = total - free
        finally:
            _meter.count(-1)


def normalised(rgb: np.ndarray, device: Device) -> Any:
    """(images, rows, columns, 3) bytes as the networks take them: float32, with channels second."""
    import torch

    pixels, mean, spread = (torch.from_numpy(each).to(device) for each in (rgb, _MEAN, _SPREAD))
    return ((pixels - mean) / spread).permute(0, 3, 1, 2)


def finite(tensor: Any) -> Any:
    """An overflow must not become a mask."""
    if not tensor.isfinite().all():
        raise DeviceError(f"the network's output is not finite in {tensor.dtype}; use --device cpu")
    return tensor


def fetched(*tensors: Any) -> list[np.ndarray]:
    """Copies that do not block go to pinned memory, which PyTorch reuses and fills quickly."""
    import torch

    copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
    if tensors[0].is_cuda:
        done = torch.cuda.Event(blocking=True)  # sleeps, where other waits would spin
        done.record()
        done.synchronize()
    return [copy.numpy() for copy in copies]
