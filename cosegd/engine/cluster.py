"""Where a job's workers come from: its own cluster, a scheduler, or the caller's client."""

import ipaddress
import json
import logging
import shutil
import ssl
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from distributed import Client, Security

from cosegd.engine.capacity import default_workers
from cosegd.engine.certificates import in_memory, security_from, security_of
from cosegd.engine.isolation import start_python
from cosegd.engine.request import Request
from cosegd.errors import CosegdError, UsageError

_CONNECT_SECONDS = 15
_DASK_LOGGERS = ("distributed", "distributed.client")  # each has a level of its own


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
    elif not (request.tls or Security().get_tls_config_for_role("client")["ca_file"]):
        raise UsageError(f"{address} needs certificates: name their folder with --tls")
    return address, security_from(Path(request.tls)) if request.tls else None


@contextmanager
def _own_client(address: str, **options: Any) -> Iterator[Client]:
    # We report a lost scheduler in one line. Dask would add tracebacks.
    levels = {log: log.level for log in map(logging.getLogger, _DASK_LOGGERS)}
    for log in levels:
        log.setLevel(logging.CRITICAL)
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
        for log, level in levels.items():
            log.setLevel(level)


@contextmanager
def _local_client(workers: int, gpus: Sequence[str]) -> Iterator[Client]:
    """With TLS even on loopback, or the machine's other users could run code on the workers."""
    scratch = Path(tempfile.mkdtemp(prefix="cosegd-"))
    certificates = in_memory()  # so that no signal can leave the key on the disk
    # Leaving this block closes the host's stdin, and waits for it to end its workers.
    with start_python("cosegd.engine.host", str(workers), str(scratch), *gpus) as host:
        assert host.stdout and host.stdin
        try:
            host.stdin.write(json.dumps(certificates).encode() + b"\n")
            host.stdin.flush()
            if not (address := host.stdout.readline().decode().strip()):
                raise CosegdError("the local cluster did not start")
            security = security_of(certificates)
            with _own_client(address, security=security, direct_to_workers=True) as client:
                yield client
        finally:
            host.stdin.close()
            host.wait()  # Popen itself does not wait for long after Ctrl-C
            shutil.rmtree(scratch, ignore_errors=True)  # a host that was killed has left it


@contextmanager
def connect(
    request: Request, images: int, worker_bytes: float = 0, gpus: Sequence[str] = ()
) -> Iterator[Client]:
    """`gpus` holds the CUDA_VISIBLE_DEVICES of each GPU worker that a local cluster is to have."""
    if request.client is not None:
        yield request.client
    elif request.scheduler:
        address, security = _secured(request.scheduler, request)
        with _own_client(address, security=security) as client:
            yield client
    else:
        workers = request.workers or min(default_workers(worker_bytes, gpus=len(gpus)), images)
        with _local_client(workers, gpus) as client:
            yield client
