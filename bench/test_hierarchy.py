import shutil
import subprocess

import numpy as np
import pytest

from coterie import HDBSCAN, BisectingKMeans, diana, linkage


@pytest.mark.parametrize(
    ("method", "n", "d"),
    [
        ("single", 500_000, 3),
        ("single", 10_000, 64),
        ("ward", 50_000, 4),
        ("ward", 10_000, 64),
        ("average", 10_000, 16),
        ("centroid", 10_000, 4),
    ],
)
def test_linkage(benchmark, blobs, method, n, d):
    benchmark(linkage, blobs(n, d, 20), method)


def test_hdbscan(benchmark, blobs):
    benchmark(HDBSCAN(50, 10).fit, blobs(200_000, 4, 30, spread=8))


def test_bisecting(benchmark, blobs):
    benchmark(BisectingKMeans(64, random_state=0).fit, blobs(500_000, 16, 32))


@pytest.mark.benchmark(group="diana")
def test_diana(benchmark, blobs):
    benchmark(diana, blobs(5000, 8, 10))


@pytest.mark.benchmark(group="diana")
@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R and its cluster package")
def test_diana_in_r(benchmark, blobs, tmp_path):
    """Starting R and reading the rows are timed too, and take about a second."""
    X = blobs(5000, 8, 10)
    np.savetxt(tmp_path / "rows.txt", X)
    script = 'cat(sprintf("%.17g", sort(cluster::diana(read.table("rows.txt"))$height)))'
    run = {
        "args": ["Rscript", "-e", script],
        "cwd": tmp_path,
        "capture_output": True,
        "check": True,
    }
    printed = benchmark.pedantic(subprocess.run, kwargs=run).stdout
    np.testing.assert_allclose(diana(X)[:, 2], np.array(printed.split(), float), rtol=1e-12)
