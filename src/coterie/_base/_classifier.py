"""What the margin classifiers share: one column of classes, their weights, and linear scores."""

import warnings
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from coterie._base._estimator import Estimator, as_configured
from coterie._base._shapes import Shapes, require
from coterie._base._sklearn_internals import Interval, StrOptions
from coterie._base._targets import encode_one_output, row_weights
from coterie._common import Doubles, Labels, Table
from coterie.core._data import Rows, by_blocks
from coterie.core._linear import Design

ClassWeight: TypeAlias = Mapping[Any, float] | str | None
CLASS_WEIGHT = [StrOptions({"balanced"}), dict, None]
POSITIVE = Interval(Real, 0, None, closed="neither")
POSITIVE_OR_INF = Interval(Real, 0, None, closed="right")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
WHOLE = Interval(Integral, 0, None, closed="left")


def read_classes(
    y: Table, sample_weight: ArrayLike | None, n_rows: int, owner: object
) -> tuple[NDArray[Any], Labels, Doubles]:
    """Return the classes (at least two), each row's class index, and each row's weight."""
    classes, labels = encode_one_output(y, n_rows, owner)
    weights = row_weights(sample_weight, n_rows)
    if len(classes) < 2:
        raise ValueError(
            f"The number of classes has to be greater than one; got 1 class ({classes[0]}). This "
            "solver needs samples of at least 2 classes in the data"
        )
    return classes, labels, weights


def class_factors(
    class_weight: ClassWeight, classes: NDArray[Any], labels: Labels, weights: Doubles | None
) -> Doubles:
    """Return each class's weight. "balanced" gives all classes the same total of `weights`."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        totals = np.bincount(labels, weights, len(classes))
        return totals.sum() / len(classes) / np.where(totals > 0, totals, np.inf)
    missing = [name for name in classes.tolist() if name not in class_weight]
    if missing and len(classes) - len(missing) != len(class_weight):
        raise ValueError(
            f"The classes, {missing}, are not in class_weight, which names others that are not in "
            "y; check its keys"
        )
    factors = np.array([class_weight.get(name, 1) for name in classes.tolist()], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight is {class_weight}; use finite weights of at least 0")
    return factors


def weighted_classes(labels: Labels, weights: Doubles) -> NDArray[np.intp]:
    """Return the indices of the classes with positive weight. Raise if there are fewer than two."""
    present = np.flatnonzero(np.bincount(labels, weights))
    if len(present) < 2:
        raise ValueError(
            f"The weights leave {len(present)} class with a positive weight; give weight to rows "
            "of at least 2 classes"
        )
    return present


def warn_unconverged(
    what: str, remedy: str = "Increase the number of iterations (max_iter)"
) -> None:
    warnings.warn(
        f"{what}. {remedy}, or scale the features with StandardScaler",
        ConvergenceWarning,
        stacklevel=4,
    )


class LinearClassifier(ClassifierMixin, Estimator):
    """A classifier that predicts from `coef_` and `intercept_`."""

    _reads_compact = True
    classes_: NDArray[Any]
    coef_: Any
    intercept_: Any

    def _model(self) -> Doubles:
        coef = self.coef_.toarray() if hasattr(self.coef_, "toarray") else self.coef_
        return np.column_stack([coef, np.broadcast_to(self.intercept_, len(coef))]).astype(
            np.float64
        )

    def decision_function(self, X: Table) -> Doubles:
        """Return each class's score; for two classes, only the score of the second."""
        return self._scores(self._read(X, reset=False), self._model())

    def _scores(self, rows: Rows, model: Doubles) -> Doubles:
        scores = Design(rows, self._n_threads()).scores(model)
        if not np.isfinite(scores).all():
            raise ValueError("The scores overflow; scale X as the training rows were scaled")
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Table) -> NDArray[Any]:
        """Return the class with the highest score."""
        rows, model = self._read(X, reset=False), self._model()

        def winners(block: Rows) -> NDArray[np.intp]:
            scores = self._scores(block, model)
            return (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)

        return self.classes_[by_blocks(winners, rows, len(model))]

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        check_is_fitted(self)
        self.coef_ = as_configured(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array, as `fit` does."""
        check_is_fitted(self)
        self.coef_ = self._model()[:, :-1]
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_state(self, state: Shapes) -> None:
        k = len(state.array("classes_", "any", "k"))
        require(k >= 2, "there are fewer than two classes")
        state.lengths["m"] = 1 if k == 2 else k
        state.table("coef_", "md")
        intercept = np.asarray(self.intercept_)
        state.check("intercept_", intercept, "floats", "m" * intercept.ndim)
