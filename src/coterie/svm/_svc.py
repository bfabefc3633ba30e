"""The kernel support vector classifier."""

import os
import warnings
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, issparse
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import Tags, _safe_indexing
from sklearn.utils.validation import check_is_fitted

from coterie._base import (
    CLASS_WEIGHT,
    N_JOBS,
    NOT_NEGATIVE,
    POSITIVE,
    POSITIVE_OR_INF,
    RANDOM_STATE,
    WHOLE,
    ClassWeight,
    Estimator,
    Interval,
    Shapes,
    StrOptions,
    atomic_fit,
    class_factors,
    read_classes,
    require,
    warn_unconverged,
    weighted_classes,
)
from coterie._common import (
    PARAMETERS,
    Doubles,
    KernelLike,
    Seed,
    Table,
    Terms,
    factors_of,
    progress_bar,
    replacing,
    takes_strings,
    terms_of,
)
from coterie.core._data import Rows, as_rows, check_range
from coterie.core._kernels import Points, as_strings, count_points
from coterie.core._svm import CAPPED, IMPRECISE, Machines, fit_machines, is_linear, row_costs
from coterie.kernels._algebra import Kernel
from coterie.svm._export import c_source, libsvm_text
from coterie.svm._model import Model

_VARIANCE_BLOCK = 1 << 16


def _variance(rows: Rows) -> float:
    """Of all cells, in two passes and without a copy."""
    check_range(rows.magnitude)
    values, size = rows.values.ravel(), rows.shape[0] * rows.shape[1]
    mean = values.sum(dtype=np.float64) / size
    blocks = (values[at : at + _VARIANCE_BLOCK] for at in range(0, len(values), _VARIANCE_BLOCK))
    squares = sum(np.square(block - mean, dtype=np.float64).sum() for block in blocks)
    return float((squares + (size - len(values)) * mean**2) / size)


