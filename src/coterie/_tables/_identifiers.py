"""Recognizing identifiers, codes and serial dates, which are not measurements."""

import re

import numpy as np

from coterie._common import Floats
from coterie._io import matches
from coterie._tables._cells import Cells

FEWEST_TO_JUDGE = 10


def _word(words: str) -> re.Pattern[str]:
    return re.compile(rf"(^|[\W_])({words})($|[\W_])")


# These are searched in a name with its words set apart: "customerId" is "customer id".
_OWNERS = (
    "account|client|cust|customer|device|employee|invoice|item|member|order|passenger|patient|"
    "person|product|record|respondent|row|session|student|transaction|user"
)
_IDENTIFIER = _word(f"({_OWNERS})?id|uuid|guid")
_FLAG = re.compile(r"^(has|is)[\W_]")
_COUNTER = re.compile(
    r"^unnamed|^#$|^[\W_]*(row[\W_]?)?index|"
    + _word(r"key|row|rownames|(no|nr|number)(?!\.?[\W_]of)|code").pattern
)
_RANK = _word("rank|ranks|ranking|rang|place|position")
_CODE = re.compile(
    r"(^|[\W_])(zip|zip5|zipcode|postcode|postal|plz|pincode|fips|naics|sku|upc|ean|isbn|barcode|"
    r"(?<!of[\W_])code|(tele)?phone([\W_](no|number))?)[\W_]*$"
)
_GENERIC_CODE = re.compile(r"(?<!zip[\W_])(?<!post[\W_])(?<!postal[\W_])(?<![a-z])code[\W_]*$")
_DATE = _word("date|datum|timestamp")
# A spreadsheet's days, numbers such as 20240331, and Unix time in seconds and in milliseconds.
_DATE_RANGES = (
    (10_000, 80_000),
    (19_000_101, 21_001_231),
    (10**8, 5 * 10**9),
    (10**11, 5 * 10**12),
)
_ANY_NAME = _word("name|address")
_PERSONAL = re.compile(
    "^name$|"
    + _word(
        rf"(first|last|full|sur|{_OWNERS})[\W_]?name|e-?mail|(tele)?phone|mobile|iban|ssn|passport"
    ).pattern
)
# A personal column with no more values than this holds a kind, such as the type of a phone.
_FEW_KINDS = 5
_FEW_NAMES = 30
_LONG_CODE, _LONG_IDENTIFIER = 10**6, 10**8
# If measurements would give this many pairs of equal values on average, the chance that there is
# none is about one in a thousand.
_EXPECTED_REPEATS = 7
_FEWEST_IN_A_COUNT = 5
_LONG_NUMBER = 10_000
_ROWS_CHECKED_FOR_ZEROS = 10_000
# From here on, neighboring whole numbers become the same double.
_INEXACT = 2.0**53


def _has(pattern: re.Pattern[str], name: str) -> bool:
    return bool(pattern.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def is_named_identifier(name: str) -> bool:
    """Return True for names such as "id", "Customer ID" and "customerId", but not "acid"."""
    return _has(_IDENTIFIER, name) and not _has(_FLAG, name)


def holds_personal_text(name: str, n_distinct: int) -> bool:
    is_personal = _has(_PERSONAL, name) and n_distinct > _FEW_KINDS
    return is_personal or (_has(_ANY_NAME, name) and n_distinct > _FEW_NAMES)


def holds_personal_numbers(name: str, values: Floats) -> bool:
    return _has(_PERSONAL, name) and bool(np.median(values) >= _LONG_CODE)


def holds_serial_dates(name: str, values: Floats) -> bool:
    """Return whether a column that is named as dates has them as numbers."""
    if not _has(_DATE, name) or np.isnan(values).all():
        return False
    return any(low <= np.nanmin(values) <= np.nanmax(values) <= high for low, high in _DATE_RANGES)


def is_named_code(name: str) -> bool:
    return _has(_CODE, name)


def is_code(cells: Cells, index: int, values: Floats) -> bool:
    """Return whether a column of whole numbers holds codes, such as postcodes.

    Its name shows that, or a leading zero. Shorter numbers with one are usually months or hours.
    """
    if is_named_code(name := cells.source.names[index]):
        # "code" alone may be what is counted, as in lines_code.
        is_plausible = _are_equally_long(values) or len(np.unique(values)) <= _FEW_NAMES
        if is_plausible or not _has(_GENERIC_CODE, name):
            return True
    if cells.kinds[index] != "text":
        return False
    text = cells.text_of(index, next(cells.pieces(index))[:_ROWS_CHECKED_FOR_ZEROS])
    return bool(matches(text, r"0\d{3,}").true_count)


def _are_equally_long(values: Floats) -> bool:
    return len(f"{values.min():.0f}") == len(f"{values.max():.0f}")


def never_repeats(cells: Cells, index: int, values: Floats) -> bool:
    """Return whether a column has no value twice. `values` are its first whole numbers."""
    if np.abs(values).max() < _INEXACT:
        return len(np.unique(values)) == len(values)
    text = cells.text_of(index, next(cells.pieces(index))).drop_null()
    return len(text.unique()) == len(text) == matches(text, r"-?\d+").true_count


def is_permutation(values: Floats) -> bool:
    """Return whether numbers that never repeat are 1 to n in some order other than rising."""
    return bool(values.min() == 1 and values.max() == len(values) and (np.diff(values) < 0).any())


def why_identifier(name: str, is_first: bool, values: Floats) -> str | None:
    """Return why whole numbers that never repeat are an identifier, or None if they are not."""
    if _has(_RANK, name):
        return None
    if _has(_COUNTER, name) or (is_first and not name):
        return "its name, and a different number in every row"
    if np.abs(values).min() >= _INEXACT:
        return "numbers of 16 digits or more that never repeat"
    if (
        len(values) >= FEWEST_TO_JUDGE
        and values.min() >= _LONG_IDENTIFIER
        and _are_equally_long(values)
    ):
        return "long numbers of one length that never repeat"
    if len(values) >= _FEWEST_IN_A_COUNT and (np.diff(values) == 1).all():
        return "it counts the rows"
    low, high = np.quantile(values, [0.1, 0.9])
    if (0.8 * len(values)) ** 2 / 2 >= _EXPECTED_REPEATS * (high - low):
        return "unique integers that look like row numbers"
    return None


def resembles_identifier(name: str, values: Floats) -> bool:
    """Return whether whole numbers that never repeat are sorted or equally long."""
    steps, equally_long = (
        np.diff(values),
        values.min() >= _LONG_NUMBER and _are_equally_long(values),
    )
    is_sorted = (steps > 0).all() or (steps < 0).all()
    return (
        len(values) >= FEWEST_TO_JUDGE and bool(equally_long or is_sorted) and not _has(_RANK, name)
    )
