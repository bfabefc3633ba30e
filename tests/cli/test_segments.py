"""Next month's work: numbers that stay, limits, weights, scores and the page."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import coterie

TRUTH = np.minimum(np.arange(240) % 4, 2)
_NOISE = np.random.default_rng(0).normal(size=(240, 2))
TABLE = pd.DataFrame(
    {
        "size": (1000 * (30 * (TRUTH == 1) + _NOISE[:, 0])).round(1),
        "share": (30 * (TRUTH == 2) + _NOISE[:, 1]).round(3),
        "kind": np.array(["u", "v", "w"])[TRUTH],
        "shop": np.array(["east", "west", "north"])[np.arange(240) % 3],
    }
)


@pytest.fixture(autouse=True)
def table(in_scratch_folder):
    TABLE.to_csv("in.csv", index=False)


def labels(path="out.csv"):
    return pd.read_csv(path)["cluster"].to_numpy()


@pytest.mark.parametrize("flags", ["", "--by shop", "--method mixture", "--method agglomerative"])
def test_like_keeps_the_numbers(command, report, flags):
    by = flags if "by" in flags else ""
    command(f"cluster in.csv -k 3 --seed 0 {by} --save-model old.npz -o old.csv")
    for seed in 1, 2, 3:
        found = report(
            f"cluster in.csv -k 3 --seed {seed} {flags} --like old.npz "
            "--save-model old.npz -o out.csv"
        )
        assert found["kept"] == 1
        assert_array_equal(labels(), labels("old.csv"))
    assert_array_equal(coterie.load("old.npz").predict(TABLE), labels())
    shown = command(f"cluster in.csv -k 4 --seed 0 {by} --like old.npz -o out.csv").stdout
    assert f"{np.mean(labels() == labels('old.csv')):.1%} of the rows" in shown
    assert labels().max() == 3


def test_limits_and_weights(command, report):
    command("cluster in.csv -k 3 --min-size 70 --max-size 90 -o out.csv")
    assert sorted(np.bincount(labels()))[::2] == [70, 90]
    assert (
        "raise max_size to 80"
        in command("cluster in.csv -k 3 --max-size 9 -o out.csv", status=1).stderr
    )
    TABLE.assign(visits=TRUTH + 0.5).to_csv("weighed.csv", index=False)
    found = report(
        "cluster weighed.csv -k 1 --weights visits --scale none --save-model m.npz -o out.csv"
    )
    assert {"column": "visits", "why": "weights"} in found["left_out"]
    center = np.average(TABLE[["size", "share"]], axis=0, weights=TRUTH + 0.5)
    assert_allclose(coterie.load("m.npz").estimators_[0].cluster_centers_[0], center)
    assert (
        "negative weight in row"
        in command("cluster in.csv -k 2 --weights share -o out.csv", status=1).stderr
    )
    assert (
        "takes no weights"
        in command(
            "cluster in.csv -k 2 --method agglomerative --weights size -o out.csv", status=2
        ).stderr
    )


@pytest.mark.parametrize("scale", ["robust", "quantile"])
def test_the_summary_is_in_the_table_s_units_under_any_scale(report, scale):
    found = report(
        f"cluster in.csv -k 3 --scale {scale} --numeric-only --save-model m.npz -o out.csv"
    )
    assert_allclose(found["summary"]["means"], TABLE[["size", "share"]].groupby(labels()).mean())
    assert_array_equal(coterie.load("m.npz").predict(TABLE), labels())


def test_k_is_chosen_by_group_and_failures_are_summed_up(command):
    lone = TABLE[:20].assign(shop=[f"stall {row}" for row in range(20)])
    pd.concat([TABLE, lone]).to_csv("in.csv", index=False)
    result = command("cluster in.csv -k auto --by shop --seed 0 -o out.csv", status=1)
    assert re.findall("Error: (.*) .first", result.stderr) == [
        "20 group(s) have no labels: too_few_rows"
    ]
    east = TABLE["shop"] == "east"
    assert adjusted_rand_score(TRUTH[east], labels()[:240][east]) == 1


@pytest.mark.parametrize(
    ("method", "name", "call"),
    [("kmeans", "distance", "transform"), ("mixture", "probability", "predict_proba")],
)
@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_scores(command, method, name, call, output):
    command(f"cluster in.csv -k 5 --method {method} --numeric-only --save-model m.npz -o old.csv")
    TABLE.assign(size=TABLE["size"][1:], share=TABLE["share"][1:]).to_csv("new.csv", index=False)
    command(f"predict m.npz new.csv --scores -o {output}")
    found, model = (
        (pd.read_csv if output == "out.csv" else pd.read_parquet)(output),
        coterie.load("m.npz"),
    )
    expected = getattr(model.estimators_[0], call)(
        ((TABLE[model.columns_] - model.center_) / model.scale_).to_numpy()
    )
    assert_allclose(found[name], np.r_[np.nan, expected[np.arange(240), labels("old.csv")][1:]])


def test_train_reports_each_class(command, report):
    TABLE.assign(rare=np.arange(240) % 10 == 0).to_csv("in.csv", index=False)
    found = report("train in.csv --target rare --method logistic --seed 0")
    assert found["balanced_accuracy"] == 0.5
    assert [*found["classes"].values()] == [
        {"precision": 0.9, "recall": 1},
        {"precision": None, "recall": 0},
    ]
    assert found["confusion"] == [[216, 0], [24, 0]]
    result = command("train in.csv --target rare --method logistic")
    assert "size, share, kind, shop" in result.stdout
    assert "precision  recall" in result.stdout


@pytest.mark.parametrize("flags", ["", "--method mixture", "--method kmedoids", "--by shop"])
def test_like_starts_where_the_old_model_ended(command, report, rng, flags):
    table = pd.DataFrame(rng.normal(size=(240, 4)), columns=[*"abcd"]).assign(shop=TABLE["shop"])
    table.to_csv("in.csv", index=False)
    command(f"cluster in.csv -k 6 {flags} --exclude d --seed 0 --save-model old.npz")
    line = f"cluster in.csv -k 6 {flags} --like old.npz --seed 1 --save-model new.npz"
    assert report(line)["kept"] > (0.9 if "mixture" in flags else 0.999)
    table.assign(a=table["a"] * 1.1).to_csv("in.csv", index=False)
    assert "d" not in report(line)["columns"]
    assert_array_equal(coterie.load("new.npz").scale_, coterie.load("old.npz").scale_)


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-k 3 --method mixture",
        "-k 5 --metric cosine",
        "-k 5 --by shop --weights visits",
        "--method dbscan --eps 0.03 --min-samples 3",
        "--method agglomerative --linkage single --distance-threshold 0.05",
    ],
)
def test_like_alone_repeats_the_job(command, report, flags):
    TABLE.assign(visits=np.arange(240) % 7 + 0.5).to_csv("in.csv", index=False)
    command(f"cluster in.csv {flags} --save-model old.npz -o old.csv")
    report("cluster in.csv --like old.npz -o out.csv")
    assert_array_equal(labels(), labels("old.csv"))


@pytest.mark.parametrize("flags", ["--method dbscan --eps 0.8", "-k 3 --metric cosine"])
def test_like_keeps_its_columns_in_a_wider_file(command, report, rng, flags):
    table = pd.DataFrame(rng.normal(size=(60, 3)), columns=[*"abc"])
    table[["a", "b"]].to_csv("in.csv", index=False)
    command(f"cluster in.csv {flags} --seed 0 --save-model old.npz")
    table.to_csv("in.csv", index=False)
    found = report("cluster in.csv --like old.npz -o out.csv")
    assert (found["columns"], found["kept"]) == (["a", "b"], 1)
