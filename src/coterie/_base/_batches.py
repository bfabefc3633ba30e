"""How an estimator offers to fit, or to label, many groups of rows in one native call."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from coterie._base._fitted_metric import effective_metric
from coterie._common import Doubles, Floats, Mixture, Progress
from coterie.core._batch import DECLINED, N_SOLVED, Batch, LabeledPoints
from coterie.core._data import Rows
from coterie.core._metric import Metric, resolve_metric, traits_of

# This function gives an unfitted copy of an estimator the attributes of one group's fit.
Fill: TypeAlias = Callable[[Any, int], None]


class StackedGroups(NamedTuple):
    """A batch with a problem for each group, and the rows and weights that it views."""

    batch: Batch
    rows: Floats
    weights: Doubles | None

    def span(self, number: int) -> slice:
        """Return the range of one group's rows."""
        return slice(self.batch.starts[number], self.batch.starts[number + 1])

    def refitter(self) -> Fill:
        """Return a `Fill` that fits again, for a batch that computes nothing but the labels.

        The groups that the batch did not solve are left to `fit`, which says why.
        """
        self.batch.outcomes[self.batch.outcomes >= N_SOLVED] = DECLINED
        return lambda model, number: model.fit(self.rows[self.span(number)])


class BatchMixin:
    """The methods through which `fit_groups` asks an estimator how it runs in a batch."""

    def _fits_in_batch(self, n_features: int, is_weighted: bool) -> bool:
        """Return whether `_fit_batch` gives what `fit` would, under the present parameters."""
        raise NotImplementedError

    def _fit_batch(self, groups: StackedGroups, progress: Progress) -> Fill:
        """Write the batch's labels and outcomes, and leave this estimator unfitted."""
        raise NotImplementedError

    def _batch_model(self) -> LabeledPoints | Mixture | None:
        """Return the fitted model as arrays by which a batch can label rows as `predict` does."""
        return None

    def _has_plain_metric(self) -> bool:
        return self._metric_if_plain() is not None

    def _plain_metric(self) -> Metric:
        metric = self._metric_if_plain()
        assert metric is not None
        return metric

    def _metric_if_plain(self) -> Metric | None:
        """Return the metric, if it reads rows as they are and learns nothing from them."""
        if getattr(self, "metric_params", None):
            return None
        name, params = effective_metric(
            getattr(self, "metric", "euclidean"), getattr(self, "p", None), None
        )
        return _plain_metric_named(name) if isinstance(name, str) and not params else None


def runs_in_batches(model: object) -> bool:
    """Return whether the model's own class has a batch. A subclass may fit in another way."""
    return "_fit_batch" in vars(type(model))


@functools.lru_cache
def _plain_metric_named(name: str) -> Metric | None:
    traits = traits_of(name)
    if not traits.needs_scaling or traits.takes_holes:
        return None
    metric = resolve_metric(name, {}, Rows(np.zeros((1, 1)), (1, 1)), 1)
    return metric if metric.is_norm else None
