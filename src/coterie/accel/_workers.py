"""Reaches joblib's worker processes: each batch of calls that is sent to one says to patch it."""

import importlib
from typing import Any

from joblib.parallel import BatchedCalls

from coterie.accel._calls import Switch
from coterie.accel._tally import Counts, tally


class _Results(list[Any]):
    """A batch's results. Where they are unpickled, the worker's counts join the report."""

    counts: Counts

    def __reduce__(self) -> tuple[Any, ...]:
        return _counted, (list(self), self.counts)


def _counted(results: list[Any], counts: Counts) -> list[Any]:
    tally.merge(counts)
    return results


class _PatchedBatch:
    def __init__(self, make: Any, arguments: tuple[Any, ...]) -> None:
        self.batch = make(*arguments)

    def __len__(self) -> int:
        return len(self.batch)

    def __call__(self) -> _Results:
        # joblib keeps its workers, and a later batch may come after `uninstall`.
        was_on = Switch.is_on
        importlib.import_module("coterie.accel").install()
        try:
            results = _Results(self.batch())
        finally:
            Switch.is_on = was_on
        results.counts = tally.take()
        return results


def worker_patch() -> tuple[Any, str, Any]:
    original = BatchedCalls.__reduce__
    return BatchedCalls, "__reduce__", lambda batch: (_PatchedBatch, original(batch))
