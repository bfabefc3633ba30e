"""Which columns of a table are numbers, and those numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coterie._types import Floats
from coterie.cli._reading import Table

_NUMERIC_TYPES = ("INT", "FLOAT", "DOUBLE", "DECIMAL")
# Digits as people dress them: grouped, signed, bracketed, with a currency or a percent sign.
_DRESSED_NUMBER = (
    r"[-+−(]?\p{Sc}?[\s\p{Zs}]?[-+−]?[\d.,'’\s\p{Zs}]*\d([eE][-+]?\d+)?[\s\p{Zs}]?[-%)\p{Sc}]?"  # noqa: RUF001
)
# Words for a missing number are no evidence that a column is text.
_MISSING_WORD = r"(?i)#?n/?a|nan|null|none|[-?.]"
_DOTTED_DATE = r"\d{1,4}\.\d{1,2}\.\d{1,4}"


class NumberFormat(NamedTuple):
    decimal: str
    thousands: str


class Features(NamedTuple):
    X: Floats
    names: list[str]
    left_out: list[tuple[str, str]]  # Each with the reason.


def read_features(table: Table, exclude: Sequence[str], numbers: NumberFormat) -> Features:
    """A column that is meant as numbers is never left out in silence: it is used or refused."""
    for name in exclude:
        if name not in table.names:
            raise ValueError(
                f"--exclude {name!r} is not a column; they are {', '.join(table.names)}"
            )
    if numbers.decimal == numbers.thousands:
        raise ValueError(
            f"--thousands {numbers.thousands!r} is the decimal mark too; set --decimal"
        )
    if table.array is not None and not exclude:
        return Features(table.array, table.names, [])
    types = [] if table.array is not None else table.database.table("cells").types
    columns, names, left_out = [], [], []
    for place, name in enumerate(table.names):
        if name in exclude:
            found: Floats | str = "excluded"
        elif table.array is not None:
            found = table.array[:, place]
        else:
            found = _read_column(table, place, str(types[place]), numbers)
        if isinstance(found, str):
            left_out.append((name or "unnamed", found))
        else:
            columns.append(found)
            names.append(name or "unnamed")
    if not columns:
        reasons = ", ".join(f"{name} is {why}" for name, why in left_out)
        raise ValueError(f"there is no numeric column to cluster: {reasons}")
    X = np.column_stack(columns)
    if len(X) > 3 and _ends_in_totals(X):
        table.notices.append("the last row is the sum of the others; if it is a total, remove it")
    return Features(X, names, left_out)


def _ends_in_totals(X: Floats) -> bool:
    """A column of totals is enough: the others may hold means, or nothing that adds up."""
    return bool(
        (np.isclose(X[:-1].sum(axis=0), X[-1], 1e-4, 0) & (X[-1] > X[:-1].max(axis=0))).any()
    )


def _read_column(table: Table, place: int, sql_type: str, numbers: NumberFormat) -> Floats | str:
    """The column's numbers, or why it has none."""
    if sql_type == "VARCHAR":
        cell = f"nullif(trim(c{place}, ' \t\u00a0'), '')"
        plain = f"replace(replace({cell}, $thousands, ''), '\u2212', '-')"
        # Under a decimal comma, a point that is left over makes the cell unreadable.
        value = f"try_cast(translate({plain}, $decimal || '.', '.' || $decimal) AS DOUBLE)"
        marks = numbers._asdict()
    elif (
        sql_type.replace("EGER", "").split("(")[0].endswith(_NUMERIC_TYPES) and "[" not in sql_type
    ):
        cell, value, marks = f"c{place}::VARCHAR", f"c{place}::DOUBLE", {}
    else:
        return sql_type.lower()
    (values,) = (
        table.database.execute(f"SELECT coalesce({value}, 'nan') FROM cells", marks)
        .fetchnumpy()
        .values()
    )
    unread = ~np.isfinite(values)
    if not unread.any():
        return np.asarray(values)

    is_numeric = f"regexp_full_match({cell}, ?) AND NOT regexp_full_match({cell}, ?)"
    ((n_filled, n_numeric),) = table.database.execute(
        f"SELECT count({cell}), count_if({is_numeric}) FROM cells WHERE NOT "
        f"regexp_full_match({cell}, ?)",
        [_DRESSED_NUMBER, _DOTTED_DATE, _MISSING_WORD],
    ).fetchall()
    if n_filled == 0:
        return "empty"
    if sql_type == "VARCHAR" and 2 * n_numeric < n_filled:
        return "text"
    row = int(unread.argmax())
    ((text,),) = table.database.execute(
        f"SELECT {cell} FROM cells WHERE rowid = ?", [row]
    ).fetchall()
    name = table.names[place]
    if text is None:
        fault, remedy = "is empty", "fill it in or drop the row"
    else:
        fault = f"holds {text!r}, which is not a finite number"
        remedy = "set --decimal or --thousands if those marks differ, mend the cell"
    raise ValueError(f"column {name!r} {fault} in row {row + 1}; {remedy}, or --exclude {name!r}")
