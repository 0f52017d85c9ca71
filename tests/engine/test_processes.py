"""The command as a real process with its own cluster: signals, sockets and full disks."""

import ipaddress
import json
import os
import signal
import subprocess
import sys
import urllib.request

import psutil
import pytest
from distributed import Client

import cosegd
from tests.engine.driving import REPOSITORY, Driver, contents, is_alive, wait_for
from tests.scripted import Scripted

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")


def held_driver(script, photos, store, stage, number=25, **options):
    script.plan(stage, number, "wait")
    driver = Driver(script, "run", photos, "--store", store, "--workers", 1, "--json", **options)
    wait_for(lambda: number in script.calls(stage) or driver.process.poll() is not None)
    assert driver.process.poll() is None, driver.stderr
    return driver


def first_fitted_dog(run_scripted, photos, tmp_path, script):
    run_scripted(photos, tmp_path / "trial", Scripted(script))
    number = script.calls("fit")[-1]
    script.reset()
    return number


@pytest.mark.parametrize(
    ("stage", "victim"),
    [
        ("describe", "driver"),
        ("fit", "driver"),
        ("solve", "driver"),
        ("describe", "everything"),
        ("fit", "everything"),
        ("solve", "everything"),
        ("describe", "ctrl-c"),
        ("solve", "scheduler"),
    ],
)
def test_a_stopped_job_leaves_no_process_and_resumes(
    run_scripted, photos, store, script, fresh, tmp_path, stage, victim
):
    number = first_fitted_dog(run_scripted, photos, tmp_path, script)
    driver = held_driver(script, photos, store, stage, number)
    processes = driver.descendants()
    if victim == "driver":
        driver.process.kill()
    elif victim == "scheduler":
        psutil.Process(driver.process.pid).children()[0].kill()
    else:
        os.killpg(driver.process.pid, signal.SIGINT if victim == "ctrl-c" else signal.SIGKILL)
    code = driver.finish()
    wait_for(lambda: not any(map(is_alive, processes)), seconds=30)
    if victim in ("ctrl-c", "scheduler"):
        assert code == 1
        assert "Traceback" not in driver.stderr
        assert ("interrupted" if victim == "ctrl-c" else "scheduler was lost") in driver.stderr
    counts = cosegd.open(store).status()
    assert (counts["done"] + counts["pending"], counts["refused"]) == (18, 0)
    assert counts["pending"] >= 9

    script.clear(stage, number)
    resumed = run_scripted(photos, store, Scripted(script))
    assert resumed["described"] <= (18 if stage == "describe" else 9)
    assert stage == "describe" or script.calls("describe").count(number) == 1
    assert contents(store) == fresh(photos)


KILL_IN_COMMIT = """
import os
from cosegd.store.runs import Run

def adopt(run, *arguments):
    # With no cache to hold them, the transaction's pages are in the file before it is committed.
    run.writer._connection.exec_driver_sql("PRAGMA cache_size = 1")
    run.writer._connection.exec_driver_sql("UPDATE maps SET data = zeroblob(50000)")
    os.killpg(0, 9)

Run.adopt = adopt
"""


def test_a_commit_that_is_killed_half_written_is_rolled_back(
    run_scripted, photos, store, script, fresh
):
    driver = Driver(script, "run", photos, "--store", store, "--workers", 1, prelude=KILL_IN_COMMIT)
    assert driver.finish() == -signal.SIGKILL
    assert (store / "cosegd.sqlite-journal").stat().st_size > 0
    assert contents(store) == {}
    assert run_scripted(photos, store)["solved"] <= 9
    assert contents(store) == fresh(photos)


@pytest.mark.parametrize("full_for", ["worker", "driver"])
def test_a_disk_that_takes_no_more_stops_the_job(
    run_scripted, photos, store, script, fresh, full_for
):
    driver = held_driver(script, photos, store, "describe")
    for process in (
        driver.workers() if full_for == "worker" else [psutil.Process(driver.process.pid)]
    ):
        process.rlimit(psutil.RLIMIT_FSIZE, (2000, 2000))
    script.clear("describe", 25)
    assert driver.finish() == 1
    assert "Traceback" not in driver.stderr
    assert ("File too large" if full_for == "worker" else "disk I/O error") in driver.stderr
    assert cosegd.open(store).status()["refused"] == 0
    run_scripted(photos, store)
    assert contents(store) == fresh(photos)


