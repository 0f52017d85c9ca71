"""Files and index pages on a web server.

fsspec's session is used, with its configuration. Its calls are not: they retry nothing, call every
failure "not found", and miss links that hold an apostrophe.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from html.parser import HTMLParser
from typing import Any, TypeVar
from urllib.parse import unquote, urljoin, urlsplit

import aiohttp
from fsspec.asyn import sync

_TRIES = 6
_FIRST_PAUSE = 0.5  # seconds; it doubles with each try
_LONGEST_PAUSE = 300  # that a server may ask for
_PASSING = (408, 425, 429, 500, 502, 503, 504)
_MISSING = (404, 410)
_BROKEN_OFF = (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError, TimeoutError)
_TIMEOUT = aiohttp.ClientTimeout(total=1800, sock_connect=30, sock_read=60)
_VERSIONS = ("ETag", "Content-MD5", "Last-Modified")

_Reply = TypeVar("_Reply")
_Response = aiohttp.ClientResponse
_quiet_until: dict[str, float] = {}  # by host, for each that has answered; all threads keep to it


def details(system: Any, url: str) -> dict[str, Any]:
    """In the form of fsspec's `info`. A page counts as a folder."""

    async def take(response: _Response) -> dict[str, Any]:
        kind = "directory" if response.content_type == "text/html" else "file"
        versions = {name: response.headers.get(name) for name in _VERSIONS}
        return {"type": kind, "size": _size(response), **versions}

    plain = {"Accept-Encoding": "identity"}
    with suppress(_Refused):  # some servers know no HEAD
        if (found := _request(system, "HEAD", url, plain, take))["size"] is not None:
            return found
    return _request(system, "GET", url, plain, take)


def read(system: Any, url: str, check_size: Callable[[int], None]) -> bytes:
    async def take(response: _Response) -> bytes:
        check_size(_size(response) or 0)
        data = bytearray()
        async for piece in response.content.iter_any():
            data += piece
            check_size(len(data))
        return bytes(data)

    return _request(system, "GET", url, {}, take)


def read_range(system: Any, url: str, offset: int, size: int) -> bytes:
    async def take(response: _Response) -> bytes:
        whole = _size(response)
        if response.status != 206 and (offset or whole is None or whole > size):
            raise OSError("its server does not send ranges of bytes")
        return await response.read()

    headers = {"Range": f"bytes={offset}-{offset + size - 1}", "Accept-Encoding": "identity"}
    return _request(system, "GET", url, headers, take)


def links(system: Any, url: str) -> dict[str, bool]:
    """The last part of each link to something in the folder, and whether that is a folder."""

    async def take(response: _Response) -> tuple[str, str]:
        return str(response.url), await response.text(errors="replace")

    base, text = _request(system, "GET", url + "/", {}, take)
    page, home = _Page(), urlsplit(base)
    page.feed(text)
    found = {}
    for target in page.targets:
        with suppress(ValueError):  # not a URL
            link = urlsplit(urljoin(base, target))
            folder, _, last = link.path.removesuffix("/").rpartition("/")
            if (link.netloc, unquote(folder)) == (home.netloc, unquote(home.path).rstrip("/")):
                found[last] = link.path.endswith("/")
    return found


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            self.targets += [value for name, value in attrs if name == "href" and value]


class _Refused(OSError):
    """A status that trying again will not change."""


def _request(
    system: Any,
    method: str,
    url: str,
    headers: dict[str, str],
    take: Callable[[_Response], Awaitable[_Reply]],
) -> _Reply:
    host = urlsplit(url).netloc
    options = {**system.kwargs, "headers": {**system.kwargs.get("headers", {}), **headers}}
    if "timeout" not in system.client_kwargs:
        options.setdefault("timeout", _TIMEOUT)

    async def with_retries() -> _Reply:
        session = await system.set_session()
        for attempt in range(1, _TRIES + 1):
            await asyncio.sleep(_quiet_until.get(host, 0) - time.monotonic())
            try:
                async with session.request(method, system.encode_url(url), **options) as response:
                    _quiet_until.setdefault(host, 0)
                    if response.status not in _PASSING:
                        return await take(_checked(response))
                    cause = f"{response.status} {response.reason}"
                    if (pause := _retry_after(response)) > _LONGEST_PAUSE:
                        raise OSError(f"{cause}; its server asks for a pause of {pause:,.0f} s")
                    _quiet_until[host] = max(_quiet_until[host], time.monotonic() + pause)
            except _BROKEN_OFF as error:
                cause = str(error) or "no reply in time"
            # A host that has never answered is more likely misspelt than busy.
            if attempt >= (_TRIES if host in _quiet_until else 2):
                break
            await asyncio.sleep(_FIRST_PAUSE * 2 ** (attempt - 1) * random.uniform(0.75, 1.25))
        raise OSError(f"{cause}, after {attempt} tries")

    return sync(system.loop, with_retries)


def _checked(response: _Response) -> _Response:
    if response.status in _MISSING:
        raise FileNotFoundError
    if not response.ok:
        raise _Refused(f"{response.status} {response.reason}")
    return response


def _size(response: _Response) -> int | None:
    packed = response.headers.get("Content-Encoding", "") not in ("", "identity")
    return None if packed else response.content_length


def _retry_after(response: _Response) -> float:
    """The header holds seconds or a date."""
    value = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return (
            int(value)
            if value.isdigit()
            else parsedate_to_datetime(value).timestamp() - time.time()
        )
    return 0
