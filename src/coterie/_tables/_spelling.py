"""Texts that mean the same value. Parquet, pandas and spreadsheets each spell it their own way."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation

from coterie._tables._dates import days_of


def _meaning(text: str) -> object:
    if text.lower() in ("true", "false"):
        return text.lower()
    if not any(map(str.isdigit, text[:12])):
        return text
    if not math.isnan(days := days_of(text)):
        return "day", days
    try:
        number = Decimal(text)
    except InvalidOperation:
        return text
    return number if number.is_finite() and "_" not in text else text


def look_alikes(texts: Iterable[str]) -> tuple[str, str] | None:
    """Return two texts that differ only in capitals, a final period or the form of a letter."""
    seen: dict[str, str] = {}
    for text in texts:
        key = unicodedata.normalize("NFKC", text).casefold().removesuffix(".")
        if (first := seen.setdefault(key, text)) != text:
            return first, text
    return None


def respelled(texts: Sequence[str], known: Sequence[str]) -> list[str]:
    """Return each text as the one known text that means the same: true for True, 7 for 7.0."""
    if not (unknown := set(texts).difference(known)):
        return list(texts)
    spellings: dict[object, list[str]] = {}
    for text in known:
        spellings.setdefault(_meaning(text), []).append(text)
    alike = {text: own[0] for text in unknown if len(own := spellings.get(_meaning(text), [])) == 1}
    return [alike.get(text, text) for text in texts]
