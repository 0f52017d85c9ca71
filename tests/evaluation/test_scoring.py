import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import cosegd
from cosegd.errors import CosegdError
from tests.results.stores import Photo, add_run, block


def write_truth(folder, masks):
    for name, mask in masks.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(mask).save(folder / name)
    return folder


def test_means_are_by_class_and_everything_unscored_is_counted(store, tmp_path, command):
    half = block(0, 0, 16, 24)
    masks = {"cat/a.png": block(4, 6, 20, 18), "cat/deep/c.png": block(1, 1, 3, 3)}
    masks |= {"cat/cut.png": half, "dog/a.png": half, "cow/b.png": half}
    truth = write_truth(tmp_path / "truth", masks)
    scores = cosegd.evaluate(store, truth)
    assert scores == json.loads(command("evaluate", store, "--truth", truth, "--json").stdout)
    # The absent image and the refused one count as empty masks.
    assert [row["jaccard"] for row in scores["classes"].values()] == [33.33, 50]
    assert (scores["jaccard"], scores["images"]) == (41.67, 4)
    assert (scores["images_without_truth"], scores["truths_without_mask"]) == (2, 2)
    assert cosegd.evaluate(store, truth, label="cat", guess=True)["jaccard"] == 66.67
    assert cosegd.evaluate(store, truth, min_confidence=0.5)["jaccard"] == 75
    text = command("evaluate", store, "--truth", truth).stdout
    assert "41.7" in text and "2 images had no truth, such as cat/b.jpg" in text


def test_truth_that_does_not_fit_is_one_clear_line(store, tmp_path, command):
    truth = tmp_path / "truth"
    assert command("evaluate", store, "--truth", truth).returncode == 2
    write_truth(truth, {"cat/z.png": block(0, 0, 1, 1)})
    assert "no truth in" in command("evaluate", store, "--truth", truth).stderr
    write_truth(truth, {"cat/a.png": block(0, 0, 1, 1, (5, 6))})
    with pytest.raises(CosegdError, match=r"truth/cat/a\.png is 6x5, and its image 32x24"):
        cosegd.evaluate(store, truth)


def test_no_truth_names_what_was_passed_over(store, tmp_path):
    (tmp_path / "a.npy").touch(), (tmp_path / "b.NPY").touch()
    with pytest.raises(CosegdError, match=r"5 among the store's own images, 2 \.npy"):
        cosegd.evaluate(store, tmp_path)


def test_an_image_that_is_rightly_absent_lowers_no_score(store, tmp_path):
    masks = {"cat/a.png": block(4, 6, 20, 18), "cat/deep/c.png": block(0, 0, 0, 0)}
    scores = cosegd.evaluate(store, write_truth(tmp_path / "truth", masks))
    assert (scores["jaccard"], scores["accuracy"], scores["images"]) == (100, 100, 2)


def test_an_unmatched_row_is_named_as_its_table_spells_it(store, tmp_path):
    table = tmp_path / "boxes.csv"
    table.write_text("ImageId,PredictionString\nILSVRC2012_val_7,n02105412 3 13 34 29\n")
    with pytest.raises(CosegdError, match="ILSVRC2012_val_7 in"):
        cosegd.evaluate(store, table)


def test_the_object_can_be_named(store, tmp_path, command):
    values = (block(4, 6, 20, 18) * 40 + block(0, 0, 32, 6) * 41).astype(np.uint8)
    truth = write_truth(tmp_path / "truth", {"cat/a.png": values})
    for option, jaccard in (("cat=40,dog=41", 100), ("41", 0), ("any", 50)):
        done = command("evaluate", store, "--truth", truth, "--object", option, "--json")
        assert json.loads(done.stdout)["jaccard"] == jaccard
    assert command("evaluate", store, "--truth", truth, "--object", "1,cat=2").returncode == 2


def reference(shared, mode, store, truth, format="png"):
    out = store.parent / "out"
    cosegd.open(store).export(out, format)
    done = subprocess.run(
        [sys.executable, shared / "tools/score.py", mode, out, truth],
        capture_output=True,
        check=True,
    )
    return json.loads(done.stdout)


def stand_ins(images, truth, copy, make):
    """A few images of each class, with their truth copied, and masks that follow brightness."""
    classes = {}
    for folder in sorted(images.iterdir())[:3]:
        (copy / folder.name).mkdir(parents=True)
        for file in sorted(folder.iterdir())[:4]:
            shutil.copy(next((truth / folder.name).glob(f"{file.stem}.*")), copy / folder.name)
            grey = np.array(Image.open(file).convert("L"))
            classes.setdefault(folder.name, {})[file.name] = make(grey, file.read_bytes())
    return classes


@pytest.mark.parametrize(
    ("data", "mode", "measures"),
    [("voc", "masks", ("jaccard", "accuracy")), ("imagenet", "boxes", ("corloc",))],
)
def test_agreement_with_the_reference_scorer(shared, tmp_path, data, mode, measures):
    root, store, truth = shared / "data" / data, tmp_path / "store", tmp_path / "truth"
    classes = stand_ins(root / "images", root / mode, truth, lambda g, d: Photo(g < 110, data=d))
    add_run(store, classes)
    ours, theirs = cosegd.evaluate(store, truth), reference(shared, mode, store, truth)
    for measure in (*measures, "images"):
        assert 0 < ours[measure] == pytest.approx(theirs[measure], abs=0.06)
    # The data set's own top folder, photographs and all, and the table of the same boxes.
    for place in (root, *root.glob("*.csv")):
        assert cosegd.evaluate(store, place)["classes"] == ours["classes"]


def test_regions_agree_with_the_reference_scorer(shared, tmp_path, command):
    def levels(grey, data):
        return Photo(None, None, maps={f"k{k}": grey // (256 // k) for k in (2, 8)}, data=data)

    root, store, truth = shared / "data/bsds300", tmp_path / "store", tmp_path / "truth"
    add_run(store, stand_ins(root / "images", root / "groundTruth", truth, levels), kind="regions")
    ours, theirs = (
        cosegd.evaluate(store, truth),
        reference(shared, "regions", store, truth, "regions"),
    )
    for scores in (ours, theirs):
        scores["fixed_k"]["best"] = scores["best_k_per_image"]
    for k, row in theirs["fixed_k"].items():
        assert {name: ours["fixed_k"][k][name] for name in row} == pytest.approx(row, abs=1e-4)
    assert (
        f"{ours['fixed_k']['8']['bde']:.4f}" in command("evaluate", store, "--truth", root).stdout
    )


def test_each_annotators_seg_file_counts(tmp_path):
    photo = Photo(None, None, maps={"k2": np.array([[0, 0, 1, 1]], np.uint8)})
    add_run(tmp_path / "store", {"test": {"42.jpg": photo}}, kind="regions")
    for user, last in (("1102", 1), ("1103", 2)):
        (tmp_path / "human" / user).mkdir(parents=True)
        text = f"width 4\nheight 1\ndata\n0 0 0 {last}\n1 0 {last + 1} 3\n"
        (tmp_path / "human" / user / "42.seg").write_text(text)
    assert cosegd.evaluate(tmp_path / "store", tmp_path / "human")["fixed_k"]["2"]["pri"] == 0.75
