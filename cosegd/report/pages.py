"""Writes the report: an overview, a page for each class, and one of refused images."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from importlib.resources import files
from itertools import islice, tee
from os import PathLike
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from sqlalchemy import select
from tqdm import tqdm

from cosegd.errors import UsageError
from cosegd.export.job import exporting
from cosegd.export.parallel import spread
from cosegd.report.gallery import Figures, card, figures, sample
from cosegd.results.paging import refusals
from cosegd.results.result import Result
from cosegd.results.selection import Selection
from cosegd.results.status import status
from cosegd.store.schema import runs
from cosegd.text import counted, printable
from cosegd.version import __version__

THUMBNAILS = 12_000  # in the whole report, which bounds its time and size
MOST_PER_CLASS = 5000  # what one page can hold
_USUAL_PER_CLASS = range(4, 501)
_LEAST_SIDE, _MOST_SIDE = 256, 1024  # of a picture, which is the thumbnail and the larger view
_PAGE_PIXELS = 500 * 448**2
_REFUSED_PER_CLASS, _REFUSED_IN_ALL, _CAUSES, _RUNS = 200, 2000, 20, 20


def write_report(
    selection: Selection, out: str | PathLike[str], per_class: int | None, *, progress: bool
) -> Path:
    index, view = selection.store, selection.view
    if per_class is None:
        per_class = _per_class([snapshot.images for snapshot in view.snapshots])
    elif not 1 <= per_class <= MOST_PER_CLASS:
        raise UsageError(f"a gallery holds from 1 to {MOST_PER_CLASS:,} images")
    side = _side([min(per_class, snapshot.images) for snapshot in view.snapshots])
    templates = _templates(selection)
    # Numbered, so that no class's name is ever a part of a path or of a link.
    pages = [f"class-{number}.html" for number in range(1, len(view.snapshots) + 1)]

    with exporting(selection, out, "report", progress=progress) as job:

        def write(name: str, template: str, **values: Any) -> None:
            job.folder.write(name, templates.get_template(template).render(**values).encode())

        job.plan([*pages, "refused.html", "index.html"])
        classes, shown = [], 0
        # The cards of all classes are one stream, which runs ahead of the page being written.
        galleries, ahead = tee(_galleries(selection, pages, per_class))
        tasks = ((each, side) for _, *parts in ahead for part in parts for each in part)
        bar = tqdm(galleries, "report", len(pages), unit=" classes", disable=not progress, delay=1)
        with closing(spread(card, tasks)) as cards:
            for number, (counts, present, absent) in enumerate(bar):
                classes.append(counts)
                shown += len(present) + len(absent)
                own = replace(view, snapshots=(counts.snapshot,))
                write(
                    pages[number],
                    "class.html",
                    figures=counts,
                    present=[(result, next(cards)) for result in present],
                    absent=[(result, next(cards)) for result in absent],
                    refused=list(islice(refusals(index, own), _REFUSED_PER_CLASS)),
                    previous=pages[number - 1] if number else None,
                    next=pages[number + 1] if number + 1 < len(pages) else None,
                )
        causes = Counter(refusal.cause for refusal in refusals(index, view))
        write(
            "refused.html",
            "refused.html",
            total=causes.total(),
            causes=causes.most_common(_CAUSES),
            distinct=len(causes),
            refused=list(islice(refusals(index, view), _REFUSED_IN_ALL)),
        )
        about = {"pending": job.pending, **_about(selection)}
        write("index.html", "index.html", classes=classes, shown=shown, **about)
        job.images = shown
        return job.finish().folder / "index.html"


def _per_class(sizes: list[int]) -> int:
    """The largest galleries that stay within the budget."""
    fitting = (n for n in reversed(_USUAL_PER_CLASS) if sum(min(n, s) for s in sizes) <= THUMBNAILS)
    return next(fitting, _USUAL_PER_CLASS[0])


def _side(galleries: list[int]) -> int:
    """The largest pictures that keep the report, and each page, within the budget."""
    in_all = THUMBNAILS * _LEAST_SIDE**2 / max(sum(galleries), 1)
    on_a_page = _PAGE_PIXELS / max([*galleries, 1])
    return min(max(int(min(in_all, on_a_page) ** 0.5), _LEAST_SIDE), _MOST_SIDE)


def _galleries(
    selection: Selection, pages: list[str], most: int
) -> Iterator[tuple[Figures, list[Result], list[Result]]]:
    """Each class's figures, and the present and absent images to show."""
    for snapshot, page in zip(selection.view.snapshots, pages, strict=True):
        images = selection.filter(snapshot.label)
        results = list(iter(images))
        left_out = snapshot.revision and not any(result.rejected for result in results)
        rejected = len(images.filter(rejected=True)) if left_out else 0
        present = sample([result for result in results if result.present], most)
        absent = [result for result in results if not result.present]
        absent = sample(absent, max(most - len(present), most // 4, 1))
        yield figures(snapshot, page, results, rejected), present, absent


def _about(selection: Selection) -> dict[str, Any]:
    """The runs that made these results."""
    view, now = selection.view, status(selection.store)
    made_by = sorted({snapshot.run for snapshot in view.snapshots} | ({view.run or 0} - {0}))
    query = select(runs).where(runs.c.id.in_(made_by[-_RUNS:])).order_by(runs.c.id)
    states = {run["id"]: run["state"] for run in now["runs"]}
    return {
        "runs": [
            {
                **row._mapping,
                "state": states[row.id],
                "started": f"{datetime.fromtimestamp(row.started, UTC):%Y-%m-%d %H:%M} UTC",
            }
            for row in selection.store.rows(query)
        ],
        "all_runs": len(made_by),
    }


def _templates(selection: Selection) -> Environment:
    """Every value is escaped, and a page may run only our own script and fetch nothing."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_inert,
    )
    style, script = (
        "".join((files(__package__) / "templates" / name).read_text("utf-8") for name in names)
        for names in (("gallery.css", "report.css"), ("viewer.js", "report.js"))
    )
    style_hash, script_hash = (
        base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        for text in (style, script)
    )
    environment.filters["counted"] = counted
    environment.filters["number"] = "{:,}".format
    environment.globals |= {
        "policy": f"default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'; "
        f"style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'",
        "style": Markup(style),
        "script": Markup(script),
        "store": selection.store.folder.name,
        "view": selection.view,
        "filters": selection.filters,
        "version": __version__,
    }
    return environment


def _inert(value: object) -> object:
    plain = isinstance(value, Markup) or (isinstance(value, str) and value.isprintable())
    return value if plain else printable(value)
