"""The scheduler and workers of deploy/compose.yaml, as processes of their own on loopback."""

import dataclasses
import json
import os
import shlex
import socket
import ssl
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml
from distributed import Client, Security

from cosegd.engine import placement
from cosegd.engine.certificates import write_certificates
from cosegd.engine.job import run_job
from cosegd.engine.request import Request
from cosegd.errors import CosegdError
from cosegd.methods import devices, registry
from cosegd.methods.options import Options
from cosegd.models import device
from cosegd.sources.composed import write_composed
from tests.deploy.split import Split, on_gpu
from tests.engine.driving import REPOSITORY, Driver, contents, wait_for
from tests.scripted import Script, Scripted, write_classes

SERVICES = yaml.safe_load((REPOSITORY / "deploy/compose.yaml").read_text())["services"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.tls, self.processes = folder, folder / "tls", []
        subprocess.run(
            [sys.executable, "-m", "cosegd", "certificates", "--out", self.tls], check=True
        )

    def start(self):
        file = self.folder / "scheduler.json"
        places = ("--port", "0", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file)
        self.address = ""
        self.launch("scheduler", *places)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        security = Security(
            tls_ca_file=str(self.tls / "ca.pem"),
            tls_client_cert=str(self.tls / "cert.pem"),
            tls_client_key=str(self.tls / "key.pem"),
            require_encryption=True,
        )
        self.client = Client(self.address, security=security, set_as_default=False)

    def launch(self, service, *overrides):
        words = [
            word.replace("/tls", str(self.tls)).replace("tls://scheduler:8786", self.address)
            for word in shlex.split(SERVICES[service]["command"])
        ]
        environment = {
            **os.environ,
            "DASK_CONFIG": str(REPOSITORY / "deploy/dask.yaml"),
            "DASK_TEMPORARY_DIRECTORY": str(self.folder),
            "PYTHONPATH": str(REPOSITORY),
            # Neither the weights nor a way to fetch them.
            "COSEGD_CACHE": str(self.folder / "empty"),
            "HF_HOME": str(self.folder / "empty"),
            "HF_HUB_OFFLINE": "1",
        }
        command = [sys.executable, "-m", *words, "--host", "127.0.0.1", *overrides]
        with open(self.folder / "log", "a") as log:
            self.processes.append(
                psutil.Popen(command, cwd=self.folder, env=environment, stderr=log)
            )

    def grow_to(self, workers):
        for _ in range(workers - len(self.client.nthreads())):
            self.launch("worker", "--nthreads", "2")
        self.client.wait_for_workers(workers, timeout=120)

    def job(self, photos, store, recipe, **options):
        options = {"scheduler": self.address, "tls": self.tls, "progress": False, **options}
        return run_job(Request([photos], store, **options), lambda: recipe)


def family(process):
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


def kill(process):
    for member in family(process):
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        cluster.start()
        with cluster.client:
            yield cluster
    finally:
        for process in cluster.processes:
            kill(process)


@pytest.fixture
def cluster(started):
    started.grow_to(2)
    return started


@pytest.fixture
def photos(tmp_path):
    return write_classes(tmp_path / "photos", cat=range(12), dog=range(20, 32))


def test_threaded_workers_without_weights_give_the_masks_of_a_local_run(
    cluster, run_scripted, tmp_path, monkeypatch
):
    write_composed(tmp_path / "photos", ["cup"], per_class=6)
    recipe = registry.build("semantic", Options(group_size=2))
    run_scripted(tmp_path / "photos", tmp_path / "local", recipe)

    # A relative path leads to the model from the driver's folder only.
    (graph,) = recipe.files()
    monkeypatch.chdir(graph.parent)
    backbone = dataclasses.replace(recipe.backbones[0], graph=Path(graph.name))
    cluster.job(
        tmp_path / "photos", tmp_path / "remote", dataclasses.replace(recipe, backbones=(backbone,))
    )

    masks = contents(tmp_path / "remote")
    assert masks == contents(tmp_path / "local")
    assert len(masks) == 6
    assert all(any(mask) for mask, *_ in masks.values())
    assert not (cluster.folder / "empty").exists()


@pytest.mark.parametrize("holder", ["member", "nobody", "stranger"])
def test_only_a_certificate_of_the_cluster_gets_an_answer(cluster, tmp_path, holder):
    context = ssl.create_default_context(cafile=cluster.tls / "ca.pem")
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    write_certificates(tmp_path)
    if folder := {"member": cluster.tls, "stranger": tmp_path}.get(holder):
        context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    for address in (cluster.address, *cluster.client.nthreads()):
        greeting = b""
        with (
            socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), 60) as plain,
            suppress(ssl.SSLError, ConnectionError),
            context.wrap_socket(plain) as secured,
        ):
            greeting = secured.recv(1)
        assert bool(greeting) == (holder == "member")


