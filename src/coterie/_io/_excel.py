"""One sheet of an Excel workbook as CSV, so that its titles and header are found as in any text."""

import csv
import warnings
from datetime import datetime, time
from pathlib import Path
from typing import Any

from coterie._common import Message, Option, TableError

SUFFIXES = (".xlsx", ".xlsm")


def sheet_as_csv(path: Path, sheet: str | None, target: Path) -> list[Message]:
    """Write the sheet, by default the first visible one, to `target`. Return any notice."""
    import openpyxl

    # openpyxl warns of styles and extensions that it does not keep, and we need none of them.
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        except Exception as fault:  # Damage raises many classes in zipfile, XML and openpyxl.
            raise ValueError(
                f"{path} is damaged, locked by a password, or no .xlsx workbook ({fault}); save it "
                "again as .xlsx or as CSV"
            ) from None
        names = [own.title for own in book.worksheets]
        visible = [own.title for own in book.worksheets if own.sheet_state == "visible"] or names
        chosen: Any = book.worksheets[_index_of(sheet or visible[0], names)]
        chosen.reset_dimensions()  # Some programs record a wrong size, which would lose rows.
        with target.open("w", encoding="utf-8", newline="") as text:
            csv.writer(text).writerows(map(_as_text, row) for row in chosen.values)
    if sheet is not None or len(visible) == 1:
        return []
    read = f"read the sheet {visible[0]!r}, the first of {len(visible)}; choose another with "
    return [Message(read, Option("sheet"))]


def _index_of(sheet: str, names: list[str]) -> int:
    if sheet in names:
        return names.index(sheet)
    if sheet.isdecimal() and 1 <= int(sheet) <= len(names):
        return int(sheet) - 1
    raise TableError(
        f"there is no sheet {sheet!r}, which ",
        Option("sheet"),
        f" names; the sheets are {', '.join(names)}",
    )


def _as_text(cell: Any) -> Any:
    """Return a cell as text. Excel stores a plain date as midnight of that day."""
    return cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell
