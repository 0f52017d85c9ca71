"""What every format's writer works with."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tqdm import tqdm

from cosegd.errors import CosegdError, ImageError, SourceError, UsageError
from cosegd.export.classes import CLASS_LIST
from cosegd.export.folder import RESERVED, Exported, ExportFolder
from cosegd.export.names import folder_names, merged_paths, stems
from cosegd.export.parallel import Workers
from cosegd.export.samples import Sample
from cosegd.export.sources import check_outside, not_into, source_folders
from cosegd.results.paging import paged, pages
from cosegd.results.result import Result
from cosegd.results.selection import PATHS, Selection
from cosegd.results.status import pending
from cosegd.results.view import resolve
from cosegd.text import counted
from cosegd.version import __version__

_Made = TypeVar("_Made")
_ALL_PATHS = paged(PATHS)


@dataclass(frozen=True)
class Options:
    """`ExportOptions`, checked and complete."""

    empty: bool = False
    guess: bool = False
    split: tuple[float, ...] | None = None
    polygons: bool = False
    link: bool = False
    workers: int | None = None


class File(NamedTuple):
    name: str
    data: bytes
    facts: Mapping[str, Any]  # for the list
    original: str | None = None  # a local file with the same bytes


@dataclass
class Job:
    selection: Selection
    folder: ExportFolder
    sources: set[Path]
    options: Options
    workers: Workers
    progress: bool
    pending: int  # images whose classes are not finished, and so are not in the selection
    absent: int = 0  # images that were left out for that
    images: int = 0
    splits: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    failures: int = 0
    first_failure: str = field(default="", init=False)

    @cached_property
    def whole(self) -> Selection:
        """Every image of every class, so that exports with other filters agree."""
        index, view = self.selection.store, self.selection.view
        every = {
            s.label: s for s in (*resolve(index, view.run, view.kind).snapshots, *view.snapshots)
        }
        snapshots = tuple(every[label] for label in sorted(every))
        return Selection(index, replace(view, snapshots=snapshots), {"include_rejected": True})

    @property
    def classes(self) -> dict[str, str | None]:
        """Labels in order, with their words: a data set's own, and otherwise all the store's."""
        view = (self.selection if self.options.split else self.whole).view
        return {snapshot.label: snapshot.words for snapshot in view.snapshots}

    def plan(self, names: Iterable[str]) -> None:
        self.folder.plan(not_into(self.folder, self.sources, names))

    def bar(self, title: str = "export", total: int | None = None) -> "tqdm[Any]":
        total, quiet = total or len(self.selection), not self.progress
        return tqdm(None, title, total, unit=" images", disable=quiet, delay=1, mininterval=1)

    def each(self, make: Callable[[Sample], _Made], samples: Iterable[Sample]) -> Iterator[_Made]:
        """On every core, in order. If an image is gone or has changed, the rest are still made."""
        with self.bar() as bar:
            for images, made in self.workers.map(partial(_attempt, make), samples):
                bar.update(images)
                if isinstance(made, CosegdError):
                    self.failures += images
                    self.first_failure = self.first_failure or str(made)
                else:
                    self.images += images
                    yield made

    def write(self, files: Iterable[File]) -> None:
        for name, data, facts, original in files:
            if original and self.options.link:
                self.folder.link(name, original, **facts)
            else:
                self.folder.write(name, data, like=original, **facts)

    def write_each(
        self,
        suffixes: Sequence[str],
        make: Callable[[Sample], list[File]],
        *,
        sample_of: Callable[[Result], Sample] = lambda result: Sample((result,)),
        class_folders: bool = True,
    ) -> None:
        """A file for each image and suffix. `make` gets a sample that is named <class>/<stem>."""
        named = self._named if class_folders else self._named_together
        self.plan(stem + end for _, stem in named(suffixes) for end in suffixes)
        samples = (replace(sample_of(result), name=stem) for result, stem in named(suffixes))
        for files in self.each(make, samples):
            self.write(files)

    def write_last(self, name: str, data: bytes) -> None:
        """A file about the others. With none of them, it must not cost the earlier export."""
        if self.images:
            self.folder.write(name, data)

    def finish(self) -> Exported:
        if self.failures:
            raise CosegdError(
                f"{counted(self.failures, 'image')} could not be exported, and {self.images:,} "
                f"could. The first: {self.first_failure}"
            )
        folder = self.folder
        folder.finish(self.images)
        counts = self.images, folder.files, folder.removed, folder.left, self.pending
        about = str(self.selection.view), self.absent, self.splits, tuple(self.notes)
        return Exported(folder.path, *counts, *about)

    def _named(self, suffixes: Sequence[str]) -> Iterator[tuple[Result, str]]:
        """Names come from all the paths of a class, so that a filter never changes one."""
        index, fold = self.selection.store, self.folder.fold
        snapshots = {snapshot.label: snapshot for snapshot in self.selection.view.snapshots}
        folders = folder_names(self.classes, (*RESERVED, CLASS_LIST), fold)
        label, names = None, {}
        for result in self.selection:
            if result.label != label:
                label = result.label
                paths = [
                    row[0] for page in pages(index, _ALL_PATHS, snapshots[label]) for row in page
                ]
                names = stems(paths, suffixes, fold)
            yield result, f"{folders[label]}/{names[result.path]}"

    def _named_together(self, suffixes: Sequence[str]) -> Iterator[tuple[Result, str]]:
        """All classes share the folder. Only a path that several have goes under its class."""
        images = [(result.label, result.path) for result in self.selection]
        paths = merged_paths(images, (*RESERVED, CLASS_LIST), self.folder.fold)
        names = stems(paths, suffixes, self.folder.fold)
        return zip(self.selection, map(names.__getitem__, paths), strict=True)


def _attempt(make: Callable[[Sample], _Made], sample: Sample) -> tuple[int, _Made | CosegdError]:
    try:
        return sample.images, make(sample)
    except (SourceError, ImageError) as error:
        return sample.images, CosegdError(str(error))  # its cause may not pickle


@contextmanager
def exporting(
    selection: Selection,
    out: str | PathLike[str],
    format: str,
    options: Options = Options(),
    *,
    only_present: bool = False,
    progress: bool = True,
    keep_earlier: bool = False,
) -> Iterator[Job]:
    """An export that would write nothing is refused before the folder is touched."""
    view, settings = selection.view, selection.view.settings
    if settings is None or not any(snapshot.images for snapshot in view.snapshots):
        raise CosegdError(
            f"the store {selection.store.folder} has no results to write: see `cosegd status`"
        )
    kept = selection.filter(doubtful=False) if only_present else selection
    if not kept:
        raise UsageError(f"{_why_none(selection)}. Nothing was written or removed")
    header = {
        "format": format,
        "cosegd": __version__,
        "run": view.run,
        "recipe": settings.recipe,
        "settings": settings.key,
        "parameters": settings.parameters,
        "results": str(view),
        "filters": selection.filters,
        **{name: getattr(options, name) for name in ("guess", "empty", "split", "polygons")},
    }
    if view.differences:
        header["classes_by_settings"] = {each.key: labels for each, labels in view.by_settings}
    sources = source_folders(selection.store)
    with (
        ExportFolder(Path(out), header, keep_earlier=keep_earlier) as folder,
        closing(Workers(options.workers)) as workers,
    ):
        check_outside(folder.path, sources)
        waiting, absent = pending(selection.store, view.kind), len(selection) - len(kept)
        yield Job(kept, folder, sources, options, workers, progress, waiting, absent)


def _why_none(selection: Selection) -> str:
    if selection:
        return (
            f"all that is selected is absent ({counted(len(selection), 'image')}): --empty writes "
            "such images with an empty mask, and --guess with their best guess"
        )
    filters = selection.filters
    asked = ", ".join(f"{name}={str(value)[:60]}" for name, value in filters.items())
    hint = ""
    if filters.keys() & {"path", "glob"}:
        hint = ": a path is relative to its class, and letter case counts"
    return f"no image passes the filters ({asked or 'not rejected'}){hint}"
