"""CART's best split by trying every one, and C4.5 by recursion."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coterie._common import C45Tree, Doubles, Flags, Indices, Progress, Seed, Split, Table
from coterie.reference._distances import dense

_SMALL = 1e-6


def _bits(weights: Doubles) -> float:
    """Return total weight times entropy."""
    present = weights[weights > 0]
    return float(-present @ np.log2(present / present.sum()))


def loss(y: NDArray[Any], w: Doubles, criterion: str) -> float:
    """Return total weight times impurity."""
    if criterion in ("gini", "entropy", "log_loss"):
        classes = np.array([w[y == label].sum() for label in np.unique(y)])
        return w.sum() - classes @ classes / w.sum() if criterion == "gini" else _bits(classes)
    if criterion == "absolute_error":
        return min(float(w @ np.abs(y - center)) for center in y)
    if criterion == "squared_error":
        return float(w @ (y - y[0] - np.average(y - y[0], weights=w)) ** 2)
    mean = np.average(y, weights=w)
    return float(w[y > 0] @ (y[y > 0] * np.log(y[y > 0] / mean))) if mean else np.inf


def _splits(x: Doubles, counted: Flags, is_categorical: bool) -> Iterator[tuple[float, Flags]]:
    values = np.unique(x[counted & ~np.isnan(x)])
    for missing_left in (False, True):
        missing = np.isnan(x) & missing_left
        if is_categorical:
            for size in range(len(values) + 1):
                for subset in itertools.combinations(values, size):
                    yield np.nan, np.isin(x, subset) | missing
        else:
            for lower, upper in itertools.pairwise([*values, np.inf]):
                cut = (
                    middle
                    if (middle := lower / 2 + upper / 2) < upper or upper == np.inf
                    else lower
                )
                yield cut, (x <= cut) | missing


def best_split(
    X: Table,
    y: ArrayLike,
    *,
    criterion: str = "gini",
    sample_weight: ArrayLike | None = None,
    categorical_features: ArrayLike = (),
    min_samples_leaf: int = 1,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> Split | None:
    """Return the split that lowers the impurity most. Of tied features, this takes the lowest."""
    X, labels = dense(X), np.asarray(y)
    w = np.ones(len(X)) * (1 if sample_weight is None else np.asarray(sample_weight))
    counted, best = w > 0, None
    if len(np.unique(labels[counted])) == 1:
        return None
    before = loss(labels[counted], w[counted], criterion)
    for feature, x in enumerate(X.T):
        for threshold, left in _splits(x, counted, feature in np.asarray(categorical_features)):
            sides = [left & counted, ~left & counted]
            if min(side.sum() for side in sides) >= min_samples_leaf:
                gain = before - sum(loss(labels[side], w[side], criterion) for side in sides)
                if gain > (best.gain + 1e-12 * before if best else -np.inf):
                    best = Split(feature, float(threshold), gain, left)
    return best


@dataclass
class _Node:
    value: Doubles
    feature: int = -2
    threshold: float = -2.0
    children: list["_Node"] = field(default_factory=list)


@dataclass
class _C45:
    """The C4.5 algorithm. A node's cases are a weight for every row, 0 for those not in it."""

    X: Doubles
    y: Indices
    n_levels: Indices
    min_weight: float
    confidence: float
    subtree_raising: bool

    def classes(self, w: Doubles) -> Doubles:
        return np.bincount(self.y, w).astype(np.float64)

    def branches(self, feature: int, threshold: float) -> list[Flags]:
        x = self.X[:, feature]
        return [x == level for level in range(self.n_levels[feature])] or [
            x <= threshold,
            x > threshold,
        ]

    def deal(self, node: _Node, w: Doubles) -> list[Doubles]:
        known = [w * branch for branch in self.branches(node.feature, node.threshold)]
        missing, total = w * np.isnan(self.X[:, node.feature]), np.sum(known)
        return [
            part + missing * (part.sum() / total if total else 1 / len(known)) for part in known
        ]

    def rate(
        self, w: Doubles, feature: int, threshold: float, least: float
    ) -> tuple[float, float] | None:
        """Return a test's gain and its split information."""
        parts = np.array([self.classes(w * branch) for branch in self.branches(feature, threshold)])
        if (parts.sum(axis=1) >= least - _SMALL).sum() < 2:
            return None
        gain = _bits(parts.sum(axis=0)) - sum(map(_bits, parts))
        return gain / w.sum(), _bits(np.r_[parts.sum(axis=1), w.sum() - parts.sum()]) / w.sum()

    def best_test(self, w: Doubles, feature: int) -> tuple[float, float, float] | None:
        if self.n_levels[feature]:
            rating = self.rate(w, feature, np.nan, self.min_weight)
            return rating and (*rating, np.nan)
        x = self.X[:, feature]
        least = max(self.min_weight, min(0.1 * w[~np.isnan(x)].sum() / (self.y.max() + 1), 25))
        values = np.unique(x[(w > 0) & ~np.isnan(x)])
        tests = [
            (*rating, a / 2 + b / 2)
            for a, b in itertools.pairwise(values)
            if (rating := self.rate(w, feature, a, least))
        ]
        best = (0.0, 0.0, 0.0)
        for test in tests:
            best = test if test[0] > best[0] + _SMALL else best
        gain = best[0] - np.log2(max(len(tests), 1)) / w.sum()
        return (gain, best[1], x[x <= best[2]].max()) if gain > _SMALL else None

    def grow(self, w: Doubles) -> tuple[_Node, float]:
        """Return a subtree and its training errors."""
        leaf = _Node(self.classes(w))
        errors = w.sum() - leaf.value.max()
        if w.sum() < 2 * self.min_weight - _SMALL or errors <= _SMALL:
            return leaf, errors
        tests = {j: test for j in range(self.X.shape[1]) if (test := self.best_test(w, j))}
        has_many = self.n_levels >= 0.3 * len(self.X)
        gains = [test[0] for j, test in tests.items() if has_many.all() or not has_many[j]]
        node, best = None, 0.0
        for j, (gain, spread, threshold) in tests.items():
            if gains and gain >= np.mean(gains) - 1e-3 and gain / spread > best + _SMALL:
                node, best = _Node(leaf.value, j, threshold), gain / spread
        if node is None:
            return leaf, errors
        grown = [self.grow(part) for part in self.deal(node, w)]
        node.children, below = [child for child, _ in grown], sum(count for _, count in grown)
        return (node, below) if below < errors - 1e-3 else (leaf, errors)

    def upper_errors(self, n: float, errors: float) -> float:
        if errors < 1:
            return (1 - errors) * n * (1 - self.confidence ** (1 / n)) + errors * self.upper_errors(
                n, 1
            )
        if errors + 0.5 >= n:
            return max(n, errors)
        z, f = NormalDist().inv_cdf(1 - self.confidence), (errors + 0.5) / n
        return (
            n
            * (f + z**2 / (2 * n) + z * np.sqrt(f * (1 - f) / n + z**2 / (4 * n**2)))
            / (1 + z**2 / n)
        )

    def estimate(self, node: _Node, w: Doubles) -> float:
        if node.children:
            return sum(map(self.estimate, node.children, self.deal(node, w)))
        return (
            self.upper_errors(w.sum(), w.sum() - self.classes(w).max()) if w.sum() >= _SMALL else 0
        )

    def prune(self, node: _Node, w: Doubles) -> _Node:
        leaf = _Node(self.classes(w))
        if not node.children:
            return leaf
        node = _Node(
            leaf.value,
            node.feature,
            node.threshold,
            [*map(self.prune, node.children, self.deal(node, w))],
        )
        heaviest = max(reversed(node.children), key=lambda child: round(child.value.sum(), 6))
        as_tree = self.estimate(node, w)
        as_branch = self.estimate(heaviest, w) if self.subtree_raising else np.inf
        if self.estimate(leaf, w) <= min(as_tree, as_branch) + 0.1 + _SMALL:
            return leaf
        return self.prune(heaviest, w) if as_branch <= as_tree + 0.1 + _SMALL else node


def c45(
    X: Table,
    y: ArrayLike,
    *,
    n_levels: ArrayLike = 0,
    sample_weight: ArrayLike | None = None,
    min_weight: float = 2.0,
    confidence: float | None = 0.25,
    subtree_raising: bool = True,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> C45Tree:
    """Grow and prune a C4.5 tree."""
    X = dense(X)
    w = np.ones(len(X)) * (1 if sample_weight is None else np.asarray(sample_weight))
    levels = np.broadcast_to(np.asarray(n_levels, np.int64), X.shape[1])
    method = _C45(X, np.asarray(y), levels, min_weight, confidence or 0.5, subtree_raising)
    root, _ = method.grow(w)
    nodes = [method.prune(root, w) if confidence else root]
    for node in nodes:
        nodes.extend(node.children)
    counts = np.array([len(node.children) for node in nodes])
    features, thresholds, values = (
        np.array([getattr(node, name) for node in nodes])
        for name in ("feature", "threshold", "value")
    )
    return C45Tree(
        np.where(counts > 0, counts.cumsum() - counts + 1, -1), counts, features, thresholds, values
    )
