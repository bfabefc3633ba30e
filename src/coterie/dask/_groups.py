"""A model for each group of a Dask collection's rows."""

import zlib
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
import pandas
from dask.delayed import delayed

from coterie._common import Indices, native_seed
from coterie.cluster._batch import warn_of_trouble
from coterie.cluster._group_fits import GroupFits, LazyModels
from coterie.cluster._group_keys import comparable, partition
from coterie.cluster._groups import checked_clusterer, solve_groups
from coterie.core._blockwise import naming_block
from coterie.dask._pairing import paired_blocks
from coterie.dask._partitions import (
    Sealed,
    as_array,
    computed,
    persisted,
    shared,
    task_threads,
    width_of,
)
from coterie.dask._shuffle import by_block, in_row_order, row_numbers, shuffled


@dataclass
class _Piece:
    X: Any
    keys: Any
    numbers: Indices


def _hash(key: Any) -> int:
    """Hash a key alike in every process, whatever type its block gives it."""
    if isinstance(key, tuple):
        return hash(tuple(map(_hash, key)))
    return hash(key) if isinstance(key, Number) else zlib.crc32(ascii(key).encode())


def _split(number: int, X: Any, groups: Any, n_parts: int) -> dict[int, _Piece]:
    """Split a block into parts. Equal keys go to the same part, whichever block they are in."""
    keys = pandas.DataFrame(groups)
    if len(keys) != len(X):
        raise ValueError(
            f"Block {number} has {len(X)} rows and {len(keys)} keys; partition X and groups alike"
        )
    if not len(X):
        return {}
    own = keys if np.ndim(groups) == 2 else keys.iloc[:, 0]
    with naming_block(f"the start of block {number}"):
        distinct, order, starts = partition(own, len(X))
    # Hashing a tuple scatters integers, such as multiples of n_parts, over all parts.
    chosen = [_hash((comparable(key),)) % n_parts for key in distinct]
    parts, numbers = np.empty(len(X), np.int64), row_numbers(number, len(X))
    parts[order] = np.repeat(chosen, np.diff(starts))
    return {
        int(part): _Piece(X.take(rows, axis=0), own.take(rows), numbers[rows])
        for part, rows in pandas.Series(parts).groupby(parts).indices.items()
    }


@dataclass
class _Solved:
    numbers: Indices
    fits: GroupFits


def _solve(template: Sealed, pieces: list[_Piece]) -> _Solved:
    if not pieces:
        return _Solved(np.empty(0, np.int64), GroupFits(np.empty(0, np.int32), {}, {}))
    numbers = np.concatenate([piece.numbers for piece in pieces])
    join = np.concatenate if isinstance(pieces[0].X, np.ndarray) else pandas.concat
    X, keys = join([piece.X for piece in pieces]), pandas.concat([piece.keys for piece in pieces])
    return _Solved(numbers, solve_groups(template.value, X, keys, None))


def _report(solved: _Solved) -> Sealed:
    fits = solved.fits
    return Sealed([(key, status, key in fits.models) for key, status in fits.status.items()])


def _labels(solved: _Solved) -> dict[int, Indices]:
    return by_block(solved.numbers, solved.fits.labels)


def _model(solved: _Solved, key: Sealed) -> Any:
    return solved.fits.models[key.value]


def fit_groups(estimator: Any, X: Any, groups: Any) -> GroupFits:
    """Run `coterie.fit_groups` on a Dask array or data frame. A group may span many blocks.

    Each group is sent to one worker, so it must fit in that worker's memory.

    Parameters
    ----------
    estimator : clusterer or mixture of `coterie`
        With an integer `random_state`, each group gets the result that it would on one machine.
    X : Dask array or data frame
    groups : Dask array, series or data frame, or an array
        A key, or a row of keys, for each row of `X`.

    Returns
    -------
    labels : lazy Dask array
    models : mapping
        By group key. A model stays on its worker until it is asked for.
    status : dict

    Examples
    --------
    >>> import coterie, dask.array
    >>> X = dask.array.from_array([[0.0], [1.0], [8.0], [9.0]], chunks=2)
    >>> fits = fit_groups(coterie.KMeans(1), X, ["a", "b", "a", "b"])
    >>> fits.models["b"].cluster_centers_, fits.status
    (array([[5.]]), {'a': 'ok', 'b': 'ok'})
    """
    width_of(X)
    if groups is None or np.isscalar(groups):
        raise ValueError(f"groups is {groups!r}; give a key for each row of X, such as a column")
    template = checked_clusterer(estimator)
    if hasattr(template, "_on_one_machine"):
        template = template._on_one_machine()
    n_jobs, template.n_jobs = template.n_jobs, task_threads(template.n_jobs)
    # A task that runs again, after a worker's death, must give the same answer.
    if not isinstance(seed := getattr(template, "random_state", 0), int | np.integer):
        template.random_state = native_seed(seed) >> 32
    (blocks, keys), job = paired_blocks(X, groups, "groups"), shared(template)
    pairs = zip(blocks, keys, strict=True)
    splits = [delayed(_split)(number, *pair, len(blocks)) for number, pair in enumerate(pairs)]
    parts = persisted([delayed(_solve)(job, pieces) for pieces in shuffled(splits, len(blocks))])
    reports = computed([*map(delayed(_report), parts)])
    found: list[Any] = sorted(
        (*entry, part) for part, report in enumerate(reports) for entry in report.value
    )
    status = {key: outcome for key, outcome, _, _ in found}
    warn_of_trouble(list(status.values()), list(status), "group")

    def fetch(index: int) -> Any:
        key, _, _, part = found[index]
        return delayed(_model)(parts[part], shared(key)).compute().set_params(n_jobs=n_jobs)

    models = LazyModels(
        {key: index for index, (key, _, fitted, _) in enumerate(found) if fitted}, fetch
    )
    labels = persisted(in_row_order([*map(delayed(_labels), parts)], len(blocks), np.int32))
    lengths = computed([*map(delayed(len), labels)])
    return GroupFits(as_array(labels, lengths, np.empty(0, np.int32)), models, status)
