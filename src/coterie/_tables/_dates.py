"""The one grammar of written dates."""

import contextlib
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone

import numpy as np

SECONDS_PER_DAY = 86_400

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_TIME = (
    r"(,?[T ](?P<hour>\d\d?):(?P<minute>\d\d)(:(?P<second>\d\d)([.,](?P<fraction>\d+))?)?"
    r"( ?(?P<half>[ap])m)?( ?(Z|UTC|GMT|(?P<zone_hours>[-+]\d\d)(:?(?P<zone_minutes>\d\d))?))?)?"
)
# In the first form, either the day or the month may come first.
_FORMS = [
    r"(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/](?P<year>\d{4})",
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    rf"(?P<day>\d\d?)\.?[- ]?{_MONTH_NAME}[- ]?(?P<year>\d{{4}})",
    rf"{_MONTH_NAME} (?P<day>\d\d?),? (?P<year>\d{{4}})",
    r"(?P<year>(19|20)\d\d)-(?P<month>0[1-9]|1[0-2])",
]
# These are dates too, but a year of two digits does not say which.
_SHORT_FORMS = [
    r"\d\d?/\d\d?/\d\d",
    r"\d\d[-.]\d\d[-.]\d\d",
    rf"\d\d?\.?[- ]?{_MONTH_NAME}[- ]?\d\d",
]
_PARSERS = [re.compile(form + _TIME, re.IGNORECASE) for form in _FORMS]
# This form is for Arrow, which does not allow two groups with the same name.
DATE_PATTERN = re.sub(r"\?P<\w+>", "", f"(?i:({'|'.join(_FORMS + _SHORT_FORMS)}){_TIME})")


def day_comes_first(texts: Iterable[str], column: str, known: bool | None = None) -> bool | None:
    """Return the order of dates such as 01/02/2024, or None if no date has that form.

    The first number above 12 decides, or else the order that is `known` from training.
    """
    doubtful = None
    for found in filter(None, map(_PARSERS[0].fullmatch, texts)):
        first, second = int(found["day"]), int(found["month"])
        if max(first, second) > len(_MONTHS):
            return first > second
        doubtful = doubtful or (found[0] if first != second else None)
    if doubtful and known is None:
        raise ValueError(
            f"column {column!r} holds {doubtful!r}, and no date in it shows whether the day or the "
            "month comes first; write them as 2024-03-31"
        )
    return known


def days_of(text: str, is_day_first: bool | None = None) -> float:
    """Return the days since the start of 1970, or NaN. A time with no zone is in UTC."""
    found = next(filter(None, (form.fullmatch(text) for form in _PARSERS)), None)
    if not found:
        return np.nan
    parts = found.groupdict("")
    day, month = parts.get("day", "1"), parts["month"].lower()
    if found.re is _PARSERS[0] and not is_day_first:
        if is_day_first is None and int(day) != int(month):
            return np.nan
        day, month = month, day
    hour, minute, second = (int(parts[name] or 0) for name in ("hour", "minute", "second"))
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "p")
    hours, sign = parts["zone_hours"] or "+0", (parts["zone_hours"] or "+")[0]
    with contextlib.suppress(ValueError):
        zone = timezone(timedelta(hours=int(hours), minutes=int(f"{sign}0{parts['zone_minutes']}")))
        number = _MONTHS.index(month) + 1 if month in _MONTHS else int(month)
        micros = int(parts["fraction"][:6].ljust(6, "0"))
        moment = datetime(int(parts["year"]), number, int(day), hour, minute, second, micros, zone)
        return moment.timestamp() / SECONDS_PER_DAY
    return np.nan


def days_by_format(text: str, declared: str) -> float:
    """Return the days since the start of 1970, or NaN, for a date in a declared format."""
    try:
        moment = datetime.strptime(text, declared)
    except (ValueError, re.error):
        return np.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS_PER_DAY
