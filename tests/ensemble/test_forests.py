import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.ensemble
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes, load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

import coterie
from coterie import (
    DecisionTreeClassifier,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    reference,
)
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    kinds,
    seeds,
)

KINDS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]
DIGITS, LABELS = load_digits(return_X_y=True)


def drawn_by_position(model):
    names = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    return dict.fromkeys(names if model.bootstrap else [], "samples are drawn by row position")


@parametrize_with_checks([kind(5) for kind in KINDS], expected_failed_checks=drawn_by_position)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@settings(max_examples=15)
@given(
    seeds,
    kinds,
    st.sampled_from([9, 49, 241]),
    st.sampled_from([0, 2, 5]),
    st.sampled_from([1, 4]),
    st.sampled_from([1, 3]),
    st.booleans(),
)
def test_each_split_is_the_best_of_its_feature(
    isa, dtype, seed, kind, n, k, fewest, tried, has_holes
):
    X, rng = awkward(kind, n, 3, dtype, seed), np.random.default_rng(seed)
    X[rng.random(X.shape) < 0.1 * has_holes] = np.nan
    y = rng.integers(k, size=n) if k else rng.standard_t(2, n)
    model = (RandomForestClassifier if k else RandomForestRegressor)(
        1, max_features=tried, min_samples_leaf=fewest, max_depth=3, random_state=seed
    ).fit(X, y)
    tree, counts = model[0].tree_, np.bincount(model.estimators_samples_[0], minlength=n)
    members = (model.decision_path(X)[0].toarray() * counts[:, None]).T
    assert_array_equal(members.sum(axis=1), tree.weighted_n_node_samples)
    loss = tree.impurity * tree.weighted_n_node_samples
    for node in np.flatnonzero(tree.children_left > 0):
        rows = members[node] > 0
        columns = [tree.feature[node]] if tried == 1 else slice(None)
        best = reference.best_split(
            X[rows][:, columns],
            y[rows],
            criterion=model.criterion,
            sample_weight=counts[rows],
            min_samples_leaf=fewest,
        )
        gain = loss[node] - loss[tree.children_left[node]] - loss[tree.children_right[node]]
        assert gain == pytest.approx(best.gain, abs=1e-9 * loss[node])


@pytest.mark.parametrize("kind", KINDS[:2])
def test_the_best_of_the_drawn_features_wins(kind, rng):
    """Bounds rule columns out, so give them copies of two close rivals."""
    for _ in range(20):
        y, x = rng.random(2000) < 0.5, rng.normal(size=(2000, 2))
        X = np.tile(x + 0.1 * y[:, None], 24)
        tree = (
            kind(1, max_features=16, max_depth=1, bootstrap=False, random_state=0)
            .fit(X, 1 * y)[0]
            .tree_
        )
        best = coterie.core.best_split(X[:, :2], y)
        assert (tree.feature[0] % 2, tree.threshold[0]) == (best.feature, best.threshold)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("n_drawn", [6, 30, 90])
def test_constant_features_count_among_the_drawn_as_in_scikit_learn(form, n_drawn):
    y = np.arange(40) % 2
    X = np.zeros((40, 100))
    X[:, 3], X[:20, 97] = y, y[:20]
    ours, theirs = (
        library.RandomForestClassifier(
            1000, max_features=n_drawn, max_depth=1, bootstrap=False, random_state=0
        ).fit(form(X), y)
        for library in (coterie, sklearn.ensemble)
    )
    # The better feature wins if it is drawn, and half of the time if neither is.
    neither = (100 - n_drawn) * (99 - n_drawn) / (100 * 99)
    share = n_drawn / 100 + neither / 2
    for forest in ours, theirs:
        assert forest.feature_importances_[[3, 97]] == pytest.approx([share, 1 - share], abs=0.05)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fewest", [1, 3])
@pytest.mark.parametrize("n_drawn", [1, 20, 60])
def test_rare_features_give_one_forest_dense_or_sparse(kind, fewest, n_drawn, rng):
    X = rng.poisson(0.02, (300, 400)) * rng.choice([-1.0, 1.0], 400)
    X[::9], y = X[1], rng.integers(3, size=300)
    dense, sparse = (
        kind(3, max_features=n_drawn, min_samples_leaf=fewest, random_state=0).fit(form, y)
        for form in (X, scipy.sparse.csr_array(X))
    )
    for one, other in zip(dense, sparse, strict=True):
        assert_array_equal(one.tree_.feature, other.tree_.feature)
        assert_array_equal(one.tree_.threshold, other.tree_.threshold)


