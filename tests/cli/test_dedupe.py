from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import coterie


@pytest.fixture
def vectors(rng):
    """Rows 40 to 59 are near rows 0 to 19, at any length."""
    X = rng.normal(size=(40, 48))
    return np.vstack([X, 3 * X[:20] + 0.5 * rng.normal(size=(20, 48))]).astype(np.float16)


@pytest.fixture
def documents(vectors):
    lists = pa.array([*vectors.astype(np.float32), None], pa.list_(pa.float32()))
    texts = [f"document number {row}" for row in range(61)]
    table = pa.table({"score": np.linspace(0, 9, 61), "body": texts, "vector": lists})
    pq.write_table(table, "in.parquet", row_group_size=25)
    return table


def test_an_embedding_is_compared_alone_by_cosine(report, command, documents, vectors):
    found = report("dedupe in.parquet --radius 0.05 -o out.parquet")
    assert pq.read_table("out.parquet")["duplicate_of"].to_pylist() == [*range(40), *range(20), 60]
    assert (found["duplicates"]["count"], found["not_compared"]) == (20, 1)
    farthest = coterie.pairwise_distances(vectors[40:], vectors[:20], "cosine").diagonal()
    row, first = int(farthest.argmax()), found["examples"][0]
    assert first["distance"] == pytest.approx(farthest.max(), rel=1e-4)
    assert first["texts"] == [f"document number {row + 40}", f"document number {row}"]
    printed = command("dedupe in.parquet --radius 0.05 --drop -o out.parquet").stdout
    assert "20 duplicate(s)" in printed
    assert f"from row {row}\n    document number {row + 40}" in printed
    assert pq.read_table("out.parquet").to_pydict() == documents.take([*range(40), 60]).to_pydict()


def test_an_array_keeps_its_type(command, vectors):
    np.save("in.npy", vectors)
    command("dedupe in.npy --radius 0.05 --drop -o out.npy")
    assert_array_equal(np.load("out.npy"), vectors[:40], strict=True)
    command("dedupe in.npy --radius 0.05 -o out.npy")
    assert_array_equal(np.load("out.npy")[:, -1], [*range(40), *range(20)])


@pytest.mark.parametrize("metric", ["hamming", "jaccard", "packed_hamming", "packed_jaccard"])
def test_bits(command, vectors, metric):
    X = np.packbits(vectors > 0, axis=1) if "packed" in metric else vectors > 0
    np.save("in.npy", X)
    kept = np.unique(coterie.find_duplicates(X, 0.2, metric=metric))
    command(f"dedupe in.npy --metric {metric} --radius 0.2 --drop -o out.npy")
    assert 40 <= len(kept) < 50
    assert_array_equal(np.load("out.npy"), X[kept], strict=True)
    failed = command(f"dedupe in.npy --metric {metric} --radius 6 -o out.csv", status=1)
    assert "a share from 0 to 1" in failed.stderr


RECORDS = """id,city,day,amount
1,Oslo,2024-01-05,10.0
2,Rome,2024-01-05,10.0
3,Oslo,2024-01-06,10.0
4,Oslo,2024-01-05,10.1
5,Oslo,2024-01-05,90.0
6,,2024-01-05,10.0
7,,2024-01-05,10.0
8,Oslo,2024-01-05,
"""


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ("--radius 0", [0, 1, 2, 3, 4, 5, 5, 7]),
        ("--radius 0.01", [0, 1, 2, 0, 4, 5, 5, 7]),
        ("--radius 0.01 --scale none", [0, 1, 2, 3, 4, 5, 5, 7]),
        ("--radius 0.01 --exclude city", [0, 0, 2, 0, 4, 0, 0, 7]),
        ("--radius 0.01 --columns city,amount", [0, 1, 0, 0, 4, 5, 5, 7]),
    ],
)
def test_records_that_differ_in_text_or_date_are_no_duplicates(command, flags, wanted):
    Path("in.csv").write_text(RECORDS)
    command(f"dedupe in.csv {flags} -o out.csv")
    lines = Path("out.csv").read_text().splitlines()
    assert [int(line.split(",")[-1]) for line in lines[1:]] == wanted
    command(f"dedupe in.csv {flags} --drop -o out.csv")
    header, *rows = RECORDS.splitlines()
    assert Path("out.csv").read_text().splitlines() == [header, *(rows[at] for at in {*wanted})]


def test_two_customers_who_pay_the_same_are_no_duplicates(report):
    Path("in.csv").write_text(",order_id,customer_id,amount\n0,1,7,5.5\n1,2,8,5.5\n2,3,7,5.5\n")
    found = report("dedupe in.csv --radius 0 -o out.csv")
    assert found["equal"] == ["customer_id"]
    assert found["examples"] == [{"row": 2, "duplicate_of": 0, "distance": 0}]


def test_refusals(command, documents):
    failed = command("dedupe in.parquet --radius 0.9 --drop -o out.csv", status=1)
    assert "for a similarity of 0.9, write 0.1" in failed.stderr
    pq.write_table(documents.append_column("other", documents["vector"]), "two.parquet")
    failed = command("dedupe two.parquet --radius 0.1 -o out.csv", status=1)
    assert "choose one with --columns" in failed.stderr
    failed = command("dedupe in.parquet --radius 0 --columns body -o out.csv", status=1)
    assert "no numbers to measure" in failed.stderr
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("line", ["dedupe --radius 0.05", "cluster --method hierarchical -k 3"])
def test_parts_of_float16_are_not_widened(command, monkeypatch, vectors, line):
    Path("parts").mkdir()
    for number, part in enumerate(np.split(vectors, 2)):
        lists = pa.FixedSizeListArray.from_arrays(part.ravel(), part.shape[1])
        pq.write_table(pa.table({"vector": lists}), f"parts/{number}.parquet")
    name, seen = "find_duplicates" if "dedupe" in line else "hierarchical_kmeans", []
    function = getattr(coterie.core, name)
    monkeypatch.setattr(
        coterie.core, name, lambda X, *a, **k: seen.append(X) or function(X, *a, **k)
    )
    command(f"{line} parts -o out.parquet")
    assert_array_equal(getattr(seen[0], "values", seen[0]), vectors, strict=True)


def test_hundreds_of_clusters_are_summed_up_in_one_line(command, rng):
    np.save("in.npy", rng.normal(size=(600, 2)))
    printed = command("cluster in.npy --method hierarchical -k 300 -o out.csv").stdout
    assert "The 300 clusters have 1 to" in printed
    assert len(printed.splitlines()) < 20
