"""The HTTP side: who may ask, and which address calls which method of the desk."""

import asyncio
import hmac
import os
import secrets
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from functools import partial
from importlib.resources import files
from typing import Any

from aiohttp import web
from jinja2 import ChoiceLoader, Environment, PackageLoader

from cosegd.errors import CosegdError, UsageError
from cosegd.review.classes import Stale
from cosegd.review.desk import Desk
from cosegd.text import printable

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

LOOPBACK = "127.0.0.1"
_HOSTS = (LOOPBACK, "localhost", "::1")  # with any port, since an SSH tunnel may change it
_MOST_REQUEST_BYTES = 16 << 20  # the places of a class of two million images
_TYPES = {"js": "text/javascript", "css": "text/css"}
_NUMBER = "[0-9]{1,18}"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'self'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _refusal(request: web.Request, token: str) -> str | None:
    """The token is in the first address's query, and begins the path of every later one.

    It is in no cookie, since a browser sends those to every port of a host.
    """
    try:
        host = request.url.host if "Host" in request.headers else None
    except ValueError:
        host = None
    if host not in _HOSTS:
        return "this page is served to localhost only"
    if request.headers.get("Origin", own := f"http://{request.host}") != own:
        return "this page answers no other site"
    given = request.path[1:].partition("/")[0] or request.query.get("token", "")
    if not hmac.compare_digest(given.encode(errors="replace"), token.encode()):
        return "open the whole address that `cosegd review` printed: it changes at every start"
    return None


def _guard(token: str) -> Any:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if refusal := _refusal(request, token):
            return web.Response(status=403, text=refusal)
        try:
            return await handler(request)
        except Stale as error:
            return web.Response(status=409, text=str(error))
        except (CosegdError, OSError) as error:
            return web.Response(status=422, text=printable(error))

    return guard


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")


async def _in_thread(pool: Executor, work: Callable[[], Any]) -> Any:
    def checked() -> Any:
        try:
            return work()
        except CosegdError:
            raise
        except CancelledError:
            raise CosegdError("another image was opened meanwhile") from None
        except (LookupError, TypeError, ValueError) as error:
            raise UsageError(f"the request cannot be answered: {error!r}") from error

    return await asyncio.get_running_loop().run_in_executor(pool, checked)


def _page_files() -> dict[str, str]:
    shared = files("cosegd.report") / "templates"
    own = (files(__package__) / "page").iterdir()
    every = [shared / "gallery.css", shared / "viewer.js", *own]
    return {f.name: f.read_text("utf-8") for f in every if f.name.rpartition(".")[2] in _TYPES}


def _first_page(token: str) -> str:
    loaders = PackageLoader(str(__package__), "page"), PackageLoader("cosegd.report")
    environment = Environment(loader=ChoiceLoader(loaders), autoescape=True, trim_blocks=True)
    return environment.get_template("review.html").render(token=token)


def application(desk: Desk, token: str) -> web.Application:
    app = web.Application(middlewares=[_guard(token)], client_max_size=_MOST_REQUEST_BYTES)
    app.on_response_prepare.append(_add_headers)
    # Apart, so that a click never waits behind a screen of thumbnails.
    pictures, commands = ThreadPoolExecutor(os.cpu_count()), ThreadPoolExecutor(8)
    first_page, page_files = _first_page(token), _page_files()

    def numbers(request: web.Request) -> list[int]:
        return [int(value) for value in request.match_info.values()]

    def answering(method: Callable[..., Any]) -> Handler:
        async def handler(request: web.Request) -> web.Response:
            try:
                body = [dict(await request.json())] if request.method == "POST" else []
            except (ValueError, TypeError, RecursionError):
                raise UsageError("the request is no JSON object") from None
            work = partial(method, *numbers(request), *body)
            return web.json_response(await _in_thread(commands, work))

        return handler

    async def page(request: web.Request) -> web.Response:
        return web.Response(text=first_page, content_type="text/html")

    async def page_file(request: web.Request) -> web.Response:
        name = request.path.rpartition("/")[2]
        return web.Response(text=page_files[name], content_type=_TYPES[name.rpartition(".")[2]])

    async def photo(request: web.Request) -> web.Response:
        work = partial(desk.photo, *numbers(request), full="full" in request.query)
        data, lasting = await _in_thread(commands if "full" in request.query else pictures, work)
        cache = {"Cache-Control": "private, max-age=3600"} if lasting else {}
        return web.Response(body=data, content_type="image/jpeg", headers=cache)

    async def overlay(request: web.Request) -> web.Response:
        flags = {name: name in request.query for name in ("full", "earlier")}
        work = partial(desk.overlay, *numbers(request), **flags)
        drawn = await _in_thread(commands if flags["full"] else pictures, work)
        # The page gives each new mask a new address.
        cache = {"Cache-Control": "private, max-age=3600"}
        return web.Response(text=drawn, content_type="image/svg+xml", headers=cache)

    async def close(app: web.Application) -> None:
        desk.close()
        for pool in (pictures, commands):
            pool.shutdown(cancel_futures=True)

    of_class = f"/{token}/snapshots/{{snapshot:{_NUMBER}}}"
    of_image = f"{of_class}/{{place:{_NUMBER}}}"
    app.on_cleanup.append(close)
    app.add_routes(
        [
            web.get("/", page),
            *(web.get(f"/{token}/{name}", page_file) for name in page_files),
            web.get(f"/{token}/store", answering(desk.store)),
            web.get(f"/{token}/classes/{{id:{_NUMBER}}}", answering(desk.open_class)),
            web.get(f"/{token}/job", answering(desk.job)),
            web.delete(f"/{token}/job", answering(desk.stop_job)),
            web.post(f"{of_class}/job", answering(desk.start_job)),
            web.get(f"{of_class}/changes", answering(desk.changes)),
            web.post(f"{of_class}/decide", answering(desk.decide)),
            web.post(f"{of_class}/undo", answering(desk.undo)),
            web.get(f"{of_image}/photo.jpg", photo),
            web.get(f"{of_image}/overlay.svg", overlay),
            web.post(f"{of_image}/open", answering(desk.open_image)),
            web.post(f"{of_image}/propose", answering(desk.propose)),
            web.post(f"{of_image}/edit", answering(desk.edit)),
        ]
    )
    return app


def serve(desk: Desk, port: int, ready: Callable[[str], None]) -> None:
    """Until it is interrupted. `ready` is given the address. Port 0 is any that is free."""
    token = secrets.token_urlsafe(24)
    try:
        listening = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise CosegdError(f"cannot listen on port {port}: {error.strerror}") from None
    address = f"http://{LOOPBACK}:{listening.getsockname()[1]}/?token={token}"
    web.run_app(
        application(desk, token),
        sock=listening,
        print=lambda _: ready(address),
        access_log=None,
        shutdown_timeout=2,
        handler_cancellation=True,  # thumbnails that were scrolled past are never made
    )
