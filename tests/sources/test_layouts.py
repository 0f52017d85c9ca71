import shutil
import subprocess
import sys

import numpy as np
import pytest

import cosegd
from cosegd.errors import UsageError
from cosegd.sources.opening import open_source
from tests.sources.packing import (
    CLASSES,
    FILES,
    FLAT,
    KAGGLE,
    LAYOUTS,
    SOLUTION,
    TARS,
    WNIDS,
    contents,
    tar,
    under,
    write,
)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_files(tmp_path, layout):
    files, name = LAYOUTS[layout]
    source = open_source(str(write(tmp_path, files) / name))
    assert source.labels() == list(WNIDS)
    assert contents(source) == CLASSES
    assert not source.faults
    assert contents(source.location) == CLASSES
    assert not source.listing("absent").entries


def test_every_kind_of_layout_gives_the_same_masks(tmp_path, run_scripted):
    found = []
    for layout in ("folders", "tar of tars", "Kaggle's zip", "Kaggle's val", "manifest"):
        files, name = LAYOUTS[layout]
        store = tmp_path / f"{layout}.cosegd"
        run_scripted(write(tmp_path / layout, files) / name, store)
        found.append({f"{r.label}/{r.path}": r.mask for r in cosegd.open(store).images()})
    assert found[0].keys() == FILES.keys()
    for masks in found[1:]:
        np.testing.assert_equal(masks, found[0])


def test_the_splits_that_are_left_out_are_named(tmp_path):
    (note,) = open_source(str(write(tmp_path, KAGGLE))).notes
    assert all(str(tmp_path / "ILSVRC/Data/CLS-LOC" / s) in note for s in ("train", "val", "test"))


@pytest.mark.parametrize(
    "names", [("train", "val"), ("Training", "Test"), ("train2017", "val2017")]
)
@pytest.mark.parametrize("inside", ["cat/1.jpg", "1.jpg"])
def test_splits_are_never_taken_for_classes(tmp_path, names, inside):
    write(tmp_path, {f"{name}/{inside}": b"x" for name in names})
    with pytest.raises(UsageError, match="splits, not classes"):
        open_source(str(tmp_path))


def test_a_railway_train_is_a_class(tmp_path):
    source = open_source(str(write(tmp_path, {"train/1.jpg": b"x", "cat/1.jpg": b"y"})))
    assert source.labels() == ["cat", "train"]
    assert not source.notes


def test_train_and_val_among_classes_are_remarked_on(tmp_path):
    write(tmp_path, {f"{name}/1.jpg": b"x" for name in ("train", "val", "cat")})
    assert "not as splits" in open_source(str(tmp_path)).notes[0]


@pytest.mark.parametrize("name", ["val", "ILSVRC2012_img_val.tar", "."])
def test_the_validation_set_needs_its_solution(tmp_path, name):
    write(tmp_path, {name: tar(FLAT)} if name.endswith("tar") else under("val", FLAT))
    with pytest.raises(UsageError, match=r"needs a LOC_val_solution\.csv"):
        open_source(str(tmp_path / name))


def test_validation_images_that_the_solution_lacks_are_counted(tmp_path):
    write(tmp_path, under("val", FLAT) | {"val/extra.jpg": b"x", "LOC_val_solution.csv": SOLUTION})
    source = open_source(str(tmp_path / "val"))
    assert contents(source) == CLASSES
    assert "1 image not in it, such as extra.jpg" in source.notes[-1]


def test_a_class_of_validation_images_needs_no_solution(tmp_path):
    write(tmp_path, under("dogs", FLAT))
    assert contents(tmp_path / "dogs") == {"dogs": FLAT}


def test_a_tar_beside_its_unpacked_folder_counts_once(tmp_path):
    source = open_source(str(write(tmp_path, FILES | TARS)))
    assert contents(source) == CLASSES
    assert len(source.notes) == len(TARS)


def test_the_shared_validation_images_get_their_classes(tmp_path, shared):
    data = shared / "data/imagenet"
    (tmp_path / "val").mkdir()
    for image in data.glob("images/*/*"):
        (tmp_path / "val" / image.name).symlink_to(image)
    shutil.copy(data / "LOC_val_solution.csv", tmp_path)
    assert contents(tmp_path / "val") == contents(data / "images")


def test_listing_imports_no_heavy_library():
    code = (
        "import sys, cosegd.sources.selection, cosegd.sources.reading;"
        "assert not {'numpy', 'PIL', 'fsspec'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
