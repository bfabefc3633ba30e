"""DBSCAN on boxes with halos, whose clusters are joined where they share a core row.

A box sees the rows within 2 eps of it. So it knows exactly which rows within eps of it are core,
and any other row that it finds to be core really is. Clusters are numbered by their first core row,
and a border row takes the lowest number within reach, as on one machine.
"""

import operator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import dask
import dask.array
import numpy as np
import scipy.sparse
from dask.delayed import delayed
from dask.sizeof import sizeof
from scipy.sparse.csgraph import connected_components

from coterie import cluster
from coterie._base import atomic_fit, effective_metric
from coterie._common import Doubles, Flags, Floats, Indices
from coterie.core._blockwise import Block
from coterie.core._data import Rows, as_rows, refuse_sparse
from coterie.core._density import NOISE, run_dbscan
from coterie.core._metric import Metric, pair_up, resolve_metric, traits_of
from coterie.core._neighbors import find_within, tree_for
from coterie.dask._blocks import DaskBlocks
from coterie.dask._boxes import Cut, cut_space, rows_by_box
from coterie.dask._estimators import Distributed
from coterie.dask._partitions import Sealed, as_array, computed, persisted, shared, task_threads
from coterie.dask._shuffle import by_block, in_row_order, row_numbers, shuffled, stacked_fields

_SAMPLED_PER_BOX = 200
# Rounding in a distance must not leave a neighbor outside the halo.
_HALO = 2 * (1 + 1e-9)


@dataclass(frozen=True)
class _Plan:
    metric: Metric
    eps: float
    min_samples: int
    algorithm: str
    space: Cut | int
    n_threads: int


@dataclass
class _Box:
    """A box's rows, by increasing row number. `labels` and `is_core` are its local results."""

    points: Floats
    weights: Doubles | None
    numbers: Indices
    inside: Flags
    shared: Flags  # Whether another box sees the row too.
    labels: Any = None
    is_core: Any = None


@sizeof.register(_Box)
def _size_of_box(box: _Box) -> int:
    return sum(getattr(part, "nbytes", 0) for part in vars(box).values())


def _points(block: Block, metric: Metric) -> Floats:
    refuse_sparse(block.rows, "DBSCAN on Dask, unlike coterie.DBSCAN")
    return metric.prepare(block.rows, "X", block.n_threads).values


def _sample(block: Block, metric: Metric, step: int) -> list[Floats]:
    return [_points(block, metric)[::step].copy()]


def _split(job: Sealed, block: Block | None) -> dict[int, _Box]:
    plan: _Plan = job.value
    if block is None:
        return {}
    points = _points(block, plan.metric)
    boxes = rows_by_box(points, plan.space, _HALO * plan.eps)
    n_boxes = np.bincount(np.concatenate([rows for rows, _ in boxes.values()]))
    numbers, pieces = row_numbers(block.number, len(points)), {}
    for box, (rows, inside) in boxes.items():
        weights = None if block.weights is None else block.weights[rows]
        pieces[box] = _Box(points[rows], weights, numbers[rows], inside, n_boxes[rows] > 1)
    return pieces


def _cluster(job: Sealed, pieces: list[_Box]) -> _Box | None:
    plan: _Plan = job.value
    if not pieces:
        return None
    box = stacked_fields(pieces)
    if box.weights is not None and not box.weights.any():
        box.labels, box.is_core = np.full(len(box.points), NOISE), np.zeros(len(box.points), bool)
        return box
    pairs = pair_up(plan.metric, as_rows(box.points, "X", plan.n_threads), None)
    box.labels, box.is_core = run_dbscan(
        pairs, plan.eps, plan.min_samples, box.weights, plan.algorithm, plan.n_threads
    )
    return box


def _links(box: _Box | None) -> Sealed:
    """Return each local cluster's first core row, and the shared core rows with their clusters."""
    if box is None:
        return Sealed([np.empty(0, np.int64)] * 3)
    cores = np.flatnonzero(box.is_core)
    firsts = cores[np.unique(box.labels[cores], return_index=True)[1]]
    shared_cores = cores[box.shared[cores]]
    return Sealed([box.numbers[firsts], box.numbers[shared_cores], box.labels[shared_cores]])


def _join(*links: Sealed) -> list[Indices]:
    """Return, for each box, the final number of each of its clusters."""
    firsts, numbers, labels = zip(*(link.value for link in links), strict=True)
    starts = np.cumsum([0, *map(len, firsts)])
    order = np.argsort(rows := np.concatenate(numbers), kind="stable")
    nodes = np.concatenate([own + start for own, start in zip(labels, starts, strict=False)])[order]
    same = np.flatnonzero(np.diff(rows[order]) == 0)
    graph = scipy.sparse.coo_array(
        (np.ones(len(same), bool), (nodes[same], nodes[same + 1])), (starts[-1],) * 2
    )
    n_clusters, joined = connected_components(graph, directed=False)
    first_rows = np.full(n_clusters, np.iinfo(np.int64).max)
    np.minimum.at(first_rows, joined, np.concatenate(firsts))
    return np.split(first_rows.argsort().argsort()[joined], starts[1:-1])


