"""Jobs with a GPU's worker. There is no GPU: a scripted stage, or PyTorch on a CPU, stands in."""

import json
import subprocess
import sys

import numpy as np
import pytest
from distributed import Future
from PIL import Image

import cosegd
from cosegd.engine import gpus, placement
from cosegd.engine.gpus import Found, Gpu
from cosegd.engine.guarding import Context, undecodable
from cosegd.engine.guarding import Image as File
from cosegd.errors import CosegdError
from cosegd.methods import devices
from cosegd.models import device
from cosegd.sources.composed import write_composed
from cosegd.store.keys import content_hash
from tests.deploy.split import Split, on_gpu
from tests.engine.driving import contents
from tests.scripted import Scripted, write_classes

needs_torch = pytest.mark.skipif(not device.is_installed(), reason="no PyTorch")
needs_no_gpu = pytest.mark.skipif(gpus.has_driver(), reason="this machine may have a GPU")


@pytest.fixture
def photos(tmp_path):
    return write_classes(tmp_path / "photos", cat=range(12), dog=range(20, 32))


@pytest.fixture
def with_gpus(monkeypatch):
    def pretend(*visible):
        found = Found([Gpu("Card", each) for each in visible], [])
        monkeypatch.setattr(gpus, "on_this_machine", lambda: found)
        monkeypatch.setattr(devices, "stages_on", on_gpu)

    monkeypatch.delenv(gpus.VISIBLE, raising=False)
    return pretend


def recorded_devices(store):
    return [run["device"] for run in cosegd.open(store).status()["runs"]]


def test_each_gpu_has_a_worker_for_networks_alone_which_is_replaced_when_killed(
    with_gpus, run_scripted, photos, script, tmp_path, capsys, monkeypatch
):
    def release_at_once(future, release=Future.release):
        """Dask cancels a released future from its own thread, which may well come first."""
        release(future)
        future._state.cancel()

    monkeypatch.setattr(Future, "release", release_at_once)
    with_gpus("3", "GPU-5e1f")
    script.plan("embed", 25, "kill", once=True)
    options = {"client": None, "workers": 1, "progress": True}
    summary = run_scripted(photos, tmp_path / "gpu", Split(script), **options)
    assert "Device: cuda (Card, Card)\n" in capsys.readouterr().err
    assert (summary["done"], summary["stages"]["embed"]) == (24, 24)
    assert script.calls("embed").count(25) == 2
    assert set((script.folder / "places").read_text().splitlines()) == {
        *("embed 3", "embed GPU-5e1f"),
        *("describe None", "fit None", "solve None"),
    }
    assert recorded_devices(tmp_path / "gpu") == ["cuda"]
    run_scripted(photos, tmp_path / "cpu", Split())
    assert contents(tmp_path / "gpu") == contents(tmp_path / "cpu")


def test_a_full_gpu_stops_the_job_blames_no_image_and_a_cpu_resumes_it(
    with_gpus, run_scripted, photos, script, tmp_path
):
    with_gpus("0")
    store, options = tmp_path / "store", {"client": None, "workers": 1}
    with pytest.raises(CosegdError, match=r"stopped: the GPU ran out of memory.*20\.00") as stop:
        run_scripted(photos, store, Split(script, full_at=25), **options)
    assert ".png" not in str(stop.value)
    script.reset()
    summary = run_scripted(photos, store, Split(script), device="cpu")
    assert (summary["done"], summary["refused"]) == (24, 0)
    assert 25 in script.calls("embed")
    assert len(script.calls("embed")) == summary["stages"]["embed"] < 24
    assert recorded_devices(store) == ["cuda", "cpu"]


def test_a_second_try_on_a_gpu_first_decodes_in_a_child(photos):
    (photos / "cat/bad.png").write_bytes(b"no image")
    good, bad = (
        File(content_hash(file.read_bytes()), str(file))
        for file in (photos / "cat/000.png", photos / "cat/bad.png")
    )
    gone = File("0", str(photos / "gone.png"))
    assert undecodable(Context(Scripted(), None, 120), [good, bad, gone]).keys() == {bad.hash}


@needs_no_gpu
def test_a_missing_gpu_is_named_before_any_work(command, photos, tmp_path):
    call = "run", photos, "--store", tmp_path / "store", "--device"
    missing = command(*call, "cuda")
    assert missing.returncode == 1
    assert missing.stderr.startswith("cosegd: --device cuda, but no GPU can be used: ")
    assert missing.stderr.count("\n") == 1
    assert command(*call, "gpu").returncode == 2
    assert command(*call, "cuda", "--recipe", "classic").returncode == 2


@needs_no_gpu
def test_auto_imports_no_torch_where_there_is_no_gpu():
    program = (
        "import sys, cosegd.api.starting; from cosegd.engine.placement import on_this_machine\n"
        "print(on_this_machine('auto'), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "cpu False\n"


@needs_torch
@needs_no_gpu
def test_auto_says_why_it_leaves_a_gpu_idle(monkeypatch):
    monkeypatch.delenv(gpus.VISIBLE, raising=False)
    monkeypatch.setattr(gpus, "has_driver", lambda: True)
    monkeypatch.setattr(gpus, "on_this_machine", gpus.on_this_machine.__wrapped__)
    assert str(placement.on_this_machine("auto")).startswith("cpu; no GPU can be used: PyTorch 2")


@needs_torch
def test_the_gpus_code_gives_the_masks_of_the_cpus(command, tmp_path):
    images = write_composed(tmp_path / "photos", ["cup"], per_class=3)
    store, options = tmp_path / "store", ("--preset", "fast", "--refine", "sam", "--json")
    call = "run", tmp_path / "photos", "--store", store, "--workers", 1, *options
    summary = json.loads(command(*call, "--device", "torch-cpu").stdout)
    assert summary["stages"] == dict.fromkeys(("embed", "describe", "solve", "refine"), 3)
    assert recorded_devices(store) == ["torch-cpu"]
    files = [Image.open(tmp_path / "photos/cup" / image.name) for image in images]
    expected = cosegd.cosegment(files, preset="fast", refine="sam")
    for result, mask in zip(cosegd.open(store).images(), expected, strict=True):
        assert np.sum(result.mask & mask) > 0.95 * np.sum(result.mask | mask)
    assert not any(json.loads(command(*call, "--device", "cpu").stdout)["stages"].values())
