"""A cluster's traits in plain English."""

import math
import re

import numpy as np

from coterie.metrics._features import LEAST_EFFECT, Feature

YES = ("yes", "y", "true", "t", "1")
_LONGEST_NAME = 60
# A share this near to 0 or 1 differs from it only by rounding.
_ROUNDING = 1e-7
_MOST_DECIMALS, _LARGEST_PLAIN = 8, 1e15
_YEAR, _YEARS = re.compile("year|yr|born|built", re.IGNORECASE), (1500, 2100)
_WORD_BOUNDARY = re.compile(
    r"_+|(?<=[a-z]{2})(?=[A-Z])|(?<=[a-z])(?=[A-Z][a-z])|(?<=[A-Za-z]{2})\.(?=[A-Za-z]{2})"
)
# Names that follow "94%" as they stand, such as "accepted offer", or with their verb changed.
_VERB = re.compile(r"(is|has|was) |[a-z]{2,}[^e ]ed( |$)")
_PLURAL_VERBS = {"is": "are", "has": "have", "was": "were"}
# In such a column, 0 and 1 are codes, and do not mean no and yes.
_CODED = re.compile(r"\b(sex|gender|class|type|group|label|status|target|[a-z]\d*)$")


def shortened(text: str, length: int = _LONGEST_NAME) -> str:
    """Return the text on one line, cut off with an ellipsis if it is longer."""
    text = " ".join(text.split())
    return text[:length] + "\u2026" * (len(text) > length)


def as_words(name: str) -> str:
    """Return "monthly charges" for MonthlyCharges or monthly_charges."""
    if re.fullmatch(r"\S+", name):
        words = _WORD_BOUNDARY.sub(" ", name).split()
        name = (
            " ".join(own.lower() if own.istitle() and own[1:].islower() else own for own in words)
            or name
        )
    return shortened(name) or "unnamed"


def percent(share: float) -> str:
    """Return a whole percentage. It is 0% or 100% only if that is exact."""
    if _ROUNDING < share <= 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= share < 1 - _ROUNDING else f"{abs(share):.0%}"


def formatted(feature: Feature, mean: float) -> str:
    """Return a mean with enough digits to show a tenth of the feature's standard deviation."""
    if not math.isfinite(mean):
        return "-"
    if feature.kind == "share":
        return percent(mean)
    if feature.kind == "date":
        return str(np.datetime64(round(mean), "D"))
    if not 0 < feature.deviation < math.inf:
        return f"{mean:,.6g}"
    decimals = 1 - math.floor(math.log10(feature.deviation))
    if round(mean, decimals + 2) == 0:
        return "0"
    # A long tail makes the deviation large, and a small mean should still show two digits.
    decimals = min(max(decimals, 1 - math.floor(math.log10(abs(mean)))), decimals + 2)
    if decimals > _MOST_DECIMALS or abs(mean) >= _LARGEST_PLAIN:
        return f"{mean:.{max(1, decimals + math.floor(math.log10(abs(mean))))}e}"
    return f"{mean:{'' if _is_year(feature) else ','}.{max(decimals, 0)}f}"


def sentence(feature: Feature, mean: float) -> str:
    """Return a sentence such as "94% accepted offer, against 7% overall."."""
    name, own = as_words(feature.column), formatted(feature, mean)
    among = ", among the rows that have a value" * feature.has_gaps
    against = f"against {formatted(feature, feature.overall)} overall{among}."
    if feature.kind != "share":
        return f"{headline(feature, mean)}: {own} on average, {against}"
    if _ROUNDING < mean < min(0.5, feature.overall - LEAST_EFFECT * feature.deviation):
        own = own if own.startswith("under") else f"only {own}"
    if _means_yes(feature) and _VERB.match(name):
        verb, space, rest = name.partition(" ")
        return _capitalized(f"{own} {_PLURAL_VERBS.get(verb, verb)}{space}{rest}, {against}")
    return _capitalized(f"{name} is {_level(feature)} for {own}, {against}")


def headline(feature: Feature, mean: float) -> str:
    """Return the trait in a few words, with no figure."""
    name, gap = as_words(feature.column), mean - feature.overall
    if feature.kind == "share":
        if gap > 0:
            often = "" if mean > 0.9 else "mostly " if mean > 0.5 else "more often "
        else:
            often = "not " if mean < _ROUNDING else "rarely " if mean < 0.15 else "less often "
        return _capitalized(f"{name}: {often}{_level(feature)}")
    if abs(gap) < LEAST_EFFECT * feature.deviation:
        return f"Mid-range {name}"
    is_time = feature.kind == "date" or _is_year(feature)
    lower, higher = ("Earlier", "Later") if is_time else ("Lower", "Higher")
    return f"{higher if gap > 0 else lower} {name}"


def _is_year(feature: Feature) -> bool:
    return _YEARS[0] < feature.overall < _YEARS[1] and bool(_YEAR.search(feature.column))


def _means_yes(feature: Feature) -> bool:
    return feature.level is None or feature.level.lower() in YES


def _level(feature: Feature) -> str:
    if feature.level is not None:
        return f"\u201c{shortened(feature.level)}\u201d"
    return "1" if _CODED.search(as_words(feature.column).lower()) else "yes"


def _capitalized(text: str) -> str:
    """Names such as pH and x0 keep their spelling."""
    return text[0].upper() + text[1:] if re.match(r"[a-z]{2}", text) else text
