import json
import os
import shutil
import subprocess
import sys

import pytest

import cosegd
from cosegd.errors import CosegdError, UsageError
from cosegd.export.folder import ExportFolder
from cosegd.markers import EXPORT_LIST
from tests.export.reading import files, listed, pixels

PETS = ["cat/a.png", "cat/b.png", "dog/a.png", "dog/none.png"]


def test_a_second_export_removes_only_its_own_stale_files(store, out, command):
    cosegd.open(store).export(out, empty=True)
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
        assert results.export(photos / "masks").files == 4


def test_a_lost_image_costs_only_itself(store, tmp_path, out):
    (tmp_path / "photos/cat/a.jpg").unlink()
    with pytest.raises(
        CosegdError, match=r"1 image could not be exported, and 3 could.*cat/a\.jpg"
    ):
        cosegd.open(store).export(out, "cutout")
    assert files(out) == PETS[1:]
    assert "complete" not in listed(out)[-1]
    shutil.rmtree(tmp_path / "photos")
    for format in ("overlay", "webdataset", "yolo", "semantic", "coco"):
        split = [1, 0] if format == "coco" else None
        with pytest.raises(CosegdError, match="5 images could not"):
            cosegd.open(store).export(out, format, empty=True, split=split)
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
    assert files(out) == PETS[2:]


def test_two_exports_never_share_a_folder(store, out):
    with ExportFolder(out, {}), pytest.raises(CosegdError, match="another export"):
        cosegd.open(store).export(out)
