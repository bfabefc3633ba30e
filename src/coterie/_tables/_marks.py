"""Finding the decimal mark and the thousands separator of a column, or refusing if ambiguous."""

import functools
from collections.abc import Callable

import pyarrow.compute as pc

from coterie._common import Option, TableError
from coterie._io import Source, as_flags, matches, trimmed
from coterie._tables._census import Census
from coterie._tables._numbers import Marks, grouped_by

# Those who use these currencies write a point as the decimal mark.
_POINT_CURRENCIES = frozenset(
    "$ US$ USD A$ AUD HK$ HKD NZ$ NZD S$ SGD £ GBP ¥ JPY CNY RMB ₹ INR Rs Rs. ₩ KRW".split()  # noqa: SIM905
)


class MarkFinder:
    """A finder of each column's marks. `census(index, thorough)` gives a column's census."""

    def __init__(self, source: Source, census: Callable[[int, bool], Census]) -> None:
        self.source, self.census, form = source, census, source.form
        self.given = form.decimal or {".": ",", "": None}.get(form.thousands, ".")
        if self.given == form.thousands:
            raise TableError(
                Option("thousands", form.thousands),
                " is the decimal mark too; set ",
                Option("decimal"),
            )

    def marks_of(self, index: int, known: Marks | None) -> Marks:
        """Return a column's marks. Those `known` from training apply if the column shows none."""
        census, name = self.census(index, False), self.source.names[index]
        if len(census.units) > 1:
            raise ValueError(
                f"column {name!r} holds amounts in both {census.units[0]} and {census.units[1]}; "
                "convert them to one unit"
            )
        if census.mixes_shares:
            raise ValueError(
                f"column {name!r} holds both percentages and fractions such as 0.5; write them "
                "all in one way"
            )
        unit = "".join(census.units)
        if known and unit and known.unit and unit != known.unit:
            raise ValueError(
                f"column {name!r} is in {unit}, and the model knows it in {known.unit}; convert it"
            )
        if known and known.unit == "%" and not unit and census.n_values:
            self.source.notify(
                f"column {name!r} has no % sign; the model takes 58 for 58%, not 0.58"
            )
        if known and known.thousands and not (self.given or census.decimals):
            return known._replace(unit=unit)
        if not (decimal := self.given or self._decimal_of(index, census)):
            return Marks(unit=unit)
        return Marks(decimal, self.source.form.thousands or ("," if decimal == "." else "."), unit)

    @functools.cached_property
    def _shown_in_file(self) -> set[str]:
        """Return the decimal marks that any column of the file shows."""
        # Bare numbers have no comma, and their points matter only beside commas.
        texts = range(len(self.source.names)) if self.source.is_text else ()
        if not any(self.census(index, False).has_commas for index in texts):
            return set()
        return {mark for index in texts for mark in self.census(index, True).decimals}

    def _decimal_of(self, index: int, census: Census) -> str | None:
        """Return a column's decimal mark, or None if it is a point and commas must be refused."""
        delimiter, is_money = self.source.delimiter, census.units not in ((), ("%",))
        if census.decimals:
            # Between commas, "1,2" is more often a list than a number.
            is_doubtful = census.decimals == "," and delimiter == "," and not census.units
            return None if is_doubtful or len(census.decimals) > 1 else census.decimals
        uses_points = is_money and census.units[0] in _POINT_CURRENCIES
        if census.has_commas:
            shown = self._shown_in_file
            if uses_points and shown != {","}:
                return "."
            return "".join(shown) if len(shown) == 1 else None
        if delimiter == ";" or (is_money and not uses_points):
            self._refuse_ambiguous_points(index, is_money)
        return None

    def _refuse_ambiguous_points(self, index: int, is_money: bool) -> None:
        """Refuse a number such as 1.200 beside 950, or in a file with 1,5: it may mean 1200."""
        first, has_whole, example = 0, False, None
        for piece in self.source.pieces(index):
            text = trimmed(piece, self.source.form.na)
            has_point = as_flags(pc.match_substring_regex(text, r"\.\d"))
            if (has_point != as_flags(matches(text, rf"\D*{grouped_by('.')}\D*"))).any():
                return
            has_whole = has_whole or bool(matches(text, r"\D*\d+\D*").true_count)
            if example is None and has_point.any():
                row = int(has_point.argmax())
                example = f"{text[row].as_py()!r} in row {first + row + 1}"
            first += len(piece)
        if example and (has_whole or is_money or "," in self._shown_in_file):
            cause = (
                f"column {self.source.names[index]!r} holds {example}, which can be read in two "
            )
            if not self.source.is_file:
                raise TableError(cause, "ways; convert the column to numbers")
            raise TableError(
                cause, "ways; set ", Option("thousands", "."), " or ", Option("decimal", ".")
            )
