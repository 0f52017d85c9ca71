"""Where a job's workers come from: its own cluster, a scheduler, or the caller's client."""

import ipaddress
import logging
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from dask.system import CPU_COUNT
from distributed import Client, Security
from distributed.system import MEMORY_LIMIT

from cosegd.engine.isolation import start_python
from cosegd.engine.request import Request
from cosegd.errors import CosegdError, UsageError

_WORKER_BYTES = 1.5e9
_DRIVER_BYTES = 1e9
_CONNECT_SECONDS = 15


def default_workers() -> int:
    """One a usable core, as far as memory allows. Dask's two limits heed cgroups."""
    return max(1, min(CPU_COUNT, int((MEMORY_LIMIT - _DRIVER_BYTES) // _WORKER_BYTES)))


def _is_loopback(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


def _secured(address: str, request: Request) -> tuple[str, Security | None]:
    """With no `tls` folder, a tls:// address takes its certificates from Dask's configuration."""
    if "://" not in address:
        address = f"{'tls' if request.tls else 'tcp'}://{address}"
    parts = urlsplit(address)
    if parts.scheme != "tls":
        if request.tls:
            raise UsageError(f"--tls needs a tls:// address, not {address}")
        if not (request.insecure or _is_loopback(parts.hostname)):
            raise UsageError(
                f"whoever reaches {address} can run code on its workers: use a tls:// address "
                "with --tls (see `cosegd certificates`), or pass --insecure"
            )
    if not request.tls:
        return address, None
    authority, certificate, key = (Path(request.tls, f"{n}.pem") for n in ("ca", "cert", "key"))
    for file in (authority, certificate, key):
        if not file.is_file():
            raise UsageError(f"{file} is missing: `cosegd certificates` makes it")
    return address, Security(
        tls_ca_file=str(authority),
        tls_client_cert=str(certificate),
        tls_client_key=str(key),
        require_encryption=True,
    )


@contextmanager
def _own_client(address: str, **options: Any) -> Iterator[Client]:
    # We report a lost scheduler in one line. Dask would add tracebacks.
    logger = logging.getLogger("distributed.client")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        try:
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False, **options)
        except (OSError, TypeError, ValueError, ssl.SSLError) as error:
            raise CosegdError(f"cannot connect to the scheduler at {address}: {error}") from error
        try:
            yield client
        finally:
            client.close(timeout=_CONNECT_SECONDS)
    finally:
        logger.setLevel(level)


@contextmanager
def _local_scheduler(workers: int) -> Iterator[str]:
    scratch = tempfile.mkdtemp(prefix="cosegd-")
    # Leaving this block closes the host's stdin, and waits for it to end its workers.
    with start_python("cosegd.engine.host", str(workers), scratch) as host:
        assert host.stdout and host.stdin
        try:
            if not (address := host.stdout.readline().decode().strip()):
                raise CosegdError("the local cluster did not start")
            yield address
        finally:
            host.stdin.close()
            host.wait()  # Popen itself does not wait for long after Ctrl-C


@contextmanager
def connect(request: Request, images: int) -> Iterator[Client]:
    if request.client is not None:
        yield request.client
    elif request.scheduler:
        address, security = _secured(request.scheduler, request)
        with _own_client(address, security=security) as client:
            yield client
    else:
        workers = request.workers or min(default_workers(), images)
        with (
            _local_scheduler(workers) as address,
            _own_client(address, direct_to_workers=True) as client,
        ):
            yield client
