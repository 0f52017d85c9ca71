import csv
import io
import json
import tarfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

import cosegd
from cosegd.errors import UsageError
from cosegd.export import FORMATS, webdataset
from cosegd.export.job import exporting
from cosegd.export.listing import mask_digest, written_masks
from cosegd.export.pictures import write_regions
from cosegd.image.drawing import overlay
from cosegd.store import corrections
from cosegd.store.writer import open_writer
from tests.export.reading import files, listed, pixels
from tests.results.stores import Photo, add_run, block

PETS = ["cat/a.png", "cat/b.png", "dog/a.png", "dog/none.png"]


def test_png(store, out, command):
    done = command("export", store, "--format", "png", "--out", out)
    assert "wrote 4 files" in done.stdout and "recipe toy" in done.stdout
    assert "left out 1 absent image" in done.stdout
    assert files(out) == PETS
    assert np.array_equal(pixels(out / "cat/a.png"), block(4, 6, 20, 18) * 255)
    header, first, *_, last = listed(out)
    assert (header["recipe"], last) == ("toy", {"complete": True, "images": 4})
    assert (first["file"], first["path"], first["orientation"]) == ("cat/a.png", "a.jpg", 1)
    assert "absent" not in command("export", store, "--out", out, "--empty").stdout.split("(")[1]
    assert not pixels(out / "cat/deep/c.png").any()
    command("export", store, "--out", out, "--guess", "--absent", "--classes", "Cat")
    assert np.array_equal(pixels(out / "cat/deep/c.png"), block(1, 1, 3, 3) * 255)


@pytest.mark.parametrize("format", [name for name in FORMATS if name not in ("parts", "regions")])
def test_absent_images_are_left_out_of_masks_and_counted(store, out, format):
    results, kept = cosegd.open(store), format in ("csv", "overlay")
    done = results.export(out, format)
    assert (done.images, done.absent) == ((5, 0) if kept else (4, 1))
    for option in ("empty", "guess"):
        done = results.export(out, format, **{option: True})
        assert (done.images, done.absent) == (5, 0)


def test_a_persons_empty_mask_is_a_negative_example(store, out):
    erased = corrections.drawn(cosegd.open(store)[0].subject, block(0, 0, 0, 0))
    with open_writer(store) as writer:
        corrections.decide(writer, [erased])
    assert cosegd.open(store).export(out).absent == 1
    assert files(out) == PETS and not pixels(out / "cat/a.png").any()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--glob *.jpeg", "no image passes the filters (glob=*.jpeg"),
        ("--path cow/a.jpg", "relative to its class"),
        ("--absent", "--empty"),
        ("--empty --guess", "not both"),
        ("--split 0.8,0.2", "not png"),
        ("--format yolo --split 0.8", "add up to 1"),
        ("--format coco --link", "with --split"),
        ("--polygons", "not png"),
        ("--workers 0", "1 or more"),
    ],
)
def test_a_wrong_call_touches_nothing(store, tmp_path, out, command, arguments, cause):
    cosegd.open(store).export(out)
    before = files(out), listed(out)
    for folder in (out, tmp_path / "new"):
        done = command("export", store, "--out", folder, *arguments.split())
        assert done.returncode == 2 and cause in done.stderr
    assert (files(out), listed(out)) == before and not (tmp_path / "new").exists()


def test_an_export_says_where_settings_differ(store, out):
    add_run(store, {"dog": {"a.jpg": Photo()}}, recipe="other")
    assert "recipe toy for cat; recipe other for dog" in str(cosegd.open(store).export(out))
    assert sorted(listed(out)[0]["classes_by_settings"].values()) == [["cat"], ["dog"]]


def test_a_sorted_selection_keeps_its_order_only_in_the_csv(store, out):
    chosen = cosegd.open(store).images().sort("confidence")
    assert chosen[:4].export(out).absent == 1
    assert files(out) == PETS[1:]
    chosen.export(out, "csv")
    table = pd.read_csv(out / "results.csv")
    assert list(table.columns) == list(chosen.table().columns)
    assert table["confidence"].tolist() == [0.1, 0.2, 0.4, 0.7, 0.9]
    assert table["instances"].tolist() == [0, 0, 2, 1, 1]


