"""Which folders are the classes, in the layouts that real data sets have."""

import pytest

from cosegd.errors import UsageError
from cosegd.sources.opening import open_source
from cosegd.sources.options import SourceOptions
from tests.sources.packing import classes_of, contents, mask, noise, tar, under, write, zipped

PHOTO = noise(0)
TWO = {"cat/1.jpg": PHOTO, "cat/2.jpg": PHOTO, "dog/3.jpg": PHOTO}
EXPECTED = {"cat": ["1.jpg", "2.jpg"], "dog": ["3.jpg"]}
MASKS = {path.replace("jpg", "png"): mask() for path in TWO}


def photos(*paths):
    return dict.fromkeys(paths, PHOTO)


def inside(folder, files):
    return {path.replace("/", f"/{folder}/"): data for path, data in files.items()}


PLAIN = {
    "a lone split": under("train", TWO),
    "a wrapper": under("My Pets", TWO) | {"README.md": b""},
    "doubled wrappers": under("pets/pets/training_set/training_set", TWO),
    "a wrapper and a cover": under("images", TWO) | photos("cover.jpg"),
    "all of it once more": TWO | under("pets", TWO),
    "CUB": under("images", TWO)
    | under("segmentations", MASKS)
    | {"images.txt": b"1 cat/1.jpg\n", "image_class_labels.txt": b"1 1\n", "parts/a.txt": b""},
    "Food-101": under("food-101/images", TWO) | {"food-101/meta/train.txt": b"cat/1\n"},
    "Caltech": under("101_ObjectCategories", TWO) | {"Annotations/cat/1.mat": b""},
    "Stanford Dogs": {"images.tar": tar(under("Images", TWO)), "lists.tar": tar({"a.mat": b""})},
    "Places": {f"data_256/{path[0]}/{path}": data for path, data in TWO.items()},
    "dates": photos("cat/2023/1.jpg", "cat/2024-05-01 garden/2.jpg", "dog/2024/3.jpg"),
    "cameras": photos("cat/cam1/1.jpg", "cat/100CANON/2.jpg", "dog/dog-1/img/3.jpg"),
    "splits in each class": photos("cat/train/1.jpg", "cat/test/2.jpg", "dog/train/3.jpg"),
    "MVTec": photos("cat/test/good/1.jpg", "cat/test/cut/2.jpg", "dog/train/good/3.jpg")
    | {"cat/ground_truth/cut/2_mask.png": mask()},
    "one class has subfolders": photos("cat/in/1.jpg", "cat/out/2.jpg", "dog/3.jpg"),
    "masks in each class": inside("images", TWO) | inside("masks", MASKS),
    "masks below the images": TWO | inside("GroundTruth", MASKS),
    "masks among the images": TWO | {"cat/1_mask.jpg": mask("JPEG"), "cat/2_mask.png": mask()},
    "masks of the same name": TWO | {"cat/1.png": mask(), "cat/2.png": mask()},
    "masks beside the classes": TWO | under("binary_masks", MASKS),
    "a label file that agrees": TWO | {"labels.csv": b"path,class\ncat/1.jpg,a\ncat/2.jpg,a\n"},
}


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("layout", PLAIN)
def test_a_plain_layout_is_read_rightly(tmp_path, layout, packed):
    write(
        tmp_path, {"set.zip": zipped(PLAIN[layout], 0)} if packed else under("set", PLAIN[layout])
    )
    assert classes_of(next(tmp_path.iterdir())) == EXPECTED


HALVES = ({"cat/1.jpg": PHOTO, "dog/3.jpg": PHOTO}, {"cat/2.jpg": PHOTO})
FLAT = photos("1.jpg", "2.jpg")
# The files, what the message shows, and the level that then gives the classes.
AMBIGUOUS = {
    **{
        f"{a} and {b}": (under(a, HALVES[0]) | under(b, HALVES[1]), "splits, not classes", 2)
        for a, b in [("train", "dev"), ("training_set", "test_set"), ("seg_train", "seg_test")]
    },
    "wrapped splits": (under("x/train", HALVES[0]) | under("x/valid", HALVES[1]), "splits", 3),
    "domains": (under("Art", HALVES[0]) | under("Clipart", HALVES[1]), "cat, dog in Art", 2),
    "iNaturalist": (under("Mammalia", TWO) | photos("Aves/ibis/4.jpg"), "Aves, Mammalia", 2),
    "images and samples": (under("images", TWO) | photos("samples/9.jpg"), "in images", 2),
    "a data set and its docs": (under("Pets", TWO) | photos("docs/9.jpg"), "in Pets", 2),
    "an unpacked shard": (FLAT | {"1.cls": b"0", "2.cls": b"1"}, "unpacked", None),
    "parts": ({f"part{n}.zip": zipped(HALVES[n]) for n in (0, 1)}, "part0, part1", 2),
    "batches": (under("batch_1", FLAT) | under("batch_2", FLAT), "parts of a data set", None),
    "numbered tars": ({f"0000{n}.tar": tar(FLAT) for n in (0, 1)}, "parts of a data set", None),
    "thumbnails": (under("images", FLAT) | under("thumbnails", FLAT), "parts of", None),
    "VOC": (under("VOC/JPEGImages", FLAT) | {"VOC/Annotations/1.xml": b""}, "label file", None),
    "YOLO": (under("train/images", FLAT) | {"train/labels/1.txt": b""}, "label file", None),
    "classes in the names": (
        under("train", photos("cat.1.jpg", "cat.2.jpg", "dog.1.jpg", "dog.2.jpg")),
        "begin with cat, dog",
        None,
    ),
    "a label file that differs": (
        under("a", FLAT) | photos("b/3.jpg") | {"labels.csv": b"id,label\n1,cat\n2,dog\n"},
        "labels.csv gives the images in .* different classes",
        None,
    ),
}


