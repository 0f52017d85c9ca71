"""The same files in each layout that a source may have."""

import io
import tarfile
import zipfile

import numpy as np
from PIL import Image

from cosegd.sources.opening import open_source
from cosegd.sources.options import SourceOptions
from cosegd.sources.reading import read_bytes

WNIDS = ("n01440764", "n02012849", "n03126707")
WORDS = "n01440764 tench, Tinca tinca\nn02012849 crane\nn03126707 crane\n"


def noise(number):
    buffer = io.BytesIO()
    pixels = np.random.default_rng(number).integers(0, 256, (24, 32, 3), np.uint8)
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


# By class and path. The names are a validation set's, so that one set fits every layout.
CLASSES = {
    wnid: {f"ILSVRC2012_val_{n:08}.JPEG": noise(n) for n in range(first, 9, 3)}
    for first, wnid in enumerate(WNIDS)
}
FILES = {f"{wnid}/{name}": data for wnid in WNIDS for name, data in CLASSES[wnid].items()}
FLAT = dict(sorted((path.split("/")[1], data) for path, data in FILES.items()))
SOLUTION = "ImageId,PredictionString\n" + "".join(
    f"{name[:-5]},{wnid} 1 2 3 4 {wnid} 5 6 7 8 \n" for wnid in WNIDS for name in CLASSES[wnid]
)


def under(folder, files):
    return {f"{folder}/{path}": data for path, data in files.items()}


def write(root, files):
    for path, data in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(data.encode() if isinstance(data, str) else data)
    return root


def tar(files, mode="w", **options):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode, **options) as archive:
        for name, data in files.items():
            header = data if isinstance(data, tarfile.TarInfo) else tarfile.TarInfo()
            header.name, content = name, b"" if header is data else data
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return buffer.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def contents(source, **options):
    """What a source gives: bytes by class and path."""
    if not hasattr(source, "labels"):
        source = open_source(str(source), **options)
    listed = {label: source.listing(label).entries for label in source.labels()}
    for entries in listed.values():
        assert all(entry.size == len(read_bytes(entry.locator)) for entry in entries)
    return {
        label: {entry.path: read_bytes(entry.locator) for entry in entries}
        for label, entries in listed.items()
        if entries
    }


TARS = {f"{wnid}.tar": tar(files) for wnid, files in CLASSES.items()}
KAGGLE = {
    **under("ILSVRC/Data/CLS-LOC/train", FILES),
    **under("ILSVRC/Data/CLS-LOC/val", FLAT),
    "ILSVRC/Data/CLS-LOC/test/ILSVRC2012_test_00000001.JPEG": noise(99),
    "ILSVRC/Annotations/CLS-LOC/val/ILSVRC2012_val_00000001.xml": "<annotation/>",
    "ILSVRC/ImageSets/CLS-LOC/val.txt": "",
    "LOC_val_solution.csv": SOLUTION,
    "LOC_synset_mapping.txt": WORDS,
}
MANIFEST = "path,class\n" + "".join(f"images/{path},{path[:9]}\n" for path in FILES)
_DOWNLOAD = {
    "ILSVRC2012_img_train.tar": tar(TARS),
    "ILSVRC2012_img_val.tar": tar(FLAT),
    "ILSVRC2012_devkit_t12.tar.gz": tar({"a": b"a"}, "w:gz"),
    "LOC_val_solution.csv": SOLUTION,
}

# The files to write, and which of them to name as the source.
LAYOUTS = {
    "folders": (under("photos", FILES), "photos"),
    "folder of tars": (under("train", TARS), "train"),
    "tars with a folder inside": (
        {f"x/{wnid}.TAR": tar(under(f"./{wnid}", CLASSES[wnid])) for wnid in WNIDS},
        "x",
    ),
    "folder of zips": ({f"x/{wnid}.zip": zipped(CLASSES[wnid]) for wnid in WNIDS}, "x"),
    "tar of tars": (_DOWNLOAD, "ILSVRC2012_img_train.tar"),
    "tar of tars in a folder": ({"winter21.tar": tar(under("whole", TARS))}, "winter21.tar"),
    "zip of tars": ({"a.zip": zipped(TARS, zipfile.ZIP_STORED)}, "a.zip"),
    "tar of zips": ({"a.tar": tar({f"{w}.zip": zipped(CLASSES[w]) for w in WNIDS})}, "a.tar"),
    "tar of folders": ({"a.tar": tar(FILES, format=tarfile.GNU_FORMAT)}, "a.tar"),
    "zip from a Mac": (
        {"a.zip": zipped(under("photos", FILES) | under("__MACOSX/photos", FILES))},
        "a.zip",
    ),
    "download folder": (under("imagenet", _DOWNLOAD), "imagenet"),
    "validation tar": (_DOWNLOAD, "ILSVRC2012_img_val.tar"),
    "Kaggle's zip": ({"kaggle.zip": zipped(KAGGLE)}, "kaggle.zip"),
    "Kaggle's top": (under("kaggle", KAGGLE), "kaggle"),
    "above Kaggle's top": (under("in/imagenet-object-localization-challenge", KAGGLE), "in"),
    "Kaggle's ILSVRC": (KAGGLE, "ILSVRC"),
    "Kaggle's Data": (KAGGLE, "ILSVRC/Data"),
    "Kaggle's CLS-LOC": (KAGGLE, "ILSVRC/Data/CLS-LOC"),
    "Kaggle's train": (KAGGLE, "ILSVRC/Data/CLS-LOC/train"),
    "Kaggle's val": (KAGGLE, "ILSVRC/Data/CLS-LOC/val"),
    "solution file": (KAGGLE, "LOC_val_solution.csv"),
    "validation only": (under("x/val", FLAT) | {"x/LOC_val_solution.csv": SOLUTION}, "x"),
    "manifest": (under("images", FILES) | {"list.csv": MANIFEST}, "list.csv"),
}


def mask(kind="PNG"):
    buffer = io.BytesIO()
    Image.fromarray(np.pad(np.full((32, 32), 255, np.uint8), 32)).save(buffer, kind)
    return buffer.getvalue()


def classes_of(source, **options):
    """The base names of each class's images."""
    opened = open_source(str(source), options=SourceOptions(**options))
    return {
        label: sorted(path.rpartition("/")[2] for path in files)
        for label, files in contents(opened).items()
    }
