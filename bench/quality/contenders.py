"""coterie and its peers. A clusterer takes rows and k, or None for k, and returns labels."""

import contextlib
import tempfile
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from click.testing import CliRunner
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import coterie
import coterie.cli

Clusterer = Callable[[Any, int | None], Any]


def auto_clustering(X: np.ndarray, k: int | None) -> np.ndarray:
    return coterie.AutoClustering(k, random_state=0).fit_predict(X)


def run_commands(inputs: dict[str, pd.DataFrame], *lines: list[str]) -> pd.DataFrame:
    """Write the inputs to a new folder, run coterie there, and read its out.parquet."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, table in inputs.items():
            # Users' files have a column of row numbers, which must not become a feature.
            table.reset_index(names="id").to_parquet(name)
        for words in lines:
            result = CliRunner().invoke(coterie.cli.main, words, catch_exceptions=False)
            if result.exit_code:
                raise RuntimeError(f"coterie {' '.join(words)} failed: {result.output}")
        return pd.read_parquet("out.parquet")


def cluster_command(*flags: str) -> Clusterer:
    def cluster(table: pd.DataFrame, k: int | None) -> pd.Series:
        words = ["cluster", "rows.parquet", "--seed", "0", "-o", "out.parquet", *flags]
        return run_commands({"rows.parquet": table}, words + ["-k", str(k)] * bool(k))["cluster"]

    return cluster


def train_command(known: pd.DataFrame, classes: pd.Series, new: pd.DataFrame) -> pd.Series:
    return run_commands(
        {"known.parquet": known.assign(truth=classes), "new.parquet": new},
        ["train", "known.parquet", "--target", "truth", "--seed", "0", "--save-model", "model.npz"],
        ["predict", "model.npz", "new.parquet", "-o", "out.parquet"],
    )["prediction"]


def encoder_for(table: pd.DataFrame) -> ColumnTransformer:
    """The peers' preparation: numbers filled with the median and standardized, text one-hot."""
    numeric = table.select_dtypes("number").columns
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    scaled = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    return ColumnTransformer([("numbers", scaled, numeric)], remainder=one_hot)


def after_encoding(cluster: Clusterer) -> Clusterer:
    return lambda table, k: cluster(encoder_for(table).fit_transform(table), k)


def best_silhouette(X: np.ndarray, _: int | None) -> np.ndarray:
    fits = [KMeans(k, random_state=0).fit_predict(X) for k in range(2, min(21, len(X)))]
    scores = [silhouette_score(X, labels, sample_size=1000, random_state=0) for labels in fits]
    return fits[int(np.argmax(scores))]


def classifier(model: Any) -> Callable[..., np.ndarray]:
    def classify(known: pd.DataFrame, classes: pd.Series, new: pd.DataFrame) -> np.ndarray:
        return make_pipeline(encoder_for(known), model).fit(known, classes).predict(new)

    return classify


GIVEN_K: dict[str, Clusterer] = {
    "k-means": lambda X, k: KMeans(k, n_init=10, random_state=0).fit_predict(X),
    "mixture": lambda X, k: GaussianMixture(k, n_init=3, random_state=0).fit_predict(X),
    "genieclust": lambda X, k: import_module("genieclust").Genie(k).fit_predict(X),
    "lumbermark": lambda X, k: import_module("lumbermark").Lumbermark(k).fit_predict(X),
}
WITHOUT_K: dict[str, Clusterer] = {
    "k-means by silhouette": best_silhouette,
    "HDBSCAN": lambda X, _: HDBSCAN(min_cluster_size=15).fit_predict(X),
    "PLSCAN": lambda X, _: import_module("fast_plscan").PLSCAN().fit_predict(X),
}
CLASSIFIERS = {
    "logistic regression": classifier(LogisticRegression(max_iter=1000)),
    "forest": classifier(RandomForestClassifier(n_jobs=-1, random_state=0)),
    "boosting": classifier(HistGradientBoostingClassifier(random_state=0)),
}
