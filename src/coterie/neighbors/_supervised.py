"""Stored rows with their classes or targets."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags

from coterie._base import (
    Shapes,
    StrOptions,
    atomic_fit,
    class_counts,
    encode_classes,
    real_targets,
    require,
)
from coterie._common import Labels, Table
from coterie.neighbors._search import NeighborsEstimator

WEIGHTS = [StrOptions({"uniform", "distance"}), callable, None]


class StoredClasses(ClassifierMixin, MultiOutputMixin, NeighborsEstimator):
    @atomic_fit
    def fit(self, X: Table, y: Table) -> Self:
        """Store the rows and their classes, of shape (n,) or (n, n_outputs)."""
        self._fit_index(X)
        classes, self._codes = encode_classes(y, self.n_samples_fit_, self)
        self.outputs_2d_ = len(classes) > 1
        self.classes_: Any = classes if self.outputs_2d_ else classes[0]
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _outputs(self) -> list[tuple[NDArray[Any], Labels]]:
        return list(
            zip(self.classes_ if self.outputs_2d_ else [self.classes_], self._codes.T, strict=True)
        )

    def _check_state(self, state: Shapes) -> None:
        super()._check_state(state)
        counts, codes = (
            class_counts(state, self.outputs_2d_),
            state.array("_codes", "integers", "n*"),
        )
        require(
            codes.shape[1] == len(counts) and ((codes >= 0) & (codes < counts)).all(),
            "_codes points outside classes_",
        )


class StoredTargets(RegressorMixin, MultiOutputMixin, NeighborsEstimator):
    @atomic_fit
    def fit(self, X: Table, y: Table) -> Self:
        """Store the rows and their targets, of shape (n,) or (n, n_outputs)."""
        self._fit_index(X)
        self._targets = real_targets(y, self.n_samples_fit_, self)
        return self

    def _check_state(self, state: Shapes) -> None:
        super()._check_state(state)
        state.array("_targets", "floats", "n" if np.ndim(self._targets) == 1 else "n*")
