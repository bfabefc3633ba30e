"""Times the Polars and Spark recipes of docs/hosts.md beside a scikit-learn call for each group.

    make hosts && build/hosts/venv/bin/python bench/compare/groups.py

Each job first runs on a few groups, so that starting Spark and its workers is not timed.
"""

import os
import sys
import time
from typing import Any

import numpy as np
import polars as pl
import sklearn.cluster
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import coterie

N_GROUPS, GROUP_ROWS, FEATURES = 2000, 100, ["price", "weight"]
SCHEMA = "sale long, cluster int"


def one_group(rows: Any) -> Any:
    return sklearn.cluster.KMeans(3, random_state=0).fit_predict(rows[FEATURES].to_numpy())


def many_groups(rows: Any) -> Any:
    model = coterie.KMeans(3, random_state=0)
    return coterie.fit_groups(model, rows[FEATURES], rows["shop"]).labels


def polars_usual(sales: pl.DataFrame) -> Any:
    labeled = sales.group_by("shop").map_groups(
        lambda shop: shop.with_columns(cluster=one_group(shop))
    )
    return labeled.sort("sale")["cluster"].to_numpy()


def polars_recipe(sales: pl.DataFrame) -> Any:
    return sales.with_columns(cluster=many_groups(sales))["cluster"].to_numpy()


def on_spark(sales: pl.DataFrame, key: Any, fit: Any) -> Any:
    def label(rows):
        rows = rows.sort_values("sale")
        return rows[["sale"]].assign(cluster=fit(rows))

    table = SparkSession.active().createDataFrame(sales.to_arrow())
    labeled = table.groupBy(key).applyInPandas(label, SCHEMA).toArrow()
    return labeled.sort_by("sale")["cluster"].to_numpy()


def spark_usual(sales: pl.DataFrame) -> Any:
    return on_spark(sales, "shop", one_group)


def spark_recipe(sales: pl.DataFrame) -> Any:
    return on_spark(sales, F.pmod(F.hash("shop"), 8), many_groups)


if __name__ == "__main__":
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    rng, n = np.random.default_rng(0), N_GROUPS * GROUP_ROWS
    sales = pl.DataFrame(
        {
            "sale": np.arange(n),
            "shop": rng.permutation(n) % N_GROUPS,
            "price": rng.normal(4 * rng.integers(3, size=n)),
            "weight": rng.normal(size=n),
        }
    )
    expected = None
    for job in (polars_usual, polars_recipe, spark_usual, spark_recipe):
        if job is spark_usual:
            SparkSession.builder.config("spark.ui.showConsoleProgress", False).getOrCreate()
        job(sales.filter(pl.col("shop") < N_GROUPS // 20))
        started = time.perf_counter()
        labels = job(sales)
        seconds = time.perf_counter() - started
        expected = labels if expected is None else expected
        print(f"{job.__name__}: {seconds:.3f} s, {np.mean(labels == expected):.2%} of labels agree")
