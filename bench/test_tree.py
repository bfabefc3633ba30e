import shutil
import subprocess

import numpy as np
import pytest
import sklearn.tree
from sklearn.datasets import make_friedman1

import coterie
from coterie import ExtraTreesClassifier, RandomForestClassifier


def table(n, d):
    X, y = make_friedman1(n, d, noise=1, random_state=0)
    return X.astype(np.float32), y


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_classifier(benchmark, criterion):
    X, y = table(200_000, 20)
    benchmark(coterie.DecisionTreeClassifier(criterion=criterion, random_state=0).fit, X, y > 14)


def test_regressor(benchmark):
    benchmark(coterie.DecisionTreeRegressor(random_state=0).fit, *table(200_000, 20))


@pytest.mark.benchmark(group="tree prediction")
@pytest.mark.parametrize("library", [coterie, sklearn.tree], ids=["coterie", "sklearn"])
def test_prediction(benchmark, library):
    X, y = table(1_050_000, 20)
    model = library.DecisionTreeClassifier(random_state=0).fit(X[:50_000], y[:50_000] > 14)
    benchmark(model.predict, X[50_000:])


def test_c45(benchmark):
    X, y = table(50_000, 10)
    benchmark(coterie.C45Classifier().fit, X, y > 14)


@pytest.mark.benchmark(group="mars")
@pytest.mark.parametrize("degree", [1, 2])
def test_mars(benchmark, degree):
    benchmark(coterie.MARS(degree).fit, *table(100_000, 10))


@pytest.mark.benchmark(group="mars")
@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R and its earth package")
def test_mars_in_r(benchmark, degree, tmp_path):
    """Starting R is timed too. The saved run's `fit_seconds` is R's own figure for the fit."""
    X, y = table(100_000, 10)
    np.c_[X, y].tofile(tmp_path / "rows")
    script = f"""
        M <- matrix(readBin("rows", "double", 1100000), ncol = 11, byrow = TRUE)
        suppressMessages(library(earth))
        seconds <- system.time(fit <- earth(M[, 1:10], M[, 11], degree = {degree}))[3]
        cat(seconds, fit$gcv)
    """
    run = {
        "args": ["Rscript", "-e", script],
        "cwd": tmp_path,
        "capture_output": True,
        "check": True,
    }
    seconds, gcv = map(float, benchmark.pedantic(subprocess.run, kwargs=run).stdout.split())
    benchmark.extra_info["fit_seconds"] = seconds
    assert coterie.MARS(degree).fit(X, y).gcv_ <= 1.05 * gcv


@pytest.mark.parametrize("n_classes", [2, 20])
@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_forest(benchmark, blobs, noisy_classes, kind, n_classes):
    X = blobs(20_000, 24, 1, spread=0)
    benchmark(kind(20, random_state=0).fit, X, noisy_classes(X, n_classes))
