"""The scale "auto": standard, but for three kinds of column that it would distort.

Columns that share a unit stay in proportion. A long tail is compressed. A column that mostly holds
one value, such as a rare flag, is not inflated.
"""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from coterie._common import Doubles, Flags, Floats
from coterie._tables._schema import Schema

# Shapes are judged on a sample.
_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 10_000, 1 << 21, 100
# Kurtosis less squared skewness is 1 for two tight groups, 3 for a normal column, 5 for an
# exponential one and 76 for a log-normal one. So, unlike either alone, it finds tails and not
# small clusters.
_LONG_TAIL = 5
# Values that are this many times as far from the median as all the others are no tail. They are a
# cluster and stay where they are, unless they are so few that they are probably mistakes.
_DETACHED, _FEWEST_IN_A_CLUSTER = 10, 5
# A column's cells that differ from its median lie at most this far from it, on average. That is
# what standard scaling gives a flag that is set in half of the rows.
_FARTHEST_TYPICAL = 2
_FEWEST_OF_ONE_RANGE, _FEWEST_OF_ONE_NAME = 4, 8
# Numbered columns have different units after all if one varies this many times as much as most.
_WIDEST_OF_ONE_NAME = 30
# Names such as pixel1 and pixel2 show one kind of measurement, but these say nothing.
_GENERIC_STEM = re.compile(
    r"(?i)[\W_]*(.?|col(umn)?|var(iable)?|feat(ure)?|attr?(ibute)?|field|unnamed|num(eric)?)[\W_]*"
)


class AutoScaling(NamedTuple):
    center: Doubles
    scale: Doubles
    knees: Doubles
    special: dict[str, list[str]]  # The names of the columns of each kind.


