"""A store's results, from Python."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, overload

from cosegd.api.selection import Selection
from cosegd.errors import UsageError
from cosegd.export import FORMATS
from cosegd.results.filters import Filters, checked
from cosegd.results.result import Result
from cosegd.results.selection import Refusal, refusals
from cosegd.results.view import choose_settings, resolve
from cosegd.store.index import Index
from cosegd.text import printable

if TYPE_CHECKING:
    import pandas as pd

    from cosegd.evaluation.scoring import Objects
    from cosegd.export.folder import Exported


def open(store: str | PathLike[str], run: int | None = None, kind: str | None = None) -> "Results":
    """Read a store, also while a job runs: each class's latest results, or those of `run`."""
    return Results(store, run, kind)


def evaluate(
    store: "str | PathLike[str] | Results", truth: str | PathLike[str], **options: Any
) -> dict[str, Any]:
    """Score a store against the ground truth in a folder. See `Results.evaluate`."""
    return (store if isinstance(store, Results) else Results(store)).evaluate(truth, **options)


class Results(Sequence[Result]):
    """Each query sees the classes that are finished when it is made.

    As a sequence it is `images()`, fixed when it is first counted, indexed or pickled.
    """

    def __init__(
        self,
        store: str | PathLike[str],
        run: int | None = None,
        kind: str | None = None,
        summary: Mapping[str, Any] | None = None,
    ) -> None:
        self._index = Index(store)
        self._fixed: Selection | None = None
        self.run = run
        self.kind = kind
        self.summary = summary  # from `cosegd.run`: the object that `run --json` prints
        if run is not None or kind is not None:
            with self._index.reading() as connection:
                choose_settings(connection, run, kind)

    @property
    def store(self) -> Path:
        return self._index.folder

    @property
    def labels(self) -> list[str]:
        """The classes that have results, sorted."""
        return [snapshot.label for snapshot in self.images().view.snapshots]

    def images(
        self, label: str | Iterable[str] | None = None, **filters: Unpack[Filters]
    ) -> Selection:
        """The images that pass every filter, as a lazy sequence."""
        given = checked(filters, label)
        run = given.get("run", self.run)
        view = resolve(self._index, run, given.get("kind", self.kind), given.get("label"))
        return Selection(self._index, view, given)

    def image(self, label: str, path: str | PathLike[str], *, run: int | None = None) -> Result:
        """One image, by its class and its path within the class."""
        selection = self.images(label, path=path, run=run)
        for result in selection:
            return result
        path = selection.filters["path"]
        name = printable(f"{label}/{path}")
        for refusal in refusals(self._index, selection.view):
            if refusal.path == path:
                raise UsageError(f"{name} was refused: {printable(refusal.cause)}")
        raise UsageError(f"there is no image {name}: a path is relative to its class")

    def refused(
        self, label: str | Iterable[str] | None = None, *, run: int | None = None
    ) -> list[Refusal]:
        """The images that have no result, each with its `label`, `path` and `cause`."""
        return list(refusals(self._index, self.images(label, run=run).view))

    def table(
        self, label: str | Iterable[str] | None = None, **filters: Unpack[Filters]
    ) -> "pd.DataFrame":
        """A row for each image that passes the filters."""
        return self.images(label, **filters).table()

    def export(
        self,
        out: str | PathLike[str],
        format: str = "png",
        *,
        label: str | Iterable[str] | None = None,
        guess: bool = False,
        progress: bool = True,
        **filters: Unpack[Filters],
    ) -> "Exported":
        """Write the images that pass the filters to the folder `out`."""
        if filters.get("kind") is None and self.kind is None and format in FORMATS:
            filters["kind"] = FORMATS[format].kind
        return self.images(label, **filters).export(out, format, guess=guess, progress=progress)

    def report(
        self,
        out: str | PathLike[str],
        *,
        label: str | Iterable[str] | None = None,
        per_class: int | None = None,
        progress: bool = True,
        **filters: Unpack[Filters],
    ) -> Path:
        """Write static pages to the folder `out`, and return the first one's path."""
        from cosegd.report.pages import write_report

        return write_report(self.images(label, **filters), out, per_class, progress=progress)

    def evaluate(
        self,
        truth: str | PathLike[str],
        *,
        label: str | Iterable[str] | None = None,
        objects: "Objects" = None,
        guess: bool = False,
        progress: bool = True,
        **filters: Unpack[Filters],
    ) -> dict[str, Any]:
        """Scores against the truth in a folder: the object that `evaluate --json` prints."""
        from cosegd.evaluation.scoring import evaluate

        selection = self.images(label, **filters)
        return evaluate(selection, truth, objects=objects, guess=guess, progress=progress)

    def status(self) -> dict[str, Any]:
        """The object that `cosegd status --json` prints."""
        from cosegd.results.status import status

        return status(self._index)

    def __len__(self) -> int:
        return len(self._sequence())

    def __iter__(self) -> Iterator[Result]:
        return iter(self._sequence())

    @overload
    def __getitem__(self, position: int) -> Result: ...
    @overload
    def __getitem__(self, position: slice) -> Selection: ...
    def __getitem__(self, position: int | slice) -> Result | Selection:
        return self._sequence()[position]

    def __getstate__(self) -> dict[str, Any]:
        self._sequence()  # so that every copy holds the same images
        return vars(self)

    def __repr__(self) -> str:
        selection = self.images()
        return f"<Results of {printable(self.store)}: {len(selection):,} images, {selection.view}>"

    def _sequence(self) -> Selection:
        if self._fixed is None:
            self._fixed = self.images()
        return self._fixed
