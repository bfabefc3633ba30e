"""`coterie compare`. Each method starts a Python, so the tests try few."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import scale

from coterie import KMeans
from coterie.cli import _compare
from coterie.cli._isolating import run_isolated
from helpers import IS_EMULATED


@pytest.fixture(autouse=True)
def moons(in_scratch_folder):
    X, y = make_moons(300, noise=0.04, random_state=0)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "side": y})
    frame.assign(name=np.array(["<b>", "$\\up$"])[y]).to_csv("in.csv", index=False)
    return X, y


@pytest.fixture
def in_process(monkeypatch):
    def run(trial, _):
        return {name: value for part in trial() for name, value in part.items()} | {"status": "ok"}

    monkeypatch.setattr(_compare, "run_isolated", run)


def test_scores_and_a_failure_beside_them(report, moons):
    found = report(
        "compare in.csv --truth side -k 2 --seed 1 --method kmeans,hdbscan,bregman "
        "--exclude name --set n_init=1 "
        "--set divergence=kl --set min_cluster_size=10 --report out.html"
    )
    hdbscan, kmeans, bregman = found["methods"]
    X = scale(moons[0])
    labels = KMeans(2, random_state=1).fit_predict(X)
    assert found["columns"] == ["a", "b"]
    assert kmeans["silhouette"] == pytest.approx(silhouette_score(X, labels))
    assert kmeans["adjusted_rand"] == pytest.approx(adjusted_rand_score(moons[1], labels))
    assert (hdbscan["clusters"], hdbscan["noise"], hdbscan["adjusted_mutual_info"]) == (2, 0, 1)
    assert hdbscan["dbcv"] > 0 > kmeans["dbcv"]
    assert hdbscan["stability"] > 0.9
    assert bregman["status"].startswith("failed: ")
    assert Path("out.html").read_text("utf-8").count("<img") == 2


def test_the_methods_suit_the_file(command, report, in_process, rng):
    table = command("compare in.csv --exclude side --max-k 3").stdout.split("\n\n")[1].splitlines()
    assert {line.split()[0] for line in table[1:]} == {
        *["kmeans", "mixture", "kmedoids", "agglomerative", "spectral", "hdbscan", "leiden"]
    }
    np.save("wide.npy", rng.normal(size=(25, 60)))
    names = [row["method"] for row in report("compare wide.npy -k 2")["methods"]]
    assert sorted(names) == ["agglomerative", "kmeans", "kmedoids"]


def test_the_recommended_command_gives_the_best_clustering(command, report, in_process, moons):
    line = "compare in.csv --truth side --exclude name -k 2 --method kmeans,spectral --seed 0"
    found = report(line)
    assert [row["method"] for row in found["methods"]] == ["spectral", "kmeans"]
    assert found["methods"][0]["sizes"] == [150, 150]
    recommended = found["recommended"]["command"]
    assert command(line).stdout.rstrip().endswith(recommended)
    command(recommended.removeprefix("coterie "))
    assert adjusted_rand_score(moons[1], pd.read_csv("labeled.csv")["cluster"]) == 1


def test_the_recommendation_keeps_to_max_k(command, report, in_process, rng):
    centers = 15 * np.argwhere(np.ones((4, 2))) + np.repeat([[0, 0], [100, 100]], 4, axis=0)
    np.save("eight.npy", rng.normal(size=(240, 2)) + np.tile(centers, (30, 1)))
    line = "compare eight.npy --seed 0 --method hdbscan"
    assert report(f"{line},kmeans")["recommended"]["clusters"] == 8
    found = report(f"{line},auto --max-k 3")
    auto, hdbscan = found["methods"]
    assert (auto["score"], hdbscan["clusters"], "score" in hdbscan) == (1, 8, False)
    assert "hdbscan is not ranked" in found["notices"][0]
    again = report(found["recommended"]["command"].removeprefix("coterie "))
    assert again["clusters"] == auto["clusters"] <= 3
    assert "can be ranked" in command(f"{line} --max-k 3 --report out.html").stdout


def test_the_truth_changes_no_cluster(report, in_process):
    Path("few.csv").write_text("x,t\n0.5,a\n0.6,a\n5.5,b\n5.6,b\n9.5,\n9.6,\n,b\n")
    found = report("compare few.csv --truth t --method kmeans")
    row = found["methods"][0]
    assert (found["columns"], found["unused"]) == (["x"], 1)
    assert (row["clusters"], row["adjusted_rand"]) == (3, 1)
    Path("few.svm").write_text("0 1:1\n0 1:1.1\n0 1:1.2\n1 2:9\n")
    row = report("compare few.svm --truth label --method kmeans -k 2")["methods"][0]
    assert (row["adjusted_rand"], "silhouette" in row, "dbcv" in row) == (1, True, False)


def test_classifiers_score_as_in_train(report, in_process):
    flags = "in.csv --target name --exclude side --seed 3"
    rows = report(f"compare {flags} --method logistic --method tree --report out.html")["methods"]
    for row in rows:
        assert row["accuracy"] == report(f"train {flags} --method {row['method']}")["accuracy"]
    assert Path("out.html").read_text("utf-8").count(">Predicted<") == 2


@pytest.mark.skipif(IS_EMULATED, reason="starts two more Pythons")
def test_a_trial_ends_with_its_parent():
    code = (
        "import functools\nfrom coterie.cli._isolating import run_isolated\n"
        "trial = 'print(1, flush=True); import time; time.sleep(99)'\n"
        "run_isolated(functools.partial(exec, trial), 99)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline().strip() == b"1"
        parent.kill()
        parent.communicate(timeout=30)  # The pipe closes when the trial has ended too.


def test_a_slow_or_dying_process_gets_a_row(report):
    assert run_isolated(partial(time.sleep, 60), 0.05)["status"] == "out of time after 0.05 s"
    assert run_isolated(partial(os._exit, 7), 60)["status"].endswith("the code 7")
    found = report("compare in.csv --method kmeans -k 301", status=1)
    assert found["methods"][0]["status"].startswith("failed: ")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--method tree", "classifiers need --target"),
        ("--target name -k 2", "leave out"),
        ("--target name --max-k 2", "leave out"),
        ("--set color=red", "suits no method"),
        ("--set metric=haversine", "use `cluster`"),
        ("--time-limit nan", "number of seconds"),
        ("--method dbscan -k 3", "leave out -k"),
        ("--report out.png", "end the name"),
    ],
)
def test_mistakes_in_the_flags(command, flags, message):
    assert message in command(f"compare in.csv {flags}", status=2).output
