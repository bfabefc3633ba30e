"""Patches the worker processes of joblib and multiprocessing. A forked one inherits the patches."""

import importlib
import sys
from multiprocessing import spawn
from typing import Any

from joblib.parallel import BatchedCalls

from coterie.accel._in_place import Patch
from coterie.accel._stand_in import Switch
from coterie.accel._tally import Counts, tally

_INSTALL = "import sys; sys.path[:] = path; from coterie import accel; accel.install()"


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


class _Installer:
    """Unpickling this patches the process, which may need the parent's path to find coterie."""

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, (_INSTALL, {"path": list(sys.path)})


def worker_patches() -> list[Patch]:
    reduce_batch, describe_parent = BatchedCalls.__reduce__, spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, Any]:
        """Return what a spawned or forkserver worker unpickles before importing the main module."""
        data = describe_parent(name)
        if name == "ignore":  # The fork server itself, which would import that module unpatched.
            data.pop("init_main_from_path", None)
        return data | {"coterie": _Installer()} if Switch.is_on else data

    return [
        (BatchedCalls, "__reduce__", lambda batch: (_PatchedBatch, reduce_batch(batch))),
        (spawn, "get_preparation_data", get_preparation_data),
    ]
