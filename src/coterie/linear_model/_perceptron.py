"""The perceptron, one for each class against the rest."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from coterie._base import (
    CLASS_WEIGHT,
    COUNT,
    N_JOBS,
    NOT_NEGATIVE,
    POSITIVE,
    RANDOM_STATE,
    ClassWeight,
    Interval,
    LinearClassifier,
    StrOptions,
    atomic_fit,
    class_factors,
    encode_one_output,
    read_classes,
    warn_unconverged,
    weighted_classes,
)
from coterie._common import (
    Doubles,
    Flags,
    Labels,
    Progress,
    Seed,
    Table,
    native_seed,
    part_of,
    progress_bar,
)
from coterie.core._data import Rows, as_weights
from coterie.core._linear import Design, epochs


class Perceptron(LinearClassifier):
    """Rosenblatt's perceptron, with scikit-learn's parameters.

    Training ends after an epoch without a mistake (if there is no penalty), or once the loss has
    not improved by `tol` for `n_iter_no_change` epochs. With `tol=None` and a large enough
    `max_iter` it therefore separates whatever can be separated.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet"}, optional
    alpha : float, default=1e-4
        The strength of the penalty, if there is one.
    l1_ratio : float, default=0.15
        The fraction of "elasticnet" that is L1.
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The maximum number of epochs.
    tol, n_iter_no_change : float or None, and int; default 1e-3 and 5
        The rule for stopping, as described above.
    shuffle : bool, default=True
        Whether to shuffle the rows for each epoch.
    eta0 : float, default=1.0
        The step size.
    early_stopping : bool, default=False
        Stop by the error rate on held-out rows, in place of the training loss.
    validation_fraction : float, default=0.1
        The fraction of each class that `early_stopping` holds out.
    class_weight : dict or "balanced", optional
        Factors on the rows' weights. "balanced" is inversely proportional to a class's number of
        rows.
    warm_start : bool, default=False
        Start from the coefficients of the last fit.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the shuffling, and the choice of held-out rows.
    n_jobs : int or None
        Threads for checking and scoring rows. The epochs run on one thread.
    verbose : int, default=0
        Show a progress bar.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]
    >>> Perceptron(tol=None).fit(X, y).predict(X)
    array([0, 0, 0, 1])
    """

    _method = "perceptron"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "penalty": [StrOptions({"l1", "l2", "elasticnet"}), None],
        "alpha": [NOT_NEGATIVE],
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
        "fit_intercept": ["boolean"],
        "max_iter": [COUNT],
        "tol": [NOT_NEGATIVE, None],
        "shuffle": ["boolean"],
        "verbose": ["verbose"],
        "eta0": [POSITIVE],
        "n_jobs": N_JOBS,
        "random_state": RANDOM_STATE,
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "n_iter_no_change": [COUNT],
        "class_weight": CLASS_WEIGHT,
        "warm_start": ["boolean"],
    }

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 1e-4,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: ClassWeight = None,
        warm_start: bool = False,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.eta0 = eta0
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start

    @atomic_fit
    def fit(
        self,
        X: Table,
        y: Table,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit the model, and set `coef_`, `intercept_`, `classes_`, `n_iter_` and `t_`."""
        rows = self._read(X, reset=True)
        self.classes_, labels, weights = read_classes(y, sample_weight, rows.shape[0], self)
        weighted_classes(labels, weights)
        model = self._start(rows, resume=self.warm_start and hasattr(self, "coef_"))
        for name, given, part in (
            ("coef", coef_init, model[:, :-1]),
            ("intercept", intercept_init, model[:, -1]),
        ):
            if given is not None:
                if np.size(given) != part.size:
                    raise ValueError(
                        f"Provided {name}_init does not match dataset; give it the shape "
                        f"{part.shape}"
                    )
                part[...] = np.reshape(given, part.shape)
        self.t_ = 1.0
        if not self._train(rows, labels, weights, model, self.max_iter) and self.tol is not None:
            warn_unconverged("Maximum number of iteration reached before convergence")
        return self

    @atomic_fit
    def partial_fit(
        self,
        X: Table,
        y: Table,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Run one more epoch, on these rows. The first call needs all the `classes`."""
        if self.early_stopping or self.class_weight == "balanced":
            raise ValueError(
                "early_stopping and class_weight 'balanced' are not supported for partial_fit, "
                "which sees a part of the data; pass sample_weight instead"
            )
        first = not hasattr(self, "classes_")
        if first:
            if classes is None or len(np.unique(classes)) < 2:
                raise ValueError(
                    "classes must be passed on the first call to partial_fit. List at least two"
                )
            self.classes_, self.t_ = np.unique(classes), 1.0
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(
                f"`classes={classes}` is not the same as on last call to partial_fit, was: "
                f"{self.classes_}"
            )
        rows = self._read(X, reset=first)
        seen, labels = encode_one_output(y, rows.shape[0], self)
        if len(unknown := seen[~np.isin(seen, self.classes_)]):
            raise ValueError(
                f"y has the labels {unknown}, which are not in classes; list them all in the "
                "first call"
            )
        labels = np.searchsorted(self.classes_, seen).astype(np.int32)[labels]
        weights = as_weights(sample_weight, len(labels))
        self._train(
            rows,
            labels,
            np.ones(len(labels)) if weights is None else weights,
            self._start(rows, resume=not first),
            1,
        )
        return self

    def _start(self, rows: Rows, *, resume: bool) -> Doubles:
        shape = 1 if len(self.classes_) == 2 else len(self.classes_), rows.shape[1] + 1
        model = np.ascontiguousarray(self._model()) if resume else np.zeros(shape)
        if model.shape != shape:
            raise ValueError(
                "warm_start needs the features and classes of the earlier fit; turn it off"
            )
        return model

    def _held_out(self, labels: Labels, seed: int) -> Flags:
        """Choose validation rows: the same fraction of each class, but never all of a class."""
        held = np.zeros(len(labels), bool)
        if self.early_stopping:
            rng = np.random.default_rng(seed)
            for c in range(len(self.classes_)):
                members = rng.permutation(np.flatnonzero(labels == c))
                held[members[1:][: int(np.ceil(self.validation_fraction * len(members)))]] = True
        return held

    def _train(
        self, rows: Rows, labels: Labels, weights: Doubles, model: Doubles, max_iter: int
    ) -> bool:
        factors = class_factors(self.class_weight, self.classes_, labels, None)[labels]
        seed = native_seed(self.random_state)
        held = self._held_out(labels, seed) & (weights > 0)
        if self.early_stopping and not (held.any() and weights[~held].any()):
            raise ValueError(
                "early_stopping is left with no weighted row to validate or to train on; turn it "
                "off"
            )
        outcomes = []
        with progress_bar(self.verbose, "Perceptron") as progress:
            for m, machine in enumerate(model):
                members = labels == (1 if len(model) == 1 else m)
                costs = weights * np.where(members | (len(model) == 1), factors, 1)
                part = part_of(progress, m / len(model), (m + 1) / len(model))
                outcomes.append(
                    self._train_one(rows, members, costs, held, machine, seed, max_iter, part)
                )
        self.coef_, self.intercept_ = model[:, :-1].copy(), model[:, -1].copy()
        self.n_iter_ = max(n_iter for n_iter, _ in outcomes)
        self.t_ += self.n_iter_ * len(labels)
        return all(settled for _, settled in outcomes)

    def _train_one(
        self,
        rows: Rows,
        members: Flags,
        costs: Doubles,
        held: Flags,
        model: Doubles,
        seed: int,
        max_iter: int,
        progress: Progress,
    ) -> tuple[int, bool]:
        order = np.flatnonzero(~held & (costs > 0)).astype(np.int32)
        if not len(order):
            return 0, True
        l1_share = {"l1": 1.0, "elasticnet": self.l1_ratio}.get(self.penalty or "", 0.0)
        strength = self.eta0 * self.alpha if self.penalty else 0.0
        training = epochs(
            rows,
            2 * members.astype(np.int32) - 1,
            self.eta0 * costs,
            order,
            model,
            seed=seed if self.shuffle else None,
            fit_intercept=self.fit_intercept,
            l2_step=strength * (1 - l1_share),
            l1_step=strength * l1_share,
        )
        validation = (
            Design(rows.subset(np.flatnonzero(held)), self._n_threads()) if held.any() else None
        )
        best, n_stale = np.inf, 0
        for n_iter, (loss, n_mistakes) in zip(range(1, max_iter + 1), training, strict=False):
            if validation is not None:
                wrong = (validation.scores(model[None])[:, 0] > 0) != members[held]
                loss = (wrong * costs[held]).sum() / (costs[held].sum() or 1)
            n_stale = n_stale + 1 if self.tol is not None and loss > best - self.tol else 0
            best = min(best, loss)
            if n_stale >= self.n_iter_no_change or not (n_mistakes or strength):
                return n_iter, True
            if progress is not None:
                progress(n_iter / max_iter)
        return max_iter, False
