"""Summaries and pictures that explain clusters to a reader."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import coterie
from coterie import cluster_summary, plot
from helpers import blobs

LABELS = np.arange(90) % 4 - 1
TABLE = pd.DataFrame(blobs(90, 2, 3), columns=["size", "<b>"])
MIXED = TABLE.assign(kind=np.array(["u", "v", None, "w"], object)[LABELS], size=TABLE["size"][1:])


@pytest.fixture
def ax():
    return Figure(figsize=(8, 6)).subplots()


def test_typical_rows_the_frame_and_the_notebook_view():
    summary = pickle.loads(pickle.dumps(cluster_summary(TABLE, LABELS)))
    assert summary.effects.shape == summary.means.shape
    for label, rows in enumerate(summary.typical_rows):
        own = TABLE[label == LABELS]
        assert_array_equal(rows, own.index[cdist(own, own).sum(axis=1).argsort()[:3]])
    frame = summary.to_frame()
    assert_allclose(frame[["mean size", "<b>"]], TABLE.groupby(LABELS).mean()[1:])
    assert frame["size"].to_dict() == {0: 23, 1: 22, 2: 22}
    assert "&lt;b&gt;" in summary._repr_html_()
    assert "<b>" not in summary._repr_html_()


def test_typical_rows_of_a_sample_are_numbered_as_in_the_table():
    labels = np.arange(3000) % 3
    summary = cluster_summary(blobs(3000, 2, 3), labels, sample_size=90)
    assert [set(labels[rows]) for rows in summary.typical_rows] == [{0}, {1}, {2}]


def test_profiles_show_the_deviations_of_the_means(ax):
    plot.profiles(MIXED, LABELS, ax=ax)
    expected = (TABLE["<b>"].groupby(LABELS).mean()[1:] - TABLE["<b>"].mean()) / TABLE["<b>"].std(
        ddof=0
    )
    assert_allclose(ax.images[0].get_array()[1], expected)
    assert [text.get_text() for text in ax.get_yticklabels()][2:] == ["kind=u", "kind=v", "kind=w"]


def test_a_mixed_table_is_drawn_whole(ax):
    plot.clusters(MIXED, model=coterie.KPrototypes(3, random_state=0).fit(MIXED), ax=ax)
    assert np.isfinite(ax.collections[0].get_offsets()).all(axis=1).sum() == 90


@pytest.mark.parametrize("by_name", [False, True])
def test_maps_have_longitude_across(ax, by_name):
    places = np.array([[0.9, 0.1], [0.8, 0.2], [0.7, 0.4]])
    if by_name:
        plot.clusters(pd.DataFrame(places, columns=["Lat", "Longitude"]), [0, 0, 1], ax=ax)
    else:
        plot.clusters(places, model=coterie.KMeans(2, metric="haversine").fit(places), ax=ax)
    assert_allclose(ax.collections[0].get_offsets(), places[:, ::-1])
    assert ax.get_xlabel().lower() == "longitude"


def test_many_clusters_have_their_numbers_on_the_plot(ax):
    points = np.arange(40.0).reshape(20, 2)
    plot.clusters(points, np.arange(20), ax=ax)
    assert_array_equal([text.get_position() for text in ax.texts], points)
    assert [text.get_text() for text in ax.texts] == list(map(str, range(20)))


@pytest.mark.parametrize(
    "model", [coterie.DecisionTreeClassifier(), coterie.C45Classifier()], ids=repr
)
def test_a_tree_s_category_labels_do_not_overprint(model, ax):
    jobs = np.array(
        [f"senior {job}" for job in ["accountant", "baker", "carpenter", "dentist", "engineer"]]
    )
    table = pd.DataFrame({"job": jobs[np.arange(90) % 5]})
    plot.tree(model.fit(table, np.arange(90) % 5 % 3), ax=ax)
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_reachability_draws_a_patch_for_each_run_of_a_label():
    model = coterie.OPTICS(min_samples=2).fit([[0], [1], [2], [20], [21], [22]])
    ax = coterie.plot.reachability(model, ax=Figure().subplots())
    assert len(ax.collections) == 2
    assert ax.get_ylim() == (0, 1.05 * 18)


@pytest.mark.parametrize("lib", [coterie.tree, sklearn.tree])
def test_plot_tree_takes_scikit_learns_options(lib):
    model = lib.DecisionTreeClassifier().fit([[1], [3]], ["no", "$yes$"])
    boxes = coterie.tree.plot_tree(
        model,
        feature_names=["age"],
        filled=True,
        fill_colors=["red", "blue"],
        ax=Figure().subplots(),
    )
    assert boxes[0].get_text().startswith("age\ngini = 0.5")
    assert boxes[2].get_text().endswith(r"class = \$yes\$")
    assert boxes[2].get_bbox_patch().get_facecolor() == (1, 0, 0, 1)
