"""Files at an fsspec URL. Credentials come from the environment, and never from the URL."""

import os
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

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


@contextmanager
def reaching(url: str) -> Iterator[None]:
    """Only a missing file is the file's fault: a refusal may be no more than an expired token."""
    try:
        yield
    except (CosegdError, MemoryError):
        raise
    except Exception as error:
        # The HTTP file system calls every failure "not found", with the real one as its cause.
        cause = error.__cause__ if url.startswith("http") and error.__cause__ else error
        if isinstance(error, FileNotFoundError) and (
            isinstance(cause, FileNotFoundError) or getattr(cause, "status", 0) == 404
        ):
            raise FileNotFoundError(f"{url} does not exist") from None
        reason = without_secrets(str(cause) or type(cause).__name__)
        raise SourceError(f"{url} cannot be read: {reason}") from None


def stamp_of(details: Mapping[str, Any]) -> str:
    """Where a server tells no version, every run hashes the file again."""
    version = next((details[f] for f in _VERSION_FIELDS if details.get(f)), _THIS_PROCESS)
    return f"{details.get('size')}:{version}"