@pytest.mark.parametrize("kind", KINDS)
def test_as_good_as_scikit_learns_in_less_memory(kind):
    X, y = (DIGITS, LABELS) if "Classifier" in kind.__name__ else load_diabetes(return_X_y=True)
    theirs, ours = (
        each(60, random_state=0).fit(X[::2], y[::2])
        for each in (getattr(sklearn.ensemble, kind.__name__), kind)
    )
    assert ours.score(X[1::2], y[1::2]) > theirs.score(X[1::2], y[1::2]) - 0.03
    assert np.corrcoef(ours.feature_importances_, theirs.feature_importances_)[0, 1] > 0.93
    assert_array_equal(ours.estimators_samples_, theirs.estimators_samples_)
    if len(X) > 1000:
        assert len(pickle.dumps(ours)) < 1.02 * len(pickle.dumps(theirs))


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("kind", KINDS)
def test_the_forest_is_the_mean_of_its_trees_at_any_thread_count(kind, form):
    X, y = form(DIGITS[:300]), LABELS[:300]
    method = "predict_proba" if "Classifier" in kind.__name__ else "predict"
    found = at_any_thread_count(
        lambda n_jobs: getattr(kind(7, random_state=0, n_jobs=n_jobs).fit(X, y), method)(X)
    )
    model = kind(3, random_state=0, warm_start=True).fit(X, y).set_params(n_estimators=7).fit(X, y)
    assert_allclose(found, np.mean([getattr(tree, method)(X) for tree in model], axis=0))
    assert_array_equal(model.apply(X)[:, 4], model[4].apply(X))


def test_out_of_bag_votes_come_from_trees_that_did_not_see_the_row():
    model = RandomForestClassifier(30, oob_score=True, random_state=0).fit(DIGITS, LABELS)
    unseen = [
        tree for tree, rows in zip(model, model.estimators_samples_, strict=True) if 9 not in rows
    ]
    assert_allclose(
        model.oob_decision_function_[9],
        np.mean([tree.predict_proba(DIGITS[9:10])[0] for tree in unseen], axis=0),
    )
    assert 0.9 < model.oob_score_ < 0.99


@pytest.mark.parametrize("change", ["order", "more rows", "weights", "max_samples"])
def test_a_warm_start_on_other_data_scores_no_row_that_a_tree_has_seen(change, rng):
    X, y = rng.normal(size=(300, 3)), rng.integers(2, size=300)
    model = RandomForestClassifier(40, oob_score=True, warm_start=True, random_state=0)
    model.fit(X[:250], y[:250]).set_params(n_estimators=80)
    rows = {"order": np.arange(250)[::-1], "more rows": np.arange(300)[::-1]}.get(
        change, range(250)
    )
    weights = rng.uniform(1, 2, 250) if change == "weights" else None
    model.set_params(max_samples=50 if change == "max_samples" else None)
    assert model.fit(X[rows], y[rows], weights).oob_score_ < 0.6  # The classes are random.
    assert [len(own) > 0 for own in model.estimators_samples_] == [False] * 40 + [True] * 40


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_a_warm_start_on_the_same_rows_scores_with_all_trees(form):
    X, y, options = DIGITS[:100], LABELS[:100], {"oob_score": True, "random_state": 0}
    warm = RandomForestRegressor(25, **options).fit(form(X), y)
    warm.set_params(n_estimators=30, warm_start=True).fit(form(X), y)
    assert warm.oob_score_ == RandomForestRegressor(30, **options).fit(form(X), y).oob_score_


def test_a_warm_start_refuses_other_classes_and_columns():
    X = pd.DataFrame({"u": [0, 1], "v": [1, 0]})
    model = RandomForestClassifier(2, warm_start=True).fit(X, ["b", "c"]).set_params(n_estimators=3)
    with pytest.raises(ValueError, match="needs the classes"):
        model.fit(X, ["a", "b"])
    with pytest.raises(ValueError, match="needs the features"):
        model.fit(X[["v", "u"]], ["b", "c"])
    assert len(model.fit(X, ["b", "c"])) == 3


@pytest.mark.parametrize("mark", ["?", "#N/A"])
def test_a_mark_among_numbers_in_text_is_a_missing_value(mark):
    X, y = pd.DataFrame({"u": [mark, *map(str, range(40))]}), np.arange(41) > 20
    model = RandomForestClassifier(5, random_state=0).fit(X, y)
    assert model.predict(pd.DataFrame({"u": ["3.5", "33.5"]})).tolist() == [False, True]


