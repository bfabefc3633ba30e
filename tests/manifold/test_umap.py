import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_blobs
from sklearn.manifold import trustworthiness
from sklearn.metrics import pairwise_distances
from sklearn.utils.estimator_checks import parametrize_with_checks

import coterie
from coterie import UMAP, KNeighborsClassifier, kneighbors_graph
from coterie.manifold._flat_map import flat_map
from helpers import at_any_thread_count, peak_growth

DIGITS, NUMERALS = load_digits(return_X_y=True)
BLOBS, GROUPS = make_blobs(150, 6, centers=30 * np.eye(3, 6) + 1, random_state=0)
pytestmark = pytest.mark.filterwarnings("ignore:n_neighbors is larger")


def agreement(points, labels):
    """The share of points whose nearest other point has their label."""
    return (labels[coterie.core.knn(points, None, 1)[0][:, 0]] == labels).mean()


@parametrize_with_checks([UMAP(n_epochs=5)])
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("init", ["auto", "spectral", "random"])
@pytest.mark.parametrize("n_components", [2, 5])
def test_the_map_of_the_digits_is_trustworthy(init, n_components):
    points = UMAP(n_components=n_components, init=init, random_state=0).fit_transform(DIGITS)
    assert (points.shape, points.dtype) == ((1797, n_components), np.float32)
    # Two principal axes score 0.83, and umap-learn 0.99.
    assert trustworthiness(DIGITS[::3], points[::3]) > 0.97
    assert agreement(points, NUMERALS) > 0.97


def test_the_same_bits_at_any_thread_count():
    def job(n_jobs):
        model = UMAP(n_epochs=40, metric="cosine", random_state=0, n_jobs=n_jobs).fit(DIGITS[:1500])
        return model.embedding_, model.transform(DIGITS[1500:])

    at_any_thread_count(job)


def test_new_rows_land_among_their_kind_whatever_their_batch(tmp_path):
    model = UMAP(random_state=0).fit(DIGITS[::2])
    before, points = model.embedding_.copy(), model.transform(DIGITS[1::2])
    voter = KNeighborsClassifier().fit(model.embedding_, NUMERALS[::2])
    assert voter.score(points, NUMERALS[1::2]) > 0.96
    assert_array_equal(model.transform(DIGITS[::-1])[::-1][1::2], points)
    assert_array_equal(model.transform(DIGITS[401:402]), points[200:201])
    assert_array_equal(model.transform(DIGITS[::2]), before)
    coterie.save(model, tmp_path / "map.npz")
    assert_array_equal(coterie.load(tmp_path / "map.npz").transform(DIGITS[1::2]), points)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("form", [np.float32, np.float16, np.uint8, scipy.sparse.csr_array])
def test_each_form_of_rows_gives_the_same_graph(form, metric):
    X = np.random.default_rng(0).integers(200, size=(150, 6)) + 55.0 * np.eye(3, 6)[GROUPS]
    plain, model = (UMAP(metric=metric, n_epochs=3).fit(rows) for rows in (X, form(X)))
    assert_allclose(model.graph_.toarray(), plain.graph_.toarray(), atol=1e-4)
    assert_array_equal(model.transform(form(X)), model.embedding_)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_precomputed_distances(is_sparse):
    D = kneighbors_graph(BLOBS, 14, mode="distance") if is_sparse else pairwise_distances(BLOBS)
    model = UMAP(metric="precomputed", random_state=0).fit(D)
    assert_allclose(model.graph_.toarray(), UMAP().fit(BLOBS).graph_.toarray(), atol=1e-5)
    assert agreement(model.embedding_, GROUPS) == 1
    new = model.transform(pairwise_distances(BLOBS + 0.1, BLOBS))
    assert KNeighborsClassifier().fit(model.embedding_, GROUPS).score(new, GROUPS) == 1


