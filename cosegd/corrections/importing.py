"""Taking masks and verdicts from files, as one revision."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path

from cosegd.corrections import IfUnsure
from cosegd.corrections.coco import coco_files, given_coco
from cosegd.corrections.finding import Finder, the_one
from cosegd.corrections.given import Given, full_name
from cosegd.corrections.history import histories
from cosegd.corrections.pngs import given_pngs, mask_files
from cosegd.corrections.receipts import export_list
from cosegd.corrections.sorting import Finding, judge, sort_out
from cosegd.errors import UsageError
from cosegd.export.parallel import spread
from cosegd.results.result import Result
from cosegd.sources.names import is_archive
from cosegd.sources.words import read_lines
from cosegd.store.corrections import Decision, decide
from cosegd.store.index import Index
from cosegd.store.writer import open_beside_a_job
from cosegd.text import counted, listed, printable


@dataclass(frozen=True)
class Corrected:
    """What one call changed. `str` gives it in words.

    Attributes
    ----------
    masks, rejected, accepted, cleared : int
        The images that got a mask, were rejected, were accepted, or lost their correction.
    unchanged : int
        Masks that were not taken, since they are ours or the store already has them.
    labels : tuple of str
        The classes that the next run will fit again.
    revision : int or None
        What `undo` takes. None if nothing changed.
    notes : tuple of str
        Which masks were left, and why.
    """

    masks: int = 0
    rejected: int = 0
    accepted: int = 0
    cleared: int = 0
    unchanged: int = 0
    labels: tuple[str, ...] = ()
    revision: int | None = None
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        done = [
            f"{verb} {counted(count, noun)}"
            for verb, count, noun in (
                ("took", self.masks, "mask"),
                ("rejected", self.rejected, "image"),
                ("accepted", self.accepted, "mask"),
                ("cleared", self.cleared, "correction"),
            )
            if count
        ]
        text = ", ".join(done) or "changed nothing"
        if self.unchanged:
            text += f"; left {counted(self.unchanged, 'mask')} that nobody had edited"
        if self.revision:
            text += f" (revision {self.revision})"
        after = [f"The next run fits again: {listed(self.labels)}"] if self.labels else []
        return "\n".join([text[0].upper() + text[1:], *self.notes, *after])


def read_masks(place: Path, finder: Finder) -> list[Given]:
    """The masks in a folder or a JSON file."""
    if not place.exists():
        raise UsageError(f"{place} does not exist")
    if place.is_dir():
        export, files = export_list(place), coco_files(place)
        if not files and not mask_files(place):
            if export.all_drawn:
                return []
            raise UsageError(f"{place} holds no masks: neither <class>/<stem>.png nor COCO JSON")
    elif is_archive(place.name):
        raise UsageError(f"{place} is an archive: unpack it, and name the folder")
    else:
        folder, files = place.absolute().parent, [place]
        export = export_list(folder.parent if folder.name == "annotations" else folder, "coco")
    if files:
        found = [each for file in files for each in given_coco(file, export, finder)]
    else:
        found = list(given_pngs(place, export, finder))
    if export.all_drawn:
        found = [replace(each, receipt=None, drawn=True) for each in found]
    return found


def edits_among(
    index: Index, masks: list[Given], if_unsure: IfUnsure
) -> tuple[list[tuple[Given, Decision]], list[str]]:
    """The masks to take, and notes on those that were left."""
    past = histories(index, [each.result for each in masks])
    judged = list(spread(partial(judge, index), zip(masks, past, strict=True)))
    edits, left = sort_out(judged)
    taken, passed_over = [], defaultdict(list)
    for given, (finding, decision, _) in zip(masks, judged, strict=True):
        if decision is None:
            continue
        never_looked_at = finding is Finding.UNANNOTATED and finding in left
        if finding in edits or (if_unsure == "take" and not never_looked_at):
            taken.append((given, decision))
        else:
            passed_over[finding].append(given)
    if if_unsure == "stop" and (unsure := [f for f in passed_over if f not in left]):
        raise _cannot_tell(unsure[0], passed_over[unsure[0]])
    notes = [
        f"Left {listed([full_name(each.result) for each in which])}: {finding.value}"
        for finding, which in passed_over.items()
    ]
    return taken, notes


def _cannot_tell(finding: Finding, masks: list[Given]) -> UsageError:
    more = f" (and {len(masks) - 1:,} more)" if masks[1:] else ""
    return UsageError(
        f"{masks[0].name}{more} may not be a person's edit: {finding.value}. Nothing was imported. "
        "Hand in only the masks that were edited, with --if-unsure take, or leave these out with "
        "--if-unsure skip"
    )


def named_in(file: str | PathLike[str], finder: Finder) -> Iterator[Result]:
    """The images that a text file names: <class>/<path>, one a line."""
    path = Path(file).expanduser().absolute()
    for number, line in enumerate(read_lines(str(path), str(file)), 1):
        plain = line.strip().rstrip(",;").strip("\"'")
        found = finder.by_name(line) or finder.by_name(plain)
        if found or (plain and not plain.startswith("#")):
            yield named(plain, finder, found, f"{file}, line {number}: ")


def named(name: str, finder: Finder, found: list[Result] | None = None, where: str = "") -> Result:
    if not (found := found or finder.by_name(name)):
        raise UsageError(
            f"{where}there is no image '{printable(name)}': write it as <class>/<path>"
        )
    return the_one(found, f"{where}'{printable(name)}'")


def record(
    index: Index,
    masks: Iterable[tuple[Given, Decision]],
    reject: Collection[Result],
    accept: Collection[Result],
) -> Corrected:
    """All of it or nothing."""
    asked = [(given.name, given.result, decision) for given, decision in masks]
    asked += [("its rejection", each, Decision(each.subject, "reject")) for each in reject]
    chosen: dict[tuple[int, str], tuple[str, Result, Decision]] = {}
    for name, result, decision in asked:
        first, _, other = chosen.setdefault(decision.subject[:2], (name, result, decision))
        if (other.verdict, other.columns) != (decision.verdict, decision.columns):
            raise UsageError(
                f"{full_name(result)} has two corrections that differ: {first}, and {name}"
            )
    for result in accept:
        decision = Decision(result.subject, "accept")
        _, _, other = chosen.setdefault(decision.subject[:2], ("", result, decision))
        if other.verdict == "reject":
            raise UsageError(f"{full_name(result)} is both accepted and rejected")
    new = [
        (result, decision)
        for _, result, decision in chosen.values()
        if not {"reject": result.rejected, "accept": result.checked}.get(decision.verdict)
    ]
    if not new:
        return Corrected()
    with open_beside_a_job(index.folder) as writer:
        revision = decide(writer, [decision for _, decision in new])
    verdicts: list[str] = [decision.verdict for _, decision in new]
    steered = {r.label for r, decision in new if decision.verdict != "accept" or r.rejected}
    drawn, rejected, accepted = map(verdicts.count, ("mask", "reject", "accept"))
    return Corrected(drawn, rejected, accepted, labels=tuple(sorted(steered)), revision=revision)
