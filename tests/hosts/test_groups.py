"""The recipe for many groups, against the real Polars and Spark. Spark needs Java 17 or later."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.cluster import KMeans

from recipes import run_recipe

pytestmark = [pytest.mark.hosts, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def recipe():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        for name in ("OMP_NUM_THREADS", "COTERIE_NUM_THREADS"):
            patch.delenv(name, raising=False)
        variables = run_recipe("Polars and Spark")
        yield variables
        variables["spark"].stop()


def test_each_group_gets_scikit_learn_s_labels(recipe):
    for shop in recipe["labeled"].filter(recipe["pl"].col("shop") < 100).partition_by("shop"):
        expected = KMeans(3, random_state=0).fit_predict(shop.select("price", "weight"))
        assert_array_equal(shop["cluster"], expected)


def test_a_spark_task_uses_one_thread(recipe):
    def count_threads(bucket):
        import psutil

        import coterie

        rows, process = np.random.default_rng(0).random((100_000, 2)), psutil.Process()
        before = process.num_threads()
        coterie.fit_groups(coterie.KMeans(3), rows, np.arange(len(rows)) % 1000)
        return bucket[["sale"]].assign(started=process.num_threads() - before, threads=limit())

    def limit():
        import threadpoolctl

        pools = threadpoolctl.ThreadpoolController().select(user_api="coterie").info()
        return pools[0]["num_threads"]

    buckets = recipe["table"].limit(4).groupBy("sale")
    found = buckets.applyInPandas(count_threads, "sale long, started int, threads int").collect()
    assert [(row.started, row.threads) for row in found] == [(0, 1)] * 4
