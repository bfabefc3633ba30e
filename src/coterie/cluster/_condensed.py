"""The attributes of `HDBSCAN` that are computed from its tree when they are read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from coterie._base import in_shown_order, require
from coterie._common import DensityClusters, Doubles, Indices
from coterie.core._data import widened
from coterie.core._density import NOISE
from coterie.core._hierarchy import (
    CondensedTree,
    SelectionRule,
    condense,
    condensed_edges,
    exemplar_rows,
    outlier_scores,
    persistence,
    selection_rule,
)


class CondensedTreeMixin:
    """The attributes that a fitted HDBSCAN derives from its condensed tree."""

    labels_: Indices
    min_cluster_size: int
    max_cluster_size: int | None
    cluster_selection_method: str
    cluster_selection_epsilon: float
    allow_single_cluster: bool
    _fit: DensityClusters
    _rule: tuple[Any, ...]
    _sample_weight: Doubles | None
    _training_rows: Any

    @property
    def outlier_scores_(self) -> Doubles:
        """GLOSH, from 0 to 1: how far each row's density falls short of its last cluster's peak.

        It is NaN for a row with NaN or infinity, or of weight 0.
        """
        tree = self._tree()
        scores = np.full(len(self.labels_), np.nan)
        scores[self._fitted_rows()] = outlier_scores(tree)
        return scores

    @property
    def cluster_persistence_(self) -> Doubles:
        """Each cluster's stability, from 0 to 1."""
        return in_shown_order(self, persistence(self._tree_of_labels(), self._weights()), np.nan)

    @property
    def exemplars_(self) -> list[Any]:
        """The exemplars of each cluster: the most central rows of each of its densest parts."""
        chosen = exemplar_rows(self._tree_of_labels())
        rows = self._rows_for("fit on the rows themselves")
        return in_shown_order(
            self, [widened(rows[indices]) for indices in chosen], widened(rows[:0])
        )

    @property
    def condensed_tree_(self) -> NDArray[Any]:
        """Records of `parent`, `child`, `lambda_val` and `child_size`.

        A child is a row or a cluster, and leaves its parent at the density `lambda_val`, which is
        1 / distance. Clusters are numbered from n_samples, the root.
        """
        return condensed_edges(
            self._tree(), self._weights(), self._fitted_rows(), len(self.labels_)
        )

    def _fitted_rows(self) -> Indices:
        """Return the rows that are in the tree."""
        weights = self._sample_weight
        return np.flatnonzero((self.labels_ >= NOISE) & (weights is None or weights > 0))

    def _weights(self) -> Doubles | None:
        weights = self._sample_weight
        return None if weights is None else weights[self._fitted_rows()]

    def _rule_of_parameters(self) -> SelectionRule:
        return selection_rule(
            self.min_cluster_size,
            self.cluster_selection_method,
            self.cluster_selection_epsilon,
            self.max_cluster_size,
            self.allow_single_cluster,
        )

    def _fitted_rule(self) -> SelectionRule:
        return SelectionRule(*self._rule)

    def _check_rule(self) -> None:
        rule = self._fitted_rule()
        is_sound = [*map(type, rule)] == [int, int, float, bool, bool]
        require(
            is_sound and 2 <= rule.min_size <= 2**62 and 0 < rule.max_size <= 2**62,
            "_rule is invalid",
        )

    def _tree(self) -> CondensedTree:
        check_is_fitted(self)
        return condense(self._fit, self._weights(), self._fitted_rule())

    def _tree_of_labels(self) -> CondensedTree:
        tree = self._tree()
        if not np.array_equal(tree.labels, self._fit.labels):
            raise NotFittedError("The labels of this HDBSCAN do not match its tree; refit it")
        return tree

    def _rows_for(self, remedy: str) -> Any:
        if self._training_rows is None:
            raise NotFittedError(
                f"An HDBSCAN does not keep a table of precomputed distances; {remedy}"
            )
        return self._training_rows
