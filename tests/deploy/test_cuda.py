"""On a real GPU. These tests skip where there is none."""

import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import psutil
import pytest

import cosegd
from cosegd.engine import gpus
from cosegd.errors import CosegdError
from cosegd.sources.composed import write_composed

pytestmark = pytest.mark.skipif(not gpus.on_this_machine().usable, reason="no GPU")
OPTIONS = {"device": "cuda", "refine": "sam", "progress": False}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    write_composed(folder, ["cup", "flower"], per_class=100)
    return folder


def instances(store):
    return [[each.mask for each in result.instances] for result in cosegd.open(store).images()]


@contextmanager
def only_free(gigabytes):
    """Another program holds the rest of the card."""
    import torch

    spare = max(0, torch.cuda.mem_get_info()[0] - int(gigabytes * 1e9))
    held = torch.empty(spare, dtype=torch.uint8, device="cuda")
    yield
    del held
    torch.cuda.empty_cache()


def kill_the_gpus_worker(driver, store):
    while not any(store.glob("arrays/**/*.zip")):
        assert driver.poll() is None
        time.sleep(0.05)
    (worker,) = (
        process
        for process in driver.children(recursive=True)
        if any("libtorch_cuda" in part.path for part in process.memory_maps())
    )
    worker.kill()


def test_masks_are_the_same_in_a_small_card_and_after_a_kill_among_other_mates(photos, tmp_path):
    with only_free(7.5):
        cosegd.run(photos, tmp_path / "small", workers=2, **OPTIONS)
    call = "run", photos, "--store", tmp_path / "killed", "--refine", "sam", "--workers", "7"
    with psutil.Popen([sys.executable, "-m", "cosegd", *call], stdout=subprocess.DEVNULL) as driver:
        kill_the_gpus_worker(driver, tmp_path / "killed")
        assert driver.wait() == 0
    expected, found = instances(tmp_path / "small"), instances(tmp_path / "killed")
    assert len(found) == 200 and all(map(np.array_equal, expected, found))


def test_a_full_card_stops_the_job_and_blames_no_image(photos, tmp_path):
    with only_free(1.2), pytest.raises(CosegdError, match="the GPU ran out of memory") as stop:
        cosegd.run(photos, tmp_path / "store", workers=2, **OPTIONS)
    assert str(photos) not in str(stop.value)
    assert cosegd.open(tmp_path / "store").status()["refused"] == 0
