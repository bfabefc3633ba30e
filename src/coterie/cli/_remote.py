"""Fitting on a running Dask cluster, for --scheduler."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import click
import numpy as np

import coterie
from coterie import _tables as tables
from coterie._common import GroupFits, Indices, Labels, Table
from coterie.cli._methods import known_methods
from coterie.cli._running import shows_progress

_CONNECTION_SECONDS = 10
_BLOCK_BYTES = 1 << 25


class Scheduler(NamedTuple):
    address: str

    def fit_whole(self, estimator: Any, X: Table) -> tuple[Any, Labels]:
        with _connected(self.address) as client:
            model = getattr(coterie.dask, type(estimator).__name__)(**estimator.get_params())
            # The workers keep the rows only while they have a name here.
            rows = _scattered(client, X)
            labels = model.fit_predict(rows).compute()
            return model._on_one_machine(), labels.astype(np.int32, copy=False)

    def fit_groups(self, estimator: Any, X: Table, groups: Indices, keeps: bool) -> GroupFits:
        with _connected(self.address) as client:
            rows = _scattered(client, X)
            lazy: Any = coterie.dask.fit_groups(estimator, rows, groups)
            models = dict(lazy.models) if keeps else dict.fromkeys(lazy.models)
            return GroupFits(lazy.labels.compute(), models, lazy.status)

    def find_duplicates(self, X: Table, radius: float, **options: Any) -> Indices:
        with _connected(self.address) as client:
            rows = _scattered(client, X)
            return coterie.dask.find_duplicates(
                rows, radius, **options, verbose=shows_progress()
            ).compute()


def distributed_methods() -> list[str]:
    """Return the methods that have a class of the same name in `coterie.dask`."""
    _require_dask()
    known = known_methods(classifying=False)
    return [name for name, kind in known.items() if kind.__name__ in coterie.dask.__all__]


def _require_dask() -> None:
    try:
        import distributed  # noqa: F401

        import coterie.dask  # noqa: F401
    except ImportError:
        cause = "--scheduler needs Dask: install coterie with its [dask] extra"
        raise click.ClickException(cause) from None


@contextlib.contextmanager
def _connected(address: str) -> Iterator[Any]:
    _require_dask()
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECTION_SECONDS)
    except OSError:
        raise OSError(
            f"no Dask scheduler answers at {address}; start one, or leave out --scheduler"
        ) from None
    with client:
        if not client.nthreads():
            raise OSError(
                f"the scheduler at {address} has no workers; start some with `dask worker`"
            )
        yield client


def _scattered(client: Any, X: Table) -> Any:
    """Send the rows to the workers in blocks, so that they need no shared disk."""
    from dask import delayed

    from coterie.dask._partitions import as_array

    if tables.is_sparse(X):
        raise ValueError("--scheduler takes dense rows, and LIBSVM text is sparse; leave it out")
    n_cores = sum(client.nthreads().values())
    blocks = np.array_split(
        np.asarray(X), min(X.shape[0], max(n_cores, -(-X.nbytes // _BLOCK_BYTES)))
    )
    return as_array(
        [delayed(client.scatter(block, hash=False)) for block in blocks],
        [*map(len, blocks)],
        blocks[0][:0],
    )
