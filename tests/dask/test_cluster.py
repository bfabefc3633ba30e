"""On a real cluster of two worker processes."""

import os
import subprocess
import sys
import threading
import time

import dask
import dask.array as da
import numpy as np
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from wide_rows import with_duplicates

import coterie
import coterie.dask
from coterie.cli import main
from coterie.core._blockwise import _lloyd
from coterie.core._join import _by_cells
from coterie.dask import _hierarchical, _join
from helpers import blobs

# Dask leaves sockets to the garbage collector when a worker dies.
pytestmark = [
    pytest.mark.filterwarnings("ignore::ResourceWarning"),
    pytest.mark.xdist_group("dask"),
]

X = blobs(6000, 2, 5)
LAZY = da.from_array(X, (1200, 2))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_every_method_gives_the_answer_of_one_machine(client):
    start = {"weights_init": [0.2] * 5, "means_init": X[:5], "precisions_init": [np.eye(2)] * 5}
    for name, options in [
        ("KMeans", {"n_clusters": 5, "init": X[:5], "max_iter": 3}),
        ("GaussianMixture", {"n_components": 5, "tol": 0.1, **start}),
        ("DBSCAN", {"eps": 0.15}),
    ]:
        labels = getattr(coterie.dask, name)(**options).fit_predict(LAZY)
        assert_array_equal(labels.compute(), getattr(coterie, name)(**options).fit_predict(X))
    template, keys = coterie.KMeans(2, random_state=0), np.arange(6000) % 7
    fits, whole = (
        coterie.dask.fit_groups(template, LAZY, keys),
        coterie.fit_groups(template, X, keys),
    )
    assert_array_equal(fits.labels.compute(), whole.labels)
    assert_array_equal(fits.models[3].cluster_centers_, whole.models[3].cluster_centers_)


@pytest.mark.parametrize(
    "flags",
    [
        "-k 2",
        "-k 2 --method mixture",
        "--method dbscan",
        "-k 2 --method hierarchical",
        "-k 2 --by x0",
    ],
)
def test_the_command_line_uses_a_running_cluster(client, tmp_path, flags):
    np.save(
        tmp_path / "in.npy", np.column_stack([np.arange(200) % 2 / 8, blobs(200, 2, 2, spread=20)])
    )
    found = []
    for where in ([], ["--scheduler", client.scheduler.address]):
        paths = [
            str(tmp_path / "in.npy"),
            "-o",
            str(tmp_path / "out.npy"),
            "--save-model",
            str(tmp_path / "m"),
        ]
        result = CliRunner().invoke(
            main, ["cluster", *paths, *flags.split(), "--seed", "0", *where], catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        found.append(np.load(tmp_path / "out.npy")[:, -1])
    assert adjusted_rand_score(*found) == 1


def test_dedupe_uses_a_running_cluster(client, tmp_path):
    np.save(tmp_path / "in.npy", rows := with_duplicates(300, 0.4, np.float16))
    words = ["dedupe", tmp_path / "in.npy", "--radius", 0.02, "-o", tmp_path / "out.npy"]
    result = CliRunner().invoke(main, [*map(str, words), "--scheduler", client.scheduler.address])
    assert result.exit_code == 0, result.output
    wanted = coterie.find_duplicates(rows, 0.02, metric="cosine")
    assert_array_equal(np.load(tmp_path / "out.npy")[:, -1], wanted)


def test_a_task_starts_no_threads_of_its_own(client):
    def count_threads():
        return len(os.listdir("/proc/self/task")) - threading.active_count()

    if not os.path.isdir("/proc/self/task"):
        pytest.skip("reads /proc")
    rows = da.random.default_rng(0).random((400_000, 4), chunks=(200_000, 4))
    client.run(lambda: os.environ.update(COTERIE_NUM_THREADS="4"))
    coterie.dask.KMeans(2, init=X[:4].reshape(2, 4), max_iter=1).fit(rows[::100])
    before = client.run(count_threads)
    coterie.dask.KMeans(8, max_iter=2, random_state=0).fit(rows).predict(rows).compute()
    assert client.run(count_threads) == before


@pytest.fixture
def kill_a_worker(client):
    """Adds a third worker, which nothing restarts, and returns the function that kills it."""
    command = [sys.executable, "-m", "dask", "worker", client.scheduler.address, "--nthreads=1"]
    with subprocess.Popen([*command, "--host=127.0.0.1", "--no-nanny", "--no-dashboard"]) as worker:
        try:
            client.wait_for_workers(3, timeout=120)
            yield worker.kill
            deadline = time.monotonic() + 60
            while len(client.nthreads()) == 3:
                assert time.monotonic() < deadline, "the worker was not killed"
                time.sleep(0.05)
        finally:
            worker.kill()


def test_a_worker_dies_in_the_middle_of_a_fit(kill_a_worker, monkeypatch):
    add_rows, n_passes = _lloyd.add_rows, []

    def kill_then_add(*arguments):
        n_passes.append(1)
        if len(n_passes) == 3:
            kill_a_worker()
        return add_rows(*arguments)

    monkeypatch.setattr(_lloyd, "add_rows", kill_then_add)
    model, whole = (
        coterie.dask.KMeans(5, init=X[:5], max_iter=5).fit(LAZY),
        coterie.KMeans(5, init=X[:5], max_iter=5).fit(X),
    )
    assert len(n_passes) > 3
    assert_array_equal(model.labels_.compute(), whole.labels_)
    assert_allclose(model.cluster_centers_, whole.cluster_centers_, 1e-12)


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
@pytest.mark.parametrize("module", [_join, _hierarchical], ids=["duplicates", "k-means"])
def test_a_worker_dies_after_a_shuffle(kill_a_worker, monkeypatch, module):
    """The dead worker's cells are lost, and the answer is that of an undisturbed run."""
    rows = da.from_array(with_duplicates(6000, 0.4, np.float16), (1000, -1))
    monkeypatch.setattr(_by_cells, "_PAIRS_PER_ROW", 0)
    monkeypatch.setattr(_by_cells, "_ROWS_PER_LEAF", 32)

    def run():
        if module is _join:
            return coterie.dask.find_duplicates(rows, 0.2, recall=0.8, random_state=0).compute()
        model = coterie.dask.HierarchicalKMeans(60, max_iter=1, random_state=0)
        return model.fit_predict(rows).compute()

    with dask.config.set(scheduler="sync"):
        wanted = run()
    shuffle, n_shuffles = module.shuffled, []

    def shuffle_then_kill(*arguments, **options):
        parts = _hierarchical.persisted(shuffle(*arguments, **options))
        n_shuffles.append(len(_hierarchical.computed([*map(dask.delayed(len), parts)])))
        kill_a_worker()
        return parts

    monkeypatch.setattr(module, "shuffled", shuffle_then_kill)
    assert_array_equal(run(), wanted)
    assert len(n_shuffles) == 1
