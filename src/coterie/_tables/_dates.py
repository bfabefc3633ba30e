"""Dates as people write them, in the form of ISO 8601."""

import re
from collections.abc import Iterable

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME = r"(?:,?[T ](?P<hour>\d\d?)(?P<rest>:\d\d\S*))?"
# With slashes or dashes, either the day or the month may come first.
_IN_EITHER_ORDER = re.compile(rf"(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/](?P<year>\d{{4}}){_TIME}")
_IN_ONE_ORDER = [
    re.compile(day + _TIME, re.IGNORECASE)
    for day in (
        r"(?P<year>\d{4})(?:-|[/.](?=\d+[/.]))(?P<month>\d\d?)(?:[-/.](?P<day>\d\d?))?",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
        r"(?P<day>\d\d?)\.?[- ]?(?P<month>[a-z]{3})[a-z]*\.?[- ]?(?P<year>\d{4})",
        r"(?P<month>[a-z]{3})[a-z]*\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]


def day_comes_first(texts: Iterable[str], column: str) -> bool:
    """The first number above 12 decides. A column that has none, and needs one, is refused."""
    doubtful = None
    for found in filter(None, map(_IN_EITHER_ORDER.fullmatch, texts)):
        first, second = int(found["day"]), int(found["month"])
        if max(first, second) > len(_MONTHS):
            return first > second
        doubtful = doubtful or (found[0] if first != second else None)
    if doubtful:
        raise ValueError(
            f"column {column!r} holds {doubtful!r}, and no date in it shows whether the day or the "
            "month comes first; write them as 2024-03-31"
        )
    return True


def as_iso(text: str, is_day_first: bool) -> str:
    """Any other text stays as it is."""
    either = _IN_EITHER_ORDER.fullmatch(text)
    found = either or next(filter(None, (form.fullmatch(text) for form in _IN_ONE_ORDER)), None)
    if not found:
        return text
    day, month = found["day"] or "1", found["month"].lower()
    if either and not is_day_first:
        day, month = month, day
    month = str(_MONTHS.index(month) + 1) if month in _MONTHS else month
    time = f"T{found['hour']:0>2}{found['rest']}" if found["hour"] else ""
    return f"{found['year']}-{month:0>2}-{day:0>2}{time}"
