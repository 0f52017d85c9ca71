import json
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from skimage import data

import cosegd
from cosegd.cli import segment as module
from cosegd.engine.request import Request
from cosegd.errors import CosegdError, UsageError
from cosegd.sources.opening import open_source

PHOTO = data.coffee()[::5, ::5]


@pytest.fixture
def segment(client, monkeypatch, tmp_path):
    """The command, on the tests' cluster, in an empty folder."""
    monkeypatch.setattr(module, "Request", partial(Request, client=client))
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(module.command, line, catch_exceptions=False)


@pytest.fixture
def photos(tmp_path):
    """Saves a different view of the photo under each name."""

    def save(*names):
        for shift, name in enumerate(names):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(PHOTO[shift:]).save(tmp_path / name)

    return save


def written(folder):
    return sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*.png"))


def read(file):
    with Image.open(file) as image:
        return np.array(image)


def test_a_folder_is_mirrored_with_the_maps_that_python_gives(segment, photos, tmp_path):
    photos("in/a.png", "in/a.jpg", "in/deep/b.jpg")
    (tmp_path / "in/bad.jpg").write_text("no image")
    first = json.loads(segment("in -k 4,auto --out out --json").stdout)
    assert (first["described"], first["refused"]) == (3, 1)
    assert written(tmp_path / "out") == [
        f"{stem}.k{k}.png" for stem in ("a.jpg", "a.png", "deep/b") for k in (0, 4)
    ]
    assert np.array_equal(read("out/a.png.k4.png"), cosegd.segment(PHOTO, 4))
    assert np.array_equal(read("out/a.png.k0.png"), cosegd.segment(PHOTO))

    (tmp_path / "out/deep/b.k4.png").unlink()
    again = json.loads(segment("in -k auto,4 --out out --json").stdout)
    assert (again["described"], again["solved"]) == (0, 0)
    other = json.loads(segment("in -k 6 --out out --json").stdout)
    assert (other["described"], other["solved"]) == (0, 3)
    assert len(written(tmp_path / "out")) == 9


def test_only_the_named_images_are_written_and_none_is_lost(segment, photos, tmp_path):
    photos("x/a.jpg", "x/b.jpg", "y/b.jpg", "y/c.jpg", "z/x/a.jpg")
    segment("x/a.jpg -k 2 --out out")
    segment("x/b.jpg y -k 3 --out out")
    assert written(tmp_path / "out") == ["a.k2.png", "c.k3.png", "x/b.k3.png", "y/b.k3.png"]
    segment("z/x/a.jpg -k 2 --out out")
    assert read("out/a.k2.png").shape == PHOTO[4:].shape[:2]


def test_a_file_that_it_did_not_make_is_never_replaced(segment, photos, tmp_path):
    photos("in/a.jpg", "in/b.jpg", "out/b.k2.png")
    before = (tmp_path / "out/b.k2.png").read_bytes()
    with pytest.raises(CosegdError, match="is in the way"):
        segment("in -k 2 --out out")
    assert written(tmp_path / "out") == ["b.k2.png"]
    assert (tmp_path / "out/b.k2.png").read_bytes() == before


def test_maps_inside_the_source_are_not_taken_for_photos(segment, photos):
    photos("in/a.jpg")
    for _ in range(2):
        assert json.loads(segment("in --out in/maps --json").stdout)["images"] == 1


def test_maps_beside_a_photo_neither_hide_it_nor_pass_for_photos(segment, photos, tmp_path):
    photos("all/mine/a.jpg")
    segment("all/mine/a.jpg -k 2 --out all/mine")
    segment("all/mine/a.jpg -k 3 --out all/mine")
    assert written(tmp_path / "all") == ["mine/a.k2.png", "mine/a.k3.png"]
    for source in ("all", "all/mine"):
        listing = open_source(str(tmp_path / source)).listing("mine")
        assert ([entry.path for entry in listing.entries], listing.other_files) == (["a.jpg"], 0)


def test_a_store_keeps_layers_and_affinities(segment, photos, tmp_path):
    photos("in/a.png")
    segment("in -k 5 --layers --affinity 60,30 --store store")
    results = cosegd.open("store")
    (result,) = results
    assert result.ks == [5]
    assert np.array_equal(result.map("layer2-k5"), cosegd.segment(PHOTO, 5, layer=2))
    assert result.map("affinity")[30, 60] == 255 > 100 > np.median(result.map("affinity"))
    results.export("out", "regions")
    assert written(tmp_path / "out") == [f"in/a.{name}.png" for name in result.map_names]
    assert len(result.map_names) == 5


def test_descriptors_give_what_python_gives(segment, photos):
    photos("a.png")
    segment("a.png -k 5 --descriptors --out out")
    assert np.array_equal(read("out/a.k5.png"), cosegd.segment(PHOTO, 5, descriptors=True))
    assert not np.array_equal(read("out/a.k5.png"), cosegd.segment(PHOTO, 5))


def test_an_image_that_cannot_give_k_is_refused_alone(segment, photos, tmp_path):
    photos("in/a.jpg")
    Image.new("RGB", (20, 20)).save(tmp_path / "in/plain.png")
    assert (
        "plain.png: K is 3, and this image can give at most 1" in segment("in -k 3 --out o").stderr
    )
    assert written(tmp_path / "o") == ["a.k3.png"]
    with pytest.raises(CosegdError, match="refused 1 image"):
        segment("in -k 3 --out o --strict")
    assert json.loads(segment("in -k 1 --out o --json").stdout)["refused"] == 0


@pytest.mark.parametrize(
    "line",
    [
        "in",
        "in --out out --store store",
        "in --out in",
        "in --out in/a.jpg",
        "missing --out out",
        "in --out out -k 0",
        "in --out out -k ten",
        "in --out out -k ,",
        "in --out out --affinity 3",
        "in --out out --solver fast",
    ],
)
def test_a_wrong_call_leaves_nothing_behind(segment, photos, tmp_path, line):
    photos("in/a.jpg")
    with pytest.raises(UsageError):
        segment(line)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.jpg", "in"]