def test_a_client_without_a_certificate_is_turned_away(cluster, photos, tmp_path):
    with pytest.raises(OSError, match=r"[Cc]onnect"):
        Client(cluster.address.replace("tls", "tcp"), timeout=0.5, set_as_default=False)
    with pytest.raises(CosegdError, match=r"--tls|certificate"):
        cluster.job(photos, tmp_path / "store", Scripted(), tls=None)


def test_a_worker_with_another_version_is_named(cluster, photos, tmp_path):
    worker = min(cluster.client.nthreads())

    def pretend(version):
        from cosegd.engine import preflight

        preflight.__version__, before = version, preflight.__version__
        return before

    before = cluster.client.run(pretend, "0.0.1", workers=[worker])[worker]
    try:
        with pytest.raises(CosegdError, match=f"worker {worker} has cosegd 0.0.1"):
            cluster.job(photos, tmp_path / "store", Scripted())
    finally:
        cluster.client.run(pretend, before, workers=[worker])


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that differs by process")
def test_a_worker_that_lacks_the_source_is_named(cluster, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CosegdError, match=r"worker tls://\S+ cannot read the source"):
        cluster.job("/proc/self/cwd/photos", tmp_path / "store", Scripted())


def test_the_scheduler_serves_the_jobs_page_and_loads_no_recipe(cluster, photos, tmp_path, capsys):
    cluster.job(photos, tmp_path / "store", Scripted(), progress=True)
    address = capsys.readouterr().err.split("Dashboard: ")[1].split()[0]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(address.replace("?", ".json?")) as reply:
        job = json.load(reply)["job"]
    assert (job["state"], job["stages"][-1]["through"]) == ("finished", 24)
    assert {each["label"] for each in job["private"]["finished"]} == {"cat", "dog"}
    loaded = cluster.client.run_on_scheduler(lambda: list(sys.modules))
    assert not {"cv2", "sqlalchemy", "zarr", "torch", "cosegd.methods"} & set(loaded)


def test_the_device_follows_the_workers_resources(cluster, photos, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(placement, "_JOINING_SECONDS", 0)
    monkeypatch.setattr(devices, "stages_on", on_gpu)
    cluster.job(photos, tmp_path / "without", Split(), progress=True)
    assert "Device: cpu; no worker has the resource GPU\n" in capsys.readouterr().err
    with pytest.raises(CosegdError, match=r"no worker has a GPU: .* --resources GPU=1"):
        cluster.job(photos, tmp_path / "store", Split(), device="cuda")

    others = set(cluster.client.nthreads())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    cluster.launch("gpu-worker")
    try:
        (holder,) = wait_for(lambda: cluster.client.nthreads().keys() - others)
        with pytest.raises(CosegdError, match=f"worker {holder} has the resource GPU, but no GPU"):
            cluster.job(photos, tmp_path / "store", Split())
        if device.is_installed():
            script = Script(tmp_path)
            cluster.job(photos, tmp_path / "store", Split(script), device="torch-cpu")
            places = set((tmp_path / "places").read_text().splitlines())
            assert {place for place in places if place.endswith(" ")} == {"embed "}
            assert contents(tmp_path / "store") == contents(tmp_path / "without")
    finally:
        kill(cluster.processes.pop())
        wait_for(lambda: cluster.client.nthreads().keys() == others)


def test_workers_join_and_leave_during_a_job(cluster, photos, tmp_path, script, run_scripted):
    script.plan("solve", 3, "wait")
    connection = ("--scheduler", cluster.address, "--tls", cluster.tls)
    driver = Driver(script, "run", photos, "--store", tmp_path / "remote", *connection, "--strict")
    try:
        wait_for(lambda: 3 in script.calls("solve"))
        first_workers = cluster.processes[1:]
        cluster.grow_to(3)
        for process in first_workers:
            kill(process)
        script.clear("solve", 3)
        assert driver.finish() == 0, driver.stderr
    finally:
        driver.process.kill()
    assert script.calls("solve").count(3) >= 2
    run_scripted(photos, tmp_path / "local")
    assert contents(tmp_path / "remote") == contents(tmp_path / "local")
