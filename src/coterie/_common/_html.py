"""Tables for notebooks and reports."""

from collections.abc import Sequence
from html import escape


def html_table(cells: Sequence[Sequence[str]], *, has_header: bool = True) -> str:
    """Return the cells as an HTML table, with their text escaped."""
    rows = []
    for index, row in enumerate(cells):
        tag = "th" if has_header and index == 0 else "td"
        rows.append("".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row))
    return "<table>" + "\n".join(f"<tr>{row}</tr>" for row in rows) + "</table>"
