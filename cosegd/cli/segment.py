"""`cosegd segment`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from cosegd.cli._job import job_options, print_summary, split_names
from cosegd.engine.request import Request, StrPath
from cosegd.errors import UsageError

_HIDDEN_STORE = ".cosegd"


def _number(text: str) -> int | str:
    """Text that is no number is left for the recipe to refuse."""
    try:
        return int(text)
    except ValueError:
        return text


def _pixel(text: str) -> tuple[int, int]:
    try:
        x, y = map(int, text.split(","))
    except ValueError:
        raise UsageError(
            f"--affinity takes a column and a row, as in 120,80, not {text!r}"
        ) from None
    return x, y


def _check_out(out: Path, sources: Sequence[StrPath]) -> None:
    """Refuse before the work, and before the hidden store is made, what the export would refuse."""
    from cosegd.export.sources import check_outside, real_folders

    if out.exists() and not out.is_dir():
        raise UsageError(f"{out} is a file, not a folder")
    check_outside(out, real_folders(str(Path(source).expanduser()) for source in sources))


def _write_maps(out: Path, run: int, pictures: bool) -> str:
    """Earlier maps stay unless they are replaced, so that calls with other K or images add up."""
    from cosegd.api.results import Results
    from cosegd.export.job import exporting
    from cosegd.export.pictures import write_regions

    selection = Results(out / _HIDDEN_STORE, run).images()
    with exporting(selection, out, "regions", keep_earlier=True) as job:
        write_regions(job, class_folders=False, pictures=pictures)
        return str(job.finish())


@click.command("segment")
@click.argument("sources", nargs=-1, required=True, metavar="IMAGE_OR_DIR...")
@click.option(
    "-k",
    "ks",
    multiple=True,
    default=["auto"],
    metavar="10,20|auto",
    help="How many regions; each gives a map.  [default: auto]",
)
@click.option("--out", metavar="DIR", help="Write the maps there, as <stem>.k<K>.png.")
@click.option("--pictures", is_flag=True, help="With --out, also draw them, as <stem>.k<K>.jpg.")
@click.option("--store", metavar="DIR", help="Keep the maps in a store instead.")
@click.option("--descriptors", is_flag=True, help="Add DINOv2's descriptors, for better regions.")
@click.option("--weights", metavar="REPO_OR_DIR", help="Another DINOv2 model.")
@click.option("--solver", default="reduced", metavar="reduced|exact", help="Exact is far slower.")
@click.option("--layers", is_flag=True, help="Also keep each layer's segmentation.")
@click.option("--affinity", metavar="X,Y", help="Also keep this pixel's affinity to all others.")
@click.option("--limit", type=int, metavar="N", help="Take each folder's first N paths.")
@job_options
def command(
    ks: tuple[str, ...],
    out: str | None,
    pictures: bool,
    store: str | None,
    affinity: str | None,
    strict: bool,
    as_json: bool,
    **rest: Any,
) -> None:
    """Split each image into regions. The same command resumes a stopped job."""
    if bool(out) == bool(store):
        raise UsageError("give either --out or --store")
    if pictures and not out:
        raise UsageError("--pictures needs --out: of a store, export the format overlay")
    from cosegd.engine.job import run_job
    from cosegd.engine.summary import raise_if_failed
    from cosegd.methods.kim2010 import segmenter

    options = {name: rest.pop(name) for name in ("descriptors", "weights", "solver", "layers")}
    pixel = None if affinity is None else _pixel(affinity)
    build = partial(segmenter.build, list(map(_number, split_names(ks))), pixel=pixel, **options)
    build(descriptors=False, weights=None)  # refuses a wrong K before any folder or download
    folder = Path(out or "").expanduser().resolve()
    request = Request(store=store or folder / _HIDDEN_STORE, only_named=bool(out), **rest)
    if out:
        _check_out(folder, request.sources)
    summary = run_job(request, build, flat=True)
    written = _write_maps(folder, summary["run"], pictures) if out and summary["done"] else None
    print_summary(summary, as_json=as_json)
    if written:
        click.echo(written, err=as_json)
    raise_if_failed(summary, strict=strict)
