"""The methods, through `cluster`, `train` and `predict`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

import coterie
from coterie._io import _reading, _source
from coterie._tables import _search
from coterie.cli._methods import known_methods
from coterie.core._blockwise import _blocks
from coterie.core._data import _scratch

CLUSTERERS = known_methods(classifying=False)
CLASSIFIERS = known_methods(classifying=True)
TRUTH = np.arange(150) % 3
_NOISE = np.random.default_rng(0).normal(size=(150, 2))
TABLE = pd.DataFrame(
    {
        "name": [f"n{row}" for row in range(150)],
        "size": (1000 * (30 * (TRUTH == 1) + _NOISE[:, 0])).round(1),
        "share": (30 * (TRUTH == 2) + _NOISE[:, 1] + 10).round(3),
        "kind": np.array(["=u", "NA", "w x"])[TRUTH],
    }
)


@pytest.fixture(autouse=True)
def table(in_scratch_folder):
    TABLE.to_csv("in.csv", index=False)


def column(path="out.csv", name="cluster"):
    return pd.read_csv(path, keep_default_na=False, na_values=[""])[name].to_numpy()


def test_help_has_examples_first_and_then_headings(command):
    text = command("cluster --help").stdout
    parts = ["coterie cluster customers.csv", "Results:", "--plot", "Reading a file:", "--sheet"]
    assert sorted(parts, key=text.index) == parts
    assert "No such option" in command("cluster in.csv --heading x", status=2).stderr


def test_every_clusterer_has_a_method():
    kinds = [getattr(coterie, name) for name in coterie.__all__]
    names = {kind.__name__ for kind in kinds if hasattr(kind, "fit_predict")}
    assert names == {kind.__name__ for kind in CLUSTERERS.values()} - {"ChengChurch"} | {
        "TableModel",
        "BayesianGaussianMixture",
        "LocalOutlierFactor",
        "OneClassSVM",
    }


@pytest.mark.parametrize("method", [name for name in CLUSTERERS if name != "biclusters"])
def test_each_method_finds_the_clusters_and_finds_them_again(command, method):
    flags = {
        "dbscan": "--eps 0.4",
        "hdbscan": "",
        "optics": "--set cluster_method=dbscan --eps 0.4",
        "meanshift": "--bandwidth 1",
        "grid": "--n-intervals 4 --min-samples 1",
        "leiden": "--resolution 0.1",
    }.get(method, "-k 3")
    saving = "" if method in ("consensus", "optics", "spectral") else "--save-model m.npz"
    command(f"cluster in.csv --method {method} {flags} --seed 0 {saving} -o out.csv")
    assert adjusted_rand_score(TRUTH, column()) == 1
    if saving:
        TABLE.iloc[::-1, ::-1].to_csv("new.csv", index=False)
        command("predict m.npz new.csv -o again.csv")
        assert_array_equal(column("again.csv")[::-1], column())
        assert_array_equal(coterie.load("m.npz").predict(TABLE), column())


def test_biclusters_give_a_row_its_first(command):
    command("cluster in.csv --method biclusters -k 2 --seed 0 -o out.csv")
    members = coterie.ChengChurch(2, random_state=0).fit(TABLE[["size", "share"]]).rows_
    assert_array_equal(column(), np.select(members, [0, 1], -1))


@pytest.mark.parametrize("flags", ["", "--method mixture", "--criterion gap --max-k 5"])
def test_k_auto(report, flags):
    found = report(f"cluster in.csv -k auto --seed 0 {flags} -o out.csv")
    assert found["clusters"] == 3
    assert adjusted_rand_score(TRUTH, column()) == 1


@pytest.mark.parametrize(
    "flags", ["hdbscan", "leiden", "leiden -k auto", "agglomerative --distance-threshold 1"]
)
def test_a_max_k_that_cannot_be_kept_is_refused(command, flags):
    refusal = command(f"cluster in.csv --max-k 2 --method {flags}", status=2)
    assert "leave out --max-k" in refusal.output


def test_with_no_method_and_no_k_both_are_chosen(report, rng):
    found = report("cluster in.csv --seed 0 -o out.csv")
    assert (found["method"], found["clusters"]) == ("auto", 3)
    assert found["reason"].endswith(".")
    assert adjusted_rand_score(TRUTH, column()) == 1
    assert report("cluster in.csv -k 3 -o out.csv")["method"] == "kmeans"
    pd.DataFrame(rng.normal(size=(500, 3))).to_csv("blob.csv", index=False)
    for flags in ("", "-k auto"):
        found = report(f"cluster blob.csv {flags} --seed 0 -o out.csv")
        assert found["clusters"] == 1
        assert "no structure" in found["notices"][0]


def test_the_summary_is_in_the_tables_units(report):
    found = report("cluster in.csv -k 3 -o out.csv --plot out.png")
    expected = pd.get_dummies(TABLE.drop(columns="name")).groupby(column()).mean()
    assert_allclose(found["summary"]["means"], expected)
    assert found["left_out"] == [{"column": "name", "why": "identifier: text that hardly repeats"}]
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "flags", ["--method kmedoids --metric gower --exclude size,share", "--columns kind"]
)
def test_text_is_used_by_gower_or_on_request(report, flags):
    found = report(f"cluster in.csv -k 3 --seed 0 {flags} -o out.csv --save-model m")
    assert (found["columns"], found["summary"]["feature_names"][0]) == (["kind"], "kind==u")
    assert adjusted_rand_score(TRUTH, column()) == 1
    Path("new.csv").write_text("kind\nw x\nnew\n")
    assert "training never saw" in report("predict m new.csv -o again.csv")["notices"][0]
    assert column("again.csv")[0] == column()[2]


def test_haversine_takes_degrees(command):
    Path("in.csv").write_text("lat,lon\n0,179.9\n0,-179.9\n50,3\n")
    command(
        "cluster in.csv --method dbscan --metric haversine --eps 0.01 --min-samples 2 -o out.csv"
    )
    assert_array_equal(column(), [0, 0, -1])


@pytest.mark.parametrize("k", ["3", "auto"])
def test_groups_are_clustered_as_if_alone_and_a_bad_one_stops_no_other(report, k):
    shops = np.where(np.arange(150) < 90, "a", "b").astype(object)
    shops[:2] = "tiny", None
    table = TABLE.assign(shop=shops, size=TABLE["size"] + 1e9 * (shops == "b"))
    table.to_csv("in.csv", index=False)
    found = report(f"cluster in.csv -k {k} --by shop --seed 0 --save-model m -o out.csv", status=1)
    assert [group["key"] for group in found["failed_groups"]] == [{"shop": "tiny"}]
    assert np.isnan(column()[:2]).all()
    for shop in "ab":
        assert adjusted_rand_score(TRUTH[shops == shop], column()[shops == shop]) == 1
    assert report("predict m in.csv -o again.csv")["unlabelled"] == 2
    assert_array_equal(column("again.csv"), column())


def test_a_table_beyond_memory_goes_through_a_file_in_blocks(report, monkeypatch):
    for module in (_scratch, _blocks):
        monkeypatch.setattr(module, "fits_in_memory", lambda n_bytes: False)
    monkeypatch.setattr(_blocks, "CELLS_PER_BLOCK", 50)
    monkeypatch.setattr(_reading, "_SAMPLE_LINES", 10)
    monkeypatch.setattr(_reading, "batch_bytes", lambda wanted: 200)
    monkeypatch.setattr(_source, "available_memory", lambda: 10_000)
    found = report("cluster in.csv -k 3 --seed 0 --save-model m -o out.csv")
    assert "do not fit in memory" in found["notices"][0]
    numbers = scale(TABLE[["size", "share"]])  # The category adds nothing within a cluster.
    expected = coterie.KMeans(3, n_init=5, random_state=0).fit(numbers)
    assert found["inertia"] == pytest.approx(expected.inertia_)
    report("predict m in.csv -o again.csv")
    assert_array_equal(column("again.csv"), column())
    assert sorted(path.name for path in Path().iterdir()) == ["again.csv", "in.csv", "m", "out.csv"]


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_train_then_predict(report, method):
    iris = load_iris(as_frame=True)
    species = iris.target_names[iris.target]
    iris.data.assign(species=species).to_csv("iris.csv")
    found = report(f"train iris.csv --target species --method {method} --seed 0 --save-model m")
    assert found["left_out"][0]["why"].startswith("identifier")  # The index gives the class away.
    assert (0.7 if method == "perceptron" else 0.9) < found["accuracy"]["mean"] < 0.99
    iris.data.to_csv("new.csv", index=False)
    report("predict m new.csv -o out.csv")
    assert np.mean(column(name="prediction") == species) > (0.7 if method == "perceptron" else 0.92)


def test_the_score_is_of_held_out_rows(report, rng):
    TABLE.assign(coin=rng.integers(2, size=150)).to_csv("in.csv", index=False)
    assert report("train in.csv --target coin --method forest --seed 0")["accuracy"]["mean"] < 0.65


def test_predict_warns_of_other_units_and_names_a_lost_column(command):
    command("train in.csv --target kind --method tree --save-model m")
    TABLE.assign(share=TABLE["share"] * 100).to_csv("new.csv", index=False)
    assert (
        "150 value(s) of 'share' lie far outside" in command("predict m new.csv -o out.csv").stderr
    )
    TABLE.drop(columns="size").to_csv("new.csv", index=False)
    assert (
        "no column 'size', which the model"
        in command("predict m new.csv -o out.csv", status=1).stderr
    )
    command("predict m in.csv -o out.csv")
    assert column(name="prediction")[:3].tolist() == ["'=u", "NA", "w x"]


def test_predict_takes_a_model_that_python_saved(command):
    rows = TABLE[["share", "size"]]
    coterie.save(model := coterie.KNeighborsClassifier().fit(rows, TRUTH + 7), "m")
    command("predict m in.csv -o out.csv")
    assert_array_equal(column(name="prediction"), model.predict(rows))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cluster in.csv --method kmeans -o o.csv", "needs -k"),
        ("cluster in.csv -k 0 -o o.csv", "whole number from 1, or auto"),
        ("cluster in.csv -k 2 --method dbscan -o o.csv", "leave out -k"),
        (
            "cluster in.csv -k 2 --eps 1 -o o.csv",
            "--eps is not for --method kmeans, but for dbscan",
        ),
        ("cluster in.csv -k 2 --set speed=9 -o o.csv", "NAME=VALUE"),
        ("cluster in.csv -k 2 --set tol=-1 -o o.csv", "'tol' parameter"),
        ("cluster in.csv -k 2 --method kmedoids --metric nope -o o.csv", "nope"),
        ("cluster in.csv -k 2 --by nope -o o.csv", "no column 'nope', which --by names"),
        ("cluster in.csv -k 2 --columns name -o o.csv", "over 100 different texts"),
        ("cluster in.csv -k 2 --save-model in.csv -o o.csv", "is an input"),
        ("cluster in.csv -k 2 --impute method -o o.csv", "use mean or median"),
        ("cluster in.csv -k 2 --plot p.doc -o o.csv", ".png"),
        ("cluster in.csv -k 2 -o no/o.csv", "does not exist"),
        ("cluster in.csv -k 2", "name a file for the result"),
        ("cluster in.csv -k 2 --quote name -o o.csv", "--quote is for --report"),
        ("cluster in.csv -k 2 --sheet 2 -o o.csv", "no .xlsx workbook"),
        ("train in.csv --target kind --method auto -C 3", "name a method"),
        ("train in.csv --target size", "classes that repeat"),
        ("predict in.csv in.csv -o o.csv", "not a coterie model"),
    ],
)
def test_mistakes_get_a_message_and_leave_no_file(command, line, message):
    result = command(line, status=None)
    assert result.exit_code
    assert message in " ".join(result.stderr.split())
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


def test_a_large_table_starts_from_a_sample_unless_init_is_set(report, monkeypatch):
    monkeypatch.setattr(_search, "_SAMPLE_ROWS", 40)
    monkeypatch.setattr(_search, "_SAMPLE_ROWS_PER_CLUSTER", 1)
    for flags, is_sampled in (("", True), ("--set init=k-means++", False)):
        report(f"cluster in.csv -k 3 --seed 0 {flags} --save-model m -o out.csv")
        assert adjusted_rand_score(TRUTH, column()) == 1
        assert isinstance(coterie.load("m").estimators_[0].init, np.ndarray) == is_sampled


def test_a_model_knows_booleans_and_numbers_however_they_are_spelled(command):
    table = TABLE.assign(flag=TRUTH == 1, shop=np.arange(150) % 2)
    table.assign(flag=np.where(table.flag, "TRUE", "FALSE")).to_csv("in.csv", index=False)
    (new := table.astype({"shop": float})).to_csv("new.csv", index=False)
    command("cluster in.csv -k 2 --columns flag --by shop -o out.csv --save-model m")
    assert not command("predict m new.csv -o again.csv --keep-formulas").stderr
    assert_array_equal(column("again.csv"), column())
    assert coterie.load("m").predict(new).tolist() == column().tolist()
    with pytest.warns(UserWarning, match="150 cell.*'flag' hold a text that training never saw"):
        coterie.load("m").predict(new.assign(flag="yes"))


def test_a_model_remembers_what_marks_a_missing_cell(command):
    (table := TABLE.assign(size=TABLE["size"].mask(TRUTH == 0, -999))).to_csv("in.csv", index=False)
    command("cluster in.csv -k 2 --na -999 --impute none -o out.csv --save-model m")
    command("predict m in.csv -o again.csv")
    assert_array_equal(np.isnan(column("again.csv")), TRUTH == 0)
    assert_array_equal(coterie.load("m").predict(table) == -1, TRUTH == 0)


def test_latitude_and_longitude_come_in_the_order_of_the_flag(command):
    # Near the pole, 80 degrees of longitude are a shorter way than 9 of latitude.
    Path("in.csv").write_text("lon,lat\n0.5,89\n80,89\n0.5,80\n100,0\n")
    line = "cluster in.csv -o out.csv --method dbscan --metric haversine --eps .1 --min-samples 2"
    command(line, "--columns", "lat,lon")
    assert column().tolist() == [0, 0, -1, -1]
    command(line)
    assert column().tolist() == [0, 0, -1, -1]
    # Names that say nothing leave the order of the file.
    Path("in.csv").write_text("x,y\n0.5,89\n80,89\n0.5,80\n100,0\n")
    assert "'x' holds 100, which is beyond 90 degrees" in command(line, status=1).stderr


def test_nan_euclidean_is_scaled_like_euclidean(command):
    command("cluster in.csv -o out.csv --method dbscan --metric nan_euclidean --impute method")
    assert adjusted_rand_score(column(), TRUTH) == 1


def test_class_weights_go_by_the_names_of_the_classes(command):
    Path("in.csv").write_text("x,y\n" + "1.5,no\n1.5,no\n1.5,yes\n" * 5)
    command('train in.csv --target y --method tree --set class_weight={"yes":9} --save-model m')
    assert coterie.load("m").predict({"x": [1.5]}).tolist() == ["yes"]
    assert (
        "'Y'"
        in command(
            'train in.csv --target y --method tree --set class_weight={"Y":9}', status=1
        ).stderr
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-k 3 --set n_clusters=5", "with -k"),
        ("-k auto --criterion bic", "for --method mixture"),
        ("-k auto --criterion gap --method kmedoids --metric gower", "only --criterion silhouette"),
    ],
)
def test_flags_that_would_be_ignored_or_misapplied(command, flags, message):
    assert message in command(f"cluster in.csv -o out.csv {flags}", status=2).stderr


def test_a_picture_weighs_the_columns_as_gower_does(command, monkeypatch):
    drawn = []
    monkeypatch.setattr("coterie.plot.clusters", lambda points, *_, **__: drawn.append(points))
    command("cluster in.csv -k 3 --method kmedoids --metric gower -o out.csv --plot p.svg")
    assert_allclose(np.ptp(drawn[0], axis=0), np.ones(5))
