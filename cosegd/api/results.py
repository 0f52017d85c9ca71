"""A store's results, from Python."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, overload

from cosegd.api.selection import Selection
from cosegd.engine.summary import Summary
from cosegd.errors import UsageError
from cosegd.evaluation import EvaluateOptions, Scores
from cosegd.export import FORMATS, ExportOptions, FormatName
from cosegd.results.filters import Filters, StrPath, checked
from cosegd.results.paging import Refusal, refusals
from cosegd.results.result import Result
from cosegd.results.status import Status, status
from cosegd.results.view import Kind, choose_kind, resolve
from cosegd.store.index import Index
from cosegd.text import printable

if TYPE_CHECKING:
    import pandas as pd

    from cosegd.api.class_model import ClassModel
    from cosegd.api.corrections import Corrections
    from cosegd.export.folder import Exported


def open(store: StrPath, run: int | None = None, kind: Kind | None = None) -> "Results":
    """Read a store, also while a job writes to it.

    Parameters
    ----------
    store : path
        A folder that holds `cosegd.sqlite`.
    run : int, optional
        Take this run's results instead of each class's newest.
    kind : {"masks", "regions"}, optional
        For a store that holds both.

    Returns
    -------
    Results
    """
    return Results(store, run, kind)


def evaluate(store: "StrPath | Results", truth: StrPath, **options: Any) -> Scores:
    """Score a store against ground truth.

    Parameters
    ----------
    store : path or Results
    truth, **options
        See `Results.evaluate`.
    """
    return (store if isinstance(store, Results) else Results(store)).evaluate(truth, **options)


class Results(Sequence[Result]):
    """A store's results. Each query sees the classes that are finished when it is made.

    As a sequence it is `images()`, fixed when it is first counted, indexed or pickled.

    Attributes
    ----------
    summary : Summary or None
        The job's counts, if a job returned these results.
    """

    def __init__(
        self,
        store: StrPath,
        run: int | None = None,
        kind: Kind | None = None,
        summary: Summary | None = None,
    ) -> None:
        self._index = Index(store)
        self._fixed: Selection | None = None
        self.run = run
        self.kind = kind
        self.summary = summary
        if run is not None or kind is not None:
            with self._index.reading() as connection:
                choose_kind(connection, run, kind)

    @property
    def store(self) -> Path:
        """The store's folder."""
        return self._index.folder

    @property
    def labels(self) -> list[str]:
        """The classes that have results, sorted."""
        return [snapshot.label for snapshot in self.images().view.snapshots]

    def images(
        self, label: str | Iterable[str] | None = None, **filters: Unpack[Filters]
    ) -> Selection:
        """The images that pass every filter.

        Parameters
        ----------
        label : str or list of str, optional
            These classes. A synset may be named by one of its words.
        **filters
            See `Filters`.

        Returns
        -------
        Selection
        """
        given = checked(filters, label)
        run = given.get("run", self.run)
        view = resolve(self._index, run, given.get("kind", self.kind), given.get("label"))
        if "label" in given:
            given["label"] = [snapshot.label for snapshot in view.snapshots]
        return Selection(self._index, view, given)

    def image(self, label: str, path: StrPath, *, run: int | None = None) -> Result:
        """One image, by its class and its path within the class."""
        selection = self.images(label, path=path, run=run, include_rejected=True)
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

    def subset(self, rows: "pd.DataFrame") -> Selection:
        """The images that are left in a `table`. See `Selection.subset`."""
        return self.images(include_rejected=True).subset(rows)

    def corrections(
        self,
        label: str | Iterable[str] | None = None,
        *,
        path: StrPath | Iterable[StrPath] | None = None,
    ) -> "Corrections":
        """What people have decided: a `Correction` for each image, to list or to `export`."""
        from cosegd.api.corrections import Corrections

        return Corrections(self._index, label, path)

    def model(self, label: str, *, weights: StrPath | None = None) -> "ClassModel":
        """A class's model, for new images. It needs only `cosegd.sqlite` and the weights.

        Parameters
        ----------
        label : str
            The class.
        weights : str or path, optional
            Where the weights that it was fitted with are, if they have moved.

        Returns
        -------
        ClassModel
        """
        from cosegd.api.class_model import ClassModel
        from cosegd.store.models import portable

        (snapshot,) = self.images(label).view.snapshots
        if snapshot.model_id is None:
            raise UsageError(f"{printable(label)} has no stored model: run its job to fit one")
        stored = portable(self._index, snapshot.model_id, snapshot.words)
        return ClassModel(snapshot.label, stored, snapshot.settings, weights)

    def export(
        self,
        out: StrPath,
        format: FormatName = "png",
        *,
        label: str | Iterable[str] | None = None,
        **options: Any,
    ) -> "Exported":
        """Write the images that pass the filters to a folder.

        Parameters
        ----------
        out, format
            See `Selection.export`.
        label : str or list of str, optional
            These classes.
        **options
            `Filters`, and `ExportOptions`.

        Returns
        -------
        Exported
            What was written, and what was left out.
        """
        filters, own = _parted(options, ExportOptions)
        if filters.get("kind") is None and self.kind is None and format in FORMATS:
            filters["kind"] = FORMATS[format].kind
        return self.images(label, **filters).export(out, format, **own)

    def report(
        self,
        out: StrPath,
        *,
        label: str | Iterable[str] | None = None,
        per_class: int | None = None,
        progress: bool = True,
        **filters: Unpack[Filters],
    ) -> Path:
        """Write static pages that show the masks.

        Parameters
        ----------
        out : path
            The folder.
        label : str or list of str, optional
            These classes.
        per_class : int, optional
            The most thumbnails of a class.
        progress : bool
            Show a bar on stderr.
        **filters
            See `Filters`.

        Returns
        -------
        pathlib.Path
            The first page.
        """
        from cosegd.report.pages import write_report

        return write_report(self.images(label, **filters), out, per_class, progress=progress)

    def evaluate(
        self, truth: StrPath, *, label: str | Iterable[str] | None = None, **options: Any
    ) -> Scores:
        """Score the images that pass the filters against ground truth.

        Parameters
        ----------
        truth : path
            A folder of masks, boxes or segmentations.
        label : str or list of str, optional
            These classes.
        **options
            `Filters`, and `EvaluateOptions`.

        Returns
        -------
        Scores
            The object that `cosegd evaluate --json` prints.
        """
        from cosegd.evaluation.scoring import evaluate

        filters, own = _parted(options, EvaluateOptions)
        return evaluate(self.images(label, **filters), truth, **own)

    def status(self) -> Status:
        """How far the store's jobs have come. See `Status`."""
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


def _parted(options: Mapping[str, Any], known: Any) -> tuple[Any, Any]:
    """The filters, and the options that are in the TypedDict `known`."""
    own = {name: value for name, value in options.items() if name in known.__annotations__}
    return {name: value for name, value in options.items() if name not in own}, own
