"""What all forests share: each tree's sample, one native fit, and out-of-bag predictions."""

import inspect
import warnings
import zlib
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from coterie._base import COUNT, Interval, RealNotInt, Shapes, as_configured, require
from coterie._common import (
    Doubles,
    Flags,
    Indices,
    Labels,
    Seed,
    Table,
    as_generator,
    progress_bar,
)
from coterie.core._data import Rows, require_memory
from coterie.core._tree import Sampling, Tree, forest_leaves, grow_forest, summed_values
from coterie.tree._cart import DecisionTree
from coterie.tree._features import TreeEstimator

_LEAST_TREE_BYTES = 2000  # The size of a tree's Python objects, before it has any nodes.
_BYTES_PER_DRAW = 24
_FEWEST_DRAWS = 10
_MOST_SEED = np.iinfo(np.int32).max


class Forest(MultiOutputMixin, TreeEstimator):
    """The base of the forests. Each tree's `random_state` seeds its sample, as in scikit-learn."""

    _tree_class: ClassVar[type[DecisionTree]]
    _splitter: ClassVar[str]
    _usual_score: ClassVar[Callable[..., float]]
    _derived = ("estimator_",)
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **{
            name: rule
            for name, rule in DecisionTree._parameter_constraints.items()
            if name != "splitter"
        },
        "n_estimators": [COUNT],
        "bootstrap": ["boolean"],
        "oob_score": ["boolean", callable],
        "warm_start": ["boolean"],
        "max_samples": [COUNT, Interval(RealNotInt, 0, None, closed="neither"), None],
    }
    n_estimators: int
    bootstrap: bool
    oob_score: Any
    warm_start: bool
    max_samples: float | None
    min_weight_fraction_leaf: float
    random_state: Seed
    verbose: int
    estimators_: list[Any]
    _checksum: int | None
    # The parameters that the forest passes on to its trees.
    estimator_params = (
        "criterion",
        "max_depth",
        "min_samples_split",
        "min_samples_leaf",
        "min_weight_fraction_leaf",
        "max_features",
        "max_leaf_nodes",
        "min_impurity_decrease",
        "random_state",
        "ccp_alpha",
        "monotonic_cst",
    )

    def _keep(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    @property
    def estimator(self) -> DecisionTree:
        """An unfitted tree of the kind that this forest grows."""
        return self._tree_class(splitter=self._splitter)

    def _rebuild(self) -> None:
        self.estimator_ = self.estimator

    def _require_as_before(self, name: str, before: Any, now: Any) -> None:
        """Under `warm_start`, the earlier trees know features and classes only by position."""
        if not self.warm_start or before is None or now is None:
            return
        if len(before) != len(now) or not all(map(np.array_equal, before, now)):
            raise ValueError(
                f"warm_start needs the {name} of the earlier fit, in the same order; set "
                "warm_start=False"
            )

    def _read_training(self, X: Table) -> Rows:
        names = getattr(self, "feature_names_in_", None)
        rows = super()._read_training(X)
        self._require_as_before("features", names, getattr(self, "feature_names_in_", None))
        return rows

    def _grow(
        self,
        rows: Rows,
        y: Labels | Doubles,
        n_classes: Indices,
        weights: Doubles | None,
        sample_weight: Doubles | None,
    ) -> Self:
        """Grow the trees. `weights` include class weights; the OOB score uses `sample_weight`."""
        if self.oob_score and not self.bootstrap:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        self._n_samples, self.n_outputs_ = y.shape
        self._sample_weight, self._n_draws = weights, self._count_draws(weights)
        earlier = self.estimators_ if self.warm_start and hasattr(self, "estimators_") else []
        if self.n_estimators < len(earlier):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={len(earlier)} when warm_start==True"
            )
        if self.n_estimators == len(earlier):
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                stacklevel=4,
            )
        if earlier and not _read_alike(earlier[0], self, n_classes):
            raise ValueError(
                "warm_start needs the features, categories and number of classes of the earlier "
                "fit; set warm_start=False"
            )
        checksum = _checksum(rows, weights, self._n_draws)
        if not earlier or checksum != self._checksum:
            # The earlier trees were grown on other rows or weights, so no row is known to be out of
            # bag for them.
            self._checksum, self._n_older_trees = checksum, len(earlier)
        require_memory(_LEAST_TREE_BYTES * self.n_estimators, "The forest", "lower n_estimators")
        seeds = _seeds(self.random_state, self.n_estimators)[len(earlier) :]
        self.estimators_ = earlier + (self._new_trees(rows, y, n_classes, seeds) if seeds else [])
        self._rebuild()
        for name in ("oob_score_", "oob_decision_function_", "oob_prediction_"):
            self.__dict__.pop(name, None)
        if self.oob_score:
            self._score_out_of_bag(self._out_of_bag_values(rows), y, sample_weight)
        return self

    def _count_draws(self, weights: Doubles | None) -> int:
        """Return the size of each tree's sample; 0 if it takes every row once."""
        n = self._n_samples
        if self.max_samples is None:
            return n if self.bootstrap else 0
        if not self.bootstrap:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to "
                "`bootstrap=True` or set `max_sample=None`. The parameter's name is max_samples"
            )
        is_count = isinstance(self.max_samples, Integral)
        total = n if weights is None else weights.sum()
        count = max(int(self.max_samples * (1 if is_count else total)), 1)
        require_memory(_BYTES_PER_DRAW * count, "A tree's sample", "lower max_samples")
        if not is_count and count < max(_FEWEST_DRAWS, n ** (1 / 3)):
            warnings.warn(
                f"Using the fractional value max_samples={self.max_samples} results in a low "
                f"number ({count}) of bootstrap samples; pass a whole number instead",
                stacklevel=5,
            )
        return count

    def _sample(self, seed: int) -> Indices:
        n, weights = self._n_samples, self._sample_weight
        if not self._n_draws:
            return np.arange(n)
        chances = None if weights is None else weights / weights.sum()
        return np.random.RandomState(seed).choice(n, self._n_draws, p=chances)

    def _balances_samples(self) -> bool:
        return False

    def _sampling(self) -> Sampling:
        weights, cumulative = self._sample_weight, None
        if weights is not None:
            weights = np.ascontiguousarray(weights)
            cumulative = np.cumsum(weights / weights.sum())
            cumulative /= cumulative[-1]
        share = self.min_weight_fraction_leaf
        return Sampling(self._n_draws, weights, cumulative, self._balances_samples(), share)

    def _new_trees(
        self, rows: Rows, y: Labels | Doubles, n_classes: Indices, seeds: list[int]
    ) -> list[Any]:
        options: dict[str, Any] = {name: getattr(self, name) for name in self.estimator_params} | {
            "random_state": 0
        }
        pattern = self._tree_class(
            splitter=self._splitter,
            categorical_features=self.categorical_features,
            n_jobs=self.n_jobs,
            **options,
        )
        pattern.n_features_in_ = self.n_features_in_
        pattern.is_categorical_, pattern.categories_ = self.is_categorical_, self.categories_
        self._describe_targets(pattern, n_classes)
        data, limits = pattern._plan(rows, y, n_classes, None)
        with progress_bar(self.verbose, type(self).__name__) as progress:
            grown = grow_forest(
                data, limits, n_classes, seeds, self._sampling(), self._n_threads(), progress
            )
        # `copy.copy` goes through the pickle protocol, which is slow beside a small tree.
        trees = [object.__new__(self._tree_class) for _ in grown]
        for tree, nodes, seed in zip(trees, grown, seeds, strict=True):
            tree.__dict__ = vars(pattern) | {"random_state": seed}
            tree._adopt(nodes)
        return trees

    def _describe_targets(self, tree: Any, n_classes: Indices) -> None:
        pass

    def _keep_out_of_bag(self, values: Doubles) -> NDArray[Any]:
        """Store the out-of-bag values, and return each row's prediction for each output."""
        raise NotImplementedError

    def _score_out_of_bag(self, values: Doubles, y: Any, weights: Doubles | None) -> None:
        """Score the rows that have weight, and that some tree left out."""
        predicted = self._keep_out_of_bag(values)
        scored = ~np.isnan(values[:, 0, 0]) & (weights is None or weights > 0)
        if not scored.any():
            self.oob_score_ = np.nan
            return
        score = self.oob_score if callable(self.oob_score) else type(self)._usual_score
        options = {}
        if weights is not None and "sample_weight" in inspect.signature(score).parameters:
            options["sample_weight"] = weights[scored]
        self.oob_score_ = score(
            self._by_output(y[scored]), self._by_output(predicted[scored]), **options
        )

    def _by_output(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.reshape(len(values), -1) if self.n_outputs_ > 1 else values.ravel()

    def _out_of_bag_values(self, rows: Rows) -> Doubles:
        """Return each row's mean leaf value in the trees that left it out, or NaN if none did."""
        n_votes, bags = np.zeros(self._n_samples), []
        for number, tree in enumerate(self.estimators_):
            in_bag: Flags = np.full(self._n_samples, number < self._n_older_trees)
            in_bag[self._sample(tree.random_state)] = True
            n_votes += ~in_bag
            bags.append(np.packbits(in_bag, bitorder="little"))
        if not n_votes.all():
            warnings.warn(
                "Some inputs do not have OOB scores, as every tree drew them. oob_score_ is that "
                f"of the other {np.count_nonzero(n_votes):,} rows; raise n_estimators to score all",
                stacklevel=5,
            )
        sums = summed_values(self._trees(), rows, self._n_threads(), np.array(bags))
        sums /= np.where(n_votes > 0, n_votes, np.nan)[:, None, None]
        return sums

    def _trees(self) -> list[Tree]:
        return [tree.tree_ for tree in self.estimators_]

    def _mean_values(self, rows: Rows) -> Doubles:
        sums = summed_values(self._trees(), rows, self._n_threads())
        sums /= len(self.estimators_)
        return sums

    def apply(self, X: Table) -> Indices:
        """Return each row's leaf in each tree."""
        rows = self._read_new(X)
        return forest_leaves(self._trees(), rows, self._n_threads())

    def decision_path(self, X: Table) -> tuple[Any, Indices]:
        """Return a CSR matrix of the nodes that each row passes, and each tree's first column."""
        rows = self._read_new(X)
        paths = [tree.decision_path(rows, self.n_jobs) for tree in self._trees()]
        starts = np.cumsum([0, *(path.shape[1] for path in paths)])
        return as_configured(scipy.sparse.hstack(paths, "csr")), starts

    @property
    def feature_importances_(self) -> Doubles:
        """Each feature's share of the decrease in impurity, averaged over the trees."""
        check_is_fitted(self)
        total = np.sum([tree.compute_feature_importances() for tree in self._trees()], axis=0)
        return total / (total.sum() or 1)

    @property
    def estimators_samples_(self) -> list[Labels]:
        """The rows that each tree drew, with repeats. A tree grown on other data lists none."""
        check_is_fitted(self)
        return [np.empty(0, np.int32)] * self._n_older_trees + [
            self._sample(tree.random_state).astype(np.int32)
            for tree in self.estimators_[self._n_older_trees :]
        ]

    def __len__(self) -> int:
        return len(self.estimators_)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_state(self, state: Shapes) -> None:
        super()._check_state(state)
        state.count("_n_samples", "n", least=1)
        state.count("_n_draws")
        if state.has("_sample_weight"):
            state.array("_sample_weight", "doubles", "n")
        require(isinstance(self.estimators_, list) and self.estimators_, "there are no trees")
        require(state.count("_n_older_trees") <= len(self.estimators_), "trees are missing")
        if self._checksum is not None:
            state.count("_checksum")
        state.count("n_outputs_", "o", least=1)
        for tree in self.estimators_:
            require(type(tree) is self._tree_class and hasattr(tree, "tree_"), "a tree is unfitted")
            own = Shapes(tree, state.lengths)
            own.count("n_features_in_", "d")
            own.count("random_state")
            own.check("value", tree.tree_.value, "doubles", "*ow", finite=False)


def _seeds(random_state: Seed, count: int) -> list[int]:
    rng = as_generator(random_state)
    draw = rng.integers if isinstance(rng, np.random.Generator) else rng.randint
    return draw(_MOST_SEED, size=count).tolist()


def _checksum(rows: Rows, weights: Doubles | None, n_draws: int) -> int:
    """Return a number that changes with anything that decides which rows a seed draws."""
    total = 0
    for part in (np.array([*rows.shape, n_draws]), rows.values, rows.starts, rows.columns, weights):
        if part is not None:
            total = zlib.crc32(part.ravel().view(np.uint8).data, total)
    return total


def _read_alike(tree: Any, forest: Forest, n_classes: Indices) -> bool:
    """Return whether an earlier tree has the new fit's features, categories and class counts."""
    own, new = (each.categories_ or [None] * each.n_features_in_ for each in (tree, forest))
    return (
        len(own) == len(new)
        and all(map(np.array_equal, own, new))
        and np.array_equal(tree.tree_.n_classes, n_classes)
    )
