"""`cosegd.run`."""

from collections.abc import Iterable
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING

from cosegd.api import results
from cosegd.engine.job import raise_if_failed, run_job
from cosegd.engine.request import Request, StrPath
from cosegd.methods import registry
from cosegd.methods.options import Options

if TYPE_CHECKING:
    from distributed import Client


def run(
    sources: StrPath | Iterable[StrPath],
    store: StrPath,
    *,
    classes: str | Iterable[str] | None = None,
    words: StrPath | None = None,
    limit: int | None = None,
    recipe: str = "semantic",
    preset: str | None = None,
    weights: StrPath | None = None,
    group_size: int | None = None,
    parts: int | None = None,
    literal: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    client: "Client | None" = None,
    tls: StrPath | None = None,
    insecure: bool = False,
    arrays: str | None = None,
    prune: bool = False,
    retry_refused: bool = False,
    strict: bool = False,
    image_timeout: float = Request.image_timeout,
    performance_report: StrPath | None = None,
    progress: bool = True,
) -> results.Results:
    """Cosegment each class of the sources into a store, and return this run's results.

    The arguments are the options of `cosegd run`, and `client` takes a Dask client. The results'
    `summary` holds the counts. Raises CosegdError where the command would fail.
    """
    request = Request(
        [sources] if isinstance(sources, str | PathLike) else list(sources),
        store,
        classes=None if classes is None else [classes] if isinstance(classes, str) else [*classes],
        words=words,
        limit=limit,
        workers=workers,
        scheduler=scheduler,
        client=client,
        tls=tls,
        insecure=insecure,
        arrays=arrays,
        prune=prune,
        retry_refused=retry_refused,
        image_timeout=image_timeout,
        performance_report=performance_report,
        progress=progress,
    )
    options = Options(
        weights=weights, preset=preset, group_size=group_size, parts=parts, literal=literal
    )
    summary = run_job(request, partial(registry.build, recipe, options))
    raise_if_failed(summary, strict=strict)
    found = results.open(store, run=summary["run"])
    found.summary = summary
    return found
