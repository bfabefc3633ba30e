"""Numbers as people write them: grouped, with a decimal comma, as money or as percentages."""

from typing import Any, NamedTuple

import pyarrow.compute as pc

from coterie._common import Doubles
from coterie._io import matches, plain_numbers

_SPACE = r"[\s\p{Zs}]"
_SIGN = r"[-+\x{2212}]"
# Any three capitals would make SKU 123 an amount, so these are the most traded currencies.
_CURRENCY_CODES = (
    "AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|ISK|JPY|"
    "KES|KRW|MXN|MYR|NGN|NOK|NZD|PEN|PHP|PKR|PLN|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
UNIT = rf"[A-Z]{{0,3}}\p{{Sc}}|{_CURRENCY_CODES}|Rs\.?|kr\.?|zł|Kč|%"
# Whatever is meant as a number, including forms that `parse_numbers` refuses, such as <5.
FORMATTED_NUMBER = (
    rf"({_SIGN}|[(<>])?(({UNIT}){_SPACE}*)?({_SIGN}|\()?[\d.,'’\s\p{{Zs}}]*\d([eE][-+]?\d+)?"  # noqa: RUF001
    rf"({_SPACE}*({UNIT}))?[-)]?|({UNIT}){_SPACE}*-"
)
_ALWAYS_GROUPING = (" ", "\u00a0", "\u202f", "'", "\u2019")


class Marks(NamedTuple):
    """How the numbers of one column are written."""

    decimal: str = "."
    thousands: str = ""
    unit: str = ""  # A currency or a percent sign, before or after the digits.


def _literal(text: str) -> str:
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)


def grouped_by(mark: str) -> str:
    """Return the pattern of a whole number in which `mark` may separate the thousands."""
    return rf"[1-9]\d{{0,2}}({_literal(mark)}\d{{2,3}})*{_literal(mark)}\d{{3}}"


def shows_decimal(digits: Any, mark: str) -> bool:
    """Return whether some number can only be read with this decimal mark, as 2,5 or 1.200,50."""
    other = "," if mark == "." else "."
    has_fraction = matches(digits, rf"(\d*|{grouped_by(other)})[{mark}]\d+")
    needs_mark = pc.and_not(has_fraction, matches(digits, grouped_by(mark)))
    groups_twice = matches(digits, rf"{grouped_by(other)}[{other}]\d{{3}}")
    return bool(needs_mark.true_count or groups_twice.true_count)


def parse_numbers(text: Any, marks: Marks) -> Doubles:
    """Return NaN where a cell is null or cannot be read. A percentage keeps its number."""

    def replace(pattern: str, replacement: str) -> Any:
        return pc.replace_substring_regex(text, pattern, replacement)

    if unit := _literal(marks.unit):
        text = replace(rf"^({unit}{_SPACE}*-|-{_SPACE}*{unit})$", "0")  # As accountants write it.
        text = replace(rf"^({_SIGN}|\(|){_SPACE}*{unit}{_SPACE}*", r"\1")
        text = replace(rf"{_SPACE}*{unit}(\)?)$", r"\1")
    if pc.match_substring_regex(text, rf"[^-+\deE{marks.decimal}]").true_count:
        text = pc.replace_substring(replace(r"^\((.*)\)$", r"-\1"), "\u2212", "-")
        for mark in filter(None, (marks.thousands, *_ALWAYS_GROUPING)):
            if pc.match_substring(text, mark).true_count:
                is_grouped = matches(text, rf"[-+]?{grouped_by(mark)}([{marks.decimal}]\d*)?")
                text = pc.if_else(is_grouped, pc.replace_substring(text, mark, ""), text)
    if marks.decimal == ",":  # Beside a decimal comma, a point that is left cannot be read.
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    return plain_numbers(text)
