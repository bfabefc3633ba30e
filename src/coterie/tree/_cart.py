"""CART, with scikit-learn's interface."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin, clone
from sklearn.utils import Bunch, Tags
from sklearn.utils.validation import check_is_fitted

from coterie._base import (
    CATEGORICAL_FEATURES,
    COUNT,
    N_JOBS,
    RANDOM_STATE,
    Interval,
    RealNotInt,
    Shapes,
    StrOptions,
    as_configured,
    atomic_fit,
    class_counts,
    class_weight_of_rows,
    decode_classes,
    encode_classes,
    log_shares,
    real_targets,
    require,
)
from coterie._common import Doubles, Indices, Labels, Seed, Table, native_seed, progress_bar
from coterie.core._data import Rows, as_weights
from coterie.core._tree import (
    CLASS_CRITERIA,
    LEAF,
    NO_LIMIT,
    TARGET_CRITERIA,
    Limits,
    TrainingSet,
    Tree,
    grow_tree,
    pruned,
    weakest_links,
)
from coterie.tree._features import TreeEstimator


class DecisionTree(MultiOutputMixin, TreeEstimator):
    """What the classifier and the regressor share."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "splitter": [StrOptions({"best", "random"})],
        "max_depth": [COUNT, None],
        "min_samples_split": [
            Interval(Integral, 2, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="right"),
        ],
        "min_samples_leaf": [COUNT, Interval(RealNotInt, 0, 1, closed="neither")],
        "min_weight_fraction_leaf": [Interval(Real, 0, 0.5, closed="both")],
        "max_features": [
            COUNT,
            Interval(RealNotInt, 0, 1, closed="right"),
            StrOptions({"sqrt", "log2"}),
            None,
        ],
        "random_state": RANDOM_STATE,
        "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
        "min_impurity_decrease": [Interval(Real, 0, None, closed="left")],
        "ccp_alpha": [Interval(Real, 0, None, closed="left")],
        "monotonic_cst": ["array-like", None],
        "categorical_features": CATEGORICAL_FEATURES,
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Seed = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.verbose = verbose

    def apply(self, X: Table, check_input: bool = True) -> Indices:
        """Return the node number of each row's leaf."""
        rows = self._read_new(X)
        return self.tree_.apply(rows, self.n_jobs)

    def decision_path(self, X: Table, check_input: bool = True) -> Any:
        """Return a CSR matrix with a 1 for each node that a row passes."""
        rows = self._read_new(X)
        return as_configured(self.tree_.decision_path(rows, self.n_jobs))

    def get_depth(self) -> int:
        """Return the number of splits on the longest path."""
        check_is_fitted(self)
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        check_is_fitted(self)
        return self.tree_.n_leaves

    @property
    def feature_importances_(self) -> Doubles:
        """Each feature's share of the total decrease in impurity."""
        check_is_fitted(self)
        return self.tree_.compute_feature_importances()

    def cost_complexity_pruning_path(
        self, X: Table, y: Table, sample_weight: ArrayLike | None = None
    ) -> Bunch:
        """Return the values of `ccp_alpha` at which the tree shrinks, and the impurity at each."""
        whole = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        _, alphas, impurities = weakest_links(whole.tree_, math.inf)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _plan(
        self, rows: Rows, y: Labels | Doubles, n_classes: Indices, weights: Doubles | None
    ) -> tuple[TrainingSet, Limits]:
        n, d = rows.shape
        self.n_outputs_ = y.shape[1]
        self.max_features_ = self._count_features(d)
        limits = Limits(
            native_seed(self.random_state),
            min(self.max_depth or NO_LIMIT, NO_LIMIT),
            max(2, _count(self.min_samples_split, n)),
            _count(self.min_samples_leaf, n),
            self.max_features_,
            min(self.max_leaf_nodes or 0, NO_LIMIT),
            self.min_weight_fraction_leaf * (n if weights is None else weights.sum()),
            self.min_impurity_decrease,
            self.splitter == "random",
            self._directions(n_classes),
        )
        # Friedman's criterion ranks splits as the squared error does.
        criterion = "squared_error" if self.criterion == "friedman_mse" else self.criterion
        return TrainingSet(
            rows, y, int(n_classes.max()), criterion, weights, self.is_categorical_
        ), limits

    def _grow(
        self, rows: Rows, y: Labels | Doubles, n_classes: Indices, weights: Doubles | None
    ) -> Self:
        data, limits = self._plan(rows, y, n_classes, weights)
        with progress_bar(self.verbose, type(self).__name__) as progress:
            return self._adopt(grow_tree(data, limits, n_classes, self._n_threads(), progress))

    def _adopt(self, tree: Tree) -> Self:
        self.tree_: Tree = pruned(tree, self.ccp_alpha) if self.ccp_alpha else tree
        return self

    def _count_features(self, d: int) -> int:
        if isinstance(self.max_features, str):
            return max(1, int(math.sqrt(d) if self.max_features == "sqrt" else math.log2(d)))
        if self.max_features is None or isinstance(self.max_features, Integral):
            return min(int(self.max_features or d), NO_LIMIT)
        return max(1, int(self.max_features * d))

    def _directions(self, n_classes: Indices) -> NDArray[np.int8] | None:
        if self.monotonic_cst is None:
            return None
        given = np.asarray(self.monotonic_cst)
        if len(n_classes) > 1:
            raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
        if n_classes[0] > 2:
            raise ValueError(
                "Monotonicity constraints are not supported with multiclass classification"
            )
        if given.shape != self.is_categorical_.shape:
            raise ValueError(
                f"monotonic_cst has shape {given.size} but the input data X has "
                f"{self.n_features_in_} features."
            )
        if not np.isin(given, (-1, 0, 1)).all():
            raise ValueError(
                "monotonic_cst must be None or an array-like of -1, 0 or 1, but got "
                f"{np.unique(given)}"
            )
        if given[self.is_categorical_].any():
            raise ValueError("Categories have no order; give those features 0 in monotonic_cst")
        return given.astype(np.int8)

    def _check_state(self, state: Shapes) -> None:
        super()._check_state(state)
        state.count("n_outputs_", "o", least=1)
        tree = state.inside("tree_", Tree)
        tree.count("n_features", "d")
        n_nodes, _, widest = tree.array("value", "doubles", "mo*", finite=False).shape
        tree.indices("n_classes", "o", 1, widest + 1, "longs")
        left, right = (
            tree.indices(name, "m", LEAF, n_nodes, "longs")
            for name in ("children_left", "children_right")
        )
        splits = np.flatnonzero(left != LEAF)
        children = np.array([left[splits], right[splits]])
        each_once = np.array_equal(np.sort(children, axis=None), np.arange(1, n_nodes))
        require(n_nodes and each_once and (children > splits).all(), "tree_ is not a tree")
        require(
            (tree.indices("feature", "m", -2, state.lengths["d"], "longs")[splits] >= 0).all(),
            "a split has no feature",
        )
        for name in ("threshold", "impurity", "weighted_n_node_samples"):
            tree.array(name, "doubles", "m", finite=False)
        tree.array("n_node_samples", "longs", "m")
        tree.array("missing_go_to_left", "bytes", "m")
        starts = tree.indices(
            "level_starts", "*", 0, len(tree.array("levels", "doubles", "*")) + 1, "longs"
        )
        require(
            (len(starts) == n_nodes + 1 or len(starts) == len(self.tree_.levels) == 0)
            and (np.diff(starts) >= 0).all(),
            "level_starts is out of order",
        )


