"""The work of the client and the scheduler, on many small blocks."""

import dask
import dask.array as da
import numpy as np
import pytest
from dask.callbacks import Callback

import coterie
import coterie.dask

N_ROWS = 20_000
X = np.random.default_rng(0).random((N_ROWS, 2))
KEYS = np.arange(N_ROWS) // 10
JOBS = {
    "DBSCAN": lambda package, rows: package.DBSCAN(0.008).fit_predict(rows),
    "fit_groups": lambda package, rows: (
        package.fit_groups(coterie.KMeans(2, random_state=0), rows, KEYS).labels
    ),
}


@pytest.mark.parametrize("n_blocks", [10, 100, 1000])
@pytest.mark.parametrize("name", JOBS)
def test_many_blocks(benchmark, name, n_blocks):
    """The number of tasks is printed, and saved with the result."""
    rows, started = da.from_array(X, (N_ROWS // n_blocks, 2)), []
    with dask.config.set(scheduler="sync"), Callback(pretask=lambda key, *_: started.append(key)):
        labels = benchmark.pedantic(lambda: JOBS[name](coterie.dask, rows).compute())
    benchmark.extra_info["tasks"] = len(started)
    print(f"{name} on {n_blocks:,} blocks: {len(started):,} tasks")
    np.testing.assert_array_equal(labels, JOBS[name](coterie, X))
