"""Hierarchical k-means on the workers.

A sample gives a few large cells. Each cell's rows are shuffled to one worker, which splits them
into its share of the clusters. Lloyd steps over all cells then fix the borders. A cell's rows are
near few centers, so each task returns sums for only a small part of them.
"""

import functools
import math
import operator
from dataclasses import dataclass
from typing import Any, Self

import dask
import numpy as np
from dask.delayed import Delayed, delayed
from dask.sizeof import sizeof
from sklearn.utils.validation import check_is_fitted

from coterie import cluster, core
from coterie._base import atomic_fit
from coterie._common import (
    CellTree,
    Doubles,
    Floats,
    Indices,
    Labels,
    Progress,
    native_seed,
    progress_bar,
)
from coterie.core import _hierarchical_kmeans as steps
from coterie.core._blockwise import Block
from coterie.core._cells import (
    CellTotals,
    Effort,
    as_center_rows,
    cell_totals,
    grow_cells,
    weighted_rows,
)
from coterie.core._data import Rows, distinct_rows, refuse_sparse, stacked_rows
from coterie.core._kmeans import costs_in_metric, kmeans_rows, label_zero_rows, pulling_weights
from coterie.dask._blocks import DaskBlocks
from coterie.dask._estimators import Distributed
from coterie.dask._partitions import (
    Sealed,
    as_array,
    computed,
    merged_in_a_tree,
    persisted,
    shared,
    task_threads,
    with_lists_stacked,
)
from coterie.dask._shuffle import by_block, in_row_order, row_numbers, shuffled

# With fewer clusters in a cell, its share could not follow its size.
_LEAST_CLUSTERS_PER_CELL = 8
# The sample has this many rows for each center that it gives. It also checks the recall.
_SAMPLED_PER_CENTER, _LEAST_SAMPLED = 64, 50_000
# An upper cell has about this many children, and a tree of few leaves needs no upper level.
_CHILDREN, _MOST_WITHOUT_PARENTS = 32, 256
# A large cell is made of this many leaves of a rough tree. More give cells of more even sizes.
_LEAVES_PER_CELL, _EFFORT_FOR_CELLS = 32, Effort(8)
# Empty clusters are moved at most this often, because each time costs a pass over the rows.
_MOST_REFILLS = 8


@dataclass(frozen=True)
class _Settings:
    n_clusters: int
    metric: str
    max_iter: int
    recall: float
    balanced: bool
    seed: int
    n_threads: int

    def fit(self, part: "_Part", n_clusters: int) -> Any:
        return core.hierarchical_kmeans(
            part.rows,
            n_clusters,
            sample_weight=part.weights,
            metric=self.metric,
            # Balanced clusters take their steps here, because their rows never change cells.
            max_iter=self.max_iter if self.balanced else 1,
            recall=self.recall,
            balanced=self.balanced,
            random_state=np.random.default_rng(self.seed),
            n_jobs=self.n_threads,
        )


@dataclass
class _Part:
    """Rows with their numbers. A row that cannot pull a center has the weight 0."""

    rows: Rows
    weights: Doubles | None
    numbers: Indices

    def some(self, chosen: Indices) -> "_Part":
        weights = None if self.weights is None else self.weights[chosen]
        return _Part(self.rows.subset(chosen), weights, self.numbers[chosen])

    def pulling(self) -> Indices:
        """Return the positions of the rows that have weight."""
        return np.asarray(weighted_rows(self.rows, self.weights))


@sizeof.register(_Part)
def _size_of_part(part: _Part) -> int:
    return part.rows.values.nbytes + 24 * len(part.numbers)


def _stacked(parts: list[_Part]) -> _Part:
    weights = [np.ones(len(own.numbers)) if own.weights is None else own.weights for own in parts]
    return _Part(
        stacked_rows([own.rows for own in parts]),
        None if all(own.weights is None for own in parts) else np.concatenate(weights),
        np.concatenate([own.numbers for own in parts]),
    )


def _as_part(job: Sealed, block: Block) -> _Part:
    refuse_sparse(block.rows, "hierarchical k-means")
    rows = kmeans_rows(block.rows, job.value.metric, block.n_threads)
    return _Part(
        rows, pulling_weights(rows, block.weights), row_numbers(block.number, rows.shape[0])
    )


