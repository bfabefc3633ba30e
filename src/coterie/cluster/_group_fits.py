"""What `fit_groups` returns."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from coterie import _common
from coterie._base import Estimator, Shapes, is_fitted, require
from coterie._common import Labels, Table
from coterie.cluster._group_keys import comparable, indexable, partition, take_rows
from coterie.cluster._native_groups import native_labeler
from coterie.core._batch import N_SOLVED, stacked_batch
from coterie.core._data import as_dense, check_shape, starts_of


class LazyModels(Mapping[Any, Any]):
    """A mapping that builds each estimator on first use, as that takes longer than its fit did."""

    def __init__(self, numbers: dict[Any, int], build: Callable[[int], Any]) -> None:
        self._numbers, self._build, self._built = numbers, build, dict[Any, Any]()

    def __getitem__(self, key: Any) -> Any:
        if key not in self._built:
            self._built[key] = self._build(self._numbers[key])
        return self._built[key]

    def __contains__(self, key: object) -> bool:
        return key in self._numbers

    def __iter__(self) -> Iterator[Any]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    def __repr__(self) -> str:
        return f"<{len(self):,} fitted models by group key>"

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class GroupFits(_common.GroupFits):
    """Labels in the order of the rows, and models and statuses by group key."""

    __slots__ = ()

    def predict(self, X: Table, groups: ArrayLike) -> Labels:
        """Return each row's cluster by the model of its group, or -1 if that group has none."""
        first = next(iter(self.models.values()), None)
        X = indexable(X, first)
        n, _ = check_shape(X.shape, "X")
        keys, order, starts = partition(groups, n)
        labels, known = np.full(n, -1, np.int32), {comparable(key): key for key in self.models}
        present = np.flatnonzero([comparable(key) in known for key in keys])
        if first is not None and (
            not hasattr(first, "predict") or get_tags(first).input_tags.pairwise
        ):
            raise TypeError(
                f"This {type(first).__name__} cannot label new rows by group; fit a method that "
                "has predict, on features"
            )
        if not len(present):
            return labels
        validate_data(first, X, reset=False, skip_check_array=True)
        models = [self.models[known[comparable(keys[group])]] for group in present.tolist()]
        left = list(range(len(models)))
        if not hasattr(X, "tocsr") and (label := native_labeler(models)):
            lengths = np.diff(starts)
            rows = order[np.isin(np.arange(len(keys)), present).repeat(lengths)]
            stack = as_dense(X, "X").values.take(rows, axis=0)
            label(batch := stacked_batch(stack, starts_of(lengths[present])))
            labels[rows] = batch.labels
            left = np.flatnonzero(batch.outcomes >= N_SOLVED).tolist()
        for at in left:
            rows = order[starts[present[at]] : starts[present[at] + 1]]
            labels[rows] = models[at].predict(take_rows(X, rows, False))
        return labels

    def _check_saved(self) -> None:
        Shapes(self, {}).array("labels", "integers", "n")
        require(
            isinstance(self.status, dict) and isinstance(self.models, dict),
            "status or models is not a dict",
        )
        for model in self.models.values():
            require(
                isinstance(model, Estimator) and is_fitted(model), "a group's model is not fitted"
            )
        widths = {model.n_features_in_ for model in self.models.values()}
        require(len(widths) <= 1, "the groups' models differ in their features")
