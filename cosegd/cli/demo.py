"""`cosegd demo`."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cosegd.errors import UsageError
from cosegd.text import counted, printable

if TYPE_CHECKING:
    from PIL import Image

    from cosegd.api.results import Results

_MARKER = ".cosegd-demo"
_SHEET_ROWS, _SHEET_COLUMNS, _TILE, _GAP = 8, 6, (280, 210), 6


@click.command()
@click.option("--out", default="cosegd-demo", show_default=True, metavar="DIR")
@click.option("--images", metavar="DIR", help="Your own class folders, in place of the sample.")
def command(out: str, images: str | None) -> None:
    """Cosegment a small sample, and write overlays to look at."""
    import cosegd
    from cosegd.sources.composed import write_composed
    from cosegd.sources.opening import open_source

    source = open_source(images).location if images else None
    folder = _claim(Path(out).expanduser())
    if source:  # a store adds up its sources, so each gets its own
        store = folder / f"masks-{hashlib.sha256(ascii(source).encode()).hexdigest()[:8]}.cosegd"
    else:
        store = folder / "masks.cosegd"
        write_composed(folder / "photos")
    results = cosegd.run(source or folder / "photos", store)
    overlays = folder / "overlays"
    results.export(overlays, "overlay")
    sheet = overlays / "contact-sheet.jpg"  # inside the export, which is never taken for input
    _contact_sheet(results).save(sheet, quality=90)
    for line in (
        *(results.summary["notes"] if results.summary else ()),
        f"Masks of {counted(len(results), 'image')}: {store}",
        f"Overlays: {overlays}",
        f"Open {sheet}",
    ):
        click.echo(printable(line))


def _claim(folder: Path) -> Path:
    """The demo replaces its own files, so the folder must hold no others to begin with."""
    marker = folder / _MARKER
    if not marker.exists():
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UsageError(f"{folder} is not empty and is no earlier demo's; pass another --out")
        folder.mkdir(parents=True, exist_ok=True)
        marker.touch()
    return folder


def _contact_sheet(results: "Results") -> "Image.Image":
    """The first overlays of the first classes. Few classes get several rows each."""
    from itertools import islice

    from PIL import Image, ImageOps

    labels = results.labels[:_SHEET_ROWS]
    most = _SHEET_COLUMNS * max(1, _SHEET_ROWS // 2 // len(labels))
    rows = []
    for label in labels:
        shown = list(islice(results.images(label), most))
        rows += [shown[n : n + _SHEET_COLUMNS] for n in range(0, len(shown), _SHEET_COLUMNS)]
    across, down = (side + _GAP for side in _TILE)
    sheet = Image.new(
        "RGB", (across * max(map(len, rows)) + _GAP, down * len(rows) + _GAP), "white"
    )
    for row, shown in enumerate(rows):
        for column, result in enumerate(shown):
            drawn = Image.fromarray(result.draw(2 * max(_TILE)))
            tile = ImageOps.pad(drawn, _TILE, Image.Resampling.LANCZOS, "white")
            sheet.paste(tile, (_GAP + column * across, _GAP + row * down))
    return sheet
