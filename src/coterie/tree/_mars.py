"""Multivariate adaptive regression splines as estimators."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from coterie import core
from coterie._base import (
    COUNT,
    N_JOBS,
    Estimator,
    Interval,
    Shapes,
    atomic_fit,
    encode_one_output,
    real_targets,
    require,
)
from coterie._common import Doubles, Floats, MarsModel, Table, progress_bar
from coterie.core._data import Rows, as_weights
from coterie.core._tree import FALLING, LINEAR, Hinges, basis_of

# On standardized terms, this keeps coefficients finite where the classes can be separated.
_LOGISTIC_C = 100.0


class _Splines(TransformerMixin, Estimator):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "max_degree": [COUNT],
        "max_terms": [COUNT, None],
        "penalty": [Interval(Real, 0, None, closed="left"), None],
        "min_span": [COUNT, None],
        "end_span": [COUNT, None],
        "tol": [Interval(Real, 0, 1, closed="left")],
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
    }

    # Not `coef_`, which feature selectors would read as one number for each feature.
    coefficients_: Doubles
    intercept_: Any

    def __init__(
        self,
        max_degree: int = 1,
        max_terms: int | None = None,
        penalty: float | None = None,
        *,
        min_span: int | None = None,
        end_span: int | None = None,
        tol: float = 1e-3,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.max_degree = max_degree
        self.max_terms = max_terms
        self.penalty = penalty
        self.min_span = min_span
        self.end_span = end_span
        self.tol = tol
        self.n_jobs = n_jobs
        self.verbose = verbose

    def transform(self, X: Table) -> Doubles:
        """Return the value of each term, the intercept's column of ones first."""
        return self._basis(self._read(X, reset=False, accept_sparse=False))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Return each term's formula, in which h(u) is max(0, u)."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        if input_features is not None:
            given = np.ravel(input_features).tolist()
            if len(given) != len(names):
                raise ValueError(
                    f"input_features should have length equal to number of features ({len(names)})"
                )
            if hasattr(self, "feature_names_in_") and given != list(names):
                raise ValueError("input_features is not equal to feature_names_in_")
            names = given
        return np.array(
            [
                " * ".join(_factor(names[j], knot, kind) for j, knot, kind in term) or "1"
                for term in self._terms()
            ],
            object,
        )

    def summary(self) -> str:
        """Return the fitted formula, one term a line, and the fit's GCV."""
        terms, lines = self.get_feature_names_out(), []
        table = np.column_stack([np.ravel(self.intercept_), np.atleast_2d(self.coefficients_)])
        for title, row in zip(self._titles(len(table)), table, strict=True):
            lines.append(f"{title} = {row[0]:.6g}")
            lines += [
                f"  {'-' if value < 0 else '+'} {abs(value):.6g} * {term}"
                for value, term in zip(row[1:], terms[1:], strict=True)
            ]
        return "\n".join([*lines, f"{len(terms)} terms, GCV {self.gcv_:.6g}, R^2 {self.r2_:.4f}"])

    def _titles(self, count: int) -> list[str]:
        return ["y"] if count == 1 else [f"y{k}" for k in range(count)]

    def _fit_basis(self, rows: Rows, Y: Floats, sample_weight: ArrayLike | None) -> MarsModel:
        with progress_bar(self.verbose, type(self).__name__) as progress:
            model = core.mars(
                rows,
                Y,
                sample_weight=sample_weight,
                max_degree=self.max_degree,
                max_terms=self.max_terms,
                penalty=self.penalty,
                min_span=self.min_span,
                end_span=self.end_span,
                tol=self.tol,
                n_jobs=self.n_jobs,
                progress=progress,
            )
        self.features_, self.knots_, self.kinds_ = model.features, model.knots, model.kinds
        self.gcv_, self.rss_, self.r2_ = model.gcv, model.rss, model.r2
        return model

    def _terms(self) -> list[Hinges]:
        rows = zip(self.features_.tolist(), self.knots_.tolist(), self.kinds_.tolist(), strict=True)
        return [tuple(hinge for hinge in zip(*row, strict=True) if hinge[0] >= 0) for row in rows]

    def _basis(self, rows: Rows) -> Doubles:
        return np.array([basis_of(rows.values, term) for term in self._terms()]).T

    def _combined(self, X: Table) -> Doubles:
        rows = self._read(X, reset=False, accept_sparse=False)
        total = np.full((rows.shape[0], *np.shape(self.intercept_)), self.intercept_)
        for term, coefficient in zip(self._terms()[1:], self.coefficients_.T, strict=True):
            total += np.multiply.outer(basis_of(rows.values, term), coefficient)
        return total

    def _check_state(self, state: Shapes) -> None:
        state.lengths["c"] = len(state.indices("features_", "tf", -1, state.lengths["d"])) - 1
        state.array("knots_", "doubles", "tf")
        state.indices("kinds_", "tf", -1, 2)
        outputs = "o" * np.ndim(self.intercept_)
        state.check("intercept_", np.asarray(self.intercept_), "doubles", outputs)
        state.array("coefficients_", "doubles", outputs + "c")


def _factor(name: str, knot: float, kind: int) -> str:
    if kind == FALLING:
        return f"h({knot:.12g} - {name})"
    return f"{'' if kind == LINEAR else 'h'}({name} {'+' if knot < 0 else '-'} {abs(knot):.12g})"


