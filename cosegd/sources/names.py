"""What a file's name says about it."""

import re

IMAGE_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff"),
    *(".bmp", ".gif", ".heic", ".heif", ".hif", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".j2k", ".mpo"),
)
TABLE_EXTENSIONS = (".csv", ".tsv", ".txt")
_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tzst|tar\.(gz|bz2|xz|zst))\Z", re.IGNORECASE)
_SYSTEM_NAMES = frozenset(
    ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "lost+found", "$recycle.bin")
) | {"system volume information"}


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_EXTENSIONS)


def is_archive(name: str) -> bool:
    return _ARCHIVE.search(name) is not None


def is_compressed_tar(name: str) -> bool:
    return is_archive(name) and not name.lower().endswith((".tar", ".zip"))


def is_wnid(name: str) -> bool:
    return re.fullmatch(r"n[0-9]{8}", name) is not None


def stem_of_archive(name: str) -> str:
    return _ARCHIVE.sub("", name)


def stem_of_image(name: str) -> str:
    return name.rpartition(".")[0] if is_image(name) else name
