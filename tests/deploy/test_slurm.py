"""The SLURM driver and its real scheduler, with shell scripts in place of SLURM's commands."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import takewhile

import psutil
from PIL import Image

from tests.engine.driving import REPOSITORY

MESSAGE = "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy"
REJECT = f"echo '{MESSAGE}' >&2; exit 1"
# Checks the queue every second.
DRIVER = "import slurm, sys; slurm.CHECK_SECONDS = 0; sys.exit(slurm.main())"


@contextmanager
def driver(folder, sbatch, *more):
    commands = {"sbatch": sbatch, "squeue": "echo 41", "scancel": "", "scontrol": ""}
    (folder / "bin").mkdir()
    for name, body in commands.items():
        (folder / "bin" / name).write_text(f'#!/bin/sh\necho {name} "$@" >> calls\n{body}\n')
        (folder / "bin" / name).chmod(0o755)
    (folder / "cat").mkdir()
    Image.new("RGB", (8, 8)).save(folder / "cat/0.png")
    environment = os.environ | {
        "SLURM_JOB_ID": "7",
        "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(map(str, [REPOSITORY, REPOSITORY / "deploy"])),
    }
    loopback = next(name for name in psutil.net_if_addrs() if name in ("lo", "lo0"))
    options = ["--jobs", "2", "--interface", loopback, *more]
    job = ["cat", "--store", "store", "--recipe", "classic"]
    command = [sys.executable, "-c", DRIVER, *options, "--", *job]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_the_driver_stops_with_sbatchs_message_when_no_worker_is_accepted(tmp_path):
    with driver(tmp_path, REJECT) as process:
        errors = process.communicate()[1]
    assert process.returncode == 1
    assert errors.endswith(f"sbatch rejected the worker jobs:\n{MESSAGE}\n")
    assert "scontrol" not in (tmp_path / "calls").read_text()
    assert not list(tmp_path.glob(".cosegd-tls-*"))


def test_it_goes_on_and_requeues_when_only_some_are_rejected(tmp_path):
    # The first job is accepted and stays pending. The driver hears of the fourth rejection.
    counted = '[ "$(grep -c sbatch calls)" -lt 5 ] || echo again >&2'
    sbatch = f"if mkdir taken 2>/dev/null; then echo 41; else {counted}; {REJECT}; fi"
    with driver(tmp_path, sbatch) as process:
        told = "".join(takewhile(lambda line: line != "again\n", process.stdout))
        process.send_signal(signal.SIGUSR1)
        process.communicate()
    assert told.count(MESSAGE) == 1
    assert process.returncode == 0
    assert (tmp_path / "calls").read_text().endswith("scancel 41\nscontrol requeue 7\n")


def test_a_gpus_job_goes_first_and_is_replaced_by_its_like(tmp_path):
    # squeue never lists it, so it seems to have ended.
    options = "--gpu-jobs", "1", "--gpu-partition", "h100"
    with driver(tmp_path, 'cat "$1" >> scripts; echo 42', *options) as process:
        errors = process.communicate()[1]
    assert "keep ending before they connect" in errors
    scripts = (tmp_path / "scripts").read_text().split("#!")[1:]
    assert len(scripts) > 1
    for script in scripts:
        for part in ("#SBATCH --gres=gpu:1\n", "#SBATCH -p h100\n", "--nthreads 8", "GPU=1"):
            assert part in script
        assert "--nworkers" not in script
