"""Random forests and extremely randomized trees."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags

from coterie._base import (
    Shapes,
    StrOptions,
    atomic_fit,
    class_counts,
    class_weight_of_rows,
    decode_classes,
    encode_classes,
    log_shares,
    real_targets,
    require,
    row_weights,
)
from coterie._common import Doubles, Indices, Seed, Table
from coterie.core._data import as_weights, by_blocks
from coterie.ensemble._base import Forest
from coterie.tree._cart import DecisionTreeClassifier, DecisionTreeRegressor


def _balancing(codes: Any, weights: Doubles) -> Doubles:
    """Return the factor for each row that gives all classes of each output the same weight."""
    factors = np.ones(len(codes))
    for column in codes.T:
        totals = np.bincount(column, weights)
        factors *= (totals.mean(where=totals > 0) / np.where(totals > 0, totals, np.inf))[column]
    return factors


class ForestClassifier(ClassifierMixin, Forest):
    _tree_class, _usual_score = DecisionTreeClassifier, accuracy_score
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Forest._parameter_constraints,
        "criterion": DecisionTreeClassifier._parameter_constraints["criterion"],
        "class_weight": [dict, list, StrOptions({"balanced", "balanced_subsample"}), None],
    }
    class_weight: Any

    @atomic_fit
    def fit(self, X: Table, y: Table, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the trees. Under `bootstrap`, weights are the rows' chances of being drawn."""
        _refuse_sparse_targets(y)
        rows = self._read_training(X)
        n = rows.shape[0]
        classes, codes = encode_classes(y, n, self)
        weights = given = as_weights(sample_weight, n)
        if isinstance(self.class_weight, str) and self.warm_start:
            warnings.warn(
                'class_weight presets "balanced" or "balanced_subsample" are not recommended for '
                "warm_start, since each fit balances its own rows; give the weights as a dict",
                stacklevel=3,
            )
        if self.class_weight is not None and not self._balances_samples():
            weights = row_weights(weights, n)
            if isinstance(self.class_weight, str):
                by_class = _balancing(codes, weights)
            else:
                by_class = class_weight_of_rows(self.class_weight, classes, codes)
            weights = as_weights(weights * by_class, n)
        counts = np.array([len(names) for names in classes])
        named = classes if len(classes) > 1 else classes[0]
        self._require_as_before("classes", getattr(self, "classes_", None), named)
        self.classes_: Any = named
        self.n_classes_: Any = counts.tolist() if len(classes) > 1 else int(counts[0])
        return self._grow(rows, codes, counts, weights, given)

    def _balances_samples(self) -> bool:
        return bool(self.bootstrap) and self.class_weight == "balanced_subsample"

    def _describe_targets(self, tree: Any, n_classes: Indices) -> None:
        # As in scikit-learn, the trees know each class by its number.
        numbers = [np.arange(count, dtype=np.float64) for count in n_classes]
        tree.classes_, tree.n_classes_ = (
            (numbers, n_classes) if len(numbers) > 1 else (numbers[0], n_classes[0])
        )

    def _keep_out_of_bag(self, values: Doubles) -> NDArray[Any]:
        if self.n_outputs_ > 1 and values.shape[2] > 2:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: it is "
                "multiclass-multioutput; fit a forest for each output"
            )
        self.oob_decision_function_ = (
            values.transpose(0, 2, 1) if self.n_outputs_ > 1 else values[:, 0]
        )
        return values.argmax(axis=2)

    def predict_proba(self, X: Table) -> Doubles | list[Doubles]:
        """Return the mean of the trees' class probabilities; for several outputs, a list."""
        shares = self._mean_values(self._read_new(X))
        if self.n_outputs_ == 1:
            return shares[:, 0]
        return [shares[:, k, :count] for k, count in enumerate(self.n_classes_)]

    def predict_log_proba(self, X: Table) -> Doubles | list[Doubles]:
        """Return the logarithm of `predict_proba`."""
        return log_shares(self.predict_proba(X))

    def predict(self, X: Table) -> NDArray[Any]:
        """Return the class with the highest mean probability. A tie goes to the lowest."""
        rows, width = self._read_new(X), self.estimators_[0].tree_.value[0].size
        winners = by_blocks(lambda block: self._mean_values(block).argmax(axis=2), rows, width)
        return decode_classes(self.classes_, winners)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _check_state(self, state: Shapes) -> None:
        super()._check_state(state)
        counts = class_counts(state, self.n_outputs_ > 1)
        matches = all(counts == tree.n_classes.tolist() for tree in self._trees())
        require(
            matches and counts == np.ravel(self.n_classes_).tolist(),
            "classes_ does not match the trees",
        )


class ForestRegressor(RegressorMixin, Forest):
    _tree_class, _usual_score = DecisionTreeRegressor, r2_score
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Forest._parameter_constraints,
        "criterion": DecisionTreeRegressor._parameter_constraints["criterion"],
    }

    @atomic_fit
    def fit(self, X: Table, y: Table, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the trees. Under `bootstrap`, weights are the rows' chances of being drawn."""
        _refuse_sparse_targets(y)
        rows = self._read_training(X)
        n = rows.shape[0]
        targets = real_targets(y, n, self).astype(np.float64)
        if targets.shape == (n, 1):
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected; use y.ravel()",
                DataConversionWarning,
                stacklevel=3,
            )
        targets, weights = targets.reshape(n, -1), as_weights(sample_weight, n)
        return self._grow(rows, targets, np.ones(targets.shape[1], np.int64), weights, weights)

    def _keep_out_of_bag(self, values: Doubles) -> NDArray[Any]:
        self.oob_prediction_ = self._by_output(values)
        return values

    def predict(self, X: Table) -> Doubles:
        """Return the mean of the trees' predictions."""
        return self._by_output(self._mean_values(self._read_new(X)))


