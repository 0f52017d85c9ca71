import io
import json
import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO
from sqlalchemy import update

import cosegd
from cosegd.export.listing import mask_digest, written_masks
from cosegd.export.splits import Look, assign
from cosegd.image.coco_masks import decode
from cosegd.store import schema
from cosegd.store.index import Index
from cosegd.store.keys import digest
from cosegd.store.writer import open_writer
from tests.export.reading import files, listed, pixels
from tests.results.stores import Photo, add_run, block

CAT, DOG = block(4, 6, 20, 18), block(16, 2, 30, 10)


def saved(image, format="JPEG", **options):
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def scene(seed, size=(96, 72)):
    colours = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return Image.fromarray(colours).resize(size, Image.Resampling.BICUBIC)


def photo(image, **options):
    return Photo(block(1, 1, 9, 9, image.size[::-1]), data=saved(image, **options))


def sides(out):
    images = (entry for entry in listed(out) if entry.get("file", "").startswith("images/"))
    return {entry["path"]: entry["file"].split("/")[1] for entry in images}


@pytest.fixture
def both(tmp_path):
    """One photograph is a cat's and a dog's, and the cat has a copy of it and another."""
    data = saved(scene(0, (32, 24)))
    cats = dict.fromkeys(["a.jpg", "copy.jpg"], Photo(CAT, 0.9, data=data))
    cats["images/.b.png"] = Photo(CAT & ~block(8, 8, 12, 12))
    classes = {"cat": cats, "n02084071": {"z.jpg": Photo(DOG, 0.4, data=data)}}
    add_run(tmp_path / "store", classes, source=tmp_path / "photos")
    with open_writer(tmp_path / "store") as writer, writer.transaction():
        synset = update(schema.classes).where(schema.classes.c.label == "n02084071")
        writer.execute(synset.values(words="dog, Canis"))
    return cosegd.open(tmp_path / "store")


def test_yolo_has_a_polygon_for_each_instance_of_each_class(both, out):
    done = both.export(out, "yolo", split=[1])
    assert (done.images, done.splits) == (4, {"train": 2})
    assert "both are images/train" in str(done)
    names = {0: "cat", 1: "n02084071 dog, Canis"}
    folders = dict.fromkeys(("train", "val"), "images/train")
    assert yaml.safe_load((out / "data.yaml").read_text()) == {**folders, "names": names}
    found = []
    for image in sorted((out / "images/train").iterdir(), key=lambda file: file.suffix):
        for line in (out / "labels/train" / f"{image.stem}.txt").read_text().splitlines():
            number, *points = map(float, line.split())
            outline = (np.reshape(points, (-1, 2)) * [32, 24]).round(3).ravel()
            found.append((number, decode([outline], 24, 32).tolist()))
    assert found == [(0, CAT.tolist()), (1, DOG.tolist()), (0, both[2].mask.tolist())]
    assert "filters left out one" in str(both.export(out, "yolo", min_confidence=0.45))


def test_a_pixel_that_two_classes_claim_goes_to_the_surer(both, out):
    def annotation(**filters):
        both.export(out, "semantic", split=[1], **filters)
        return pixels(next(out.glob("annotations/train/cat_a_*.png")))

    assert np.array_equal(annotation(), np.select([CAT, DOG], [1, 2]))
    assert json.loads((out / "classes.json").read_text())[1:] == ["cat", "n02084071 dog, Canis"]
    assert {file.suffix for file in out.glob("images/train/*")} == {".jpg"}
    digests = {mask.path: mask.digest for _, mask in written_masks(out)}
    assert (digests["a.jpg"], digests["z.jpg"]) == (mask_digest(CAT), mask_digest(DOG & ~CAT))
    assert np.array_equal(annotation(label="cat"), np.select([CAT, DOG], [1, 255]))
    assert json.loads((out / "classes.json").read_text()) == ["background", "cat"]
    add_run(both.store, {"n02084071": {"z.jpg": Photo(DOG, 0.9, data=both[0].read_bytes())}})
    assert np.array_equal(annotation(), np.select([CAT & DOG, CAT, DOG], [255, 1, 2]))


def test_labels_never_call_another_classes_object_background(both, out):
    both.export(out, "labels")
    assert np.array_equal(pixels(out / "cat/copy.png"), np.select([CAT, DOG], [1, 255]))
    assert np.array_equal(pixels(out / "n02084071/z.png"), np.select([DOG, CAT], [2, 255]))
    assert cosegd.evaluate(both, out)["jaccard"] == 100


