"""A location is an absolute local path or an fsspec URL. These functions take either."""

import os
import stat
from typing import BinaryIO, NamedTuple, cast
from urllib.parse import quote, unquote, urlsplit
from urllib.request import url2pathname

from cosegd.errors import UsageError
from cosegd.sources import urls


class Status(NamedTuple):
    kind: str  # "file", "folder" or "special"
    size: int | None
    stamp: str


def absolute(location: str) -> str:
    if location.startswith("file://"):
        location = url2pathname(urlsplit(location).path)
    if urls.is_url(location):
        urls.check_url(location)
        return location.rstrip("/")
    if not location or "\0" in location:
        raise UsageError(f"{location!r} is not a path")
    path = os.path.expanduser(location)
    # "link/.." is the parent of the link's target, which `abspath` cannot know.
    return os.path.realpath(path) if ".." in path.split(os.sep) else os.path.abspath(path)


def join(folder: str, path: str) -> str:
    if not urls.is_url(folder):
        return os.path.join(folder, *path.split("/"))
    return f"{folder}/{quote(path, errors='surrogateescape') if urls.is_web(folder) else path}"


def parent(location: str) -> str:
    """The folder that holds `location`. The top is its own parent."""
    if not urls.is_url(location):
        return os.path.dirname(location)
    return location.rpartition("/")[0] if location.count("/") > 2 else location


def name_of(location: str) -> str:
    if not urls.is_url(location):
        return os.path.basename(location) or "root"
    name = location.rpartition("/")[2]
    return unquote(name, errors="surrogateescape") if urls.is_web(location) else name


def local_stamp(info: os.stat_result) -> str:
    return f"{info.st_size}:{info.st_mtime_ns}:{info.st_ctime_ns}"


def status(location: str) -> Status:
    """Raises FileNotFoundError if nothing is there."""
    if urls.is_url(location):
        details = urls.details(location)
        kind = "folder" if details["type"] == "directory" else "file"
        return Status(kind, details.get("size"), urls.stamp_of(details))
    try:
        info = os.stat(location)
    except NotADirectoryError:
        raise FileNotFoundError(f"{location} does not exist") from None
    kind = {stat.S_IFDIR: "folder", stat.S_IFREG: "file"}.get(stat.S_IFMT(info.st_mode), "special")
    return Status(kind, info.st_size, local_stamp(info))


def open_file(location: str) -> BinaryIO:
    """Unbuffered, so that no more is read than is asked for. Opening a pipe does not block."""
    if urls.is_url(location):
        return cast(BinaryIO, urls.RemoteFile(location))
    extra = getattr(os, "O_NONBLOCK", 0)
    return open(location, "rb", 0, opener=lambda path, flags: os.open(path, flags | extra))
