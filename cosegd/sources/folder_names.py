"""Names of folders and files that data sets use for something other than a class."""

import re
from collections import defaultdict
from collections.abc import Collection

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_a-zA-Z]+")
_SPLITS = {
    **dict.fromkeys(("train", "training", "trainval", "trainset"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "valset", "dev", "eval", "evaluation"), "val"),
    **dict.fromkeys(("test", "testing", "testset", "holdout"), "test"),
    **dict.fromkeys(("unlabeled", "unlabelled", "pred", "predict", "prediction"), "unlabelled"),
}
_GENERIC = {
    *("image", "images", "img", "imgs", "jpg", "jpgs", "jpeg", "jpegs", "png", "rgb", "frames"),
    *("photos", "pics", "pictures", "files", "data", "dataset", "datasets", "set", "input"),
    *("inputs", "raw", "original", "originals", "resized", "full", "final", "all", "archive"),
    *("download", "downloads", "classes", "categories", "shards", "ilsvrc", "v"),
}
_PARTS = {"shard", "part", "batch", "chunk", "fold", "split", "subset", "of"}
_SESSIONS = _PARTS | {
    *("cam", "camera", "site", "station", "day", "week", "session", "trip", "run", "take", "roll"),
    *("card", "video", "vid", "clip", "seq", "sequence", "scene", "track", "page", "folder"),
}
MASK_WORDS = {
    *("mask", "masks", "gt", "gts", "groundtruth", "truth", "annotation", "annotations", "ann"),
    *("label", "labels", "seg", "segs", "segmentation", "segmentations", "trimap", "trimaps"),
    *("alpha", "matte", "mattes", "depth", "pixelmaps", "instances"),
}
_BESIDE_MASK_WORDS = {"ground", "class", "object", "instance", "semantic", "binary", "maps"}
_TIMES = {
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december", "jan", "feb", "mar", "apr", "jun", "jul", "aug", "sep"),
    *("oct", "nov", "dec", "spring", "summer", "autumn", "fall", "winter", "q"),
}
_ASIDES = {"docs", "doc", "figures", "assets", "samples", "sample", "examples", "preview", "demo"}
_DATE = re.compile(
    r"(19|20)\d\d([-_.]?[01]\d([-_.]?[0-3]\d)?(\D.*)?)?|\d\d?[-_.]\d\d?[-_.](19|20)?\d\d"
)
_CAMERA_FOLDER = re.compile(r"[1-9]\d\d[A-Z_][A-Z\d_]{4}|DCIM")


def words_of(name: str) -> list[str]:
    """'JPEGImages_v2' is jpeg, images and v: numbers are left out."""
    return [word.lower() for word in _WORD.findall(name) if not word.isdigit()]


def split_in(name: str) -> str | None:
    """The split that a name mentions, whatever else it says."""
    return next((_SPLITS[word] for word in words_of(name) if word in _SPLITS), None)


def split_of(name: str) -> str | None:
    """The split that a name stands for: 'training_set' does, and 'bullet train' does not."""
    return split_in(name) if len(_rest(name)) == 0 else None


def splits_among(names: Collection[str]) -> dict[str, str]:
    """Each name that is a split, with which. 'cars_train' is one if 'cars_test' is there too."""
    families: defaultdict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for name in names:
        if kind := split_in(name):
            families[_rest(name)][name] = kind
    return {
        name: kind
        for rest, family in families.items()
        if not rest or len(set(family.values())) > 1
        for name, kind in family.items()
    }


def _rest(name: str) -> tuple[str, ...]:
    return tuple(word for word in words_of(name) if word not in _SPLITS and word not in _GENERIC)


def is_generic(name: str) -> bool:
    """'images', 'raw_data', 'train2017': it says nothing of what the images show."""
    return bool(words_of(name)) and not _rest(name)


def says_images(name: str) -> bool:
    """'images' and 'JPEGImages' are never a class, as 'photos' or 'train' may be."""
    return is_generic(name) and not {"images", "imgs", "img"}.isdisjoint(words_of(name))


def is_numbered_part(name: str) -> bool:
    """'shard-000012', 'images_part_2'."""
    numbered = any(character.isdigit() for character in name)
    return numbered and (is_generic(name) or not _PARTS.isdisjoint(words_of(name)))


def is_shard_name(stem: str) -> bool:
    """An archive's: '000012' or 'part-3', but not 'train2017', which may be all of a split."""
    padded = re.search(r"(?<!\d)00\d+$", stem) is not None
    return padded or (is_numbered_part(stem) and not is_generic(stem))


def is_session(name: str, parent: str) -> bool:
    """A date, a camera's folder, 'cam2' or, in 'fox', 'fox-3': one occasion of one class."""
    words = words_of(name)
    counted = bool(words) and any(character.isdigit() for character in name)
    same = counted and (set(words) <= _SESSIONS | _TIMES or words == words_of(parent))
    return same or any(form.fullmatch(name) for form in (_DATE, _CAMERA_FOLDER))


def is_aside(name: str) -> bool:
    """'docs', 'sample_images': what lies beside a data set."""
    return not _ASIDES.isdisjoint(_rest(name))


def mentions_masks(name: str) -> bool:
    return not MASK_WORDS.isdisjoint(words_of(name))


def is_only_masks(name: str) -> bool:
    """'ground_truth' and 'SegmentationClass' are, and 'with_mask' is not."""
    return mentions_masks(name) and set(_rest(name)) <= MASK_WORDS | _BESIDE_MASK_WORDS
