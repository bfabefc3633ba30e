"""Every estimator as a guest in someone else's process."""

import contextlib
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from tqdm import tqdm

import coterie
import zoo
from coterie._native import extension
from helpers import FAR, blobs, peak_growth, run_python, skip_under_a_sanitizer

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ESTIMATORS = [kind for name in coterie.__all__ if hasattr(kind := getattr(coterie, name), "fit")]
ESTIMATORS.remove(coterie.TableModel)  # It wraps another, and has tests of its own.
QUICK = {
    "n_clusters": 4,
    "n_components": 3,
    "n_runs": 8,
    "max_anchors": 300,
    "max_iter": 6,
    "n_pairs": 200,
    "eps": 1.5,
    "nu": 0.1,
    "n_estimators": 4,
    "bandwidth": 2.0,
    "random_state": 0,
}
# Enough rows for many tasks, where that does not take long.
QUADRATIC = (
    "SVC",
    "NuSVC",
    "SVR",
    "NuSVR",
    "OneClassSVM",
    "MeanShift",
    "SpectralClustering",
    "KMedoids",
    "DivisiveClustering",
    "NCA",
    "ConsensusClustering",
    "AutoClustering",
)


def quick(kind, **changes):
    return kind(
        **{name: value for name, value in QUICK.items() if name in kind().get_params()} | changes
    )


def problem(n):
    X = blobs(n, 6, 4, spread=1.5)
    return X, (X[:, 0] + X[:, 1] * X[:, 2] > 0).astype(int) + (X[:, 3] > 1)


def outcome(model, X):
    """The model's answers, and its public arrays."""
    public = [
        value
        for name, value in sorted(vars(model).items())
        if name.endswith("_") and isinstance(value, np.ndarray | float)
    ]
    return [*zoo.answers(model, X), *public]


def assert_same_bits(first, second):
    for pair in zip(first, second, strict=True):
        assert_array_equal(*pair, strict=True)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_same_bits_at_any_thread_count(kind, dtype):
    X, y = problem(1500 if kind.__name__ in QUADRATIC else 10_000)
    X = X.astype(dtype)
    first, *others = (
        outcome(quick(kind, n_jobs=n_jobs).fit(X, y), X[:3000]) for n_jobs in (1, 2, 3, 16)
    )
    for other in others:
        assert_same_bits(first, other)


def test_fits_from_many_python_threads():
    X, y = problem(900)

    def fit(kind):
        return outcome(quick(kind, n_jobs=3).fit(X, y), X)

    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(fit, ESTIMATORS * 2))
    for kind, first, second in zip(ESTIMATORS, found, found[len(ESTIMATORS) :], strict=False):
        assert_same_bits(alone := fit(kind), first)
        assert_same_bits(alone, second)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_fork_while_another_thread_is_fitting():
    skip_under_a_sanitizer("a child can inherit a lock of the sanitizer's own allocator")
    printed = run_python("""
        import os, signal, threading, warnings, numpy as np, coterie
        warnings.simplefilter("ignore")
        X = np.random.default_rng(0).normal(size=(20_000, 4))

        def fit():
            means = coterie.GaussianMixture(3, max_iter=3, random_state=0, n_jobs=4).fit(X).means_
            return means.tobytes() + coterie.DBSCAN(0.3, n_jobs=4).fit_predict(X).tobytes()

        expected, done = fit(), threading.Event()
        def keep_fitting():
            while not done.is_set():
                assert fit() == expected
        (other := threading.Thread(target=keep_fitting)).start()
        statuses = set()
        for _ in range(20):
            if not (child := os.fork()):
                signal.alarm(30)
                os._exit(fit() != expected)
            statuses.add(os.waitpid(child, 0)[1])
        print(statuses, other.is_alive())
        done.set()
    """)
    assert printed == "{0} True"


# These cases repeat the calls of others, which are tested at every allocation.
_COMPOSITION_STRIDES = {"auto": 97, "table-topics": 23, "table-classes": 7, "leiden-levels": 7}


@pytest.mark.parametrize("name", zoo.CASES)
def test_every_allocation_may_fail(name):
    template, rows, y = zoo.cases()[name]
    if "max_iter" in template.get_params() and not isinstance(template, coterie.SVC):
        template.set_params(max_iter=2)
    if "max_terms" in template.get_params():
        template.set_params(max_terms=3)
    before = extension.live_allocations()
    try:
        for successes in range(0, 10**5, _COMPOSITION_STRIDES.get(name, 1)):
            model = clone(template)
            extension.fail_allocation_after(successes)
            try:
                model.fit(rows, y)
            except MemoryError:
                assert vars(model).keys() == vars(template).keys()
            else:
                with contextlib.suppress(MemoryError):
                    found = zoo.answers(model, rows)
                    break
            assert extension.live_allocations() == before
    finally:
        extension.fail_allocation_after(-1)
    assert_same_bits(found, zoo.answers(clone(template).fit(rows, y), rows))


