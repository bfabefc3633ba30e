"""What coterie.accel costs and gains.

    python bench/accel.py scripts [FOLDER [NAME ...]]
    python bench/accel.py small | scipy | libraries

FOLDER is that of bench/quality. Without it, the scripts that read a table are left out.
"""

import importlib
import subprocess
import sys
import time
import timeit
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from coterie import accel
from coterie._sklearn import namesakes

SCRIPTS = Path(__file__).parents[1] / "examples" / "unedited"
# The scripts that take a table, and its name in the folder.
TABLES = {"rank_features": "spambase.parquet", "textbook_chapter": "satellite.parquet"}


def with_and_without(job):
    plain = job()
    accel.install()
    try:
        return job(), plain
    finally:
        accel.uninstall()


def least_time(make_call):
    call = make_call()
    count = max(1, int(0.005 / timeit.timeit(call, number=1)))
    return min(timeit.repeat(call, number=count, repeat=7)) / count


def small():
    """Calls on 100 rows, and predictions of one: the time under accel, over that without."""
    X = np.random.default_rng(0).normal(size=(100, 4))
    y = (X[:, 0] > 0).astype(int)

    def fit(kind):
        seeded = {"random_state": 0} if "random_state" in kind().get_params() else {}
        return partial(kind(**seeded).fit, X, y)

    def function(module, name, *rest):
        return partial(getattr(importlib.import_module(module), name), X, *rest)

    calls = {f"{kind.__name__}.fit": partial(fit, kind) for kind in namesakes().values()}
    for kind in (kind for kind in namesakes().values() if hasattr(kind(), "predict")):
        calls[f"{kind.__name__}.predict"] = lambda kind=kind: partial(fit(kind)().predict, X[:1])
    for name in ("silhouette_score", "calinski_harabasz_score", "davies_bouldin_score"):
        calls[name] = partial(function, "sklearn.metrics", name, y)
    for name in ("euclidean_distances", "cosine_similarity", "rbf_kernel", "pairwise_distances"):
        calls[name] = partial(function, "sklearn.metrics.pairwise", name)
    calls["linkage"] = partial(function, "scipy.cluster.hierarchy", "linkage", "ward")
    for name, make_call in calls.items():
        patched, plain = with_and_without(partial(least_time, make_call))
        print(f"{name:40} {1e6 * plain:9,.0f} us {patched / plain:6.2f}")


def scipy():
    """SciPy's own functions, on the 1,797 digits of 64 features."""
    from scipy.cluster.vq import kmeans2, vq
    from scipy.spatial.distance import cdist, pdist
    from sklearn.datasets import load_digits

    X = load_digits().data
    calls = {
        "cdist": partial(cdist, X, X),
        "pdist": partial(pdist, X),
        "vq": partial(vq, X, X[:50]),
        "kmeans2": partial(kmeans2, X, 10, minit="++", rng=0),
    }
    for name, call in calls.items():
        patched, plain = with_and_without(partial(least_time, lambda call=call: call))
        print(f"{name:8} {1e3 * plain:6.2f} ms, {1e3 * patched:6.2f} ms: {plain / patched:.1f}")


def scripts(folder=None, *names):
    """Whole programs, start-up included."""
    for name in names or sorted(script.stem for script in SCRIPTS.glob("*.py")):
        if name in TABLES and folder is None:
            continue
        table = [Path(folder, TABLES[name])] if name in TABLES else []
        for way_in in ([], ["-m", "coterie.accel"]):
            command = [sys.executable, *way_in, SCRIPTS / f"{name}.py", *table]
            start = time.perf_counter()
            said = subprocess.check_output(command, text=True).strip()
            seconds = time.perf_counter() - start
            print(
                f"{name:18} {'accel' if way_in else 'plain'} {seconds:5.2f} s  {said}", flush=True
            )


def libraries():
    """Code that calls scikit-learn from inside: how far its results move."""
    from matplotlib.figure import Figure
    from pyod.models.knn import KNN
    from pyod.models.lof import LOF
    from sklearn.cluster import KMeans
    from sklearn.datasets import load_breast_cancer
    from sklearn.manifold import TSNE
    from sklearn.preprocessing import KBinsDiscretizer, scale
    from sklearn.semi_supervised import LabelSpreading
    from yellowbrick.cluster import SilhouetteVisualizer

    X, y = scale(load_breast_cancer().data), load_breast_cancer().target
    known = np.where(np.arange(len(y)) % 9, -1, y)

    def silhouettes():
        options = {"ax": Figure().subplots(), "force_model": True, "colors": [*"rgbk"]}
        return SilhouetteVisualizer(KMeans(4, random_state=0), **options).fit(X).silhouette_samples_

    jobs = {
        "yellowbrick": silhouettes,
        "PyOD k-NN": lambda: KNN().fit(X[::2]).decision_function(X[1::2]),
        "PyOD LOF": lambda: LOF().fit(X[::2]).decision_function(X[1::2]),
        "TSNE": lambda: TSNE(random_state=0).fit_transform(X),
        "LabelSpreading": lambda: LabelSpreading("knn").fit(X, known).predict_proba(X),
        "KBinsDiscretizer": lambda: KBinsDiscretizer(
            encode="ordinal", strategy="kmeans"
        ).fit_transform(X),
    }
    for name, job in jobs.items():
        patched, plain = with_and_without(job)
        calls = sum(each.on_coterie for each in accel.report().values())
        print(f"{name:18} {calls:3} calls on coterie; off by {abs(patched - plain).max():.1e}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    commands = {"small": small, "scipy": scipy, "scripts": scripts, "libraries": libraries}
    commands[sys.argv[1]](*sys.argv[2:])
