"""What a job reports."""

from typing import TypedDict

from cosegd.errors import CosegdError
from cosegd.text import counted


class Summary(TypedDict):
    """A job's counts, as `cosegd run --json` prints them.

    Attributes
    ----------
    run : int
        The number that `--run` and `run=` take.
    classes : int
        The classes that are finished.
    images, done, pending, refused : int
        The last three add up to the first.
    absent : int
        Images that are done and do not seem to show their class. Exports leave them out.
    unmatched : int
        Unlabelled images in which no class was found.
    changed : int
        Images that had a mask of ours before, and now have another.
    described, solved : int
        The distinct images that this call took through each stage.
    reused : int
        Images that are done and that it did not have to describe.
    fitted : int
        The classes that it fitted.
    stages : dict
        The images that it took through each stage, by the stage's name.
    other_files : int
        Files that were skipped for their extension.
    seconds : float
        How long it took.
    notes, faults : list of str
        Remarks, and what kept classes from finishing.
    """

    run: int
    classes: int
    images: int
    done: int
    pending: int
    refused: int
    absent: int
    unmatched: int
    changed: int
    described: int
    reused: int
    fitted: int
    solved: int
    stages: dict[str, int]
    other_files: int
    seconds: float
    notes: list[str]
    faults: list[str]


def raise_if_failed(summary: Summary, *, strict: bool) -> None:
    if faults := summary["faults"]:
        more = f" (and {counted(len(faults) - 1, 'more fault')})" if faults[1:] else ""
        raise CosegdError(f"the job is not complete: {faults[0]}{more}")
    if not (summary["done"] or summary["unmatched"]):
        raise CosegdError("no image could be done")
    if strict and summary["refused"]:
        raise CosegdError(f"refused {counted(summary['refused'], 'image')}")
