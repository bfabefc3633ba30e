"""The suites: how each reads its data sets, who takes part, and how an answer is scored."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import contenders
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

OURS = "coterie"
TEST_SHARE = 0.3


class Case(NamedTuple):
    name: str
    rows: Any  # An array or a data frame.
    truth: Any  # A table's classes, or a row for each reference labeling of a shape.


class Suite(NamedTuple):
    name: str
    title: str
    measure: str
    read: Callable[[Path], list[Case]]
    score: Callable[[Any, Case], float]
    contenders: dict[str, Any]
    clear_lead: float | None = None


def read_shapes(folder: Path) -> list[Case]:
    if not (path := folder / "shapes.npz").exists():
        return []
    arrays = dict(np.load(path))
    names = [key[:-2] for key in arrays if key.endswith(".X")]
    return [Case(name, arrays[f"{name}.X"], arrays[f"{name}.labels"]) for name in names]


def read_tables(folder: Path) -> list[Case]:
    """The rows are shuffled, since many files are sorted by class."""
    cases = []
    for path in sorted(folder.glob("*.parquet")):
        table = pd.read_parquet(path).sample(frac=1, random_state=0, ignore_index=True)
        classes = table.pop("truth").astype(str)
        cases.append(Case(path.stem, table, classes))
    return cases


def with_noise_apart(labels: Any) -> np.ndarray:
    """Give each row that is noise, or has no label, a cluster of its own."""
    labels = np.array(labels, float)
    return np.where(labels >= 0, labels, -1 - np.arange(len(labels))).astype(int)


def shape_score(*, tells_k: bool) -> Callable[[Any, Case], float]:
    def score(cluster: Any, case: Case) -> float:
        """Against the closest reference, on the rows that it does not call noise."""
        ks = [int(truth.max()) if tells_k else None for truth in case.truth]
        found = {k: with_noise_apart(cluster(case.rows, k)) for k in set(ks)}
        return max(
            adjusted_rand_score(truth[truth > 0], found[k][truth > 0])
            for k, truth in zip(ks, case.truth, strict=True)
        )

    return score


def table_score(*, tells_k: bool) -> Callable[[Any, Case], float]:
    def score(cluster: Any, case: Case) -> float:
        labels = cluster(case.rows, case.truth.nunique() if tells_k else None)
        return adjusted_mutual_info_score(case.truth, with_noise_apart(labels))

    return score


def held_out_accuracy(classify: Any, case: Case) -> float:
    held = np.random.default_rng(0).random(len(case.rows)) < TEST_SHARE
    predicted = classify(case.rows[~held], case.truth[~held], case.rows[held])
    return float((pd.Series(predicted).astype(str).to_numpy() == case.truth[held]).mean())


def on_tables(peers: dict[str, Any]) -> dict[str, Any]:
    return {name: contenders.after_encoding(cluster) for name, cluster in peers.items()}


SUITES = [
    Suite(
        "shapes-with-k",
        "Shapes, k given",
        "ARI",
        read_shapes,
        shape_score(tells_k=True),
        {OURS: contenders.auto_clustering, **contenders.GIVEN_K},
    ),
    Suite(
        "shapes-without-k",
        "Shapes, k unknown",
        "ARI",
        read_shapes,
        shape_score(tells_k=False),
        {OURS: contenders.auto_clustering, **contenders.WITHOUT_K},
    ),
    Suite(
        "tables-kmeans",
        "Tables, `cluster -k N`",
        "AMI",
        read_tables,
        table_score(tells_k=True),
        {
            OURS: contenders.cluster_command(),
            **on_tables({"k-means": contenders.GIVEN_K["k-means"]}),
        },
    ),
    Suite(
        "tables-with-k",
        "Tables, `cluster -k N --method auto`",
        "AMI",
        read_tables,
        table_score(tells_k=True),
        {OURS: contenders.cluster_command("--method", "auto"), **on_tables(contenders.GIVEN_K)},
    ),
    Suite(
        "tables-without-k",
        "Tables, `cluster`",
        "AMI",
        read_tables,
        table_score(tells_k=False),
        {OURS: contenders.cluster_command(), **on_tables(contenders.WITHOUT_K)},
    ),
    Suite(
        "train",
        "Tables, `train`",
        "accuracy",
        read_tables,
        held_out_accuracy,
        {OURS: contenders.train_command, **contenders.CLASSIFIERS},
        clear_lead=0.02,
    ),
]
