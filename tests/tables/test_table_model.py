import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing
from sklearn.cluster import Birch
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import coterie
from containers import polars_case
from coterie import GaussianMixture, KMeans, KPrototypes, LogisticRegression, TableModel
from coterie.cli import main
from helpers import SKLEARN_RELEASE

TRUTH = np.arange(180) % 3
_NOISE = np.random.default_rng(0).normal(size=(180, 2))
TABLE = pd.DataFrame(
    {
        "id": np.arange(180),
        "income": (1000 * (20 * (TRUTH == 1) + _NOISE[:, 0])).round(1),
        "share": (20 * (TRUTH == 2) + _NOISE[:, 1]).round(3),
        "kind": np.array(["ant", "bee", "cat"])[TRUTH],
        "shop": np.array(["east", "west"])[np.arange(180) % 2],
        "day": pd.date_range("2024-01-01", periods=180),
    }
)
NUMBERS = TABLE[["income", "share"]]
HOLED = TABLE.assign(share=TABLE["share"].where(TABLE["id"] != 7))
FORMS = [
    pd.DataFrame,
    polars_case(lambda pl: pl.from_pandas),
    pa.Table.from_pandas,
    lambda table: table.to_dict("list"),
]


def means(k=3):
    return KMeans(k, n_init=3, random_state=0)


@parametrize_with_checks(
    [TableModel(means(2)), TableModel(LogisticRegression(), impute="mean")],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("form", FORMS)
def test_it_does_what_the_command_line_does(form, tmp_path):
    HOLED.to_csv(source := tmp_path / "in.csv", index=False)
    flags = f"cluster {source} -k 3 --n-init 3 --seed 0 -o {tmp_path / 'out.csv'}"
    assert CliRunner().invoke(main, flags.split()).exit_code == 0
    expected = pd.read_csv(tmp_path / "out.csv")["cluster"].fillna(-1)
    model = TableModel(means()).fit(form(HOLED))
    assert model.columns_ == ["income", "share", "kind", "shop"]
    assert set(model.left_out_) == {"id", "day"}
    assert_array_equal(model.labels_, expected)
    assert_array_equal(found := model.predict(form(HOLED.iloc[:, ::-1])), expected)
    assert type(found) is np.ndarray
    distances = model.transform(form(HOLED))
    assert_array_equal(distances.argmin(axis=1), expected)


@pytest.mark.parametrize(
    ("scale", "scaler"),
    [
        ("standard", preprocessing.StandardScaler()),
        ("range", preprocessing.MinMaxScaler()),
        ("robust", preprocessing.RobustScaler()),
        ("quantile", preprocessing.QuantileTransformer(n_quantiles=1000)),
    ],
)
def test_the_scales_are_scikit_learn_s(scale, scaler, rng):
    if scale == "quantile" and SKLEARN_RELEASE > (1, 9):
        pytest.skip("later releases of scikit-learn interpolate quantiles in another way")
    table = pd.DataFrame(
        {"a": rng.lognormal(size=3000), "b": rng.integers(1, 30, 3000).clip(9, 20) + 0.5}
    )
    model, scaled = TableModel(means(), scale=scale).fit(table), scaler.fit_transform(table)
    inner = table["b"].between(10, 20)  # Ties at either end get the middle of their ranks, too.
    assert_allclose(
        model.transform(table)[inner], model.estimators_[0].transform(scaled)[inner], atol=1e-9
    )
    if scale != "quantile":
        assert_allclose((table - model.center_) / model.scale_, scaled, atol=1e-12)


@pytest.mark.parametrize("day", [TABLE["day"], TABLE["day"].dt.date, TABLE["day"].astype(str)])
def test_a_named_date_counts_days(day):
    model = TableModel(means(1), columns=["day"]).fit(TABLE.assign(day=day))
    assert_allclose(model.center_, [[19723 + 89.5]])


@pytest.mark.parametrize(
    "form",
    ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%Y", "%B %d, %Y", "%m/%d/%Y 0:00"],
)
def test_so_does_one_that_is_written_another_way(form):
    written = TABLE.assign(day=TABLE["day"].dt.strftime(form))
    model = TableModel(means(), columns=["day"]).fit(written)
    assert_array_equal(model.transform(written), model.transform(TABLE))
    assert_array_equal(model.predict(written), model.labels_)


def test_dates_that_have_two_readings_are_refused():
    with pytest.raises(ValueError, match="'02/01/2024', and no date in it shows whether"):
        TableModel(means(), columns=["day"]).fit({"day": TABLE["day"][:12].dt.strftime("%d/%m/%Y")})


@pytest.mark.parametrize(
    "estimator",
    [
        means(),
        GaussianMixture(3, random_state=0),
        Birch(threshold=0.05, n_clusters=3),
        KPrototypes(3, random_state=0),
    ],
    ids=repr,
)
@pytest.mark.parametrize("scale", ["auto", "robust"])
def test_groups_are_tables_of_their_own(estimator, scale):
    model = TableModel(estimator, by="shop", scale=scale).fit(TABLE)
    assert model.groups_ == [("east",), ("west",)]
    for shop in "east", "west":
        own = TABLE["shop"] == shop
        alone = TableModel(estimator, exclude="shop", scale=scale).fit(TABLE[own])
        assert_array_equal(model.labels_[own], alone.labels_)
    with pytest.warns(UserWarning, match="no group that the model knows"):
        labels = model.predict(TABLE.assign(shop=TABLE["shop"].where(TABLE["id"] > 0, "north")))
    assert_array_equal(labels, np.r_[-1, model.labels_[1:]])


def test_prototypes_get_text_categories_holes_and_scaled_numbers():
    table = HOLED.assign(code=pd.Categorical(TRUTH * 100))
    model = TableModel(KPrototypes(3, random_state=0), exclude=["shop"]).fit(table)
    assert model.columns_ == ["income", "share", "kind", "code"]
    assert adjusted_rand_score(TRUTH, model.labels_) == 1
    assert_array_equal(model.scale_ == 1, [[False, False, True, True]])


@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), RandomForestClassifier(9, random_state=0)], ids=repr
)
@pytest.mark.parametrize("by", [None, "shop"])
def test_classifiers(estimator, by):
    y = TABLE["kind"].where((TRUTH > 0) | (TABLE["shop"] == "east"), "elk")
    model = TableModel(estimator, exclude=["kind"], by=by).fit(TABLE, y)
    assert model.classes_.tolist() == ["ant", "bee", "cat", "elk"]
    assert_array_equal(
        model.classes_[model.predict_proba(TABLE).argmax(axis=1)], model.predict(TABLE)
    )
    assert_allclose(model.predict_proba(TABLE).sum(axis=1), 1)
    assert model.score(TABLE, y) > (0.99 if by else 0.8)
    assert_array_equal(np.delete(model.predict(HOLED), 7), np.delete(model.predict(TABLE), 7))
    with pytest.raises(ValueError, match=r"first: row 7.*'share'; set `impute`"):
        model.set_params(impute="none").fit(TABLE, y).predict(HOLED)