@pytest.mark.parametrize("split", [None, [1]])
def test_coco_has_one_image_with_both_classes(both, tmp_path, out, split):
    both.export(out, "coco", split=split)
    coco = COCO(out / ("annotations/instances_train.json" if split else "annotations.json"))
    assert [[a["category_id"] for a in coco.imgToAnns[id]] for id in coco.imgs] == [[1, 2], [1]]
    assert (coco.cats[2]["name"], coco.cats[2]["words"]) == ("n02084071", "dog, Canis")
    root = out / "images/train" if split else tmp_path / "photos"
    assert (root / coco.imgs[1]["file_name"]).read_bytes() == both[0].read_bytes()
    assert [mask["path"] for mask in coco.imgs[1]["masks"]] == ["a.jpg", "z.jpg"]
    scores = cosegd.evaluate(both, out)
    assert (scores["images"], scores["jaccard"], scores["ap"]) == (4, 100, 100)


def test_the_split_keeps_copies_together_and_new_images_move_none(tmp_path, out):
    store, originals = tmp_path / "store", {f"{n}.jpg": photo(scene(n)) for n in range(60)}
    add_run(store, {"cat": originals})
    done = cosegd.open(store).export(out, "yolo", split="50,30,20")
    before = sides(out)
    assert done.splits == Counter(before.values())
    assert done.splits == pytest.approx({"train": 30, "val": 18, "test": 12}, abs=8)
    more = {f"new{n}.jpg": photo(scene(100 + n)) for n in range(10)}
    for n in range(15):
        more[f"{n}-small.jpg"] = photo(scene(n).resize((48, 36)), quality=80)
        more[f"{n}-large.png"] = photo(scene(n, (200, 150)), format="PNG")
    add_run(store, {"cat": originals, "ant": more, "bee": {"b.jpg": photo(scene(200))}})
    done = cosegd.open(store).export(out, "semantic", split=(0.5, 0.3, 0.2))
    after = sides(out)
    assert before.items() <= after.items()
    for n in range(15):
        assert after[f"{n}-small.jpg"] == after[f"{n}-large.png"] == before[f"{n}.jpg"]
    lacking = {"train", "val", "test"} - {after["b.jpg"]}
    assert set(done.notes) == {f"The split {name} has no image of bee." for name in lacking}


def test_images_are_upright_plain_files_and_linked_only_on_request(tmp_path, out):
    upright, exif = scene(1, (32, 24)), Image.Exif()
    exif[274] = 6
    sideways = saved(upright.transpose(Image.Transpose.ROTATE_90), exif=exif)
    photos = {
        "plain.JPEG": Photo(data=saved(upright)),
        "turned.jpg": Photo(data=sideways, orientation=6),
        "print.jpg": Photo(data=saved(upright.convert("CMYK"))),
        "cut.jpg": Photo(data=saved(upright)[:-2]),
        "misnamed.jpg": Photo(data=saved(upright, "PNG")),
        "scan.tif": Photo(data=saved(upright, "TIFF")),
    }
    add_run(tmp_path / "store", {"cat": photos}, source=tmp_path / "photos")
    original = tmp_path / "photos/cat/plain.JPEG"
    for link in (True, False, True):
        cosegd.open(tmp_path / "store").export(out, "coco", split=[1], link=link)
        images = {file.name.split("_")[1]: file for file in (out / "images/train").iterdir()}
        assert len(images) == 6
        for name, file in images.items():
            image = Image.open(file)
            assert (image.format, image.mode) == ("PNG" if name == "scan" else "JPEG", "RGB")
            assert not image.getexif() and np.abs(pixels(file) - np.array(upright, int)).mean() < 25
            assert os.path.samefile(file, original) == (link and name == "plain")
        assert images["plain"].read_bytes() == original.read_bytes() == photos["plain.JPEG"].data


def test_every_core_gives_the_same_files_from_a_script_with_no_guard(tmp_path):
    store = tmp_path / "store"
    add_run(store, {"cat": {f"{n}.jpg": photo(scene(n)) for n in range(20)}})
    (tmp_path / "script.py").write_text(
        "import sys, cosegd, cosegd.export.parallel\n"
        "cosegd.export.parallel.ALONE_SECONDS = 0\n"
        "cosegd.export.parallel.Workers._are_ready = lambda self: True\n"
        "options = dict(split=[1], workers=2, progress=False)\n"
        "print(cosegd.open(sys.argv[1]).export(sys.argv[2], 'coco', **options).images)"
    )
    arguments = [sys.executable, tmp_path / "script.py", store, tmp_path / "two"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("20\n", "")
    cosegd.open(store).export(tmp_path / "one", "coco", split=[1], workers=1)
    assert listed(tmp_path / "one") == listed(tmp_path / "two")
    assert len(files(tmp_path / "two")) == 21


def test_groups_of_copies_are_split_in_the_same_shares(store):
    thumbnails = np.random.default_rng(0).integers(0, 256, (200, 256), np.uint8).repeat(5, axis=0)
    looks = [Look(digest(n), 1, 1, each.tobytes()) for n, each in enumerate(thumbnails)]
    places = np.reshape(assign(Index(store), looks, (0.5, 0.5)), (200, 5))
    assert (places == places[:, :1]).all()
    assert 0.4 < (places == "val").mean() < 0.6
