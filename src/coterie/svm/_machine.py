"""What the kernel machines share: the kernel, support vectors, export and saved state."""

import os
import warnings
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from coterie._base import (
    N_JOBS,
    NOT_NEGATIVE,
    POSITIVE,
    WHOLE,
    Estimator,
    Interval,
    Shapes,
    StrOptions,
    require,
    take_rows,
    warn_unconverged,
)
from coterie._common import Doubles, Indices, KernelLike, Progress, Table, replacing
from coterie.core._data import Rows, as_rows, check_range
from coterie.core._kernels import (
    PARAMETERS,
    Points,
    Terms,
    as_strings,
    factors_of,
    takes_strings,
    terms_of,
)
from coterie.core._svm import (
    CAPPED,
    IMPRECISE,
    Machines,
    Solver,
    is_linear,
)
from coterie.kernels._algebra import Kernel
from coterie.svm._export import c_source, libsvm_text
from coterie.svm._model import Model

_VARIANCE_BLOCK = 1 << 16


def _variance(rows: Rows) -> float:
    """Return the variance of all cells, in two passes and without a copy."""
    check_range(rows.magnitude)
    values, size = rows.values.ravel(), rows.shape[0] * rows.shape[1]
    mean = values.sum(dtype=np.float64) / size
    blocks = (values[at : at + _VARIANCE_BLOCK] for at in range(0, len(values), _VARIANCE_BLOCK))
    squares = sum(np.square(block - mean, dtype=np.float64).sum() for block in blocks)
    return float((squares + (size - len(values)) * mean**2) / size)


NU = [Interval(Real, 0, 1, closed="right")]


def refuse_negative_weights(sample_weight: ArrayLike | None, y: Table | None = None) -> None:
    """Raise scikit-learn's error if too little is left without the rows of weight 0 or less."""
    weights = np.asarray(1 if sample_weight is None else sample_weight)
    if weights.dtype.kind not in "if" or (weights > 0).all():
        return
    if not (weights > 0).any():
        fault = "all samples have zero or negative weights. Give at least one non-zero number."
    elif (
        weights.min() < 0
        and np.asarray(y).shape == weights.shape
        and len(np.unique(np.asarray(y)[weights > 0])) == 1
    ):
        fault = "all samples with positive weights belong to the same class."
    else:
        return
    raise ValueError(f"Invalid input - {fault} Negative values in data are refused as weights")


class KernelMachine(Estimator):
    """A machine with one decision per row. The classifiers have one per pair of classes."""

    _libsvm_type: ClassVar[str]
    _parameter_constraints: ClassVar[dict[str, Any]] = {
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
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "n_jobs": N_JOBS,
    }

    def _keep(
        self,
        kernel: KernelLike,
        degree: int,
        gamma: float | str,
        coef0: float,
        shrinking: bool,
        tol: float,
        cache_size: float,
        verbose: int,
        max_iter: int,
        n_jobs: int | None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _training_points(self, X: Table) -> Points:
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
        self.shape_fit_ = points.shape if isinstance(points, Rows) else (len(points),)
        return points

    def _solver(self, progress: Progress) -> Solver:
        max_iter = None if self.max_iter == -1 else self.max_iter
        return Solver(
            self.tol, max_iter, self.cache_size, self.shrinking, self._n_threads(), progress
        )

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
        """Return checked rows or strings, or the kernel matrix for a Python kernel function."""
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
            return take_rows(X.tocsr() if hasattr(X, "tocsr") else X, self.support_)
        if not isinstance(points, Rows):
            return np.array(points, object)[self.support_]
        return np.empty((0, 0)) if self._kernel == "precomputed" else points.matrix()[self.support_]

    def _store(self, X: Table, points: Points, fit: Machines, n_support: ArrayLike) -> None:
        self.support_, self.n_support_ = fit.support, np.asarray(n_support, np.int32)
        self.support_vectors_ = self._support_vectors(X, points)
        sign = self._sign()
        self.dual_coef_: Any = sign * fit.coefficients
        if issparse(self.support_vectors_) and not self._calls_python():
            self.dual_coef_ = csr_array(self.dual_coef_)
        self.intercept_ = sign * fit.intercepts
        self._origin, self._intercepts = fit.origin, fit.intercepts
        if fit.origin is not None:
            self.intercept_ -= (self.coef_ * fit.origin).sum(axis=1)
        self.n_iter_: Any = int(fit.n_iter[0])
        self.fit_status_ = int(fit.endings.any())
        if (fit.endings == CAPPED).any():
            warnings.warn(
                f"Solver terminated early (max_iter={int(fit.n_iter.max())}).  Consider "
                "pre-processing your data with StandardScaler or MinMaxScaler. Or raise max_iter, "
                "or lower C",
                ConvergenceWarning,
                stacklevel=4,
            )
        elif (fit.endings == IMPRECISE).any():
            warn_unconverged(
                "Rounding in the kernel's values exceeds tol, so the solution is not verified",
                "Raise tol, lower C",
            )

    def _sign(self) -> int:
        return 1

    def _sides(self) -> tuple[Indices, Indices]:
        """Return the classes that vote, and their vector counts. A single machine has one side."""
        return np.arange(2), np.array([len(self.support_), 0])

    def _model(self) -> Model:
        check_is_fitted(self)
        voters, counts = self._sides()
        starts = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
        dual_coef = self.dual_coef_.toarray() if issparse(self.dual_coef_) else self.dual_coef_
        return Model(
            self._terms(),
            self.support_vectors_,
            starts,
            self._sign() * dual_coef,
            self._intercepts,
            self._origin,
            voters,
        )

    def _queries(self, X: Table) -> Points:
        points = self._points(X, reset=False)
        if isinstance(points, Rows) and self._kernel == "precomputed":
            table = points.take(slice(None))[:, self.support_]  # type: ignore[arg-type]
            return Rows(table, table.shape)
        return points

    @property
    def coef_(self) -> Any:
        """Each machine's weights, under the linear kernel; sparse after a fit to sparse rows."""
        if not hasattr(self, "dual_coef_") or not is_linear(self._terms()):
            raise AttributeError("coef_ is only available when using a linear kernel, after fit")
        model = self._model()
        weights: Any = self._sign() * (
            model.sparse_weights() if model.is_sparse else model.weights()
        )
        # `coef_` is computed on each access, so a change to it would be silently lost.
        (weights.data if model.is_sparse else weights).setflags(write=False)
        return weights

    def _decisions(self, X: Table) -> Doubles:
        return self._model().decisions(self._queries(X), self._n_threads())

    def to_c(self, name: str = "predict") -> str:
        """Return C99 source of `double name(const double *x)`, which needs no library.

        It returns a regressor's `predict`, or the `decision_function` of a one-class SVM.
        """
        return c_source(self._model(), name, None)

    def to_libsvm(self, path: str | os.PathLike[str]) -> None:
        """Write LIBSVM's model file. Classes that are not integers are written as their indices."""
        text = libsvm_text(
            self._model(), self._libsvm_type, getattr(self, "classes_", None), self.support_
        )
        with replacing(Path(path)) as draft:
            draft.write_text(text, "ascii")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def _check_state(self, state: Shapes) -> None:
        require(not self._calls_python(), "the kernel is unknown")
        terms = self._terms()
        n_vectors = len(state.array("support_", "integers", "s"))
        voters, counts = self._sides()
        require(counts.sum() == n_vectors, "n_support_ does not add up")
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
