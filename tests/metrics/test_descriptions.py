"""The traits of clusters, as sentences."""

import numpy as np
import pandas as pd
import pytest

from coterie import cluster_summary

LABELS = np.repeat([0, 1], [50, 950])


def flag(n_first, n_second):
    return np.r_[np.arange(50) < n_first, np.arange(950) < n_second].astype(int)


def describe(labels=LABELS, **columns):
    return cluster_summary(
        pd.DataFrame(columns), labels, measured=np.asarray(labels)[:, None]
    ).descriptions


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("AcceptedCmp5", flag(47, 23), "94% accepted cmp5, against 7% overall."),
        ("is_senior", flag(5, 495), "Only 10% are senior, against 50% overall."),
        ("speed_trap", flag(50, 0), "Speed trap is yes for 100%, against 5% overall."),
        ("sex", flag(0, 948), "Sex is 1 for 0%, against 95% overall."),
        ("age>=65", flag(3, 0), "Age>=65 is yes for 6%, against under 1% overall."),
        (
            "plan",
            np.array(["a", "b=c"])[flag(40, 60)],
            "Plan is “b=c” for 80%, against 10% overall.",
        ),
        ("pH", 7 - 2.0 * flag(50, 0), "Lower pH: 5.00 on average, against 6.90 overall."),
        (
            "Year",
            1990 + 20 * flag(50, 200),
            "Later year: 2010.0 on average, against 1995.0 overall.",
        ),
        ("Pay", 2e4 + 6e4 * flag(50, 0), "Higher pay: 80,000 on average, against 23,000 overall."),
        ("mass", 2e-30 * flag(50, 0), "Higher mass: 2.00e-30 on average, against 1.0e-31 overall."),
    ],
)
def test_a_trait_is_a_sentence(name, values, expected):
    assert describe(**{name: values})[0] == [expected]


def test_columns_that_say_the_same_thing_appear_once(rng):
    services = {
        name: np.where(LABELS == 0, "no internet", rng.choice(["yes", "no"], 1000))
        for name in ("backup", "support", "movies")
    }
    dollars = rng.normal(20 + 60 * LABELS, 5)
    found = describe(**services, dollars=dollars, euros=0.9 * dollars, age=rng.normal(99 * LABELS))
    assert [sentence.split()[:2] for sentence in found[0]] == [
        ["Backup", "is"],
        ["Lower", "age:"],
        ["Lower", "dollars:"],
    ]


def test_a_share_of_few_values_says_so():
    (found,), _ = describe(left=np.where(np.arange(1000) % 2, np.nan, flag(50, 0)))
    assert found == "Left is yes for 100%, against 5% overall, among the rows that have a value."


def test_no_description_is_blank(rng):
    assert describe(x=flag(25, 475))[0][0].startswith("No single column sets it apart")
    assert describe(np.zeros(1000, int), x=flag(25, 475)) == [["It holds all the rows."]]
    middle = describe(np.arange(900) % 3, age=20.0 + 20 * (np.arange(900) % 3))[1]
    assert middle == ["Mid-range age: 40 on average, against 40 overall."]
    embedding = {f"emb[{item}]": rng.normal(LABELS) for item in range(40)}
    assert "no named column" in describe(**embedding)[0][0]