def test_grid_search():
    grid = {"estimator__C": [1e-6, 1], "scale": ["robust", "quantile"]}
    y = TRUTH == 1
    search = GridSearchCV(TableModel(LogisticRegression(), impute="median"), grid).fit(HOLED, y)
    assert (search.best_params_["estimator__C"], search.best_score_) == (1, 1)
    counts = {"estimator__n_components": [1, 2, 3]}
    search = GridSearchCV(TableModel(GaussianMixture(random_state=0)), counts).fit(TABLE)
    assert search.best_params_ == {"estimator__n_components": 3}


def test_extreme_cells_are_named():
    table = TABLE.assign(income=TABLE["income"].where(TABLE["id"] > 1, 9999999))
    with pytest.warns(UserWarning, match="2 row.* of 'income', such as 9999999.*scale='quantile'"):
        TableModel(means(), scale="standard", numeric_only=True).fit(table)
    TableModel(means(), scale="quantile").fit(table)


def test_errors_name_parameters_and_remedies(tmp_path):
    with pytest.raises(ValueError, match="no column 'age', which `columns` names"):
        TableModel(means(), columns=["age"]).fit(TABLE)
    with pytest.raises(ValueError, match="no column 'share'"):
        TableModel(means()).fit(TABLE).predict(TABLE[["income"]])
    with pytest.raises(TypeError, match="clusterer or a classifier"):
        TableModel(coterie.MARS()).fit(TABLE, TRUTH)
    with pytest.raises(TypeError, match=r"coterie\.TableModel"):
        coterie.save(make_pipeline(means()).fit(NUMBERS), tmp_path / "model.npz")


def test_the_command_line_applies_a_saved_one_and_it_opens_without_pyarrow(tmp_path):
    model = TableModel(LogisticRegression(), by="shop", exclude="kind").fit(TABLE, TABLE["kind"])
    coterie.save(model, path := tmp_path / "model.npz")
    TABLE.to_csv(source := tmp_path / "in.csv", index=False)
    CliRunner().invoke(main, f"predict {path} {source} --scores -o {tmp_path / 'out.csv'}".split())
    found = pd.read_csv(tmp_path / "out.csv")
    assert_array_equal(found["prediction"], TABLE["kind"])
    assert_allclose(found["probability"], model.predict_proba(TABLE).max(axis=1))
    code = (
        "import sys, coterie; sys.modules['pyarrow'] = None\n"
        f"print(coterie.load({str(path)!r}).columns_)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True) == "['income', 'share']\n"
    )


def test_durations_keep_the_unit_of_training():
    table = pd.DataFrame({"wait": pd.to_timedelta(np.arange(60), "D").astype("m8[ns]")})
    model = TableModel(means(), columns=["wait"]).fit(table)
    assert_array_equal(model.predict(table.astype("m8[s]")), model.labels_)


def test_a_longitude_is_known_by_its_name():
    model = TableModel(KMeans(1, metric="haversine")).fit({"lon": [0.5], "lat": [60.0]})
    with pytest.warns(UserWarning, match="outside the training range"):
        assert_allclose(6371 * model.transform({"lon": [10.5], "lat": [60.0]}), 555.4, atol=0.1)


def test_centers_are_in_the_table_s_own_values():
    model = TableModel(KPrototypes(3, random_state=0), exclude="shop").fit(TABLE)
    expected = [*map(pytest.approx, NUMBERS[TRUTH == 1].mean()), "bee"]
    assert model.cluster_centers_[model.labels_[1]].tolist() == expected


def test_a_lazy_frame_is_refused():
    pl = pytest.importorskip("polars")
    with pytest.raises(TypeError, match="call its collect"):
        TableModel(means()).fit(pl.from_pandas(TABLE).lazy())


def test_odd_tables_and_groups_are_refused_by_name():
    with pytest.raises(ValueError, match="column 'z'"):
        TableModel(means()).fit(TABLE.assign(z=1j))
    with pytest.raises(ValueError, match="In the group ant"):
        TableModel(LogisticRegression(), by="kind").fit(TABLE, TRUTH)
