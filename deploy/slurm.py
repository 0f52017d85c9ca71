#!/usr/bin/env python3
# fmt: off
#SBATCH --job-name=cosegd
#SBATCH --time=12:00:00
#SBATCH --cpus-per-task=2
#SBATCH --mem=6G
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@180
# fmt: on
"""Run a cosegd job on SLURM, and requeue it at each time limit until it is done.

    sbatch deploy/slurm.py --jobs 8 --cores 16 -- SOURCE --store STORE

Submit it from a folder that all nodes share, with cosegd's environment active.
"""

import argparse
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

GB_PER_WORKER = 2
GPU_JOB_CORES, GPU_JOB_GB = 8, 12
CHECK_SECONDS = 30
STOP_SECONDS = 60
MOST_FAILED_ROUNDS = 3
# As in dask.yaml, which SLURM does not copy along with this file. Worker jobs inherit these.
DASK_SETTINGS = {
    "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
    "DASK_DISTRIBUTED__DASHBOARD__LINK": "http://127.0.0.1:{port}/status",
    "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "MALLOC_MMAP_THRESHOLD_": str(16 << 20),
    "DASK_DISTRIBUTED__NANNY__PRE_SPAWN_ENVIRON__MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--jobs", type=int, default=4, help="worker jobs to keep going (4)")
    parser.add_argument("--cores", type=int, default=8, help="workers in each of them (8)")
    parser.add_argument("--walltime", default="04:00:00", help="of a worker job (04:00:00)")
    parser.add_argument("--partition", help="of the worker jobs (the driver's)")
    parser.add_argument("--gpu-jobs", type=int, default=0, help="further jobs, of one GPU each (0)")
    parser.add_argument("--gpu-partition", help="of those (that of the worker jobs)")
    parser.add_argument("--gres", default="gpu:1", help="how those ask for their GPU (gpu:1)")
    parser.add_argument("--interface", help="the network between the nodes, such as ib0")
    parser.add_argument("run", nargs="+", metavar="ARGUMENT", help="for `cosegd run`, after --")
    return parser.parse_args(arguments)


def worker_job_class() -> type:
    from dask_jobqueue.slurm import SLURMJob
    from distributed.core import Status

    class WorkerJob(SLURMJob):
        """dask-jobqueue submits in the background, where a rejection would reach nobody."""

        rejection = ""

        async def start(self) -> None:
            try:
                await super().start()
            except (OSError, RuntimeError, ValueError) as error:
                self.rejection = str(error).rpartition("stderr:")[2].strip() or str(error)
                self.status = Status.running

    return WorkerJob


def worker_arguments(resource: str) -> list[str]:
    # Nothing can be spilled, so a worker that Dask paused for memory would never resume.
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    return ["--memory-limit", "0", "--resources", f"{resource}=1", *quiet]


def cluster_options(options: argparse.Namespace, tls: str) -> dict:
    """SLURMCluster's arguments. What they leave open comes from your own jobqueue.yaml."""
    from distributed import Security

    files = {
        f"tls_{role}_{part}": f"{tls}/{part}.pem"
        for role in ("scheduler", "worker", "client")
        for part in ("cert", "key")
    }
    return {
        "security": Security(tls_ca_file=f"{tls}/ca.pem", require_encryption=True, **files),
        "scheduler_options": {"dashboard_address": "127.0.0.1:8787"},
        "job_cls": worker_job_class(),
        "interface": options.interface,
        "cores": options.cores,
        "processes": options.cores,
        "memory": f"{GB_PER_WORKER * options.cores}GiB",
        "walltime": options.walltime,
        "queue": options.partition or os.environ.get("SLURM_JOB_PARTITION"),
        "account": os.environ.get("SLURM_JOB_ACCOUNT"),
        "job_name": f"cosegd-{os.environ['SLURM_JOB_ID']}-worker",
        "log_directory": "cosegd-logs",
        "python": shlex.quote(sys.executable),
        "worker_extra_args": worker_arguments("CPU"),
    }


def gpu_job_options(options: argparse.Namespace) -> dict:
    """How a GPU's job differs from the others: it is one worker, with threads."""
    import dask

    directives = dask.config.get("jobqueue.slurm.job-extra-directives", None) or []
    return {
        "cores": GPU_JOB_CORES,
        "processes": 1,
        "memory": f"{GPU_JOB_GB}GiB",
        "job_extra_directives": [*directives, f"--gres={options.gres}"],
        "worker_extra_args": worker_arguments("GPU"),
        **({"queue": options.gpu_partition} if options.gpu_partition else {}),
    }