def _count(size: float, n_rows: int) -> int:
    return min(int(size), NO_LIMIT) if isinstance(size, Integral) else math.ceil(size * n_rows)


class DecisionTreeClassifier(ClassifierMixin, DecisionTree):
    """A CART classification tree, split exactly in the input's own precision.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
    splitter : {"best", "random"}, default="best"
        "random" tries one random threshold, or subset, for each feature.
    max_depth : int, optional
    min_samples_split, min_samples_leaf : int, or float for a share of the rows; default 2 and 1
    min_weight_fraction_leaf : float, default=0.0
    max_features : int, float, "sqrt" or "log2", optional
        The number of features that a node draws, constant ones included. It tries more only if none
        of them gives a split.
    random_state : int, RandomState, Generator or None
        Draws each node's features, and breaks ties between them.
    max_leaf_nodes : int, optional
        Grow best first, to this many leaves.
    min_impurity_decrease : float, default=0.0
    class_weight : dict, list of dicts or "balanced", optional
    ccp_alpha : float, default=0.0
        The cost of a leaf in cost-complexity pruning.
    monotonic_cst : array of -1, 0 and 1, optional
        How the probability of the second class may depend on each feature.
    categorical_features : "from_dtype", None, or column names, numbers or a mask
        Features that split by subset. By default, a data frame's category and text columns.
    n_jobs : int or None
        Threads; None and -1 mean all usable cores. The tree does not depend on it.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    tree_ : scikit-learn's arrays
    classes_, n_classes_ : an array and an int, or one of each for every output
    is_categorical_ : array of bool
    categories_ : list with each categorical feature's categories, or None
    feature_importances_, max_features_, n_outputs_, n_features_in_

    Examples
    --------
    >>> seconds = [[1_700_000_000], [1_700_000_001], [1_700_000_002]]
    >>> DecisionTreeClassifier().fit(seconds, ["early", "late", "late"]).predict(seconds).tolist()
    ['early', 'late', 'late']
    """

    _method = "tree"
    _comparison = (3, lambda n, d, dense: True)
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **DecisionTree._parameter_constraints,
        "criterion": [StrOptions(set(CLASS_CRITERIA))],
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Seed = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            criterion=criterion,
            splitter=splitter,
            max_depth=max_depth,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            min_weight_fraction_leaf=min_weight_fraction_leaf,
            max_features=max_features,
            random_state=random_state,
            max_leaf_nodes=max_leaf_nodes,
            min_impurity_decrease=min_impurity_decrease,
            ccp_alpha=ccp_alpha,
            monotonic_cst=monotonic_cst,
            categorical_features=categorical_features,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.class_weight = class_weight

    @atomic_fit
    def fit(
        self, X: Table, y: Table, sample_weight: ArrayLike | None = None, check_input: bool = True
    ) -> Self:
        """Grow the tree. In dense rows NaN is a missing value. Input is always checked."""
        rows = self._read_training(X)
        classes, codes = encode_classes(y, rows.shape[0], self, warn_on_column=False)
        weights = as_weights(sample_weight, rows.shape[0])
        if self.class_weight is not None:
            by_class = class_weight_of_rows(self.class_weight, classes, codes)
            weights = as_weights(by_class if weights is None else by_class * weights, rows.shape[0])
        counts = np.array([len(names) for names in classes])
        self.classes_: Any = classes if len(classes) > 1 else classes[0]
        self.n_classes_: Any = counts if len(classes) > 1 else counts[0]
        return self._grow(rows, codes, counts, weights)

    def predict(self, X: Table, check_input: bool = True) -> NDArray[Any]:
        """Return the class with the most weight in each row's leaf. A tie goes to the lowest."""
        leaves, values = self.apply(X), self.tree_.value
        winners = (
            values.argmax(axis=2)[leaves]
            if len(leaves) > len(values)
            else values[leaves].argmax(axis=2)
        )
        return decode_classes(self.classes_, winners)

    def predict_proba(self, X: Table, check_input: bool = True) -> Doubles | list[Doubles]:
        """Return each class's share of the leaf; for several outputs, a list of such tables."""
        leaves = self.apply(X)
        tables = [
            self.tree_.value[:, k, :count].take(leaves, axis=0)
            for k, count in enumerate(self.tree_.n_classes)
        ]
        return tables if self.n_outputs_ > 1 else tables[0]

    def predict_log_proba(self, X: Table) -> Doubles | list[Doubles]:
        """Return the logarithm of `predict_proba`."""
        return log_shares(self.predict_proba(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _check_state(self, state: Shapes) -> None:
        super()._check_state(state)
        tree = self.tree_
        counts = class_counts(state, self.n_outputs_ > 1)
        require(
            counts == tree.n_classes.tolist() and max(counts) == tree.max_n_classes,
            "classes_ does not match tree_",
        )


class DecisionTreeRegressor(RegressorMixin, DecisionTree):
    """A CART regression tree.

    It has the attributes of `DecisionTreeClassifier`, except those about classes.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson", "friedman_mse"}
        The default is "squared_error", and "friedman_mse" gives the same tree.
    monotonic_cst : array of -1, 0 and 1, optional
        How the prediction may depend on each feature: decreasing, freely or increasing.
    splitter, max_features, random_state, max_depth, min_samples_split, min_samples_leaf
        As in `DecisionTreeClassifier`.
    min_weight_fraction_leaf, max_leaf_nodes, min_impurity_decrease, ccp_alpha
        As in `DecisionTreeClassifier`.
    categorical_features, n_jobs, verbose
        As in `DecisionTreeClassifier`.

    Examples
    --------
    >>> DecisionTreeRegressor(max_depth=1).fit([[1], [2], [8], [9]], [1, 3, 10, 12]).predict([[0]])
    array([2.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **DecisionTree._parameter_constraints,
        "criterion": [StrOptions({*TARGET_CRITERIA, "friedman_mse"})],
    }

    @atomic_fit
    def fit(
        self, X: Table, y: Table, sample_weight: ArrayLike | None = None, check_input: bool = True
    ) -> Self:
        """Grow the tree. In dense rows NaN is a missing value. Input is always checked."""
        rows = self._read_training(X)
        targets = real_targets(y, rows.shape[0], self).astype(np.float64).reshape(rows.shape[0], -1)
        return self._grow(
            rows,
            targets,
            np.ones(targets.shape[1], np.int64),
            as_weights(sample_weight, rows.shape[0]),
        )

    def predict(self, X: Table, check_input: bool = True) -> Doubles:
        """Return the mean of each row's leaf, or under "absolute_error" its median."""
        leaves = self.apply(X)
        return (
            self.tree_.value[:, :, 0] if self.n_outputs_ > 1 else self.tree_.value.ravel()
        ).take(leaves, axis=0)
