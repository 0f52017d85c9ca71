"""Finding the images that a table names by an id, or by a path that lacks its first folders."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from cosegd.errors import UsageError
from cosegd.sources.folder_names import mentions_masks, split_in
from cosegd.sources.layout import first_few
from cosegd.sources.listing import Entry
from cosegd.sources.names import is_jpeg, stem_of_image
from cosegd.sources.reading import parse_member


def match(rows: Collection[str], images: Iterable[Entry], table: str) -> dict[str, Entry]:
    """The image of each row that has one. Its path starts where the row's does."""
    by_folder: defaultdict[str, dict[str, Entry]] = defaultdict(dict)
    for image in images:
        for folder, path, row in _ways_to_name(image.path):
            if row in rows:
                found = by_folder[folder]
                if row not in found or _rank(path, row) < _rank(found[row].path, row):
                    # A file's stamp is asked for again whenever its class is listed.
                    stamp = image.stamp if parse_member(image.locator) else ""
                    found[row] = Entry(path, image.locator, stamp, image.size if stamp else 0)
    return _one_image_a_row(by_folder, table)


def _ways_to_name(path: str) -> Iterator[tuple[str, str, str]]:
    """The folder that a row leaves out, the rest of the path, and the row."""
    start = 0
    while True:
        folder, rest = path[:start], path[start:]
        stem = stem_of_image(rest)
        yield from ((folder, rest, row) for row in (rest, "/" + rest, stem))
        if stem.startswith("0") and stem.isdecimal():  # a spreadsheet drops the zeros
            yield folder, rest, stem.lstrip("0") or "0"
        if not (start := path.find("/", start) + 1):
            return


def _rank(path: str, row: str) -> tuple[bool, bool, str]:
    """Of `1.jpg` and `1.png`, the second is more likely the mask."""
    return row not in (path, stem_of_image(path)), not is_jpeg(path), path


def _one_image_a_row(by_folder: dict[str, dict[str, Entry]], table: str) -> dict[str, Entry]:
    if len(by_folder) == 1:
        return next(iter(by_folder.values()))
    split = split_in(table.replace("\\", "/").rpartition("/")[2])
    folders, matched = list(by_folder), len(set().union(*by_folder.values()))
    for keeps in (
        lambda folder: True,
        lambda folder: not mentions_masks(folder),
        lambda folder: folder == "",
        lambda folder: split is not None and split_in(folder) == split,
        lambda folder: len(by_folder[folder]) == matched,
    ):
        folders = list(filter(keeps, folders)) or folders
        found = {row: entry for folder in folders for row, entry in by_folder[folder].items()}
        if len(found) == sum(len(by_folder[folder]) for folder in folders):
            return found
    raise UsageError(
        f"the rows of {table} fit images in several folders: {first_few(folders)}; "
        "name the right one with --image-folder"
    )
