"""`coterie train`: its choice of a method, and what it says of the model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import coterie
from coterie._tables import _candidates, _validating


@pytest.fixture
def churn(rng, monkeypatch):
    monkeypatch.setattr(_candidates, "_N_TREES", 10)
    monkeypatch.setattr(_validating, "_MOST_DEALS", 1)
    contract, spend = rng.choice(["monthly", "yearly"], 600), rng.normal(5000, 1000, 600)
    odds = np.exp(2 * (contract == "monthly") + (spend - 5000) / 2000 - 2.5)
    table = pd.DataFrame({"contract": contract, "spend": spend, "noise": rng.normal(size=600)})
    table["left"] = np.where(rng.random(600) < odds / (1 + odds), "yes", "no")
    table.to_csv("in.csv", index=False)
    return table


def test_auto_picks_what_suits_the_table(report, churn, rng):
    found = report("train in.csv --target left --folds 2 --seed 0")
    assert found["accuracy"]["mean"] > found["accuracy"]["baseline"] - 0.02
    assert next(iter(found["importances"])) == "contract"
    X = rng.normal(size=(300, 2))
    pd.DataFrame(X).assign(y=np.hypot(*X.T) > 1.2).to_csv("rings.csv", index=False)
    found = report("train rings.csv --target y --folds 2 --seed 0 --save-model m")
    assert found["scale"] == "auto"
    assert (found["method"], found["accuracy"]["mean"] > 0.93) == ("svm", True)
    assert coterie.load("m").predict_proba({"0": [0.0], "1": [0.0]})[0, 0] > 0.9


def test_no_fold_chooses_with_its_held_out_rows(report, churn, monkeypatch):
    seen = []

    def choose(candidates, dataset, rows, seed):
        seen.append(rows)
        return candidates[0]

    monkeypatch.setattr(_validating, "choose_candidate", choose)
    report("train in.csv --target left --method tree --seed 0")
    assert np.bincount(np.concatenate(seen[:5])).tolist() == [4] * 600


def test_a_tree_is_pruned_unless_a_flag_limits_it(report, command, churn):
    pruned = report("train in.csv --target left --method tree --seed 0")
    whole = report("train in.csv --target left --set ccp_alpha=0 --seed 0")
    assert pruned["accuracy"]["mean"] > whole["accuracy"]["mean"] + 0.03
    assert 4 * len(pruned["rules"]) < len(whole["rules"])
    assert "contract in {" in command("train in.csv --target left --max-depth 1").stdout


def test_coefficients_are_in_the_tables_units_and_probabilities_by_class(report, command, churn):
    found = report("train in.csv --target left --method logistic --seed 0 --save-model m")
    weights = found["coefficients"]["yes"]
    columns = pd.get_dummies(churn.drop(columns="left"), prefix_sep="=")[[*weights]].astype(float)
    expected = 1 / (1 + np.exp(-(columns @ [*weights.values()] + found["intercepts"]["yes"])))
    command("predict m in.csv --probabilities -o out.csv")
    out = pd.read_csv("out.csv")
    assert_allclose(out["probability_yes"], expected)
    assert_allclose(out["probability_no"], 1 - expected)
    assert 0 < roc_auc_score(churn["left"], expected) - found["roc_auc"] < 0.03
    assert abs(found["importances"]["noise"]) < 0.01 < found["importances"]["spend"]
    printed = command("train in.csv --target left --method logistic").stdout
    for words in ("ROC AUC:", "Confusion matrix", "Importance:", "contract=monthly"):
        assert words in printed


def test_the_roc_auc_is_scikit_learns(rng):
    X, y = rng.normal(size=(200, 2)).round(), rng.integers(3, size=200)
    model = coterie.TableModel(coterie.LogisticRegression()).fit(X, y)
    expected = roc_auc_score(y, model.predict_proba(X), multi_class="ovr")
    assert _validating._roc_auc(_validating._scored(model, X, y)) == pytest.approx(expected)


def test_a_model_without_probabilities_says_so(command, churn):
    command("train in.csv --target left --method linear-svm --save-model m")
    assert "use --scores" in command("predict m in.csv --probabilities -o o.csv", status=2).stderr
