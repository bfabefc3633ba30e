"""What the metric learners share: a linear map, and its use."""

import warnings
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from coterie._base import (
    COUNT,
    N_JOBS,
    RANDOM_STATE,
    Estimator,
    Interval,
    Shapes,
    encode_one_output,
    require,
)
from coterie._common import Floats, Labels, LearnedMetric, Table
from coterie.core._data import Rows, check_range
from coterie.core._metric_learning import project


class MetricLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """The base of the metric learners. Distances after `transform` are the learned distances."""

    max_iter: int

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "max_iter": [COUNT],
        "tol": [Interval(Real, 0, None, closed="left")],
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
    }

    def transform(self, X: Table) -> Floats:
        """Return `X @ components_.T`, in the type of `X`."""
        return project(self._rows(X, reset=False), self.components_, self._n_threads())

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _rows(self, X: Table, *, reset: bool) -> Rows:
        rows = self._read(X, reset=reset, accept_sparse=False)
        check_range(rows.magnitude)
        return rows

    def _classes(self, y: Table, n_rows: int) -> Labels:
        classes, labels = encode_one_output(y, n_rows, self)
        if len(classes) < 2:
            raise ValueError("y has 1 class, so there is nothing to tell apart; give at least 2")
        if np.bincount(labels).max() < 2:
            raise ValueError(
                "Every row has a class of its own in y, so no two are known to be alike"
            )
        return labels

    def _publish(self, fit: LearnedMetric) -> None:
        self.components_, self.n_iter_, self.converged_ = fit
        if not fit.converged:
            warnings.warn(
                f"{type(self).__name__} did not converge in max_iter={self.max_iter} iterations; "
                "raise max_iter or tol, or scale the features",
                ConvergenceWarning,
                stacklevel=4,
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_state(self, state: Shapes) -> None:
        require(len(state.array("components_", "floats", "*d")), "there are no components")
