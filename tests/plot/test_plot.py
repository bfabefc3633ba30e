import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.feature_selection import RFE
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import coterie
from coterie import plot
from helpers import blobs

y = np.arange(90) % 3
X = blobs(90, 2, 1) + 12 * np.eye(3, 2)[y]


@pytest.fixture
def ax():
    return Figure(figsize=(3, 2), dpi=40).subplots()


def test_noise_is_gray_and_behind_and_names_are_not_formulas(ax):
    frame = pd.DataFrame(X, columns=["$\\in$ or $\\out$", "b"])
    assert plot.clusters(frame, y[::-1] - 1, ax=ax) is ax
    colors = ax.collections[0].get_facecolors()[:, :3]
    assert_array_equal(np.ptp(colors, axis=1) == 0, np.arange(90) < 30)
    assert_allclose(ax.collections[0].get_offsets()[:30], X[2::3])
    ax.figure.draw_without_rendering()


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("d", [5, 70])
def test_more_features_are_projected(ax, container, d):
    rows = blobs(90, d, 3) + 100
    pca = PCA(2, svd_solver="full").fit(rows)
    plot.clusters(container(rows), ax=ax)
    assert_allclose(abs(ax.collections[0].get_offsets()), abs(pca.transform(rows)), atol=1e-6)
    assert f"{pca.explained_variance_ratio_[1]:.0%}" in ax.get_ylabel()


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (5, 1), (70, 70), (30_000, 2)])
def test_equal_rows_can_be_drawn(ax, shape):
    plot.clusters(np.full(shape, 1.7e9), np.full(shape[0], -1), ax=ax)
    assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


def test_many_rows_become_an_image(ax):
    plot.clusters(np.repeat([[0, 0], [5, 1]], 20_000, axis=0), np.repeat([-1, 0], 20_000), ax=ax)
    image = ax.images[0].get_array()
    assert np.argwhere(image[..., 3]).tolist() == [[11, 11], [388, 388]]
    assert_allclose(image[11, 11], [0.75, 0.75, 0.75, 1])


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_ellipses_lie_at_two_deviations(ax, kind):
    rows = X @ [[1, 1], [0, 2]]
    model = coterie.GaussianMixture(1, covariance_type=kind).fit(rows)
    (ellipse,) = plot.clusters(rows, model=model, ax=ax).patches
    rim = ellipse.get_patch_transform().transform([[1, 0], [0, 1], [0.6, 0.8]])
    assert_allclose(model.score_samples(model.means_) - model.score_samples(rim), 2**2 / 2)


def test_scores(ax):
    gap = coterie.gap_statistic(X, [1, 2, 3, 4], 5, rule="max", random_state=0)
    assert plot.scores(gap, ax=ax).get_title() == "best k = 3"
    assert_allclose(ax.lines[0].get_ydata().astype(float), gap.gap)


def test_silhouettes(ax):
    plot.silhouettes(X, y, ax=ax)
    widest = [shape.get_paths()[0].vertices[:, 0].max() for shape in ax.collections]
    assert_allclose(widest, coterie.silhouette_samples(X, y).reshape(-1, 3).max(axis=0))


def test_k_distances_count_dbscans_core_rows(ax):
    curve = plot.k_distances(X, 4, eps=0.6, ax=ax).lines[0].get_ydata()
    assert (curve <= 0.6).sum() == len(
        coterie.DBSCAN(0.6, min_samples=4).fit(X).core_sample_indices_
    )


def test_a_dendrogram_has_a_color_for_each_cluster(ax):
    plot.dendrogram(coterie.AgglomerativeClustering(3).fit(X), ax=ax)
    assert (len(ax.collections), len(ax.get_xticklabels())) == (3 + 1, 40)


def test_a_bicluster_comes_to_the_corner(ax):
    table = blobs(30, 6, 1)
    model = coterie.ChengChurch(2, random_state=0).fit(table)
    shown, (height, width) = plot.biclusters(table, model, 1, ax=ax).images[0], model.get_shape(1)
    assert_array_equal(shown.get_array()[:height, :width], model.get_submatrix(1, table))


def test_stable_clusters_are_solid_squares(ax):
    model = coterie.ConsensusClustering(clusterers="precomputed").fit(y[:, None])
    shown = plot.consensus(model, ax=ax).images[0].get_array()
    assert_array_equal(shown, np.kron(np.eye(3), np.ones((30, 30))))


def test_trees(ax):
    frame = pd.DataFrame({"city": np.array(["Oslo", "Rome", "Lima"])[y]})
    texts = plot.tree(coterie.C45Classifier().fit(frame, y), ax=ax).texts
    assert {"city\nn = 90", "= Rome", "1\nn = 30"} <= {text.get_text() for text in texts}
    ax.clear()
    (root,) = plot.tree(coterie.DecisionTreeRegressor().fit(X, y), max_depth=0, ax=ax).texts
    assert root.get_text() == "1.0\nn = 90\n..."


