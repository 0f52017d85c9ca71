from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import cosegd
from cosegd.api import jobs
from cosegd.cli import cosegd as command
from cosegd.errors import UsageError
from cosegd.sources import composed


@pytest.fixture
def demo(client, monkeypatch):
    """The command, on the tests' cluster."""
    monkeypatch.setattr(cosegd, "run", partial(jobs.run, client=client), raising=False)
    return lambda *words: CliRunner().invoke(
        command, ["demo", *map(str, words)], catch_exceptions=False
    )


def test_an_image_depends_on_its_seed_alone():
    (alone,) = composed.compose(["cup"], 1)
    among = list(composed.compose(["cat", "cup"], 2))[2]
    assert np.array_equal(alone.rgb, among.rgb)
    assert not np.array_equal(alone.mask, next(composed.compose(["cup"], 1, seed=1)).mask)


def test_the_demo_finds_its_objects_and_draws_them(demo, tmp_path):
    output = demo("--out", tmp_path).output
    results = cosegd.open(tmp_path / "masks.cosegd")
    overlaps = []
    for truth in composed.compose():
        mask = results.image(truth.label, truth.name).mask
        overlaps.append((mask & truth.mask).sum() / (mask | truth.mask).sum())
        assert (tmp_path / "overlays" / truth.label / truth.name).exists()
    assert np.mean(overlaps) > 0.8
    with Image.open(output.splitlines()[-1].removeprefix("Open ")) as sheet:
        assert sheet.width > sheet.height > 800

    composed.write_composed(tmp_path / "mine", ["cat"], per_class=1, seed=5)
    demo("--out", tmp_path, "--images", tmp_path / "mine")
    drawn = {file.relative_to(tmp_path).as_posix() for file in tmp_path.glob("overlays/*/*")}
    assert drawn == {"overlays/cat/01.jpg"}


def test_the_demo_keeps_out_of_a_folder_that_is_not_its_own(tmp_path):
    (tmp_path / "photos").mkdir()
    result = CliRunner().invoke(command, ["demo", "--out", str(tmp_path)])
    assert isinstance(result.exception, UsageError)
    assert [path.name for path in tmp_path.rglob("*")] == ["photos"]
