"""Files at an fsspec URL. Credentials come from the environment, and never from the URL."""

import io
import os
import re
import uuid
from collections.abc import Callable, Mapping
from functools import partial
from types import ModuleType
from typing import Any, TypeVar

from cosegd.errors import CosegdError, SourceError, UsageError

_URL = re.compile(r"([A-Za-z][\w+.-]*::)*[A-Za-z][\w+.-]+://")
_LOGIN = re.compile(r"(?<=://)[^/\s]*@|(?<=://)[^/\s:]+:(?!\d{1,5}/)\S*@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]*")
_SECRET_VARIABLE = re.compile(r"SECRET|PASSWORD|TOKEN|_KEY(_ID)?$|CONNECTION_STRING")
# The names under which file systems report a version or a time of change.
_VERSION_FIELDS = (
    *("ETag", "etag", "generation", "md5Hash", "Content-MD5", "blob_id"),
    *("LastModified", "Last-Modified", "last_modified", "mtime", "modify", "updated", "created"),
)
# In these, a lone word before the @ is a user or a container. In others it may be a token.
_NAME_BEFORE_HOST = ("abfs", "abfss", "az", "ftp", "hdfs", "sftp", "smb", "ssh")
_THIS_PROCESS = uuid.uuid4().hex
_READ_AHEAD = 4096  # one request covers a tar header with its extensions, and a sample's label

_Reply = TypeVar("_Reply")


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def without_secrets(text: object) -> str:
    """Blank out URLs' logins and queries, and the values of secret environment variables."""
    shown = _QUERY.sub(r"\1?***", _LOGIN.sub("***@", str(text)))
    for name, value in os.environ.items():
        if len(value) >= 8 and _SECRET_VARIABLE.search(name):
            shown = shown.replace(value, "***")
    return shown


def check_url(url: str) -> None:
    """Refuse what could not be recorded in the store as it stands."""
    protocol, _, rest = url.partition("://")
    only_a_name = protocol in _NAME_BEFORE_HOST and ":" not in rest.partition("@")[0]
    if (_LOGIN.search(url) and not only_a_name) or "?" in rest:
        raise UsageError(
            f"{protocol}://...: a URL may not hold a login or a query, since it is recorded in the "
            "store; give credentials in the environment or in fsspec's configuration"
        )
    if "::" in protocol or re.search(r"::[\w+.-]+://", rest):
        raise UsageError(f"{url}: chained URLs are not read; name the file or folder itself")


def filesystem(url: str) -> tuple[Any, str]:
    """The file system and the path in it. Unlike `url_to_fs`, this lets a name hold '::'."""
    import fsspec

    protocol = url.partition("://")[0]
    try:
        kind = fsspec.get_filesystem_class(protocol)
    except ValueError:
        raise UsageError(f"fsspec knows no protocol named {protocol}") from None
    except ImportError as error:
        fix = "pip install 'cosegd[s3]'" if protocol in ("s3", "s3a") else error
        raise SourceError(f"{protocol}:// needs another package: {fix}") from None
    system = kind(**kind._get_kwargs_from_urls(url))
    system.invalidate_cache()  # some file systems fail if their cache of listings is turned off
    return system, kind._strip_protocol(url)


def is_web(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def reach(url: str, ask: Callable[[Any, str], _Reply]) -> _Reply:
    """Call `ask` with the file system and the path in it.

    Only a missing file is the file's fault: a refusal may be no more than an expired token.
    """
    fault: Exception
    try:
        return ask(*filesystem(url))
    except (CosegdError, MemoryError):
        raise
    except FileNotFoundError:
        fault = FileNotFoundError(f"{url} does not exist")
    except Exception as error:
        reason = without_secrets(str(error) or type(error).__name__)
        fault = SourceError(f"{url} cannot be read: {reason}")
    # Out here it has no context, which Dask would have to pickle and may not be able to.
    raise fault


def details(url: str) -> Mapping[str, Any]:
    return reach(url, _web().details if is_web(url) else lambda system, path: system.info(path))


def read(url: str, check_size: Callable[[int], None]) -> bytes:
    if is_web(url):
        return reach(url, partial(_web().read, check_size=check_size))
    check_size(details(url).get("size") or 0)
    return reach(url, lambda system, path: system.cat_file(path))


def read_range(url: str, offset: int, size: int) -> bytes:
    if is_web(url):
        return reach(url, partial(_web().read_range, offset=offset, size=size))
    return reach(url, lambda system, path: system.cat_file(path, start=offset, end=offset + size))


def list_folder(url: str) -> dict[str, Mapping[str, Any]]:
    """Details by the last part of each URL. An index page tells neither size nor version."""
    if is_web(url):
        links = reach(url, _web().links)
        return {last: {"type": "directory" if links[last] else "file"} for last in links}
    top, items = reach(url, lambda system, path: (path, system.ls(path, detail=True)))
    named = ((item["name"].rstrip("/"), item) for item in items)
    # A bucket may hold a placeholder for the folder itself.
    return {name.rpartition("/")[2]: item for name, item in named if name != top.rstrip("/")}


class RemoteFile(io.RawIOBase):
    """Reads by ranges, and only a little more than is asked for."""

    def __init__(self, url: str) -> None:
        size = details(url).get("size")
        if size is None:
            raise SourceError(f"{url} cannot be read: its server does not tell its size")
        self._url, self._size, self._place = url, size, 0
        self._start, self._held = 0, b""

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._place = offset + (0, self._place, self._size)[whence]
        return self._place

    def read(self, size: int = -1) -> bytes:
        left = self._size - self._place
        size = left if size < 0 else min(size, left)
        skip = self._place - self._start
        data = self._held[skip : skip + size] if skip >= 0 else b""
        if (missing := size - len(data)) > 0:
            start, ahead = self._place + len(data), min(_READ_AHEAD, left - len(data))
            fetched = read_range(self._url, start, max(missing, ahead))
            self._start, self._held = start, fetched[:_READ_AHEAD]
            data += fetched[:missing]
        self._place += len(data)
        return data


def _web() -> ModuleType:
    from cosegd.sources import web  # it imports aiohttp

    return web


def stamp_of(details: Mapping[str, Any]) -> str:
    """Where a server tells no version, every run hashes the file again."""
    version = next((details[f] for f in _VERSION_FIELDS if details.get(f)), _THIS_PROCESS)
    return f"{details.get('size')}:{version}"
