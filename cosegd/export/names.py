"""File names for users' classes and paths: the same where that is safe, and never shared."""

import hashlib
import ntpath
import os
import posixpath
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence

Fold = Callable[[str], str]  # names that it makes equal are one file

_NAME_BYTES = 255
_PATH_BYTES = 2000  # leaves room for the export's own folder within the system's limit
_KEPT = 40  # characters of a name that has to be replaced
_FLAT_KEPT = 28  # two such parts of four-byte characters, and a hash, still fit in a name
_HASH_DIGITS = 16
_DEVICES = {"CON", "PRN", "AUX", "NUL", *(f"{p}{n}" for p in ("COM", "LPT") for n in range(1, 10))}


def ignoring_case(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def is_safe(name: str) -> bool:
    """Whether `name` can be one file or folder here, and leads nowhere else."""
    try:
        size = len(os.fsencode(name))
    except UnicodeEncodeError:
        return False
    if name in ("", ".", "..") or size > _NAME_BYTES or "/" in name or "\0" in name:
        return False
    return os.path is not ntpath or not (
        any(c in '<>:"\\|?*' or c < " " for c in name)
        or name[-1] in ". "
        or name.partition(".")[0].upper() in _DEVICES
    )


def folder_names(labels: Collection[str], reserved: Collection[str], fold: Fold) -> dict[str, str]:
    """A folder for each class, beside the `reserved` files at the top of the export."""
    names = {label: label if is_safe(label) else _replaced(label, label) for label in labels}
    uses = Counter(map(fold, [*names.values(), *reserved]))
    return {
        label: name if uses[fold(name)] == 1 else _replaced(label, label)
        for label, name in names.items()
    }


def merged_paths(
    images: Sequence[tuple[str, str]], reserved: Collection[str], fold: Fold
) -> list[str]:
    """A distinct path for each class and path: its own, or if that is shared, under its class."""
    folders = folder_names({label for label, _ in images}, reserved, fold)
    paths = [path for _, path in images]
    while len(uses := Counter(paths)) < len(paths):
        paths = [
            f"{folders[label]}/{own}" if uses[path] > 1 else path
            for (label, own), path in zip(images, paths, strict=True)
        ]
    return paths


def stems(paths: Collection[str], suffixes: Sequence[str], fold: Fold) -> dict[str, str]:
    """What goes before the suffix, for each path of a class.

    It is the path without its extension. Where files would collide with one another or with a
    folder, they keep their extension, and if that is not enough they get a digest of their path.
    """
    longest = max(suffixes, key=len)
    names = {path: _stem(path, 0, longest) for path in paths}
    folders = set()
    for name in names.values():
        while (name := posixpath.dirname(name)) and fold(name) not in folders:
            folders.add(fold(name))
    owners: dict[str, list[str]] = {}
    attempts = dict.fromkeys(paths, 0)
    moved = set(paths)
    while moved:
        touched = set()
        for path in moved:
            touched.add(key := fold(names[path]))
            owners.setdefault(key, []).append(path)
        moved = set()
        for key in touched:
            blocked = any(key + suffix in folders for suffix in suffixes)
            if blocked or len(owners[key]) > 1:
                # One that has already given way keeps its name against those that have not.
                least = min(attempts[path] for path in owners[key])
                rivals = owners.pop(key)
                staying = [path for path in rivals if attempts[path] > least]
                if len(staying) == 1 and not blocked:
                    owners[key] = staying
                moved.update(set(rivals).difference(owners.get(key, ())))
        for path in moved:
            attempts[path] += 1
            names[path] = _stem(path, attempts[path], longest)
    return names


def flat_name(label: str, path: str, hash: str) -> str:
    """A stem in a data set, where all classes share a folder. The hash tells the photograph."""
    parts = label, posixpath.splitext(posixpath.basename(path))[0]
    return "_".join([*(_plain(part[:_FLAT_KEPT]) for part in parts), hash[:_HASH_DIGITS]])


def _stem(path: str, attempt: int, suffix: str) -> str:
    *parents, name = path.split("/")
    parents = [part if is_safe(part) else _replaced(part, part) for part in parents]
    name = name if attempt else posixpath.splitext(name)[0]
    if len("/".join(parents).encode("utf-8", "surrogatepass")) > _PATH_BYTES:
        parents, attempt = [], attempt + 2
    if attempt > 1 or not is_safe(name + suffix):
        name = _replaced(name, f"{attempt}/{path}")
    return "/".join([*parents, name])


def _replaced(name: str, identity: str) -> str:
    digest = hashlib.sha256(identity.encode("utf-8", "surrogatepass")).hexdigest()[:16]
    return f"{_plain(name[:_KEPT])}~{digest}"


def _plain(name: str) -> str:
    return "".join(c if c.isalnum() or c in "-_" else "_" for c in name)