class MARS(RegressorMixin, MultiOutputMixin, _Splines):
    """Regression on products of hinge functions, chosen greedily and pruned by GCV.

    Parameters
    ----------
    max_degree : int, default=1
        The maximum number of features in one term; 1 is an additive model.
    max_terms : int, optional
        The maximum number of terms in the forward pass, including the intercept. By default
        min(200, max(20, 2 n_features)) + 1.
    penalty : float, optional
        What a knot costs in GCV. By default 2, or 3 with interactions.
    min_span, end_span : int, optional
        The number of rows between knots, and the number at each end that may hold no knot. By
        default they follow Friedman's rules.
    tol : float, default=1e-3
        The forward pass ends when R^2 would rise by less than this, or is within this of 1.
    n_jobs : int or None
        Threads; None and -1 mean all usable cores.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    intercept_, coefficients_ : a float, and an array for the other terms
        For 2-D y, a row for each output. There is no `coef_`, which would be read as one for each
        feature.
    features_, knots_, kinds_ : arrays of shape (n_terms, degree)
        Each term's factors. The kinds 1, -1 and 0 are h(x - knot), h(knot - x) and x - knot.
    gcv_, rss_, r2_ : float
    n_features_in_ : int

    Examples
    --------
    >>> x = np.arange(40.0)[:, None]
    >>> model = MARS(min_span=1).fit(x, 5 + 3 * np.maximum(0, x[:, 0] - 20))
    >>> model.summary().splitlines()[:2]
    ['y = 5', '  + 3 * h(x0 - 20)']
    """

    @atomic_fit
    def fit(self, X: Table, y: Table, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the splines. Several outputs share one basis."""
        rows = self._read(X, reset=True, accept_sparse=False)
        Y = real_targets(y, rows.shape[0], self)
        table = self._fit_basis(rows, Y, sample_weight).coefficients
        self.intercept_, self.coefficients_ = (
            (float(table[0, 0]), table[1:, 0]) if Y.ndim == 1 else (table[0], table[1:].T)
        )
        return self

    def predict(self, X: Table) -> Doubles:
        """Return the fitted function at each row."""
        return self._combined(X)


class MARSClassifier(ClassifierMixin, _Splines):
    """Logistic regression on the basis that `MARS` finds for the classes' indicators.

    It has the attributes of `MARS`, and `classes_`. `gcv_` belongs to the fit of the indicators,
    and the coefficients to the log odds, with one row for two classes.

    Parameters
    ----------
    max_degree, max_terms, penalty, min_span, end_span, tol, n_jobs, verbose
        As in `MARS`.

    Examples
    --------
    >>> x = np.linspace(-3, 3, 200)[:, None]
    >>> MARSClassifier().fit(x, abs(x[:, 0]) < 1).predict([[-2], [0], [2]])
    array([False,  True, False])
    """

    _method = "mars"

    @atomic_fit
    def fit(self, X: Table, y: Table, sample_weight: ArrayLike | None = None) -> Self:
        """Find the basis, and fit the logistic model on it."""
        from coterie.linear_model import LogisticRegression

        rows = self._read(X, reset=True, accept_sparse=False)
        self.classes_, codes = encode_one_output(y, rows.shape[0], self)
        if (k := len(self.classes_)) < 2:
            raise ValueError("y has only 1 class; a classifier needs samples of at least 2 classes")
        weights = as_weights(sample_weight, rows.shape[0])
        self._fit_basis(rows, (codes[:, None] == np.arange(k == 2, k)).astype(np.float64), weights)
        basis = self._basis(rows)
        if weights is not None:
            weights = weights / weights[weights > 0].mean()
        means = np.average(basis, 0, weights)
        basis -= means
        scales = np.sqrt(np.average(basis**2, 0, weights))
        basis[:, 0], scales[0] = 0, 1  # The intercept is fitted by itself, with no penalty.
        logistic = LogisticRegression(C=_LOGISTIC_C, tol=1e-8, n_jobs=self.n_jobs).fit(
            basis / scales, codes, weights
        )
        self.coefficients_ = (logistic.coef_ / scales)[:, 1:]
        self.intercept_ = logistic.intercept_ - (self.coefficients_ * means[1:]).sum(axis=1)
        return self

    def decision_function(self, X: Table) -> Doubles:
        """Return the log odds of the second class, or each class's score."""
        scores = self._combined(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: Table) -> Doubles:
        """Return each class's probability."""
        scores = self._combined(X)
        if scores.shape[1] == 1:
            scores = np.c_[np.zeros(len(scores)), scores]
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def predict(self, X: Table) -> NDArray[Any]:
        """Return the most probable class."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_.take(winners)

    def _titles(self, count: int) -> list[str]:
        return [
            f"{'log odds' if count == 1 else 'score'} of {name}" for name in self.classes_[-count:]
        ]

    def _check_state(self, state: Shapes) -> None:
        super()._check_state(state)
        k = len(state.array("classes_", "any", "k"))
        n_outputs = 1 if k == 2 else k
        require(k >= 2 and state.lengths["o"] == n_outputs, "classes_ does not match coefficients_")