def _count_pulling(part: _Part) -> int:
    return len(part.pulling())


def _draw(job: Sealed, part: _Part, share: float) -> _Part:
    rng, rows = np.random.default_rng([job.value.seed, part.numbers[0]]), part.pulling()
    return part.some(rng.choice(rows, min(len(rows), math.ceil(share * len(rows))), replace=False))


def _tree_of_sample(job: Sealed, sample: _Part, n_centers: int) -> Sealed:
    n_centers = min(n_centers, len(sample.numbers))
    return Sealed(job.value.fit(sample, n_centers).tree)


def _nearest(
    job: Sealed, part: _Part, tree: CellTree, effort: Effort | None
) -> tuple[Labels, Doubles]:
    return steps.nearest_leaves(
        part.rows, range(len(part.numbers)), tree, effort, job.value.n_threads
    )


def _large_cells(job: Sealed, sample: _Part, n_cells: int) -> Sealed:
    """Return a tree, and for each of its leaves one of at most `n_cells` cells of similar size.

    A few centers alone would cut through the clusters, and would give cells of uneven sizes.
    """
    n, (seed, n_threads) = len(sample.numbers), (job.value.seed, job.value.n_threads)
    tree = grow_cells(sample.rows, min(n, _LEAVES_PER_CELL * n_cells), seed, n_threads)
    leaves = _nearest(job, sample, tree, _EFFORT_FOR_CELLS)[0]
    sizes = np.bincount(leaves, minlength=len(tree.centers[-1]))
    # Near leaves have near numbers. A leaf without sampled rows joins the one before it.
    cells = ((sizes.cumsum() - sizes / 2) * n_cells // n)[sizes > 0]
    numbers = np.unique(cells, return_inverse=True)[1]
    return Sealed((tree, numbers[np.maximum(0, (sizes > 0).cumsum() - 1)]))


def _count_cells(cells: Sealed) -> int:
    return int(cells.value[1].max()) + 1


def _split(job: Sealed, cells: Sealed, part: _Part) -> dict[int, _Part]:
    tree, cell_of_leaf = cells.value
    labels = cell_of_leaf[_nearest(job, part, tree, _EFFORT_FOR_CELLS)[0]]
    order = np.argsort(labels, kind="stable")
    found, starts = np.unique(labels[order], return_index=True)
    return dict(zip(found.tolist(), map(part.some, np.split(order, starts[1:])), strict=True))


def _claim(job: Sealed, part: _Part) -> tuple[float, int]:
    """Return a cell's size or error, which sets its share of the clusters, and its row count."""
    rows = part.pulling()
    if job.value.balanced or not len(rows):
        return len(rows), len(rows)
    # The error about one center would mostly measure the gaps between the cell's own clusters.
    count, seed = min(len(rows), _LEAST_CLUSTERS_PER_CELL), job.value.seed
    tree = grow_cells(part.rows, count, seed, job.value.n_threads, weights=part.weights)
    costs = _nearest(job, part, tree, None)[1]
    return float(np.sum(costs if part.weights is None else costs * part.weights)), len(rows)


def _shares(n_clusters: int, claims: list[tuple[float, int]]) -> list[int]:
    """Give each cell that has rows one cluster, and the others in proportion to its claim."""
    wanted, most = map(np.array, zip(*claims, strict=True))
    shares = np.minimum(most, 1)
    while n_left := n_clusters - shares.sum():
        has_room = shares < most
        own = wanted * has_room if (wanted * has_room).any() else 1.0 * has_room
        due = np.maximum(0, own / own.sum() * (n_left + shares[own > 0].sum()) - shares)
        more = np.diff(np.round(np.r_[0, due.cumsum()] / due.sum() * n_left)).astype(np.int64)
        shares = np.minimum(most, shares + more)
    return [*map(int, shares)]


def _fit_cell(job: Sealed, part: _Part, n_clusters: int) -> Sealed:
    """Return a cell's centers, and its rows' labels among them."""
    fit = job.value.fit(part, n_clusters)
    return Sealed((fit.tree.centers[-1], fit.labels))


def _tree_of_cells(job: Sealed, sample: _Part, *fits: Sealed) -> Sealed:
    leaves = np.concatenate([fit.value[0] for fit in fits], dtype=np.float64)
    if len(leaves) <= _MOST_WITHOUT_PARENTS:
        return Sealed(CellTree([leaves], []))
    seed, n_threads = job.value.seed, job.value.n_threads
    upper = grow_cells(as_center_rows(leaves), len(leaves) // _CHILDREN, seed, n_threads)
    tree = CellTree([*upper.centers, leaves], [*upper.parents, np.zeros(len(leaves), np.int32)])
    return Sealed(steps.moved_tree(tree, leaves, sample.rows, n_threads))


def _effort(job: Sealed, sample: _Part, tree: Sealed) -> Sealed:
    recall, every = job.value.recall if tree.value.parents else 1, range(len(sample.numbers))
    return Sealed(steps.choose_effort(sample.rows, every, tree.value, recall, job.value.n_threads))


def _label(job: Sealed, part: _Part, tree: Sealed, effort: Sealed) -> Labels:
    labels = _nearest(job, part, tree.value, effort.value)[0]
    label_zero_rows(part.rows, labels)
    return labels


def _own_labels(fit: Sealed, first: int) -> Labels:
    return fit.value[1] + np.int32(first)


def _add_up(job: Sealed, part: _Part, labels: Labels, tree: Sealed) -> Sealed:
    """Return the clusters that have rows here, and their sums."""
    used, inverse = np.unique(labels, return_inverse=True)
    centers = tree.value.centers[-1][used].astype(np.float64)
    every, renumbered = range(len(labels)), inverse.astype(np.int32)
    totals = cell_totals(part.rows, every, part.weights, renumbered, centers, job.value.n_threads)
    return Sealed((used, totals))


def _merge_totals(*found: Sealed) -> Sealed:
    used = np.unique(np.concatenate([own.value[0] for own in found]))
    width = found[0].value[1].offsets.shape[1]
    totals = CellTotals(np.zeros((len(used), width)), np.zeros(len(used)), np.zeros(len(used)))
    for clusters, sums in (own.value for own in found):
        for total, addend in zip(totals, sums, strict=True):
            total[used.searchsorted(clusters)] += addend
    return Sealed((used, totals))


def _moved(job: Sealed, sample: _Part, tree: Sealed, totals: Sealed) -> Sealed:
    (used, sums), leaves = totals.value, tree.value.centers[-1].astype(np.float64)
    leaves[used] = steps.shifted(sample.rows, leaves[used], sums.shifts())
    return _with_leaves(job, sample, tree, leaves)


def _with_leaves(job: Sealed, sample: _Part, tree: Sealed, leaves: Floats) -> Sealed:
    moved = steps.moved_tree(tree.value, leaves, sample.rows, job.value.n_threads)
    return Sealed(steps.rounded_tree(moved, sample.rows))


def _summary(totals: Sealed) -> tuple[int, float]:
    """Return the number of clusters that have weight, and the squared error."""
    return int(np.count_nonzero(totals.value[1].weights)), float(totals.value[1].errors.sum())


def _far_rows(job: Sealed, part: _Part, tree: Sealed, effort: Sealed, count: int) -> Sealed:
    costs = _nearest(job, part, tree.value, effort.value)[1]
    return _farthest(count, Sealed((part, costs if part.weights is None else costs * part.weights)))


def _farthest(count: int, *offers: Sealed) -> Sealed:
    """Return at most `count` distinct rows that add most to the error, and what they add."""
    part, costs = (
        _stacked([own.value[0] for own in offers]),
        np.hstack([own.value[1] for own in offers]),
    )
    rows = distinct_rows(part.rows, 1).firsts
    rows = rows[np.argsort(-costs[rows], kind="stable")[:count]]
    return Sealed((part.some(rows), costs[rows]))


def _refilled(job: Sealed, sample: _Part, tree: Sealed, totals: Sealed, offer: Sealed) -> Sealed:
    """Move the empty clusters onto the offered rows."""
    (used, sums), (part, costs), leaves = totals.value, offer.value, tree.value.centers[-1].copy()
    empty = np.setdiff1d(np.arange(len(leaves)), used[sums.weights > 0])[: np.count_nonzero(costs)]
    leaves[empty] = part.rows.as_read(np.arange(len(empty)))
    return _with_leaves(job, sample, tree, leaves)


def _by_block(part: _Part, labels: Labels) -> dict[int, Indices]:
    return by_block(part.numbers, labels)


def _weight_of_zero_rows(block: Block) -> float:
    scales = kmeans_rows(block.rows, "cosine", block.n_threads).row_scale
    return float(np.sum(1.0 * (scales == 0) * (1 if block.weights is None else block.weights)))


class _Fit:
    """One fit. Its attributes are the client's handles to what the workers hold."""

    def __init__(self, settings: _Settings, blocks: DaskBlocks) -> None:
        self.settings, self.blocks, self.job = settings, blocks, shared(settings)
        filled = [own for own, n in zip(blocks.blocks, blocks.lengths, strict=True) if n]
        self.parts = [delayed(_as_part)(self.job, block) for block in filled]
        n_rows, k = sum(computed([*map(delayed(_count_pulling), self.parts)])), settings.n_clusters
        if n_rows < k:
            raise ValueError(
                f"n_samples={n_rows} should be >= n_clusters={k}, not counting rows without weight "
                "or direction. Ask for fewer clusters"
            )
        n_cells = min(len(filled), max(1, k // _LEAST_CLUSTERS_PER_CELL))
        # Few centers are found from the sample, and their sums are small, so the rows stay put.
        self.is_shuffled = settings.balanced or n_cells == len(filled)
        wanted = max(
            _LEAST_SAMPLED,
            _SAMPLED_PER_CENTER * (_LEAST_CLUSTERS_PER_CELL * n_cells if self.is_shuffled else k),
        )
        drawn = [delayed(_draw)(self.job, part, wanted / n_rows) for part in self.parts]
        self.sample = delayed(_stacked)(drawn).persist()
        self.labels: list[Delayed] = []
        if self.is_shuffled:
            self._split_cells(n_cells)
        else:
            self.tree = delayed(_tree_of_sample)(self.job, self.sample, k).persist()

    def _split_cells(self, n_cells: int) -> None:
        job, cells = self.job, delayed(_large_cells)(self.job, self.sample, n_cells).persist()
        n_cells = delayed(_count_cells)(cells).compute()
        splits = [delayed(_split)(job, cells, part) for part in self.parts]
        self.parts = persisted([*map(delayed(_stacked), shuffled(splits, n_cells, are_large=True))])
        claims = computed([delayed(_claim)(job, part) for part in self.parts])
        shares = _shares(self.settings.n_clusters, claims)
        fits = persisted(
            [delayed(_fit_cell)(job, *own) for own in zip(self.parts, shares, strict=True)]
        )
        self.tree = delayed(_tree_of_cells)(job, self.sample, *fits).persist()
        firsts = np.cumsum([0, *shares[:-1]]).tolist()
        self.labels = [delayed(_own_labels)(*own) for own in zip(fits, firsts, strict=True)]

    def add_up(self) -> tuple[int, float]:
        """Label the rows, unless their sizes are balanced, and return `_summary` of the sums."""
        job, tree = self.job, self.tree
        if not self.settings.balanced:
            self.effort = delayed(_effort)(job, self.sample, tree)
            self.labels = [delayed(_label)(job, own, tree, self.effort) for own in self.parts]
        sums = [
            delayed(_add_up)(job, *own, tree) for own in zip(self.parts, self.labels, strict=True)
        ]
        self.totals, *self.labels = persisted([merged_in_a_tree(sums, _merge_totals), *self.labels])
        return delayed(_summary)(self.totals).compute()

    def run(self, max_iter: int, progress: Progress) -> tuple[int, float]:
        for step in range(max_iter):
            self.add_up()
            self.tree = delayed(_moved)(self.job, self.sample, self.tree, self.totals).persist()
            if progress:
                progress(0.5 + 0.5 * (step + 1) / (max_iter + 1))
        n_occupied, error = self.add_up()
        for _ in range(0 if self.settings.balanced else _MOST_REFILLS):
            if not (n_empty := self.settings.n_clusters - n_occupied) or not error:
                break
            job, tree = self.job, self.tree
            offers = [
                delayed(_far_rows)(job, own, tree, self.effort, n_empty) for own in self.parts
            ]
            offer = merged_in_a_tree(offers, functools.partial(_farthest, n_empty))
            self.tree = delayed(_refilled)(job, self.sample, tree, self.totals, offer).persist()
            n_occupied, error = self.add_up()
        return n_occupied, error

    def labels_in_row_order(self) -> Any:
        lengths, labels = self.blocks.lengths, self.labels
        if self.is_shuffled:
            splits = [delayed(_by_block)(*own) for own in zip(self.parts, labels, strict=True)]
            labels = persisted(in_row_order(splits, len(lengths), np.int32))
            computed([*map(delayed(len), labels)])
        else:
            others = iter(labels)
            labels = [next(others) if n else delayed(np.empty)(0, np.int32) for n in lengths]
        return as_array(labels, lengths, np.empty(0, np.int32))


class HierarchicalKMeans(Distributed, cluster.HierarchicalKMeans):
    """`coterie.HierarchicalKMeans` for a Dask array or data frame, with the same parameters.

    The rows form about as many cells as `X` has blocks, and each cell goes to one worker. A frame
    may have one column of lists, such as embeddings. `labels_` is a Dask array. The centers differ
    from those of one machine.

    Parameters
    ----------
    n_clusters, metric, recall, random_state, verbose
        As in `coterie.HierarchicalKMeans`.
    max_iter : int, default=1
        The number of Lloyd steps over all cells, or with `balanced` of passes within each cell.
    balanced : bool, default=False
        Whether to keep every cluster between about half and twice the mean number of rows. A row
        then stays in its cell, and a worker's memory must hold the rows of 16 clusters.
    n_jobs : int, optional
        The threads of one task; by default 1.

    Examples
    --------
    >>> import dask.array
    >>> X = dask.array.from_array([[0.0], [1.0], [8.0], [9.0]], chunks=2)
    >>> sorted(HierarchicalKMeans(2, random_state=0).fit(X).cluster_centers_.ravel().tolist())
    [0.5, 8.5]
    """

    _local_class = cluster.HierarchicalKMeans

    @atomic_fit
    def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of a Dask array or data frame. `y` is ignored."""
        X = with_lists_stacked(X)
        blocks = DaskBlocks(X, sample_weight, self.n_jobs, compact=True)
        self._read_columns(X, reset=True)
        seed, n_threads = native_seed(self.random_state), task_threads(self.n_jobs)
        settings = _Settings(
            self.n_clusters, self.metric, self.max_iter, self.recall, self.balanced, seed, n_threads
        )
        with progress_bar(self.verbose, type(self).__name__) as progress:
            fit = _Fit(settings, blocks)
            n_occupied, error = fit.run(1 if self.balanced else self.max_iter, progress)
            self.labels_ = fit.labels_in_row_order()
        if self.metric == "cosine":  # A zero row is at 1 from every center.
            error = error / 2 + blocks.reduce(_weight_of_zero_rows, operator.add)
        self._warn_if_fewer(n_occupied, self.n_clusters, stacklevel=3)
        self.inertia_, self.n_iter_ = error, self.max_iter
        self._store_tree(fit.tree.compute().value)
        return self

    def transform(self, X: Any) -> Any:
        """Return each row's distance to each center."""
        return self._each_row("transform", X)

    def score(self, X: Any, y: object = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of these rows."""
        if not dask.is_dask_collection(X):
            return super().score(X, y, sample_weight)
        check_is_fitted(self)
        X = with_lists_stacked(X)
        self._read_columns(X, reset=False)
        blocks = DaskBlocks(X, sample_weight, self.n_jobs, compact=True)
        return blocks.reduce(functools.partial(_score, self._on_one_machine()), operator.add)


def _score(model: Any, block: Block) -> float:
    rows = kmeans_rows(block.rows, model.metric, block.n_threads)
    squared = steps.label_rows(rows, model._tree(), model.recall, block.n_threads)[1]
    costs = costs_in_metric(squared, rows)
    return -float(np.sum(costs if block.weights is None else costs * block.weights))