def test_margins_and_support_vectors_behind_a_scaler(ax):
    frame, names = pd.DataFrame(X, columns=["a", "b"]), np.where(y, "rest", "first")
    model = make_pipeline(StandardScaler(), coterie.SVC(kernel="linear")).fit(frame, names)
    lines, _, rings = plot.decision_boundary(model, frame, names, resolution=20, ax=ax).collections
    for level, path in zip([-1, 0, 1], lines.get_paths(), strict=True):
        on_line = pd.DataFrame(path.vertices, columns=frame.columns)
        assert_allclose(model.decision_function(on_line), level, atol=1e-9)
    assert_array_equal(rings.get_offsets(), X[model[-1].support_])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.clusters(X, y[1:]), "one label for each row"),
        (lambda: plot.clusters(X, feature_names=["a"]), "one for each of 2"),
        (lambda: plot.scores([1, 2]), "result of choose_k"),
        (lambda: plot.dendrogram(coterie.KMeans()), "no linkage_matrix_"),
        (lambda: plot.decision_boundary(coterie.SVC(), np.eye(3)), "two columns"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("rows", [np.roll(np.arange(90), 1), np.arange(5, 40)])
def test_a_model_colors_the_rows_that_are_drawn(ax, rows):
    model = coterie.KMeans(3, random_state=0).fit(X)
    plot.clusters(X[rows], model.labels_[rows], ax=ax)
    plot.clusters(X[rows], model=model, ax=ax)
    assert_array_equal(ax.collections[1].get_facecolors(), ax.collections[0].get_facecolors())


def test_a_boundary_is_not_drawn_over_swapped_columns(ax):
    frame = pd.DataFrame(X, columns=["a", "b"])
    with pytest.raises(ValueError, match="same order"):
        plot.decision_boundary(coterie.SVC().fit(frame, y), frame[["b", "a"]], y, ax=ax)


@pytest.mark.parametrize(
    ("model", "levels"),
    [
        (type("Renamed", (coterie.SVC,), {})(), [-1, 0, 1]),
        (coterie.LinearSVC(), [-1, 0, 1]),
        (coterie.LogisticRegression(), [0]),
        (coterie.OneClassSVM(), [0]),
        (RFE(coterie.LogisticRegression(), n_features_to_select=2), [0]),
    ],
)
def test_only_an_svm_for_classes_has_margins(ax, model, levels):
    plot.decision_boundary(model.fit(X, y == 0), X, resolution=20, ax=ax)
    assert list(ax.collections[0].levels) == levels


def test_heat_maps_name_the_model_that_they_need(ax):
    with pytest.raises(TypeError, match="fitted ConsensusClustering"):
        plot.consensus(coterie.ConsensusClustering(), ax=ax)
    with pytest.raises(TypeError, match="fitted ChengChurch"):
        plot.biclusters(X, coterie.KMeans(2).fit(X), ax=ax)


def test_hdbscan_s_trees():
    X = np.vstack([blobs(300, 2, 4), np.full((9, 2), 40)])
    model = coterie.HDBSCAN(8).fit(X, sample_weight=1 + np.arange(309) % 2)
    ax = plot.condensed_tree(model, ax=Figure().subplots())
    assert len(ax.texts) == model.labels_.max() + 1
    outlines = [path.vertices for path in ax.collections[0].get_paths()]
    assert len(outlines) == len(set(model.condensed_tree_["parent"]))
    assert np.ptp(outlines[0][:, 0]) == 463
    assert np.isfinite(np.vstack(outlines)).all()
    assert len(plot.dendrogram(model, ax=Figure().subplots()).get_xticklabels()) == 40
    with pytest.raises(TypeError, match="pass a fitted HDBSCAN"):
        plot.condensed_tree(coterie.KMeans())


@pytest.mark.parametrize("model", [coterie.OneClassSVM(), coterie.LocalOutlierFactor(novelty=True)])
def test_the_boundary_of_an_outlier_model(ax, model):
    points = np.random.default_rng(0).normal(size=(60, 2))
    plot.decision_boundary(model.fit(points), points, ax=ax)
    assert [text.get_text().replace("\u2212", "-") for text in ax.get_legend().texts] == ["-1", "1"]


def test_wide_rows_are_drawn_by_umap_with_their_centers(ax):
    rows = 9 * np.eye(8).repeat(30, axis=0) + np.random.default_rng(0).normal(size=(240, 8))
    model = coterie.KMeans(8, init=9 * np.eye(8)).fit(rows)
    plot.clusters(rows, model=model, ax=ax)
    points, centers = (np.asarray(drawn.get_offsets()) for drawn in ax.collections)
    assert ax.get_xlabel() == "UMAP 1"
    assert (coterie.core.nearest_row(points, centers)[0] == model.labels_).all()