def _relabel(job: Sealed, box: _Box | None, final: Indices) -> dict[int, Indices]:
    """Return twice each row's label, plus 1 if it is core, split by block."""
    plan: _Plan = job.value
    if box is None:
        return {}
    labels = np.append(final, NOISE)[box.labels]
    borders = np.flatnonzero(box.inside & ~box.is_core & (labels != NOISE))
    if len(borders):
        rows, cores = (
            as_rows(box.points[chosen], "X", plan.n_threads) for chosen in (borders, box.is_core)
        )
        pairs = pair_up(plan.metric, rows, cores)
        near = find_within(
            pairs, tree_for(pairs, plan.algorithm, plan.n_threads), plan.eps, plan.n_threads
        )
        labels[borders] = np.minimum.reduceat(labels[box.is_core][near.indices], near.indptr[:-1])
    return by_block(box.numbers[box.inside], (2 * labels + box.is_core)[box.inside])


def _count_cores(marks: Indices) -> int:
    return int((marks % 2).sum())


def _core_rows(block: Block | None, marks: Indices, no_rows: Floats) -> Floats:
    return no_rows if block is None else block.rows.values[marks % 2 == 1].astype(no_rows.dtype)


class DBSCAN(Distributed, cluster.DBSCAN):
    """`coterie.DBSCAN` for a Dask array or data frame of few features, with the same labels.

    Space is cut into as many boxes as `X` has blocks. A box, with the rows within 2 `eps` of it,
    must fit in a worker's memory. The metric is Minkowski's, of a power of at least 1, or
    "haversine"; weights may not be negative. `labels_`, `core_sample_indices_` and `components_`
    are lazy Dask arrays. `predict` and `coterie.save` fetch the core rows.

    Parameters
    ----------
    eps, min_samples, metric_params, algorithm, leaf_size, p
        As in `coterie.DBSCAN`.
    metric : str, default="euclidean"
        One of the metrics above.
    n_jobs : int, optional
        The threads of one task; by default 1.
    verbose : int, default=0
        Has no effect.
    recall, random_state
        Have no effect, because the search of few features is exact.

    Examples
    --------
    >>> import dask.array
    >>> X = dask.array.from_array([[0.0], [9.0], [1.0], [30.0], [8.0]], chunks=2)
    >>> DBSCAN(eps=1.5, min_samples=2).fit(X).labels_.compute()
    array([ 0,  1,  0, -1,  1])
    """

    _local_class = cluster.DBSCAN

    @atomic_fit
    def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of a Dask array or data frame. `y` is ignored."""
        blocks = DaskBlocks(X, sample_weight, self.n_jobs)
        self._read_columns(X, reset=True)
        self._metric = self._boxed_metric(blocks.n_features)
        survey, n_blocks = blocks.survey, len(blocks.blocks)
        step = max(1, survey.n_rows // (_SAMPLED_PER_BOX * n_blocks))
        sample = blocks.reduce(partial(_sample, metric=self._metric, step=step), operator.add)
        space = cut_space(np.vstack(sample, dtype=np.float64), n_blocks, _HALO * self.eps)
        n_threads = task_threads(self.n_jobs)
        job = shared(
            _Plan(self._metric, self.eps, self.min_samples, self.algorithm, space, n_threads)
        )

        splits = [delayed(_split)(job, block) for block in blocks.blocks]
        boxes = persisted([delayed(_cluster)(job, own) for own in shuffled(splits, n_blocks)])
        final = delayed(_join)(*map(delayed(_links), boxes)).persist()
        relabeled = [delayed(_relabel)(job, box, final[at]) for at, box in enumerate(boxes)]
        marks = persisted(in_row_order(relabeled, n_blocks, np.int64))
        # Waiting here makes `fit` itself raise any failure.
        n_cores = computed([*map(delayed(_count_cores), marks)])

        joined = as_array(marks, blocks.lengths, np.empty(0, np.int64))
        self.labels_, self.core_sample_indices_ = joined // 2, dask.array.flatnonzero(joined % 2)
        no_rows = np.empty((0, blocks.n_features), survey.dtype)
        pairs = zip(blocks.blocks, marks, strict=True)
        cores = [delayed(_core_rows)(*pair, no_rows) for pair in pairs]
        self.components_ = as_array(cores, n_cores, no_rows)
        return self

    def _boxed_metric(self, n_features: int) -> Metric:
        name, params = effective_metric(self.metric, self.p, self.metric_params)
        if isinstance(name, str) and not traits_of(name).learns:
            metric = resolve_metric(name, params, Rows(np.empty(0), (1, n_features)), 1)
            if metric.fits_in_boxes:
                return metric
        raise ValueError(
            f"Boxes cannot bound the metric {self.metric!r}; use euclidean, manhattan, chebyshev, "
            "haversine, or minkowski with no weights and p of at least 1"
        )

    def _on_one_machine(self) -> Any:
        """Return a local model of the core rows alone, which are all that `predict` reads."""
        local = super()._on_one_machine()
        if hasattr(self, "labels_"):
            local.components_, local.labels_ = dask.compute(
                self.components_, self.labels_[self.core_sample_indices_]
            )
            local.core_sample_indices_ = np.arange(len(local.labels_))
        return local
