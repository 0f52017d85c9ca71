"""The corrections that a store holds: listing, clearing, undoing and writing them out.

These read the corrections themselves, so they also reach those whose image has left its class.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import numpy as np
from sqlalchemy import func, select

from cosegd.corrections.importing import Corrected
from cosegd.corrections.receipts import OWN_FORMAT
from cosegd.errors import UsageError
from cosegd.export.classes import CLASS_LIST
from cosegd.export.folder import RESERVED, ExportFolder
from cosegd.export.listing import WrittenMask, mask_digest
from cosegd.export.names import folder_names, stems
from cosegd.export.sources import check_outside, not_into, source_folders
from cosegd.image.drawing import encode_png
from cosegd.store import corrections as stored
from cosegd.store.corrections import IN_FORCE, Verdict
from cosegd.store.index import Index
from cosegd.store.maps import decode_map
from cosegd.store.schema import classes, corrections, members, outcomes, revisions, shown
from cosegd.store.writer import open_beside_a_job
from cosegd.text import printable
from cosegd.version import __version__

_LISTS = {"reject": "rejected.txt", "accept": "accepted.txt"}


@dataclass(frozen=True)
class Correction:
    """What a person decided about one image.

    Attributes
    ----------
    label, path, hash : str
        The image. Of one that has left its class, the path that it had.
    verdict : {"mask", "reject", "accept"}
        A mask was drawn, the image was rejected, or our mask was accepted.
    revision : int
        The change that made it.
    made : datetime.datetime
        When, in UTC.
    in_class : bool
        Whether the image is still in its class.
    """

    label: str
    path: str
    hash: str
    verdict: Verdict
    revision: int
    made: datetime
    in_class: bool
    _id: int = field(repr=False)
    _class_id: int = field(repr=False)


def held(
    index: Index, labels: Collection[str] | None = None, paths: Collection[str] | None = None
) -> list[Correction]:
    """By class and path. A path is relative to its class, or begins with it."""
    found = []
    having = select(classes.c.label, classes.c.id).where(
        classes.c.id.in_(select(corrections.c.class_id).where(IN_FORCE))
    )
    for label, class_id in sorted(index.rows(having)):
        if labels is None or label in labels:
            found += sorted(_of_class(index, label, class_id, paths), key=attrgetter("path"))
    return found


def _of_class(
    index: Index, label: str, class_id: int, wanted: Collection[str] | None
) -> Iterator[Correction]:
    paths: dict[str, list[str]] = {}
    for key, path in index.rows(
        select(outcomes.c.hash, members.c.path)
        .join_from(members, outcomes)
        .join(shown, shown.c.snapshot_id == members.c.snapshot_id)
        .where(shown.c.kind == "masks", shown.c.class_id == class_id)
    ):
        paths.setdefault(key, []).append(path)
    query = select(*corrections.c["id", "hash", "path", "verdict", "since"], revisions.c.made)
    query = query.join(revisions, revisions.c.id == corrections.c.since)
    for row in index.rows(query.where(IN_FORCE, corrections.c.class_id == class_id)):
        now = paths.get(row.hash, [row.path])
        if wanted is None or any(path in wanted or f"{label}/{path}" in wanted for path in now):
            path, made = (
                row.path if row.path in now else now[0],
                datetime.fromtimestamp(row.made, UTC),
            )
            about = row.verdict, row.since, made, row.hash in paths
            yield Correction(label, path, row.hash, *about, row.id, class_id)


def clear(index: Index, which: Collection[Correction]) -> Corrected:
    if not which:
        return Corrected()
    with open_beside_a_job(index.folder) as writer:
        revision = stored.clear(writer, [(each._class_id, each.hash) for each in which])
    steered = {each.label for each in which if each.verdict != "accept"}
    return Corrected(cleared=len(which), labels=tuple(sorted(steered)), revision=revision)


def undo(index: Index, revision: int | None) -> Corrected:
    """The last one, by default."""
    last = index.rows(select(func.max(revisions.c.id)))[0][0] or 0
    if not 1 <= (revision := last if revision is None else revision) <= last:
        raise UsageError(
            f"there is no revision {revision}: the last is {last}" if last else "nothing to undo"
        )
    with open_beside_a_job(index.folder) as writer:
        new = stored.undo(writer, revision)
    rows = index.rows(
        select(classes.c.label, *corrections.c["hash", "verdict", "since"])
        .join_from(corrections, classes)
        .where((corrections.c.since == new) | (corrections.c.until == new))
    )
    back = {row[:2]: row.verdict for row in rows if row.since == new}
    drawn, rejected, accepted = map(list(back.values()).count, ("mask", "reject", "accept"))
    cleared = len({row[:2] for row in rows} - back.keys())
    steered = tuple(sorted({row.label for row in rows if row.verdict != "accept"}))
    note = f"That undid revision {revision}"
    return Corrected(drawn, rejected, accepted, cleared, 0, steered, new, (note,))


def write_out(index: Index, which: Collection[Correction], out: Path) -> Path:
    """As `--masks`, `--reject` and `--accept` read them."""
    if not which:
        raise UsageError("there are no corrections to write")
    drawn = [each for each in which if each.verdict == "mask"]
    sources = source_folders(index)
    with ExportFolder(out, {"format": OWN_FORMAT, "cosegd": __version__}) as folder:
        check_outside(folder.path, sources)
        reserved = (*RESERVED, CLASS_LIST, *_LISTS.values())
        folders = folder_names({each.label for each in drawn}, reserved, folder.fold)
        files = {}
        for label, part in groupby(drawn, attrgetter("label")):
            # An image that has left may have had the path of one that is here.
            own = {c.path if c.in_class else f"{c.hash}/{c.path}": c for c in part}
            for path, stem in stems(own, [".png"], folder.fold).items():
                files[f"{folders[label]}/{stem}.png"] = own[path]
        folder.plan(not_into(folder, sources, [*files, *_LISTS.values()]))
        for name, each in files.items():
            values = _drawn(index, each)
            digests = mask_digest(values > 0), None if values.dtype == bool else mask_digest(values)
            written = WrittenMask(each.label, each.path, each.hash, *digests)
            folder.write(name, encode_png(values), masks=[written])
        for verdict, name in _LISTS.items():
            lines = (_line(each) for each in which if each.verdict == verdict)
            folder.write(name, "".join(lines).encode("utf-8", "backslashreplace"))
        folder.finish(len(which))
    return folder.path


def _line(correction: Correction) -> str:
    name = printable(f"{correction.label}/{correction.path}")
    return f"{name}\n" if correction.in_class else f"# no longer in its class: {name}\n"


def _drawn(index: Index, correction: Correction) -> np.ndarray:
    query = select(*corrections.c["mask", "instance_map", "height", "width"])
    ((mask, instances, height, width),) = index.rows(query.filter_by(id=correction._id))
    return decode_map(instances or mask, height, width)