@pytest.mark.parametrize("kind", [kind for kind in ESTIMATORS if "verbose" in kind().get_params()])
def test_an_interrupted_fit_changes_nothing(kind, monkeypatch):
    """Ctrl-C arrives where the progress bar would end: after all the work, the worst moment."""
    (X, y), model = problem(300), quick(kind)
    before = pickle.dumps(vars(model.fit(X, y)) | {"verbose": 1})

    query = "kneighbors" if hasattr(kind, "kneighbors") else "radius_neighbors"

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(tqdm, "__exit__", interrupt)
        patch.setattr(tqdm, "monitor_interval", 0)
        for victim in (model.set_params(verbose=1), fresh := quick(kind, verbose=1)):
            with pytest.raises(KeyboardInterrupt):
                getattr(victim.fit(X[:200, :4], y[:200]), query)()
    if not hasattr(kind, query) or kind is coterie.LocalOutlierFactor:  # Their bar is for queries.
        assert pickle.dumps(vars(model)) == before
        assert vars(fresh).keys() == fresh.get_params().keys()
    assert_same_bits(
        outcome(quick(kind).fit(X, y), X), outcome(model.set_params(verbose=0).fit(X, y), X)
    )


def test_ten_thousand_fits_do_not_grow_the_process():
    setup = """
        import gc, warnings
        warnings.simplefilter("ignore")
        X, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2
        kinds = "KMeans KMedoids GaussianMixture DBSCAN HDBSCAN AgglomerativeClustering SVC"
        kinds += " KNeighborsClassifier LinearSVC DecisionTreeClassifier"

        def fit(n_rounds):
            for name in kinds.split() * n_rounds:
                getattr(coterie, name)().fit(X, y).predict(X)
            gc.collect()
        fit(50)
    """
    assert peak_growth(setup, "fit(1000)") < 1 << 20


# These have an origin by definition: a penalty on the intercept, or a start at 0.
_WITH_AN_ORIGIN = ("Perceptron", "LinearSVC")


@pytest.mark.parametrize(
    "kind", [kind for kind in ESTIMATORS if kind.__name__ not in _WITH_AN_ORIGIN]
)
def test_far_from_the_origin(kind, dtype):
    """On a lattice that both places hold exactly, distances are the same, and so must labels be."""
    X, y = problem(400)
    X = np.round(X * 64) / 64
    changes = (
        {"gamma": 0.2}
        if kind is coterie.SVC
        else {"max_iter": 200}
        if kind is coterie.LogisticRegression
        else {}
    )
    near, far = (
        quick(kind, **changes).fit(rows, y)
        for rows in (X.astype(dtype), (X + FAR[dtype]).astype(dtype))
    )
    if hasattr(near, "components_") and hasattr(near, "transform"):
        assert_allclose(abs(far.components_), abs(near.components_), atol=1e-3)
    elif hasattr(near, "predict"):
        agree = np.isclose(near.predict(X), far.predict((X + FAR[dtype]).astype(dtype)), atol=1e-3)
        assert agree.mean() >= (0.99 if dtype == np.float32 else 1)  # float32 centers are rounded.
    else:
        results = ("labels_", "rows_", "kneighbors", "embedding_")
        name = next(name for name in results if hasattr(near, name))
        assert_array_equal(
            *(
                model.kneighbors() if name == "kneighbors" else getattr(model, name)
                for model in (near, far)
            )
        )


def unaligned(X):
    return np.frombuffer(b"0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_any_layout_and_a_read_only_model(kind):
    X, y = problem(120)
    X.setflags(write=False)
    expected = outcome(model := quick(kind).fit(X, y), X)
    for rows in (
        np.asfortranarray(X),
        X.astype(">f8"),
        X.repeat(2, 1)[:, ::2],
        unaligned(X),
        X.tolist(),
    ):
        assert_same_bits(expected, outcome(quick(kind).fit(rows, y), rows))
    buffers = []
    pickled = pickle.dumps(model, 5, buffer_callback=buffers.append)
    frozen = pickle.loads(pickled, buffers=[bytes(buffer.raw()) for buffer in buffers])
    assert_same_bits(expected, outcome(frozen, X))
