"""Kernel support vector classifiers."""

import os
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from coterie._base import (
    CLASS_WEIGHT,
    POSITIVE_OR_INF,
    RANDOM_STATE,
    ClassWeight,
    Shapes,
    StrOptions,
    atomic_fit,
    class_factors,
    read_classes,
    require,
    weighted_classes,
)
from coterie._common import (
    Doubles,
    Indices,
    KernelLike,
    Labels,
    Seed,
    Table,
    progress_bar,
)
from coterie.core._data import Rows, by_blocks
from coterie.core._kernels import Points, count_points
from coterie.core._svm import (
    fit_machines,
    row_costs,
)
from coterie.svm._export import c_source
from coterie.svm._machine import NU, KernelMachine, refuse_negative_weights
from coterie.svm._model import Model
from coterie.svm._platt import coupled_probabilities, fit_sigmoids, held_out_decisions


def _asks_for_probabilities(model: "PairwiseClassifier") -> bool:
    if model.probability == "deprecated" or not model.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


def _ranked_votes(votes: Doubles, confidences: Doubles) -> Doubles:
    return votes + confidences / (3 * (abs(confidences) + 1))


class PairwiseClassifier(ClassifierMixin, KernelMachine):
    """What `SVC` and `NuSVC` share."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KernelMachine._parameter_constraints,
        # "deprecated" is scikit-learn's default, and means False.
        "probability": ["boolean", StrOptions({"deprecated"})],
        "class_weight": CLASS_WEIGHT,
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": RANDOM_STATE,
    }
    probability: bool | str
    class_weight: ClassWeight
    decision_function_shape: str
    break_ties: bool
    random_state: Seed

    def _costs_and_nu(self, weights: Doubles, labels: Labels) -> tuple[Doubles, float]:
        raise NotImplementedError

    @atomic_fit
    def fit(self, X: Table, y: Table, sample_weight: ArrayLike | None = None) -> Self:
        """Set `support_`, `support_vectors_`, `n_support_`, `dual_coef_` and `intercept_`."""
        points, terms = self._training_points(X), self._terms()
        refuse_negative_weights(sample_weight, y)
        self.classes_, labels, weights = read_classes(y, sample_weight, count_points(points), self)
        self.class_weight_ = class_factors(self.class_weight, self.classes_, labels, None)
        costs, nu = self._costs_and_nu(weights, labels)
        self._voters = weighted_classes(labels, (costs > 0).astype(float))
        with progress_bar(self.verbose, type(self).__name__) as progress:
            fit = fit_machines(terms, points, labels, costs, self._solver(progress), nu)
        if hasattr(self, "predict_proba"):
            with progress_bar(self.verbose, "Platt's folds") as progress:
                problem = terms, points, np.searchsorted(self._voters, labels), costs
                held_out = held_out_decisions(
                    *problem, self._solver(progress), nu, self.random_state
                )
            self.probA_, self.probB_ = fit_sigmoids(*held_out)
        self._store(X, points, fit, np.bincount(labels[fit.support], minlength=len(self.classes_)))
        self.n_iter_ = fit.n_iter.astype(np.int64)
        if len(self._voters) == 2:
            squared_norm = float(fit.squared_norms[0])
            self.margin_ = squared_norm**-0.5 if squared_norm > 0 else np.inf
        if len(self._voters) == 2 and not nu:
            self.primal_objective_, self.dual_objective_ = float(fit.primal[0]), float(fit.dual[0])
        return self

    def _sign(self) -> int:
        """Return -1 for two classes, and otherwise 1.

        A pair's decision is positive for its first class, but scikit-learn's binary decision is
        positive for the second.
        """
        return -1 if len(self.classes_) == 2 else 1

    def _sides(self) -> tuple[Indices, Indices]:
        return self._voters, self.n_support_[self._voters].astype(np.int64)

    def decision_function(self, X: Table) -> Doubles:
        """Return the decision values. For two classes, they are positive for the second.

        For more classes, "ovo" gives each pair's decision, and "ovr" gives each class's votes plus
        less than a third of a vote for its confidence.
        """
        model, queries = self._model(), self._queries(X)
        if len(self.classes_) == 2:
            return -model.decisions(queries, self._n_threads())[:, 0]
        if self.decision_function_shape == "ovo":
            return model.decisions(queries, self._n_threads())
        scores = np.full((count_points(queries), len(self.classes_)), -1.0)
        scores[:, self._voters] = _ranked_votes(*model.votes(queries, self._n_threads()))
        return scores

    def predict(self, X: Table) -> NDArray[Any]:
        """Return the class with the most votes.

        Ties go to the first class, or with `break_ties` to the most confident.
        """
        model = self._model()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        queries, k = self._queries(X), len(self._voters)

        def winners(block: Points) -> Indices:
            votes, confidences = model.votes(block, self._n_threads())
            return (_ranked_votes(votes, confidences) if self.break_ties else votes).argmax(axis=1)

        found = (
            by_blocks(winners, queries, 2 * k) if isinstance(queries, Rows) else winners(queries)
        )
        return self.classes_[self._voters[found]]

    @available_if(_asks_for_probabilities)
    def predict_proba(self, X: Table) -> Doubles:
        """Return Platt's probabilities. The likeliest class need not be that of `predict`."""
        decisions = self._decisions(X)
        if not hasattr(self, "probA_"):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False; fit again"
            )
        chances = np.zeros((len(decisions), len(self.classes_)))
        log_odds = -(decisions * self.probA_ + self.probB_)
        chances[:, self._voters] = coupled_probabilities(log_odds, len(self._voters))
        return chances

    @available_if(_asks_for_probabilities)
    def predict_log_proba(self, X: Table) -> Doubles:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def to_c(self, name: str = "predict") -> str:
        """Return standalone C99 source of `int name(const double *x, double *decisions)`.

        It returns an index into `classes_`, with ties to the first. Unless `decisions` is null, it
        receives the values of `decision_function` in the "ovo" shape.
        """
        source = c_source(self._model(), name, self._sign())
        self._warn_of_ties("The C function")
        return source

    def to_libsvm(self, path: str | os.PathLike[str]) -> None:
        """Write LIBSVM's model file. Classes that are not integers are written as their indices."""
        super().to_libsvm(path)
        self._warn_of_ties("LIBSVM")

    def _model(self) -> Model:
        model = super()._model()
        return (
            model._replace(sigmoids=(self.probA_, self.probB_))
            if hasattr(self, "probA_")
            else model
        )

    def _warn_of_ties(self, reader: str) -> None:
        if self.break_ties and len(self.classes_) > 2:
            warnings.warn(
                f"{reader} has no break_ties, and gives tied votes to the first class; set "
                "break_ties=False to predict as it will",
                stacklevel=3,
            )

    def _check_state(self, state: Shapes) -> None:
        k = len(state.array("classes_", "any", "k"))
        voters = state.indices("_voters", "v", 0, k)
        require(
            len(voters) >= 2 and (np.diff(voters) > 0).all(), "_voters is not a list of classes"
        )
        state.indices("n_support_", "k", 0, len(self.support_) + 1)
        super()._check_state(state)
        if hasattr(self, "probA_"):
            state.array("probA_", "doubles", "p")
            state.array("probB_", "doubles", "p")


