import csv
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

import cosegd
from cosegd.errors import CosegdError, UsageError
from cosegd.export import FORMATS, webdataset
from cosegd.export.coco import run_lengths
from cosegd.export.folder import ExportFolder
from cosegd.export.formats import write_regions
from cosegd.export.job import exporting
from cosegd.export.names import folder_names, ignoring_case, is_safe, stems
from cosegd.markers import EXPORT_LIST
from tests.results.stores import Photo, add_run, block

PETS = ["cat/a.png", "cat/b.png", "cat/deep/c.png", "dog/a.png", "dog/none.png"]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.name != EXPORT_LIST)
    return sorted(path.relative_to(folder).as_posix() for path in found)


def listed(folder):
    return [json.loads(line) for line in (folder / EXPORT_LIST).read_text().splitlines()]


def pixels(file):
    return np.array(Image.open(file))


def test_png(store, out, command):
    done = command("export", store, "--format", "png", "--out", out)
    assert "wrote 5 files" in done.stdout and "recipe toy" in done.stdout
    assert files(out) == PETS
    assert np.array_equal(pixels(out / "cat/a.png"), block(4, 6, 20, 18) * 255)
    assert not pixels(out / "cat/deep/c.png").any()
    header, first, *_, last = listed(out)
    assert (header["recipe"], last) == ("toy", {"complete": True, "images": 5})
    assert (first["file"], first["path"], first["orientation"]) == ("cat/a.png", "a.jpg", 1)
    command("export", store, "--out", out, "--guess", "--absent", "--classes", "Cat")
    assert np.array_equal(pixels(out / "cat/deep/c.png"), block(1, 1, 3, 3) * 255)


@pytest.mark.filterwarnings("ignore:__array__ implementation")
def test_pycocotools_reads_the_same_masks(store, out):
    results = cosegd.open(store)
    results.export(out, "coco")
    coco = COCO(out / "annotations.json")
    assert (len(coco.imgs), len(coco.anns)) == (5, 3)
    for annotation in coco.anns.values():
        result = results.image(*coco.imgs[annotation["image_id"]]["file_name"].split("/", 1))
        assert np.array_equal(coco.annToMask(annotation), result.mask)
        assert annotation["bbox"] == coco_masks.toBbox(annotation["segmentation"]).tolist()
        assert (annotation["area"], annotation["score"]) == (result.area, result.confidence)
        assert coco.cats[annotation["category_id"]]["name"] == result.label


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9)), st.sampled_from([1, 7, 60]))
def test_run_lengths_equal_pycocotools(mask, scale):
    mask = mask.repeat(scale, 0).repeat(scale, 1)
    theirs = coco_masks.encode(np.asfortranarray(mask, np.uint8))
    assert run_lengths(mask) == theirs["counts"].decode()


def test_an_export_says_when_the_job_is_not_complete(store, out):
    assert "pending" not in str(cosegd.open(store).export(out))
    add_run(store, {}, pending={"cow": ("describe", 7)})
    assert "7 images pending" in str(cosegd.open(store).export(out))


def test_a_classes_index_does_not_depend_on_the_filter(store, out):
    cosegd.open(store).export(out, "labels", label="dog")
    assert json.loads((out / "classes.json").read_text()) == ["background", "cat", "dog"]
    assert (pixels(out / "dog/a.png") == 2).all()


def test_many_classes_get_sixteen_bits(tmp_path, out):
    add_run(tmp_path / "store", {f"{n:03}": {"a.jpg": Photo()} for n in range(1, 258)})
    cosegd.open(tmp_path / "store").export(out, "labels", label="257")
    assert np.array_equal(pixels(out / "257/a.png"), block(4, 6, 20, 18) * 257)


def test_cutouts_and_overlays(store, out):
    results = cosegd.open(store)
    results.export(out, "cutout")
    assert np.array_equal(pixels(out / "cat/b.png"), results[1].cutout)
    results.export(out, "overlay")
    assert files(out) == [name.replace(".png", ".jpg") for name in PETS]
    assert np.abs(pixels(out / "cat/a.jpg") - results[0].overlay.astype(int)).mean() < 15