def auto_scaling(
    schema: Schema,
    X: Floats,
    low: Doubles,
    high: Doubles,
    means: Doubles,
    deviations: Doubles,
    tames_tails: bool,
) -> AutoScaling:
    n_rows = int(np.clip(_MOST_CELLS // X.shape[1], _FEWEST_ROWS, _MOST_ROWS))
    # The draw is fixed, so that the seed cannot change a scale.
    rows = (
        slice(None) if len(X) <= n_rows else np.random.default_rng(0).choice(len(X), n_rows, False)
    )
    varies = high > low
    varies[schema.categorical()] = False
    # From here on each row holds a column, on the scale of 0 to 1, where nothing overflows.
    width = np.where(varies, high - low, 1)
    sample = np.ascontiguousarray(((X[rows] - low) / width).T)
    medians = _middle(np.sort(sample), 0)
    gaps = sample - medians[:, None]
    distances = np.sort(np.abs(gaps))
    n_differing = np.count_nonzero(distances > 0, axis=1)
    is_flag = np.asarray(~((sample > 0) & (sample < 1)).any(axis=1))

    is_shared, shared_scale = _shared_units(schema, varies, is_flag, low, high, deviations)
    is_free = varies & ~is_shared
    has_tail = is_free & ~is_flag & tames_tails
    if has_tail.any():
        has_tail &= _has_long_tail(gaps, distances, len(X) / sample.shape[1])
    typical = np.where(has_tail, _middle(distances, np.count_nonzero(distances == 0, axis=1)), 1)
    gaps[has_tail] = np.arcsinh(gaps[has_tail] / typical[has_tail, None])
    spread = np.where(has_tail, np.sqrt(_mean(_centered(gaps) ** 2)), deviations / width)
    squares = np.nansum(gaps**2, axis=1) / np.maximum(n_differing, 1)
    least = np.sqrt(np.where(is_flag, 1, squares)) / _FARTHEST_TYPICAL
    is_rare = is_free & (least > 1.1 * spread)
    spread = np.maximum(spread, least)

    kinds = {"long_tails": has_tail, "rare_values": is_rare, "shared_unit": is_shared}
    return AutoScaling(
        np.where(has_tail, low + width * medians, means),
        np.where(is_shared, shared_scale, np.where(is_free, width * typical * spread, deviations)),
        np.divide(1, spread, np.zeros(len(low)), where=has_tail),
        {kind: [schema.columns[at] for at in np.flatnonzero(own)] for kind, own in kinds.items()},
    )


def _mean(values: Doubles) -> Doubles:
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    return np.asarray(np.nansum(values, axis=1) / np.maximum(counts, 1))


def _centered(values: Doubles) -> Doubles:
    return values - _mean(values)[:, None]


def _middle(ordered: Doubles, n_skipped: int | np.ndarray) -> Doubles:
    """Return each row's median, not counting its first values. NaN must be sorted last."""
    n_values = np.count_nonzero(~np.isnan(ordered), axis=1)
    middle = np.minimum((n_skipped + n_values) // 2, ordered.shape[1] - 1)
    return np.nan_to_num(ordered[np.arange(len(ordered)), middle])


def _has_long_tail(gaps: Doubles, distances: Doubles, rows_per_sampled: float) -> Flags:
    """Return whether a column has a long tail.

    `gaps` are its values minus their median, and `distances` are the sorted absolute gaps.
    """
    typical = _middle(distances, np.count_nonzero(distances == 0, axis=1))[:, None]
    is_jump = (distances[:, 1:] > _DETACHED * distances[:, :-1]) & (distances[:, :-1] >= typical)
    limit = np.where(is_jump, distances[:, :-1], np.inf).min(axis=1, initial=np.inf, keepdims=True)
    n_detached = np.count_nonzero(distances > limit, axis=1) * rows_per_sampled
    z = _centered(np.where(np.abs(gaps) <= limit, gaps, np.nan))
    z /= np.maximum(np.sqrt(_mean(z**2)), np.finfo(float).tiny)[:, None]
    squares = z * z
    is_long = _mean(squares * squares) - _mean(squares * z) ** 2 > _LONG_TAIL
    has_mistakes = (n_detached > 0) & (
        n_detached < np.minimum(_FEWEST_IN_A_CLUSTER, 0.05 * z.shape[1])
    )
    return np.asarray((is_long | has_mistakes) & (typical[:, 0] > 0))


def _shared_units(
    schema: Schema, varies: Flags, is_flag: Flags, low: Doubles, high: Doubles, deviations: Doubles
) -> tuple[Flags, Doubles]:
    """Return which columns share a unit with others, and the scale that each such set gets.

    They have one name but for a number or, like pixels and ratings, most columns have one range.
    """
    sets, judged = np.full(len(low), -1), np.flatnonzero(varies & ~is_flag)
    ranges = Counter(zip(low[judged].tolist(), high[judged].tolist(), strict=True))
    for (least, greatest), count in ranges.most_common(1):
        if count >= max(_FEWEST_OF_ONE_RANGE, len(judged) / 2):
            # A column that starts elsewhere and covers little of the range measures something else.
            is_wide = (low == least) | (2 * (high - low) >= greatest - least)
            is_inside = (low >= least) & (high <= greatest) & is_wide
            sets[varies & is_inside & ~(is_flag & (2 * is_flag.sum() > count))] = 0
    stems: dict[str, list[int]] = {}
    for at in np.flatnonzero(varies).tolist() if len(judged) >= _FEWEST_OF_ONE_NAME else ():
        stems.setdefault(re.sub(r"\d+", "", schema.columns[at]), []).append(at)
    for number, (stem, members) in enumerate(stems.items(), 1):
        if len(members) < _FEWEST_OF_ONE_NAME or _GENERIC_STEM.fullmatch(stem):
            continue
        if deviations[members].max() <= _WIDEST_OF_ONE_NAME * np.median(deviations[members]):
            sets[members] = number
    scales = np.ones(len(low))
    for number in np.unique(sets[sets >= 0]):
        own = deviations[sets == number]
        scales[sets == number] = own.max() * np.sqrt(np.mean((own / own.max()) ** 2))
    return sets >= 0, scales