def test_a_local_job_stays_on_loopback_without_telemetry(photos, store, script, fresh):
    quiet = ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY")
    environment = {name: value for name, value in os.environ.items() if name not in quiet}
    prelude = f"import atexit, os; atexit.register(lambda: print([os.environ[n] for n in {quiet}]))"
    driver = held_driver(script, photos, store, "solve", env=environment, prelude=prelude)
    children = driver.descendants()
    sockets = [
        s for p in (psutil.Process(driver.process.pid), *children) for s in p.net_connections()
    ]
    # The scheduler, the dashboard, and a nanny and a worker with its own HTTP server.
    assert sum(s.status == psutil.CONN_LISTEN for s in sockets) >= 4
    for socket in sockets:
        for end in filter(None, (socket.laddr, socket.raddr)):
            assert ipaddress.ip_address(end.ip).is_loopback
    for process in children:
        assert [process.environ()[name] for name in quiet] == ["1", "1"]
    dashboard = driver.stderr.split("Dashboard: ")[1].split()[0]
    assert dashboard.startswith("http://127.0.0.1:")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(dashboard) as page:
        assert b"cosegd" in page.read()

    script.clear("solve", 25)
    assert driver.finish() == 0
    assert not any(map(is_alive, children))
    summary, drivers_own = driver.stdout.splitlines()
    assert (json.loads(summary)["described"], drivers_own) == (18, "['1', '1']")
    assert "images/s" in driver.stderr
    assert contents(store) == fresh(photos)


def test_a_local_cluster_turns_away_whoever_lacks_its_certificate(client):
    for address in (client.scheduler.address, *client.nthreads()):
        assert address.startswith("tls://127.0.0.1:")
    with pytest.raises(OSError):
        Client(client.scheduler.address.replace("tls", "tcp"), timeout=0.5, set_as_default=False)


def test_a_worker_killed_while_it_restarts_is_replaced(photos, store, script, fresh):
    driver = held_driver(script, photos, store, "describe")
    (first,) = driver.workers()
    first.kill()
    wait_for(lambda: [worker for worker in driver.workers() if worker != first])[0].kill()
    script.clear("describe", 25)
    assert driver.finish() == 0
    assert contents(store) == fresh(photos)


def test_help_and_status_import_no_numerical_library(run_scripted, photos, store):
    run_scripted(photos, store)
    for arguments in (["--help"], ["status", store]):
        command = [sys.executable, "-X", "importtime", "-m", "cosegd", *arguments]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        imported = {line.rsplit("|", 1)[-1].strip() for line in log.splitlines()}
        assert "click" in imported
        assert not imported & {"numpy", "scipy", "pandas", "dask", "zarr", "onnxruntime", "cv2"}


@pytest.mark.parametrize("number", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_no_signal_leaves_a_key_behind(photos, store, script, tmp_path, number):
    (scratch := tmp_path / "scratch").mkdir()
    driver = held_driver(
        script, photos, store, "describe", env=os.environ | {"TMPDIR": str(scratch)}
    )
    processes = driver.descendants()
    os.killpg(driver.process.pid, getattr(signal, number))
    driver.finish()
    wait_for(lambda: not any(map(is_alive, processes)), seconds=30)
    left = [file for file in scratch.rglob("*") if file.is_file()]
    assert not any(b"PRIVATE KEY" in file.read_bytes() for file in left)
    assert number == "SIGKILL" or not list(scratch.glob("cosegd-*"))


@pytest.mark.parametrize("how", ["2>&-", "2> >(true)"], ids=["closed", "nobody reads"])
def test_a_job_needs_no_stderr(photos, store, script, how):
    command = [
        sys.executable,
        "-m",
        "tests.scripted",
        script.folder,
        "run",
        photos,
        "--store",
        store,
    ]
    ran = subprocess.run(
        ["bash", "-c", f'"$@" --workers 1 --json {how}', "bash", *command],
        cwd=REPOSITORY,
        stdout=subprocess.PIPE,
    )
    assert (ran.returncode, json.loads(ran.stdout)["done"]) == (0, 18)


def test_a_worker_that_is_killed_before_the_cluster_is_up_is_replaced(photos, store, script):
    driver = Driver(script, "run", photos, "--store", store, "--workers", 2)
    wait_for(driver.workers)[0].kill()
    assert driver.finish() == 0, driver.stderr
    assert "Traceback" not in driver.stderr
    assert cosegd.open(store).status()["done"] == 18
