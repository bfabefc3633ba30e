"""Whole jobs beside the usual way to do them: a file to a labeled file, and k-means on Dask."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import coterie

N_ROWS, N_FEATURES, K = 10_000_000, 16, 32

SCRIPT = f"""
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler

table = pd.read_parquet("in.parquet")
table["cluster"] = KMeans({K}, random_state=0).fit_predict(StandardScaler().fit_transform(table))
table.to_parquet("out.parquet")
"""
COMMAND = f"-m coterie cluster in.parquet -k {K} --seed 0 -o out.parquet".split()
WAYS = {
    "coterie": COMMAND,
    "coterie-seeded-from-all": [*COMMAND, "--set", "init=k-means++"],
    "scikit-learn": ["-c", SCRIPT],
}


@pytest.mark.parametrize("way", WAYS)
def test_parquet_to_labeled_parquet(benchmark, blobs, tmp_path, way):
    X = blobs(N_ROWS, N_FEATURES, K, dtype=np.float32)
    pd.DataFrame(X).add_prefix("f").to_parquet(tmp_path / "in.parquet")
    del X
    options = {"cwd": tmp_path, "check": True, "capture_output": True}
    benchmark.pedantic(subprocess.run, ([sys.executable, *WAYS[way]],), options, rounds=2)
    for file in tmp_path.iterdir():
        file.unlink()


@pytest.mark.parametrize("library", ["coterie.dask", "dask_ml.cluster"])
@pytest.mark.filterwarnings("ignore")
def test_dask_kmeans(benchmark, blobs, library):
    import dask.array
    from distributed import Client, wait

    kind = pytest.importorskip(library).KMeans
    X = blobs(N_ROWS, N_FEATURES, K, dtype=np.float32)
    start = X[:K].copy()
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as client:
        parts = client.scatter(np.split(X, 8))
        lazy = dask.array.concatenate(
            [dask.array.from_delayed(part, (N_ROWS // 8, N_FEATURES), X.dtype) for part in parts]
        ).persist()
        wait(lazy)

        def fit():
            model = kind(n_clusters=K, init=start, max_iter=10, tol=0).fit(lazy)
            return model.n_iter_, model.labels_.compute()

        assert benchmark.pedantic(fit, rounds=2, warmup_rounds=1)[0] == 10


def test_saving_and_loading(benchmark, blobs, tmp_path):
    model = coterie.NearestNeighbors().fit(blobs(1_000_000, 3, 20))

    def round_trip():
        coterie.save(model, tmp_path / "model.npz")
        return coterie.load(tmp_path / "model.npz")

    benchmark(round_trip)