def test_webdataset_shards_are_upright_and_mixed(tmp_path, out, monkeypatch):
    upright = Image.open(io.BytesIO(Photo().encoded()))
    exif, plain, turned = Image.Exif(), io.BytesIO(), io.BytesIO()
    exif[274] = 6
    upright.save(plain, "JPEG")
    upright.transpose(Image.Transpose.ROTATE_90).save(turned, "JPEG", exif=exif)
    cats = {
        "p.1.jpg": Photo(data=plain.getvalue()),
        "t.jpg": Photo(data=turned.getvalue(), orientation=6),
    }
    add_run(tmp_path / "store", {"cat": cats, "dog": {f"{n}.png": Photo() for n in range(3)}})
    monkeypatch.setattr(webdataset, "SHARD_IMAGES", 2)
    assert cosegd.open(tmp_path / "store").export(out, "webdataset").images == 5
    samples = {}
    for shard in sorted(out.glob("*.tar")):
        with tarfile.open(shard) as archive:
            for member in archive:
                key, _, field = member.name.partition(".")
                samples.setdefault((shard, key), {})[field] = archive.extractfile(member).read()
    assert [sample["cls"] for sample in samples.values()] == [b"1", b"2", b"1", b"2", b"2"]
    for sample in samples.values():
        red = pixels(io.BytesIO(sample["jpg"]))[..., 0] > 115
        assert (red == (pixels(io.BytesIO(sample["mask.png"])) > 0)).mean() > 0.98
    by_path = {json.loads(sample["json"])["path"]: sample for sample in samples.values()}
    assert by_path["p.1.jpg"]["jpg"] == plain.getvalue()
    assert json.loads(by_path["t.jpg"]["json"])["orientation"] == 6


