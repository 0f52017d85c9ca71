"""Tables for the terminal."""

from collections.abc import Iterator, Sequence

from cosegd.text import printable

_WIDEST = 60  # one long name must not push every other row's columns away


def aligned(
    header: Sequence[str], rows: Sequence[Sequence[object]], decimals: int = 1
) -> Iterator[str]:
    """Numbers stand to the right, and text, made inert, to the left."""

    def cell(value: object) -> str:
        if isinstance(value, int | float):
            return f"{value:,}" if isinstance(value, int) else f"{value:,.{decimals}f}"
        return "-" if value is None else printable(value)

    cells = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [min(_WIDEST, max(map(len, column))) for column in zip(*cells, strict=True)]
    textual = [any(isinstance(v, str) for v in column) for column in zip(*rows, strict=True)]
    for row in cells:
        padded = zip(row, widths, textual, strict=True)
        yield "  ".join(c.ljust(w) if text else c.rjust(w) for c, w, text in padded).rstrip()