def _refuse_sparse_targets(y: Table) -> None:
    if hasattr(y, "tocsr"):
        raise ValueError("sparse multilabel-indicator for y is not supported; use y.toarray()")


class RandomForestClassifier(ForestClassifier):
    """A random forest: trees on bootstrap samples, with exact splits on a few random features.

    `estimators_` holds `DecisionTreeClassifier`s, and like them the forest takes missing values and
    categories. The attributes are scikit-learn's.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
    max_features : int, float, "sqrt", "log2" or None, default="sqrt"
        The number of features that each node draws, constant ones included. A float is a fraction
        of them, and None is all.
    max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf, max_leaf_nodes
        As in `DecisionTreeClassifier`.
    min_impurity_decrease, ccp_alpha, monotonic_cst, categorical_features
        As in `DecisionTreeClassifier`.
    bootstrap : bool, default=True
        Whether each tree draws its rows with replacement, in proportion to their weights. Otherwise
        every tree sees all rows.
    oob_score : bool or callable, default=False
        Set `oob_score_` by predicting each row from the trees that did not draw it. The score is
        accuracy, or the result of a callable `(y_true, y_pred)`. It needs `bootstrap`.
    max_samples : int or float, optional
        The number of rows that each tree draws; by default n_samples. A float is a fraction of the
        rows, or of their total weight. It needs `bootstrap`.
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", optional
        Factors on the rows' weights. "balanced" gives all classes the same total weight, and
        "balanced_subsample" does so within each tree's sample.
    warm_start : bool, default=False
        Keep the trees of the last fit, and add more until there are `n_estimators`.
    random_state : int, RandomState, Generator or None
        Seeds each tree's sample and its choice of features.
    n_jobs : int or None
        Threads; None and -1 mean all usable cores. The forest does not depend on it.
    verbose : int, default=0
        Show a progress bar.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [*"aaabbb"]
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict([[1], [8]]).tolist()
    ['a', 'b']
    """

    _method, _splitter = "forest", "best"
    _comparison = (4, lambda n, d, dense: n <= 1_000_000)

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._keep(locals())


class ExtraTreesClassifier(ForestClassifier):
    """`RandomForestClassifier` on all rows, with one random threshold for each feature tried.

    Parameters
    ----------
    bootstrap : bool, default=False
        By default every tree sees all rows. `oob_score` and `max_samples` need True.
    n_estimators, oob_score, max_samples, warm_start, random_state, n_jobs, verbose, criterion
        As in `RandomForestClassifier`.
    max_features, class_weight, max_depth, min_samples_split, min_samples_leaf
        As in `RandomForestClassifier`.
    min_weight_fraction_leaf, max_leaf_nodes, min_impurity_decrease, ccp_alpha, monotonic_cst
        As in `RandomForestClassifier`.
    categorical_features
        As in `RandomForestClassifier`.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [*"aaabbb"]
    >>> ExtraTreesClassifier(random_state=0).fit(X, y).predict([[1], [8]]).tolist()
    ['a', 'b']
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._keep(locals())


class RandomForestRegressor(ForestRegressor):
    """The mean of `DecisionTreeRegressor`s on bootstrap samples: see `RandomForestClassifier`.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson", "friedman_mse"}
        As in `DecisionTreeRegressor`.
    monotonic_cst : array of -1, 0 and 1, optional
        As in `DecisionTreeRegressor`.
    max_features : int, float, "sqrt", "log2" or None, default=1.0
        The number of features that each node tries; by default all.
    oob_score : bool or callable, default=False
        As in `RandomForestClassifier`, with R^2 as the default score.
    n_estimators, bootstrap, max_samples, warm_start, random_state, n_jobs, verbose, max_depth
        As in `RandomForestClassifier`.
    min_samples_split, min_samples_leaf, min_weight_fraction_leaf, max_leaf_nodes
        As in `RandomForestClassifier`.
    min_impurity_decrease, ccp_alpha, categorical_features
        As in `RandomForestClassifier`.

    Examples
    --------
    >>> X, y = [[x] for x in range(40)], [0] * 20 + [10] * 20
    >>> RandomForestRegressor(random_state=0).fit(X, y).predict([[3], [36]])
    array([ 0., 10.])
    """

    _splitter = "best"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._keep(locals())


class ExtraTreesRegressor(ForestRegressor):
    """`RandomForestRegressor` on all rows, with one random threshold for each feature tried.

    Parameters
    ----------
    bootstrap : bool, default=False
        By default every tree sees all rows. `oob_score` and `max_samples` need True.
    n_estimators, oob_score, max_samples, warm_start, random_state, n_jobs, verbose, criterion
        As in `RandomForestRegressor`.
    max_features, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf
        As in `RandomForestRegressor`.
    max_leaf_nodes, min_impurity_decrease, ccp_alpha, monotonic_cst, categorical_features
        As in `RandomForestRegressor`.

    Examples
    --------
    >>> ExtraTreesRegressor(random_state=0).fit([[0], [1], [9]], [2, 2, 7]).predict([[1], [9]])
    array([2., 7.])
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._keep(locals())
