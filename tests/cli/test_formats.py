"""The formats beyond plain CSV, and cells that must pass through unchanged."""

import csv
import datetime
import decimal
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import coterie
from coterie._io import FileFormat, _reading
from helpers import IS_EMULATED

ROWS = [[2.5, 10.25, 0.125], [7.5, 6.5, 0.5], [2.25, 9.75, 0.25], [7.25, 5.5, 0.625]] * 3
CLUSTER = "-k 2 --seed 0 -o out.csv"


def written(delimiter=",", decimal_mark="."):
    return "".join(delimiter.join(map(str, row)).replace(".", decimal_mark) + "\n" for row in ROWS)


def cells(path="out.csv", delimiter=","):
    with open(path, newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def read_cells(text, folder, **flags):
    (path := folder / "in.csv").write_bytes(text.encode())
    table = _reading.read_file(path, "in.csv", FileFormat(**flags), folder)
    columns = [pa.chunked_array(table.pieces(at)).to_pylist() for at in range(len(table.names))]
    return [[cell or "" for cell in row] for row in zip(*columns, strict=True)]


ARFF = "% a comment\n@RELATION r\n@attribute a numeric\n@ATTRIBUTE 'b b' REAL\n@attribute c real\n"


@pytest.mark.parametrize(
    ("name", "content", "flags"),
    [
        ("in.data", "".join(f"  {line} \n" for line in written("   ").splitlines()), ""),
        ("in.txt", "A title\nu v w\n" + written(" "), ""),
        ("in.txt", "".join(f'{line}\t"a b, c"\n' for line in written("  ").splitlines()), ""),
        ("in.txt", written("\t").replace("\t", "\t\t", 1), "--delimiter whitespace"),
        ("in.txt", written(":"), "--delimiter :"),
        ("in.txt", written("\t"), "--delimiter tab"),
        ("in.csv", "a;b;c\n" + written(";", ","), ""),
        ("in.csv", ("a,b,c\n" + written()).replace("\n", "\r\r\n"), ""),
        ("in.csv", ("a,b,c\n" + written()).replace("\n", "\r"), ""),
        ("in.arff", ARFF + "@data\n% more\n" + written(", "), ""),
        ("in", ARFF + "@data\n" + "".join(f"{{0 {a}, 1 {b},2 {c}}}\n" for a, b, c in ROWS), ""),
        ("in.csv.gz", gzip.compress(written().encode(), mtime=0), ""),
        ("in.csv.zst", pa.compress(written().encode(), "zstd", asbytes=True), ""),
        ("a9a", "".join(f"+1 1:{a} 2:{b} 3:{c} # note\n" for a, b, c in ROWS), "--scale standard"),
    ],
)
def test_every_form_gives_the_clean_files_result(report, name, content, flags):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    Path("clean.csv").write_text(written())
    expected, found = (
        report(f"cluster clean.csv {CLUSTER}"),
        report(f"cluster {name} {CLUSTER} {flags}"),
    )
    assert (found["rows"], len(found["columns"]), found["unlabelled"]) == (12, 3, 0)
    assert found["inertia"] == pytest.approx(expected["inertia"])
    assert_allclose(found["summary"]["means"], expected["summary"]["means"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.txt", written("\t") + "1\t\t2\t3\n", "--delimiter whitespace if tabs are doubled"),
        ("in.txt", written("  ") + "1   2\n", "row 13 of in.txt has 2 of 3 cells"),
        ("in.csv", "a;b\n1,250;2\n3,500;4\n", "set --decimal or --thousands"),
        ("in.csv", "a;b\n1,25;2.000\n3,5;4.100\n", "can be read in two ways"),
        ("in.libsvm", "1 1:2\n1 2:x\n", "row 2 of in.libsvm holds '2:x'"),
        ("in.libsvm", "1 1:2\n1 2:1 2:3\n", "row 2 of in.libsvm has an index twice"),
        ("in.arff", "@relation r\n@attribute a relational\n@data\n", "make that attribute numeric"),
        ("in.csv.gz", gzip.compress(written().encode() * 99, mtime=0)[:-20], "is cut short"),
        ("in.csv.gz", written(), "not compressed as its name says"),
    ],
)
def test_what_is_ambiguous_or_damaged_gets_a_message(command, name, content, message):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    assert message in command(f"cluster {name} {CLUSTER}", status=1).stderr


@given(
    rows=st.lists(st.lists(st.text('a-1 ",\r\n', max_size=4), min_size=1, max_size=3), max_size=30),
    ends=st.lists(st.sampled_from(["\n", "\r", "\r\n", "\r\r\n"]), min_size=30, max_size=30),
    piece=st.integers(1, 40),
)
def test_cells_survive_any_line_ends_quotes_and_block_size(
    tmp_path, monkeypatch, rows, ends, piece
):
    def quoted(cell):
        return '"' + cell.replace('"', '""') + '"' if set(cell) & set('",\r\n') else cell

    monkeypatch.setattr(_reading, "_SAMPLE_LINES", 2)
    monkeypatch.setattr(_reading, "batch_bytes", lambda wanted: piece)
    text = "".join(",".join(map(quoted, row)) + end for row, end in zip(rows, ends, strict=False))
    expected = [[*row, "", ""][:3] for row in rows if "".join(row).strip(" ")]
    assert read_cells("x,y,z\n1,2,3\n" + text, tmp_path) == [["1", "2", "3"], *expected]


def test_an_unclosed_quote_far_down_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(_reading, "batch_bytes", lambda wanted: 100)
    with pytest.raises(ValueError, match=r"row 501 of in\.csv has a cell that starts with a quote"):
        read_cells("x,name\n" + '1,"a"\n' * 500 + '2,"b\n' + "3,c\n" * 500, tmp_path)


@pytest.mark.parametrize(("mark", "flags"), [("?", ""), ("NA", ""), ("-", "--na -")])
def test_a_missing_mark_does_not_make_the_first_row_a_header(report, mark, flags):
    Path("in.data").write_text(written().replace("10.25", mark, 1))
    found = report(f"cluster in.data {CLUSTER} {flags}")
    assert (found["rows"], found["missing"]) == (12, {"x1": 1})


def test_sodium_is_a_name(report):
    Path("in.csv").write_text("Na,K,Mg\n" + written())
    assert report(f"cluster in.csv {CLUSTER}")["columns"] == ["Na", "K", "Mg"]


def test_arff_keeps_its_types_quotes_and_missing_cells(report):
    header = "@relation r\n@attribute x numeric\n@attribute n {0,1}\n@attribute s string\n@data\n"
    Path("in.arff").write_text(header + "1,0,'it\\'s, 5%'\n2,1,\"b\"\n?,1,?\n9,0,O'Brien\n")
    assert report(f"cluster in.arff {CLUSTER}")["columns"] == ["x", "n"]
    assert [row[2] for row in cells()] == ["s", "it's, 5%", "b", "?", "O'Brien"]


@pytest.mark.parametrize("method", ["logistic", "tree", "mars", "knn"])
def test_libsvm_text_stays_sparse_from_training_to_prediction(report, rng, method):
    y = np.arange(200) % 2
    X = sparse.hstack([sparse.random_array((200, 30), density=0.2, rng=rng), 5.0 * y[:, None]])
    dump_svmlight_file(X.tocsr(), y, "in.svm", zero_based=False)
    found = report(f"train in.svm --target label --method {method} --save-model m")
    assert (found["columns"][-1], found["scale"]) == ("x31", "none")
    assert found["accuracy"]["mean"] == 1
    Path("new.svm").write_text("0 2:0.5\n0 31:5 4000000:1\n")
    report("predict m new.svm -o out.csv")
    assert cells()[1:] == [["0", "2:0.5", "0"], ["0", "31:5 4000000:1", "1"]]


def test_parquet_columns_keep_their_names_types_and_metadata(report, rng):
    table = pa.table(
        {
            "x": rng.normal(size=12),
            "X": rng.normal(size=12),
            "x.y": pa.array([decimal.Decimal(at % 5) / 10 for at in range(12)]),
            "took": pa.array(np.arange(12) % 5, pa.duration("s")),
            "wide": pa.array([decimal.Decimal("1" * 40 + ".25")] * 12, pa.decimal256(50, 2)),
            "when": pa.array([0] * 12, pa.timestamp("ms", "Asia/Tokyo")),
            "kind": pa.array(["u", "v"] * 6).dictionary_encode(),
            "tags": [{"a": [1]}] * 12,
        },
        metadata={"source": "a survey"},
    )
    pq.write_table(table, "in[2].parquet")
    pq.write_table(table[:3], "in2.parquet")
    found = report("cluster in[2].parquet -k 2 --exclude wide -o out.parquet")
    assert found["columns"] == ["x", "X", "x.y", "kind"]
    assert pq.read_table("out.parquet").drop_columns("cluster").equals(table, check_metadata=False)
    assert pq.read_schema("out.parquet").metadata[b"source"] == b"a survey"
    if IS_EMULATED:
        pytest.skip("Wine lacks the library in which Arrow looks up time zones")
    report("cluster in[2].parquet -k 2 --exclude wide -o out.csv")
    assert cells()[1][4:8] == ["1" * 40 + ".25", "1970-01-01 09:00:00+0900", "u", '{"a": [1]}']


def test_times_and_an_index_are_features_only_if_named(report, rng):
    days = pd.date_range("2024-01-01", periods=12)
    frame = pd.DataFrame({"x": rng.normal(size=12), "day": days, "month": days.to_period("M")})
    frame.set_index(pd.Index(rng.normal(size=12), name="at")).to_parquet("in.parquet")
    found = report("cluster in.parquet -k 2 -o out.parquet")
    assert [each["why"] for each in found["left_out"]] == [
        "timestamp",
        "period",
        "the index of a data frame",
    ]
    labeled = pd.read_parquet("out.parquet").drop(columns="cluster")
    pd.testing.assert_frame_equal(labeled, pd.read_parquet("in.parquet"))
    frame.to_csv("in.csv", index=False)
    for name in ("in.parquet", "in.csv"):
        found = report(f"cluster {name} -k 1 --columns day --save-model m -o out.csv")
        assert found["summary"]["means"] == [[pytest.approx(19723 + 5.5)]]
        for cells_ in (days, days.strftime("%Y-%m-%d"), days.date):
            assert coterie.load("m").predict(pd.DataFrame({"day": cells_})).tolist() == [0] * 12


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%d.%m.%y", "%Y-%m-%dT%H:%M", "%d %b %Y"])
def test_trees_leave_out_dates_in_a_text_file(report, form):
    days = [datetime.datetime(2024, 3, 1 + at % 7).strftime(form) for at in range(20)]
    pd.DataFrame({"day": days, "x": [1.5, 9] * 10, "y": ["u", "v"] * 10}).to_csv(
        "in.csv", index=False
    )
    assert report("train in.csv --target y --method tree")["columns"] == ["x"]


def test_a_model_that_holds_dates_as_text_still_reads_them_so(report):
    Path("in.csv").write_text("day,y\n" + "early,u\nlate,v\n" * 10)
    report("train in.csv --target y --method tree --save-model m")
    model = coterie.load("m")
    model._schema.levels = [np.array(["2024-03-01", "2024-03-02 08:00:00"])]
    coterie.save(model, "m")
    Path("new.csv").write_text("day\n2024-03-02 08:00:00\n2024-03-01\n")
    assert not report("predict m new.csv -o out.csv")["notices"]
    assert [row[1] for row in cells()[1:]] == ["v", "u"]


def test_embeddings_in_a_list_column(report, command, rng):
    X = (rng.normal(size=(40, 5)) + 9 * (np.arange(40) % 2)[:, None]).astype(np.float32)
    table = pa.table({"id": range(41), "text": ["t"] * 41, "vector": [*map(list, X), None]})
    pq.write_table(
        table.cast(table.schema.set(2, pa.field("vector", pa.list_(pa.float32())))), "in.parquet"
    )
    found = report(f"cluster in.parquet {CLUSTER} --save-model m")
    assert (found["columns"][4], found["scale"], found["unlabelled"]) == ("vector[4]", "none", 1)
    expected = coterie.KMeans(2, random_state=0).fit(X)
    assert found["inertia"] == expected.inertia_
    report("predict m in.parquet -o again.parquet")
    assert pq.read_table("again.parquet")["cluster"].to_pylist() == [*expected.labels_, None]
    assert_array_equal(coterie.load("m").predict(table.to_pandas())[:40], expected.labels_)
    pq.write_table(table.append_column("size", [[1.5, 2] * 20 + [3]]), "in.parquet")
    assert report(f"cluster in.parquet {CLUSTER}")["columns"] == ["size"]
    assert len(report(f"cluster in.parquet {CLUSTER} --columns vector,size")["columns"]) == 6
    for lists, message in [([[1.0] * 5, [1.0]], "1 numbers in row 2"), ([[1.0] * 6], "shorter")]:
        pq.write_table(pa.table({"vector": lists}), "new.parquet")
        assert message in command("predict m new.parquet -o o.csv", status=1).stderr


def test_many_rows_without_a_label_get_a_notice_but_not_under_gower(report, rng):
    table = pd.DataFrame(rng.normal(size=(100, 3)), columns=["a", "b", "rare"])
    table.loc[20:, "rare"] = None
    table.to_csv("in.csv", index=False)
    (notice,) = report(f"cluster in.csv {CLUSTER} --impute none --save-model m")["notices"]
    assert "80 of 100 rows get no label, with cells missing in 'rare' (80)" in notice
    assert "--impute" in notice
    assert "'rare'" in report("predict m in.csv -o again.csv")["notices"][-1]
    weights = '--set metric_params={"w":{"a":3}}'
    found = report(f"cluster in.csv {CLUSTER} --method kmedoids --metric gower {weights}")
    assert (found["unlabelled"], found["notices"]) == (0, [])


def test_eps_as_a_length(command, report):
    Path("in.csv").write_text("lat,lon\n50,3\n50.0008,3\n50.01,3\n")  # 89 m, and 1 km more.
    line = "cluster in.csv --method dbscan --min-samples 2 -o out.csv"
    for eps, labels in [("100m", "0 0 -1"), ("80m", "-1 -1 -1"), ("2km", "0 0 0")]:
        report(f"{line} --metric haversine --eps {eps}")
        assert [row[2] for row in cells()[1:]] == labels.split()
    assert "0.001 is in radians" in report(f"{line} --metric haversine --eps 0.001")["notices"][0]
    assert "only under --metric haversine" in command(f"{line} --eps 2km", status=2).stderr


def test_numbers_with_units_are_not_left_out_in_silence(report):
    Path("in.csv").write_text("x,mass\n1.5,20 kg\n2,3.5kg\n9,7 kg\n")
    assert "'mass' holds cells such as '20 kg'" in report(f"cluster in.csv {CLUSTER}")["notices"][0]


def test_times_of_day_are_not_libsvm_entries(tmp_path):
    rows = read_cells("1.5 10:30\n2 09:15\n3 08:00\n", tmp_path)
    assert rows[-2:] == [["2", "09:15"], ["3", "08:00"]]


def test_arff_with_tabs_or_weights(tmp_path):
    head = ARFF.partition("@data")[0] + "@data\n"
    assert read_cells(head + "1.5\t2\t3\n", tmp_path) == [["1.5", "2", "3"]]
    with pytest.raises(ValueError, match="gives its rows weights"):
        read_cells(head + "1.5,2,3,{3}\n", tmp_path)


def test_doubled_tabs_are_pointed_out(command):
    Path("in.tsv").write_text("a\t\tb\tc\n1.5\t\t2\t3\n2.5\t3\t4\n4\t5\t\t6\n7\t\t1\t1\n")
    assert "--delimiter whitespace" in command(f"cluster in.tsv {CLUSTER}", status=None).stderr