class SVC(PairwiseClassifier):
    """A kernel SVM for each pair of classes, with scikit-learn's parameters and attributes.

    A two-class model also has `margin_`, the distance from the boundary to the margin in the
    kernel's space, and `primal_objective_` and `dual_objective_`.

    Parameters
    ----------
    C : float, default=1.0
        The cost of each unit by which a row violates the margin. `inf` asks for a hard margin.
    kernel : str, callable or an object from `coterie.kernels`, default="rbf"
        "linear", "poly", "rbf", "sigmoid", "laplacian" or "precomputed". A callable returns the
        Gram matrix of its two arguments. With a string kernel, `X` is a list of strings.
    degree : int, default=3
        The degree of "poly".
    gamma : "scale", "auto" or float, default="scale"
        The coefficient of "poly", "rbf", "sigmoid" and "laplacian". "scale" is 1 / (n_features *
        X.var()), and "auto" is 1 / n_features.
    coef0 : float, default=0.0
        The constant term of "poly" and "sigmoid".
    shrinking : bool, default=True
        Let the solver set aside rows that seem settled. All rows are checked before it stops.
    probability : bool, default=False
        Provide `predict_proba` by Platt's method, which takes five more fits.
    tol : float, default=1e-3
        Stop when the KKT conditions hold within this tolerance on all rows.
    cache_size : float, default=200
        The memory limit for cached kernel values, in MiB.
    class_weight : dict or "balanced", optional
        A factor on `C` for each class. "balanced" is inversely proportional to its number of rows.
    max_iter : int, default=-1
        The maximum number of steps for each pair of classes. -1 allows 30 million, or 1,000 per row
        if that is more.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        With over two classes, whether `decision_function` has a column per class or per pair.
    break_ties : bool, default=False
        Give tied votes to the most confident class, not the first. It needs "ovr".
    random_state : int, RandomState, Generator or None
        Draws the folds for `probability`.
    n_jobs : int or None
        Threads; None and -1 mean all usable cores.
    verbose : int, default=0
        Show a progress bar.

    Examples
    --------
    >>> model = SVC(kernel="linear", C=float("inf")).fit([[0], [4], [9]], ["a", "b", "b"])
    >>> model.support_.tolist(), round(model.margin_, 6), model.predict([[2.5]]).tolist()
    ([0, 1], 2.0, ['b'])
    """

    _method = "svm"
    _comparison = (6, lambda n, d, dense: n <= 50_000)
    _libsvm_type = "c_svc"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **PairwiseClassifier._parameter_constraints,
        "C": [POSITIVE_OR_INF],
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
        probability: bool | str = False,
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
        self._keep(
            kernel, degree, gamma, coef0, shrinking, tol, cache_size, verbose, max_iter, n_jobs
        )
        self.C = C
        self.probability = probability
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

    def _costs_and_nu(self, weights: Doubles, labels: Labels) -> tuple[Doubles, float]:
        return row_costs(self.C, weights * self.class_weight_[labels]), 0


class NuSVC(PairwiseClassifier):
    """`SVC` with `nu` in place of `C`.

    Parameters
    ----------
    nu : float, default=0.5
        At least this fraction of a pair's rows are support vectors, and at most this fraction lie
        inside the margin. These are fractions of the weight, in which `class_weight` multiplies
        `sample_weight`.
    kernel, degree, gamma, coef0, shrinking, tol, cache_size, max_iter, n_jobs, verbose
        As in `SVC`.
    probability, class_weight, decision_function_shape, break_ties, random_state
        As in `SVC`.

    Examples
    --------
    >>> NuSVC(nu=0.5).fit([[0], [1], [8], [9]], [*"aabb"]).predict([[2], [7]]).tolist()
    ['a', 'b']
    """

    _libsvm_type = "nu_svc"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **PairwiseClassifier._parameter_constraints,
        "nu": NU,
    }

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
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
        self._keep(
            kernel, degree, gamma, coef0, shrinking, tol, cache_size, verbose, max_iter, n_jobs
        )
        self.nu = nu
        self.probability = probability
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

    def _costs_and_nu(self, weights: Doubles, labels: Labels) -> tuple[Doubles, float]:
        return weights * self.class_weight_[labels], self.nu
