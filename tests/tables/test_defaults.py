"""What a `TableModel` does with a real table when it is told nothing."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

import coterie
from coterie import DBSCAN, KMeans, LogisticRegression, TableModel
from coterie._tables import _search

N = 600
TRUTH = np.arange(N) % 3


@pytest.fixture
def table(rng):
    centers = np.array([[0, 0], [10, 10], [20, 20]])
    frame = pd.DataFrame(centers[TRUTH] + rng.normal(size=(N, 2)), columns=["a", "b"])
    return frame.assign(plan=np.array(["u", "v", "w"])[TRUTH])


def means(k=3, **settings):
    return KMeans(k, random_state=0, **settings)


def features(table, estimator=None, **options):
    """The rows as the estimator sees them."""
    return TableModel(estimator or means(), **options)._features(table)[0]


@pytest.mark.parametrize("n_levels", [2, 3, 10])
@pytest.mark.parametrize("scale", ["auto", "quantile"])
def test_a_category_varies_as_much_as_a_number(rng, n_levels, scale):
    table = {"x": rng.normal(size=N), "c": np.char.add("c", (np.arange(N) % n_levels).astype(str))}
    variances = features(table, scale=scale).var(axis=0)
    assert variances[1:].sum() == pytest.approx(variances[0], rel=0.02)


def test_rare_levels_are_pooled_unless_the_column_is_named(table):
    table["town"] = [f"t{row % 4}" if row >= 60 else f"village {row}" for row in range(N)]
    model = TableModel(means()).fit(table)
    assert model._schema.level_names(3) == ["t0", "t1", "t2", "t3", "(other)"]
    assert_array_equal(model.predict(table.assign(town="new")), model.labels_)
    assert features(table, include=["town"]).shape[1] == 2 + 3 + 64


@pytest.mark.parametrize(
    ("name", "cells", "why"),
    [
        ("contact", [f"p{row % 9}@example.com" for row in range(N)], "identifier: addresses"),
        ("note", [f"it came on day {row % 50} of the year" for row in range(N)], "free text"),
        ("Customer Name", [f"Ada {row % 40}" for row in range(N)], "identifier, by its name"),
        ("order", [f"A{row // 3}" for row in range(N)], "identifier: text that hardly repeats"),
        ("customerid", np.arange(N) // 3, "identifier, by its name"),
        ("mobile", 447_900_000_000 + np.arange(N) // 3 * 977, "identifier, by its name"),
        ("ref", [f"DE8937040044053201{row % 20:02}" for row in range(N)], "identifier: addresses"),
        ("huge", [10**20 + row for row in range(N)], "identifier: numbers of 16 digits"),
        ("order date", 45_296 + np.arange(N) // 3, "date"),
        ("country", ["NO"] * N, "it has only one value"),
        ("rare", [1.5, 2.5] * 10 + [None] * (N - 20), "nearly empty"),
        ("account", 2024 * 10**14 + 7 * np.arange(N), "identifier: numbers of 16 digits"),
    ],
)
def test_what_stays_out(table, name, cells, why):
    model = TableModel(means()).fit(table.assign(**{name: cells}))
    assert model.columns_ == ["a", "b", "plan"]
    assert model.left_out_[name].startswith(why)


def test_include_adds_a_column_and_numeric_only_takes_the_text_away(table):
    table = table.assign(id=np.arange(N))
    assert TableModel(means(), include=["id"]).fit(table).columns_ == ["a", "b", "plan", "id"]
    assert TableModel(means(), numeric_only=True).fit(table).columns_ == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "cells"),
    [("Postcode", [3067.0, 3068.0, 90210.0]), ("area", ["02134", "10001", "90210"])],
)
def test_codes_are_categories(table, name, cells):
    model = TableModel(means()).fit(table.assign(**{name: np.array(cells)[TRUTH]}))
    assert {float(own) for own in model.cluster_centers_[:, 3]} == {*map(float, cells)}
    assert len(model._schema.level_names(3)) == 3
    with pytest.warns(UserWarning, match="is used as a number"):
        model.set_params(numeric_only=True).fit(table.assign(**{name: np.array(cells)[TRUTH]}))


def test_a_few_numbers_beside_a_word_are_a_category(table):
    model = TableModel(means()).fit(table.assign(children=np.array(["0", "1", "3+"])[TRUTH]))
    assert model._schema.level_names(3) == ["0", "1", "3+"]


def test_counts_and_flags_are_no_identifiers(table, rng):
    counts = rng.choice(10**7, N, replace=False)
    more = {"Number of staff": counts, "lines_code": counts // 7000, "has_id": TRUTH % 2}
    assert TableModel(means()).fit(table.assign(**more)).columns_[3:] == [*more]


def test_ranks_are_features_and_a_shuffled_counter_is_not(table, rng):
    def columns(**more):
        return TableModel(means()).fit(table.assign(**more)).columns_[3:]

    assert columns(rank=np.arange(N) + 1, visitor=np.arange(N)) == ["rank"]
    assert columns(cost=rng.permutation(N) + 1, crime=rng.permutation(N) + 1) == ["cost", "crime"]
    assert columns(visitor=rng.permutation(N) + 1) == []


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (DBSCAN(0.3), {}),
        (coterie.MeanShift(bandwidth=1), {}),
        (coterie.AgglomerativeClustering(None, distance_threshold=9), {}),
        (KMeans(2, init=[[0, 0], [1, 1]]), {}),
        (means(metric="cosine"), {}),
        (means(), {"scale": "none"}),
    ],
    ids=repr,
)
def test_a_length_of_the_users_own_keeps_its_meaning(table, rng, estimator, options):
    table["b"] = rng.lognormal(0, 2, N)
    numbers = table[["a", "b"]]
    is_scaled = not options and getattr(estimator, "metric", "") != "cosine"
    expected = (numbers - numbers.mean()) / numbers.std(ddof=0) if is_scaled else numbers
    assert_allclose(features(table, estimator, **options), expected)


def test_a_classifier_always_gets_the_categories(table):
    model = TableModel(coterie.KNeighborsClassifier(metric="cosine"), scale="none")
    assert model.fit(table, TRUTH).columns_ == ["a", "b", "plan"]


def test_a_long_tail_is_compressed_and_a_small_cluster_is_not(rng):
    tail = rng.lognormal(0, 2, 2000)
    apart = rng.normal(size=2000) + 40 * (np.arange(2000) < 60)
    mistake = np.r_[9999999, rng.normal(size=1999)]
    X = features({"tail": tail, "apart": apart, "mistake": mistake})
    assert np.abs(X[:, 0]).max() < 7 < tail.max() / tail.std()
    assert_allclose(X[:, 1], (apart - apart.mean()) / apart.std())
    assert X[1:, 2].std() > 0.8
    model = TableModel(means(1)).fit({"tail": tail})
    assert np.median(tail) < model.cluster_centers_.item() < tail.mean()


def test_a_rare_flag_is_as_long_as_a_common_one():
    X = features({"rare": np.arange(N) % 100 // 99, "common": np.arange(N) % 2 * 50})
    assert_allclose(np.ptp(X, axis=0), 2)


@pytest.mark.parametrize("prefix", ["x", "pixel"])
def test_pixels_stay_in_proportion(rng, prefix):
    pixels = load_digits().data[:300]
    if prefix == "pixel":  # Their names alone show it.
        pixels = pixels + rng.normal(0, 0.01, pixels.shape)
    model = TableModel(means(1)).fit(pd.DataFrame(pixels).add_prefix(prefix))
    assert len(set(model.scale_[0, pixels.std(axis=0) > 0])) == 1


@pytest.mark.parametrize(
    "estimator",
    [
        means(),
        coterie.GaussianMixture(3, random_state=0),
        coterie.AgglomerativeClustering(3),
        coterie.HDBSCAN(30),
        coterie.Leiden(resolution=0.05, random_state=0),
        coterie.SpectralClustering(3, random_state=0),
        coterie.KMedoids(3, metric="gower", random_state=0),
    ],
    ids=repr,
)
def test_rows_with_holes_join_their_own_clusters(table, rng, estimator, tmp_path):
    holed = table.mask(rng.random(table.shape) < 0.25)
    is_usable = holed.notna().any(axis=1)
    model = TableModel(estimator).fit(holed)
    assert_array_equal(model.labels_ >= 0, is_usable)
    assert adjusted_rand_score(TRUTH[is_usable], model.labels_[is_usable]) == 1
    if hasattr(model, "predict"):
        coterie.save(model, tmp_path / "m.npz")
        assert_array_equal(coterie.load(tmp_path / "m.npz").predict(holed), model.labels_)


def test_filling_invents_no_cluster(rng):
    side = np.arange(N) % 2
    table = pd.DataFrame({"a": 20 * side + rng.normal(size=N), "b": rng.normal(size=N)})
    table.loc[: N // 3, "a"] = None
    assert TableModel(DBSCAN(0.4)).fit(table).labels_.max() == 1
    assert (np.abs(TableModel(means()).fit(table).cluster_centers_[:, 0] - 10) > 8).all()


def test_a_missing_category_is_not_the_commonest(table):
    table["plan"] = np.where(TRUTH == 2, "rare", "common")
    new = {"a": [None, 17.0], "b": [None, None], "plan": ["rare", None]}
    model = TableModel(means()).fit(table)
    assert_array_equal(model.predict(new), model.labels_[[2, 2]])
    assert (
        TableModel(LogisticRegression()).fit(table, TRUTH)._inputs(new)[1][0][2][1, 2:].sum() == 0
    )


def test_a_place_needs_both_coordinates():
    table = {"lat": [50, 50.1, 60, None, 60.2] * 5, "lon": [3, 3.1, 9, 9, 9.2] * 5}
    with pytest.warns(UserWarning, match="5 of 25 rows get no label"):
        model = TableModel(means(2, metric="haversine"), impute="mean").fit(table)
    assert_array_equal(model.labels_ < 0, np.arange(25) % 5 == 3)


def test_groups_place_their_own_incomplete_rows(table, rng):
    holed = table.assign(a=table["a"].mask(rng.random(N) < 0.3), shop=np.arange(N) % 2)
    for estimator in (means(), coterie.HDBSCAN(20)):
        labels = TableModel(estimator, by="shop").fit_predict(holed)
        assert adjusted_rand_score(TRUTH[::2], labels[::2]) == 1


def test_segments_do_not_depend_on_the_seed():
    digits = pd.DataFrame(load_digits().data[:800])
    found = [TableModel(KMeans(10, random_state=seed)).fit_predict(digits) for seed in range(3)]
    assert min(itertools.starmap(adjusted_rand_score, itertools.combinations(found, 2))) > 0.95


@pytest.mark.filterwarnings("ignore:5 row.* extreme values")
def test_a_sampled_start_keeps_a_small_distant_cluster(rng, monkeypatch):
    monkeypatch.setattr(_search, "_SAMPLE_ROWS", 500)
    X = rng.normal(size=(50_000, 2))
    X[1000:1005] += 300
    for seed in range(3):
        assert np.bincount(TableModel(KMeans(3, random_state=seed)).fit_predict(X)).min() == 5


@pytest.mark.parametrize(
    ("labels", "sales", "totals"),
    [
        (["a", "b", "c", "Total"], [1.5, 2, 4, 7.5], [3]),
        (["Grand Total", "a", "b", "c"], [7.5, 1.5, 2, 4], [0]),
        (
            ["a", "b", "East total", "c", "d", "West total", "Total"],
            [1, 2, 3, 4, 4, 8, 11],
            [2, 5, 6],
        ),
        ([*"abcdefghijkl", None], [*[1.5, 9] * 6, 63], [12]),
        (["Shell", "BP", "Eni", "Total"], [9.5, 2, 4, 11], []),
        (["a", "b", "c", "d"], [1, 2.5, 3, 6.5], []),
        (["BP", "Eni", "Total", "BP", "Total", "Eni", "Total"], [2, 3, 5, 8, 4.5, 6, 1], []),
        (["a", "b", "c", "All", "Source: a survey"], [1.5, 2, 4, 7.5, None], [3, 4]),
    ],
)
@pytest.mark.filterwarnings("ignore:rows? .* total", "ignore:1 of 5 rows")
def test_totals_are_not_clustered(labels, sales, totals):
    table = {"shop": labels, "sales": sales}
    model = TableModel(means(2)).fit(table)
    assert np.flatnonzero(model.labels_ < 0).tolist() == totals
    assert_array_equal(model.predict(table), model.labels_)
    assert TableModel(means(2), keep_totals=True).fit_predict(table)[:4].min() == 0


def test_the_search_beats_ten_plain_starts():
    X = load_digits().data[:500]
    found = TableModel(KMeans(15, random_state=0)).fit(X).estimators_[0].inertia_
    assert found < KMeans(15, n_init=10, random_state=0).fit(X).inertia_ * 0.999


def test_choose_k_takes_a_table_model(table):
    choice = coterie.choose_k(table.assign(id=np.arange(N)), clusterer=TableModel(KMeans()))
    assert (choice.best_k, choice.model.columns_) == (3, ["a", "b", "plan"])
    assert adjusted_rand_score(TRUTH, choice.model.predict(table)) == 1


def test_a_model_remembers_the_order_of_day_and_month():
    days = {"day": ["01/25/2024", "01/28/2024", "12/20/2024", "12/23/2024"]}
    model = TableModel(means(2), columns=["day"]).fit(days)
    assert_array_equal(
        model.predict({"day": ["12/01/2024 3:30 PM", "01/12/2024"]}), model.labels_[[2, 0]]
    )


@pytest.mark.parametrize("estimator", [coterie.DecisionTreeClassifier(), coterie.C45Classifier()])
def test_a_tree_keeps_the_names_of_columns_and_categories(table, estimator, tmp_path):
    model = TableModel(estimator, exclude=["a", "b"]).fit(table, TRUTH)
    coterie.save(model, tmp_path / "m.npz")
    for own in (model, coterie.load(tmp_path / "m.npz")):
        rules = coterie.export_text(own.estimators_[0])
        assert "plan in {u}" in rules or "plan = u" in rules


@pytest.mark.parametrize("other", ["CAF\u00c9", "caf\u00e9.", "cafe\u0301", "\uff43af\u00e9"])
def test_two_spellings_of_a_level_are_pointed_out(table, other):
    table["plan"] = [other, *(["caf\u00e9", "tea"][row % 2] for row in range(1, N))]
    with pytest.warns(UserWarning, match="'plan' has both .* count as two values"):
        TableModel(means()).fit(table)


def test_a_null_character_makes_no_level(table):
    table.loc[0, "plan"] += "\0"
    assert TableModel(means()).fit(table)._schema.level_names(2) == ["u", "v", "w"]


def test_one_huge_cell_costs_only_itself(table):
    table.loc[0, "plan"] = "x" * 10**7
    assert TableModel(means()).fit(table)._schema.levels[2].nbytes == 12