def test_touching_instances_stay_apart(tmp_path, out):
    numbered = (block(4, 6, 12, 18) * 2 + block(12, 6, 20, 18)).astype(np.uint8)
    add_run(tmp_path / "store", {"cat": {"a.jpg": Photo(instances=numbered, scores=[0.9, 0.6])}})
    results = cosegd.open(tmp_path / "store")
    results.export(out, "instances")
    assert np.array_equal(pixels(out / "cat/a.png"), numbered)
    assert cosegd.evaluate(results, out)["ap"] == 100
    ((file, mask),) = written_masks(out)
    assert (file, *mask[:3]) == ("cat/a.png", "cat", "a.jpg", results[0].hash)
    assert (mask.digest, mask.instances) == (mask_digest(numbered > 0), mask_digest(numbered))
    drawn = overlay(results[0].image, numbered > 0, numbered)
    assert len({tuple(drawn[12, x]) for x in (3, 8, 20)}) == 3  # two outlines, and the object
    assert np.array_equal(drawn[12, 12], drawn[12, 3])


@pytest.mark.filterwarnings("ignore:__array__ implementation")
@pytest.mark.parametrize("polygons", [False, True])
def test_pycocotools_reads_the_same_instances(store, out, polygons):
    results = cosegd.open(store)
    assert not results.export(out, "coco", polygons=polygons).notes
    coco = COCO(out / "annotations.json")
    assert (len(coco.imgs), len(coco.anns)) == (4, 4)
    for id, image in coco.imgs.items():
        result = results.image(*image["file_name"].split("/", 1))
        assert image["hash"] == result.hash
        for annotation, instance in zip(coco.imgToAnns[id], result.instances, strict=True):
            assert isinstance(annotation["segmentation"], list) == polygons
            assert np.array_equal(coco.annToMask(annotation), instance.mask)
            assert annotation["bbox"] == coco_masks.toBbox(coco.annToRLE(annotation)).tolist()
            assert (annotation["area"], annotation["score"]) == (instance.area, instance.score)
            assert coco.cats[annotation["category_id"]]["name"] == result.label
    digests = {mask.file_name: mask.digest for _, mask in written_masks(out)}
    assert digests["cat/b.jpg"] == mask_digest(results.image("cat", "b.jpg").mask)


@pytest.mark.parametrize("format", ["coco", "labels"])
def test_a_file_name_that_leads_nowhere_is_counted(store, tmp_path, out, format):
    add_run(store, {"cow": {"a.jpg": Photo(block(0, 0, 9, 9), orientation=6)}})
    lost, turned = cosegd.open(store).export(out, format).notes
    assert f"1 image, the file_name <class>/<path> leads to no file in {tmp_path}/photos." in lost
    assert "1 image fit only after the EXIF orientation" in turned


def test_an_export_says_when_the_job_is_not_complete(store, out):
    assert "pending" not in str(cosegd.open(store).export(out))
    add_run(store, {}, pending={"cow": ("describe", 7)})
    assert "7 images pending" in str(cosegd.open(store).export(out))


def test_a_classes_index_does_not_depend_on_the_filter(store, out):
    cosegd.open(store).export(out, "labels", label="dog")
    assert json.loads((out / "classes.json").read_text()) == ["background", "cat", "dog"]
    assert (pixels(out / "dog/a.png") == 2).all()


def test_many_classes_get_sixteen_bits_and_none_gets_the_ignored_index(tmp_path, out):
    classes = {f"{n:03}": {"a.jpg": Photo(data=b"%d" % n)} for n in range(1, 257)}
    add_run(tmp_path / "store", classes)
    cosegd.open(tmp_path / "store").export(out, "labels", label=["254", "255", "256"])
    names = json.loads((out / "classes.json").read_text())
    assert names[254:] == ["254", "ignore", "255", "256"]
    for label in ("254", "255", "256"):
        expected = block(4, 6, 20, 18) * names.index(label)
        assert np.array_equal(pixels(out / label / "a.png"), expected)


def test_cutouts_and_overlays(store, out):
    results = cosegd.open(store)
    results.export(out, "cutout")
    assert np.array_equal(pixels(out / "cat/b.png"), results[1].cutout)
    results.export(out, "overlay")
    assert files(out) == sorted(name.replace(".png", ".jpg") for name in [*PETS, "cat/deep/c.png"])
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


@pytest.mark.parametrize("images", [3, 4, 5])
def test_a_full_last_shard_is_counted_whole(tmp_path, out, monkeypatch, images):
    add_run(tmp_path / "store", {"cat": {f"{n}.png": Photo() for n in range(images)}})
    monkeypatch.setattr(webdataset, "SHARD_IMAGES", 2)
    assert cosegd.open(tmp_path / "store").export(out, "webdataset").images == images
    assert listed(out)[-1] == {"complete": True, "images": images}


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
    with exporting(images, out, "regions") as job:
        write_regions(job, class_folders=False, pictures=True)
    assert files(out) == ["a.k0.jpg", "a.k0.png", "a.k300.jpg", "a.k300.png"]
    assert pixels(out / "a.k0.jpg").shape == (24, 32, 3)