@pytest.mark.parametrize("layout", AMBIGUOUS)
def test_an_ambiguous_layout_stops_with_what_settles_it(tmp_path, layout):
    files, shown, level = AMBIGUOUS[layout]
    with pytest.raises(UsageError, match=shown) as caught:
        open_source(str(write(tmp_path, files)))
    assert f"--class-level {level or ''}" in str(caught.value)
    if level:
        assert classes_of(tmp_path, class_level=level).items() >= EXPECTED.items()
    assert list(classes_of(tmp_path, class_level=0)) == [tmp_path.name]


@pytest.mark.parametrize(
    "names",
    [
        ("bullet_train", "test_tube"),
        ("mask", "no_mask"),
        ("masks", "hats"),
        ("A", "B", "V"),
        ("00000", "00001"),
        ("photos", "drawings"),
        ("class1", "class2"),
    ],
)
def test_classes_may_have_such_names(tmp_path, names):
    write(
        tmp_path, {f"{name}/{file}": PHOTO for name in names for file in ("mask.jpg", "mask.png")}
    )
    assert classes_of(tmp_path) == {name: ["mask.jpg", "mask.png"] for name in names}


def test_a_class_may_begin_with_a_year(tmp_path):
    write(tmp_path, photos("cars/1999 Ford Ka/1.jpg", "cars/2012 Fiat 500/2.jpg"))
    assert list(classes_of(tmp_path)) == ["1999 Ford Ka", "2012 Fiat 500"]


def test_a_lone_class_stays_one(tmp_path):
    write(tmp_path / "a", photos("fox/2023/1.jpg", "fox/May 2024/2.jpg"))
    assert classes_of(tmp_path / "a") == {"fox": ["1.jpg", "2.jpg"]}
    write(tmp_path / "b", photos("cow/images/1.jpg") | {"cow/masks/1.png": mask()})
    for name in ("b", "b/cow"):
        source = open_source(str(tmp_path / name))
        assert contents(source) == {"cow": {"images/1.jpg": PHOTO}}
        assert "cow/masks/1.png: left out" in source.notes[-1]
    assert len(contents(tmp_path / "b", flat=True)["b"]) == 2


def test_imagenet_21k_p_gives_its_training_synsets(tmp_path):
    parts = {"train": "n00000001", "val": "n00000001", "small_classes": "n00000002"}
    write(tmp_path, photos(*(f"resized/imagenet21k_{k}/{n}/{k}.JPEG" for k, n in parts.items())))
    assert classes_of(tmp_path) == {"n00000001": ["train.JPEG"]}
    assert "imagenet21k_val" in open_source(str(tmp_path)).notes[-1]


def test_a_level_joins_namesakes_and_counts_what_lies_above_it(tmp_path):
    write(tmp_path, photos("x/train/cat/1.jpg", "x/val/cat/1.jpg", "x/val/stray.jpg"))
    source = open_source(str(tmp_path), options=SourceOptions(class_level=3))
    assert contents(source) == {"cat": photos("train/1.jpg", "val/1.jpg")}
    assert "1 image above level 3" in source.notes[-1]
    with pytest.raises(UsageError, match="no folders 4 levels down"):
        classes_of(tmp_path, class_level=4)


def test_what_was_passed_over_is_named(tmp_path):
    write(tmp_path, dict.fromkeys(["cat/1.CR2", "cat/2.cr2", "dog/1.dcm", "LICENSE"], b""))
    source = open_source(str(tmp_path))
    assert not contents(source)
    assert source.passed_over() == "2 .cr2 files, 1 file with no extension, 1 .dcm file"
