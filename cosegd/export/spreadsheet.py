"""A row for each image, as CSV."""

import csv
import io

from cosegd.export.job import Job
from cosegd.results import columns
from cosegd.store.schema import members

_NAME = "results.csv"
_COLUMNS = """label path confidence present area x0 y0 x1 y1 width height orientation group hash
    source words instances corrected checked"""


def write_csv(job: Job) -> None:
    job.plan([_NAME])
    guess = job.options.guess
    counted = columns.of_guess("instances") if guess else columns.of_mask("instances", 0)
    pages = job.selection.rows(columns.of_images(members.c.path, counted))
    counts = (row[1] for _, page in pages for row in page)
    with job.folder.writing(_NAME) as file, job.bar() as bar:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        # Every text is quoted, so that a spreadsheet that splits at semicolons splits no name.
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(_COLUMNS.split())
        for r, instances in zip(job.selection, counts, strict=True):
            if instances is None and r.settings.kind == "masks":  # an early store kept no count
                instances = len(r.instances_of(guess))
            area, box = (r.guess_area or 0, r.guess_box) if guess else (r.area, r.box)
            names = _inert(r.label), _inert(r.path)
            mask = r.confidence, r.present, area, *(box or [None] * 4)
            image = r.width, r.height, r.orientation, r.group, r.hash, _inert(r.source)
            rest = _inert(r.words or ""), instances, r.corrected, r.checked
            writer.writerow([*names, *mask, *image, *rest])
            job.images += 1
            bar.update()
        text.detach()


def _inert(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula. Drop one to undo it."""
    risky = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(
        ("\t", "\r", "\n", "'")
    )
    return f"'{text}" if risky else text
