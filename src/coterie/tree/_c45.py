"""C4.5 as an estimator."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from coterie import core
from coterie._base import (
    CATEGORICAL_FEATURES,
    N_JOBS,
    Interval,
    Shapes,
    atomic_fit,
    encode_one_output,
    require,
)
from coterie._common import C45Tree, Doubles, Table, progress_bar
from coterie.core._data import Rows, as_weights, by_blocks, refuse_sparse
from coterie.core._tree import class_shares, information_gains
from coterie.tree._features import TreeEstimator


class C45Classifier(ClassifierMixin, TreeEstimator):
    """Quinlan's C4.5: gain ratio, a branch for every category, and error-based pruning.

    Parameters
    ----------
    confidence : float or None, default=0.25
        Lower values, down to 0, prune more; at most 0.5. None does not prune.
    min_samples_leaf : float, default=2
        A split needs two branches of at least this weight.
    subtree_raising : bool, default=True
        Whether pruning may replace a subtree by its heaviest branch.
    categorical_features, n_jobs, verbose
        As in `DecisionTreeClassifier`.

    Attributes
    ----------
    tree_ : the arrays `first_child`, `n_children`, `feature`, `threshold` and `value`
        A node's children follow each other, and `value` holds its weight of each class.
    feature_importances_ : array of shape (n_features,)
        Each feature's share of the information gain of the pruned tree.
    classes_, is_categorical_, categories_, n_features_in_

    Examples
    --------
    >>> X, y = [["sun"], ["sun"], ["rain"], ["rain"], ["fog"], ["fog"]], [1, 1, 0, 0, 1, 1]
    >>> model = C45Classifier(categorical_features=[0]).fit(X, y)
    >>> model.get_n_leaves(), model.predict([["rain"]])
    (3, array([0]))
    """

    _method = "c45"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "confidence": [Interval(Real, 0, 0.5, closed="right"), None],
        "min_samples_leaf": [Interval(Real, 0, None, closed="neither")],
        "subtree_raising": ["boolean"],
        "categorical_features": CATEGORICAL_FEATURES,
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        *,
        confidence: float | None = 0.25,
        min_samples_leaf: float = 2,
        subtree_raising: bool = True,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.confidence = confidence
        self.min_samples_leaf = min_samples_leaf
        self.subtree_raising = subtree_raising
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Table, y: Table, sample_weight: ArrayLike | None = None) -> Self:
        """Grow and prune the tree.

        A weight counts as that many rows. Positive weights that average below 1, as boosting gives
        them, are first scaled up to average 1.
        """
        rows = self._read_training(X)
        self.classes_, codes = encode_one_output(y, rows.shape[0], self)
        weights = as_weights(sample_weight, rows.shape[0])
        if weights is not None:
            weights = weights / min(1, weights[weights > 0].mean())
        n_levels = [0 if levels is None else len(levels) for levels in self.categories_ or [None]]
        with progress_bar(self.verbose, type(self).__name__) as progress:
            self.tree_ = core.c45(
                rows,
                codes,
                n_levels=n_levels,
                sample_weight=weights,
                min_weight=self.min_samples_leaf,
                confidence=self.confidence,
                subtree_raising=self.subtree_raising,
                n_jobs=self.n_jobs,
                progress=progress,
            )
        return self

    def predict_proba(self, X: Table) -> Doubles:
        """Return class probabilities. A missing value or unseen category goes down every branch."""
        return self._shares(self._read_new(X))

    def predict(self, X: Table) -> NDArray[Any]:
        """Return the most probable class. A tie goes to the lowest."""
        rows, k = self._read_new(X), len(self.classes_)
        return self.classes_.take(by_blocks(lambda block: self._shares(block).argmax(1), rows, k))

    def _shares(self, rows: Rows) -> Doubles:
        refuse_sparse(rows, "C4.5")
        for j in np.flatnonzero(self.is_categorical_):
            rows.values[rows.values[:, j] < 0, j] = np.nan
        return class_shares(self.tree_, rows, self._n_threads())

    @property
    def feature_importances_(self) -> Doubles:
        """Each feature's share of the total information gain; all 0 for a single leaf."""
        check_is_fitted(self)
        gains = information_gains(self.tree_, self.n_features_in_)
        return gains / gains.sum() if gains.sum() > 0 else gains

    def get_n_leaves(self) -> int:
        """Return the number of leaves, empty ones included."""
        check_is_fitted(self)
        return int(np.count_nonzero(self.tree_.n_children == 0))

    def get_depth(self) -> int:
        """Return the number of splits on the longest path."""
        check_is_fitted(self)
        # Nodes are in breadth-first order, so a level ends with the last child of the level above.
        ends, depth, end = 1 + np.cumsum(self.tree_.n_children), 0, 1
        while end < len(ends):
            depth, end = depth + 1, ends[end - 1]
        return depth

    def _check_state(self, state: Shapes) -> None:
        super()._check_state(state)
        require(len(state.array("classes_", "any", "k")), "there are no classes")
        tree = state.inside("tree_", C45Tree)
        weights = tree.array("value", "doubles", "mk")
        require(len(weights) and weights.min() >= 0 and weights[0].any(), "tree_ has no weight")
        counts = tree.indices("n_children", "m", 0, len(weights), "longs")
        splits, firsts = np.flatnonzero(counts), 1 + np.cumsum(counts) - counts
        in_order = (tree.array("first_child", "longs", "m") == firsts)[splits].all()
        require(
            in_order and (firsts[splits] > splits).all() and counts.sum() == len(counts) - 1,
            "tree_ is not a tree",
        )
        features = tree.indices("feature", "m", -2, state.lengths["d"], "longs")[splits]
        require((features >= 0).all(), "a split has no feature")
        # A category's number picks the branch.
        levels = self.categories_ or [None] * state.lengths["d"]
        n_levels = np.array([-1 if own is None else len(own) for own in levels])[features]
        by_category = np.isnan(tree.array("threshold", "doubles", "m", finite=False)[splits])
        require(
            (counts[splits] == np.where(by_category, n_levels, 2)).all(),
            "a split has the wrong branches",
        )
