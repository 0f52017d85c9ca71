"""Giving space back, on a file system that is really full."""

import shutil
import subprocess
from contextlib import suppress

import numpy as np
import pytest

import cosegd
from cosegd.store import upkeep
from tests.engine.driving import contents
from tests.results.stores import Photo, add_run
from tests.store.formats.make import FORMATS


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("may not mount a small file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    with suppress(OSError), open(disk / "filler", "ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    assert shutil.disk_usage(disk).free == 0


def noisy(seed, count=40):
    rng = np.random.default_rng(seed)
    return {f"{n}.png": Photo(rng.random((300, 300)) > 0.5, data=b"%d" % n) for n in range(count)}


def test_prune_and_forget_work_on_a_full_disk(disk, command, tmp_path):
    store = disk / "store"
    for seed in range(3):
        add_run(store, {"cat": noisy(seed), "dog": noisy(seed + 10)}, source=tmp_path / "photos")
    shown = contents(store)
    for arguments, smaller_by in (
        (["prune"], 0),
        (["prune", "--superseded"], 1.5e6),
        (["forget", "--classes", "dog"], 4e5),
    ):
        before = (store / "cosegd.sqlite").stat().st_size
        fill(disk)
        done = command(*arguments, store)
        assert done.returncode == 0, done.stderr
        assert (store / "cosegd.sqlite").stat().st_size <= before - smaller_by
    assert contents(store) == {key: value for key, value in shown.items() if key[0] == "cat"}


def test_a_store_of_format_1_is_pruned_on_a_full_disk(disk, command):
    store = shutil.copytree(FORMATS / "1/store", disk / "store")
    shown = contents(store)
    fill(disk)
    done = command("prune", store)
    assert done.returncode == 0, done.stderr
    assert (list((store / "arrays").iterdir()), contents(store)) == ([], shown)


def test_superseded_runs_go_and_their_numbers_are_not_used_again(tmp_path):
    store = shutil.copytree(FORMATS / "1/store", tmp_path / "store")
    shown, regions = contents(store), len(cosegd.open(store, kind="regions"))
    add_run(store, {"ant": noisy(0)})
    add_run(store, {"ant": noisy(1, 1)})
    add_run(store, {"ant": noisy(2, 1)}, limited=True)
    before = (store / "cosegd.sqlite").stat().st_size
    assert upkeep.prune(store).results == 0
    assert upkeep.prune(store, superseded=True).results == 5
    assert (store / "cosegd.sqlite").stat().st_size < before - 4e5
    status = cosegd.open(store).status()
    assert ([run["id"] for run in status["runs"]], status["pending"]) == ([2, 3, 5, 6, 8, 9], 0)
    assert shown.items() < contents(store).items()
    assert len(cosegd.open(store, kind="regions")) == regions
