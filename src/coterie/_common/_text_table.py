"""The one printer of tables for a terminal."""

from collections.abc import Collection, Sequence


def text_table(rows: Sequence[Sequence[str]], *, left: Collection[int] = ()) -> str:
    """Return the rows as lines. Columns are aligned right, except those listed in `left`."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.rjust] * len(widths)
    for index in left:
        pads[index] = str.ljust
    lines = (
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True))
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)