def test_a_mixed_table():
    table = pd.DataFrame({"size": BLOBS[:, 5], "kind": np.array([*"abc"])[GROUPS]})
    model = UMAP(metric="gower", random_state=0).set_output(transform="pandas")
    points = model.fit_transform(table)
    assert points.columns.tolist() == ["umap0", "umap1"]
    assert agreement(points.to_numpy(), GROUPS) == 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_equal_rows_are_one_point(metric):
    distinct = np.r_[BLOBS, np.zeros((1, 6))]
    copies = np.r_[:151, np.full(20_000, 150), np.arange(150).repeat(20)]
    model, plain = (
        UMAP(metric=metric, random_state=0).fit(rows) for rows in (distinct[copies], distinct)
    )
    assert_array_equal(model.embedding_, plain.embedding_[copies])
    assert_array_equal(model.graph_[:151, :151].toarray(), plain.graph_.toarray())
    assert (model.graph_ != model.graph_.T).nnz == 0
    assert_array_equal(model.transform(distinct), model.embedding_[:151])


@pytest.mark.parametrize("init", ["auto", "spectral"])
@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_very_few_rows(n, init):
    with pytest.warns(UserWarning, match="n_neighbors is larger than the dataset size"):
        model = UMAP(init=init).fit(BLOBS[:n].repeat(2, axis=0))
    assert np.isfinite(np.r_[model.embedding_, model.transform(BLOBS)]).all()


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_one_huge_row_and_the_scale_do_not_matter(scale):
    points = UMAP(random_state=0).fit_transform(np.r_[BLOBS, np.full((1, 6), 1e12)] * scale)
    assert agreement(points[:-1], GROUPS) == 1


def test_classes_are_kept_apart_and_unknown_ones_are_no_class(rng):
    X, y = rng.normal(size=(300, 3)), np.arange(300) % 2
    assert agreement(UMAP(random_state=0).fit_transform(X, y=None), y) < 0.65
    assert agreement(UMAP(random_state=0).fit_transform(X, y=y), y) > 0.95
    some = np.where(np.arange(300) < 100, -1, y)
    graph = UMAP(target_weight=1, n_epochs=0).fit(X, some).graph_.toarray()
    assert not graph[100::2, 101::2].any()
    assert graph[:100, 100:].any()
    for form in (np.where(some < 0, np.nan, some), [[*"ab", None][each] for each in some]):
        assert_array_equal(UMAP(target_weight=1, n_epochs=0).fit(X, form).graph_.toarray(), graph)


def test_min_dist_spreads_the_points_and_a_start_is_used():
    tight, loose = (
        coterie.core.knn(UMAP(min_dist=gap, random_state=0).fit_transform(BLOBS), None, 1)[1].mean()
        for gap in (0, 0.8)
    )
    assert loose > 2 * tight
    points = UMAP(init=BLOBS[:, :2], n_epochs=0).fit_transform(BLOBS)
    assert np.corrcoef(points[:, 1], BLOBS[:, 1])[0, 1] > 0.9999


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"densmap": True}, "does not implement densmap=True"),
        ({"output_metric": "haversine"}, "output_metric"),
        ({"target_metric": "l2"}, "target_metric"),
        ({"precomputed_knn": (np.zeros((150, 15), int), np.zeros((150, 15)))}, "precomputed_knn"),
        ({"umato": True}, "umato"),
        ({"min_dist": 2}, "min_dist must be less than or equal to spread"),
        ({"a": 1}, "a and b go together"),
        ({"init": np.zeros((3, 2))}, r"init must be a dense array of shape \(150, 2\)"),
    ],
)
def test_what_is_refused_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        UMAP(**options).fit(BLOBS)


def test_memory_is_linear():
    setup = "X = np.random.default_rng(0).random((50_000, 3)); coterie.UMAP().fit(X[:50])"
    assert peak_growth(setup, "coterie.UMAP(n_epochs=1).fit(X)") < 50_000 * 1500


def test_a_flat_map_uses_umap_where_two_axes_hide_most_of_the_variance():
    assert flat_map(BLOBS[:, :2]).method == "features"
    assert flat_map(BLOBS).method == flat_map(DIGITS[:60]).method == "axes"
    flat = flat_map(DIGITS.astype(np.float16), most_rows=600)
    assert (flat.method, flat.axis_names) == ("umap", ("UMAP 1 (600 of 1,797 rows)", "UMAP 2"))
    assert agreement(flat.points, NUMERALS[flat.rows]) > 0.9