def cluster_class(options: argparse.Namespace) -> type:
    from dask_jobqueue import SLURMCluster

    class Cluster(SLURMCluster):
        def new_worker_spec(self) -> dict:
            """The GPUs' jobs come first, and one that ends is replaced by its like."""
            ((name, spec),) = super().new_worker_spec().items()
            if sum("gpu" in each for each in self.worker_spec.values()) < options.gpu_jobs:
                own = spec["options"] | gpu_job_options(options)
                spec = {"cls": spec["cls"], "options": own, "gpu": True}
            return {name: spec}

    return Cluster


def replace_ended_jobs(cluster, wanted: int) -> int:
    """dask-jobqueue does not notice a job that timed out or was preempted. Returns how many.

    Rejected jobs are submitted again too, since a limit on a user's jobs may have room by now.
    """
    jobs = dict(cluster.workers)
    submitted = {name: job.job_id for name, job in jobs.items() if job.job_id}
    rejected = [name for name, job in jobs.items() if job.rejection]
    queue = ["squeue", "--noheader", "--format=%i", "--name", cluster.job_name]
    answer = subprocess.run(queue, capture_output=True, text=True)
    if answer.returncode:  # a busy controller; ask again next time
        return 0
    ended = [name for name, job_id in submitted.items() if job_id not in answer.stdout.split()]
    cluster.sync(cluster.scale_down, ended + rejected)
    cluster.scale(jobs=wanted)
    return len(ended)


def check_rejections(cluster, told: set[str]) -> None:
    """Stop if sbatch took no worker job. If it took some, go on with those."""
    rejections = [job.rejection for job in list(cluster.workers.values())]
    if rejections and all(rejections):
        sys.exit(f"sbatch rejected the worker jobs:\n{rejections[0]}")
    for message in set(filter(None, rejections)) - told:
        print(f"Going on with fewer worker jobs, as sbatch rejected some:\n{message}", flush=True)
        told.add(message)


def supervise(done: Callable[[], object], cluster, wanted: int, signals: list[int]) -> None:
    """Keep `wanted` worker jobs going, until it is done or a signal comes."""
    cluster.scale(jobs=wanted)
    checked, failures = time.monotonic(), 0
    told: set[str] = set()
    while not (done() or signals):
        time.sleep(1)
        check_rejections(cluster, told)
        if cluster.scheduler.workers:
            failures = 0
        if time.monotonic() - checked > CHECK_SECONDS:
            failures += replace_ended_jobs(cluster, wanted)
            checked = time.monotonic()
        if failures > MOST_FAILED_ROUNDS * wanted:
            sys.exit("worker jobs keep ending before they connect: see cosegd-logs/")


def stop(job: subprocess.Popen) -> None:
    """The store is sound however the job ends."""
    job.send_signal(signal.SIGINT)
    try:
        job.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        job.kill()
        job.wait()


def run(options: argparse.Namespace, signals: list[int]) -> int:
    from cosegd.engine.certificates import write_certificates

    # Fresh for each start. dask-jobqueue quotes no path, so the workers get a relative one.
    with tempfile.TemporaryDirectory(prefix=".cosegd-tls-", dir=".") as folder:
        tls = Path(folder).name
        write_certificates(Path(tls))
        with cluster_class(options)(**cluster_options(options, tls)) as cluster:
            port, node = cluster.scheduler.http_server.port, socket.gethostname()
            print(
                f"For the dashboard: ssh -N -L {port}:127.0.0.1:{port} -J LOGIN {node}", flush=True
            )
            connection = ["--scheduler", cluster.scheduler_address, "--tls", tls]
            if options.gpu_jobs:  # GPUs may queue for hours, and the other jobs would be idle
                print("Waiting for a GPU's job to start", flush=True)
                supervise(lambda: cluster.scheduler.workers, cluster, options.gpu_jobs, signals)
                if signals:
                    return 1
                connection += ["--device", "cuda"]
            job = subprocess.Popen(
                [sys.executable, "-m", "cosegd", "run", *connection, *options.run]
            )
            try:
                wanted = options.jobs + options.gpu_jobs
                supervise(lambda: job.poll() is not None, cluster, wanted, signals)
            finally:
                stop(job)
    return job.returncode


def main() -> int:
    options = parse(sys.argv[1:])
    if "SLURM_JOB_ID" not in os.environ:
        sys.exit("submit this file with sbatch")
    signals: list[int] = []
    for number in (signal.SIGUSR1, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    os.environ.update(DASK_SETTINGS)
    status = run(options, signals)
    if status and signals[:1] == [signal.SIGUSR1]:
        print("The time limit is near: requeueing, to resume.", flush=True)
        return subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]]).returncode
    return status


if __name__ == "__main__":
    sys.exit(main())
