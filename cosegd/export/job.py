"""What every format's writer works with."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from cosegd.errors import CosegdError, ImageError, SourceError
from cosegd.export.folder import RESERVED, Exported, ExportFolder
from cosegd.export.names import folder_names, merged_paths, stems
from cosegd.export.sources import check_outside, not_into, source_folders
from cosegd.results.result import Box, Result
from cosegd.results.selection import PATHS, Selection, paged, pages
from cosegd.results.status import pending
from cosegd.results.view import resolve
from cosegd.text import counted
from cosegd.version import __version__

_Image = TypeVar("_Image")
_ALL_PATHS = paged(PATHS)
CLASS_LIST = "classes.json"


@dataclass
class Job:
    selection: Selection
    folder: ExportFolder
    sources: set[Path]
    guess: bool
    progress: bool
    pending: int  # images whose classes are not finished, and so are not in the selection
    images: int = 0
    failures: int = 0
    first_failure: str = field(default="", init=False)

    def plan(self, names: Iterable[str]) -> None:
        self.folder.plan(not_into(self.folder, self.sources, names))

    def counting(self, images: Iterable[_Image]) -> Iterable[_Image]:
        total, quiet = len(self.selection), not self.progress
        return tqdm(images, "export", total, unit=" images", disable=quiet, delay=1, mininterval=1)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """One image. If its file is gone or has changed, the others are still written."""
        try:
            yield
            self.images += 1
        except (SourceError, ImageError) as error:
            self.failures += 1
            self.first_failure = self.first_failure or str(error)

    def class_numbers(self) -> dict[str, int]:
        """From 1, over all the store's classes, so that exports with other filters agree."""
        view = self.selection.view
        labels = {snapshot.label for snapshot in view.snapshots}
        if "label" in self.selection.filters:
            whole = resolve(self.selection.store, view.run, view.kind)
            labels |= {snapshot.label for snapshot in whole.snapshots}
        return {label: number for number, label in enumerate(sorted(labels), 1)}

    def extent(self, result: Result) -> tuple[int, Box | None]:
        """The area and box of the mask that is exported."""
        if self.guess:
            return result.guess_area or 0, result.guess_box
        return result.area, result.box

    def write_each(
        self,
        suffixes: Sequence[str],
        encode: Callable[[Result, str], bytes],
        *,
        class_folders: bool = True,
    ) -> None:
        """A file for each image and suffix. `encode` is given both."""
        named = self._named if class_folders else self._named_together
        self.plan(stem + end for _, stem in named(suffixes) for end in suffixes)
        for result, stem in self.counting(named(suffixes)):
            with self.attempt():
                for suffix in suffixes:
                    self.folder.write(stem + suffix, encode(result, suffix), **facts(result))

    def finish(self) -> Exported:
        if self.failures:
            raise CosegdError(
                f"{counted(self.failures, 'image')} could not be exported, and {self.images:,} "
                f"could. The first: {self.first_failure}"
            )
        return self.folder.finish(self.images, self.pending, str(self.selection.view))

    def _named(self, suffixes: Sequence[str]) -> Iterator[tuple[Result, str]]:
        """Names come from all the paths of a class, so that a filter never changes one."""
        index, fold = self.selection.store, self.folder.fold
        snapshots = {snapshot.label: snapshot for snapshot in self.selection.view.snapshots}
        folders = folder_names(self.class_numbers(), (*RESERVED, CLASS_LIST), fold)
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


def facts(result: Result) -> dict[str, Any]:
    """What the list says of each file's image."""
    names = ("label", "path", "source", "orientation", "confidence", "present")
    return {name: getattr(result, name) for name in names}


@contextmanager
def exporting(
    selection: Selection,
    out: str | PathLike[str],
    format: str,
    *,
    guess: bool = False,
    progress: bool = True,
    keep_earlier: bool = False,
) -> Iterator[Job]:
    settings = selection.view.settings
    if settings is None or not any(snapshot.images for snapshot in selection.view.snapshots):
        raise CosegdError(
            f"the store {selection.store.folder} has no results to write: see `cosegd status`"
        )
    header = {
        "format": format,
        "cosegd": __version__,
        "run": selection.view.run,
        "recipe": settings.recipe,
        "settings": settings.key,
        "parameters": settings.parameters,
        "filters": selection.filters,
        "guess": guess,
    }
    sources = source_folders(selection.store)
    with ExportFolder(Path(out), header, keep_earlier=keep_earlier) as folder:
        check_outside(folder.path, sources)
        yield Job(
            selection, folder, sources, guess, progress, pending(selection.store, settings.kind)
        )
