"""The default recipe on a real cluster, called as people call it."""

import pickle
import shutil
import subprocess
import sys
from functools import partial

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from PIL import Image

import cosegd
from cosegd.methods.common.hierarchy import shared_borders
from cosegd.sources.composed import write_composed
from tests.engine.driving import contents

PROGRAM = """
import cosegd
print("started")
results = cosegd.run({photos!r}, store="masks.cosegd", group_size=3, workers=1)
"""


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api") / "photos"
    write_composed(folder, ["cup"], per_class=6)
    return folder


@pytest.fixture(scope="module")
def by_two_workers(photos, client):
    store = photos.with_name("store")
    return cosegd.run(photos, store, group_size=3, client=client, progress=False)


def test_a_script_with_no_main_guard_and_one_worker_gets_the_masks_of_two(
    photos, by_two_workers, tmp_path
):
    (tmp_path / "script.py").write_text(PROGRAM.format(photos=str(photos)))
    ran = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
    assert (ran.returncode, ran.stdout.split()) == (0, [b"started"]), ran.stderr
    assert contents(tmp_path / "masks.cosegd") == contents(by_two_workers.store)
    assert all(result.area for result in by_two_workers)


def test_a_notebook_runs_a_job_and_shows_a_result(photos, tmp_path):
    code = PROGRAM.format(photos=str(photos / "cup/01.jpg")) + "results[0]"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    *streams, shown = notebook.cells[0].outputs
    assert "Dashboard: http://127.0.0.1" in "".join(stream.text for stream in streams)
    assert "image/png" in shown.data


def test_cosegment_agrees_with_the_engine(by_two_workers):
    """Not to the pixel: the engine orders images by their files' hashes, which arrays lack."""
    masks = cosegd.cosegment([Image.open(result.source) for result in by_two_workers], group_size=3)
    for mask, result in zip(masks, by_two_workers, strict=True):
        assert np.sum(mask & result.mask) > 0.95 * np.sum(mask | result.mask)


@pytest.mark.parametrize("recipe", ["semantic", "classic"])
def test_the_stored_steps_fit_together_until_they_are_pruned(photos, client, tmp_path, recipe):
    run = partial(cosegd.run, photos, tmp_path, limit=1, recipe=recipe, client=client)
    (result,) = run()
    hierarchy, W, descriptors = result.hierarchy, result.affinity, result.descriptors
    assert W.shape == (len(descriptors),) * 2 == (hierarchy.starts[-1],) * 2
    assert (W != W.T).nnz == 0
    leaves = hierarchy.layer(0)
    assert 0 < W[leaves, leaves].nnz <= shared_borders(hierarchy.leaves).nnz
    assert np.allclose(np.linalg.norm(descriptors, 2 if recipe == "semantic" else 1, axis=1), 1)
    run(prune=True)
    with pytest.raises(cosegd.CosegdError, match="pruned"):
        _ = result.hierarchy


def test_a_stored_model_needs_only_the_index_and_agrees_with_its_job(by_two_workers, tmp_path):
    shutil.copy(by_two_workers.store / "cosegd.sqlite", tmp_path)
    model, result = cosegd.open(tmp_path).model("cup"), by_two_workers[0]
    found = pickle.loads(pickle.dumps(model)).predict(Image.open(result.source))
    assert (found.present, found.mask.shape) == (True, result.mask.shape)
    assert found.confidence == pytest.approx(result.confidence, abs=0.05)
    assert np.sum(found.mask & result.mask) > 0.95 * np.sum(found.mask | result.mask)
    assert np.array_equal(sum(each.mask for each in found.instances), found.mask)


def test_predict_takes_the_models_own_settings(photos, by_two_workers, client, tmp_path):
    options = {"client": client, "progress": False, "limit": 2}
    found = cosegd.predict(photos, by_two_workers.store, tmp_path / "other", **options)
    assert (found.summary["fitted"], str(found[0].settings)) == (0, str(by_two_workers[0].settings))
    for new, old in zip(found, by_two_workers[:2], strict=True):
        assert np.sum(new.mask & old.mask) > 0.95 * np.sum(new.mask | old.mask)
    with pytest.raises(cosegd.CosegdError, match="--keep-models"):
        cosegd.predict(photos, by_two_workers.store, by_two_workers.store, **options)
