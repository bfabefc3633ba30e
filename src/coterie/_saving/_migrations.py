"""Files of format 1, as today's objects. No other module knows what an older file holds.

Each step gets an estimator with the file's parameters and attributes, before they are checked, and
changes it in place.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from coterie._saving._decoding import Decoder


def _upgrade_hdbscan(model: Any) -> None:
    """Release 0.1.0 took no weights, and did not record the rule that selected its clusters.

    Release 0.2.0 did not record which rows those of weight 0 had joined.
    """
    model._attached = np.empty((0, 2), np.int64)
    vars(model).setdefault("_sample_weight", None)
    vars(model).setdefault("_rule", tuple(model._rule_of_parameters()))


def _upgrade_leiden(model: Any) -> None:
    """Release 0.2.0 kept every copy of a repeated row, and gave each a vote."""
    model._firsts = model._counts = None


def _upgrade_logistic(model: Any) -> None:
    """Release 0.1.0 had no L1 penalty, and so did not record which solver "auto" stood for."""
    vars(model).setdefault("solver_", "lbfgs" if model.solver == "auto" else model.solver)


def _upgrade_mean_shift(model: Any) -> None:
    """A bandwidth that the fit chose was not recorded. Such a model gives every row a center."""
    model._bandwidth = float(model.bandwidth or "inf")


_STEPS: dict[str, Callable[[Any], None]] = {
    "HDBSCAN": _upgrade_hdbscan,
    "Leiden": _upgrade_leiden,
    "LogisticRegression": _upgrade_logistic,
    "MeanShift": _upgrade_mean_shift,
}


class Format1Decoder(Decoder):
    def _upgrade(self, model: Any) -> None:
        if step := _STEPS.get(type(model).__name__):
            step(model)
