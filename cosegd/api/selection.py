"""A selection, with what can be made of it."""

from os import PathLike
from typing import TYPE_CHECKING

from cosegd.results import selection

if TYPE_CHECKING:
    import pandas as pd

    from cosegd.export.folder import Exported


class Selection(selection.Selection):
    """Images by class and then by path. What a job adds later never changes a selection."""

    def table(self) -> "pd.DataFrame":
        """A row an image."""
        from cosegd.results.table import table

        return table(self)

    def export(
        self,
        out: str | PathLike[str],
        format: str = "png",
        *,
        guess: bool = False,
        progress: bool = True,
    ) -> "Exported":
        """Write these images to the folder `out`. With `guess`, absent images keep their guess."""
        from cosegd.export.formats import export

        return export(self, out, format, guess=guess, progress=progress)