def test_names_stay_text_in_a_spreadsheet(tmp_path, out):
    paths = ["=1+1.jpg", " @x.jpg", "'q.jpg", 'a;=2,"b"\n.jpg', "\udcff.jpg"]
    add_run(tmp_path / "store", {"-cat": dict.fromkeys(paths, Photo())})
    cosegd.open(tmp_path / "store").export(out, "csv")
    with open(out / "results.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    expected = {"'=1+1.jpg", "' @x.jpg", "''q.jpg", paths[3], "\\udcff.jpg"}
    assert {row["path"] for row in rows} == expected
    assert [rows[0][c] for c in ("label", "area", "x1", "present")] == [
        "'-cat",
        "192",
        "20",
        "True",
    ]


def test_parts_and_regions(tmp_path, out):
    store, labels = tmp_path / "store", (np.arange(24 * 32).reshape(24, 32) % 5).astype(np.uint8)
    add_run(store, {"cat": {"a.jpg": Photo(maps={"parts": labels})}})
    with pytest.raises(UsageError, match="needs regions"):
        cosegd.open(store).export(out, "regions")
    split = Photo(None, None, maps={"k0": labels, "k300": labels.astype(np.uint16) * 70})
    add_run(store, {"x": {"a.jpg": split}}, recipe="segment", kind="regions")
    cosegd.open(store).export(out, "parts")
    assert np.array_equal(pixels(out / "cat/a.png"), labels)
    cosegd.open(store).export(out, "regions")
    assert files(out) == ["x/a.k0.png", "x/a.k300.png"]
    assert pixels(out / "x/a.k300.png").max() == 280
    for _ in range(2):
        images = cosegd.open(store, kind="regions").images()
        with exporting(images, out, "regions", keep_earlier=True) as job:
            write_regions(job, class_folders=False)
            assert job.finish().left == 2
    assert files(out) == ["a.k0.png", "a.k300.png", "x/a.k0.png", "x/a.k300.png"]
    assert cosegd.open(store).export(out).removed == 4


def test_colliding_files_keep_their_extension_whatever_the_filter(tmp_path, out):
    photos = {"a.jpg": Photo(confidence=0.9), "a.png": Photo(confidence=0.1), "b.jpg": Photo()}
    add_run(tmp_path / "store", {"cat": photos})
    cosegd.open(tmp_path / "store").export(out, min_confidence=0.3)
    assert files(out) == ["cat/a.jpg.png", "cat/b.png"]


@pytest.mark.parametrize(
    ("paths", "fold", "expected"),
    [
        ("a.jpg a.png a.jpg.png", str, "a.jpg a.png a.jpg.png"),
        ("a.jpg a.png/b.jpg", str, "a.jpg a.png/b"),
        ("A.jpg a.png", str, "A a"),
        ("A.jpg a.png", ignoring_case, "A.jpg a.png"),
    ],
)
def test_stems(paths, fold, expected):
    assert list(stems(paths.split(), [".png"], fold).values()) == expected.split()


PARTS = st.sampled_from(
    ["a", "A", "a.jpg", "a.JPG", "a.png", "a.jpg.png", "a.png.png", "..", "", "é" * 200]
)


@given(st.sets(st.lists(PARTS, min_size=1, max_size=3).map("/".join), max_size=30), st.booleans())
def test_names_are_safe_and_never_shared(paths, ignore_case):
    fold = ignoring_case if ignore_case else str
    names = stems(sorted(paths), [".png"], fold)
    assert names == stems(sorted(paths, reverse=True), [".png"], fold)
    written = {fold(f"{name}.png") for name in names.values()}
    assert len(written) == len(paths)
    assert all(is_safe(part) for name in written for part in name.split("/"))
    assert not any(other.startswith(f"{name}/") for name in written for other in written)
    folders = folder_names(paths, ["a"], fold).values()
    assert len({fold(name) for name in folders if is_safe(name)} - {"a"}) == len(paths)


@pytest.mark.parametrize("format", [name for name in FORMATS if name not in ("parts", "regions")])
def test_no_name_leads_out_of_the_folder(tmp_path, format):
    paths = [
        "../../up.jpg",
        f"{tmp_path}/abs.jpg",
        "x" * 255,
        "d/" * 1500 + "e.jpg",
        "\udcff\n.jpg",
        "\ud800\0",
    ]
    labels = ["..", "a/b", EXPORT_LIST, "classes.json"]
    add_run(tmp_path / "store", {label: dict.fromkeys(paths, Photo()) for label in labels})
    before, out = files(tmp_path), tmp_path / "1/2/out"
    for _ in range(2):
        assert cosegd.open(tmp_path / "store").export(out, format).images == 24
    assert files(out) == sorted(entry["file"] for entry in listed(out)[1:-1])
    assert [name for name in files(tmp_path) if not name.startswith("1/2/out/")] == before


def test_a_second_export_removes_only_its_own_stale_files(store, out, command):
    cosegd.open(store).export(out)
    (out / "cat/notes.txt").write_text("mine")
    (out / "cat/b.png").write_bytes(b"corrected")
    done = command("export", store, "--out", out, "--min-confidence", "0.5")
    assert "removed 2 stale files" in done.stdout and "left 1 file" in done.stdout
    assert files(out) == ["cat/a.png", "cat/b.png", "cat/notes.txt", "dog/a.png"]
    assert not (out / "cat/deep").exists()


@pytest.mark.parametrize(
    "obstacle", ["file", "edited", "folder", "file-as-folder", "link", "linked-folder", "list"]
)
def test_anything_in_the_way_stops_an_export_before_it_writes(
    store, tmp_path, out, obstacle, command
):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    cosegd.open(store).export(out, label=None if obstacle == "edited" else "cat")
    if obstacle in ("file", "folder", "link"):
        (out / "dog").mkdir()
    {
        "file": lambda: (out / "dog/none.png").write_bytes(b"truth"),
        "edited": lambda: (out / "dog/none.png").write_bytes(b"corrected"),
        "folder": lambda: (out / "dog/none.png").mkdir(),
        "file-as-folder": lambda: (out / "dog").write_text("mine"),
        "link": lambda: (out / "dog/none.png").symlink_to(elsewhere / "new.png"),
        "linked-folder": lambda: (out / "dog").symlink_to(elsewhere),
        "list": lambda: (out / EXPORT_LIST).write_text("mine"),
    }[obstacle]()
    before = {name: (out / name).read_bytes() for name in [*files(out), EXPORT_LIST]}
    done = command("export", store, "--out", out, "--guess")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert before == {name: (out / name).read_bytes() for name in [*files(out), EXPORT_LIST]}
    assert not os.listdir(elsewhere)


def test_a_list_cannot_make_an_export_delete_outside_its_folder(store, tmp_path, out):
    cosegd.open(store).export(out)
    (out / "cat").rename(tmp_path / "kept")
    (out / "link").symlink_to(tmp_path / "kept")
    header, entry, *rest = listed(out)
    names = ["../kept/a.png", "link/a.png", str(tmp_path / "kept/a.png")]
    lines = [header, *rest, *({**entry, "file": name} for name in names)]
    (out / EXPORT_LIST).write_text("".join(json.dumps(line) + "\n" for line in lines))
    cosegd.open(store).export(out)
    assert (tmp_path / "kept/a.png").exists()


def test_exports_and_photographs_stay_apart(store, tmp_path):
    results, photos = cosegd.open(store), tmp_path / "photos"
    before = files(photos)
    for folder, cause in (
        (photos, "is a source"),
        (photos / "cat", "holds images"),
        (store, "is a store"),
    ):
        with pytest.raises(UsageError, match=cause):
            results.export(folder)
    (photos / "dog").rename(tmp_path / "dog")
    (photos / "dog").symlink_to(tmp_path / "dog")
    with pytest.raises(UsageError, match="would be in a source"):
        results.export(tmp_path)
    assert files(photos) + [f"dog/{name}" for name in files(tmp_path / "dog")] == before
    for _ in range(2):
        assert results.export(photos / "masks").files == 5


def test_a_lost_image_costs_only_itself(store, tmp_path, out):
    (tmp_path / "photos/cat/a.jpg").unlink()
    with pytest.raises(
        CosegdError, match=r"1 image could not be exported, and 4 could.*cat/a\.jpg"
    ):
        cosegd.open(store).export(out, "cutout")
    assert files(out) == PETS[1:]
    assert "complete" not in listed(out)[-1]
    shutil.rmtree(tmp_path / "photos")
    for format in ("overlay", "webdataset"):
        with pytest.raises(CosegdError, match="5 images could not"):
            cosegd.open(store).export(out, format)
    assert files(out) == PETS[1:]


@pytest.mark.parametrize(("call", "count"), [("unlink", 4), ("replace", 1), ("replace", 4)])
def test_the_next_export_cleans_up_after_a_killed_one(store, out, call, count):
    cosegd.open(store).export(out, "overlay")
    code = f"""if True:
        import itertools, os, sys, cosegd
        real, calls = os.{call}, itertools.count(1)
        os.{call} = lambda *paths: os._exit(9) if next(calls) == {count} else real(*paths)
        cosegd.open(sys.argv[1]).export(sys.argv[2])
    """
    assert subprocess.run([sys.executable, "-c", code, store, out]).returncode == 9
    assert "complete" not in listed(out)[-1]
    assert all(pixels(file).shape == (24, 32) for file in out.rglob("*.png"))
    with open(out / EXPORT_LIST, "a") as file:
        file.write('{"file": "cut sho')
    cosegd.open(store).export(out, label="dog")
    assert files(out) == PETS[3:]


def test_two_exports_never_share_a_folder(store, out):
    with ExportFolder(out, {}), pytest.raises(CosegdError, match="another export"):
        cosegd.open(store).export(out)
