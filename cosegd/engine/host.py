"""The process that holds a job's LocalCluster, for as long as its stdin stays open.

The driver holds the other end, so the cluster goes however the driver ends.
"""

import signal

from cosegd.collector import pause_collection_at_start

if __name__ == "__main__":
    # Ctrl-C is the driver's to handle. Workers inherit this, and it must precede slow imports.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
if __name__ in ("__main__", "__mp_main__"):  # the second is a worker, as it starts
    pause_collection_at_start()

import asyncio
import json
import logging
import os
import shutil
import sys
import threading
import warnings
from contextlib import suppress
from multiprocessing import resource_tracker

import psutil

from cosegd.engine.capacity import cores
from cosegd.engine.certificates import security_of
from cosegd.engine.gpus import CPU, MOST_THREADS, VISIBLE
from cosegd.engine.isolation import private_stdout
from cosegd.methods.options import GPU

_DASHBOARD = "127.0.0.1:8787"
_START_ATTEMPTS = 5
_SETTINGS = {
    # The driver retries, and isolates the task when it does.
    "distributed.scheduler.allowed-failures": 0,
    # A sleeping laptop's workers are not dead, and those that hang end themselves.
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.system-monitor.gil.enabled": False,
    # Dask's 64 KB makes glibc return and fault in again the memory of every temporary array.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 128 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 16 << 20,
}


def _end_everything(scratch: str) -> None:
    """Workers hold nothing that needs saving. Blocking the loop keeps nannies from restarting."""
    children = psutil.Process().children(recursive=True)
    for child in children:
        with suppress(psutil.NoSuchProcess):
            if "multiprocessing.resource_tracker" not in " ".join(child.cmdline()):
                child.kill()
    if os.name == "posix":
        # Left alive and told that we are done, the tracker frees the workers' semaphores.
        os.close(resource_tracker.getfd() or 0)
    psutil.wait_procs(children, timeout=2)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


async def _host(workers: int, scratch: str, gpus: list[str]) -> None:
    channel, loop = private_stdout(), asyncio.get_running_loop()

    security = security_of(json.loads(sys.stdin.buffer.readline()))
    if os.name == "posix":  # a service manager or a closed terminal signals the whole group
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                loop.add_signal_handler(number, _end_everything, scratch)

    def watch_driver() -> None:
        os.read(0, 1)
        loop.call_soon_threadsafe(_end_everything, scratch)

    threading.Thread(target=watch_driver, daemon=True).start()

    import dask
    from distributed import LocalCluster, Status

    os.environ["PYTHONWARNINGS"] = "ignore:resource_tracker"  # it calls that freeing a leak
    warnings.filterwarnings("ignore", "Port .* is already in use")
    dask.config.set({**_SETTINGS, "temporary-directory": scratch})
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        protocol="tls",
        security=security,
        dashboard_address=_DASHBOARD,
        memory_limit=0,  # nothing here can be spilled, so a paused worker would never resume
        silence_logs=logging.CRITICAL,
        asynchronous=True,
        resources={CPU: 1} if gpus else None,
    )
    for index, visible in enumerate(gpus):
        # Its threads decode and compress, so that the GPU never waits for one of them.
        threads = max(2, min(MOST_THREADS, cores()))
        own = {"nthreads": threads, "resources": {GPU: 1}, "env": {VISIBLE: visible}}
        options = {**cluster.new_spec["options"], **own}
        cluster.worker_spec[f"gpu-{index}"] = {**cluster.new_spec, "options": options}

    async def start_missing_workers() -> None:
        """A nanny gives up for good if its worker is killed while starting. Replace that nanny."""
        for name, nanny in list(cluster.workers.items()):
            if nanny.status in (Status.closed, Status.failed):
                del cluster.workers[name]
        await cluster

    for attempts_left in reversed(range(_START_ATTEMPTS)):
        try:
            await start_missing_workers()
            break
        except RuntimeError:
            if not (attempts_left and cluster.workers):
                raise
    with suppress(BrokenPipeError):
        channel.write(f"{cluster.scheduler_address}\n".encode())
        channel.flush()
    while True:
        await asyncio.sleep(2)
        with suppress(Exception):
            await start_missing_workers()


if __name__ == "__main__":
    asyncio.run(_host(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
