"""A selection, with what can be made of it."""

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Self, Unpack

from cosegd.errors import UsageError
from cosegd.export import ExportOptions, FormatName
from cosegd.results import selection

if TYPE_CHECKING:
    import pandas as pd

    from cosegd.export.folder import Exported


class Selection(selection.Selection):
    """A lazy sequence of `Result`, by class and then by path unless it was sorted.

    What a job or a person adds later never changes it. It holds no connection, so it can be pickled
    and forked. A slice of it is a selection too.
    """

    def table(self) -> "pd.DataFrame":
        """A row an image, in this order.

        Returns
        -------
        pandas.DataFrame
            The columns are `label`, `path`, `confidence`, `present`, `area`, `x0`, `y0`, `x1`,
            `y1`, `width`, `height`, `orientation`, `group`, `hash`, `source`, `words`, `instances`,
            `corrected` and `checked`. An empty mask's box is ``<NA>``.
        """
        from cosegd.results.table import table

        return table(self)

    def sort(self, by: str | Sequence[str], *, descending: bool = False) -> Self:
        """The same images in another order. Ties keep theirs, and missing values come last.

        Parameters
        ----------
        by : str or list of str
            Columns of `table`.
        descending : bool
            The largest first.

        Returns
        -------
        Selection
        """
        from cosegd.results.table import COLUMNS, table

        names = [by] if isinstance(by, str) else list(by)
        if unknown := [name for name in names if name not in COLUMNS]:
            raise UsageError(f"unknown column {unknown[0]!r}: choose from {', '.join(COLUMNS)}")
        rows = table(self, names).sort_values(names, ascending=not descending, kind="stable")
        return self._named(zip(rows["label"], rows["path"], strict=True))

    def subset(self, rows: "pd.DataFrame") -> Self:
        """The images that are left in a `table` after you have chosen among its rows.

        Parameters
        ----------
        rows : pandas.DataFrame
            It needs the columns `label` and `path`. A repeated row counts once.

        Returns
        -------
        Selection
            In the order of the rows.
        """
        if not {"label", "path"} <= set(getattr(rows, "columns", ())):
            raise UsageError("a subset is a DataFrame with the columns label and path")
        names = zip(map(str, rows["label"]), map(str, rows["path"]), strict=True)
        return self._checked_names(list(dict.fromkeys(names)))

    def export(
        self, out: str | PathLike[str], format: FormatName = "png", **options: Unpack[ExportOptions]
    ) -> "Exported":
        """Write these images to a folder.

        Parameters
        ----------
        out : path
            The folder. An earlier export in it is replaced.
        format : str
            As for `cosegd export`.
        **options
            See `ExportOptions`.

        Returns
        -------
        Exported
            What was written, and what was left out.
        """
        from cosegd.export.formats import export

        return export(self, out, format, **options)