@pytest.mark.parametrize("kind", KINDS)
def test_categories_and_missing_cells(kind, rng):
    table = pd.DataFrame(
        {"town": rng.choice([*"abcdef"], 400), "x": rng.normal(size=400), "z": rng.normal(size=400)}
    )
    table.loc[::5, "x"] = np.nan
    y = table["town"].isin([*"bd"]) + 2 * table["x"].isna()
    model = kind(20, max_features=1, random_state=0).fit(table[:300], y[:300])
    assert model.score(table[300:], y[300:]) > 0.85


@pytest.mark.parametrize("n", [1, 2, 64, 65, 1500])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_each_tree_grows_on_the_rows_that_numpy_draws(rng, n, is_weighted):
    X, weights = np.arange(n)[:, None], rng.random(n).round(1) + (np.arange(n) == 0)
    model = RandomForestRegressor(3).fit(X, X[:, 0], weights if is_weighted else None)
    for tree, rows in zip(model, model.estimators_samples_, strict=True):
        is_leaf = tree.tree_.children_left < 0
        drawn, counts = np.unique(rows, return_counts=True)
        assert_allclose(tree.tree_.value[is_leaf].ravel(), drawn)
        assert_array_equal(tree.tree_.weighted_n_node_samples[is_leaf], counts)


def test_weights_and_constraints(rng):
    X, y = rng.normal(size=(300, 4)), np.arange(300) < 30
    model = RandomForestClassifier(3, class_weight="balanced_subsample").fit(X, y)
    assert_allclose([tree.tree_.value[0, 0] for tree in model], 0.5)
    assert not RandomForestClassifier(3).fit(X, y, ~y).predict(X).any()
    rising = RandomForestRegressor(5, max_features=1, monotonic_cst=[1, 0, 0, 0]).fit(
        X, X.sum(axis=1)
    )
    assert (rising.predict(X + np.eye(4)[0]) >= rising.predict(X)).all()


def test_best_first_growth_of_many_leaves(rng):
    X = rng.normal(size=(200_000, 1))
    assert (
        DecisionTreeClassifier(max_leaf_nodes=300)
        .fit(X[:5000], X[:5000, 0] % 0.001 > 0.0005)
        .get_n_leaves()
        == 300
    )
    assert (
        coterie.DecisionTreeRegressor(max_leaf_nodes=150_000).fit(X, X[:, 0]).get_n_leaves()
        == 150_000
    )


def test_failed_allocations_and_ctrl_c():
    assert_survives_failed_allocations(
        lambda: RandomForestClassifier(2).fit(DIGITS[:40], LABELS[:40])
    )
    X = blobs(100_000, 9, 3)
    assert_ctrl_c_stops(lambda: RandomForestClassifier().fit(X, np.arange(len(X)) % 2))


def test_rows_that_every_tree_drew_have_no_out_of_bag_value(rng):
    X = rng.normal(size=(200, 2))
    regressor = coterie.RandomForestRegressor(4, oob_score=True, random_state=0)
    classifier = coterie.RandomForestClassifier(4, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="Some inputs do not have OOB scores"):
        regressor.fit(X, 500 + X[:, 0])
    with pytest.warns(UserWarning, match="Some inputs do not have OOB scores"):
        classifier.fit(X, X[:, 0] > -1)
    drawn = np.all([np.isin(range(200), rows) for rows in regressor.estimators_samples_], axis=0)
    assert_array_equal(np.isnan(regressor.oob_prediction_), drawn)
    assert_array_equal(np.isnan(classifier.oob_decision_function_).all(axis=1), drawn)
    assert min(regressor.oob_score_, classifier.oob_score_) > 0.95
    with pytest.warns(UserWarning, match="Some inputs do not have OOB scores"):
        assert np.isnan(regressor.fit([[0]], [1]).oob_score_)


def test_the_out_of_bag_score_uses_the_sample_weights(rng):
    X, weights = rng.normal(size=(200, 2)), rng.choice([0, 1, 1.5], 200)
    y = np.where(weights > 0, X[:, 0] + rng.normal(size=200) > 0.5, X[:, 0] < 0)
    model = coterie.RandomForestClassifier(
        120, oob_score=True, class_weight={True: 1.2}, random_state=0
    )
    is_right = model.fit(X, y, weights).oob_decision_function_.argmax(axis=1) == y
    assert model.oob_score_ == pytest.approx(np.average(is_right, weights=weights))
    model.set_params(oob_score=lambda truth, predicted: (truth == predicted).mean())
    assert model.fit(X, y, weights).oob_score_ == pytest.approx(is_right[weights > 0].mean())