class SVC(ClassifierMixin, Estimator):
    """A kernel SVM for each pair of classes, with scikit-learn's parameters and attributes.

    `kernel` may also be "laplacian" or an object from `coterie.kernels`; with a string kernel, X
    is a list of strings. `C=inf` asks for a hard margin. A two-class model has `margin_`, the
    distance from the boundary to the margin in the kernel's space, and `primal_objective_` and
    `dual_objective_`. For probabilities, wrap it in `CalibratedClassifierCV`.

    >>> model = SVC(kernel="linear", C=float("inf")).fit([[0], [4], [9]], ["a", "b", "b"])
    >>> model.support_.tolist(), round(model.margin_, 6), model.predict([[2.5]]).tolist()
    ([0, 1], 2.0, ['b'])
    """

    _method = "svm"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "C": [POSITIVE_OR_INF],
        "kernel": [
            StrOptions({"linear", "poly", "rbf", "sigmoid", "laplacian", "precomputed"}),
            callable,
        ],
        "degree": [WHOLE],
        "gamma": [StrOptions({"scale", "auto"}), NOT_NEGATIVE],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "shrinking": ["boolean"],
        "tol": [POSITIVE],
        "cache_size": [POSITIVE],
        "class_weight": CLASS_WEIGHT,
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: ClassWeight = None,
        verbose: int = 0,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: Table, y: Table, sample_weight: ArrayLike | None = None) -> Self:
        """Set `support_`, `support_vectors_`, `n_support_`, `dual_coef_` and `intercept_`."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        # What `predict` needs is recorded, so that `set_params` cannot change a fitted model.
        self._kernel = clone(self.kernel) if isinstance(self.kernel, Kernel) else self.kernel
        self._kernel_params: dict[str, Any] = {}
        points = self._points(X, reset=True)
        if isinstance(self.kernel, str) and isinstance(points, Rows):
            for name in PARAMETERS[self.kernel]:
                self._kernel_params[name] = (
                    self._gamma_for(points) if name == "gamma" else getattr(self, name)
                )
        n = count_points(points)
        self.classes_, labels, weights = read_classes(y, sample_weight, n, self)
        self.class_weight_ = class_factors(self.class_weight, self.classes_, labels, None)
        costs = row_costs(self.C, weights * self.class_weight_[labels])
        self._voters = weighted_classes(labels, (costs > 0).astype(float))
        with progress_bar(self.verbose, "SVC") as progress:
            fit = fit_machines(
                self._terms(),
                points,
                labels,
                costs,
                tol=self.tol,
                max_iter=None if self.max_iter == -1 else self.max_iter,
                cache_size=self.cache_size,
                shrinking=self.shrinking,
                n_threads=self._n_threads(),
                progress=progress,
            )
        self.support_ = fit.support
        self.n_support_ = np.bincount(labels[fit.support], minlength=len(self.classes_)).astype(
            np.int32
        )
        self.shape_fit_ = points.shape if isinstance(points, Rows) else (n,)
        self.support_vectors_ = self._support_vectors(X, points)
        self._store(fit)
        if (fit.endings == CAPPED).any():
            warn_unconverged(
                f"Solver terminated early (max_iter={int(fit.n_iter.max())})",
                "Raise max_iter, lower C",
            )
        elif (fit.endings == IMPRECISE).any():
            warn_unconverged(
                "Rounding in the kernel's values exceeds tol, so the solution is not verified",
                "Raise tol, lower C",
            )
        return self

    def _gamma_for(self, rows: Rows) -> float:
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        variance = _variance(rows) if self.gamma == "scale" else 1
        return 1 / (rows.shape[1] * variance) if variance else 1.0

    def _calls_python(self) -> bool:
        return not isinstance(self._kernel, str | Kernel | type)

    def _terms(self) -> Terms:
        return terms_of(
            "precomputed" if self._calls_python() else self._kernel, self._kernel_params
        )

    def _points(self, X: Table, *, reset: bool) -> Points:
        """Checked rows or strings; under a Python function, its table against our points."""
        if not self._calls_python():
            return (
                as_strings(X, "X") if takes_strings(self._terms()) else self._read(X, reset=reset)
            )
        n = X.shape[0] if hasattr(X, "shape") else len(X)
        if not reset and not len(self.support_):
            return Rows(np.empty((n, 0)), (n, 0))
        table = self._kernel(X, X if reset else self.support_vectors_)
        table = table.toarray() if hasattr(table, "toarray") else table
        rows = as_rows(table, "kernel(X, Y)", self._n_threads())
        if rows.shape != (wanted := (n, n if reset else len(self.support_))):
            raise ValueError(
                f"The kernel function returned the shape {rows.shape}; it must return the Gram "
                f"matrix of its two arguments, here {wanted}"
            )
        return rows

    def _support_vectors(self, X: Table, points: Points) -> Any:
        if self._calls_python():
            return _safe_indexing(X.tocsr() if hasattr(X, "tocsr") else X, self.support_)
        if not isinstance(points, Rows):
            return np.array(points, object)[self.support_]
        return np.empty((0, 0)) if self._kernel == "precomputed" else points.matrix()[self.support_]

    def _store(self, fit: Machines) -> None:
        sign = self._sign()
        self.dual_coef_: Any = sign * fit.coefficients
        if issparse(self.support_vectors_) and not self._calls_python():
            self.dual_coef_ = csr_array(self.dual_coef_)
        self.intercept_ = sign * fit.intercepts
        self._origin, self._intercepts = fit.origin, fit.intercepts
        if fit.origin is not None:
            self.intercept_ -= (self.coef_ * fit.origin).sum(axis=1)
        self.n_iter_ = fit.n_iter.astype(np.int64)
        self.fit_status_ = int(fit.endings.any())
        if len(self._voters) == 2:
            squared_norm = float(fit.squared_norms[0])
            self.margin_ = squared_norm**-0.5 if squared_norm > 0 else np.inf
            self.primal_objective_, self.dual_objective_ = float(fit.primal[0]), float(fit.dual[0])

    def _sign(self) -> int:
        """Of two classes, scikit-learn's decision is for the second; a pair's is for the first."""
        return -1 if len(self.classes_) == 2 else 1

    def _model(self) -> Model:
        check_is_fitted(self)
        starts = np.concatenate([[0], np.cumsum(self.n_support_[self._voters], dtype=np.int64)])
        dual_coef = self.dual_coef_.toarray() if issparse(self.dual_coef_) else self.dual_coef_
        return Model(
            self._terms(),
            self.support_vectors_,
            starts,
            self._sign() * dual_coef,
            self._intercepts,
            self._origin,
            self._voters,
        )

    def _queries(self, X: Table) -> Points:
        points = self._points(X, reset=False)
        if isinstance(points, Rows) and self._kernel == "precomputed":
            table = points.take(slice(None))[:, self.support_]  # type: ignore[arg-type]
            return Rows(table, table.shape)
        return points

    @property
    def coef_(self) -> Any:
        """Each pair's weights, under the linear kernel; sparse after a fit to sparse rows."""
        if not hasattr(self, "dual_coef_") or not is_linear(self._terms()):
            raise AttributeError("coef_ is only available when using a linear kernel, after fit")
        model = self._model()
        weights: Any = self._sign() * (
            model.sparse_weights() if model.is_sparse else model.weights()
        )
        # It is derived, so a change to it would be lost in silence.
        (weights.data if model.is_sparse else weights).setflags(write=False)
        return weights

    def decision_function(self, X: Table) -> Doubles:
        """Two classes: positive for the second. More: each pair's decision under "ovo"; under
        "ovr", each class's votes plus under a third of a vote for its confidence."""
        model, queries = self._model(), self._queries(X)
        if len(self.classes_) == 2:
            return -model.decisions(queries, self._n_threads())[:, 0]
        if self.decision_function_shape == "ovo":
            return model.decisions(queries, self._n_threads())
        votes, confidences = model.votes(queries, self._n_threads())
        scores = np.full((len(votes), len(self.classes_)), -1.0)
        scores[:, self._voters] = votes + confidences / (3 * (abs(confidences) + 1))
        return scores

    def predict(self, X: Table) -> NDArray[Any]:
        """The class with the most votes. Ties: the first, or with `break_ties` the surest."""
        model = self._model()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        if self.break_ties and len(self.classes_) > 2:
            return self.classes_[self.decision_function(X).argmax(axis=1)]
        votes, _ = model.votes(self._queries(X), self._n_threads())
        return self.classes_[self._voters[votes.argmax(axis=1)]]

    def to_c(self, name: str = "predict") -> str:
        """C99 source of `int name(const double *x, double *decisions)`, which needs no library.

        It returns a position in `classes_`, with ties to the first. Unless `decisions` is null, it
        receives the values of `decision_function` in the "ovo" shape.
        """
        source = c_source(self._model(), name, self._sign())
        self._warn_of_ties("The C function")
        return source

    def to_libsvm(self, path: str | os.PathLike[str]) -> None:
        """Write LIBSVM's model file. Classes that are not whole numbers go by their positions."""
        text = libsvm_text(self._model(), self.classes_, self.support_)
        self._warn_of_ties("LIBSVM")
        with replacing(Path(path)) as draft:
            draft.write_text(text, "ascii")

    def _warn_of_ties(self, reader: str) -> None:
        if self.break_ties and len(self.classes_) > 2:
            warnings.warn(
                f"{reader} has no break_ties, and gives tied votes to the first class; set "
                "break_ties=False to predict as it will",
                stacklevel=3,
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def _check_state(self, state: Shapes) -> None:
        require(not self._calls_python(), "the kernel is unknown")
        terms = self._terms()
        k = len(state.array("classes_", "any", "k"))
        voters = state.indices("_voters", "v", 0, k)
        require(
            len(voters) >= 2 and (np.diff(voters) > 0).all(), "_voters is not a list of classes"
        )
        n_vectors = len(state.array("support_", "integers", "s"))
        counts = state.indices("n_support_", "k", 0, n_vectors + 1)
        require(counts[voters].sum() == n_vectors, "n_support_ does not add up")
        state.lengths |= {"o": len(voters) - 1, "p": len(voters) * (len(voters) - 1) // 2}
        state.table("dual_coef_", "os")
        require(self.dual_coef_.dtype == np.float64, "dual_coef_ is not float64")
        state.array("_intercepts", "doubles", "p")
        if takes_strings(terms):
            state.array("support_vectors_", "any", "s")
            if n_vectors:
                as_strings(self.support_vectors_, "support_vectors_")
            return
        d = state.count("n_features_in_")
        if any(factor.kind == "precomputed" for factor in factors_of(terms)):
            state.indices("support_", "s", 0, d)
        else:
            state.table("support_vectors_", "sd")
        if state.has("_origin"):
            state.array("_origin", "doubles", "d")

    def _check_saved_features(self, state: Shapes) -> None:
        if state.has("n_features_in_"):  # Strings have no features.
            super()._check_saved_features(state)
