"""What a file's name says about it."""

import re
from collections import Counter
from collections.abc import Iterable

IMAGE_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff"),
    *(".bmp", ".gif", ".heic", ".heif", ".hif", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".j2k", ".mpo"),
)
TABLE_EXTENSIONS = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".parquet")
_FORMATS = {
    b"\x89PNG": ".png",
    b"RIFF": ".webp",
    b"GIF8": ".gif",
    b"BM": ".bmp",
    b"II": ".tif",
    b"MM": ".tif",
}
_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tzst|tar\.(gz|bz2|xz|zst))\Z", re.IGNORECASE)
_SYSTEM_NAMES = frozenset(
    ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "lost+found", "$recycle.bin")
) | {"system volume information"}


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_EXTENSIONS)


def is_jpeg(name: str) -> bool:
    return name.lower().endswith((".jpg", ".jpeg"))


def is_table(name: str) -> bool:
    return name.lower().endswith(TABLE_EXTENSIONS)


def is_parquet(name: str) -> bool:
    return name.lower().endswith(".parquet")


def extension_for(head: bytes) -> str:
    """For an image that has no name, from its first bytes."""
    return next((found for mark, found in _FORMATS.items() if head.startswith(mark)), ".jpg")


def extensions_of(names: Iterable[str]) -> Counter[str]:
    return Counter(name[name.rfind(".") :].lower() if "." in name else "" for name in names)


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
