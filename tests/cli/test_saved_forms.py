"""Files as spreadsheets, R, survey programs and data pipelines save them."""

import csv
import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from coterie._io import _delimited, _reading, _source
from helpers import IS_EMULATED, skip_under_a_sanitizer

CALLS = [3, 25, 5, 23, 4, 26] * 2
PAID = [1100.25, 5137.5, 1175.0, 5212.75, -950.5, 5000.0] * 2
FRAME = pd.DataFrame({"calls": CALLS, "paid": PAID})


def rows(form="{},{}"):
    return "".join(
        form.format(*row, n=n + 1) + "\n" for n, row in enumerate(zip(CALLS, PAID, strict=True))
    )


def money(spell, delimiter=","):
    cells = (
        f'{calls}{delimiter}"{spell(paid)}"\n' for calls, paid in zip(CALLS, PAID, strict=True)
    )
    return f"calls{delimiter}paid\n" + "".join(cells)


def european(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


@pytest.fixture
def assert_clean(report):
    def check(name, flags=""):
        found = report(f"cluster {name} -k 1 -o out.csv {flags}")
        assert (found["rows"], found["columns"]) == (12, ["calls", "paid"])
        assert found["summary"]["means"] == [pytest.approx([np.mean(CALLS), np.mean(PAID)])]
        return found

    return check


@pytest.mark.parametrize(
    "text",
    [
        money("${:,.2f}".format),
        money(lambda paid: f"{'-' * (paid < 0)}US${abs(paid):,.2f}"),
        money(lambda paid: f" $({-paid:,.2f})" if paid < 0 else f" ${paid:,.2f} "),
        money("EUR {}".format),
        money("{}%".format),
        money("{:,.2f}".format),
        money(lambda paid: f"{paid:,.2f}".replace(",", "'")),
        money(lambda paid: european(paid) + "\u00a0€"),
        money(european, ";"),
        money(european, "\t"),
        '"calls" "paid"\n' + rows('"{n}" {} {}'),
        "calls\tpaid\n" + rows("gene {n}\t{}\t{}"),
        "calls,paid\ncount,[EUR]\n" + rows(),
        "calls,paid\nHow often did you call?,What did you pay?\n{ImportId:1},{ImportId:2}\n"
        + rows(),
        "# a, b\n#c\n\n" * 300 + "calls,paid\n" + rows(),
        "# made by, a logger\n#,calls,paid\n" + rows("{n},{},{}"),
        "calls,paid\n" + rows()[:-1] + "," * 300_000 + "\n",
    ],
    ids=range(17),
)
def test_text_gives_the_clean_files_result(assert_clean, text):
    Path("in.csv").write_text(text, "utf-8")
    assert_clean("in.csv")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "utf-8-sig"])
def test_a_byte_order_mark_gives_the_encoding(assert_clean, encoding):
    Path("in.csv").write_text("calls\tpaid\n" + rows("{}\t{}"), encoding)
    assert_clean("in.csv")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$5", "€6", "$7"], "both $ and €"),
        (["58%", "0.58", "60%"], "both percentages and fractions"),
        (["€1.200", "€2.500", "€950"], "can be read in two ways"),
        (['"1,200"', '"2,500"', "950"], "set --decimal or --thousands"),
        (['"2,071 €"', '"1,899 €"', "2 €"], "can be read in two ways"),
        (['"1,2"', '"2,3"', "4"], "set --decimal or --thousands"),
    ],
)
def test_an_ambiguous_number_gets_its_cause(command, cells, message):
    Path("in.csv").write_text("n,x\n" + "".join(f"7,{cell}\n" for cell in cells), "utf-8")
    assert message in command("cluster in.csv -k 1 -o out.csv", status=1).stderr


def test_predict_reads_numbers_as_training_did(command):
    Path("in.csv").write_text(money("${:,.2f}".format))
    command("cluster in.csv -k 2 --columns paid --save-model m -o old.csv")
    Path("new.csv").write_text('calls,paid\n3,"5,100"\n')
    command("predict m new.csv -o out.csv")
    assert pd.read_csv("out.csv")["cluster"][0] == pd.read_csv("old.csv")["cluster"][1]
    Path("new.csv").write_text("calls,paid\n3,€50.20\n", "utf-8")
    assert "knows it in $" in command("predict m new.csv -o out.csv", status=1).stderr


def test_a_first_row_of_data_is_kept(report, command):
    Path("in.csv").write_text("y,y,n\n" + "n,n,y\ny,n,n\ny,y,y\n" * 4)
    assert report("cluster in.csv -k 2 -o out.csv")["rows"] == 13
    Path("in.csv").write_text("who,calls,paid\nBob,declined,declined\n" + rows("p{n},{},{}"))
    assert "holds 'declined'" in command("cluster in.csv -k 2 -o out.csv", status=1).stderr


def test_a_data_frames_categoricals_stay_so_in_parquet(report):
    FRAME.astype({"calls": "category"}).to_parquet("in.parquet")
    assert report("cluster in.parquet -k 2 -o out.csv")["categories"] == ["calls"]


def test_the_header_can_be_overruled(report):
    Path("in.csv").write_text("id,tea,bus\n,Response,Response\n" + "7,yes,no\n9,no,yes\n" * 5)
    found = report("cluster in.csv -k 2 -o out.csv")
    assert (found["rows"], "Response" in found["notices"][0]) == (10, True)
    assert report("cluster in.csv -k 2 -o out.csv --header-rows 1")["rows"] == 11
    Path("in.csv").write_text("5.5,3,a\n4,3.5,b\n1,2,c\n")
    assert report("cluster in.csv -k 2 -o out.csv --header-rows 0")["rows"] == 3


def test_an_unnamed_last_column(report):
    Path("in.csv").write_text("area\t\n" + "".join(f"zone {n}\t{n * n * 37}\n" for n in range(9)))
    assert report("cluster in.csv -k 1 -o out.csv")["summary"]["means"] == [[37 * 204 / 9]]


def test_a_workbook(assert_clean, command):
    book = openpyxl.Workbook()
    book.active.append(["Nothing here"])
    sheet = book.create_sheet("Sales")
    for row in [["Sales in 2024"], [], [*FRAME.columns, "day"]]:
        sheet.append(row)
    for row in zip(CALLS, PAID, pd.date_range("2024-03-01", periods=12), strict=True):
        sheet.append(row)
    book.save("in.xlsx")
    for name in ("Sales", "2"):
        assert_clean("in.xlsx", f"--sheet {name}")
    assert Path("out.csv").read_text().splitlines()[1] == "3,1100.25,2024-03-01,0"
    assert (
        "the sheets are Sheet, Sales"
        in command("cluster in.xlsx -k 1 -o o.csv --sheet x", status=1).stderr
    )
    Path("in.xlsx").write_bytes(Path("in.xlsx").read_bytes()[:900])
    assert "is damaged" in command("cluster in.xlsx -k 1 -o o.csv", status=1).stderr


def test_a_folder_of_parts_is_one_table(assert_clean, command):
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    for n in range(12):
        part = FRAME[n : n + 1].astype({"calls": float if n % 2 else int})
        part[["paid", "calls"] if n == 3 else ["calls", "paid"]].to_parquet(
            f"parts/part.{n}.parquet"
        )
    assert_clean("parts")
    assert pd.read_csv("out.csv")["paid"].tolist() == PAID
    assert "is in the input" in command("cluster parts -k 1 -o parts/o.parquet", status=2).stderr
    FRAME[["calls"]].to_parquet("parts/part.12.parquet")
    assert "has the column 'paid'" in command("cluster parts -k 1 -o o.csv", status=1).stderr
    FRAME.assign(shop=["a", "b"] * 6).to_parquet("hive", partition_cols=["shop"])
    assert_clean("hive", "--exclude shop")


def test_arff_with_any_white_space_and_its_own_dates(report):
    head = "@relation r\n@attribute a real\n@attribute c {'p q',r}\n"
    head += "@attribute d date \"yy/MM/dd 'at' HH\"\n"
    Path("in.arff").write_text(
        head + "@data\n1 'p q'\t'70/01/03 at 12'\n3,  r  '70/01/05 at 00' % x\n"
    )
    found = report("cluster in.arff -k 1 -o out.csv --columns a,c,d")
    assert found["summary"]["means"] == [[2, 0.5, 0.5, 3.25]]


def test_libsvm_labels_are_numbers(report):
    Path("in.svm").write_text("+1 1:2\n1 1:3\n-1.0 1:8\n-1 1:9\n" * 3)
    found = report("train in.svm --target label --method logistic --save-model m")
    assert found["counts"] == {"-1": 6, "1": 6}


@pytest.mark.parametrize(
    "names",
    [
        [0, 1],
        pd.to_datetime(["2024-01-01", "2024-02-01"]),
        pd.MultiIndex.from_product([["a"], [1, 2]]),
    ],
)
@pytest.mark.parametrize("index", [pd.RangeIndex(100, 124, 2), pd.Index([*"abcdefghijkl"])])
def test_pandas_reads_our_parquet_with_each_rows_index(command, names, index):
    frame = FRAME.set_axis(names, axis=1).set_index(index).astype(float)
    frame.iloc[4] = np.nan
    frame.to_parquet("in.parquet")
    command("cluster in.parquet -k 2 -o out.parquet")
    found = pd.read_parquet("out.parquet")
    assert found.index.equals(index)
    assert np.flatnonzero(found["cluster"].isna()).tolist() == [4]


def test_the_formula_guard_sees_through_line_breaks_and_leaves_money(command):
    cells = ["+\nSUM(A1)", "\n=A1", "-1\n+2", "-$5.50", "a\n=b"]
    with open("in.csv", "w", newline="") as file:
        csv.writer(file).writerows([("x", "note"), *zip((0.5, 1, 9, 9, 8), cells, strict=True)])
    command("cluster in.csv -k 2 --columns x -o out.csv")
    marked = [cell.startswith("'") for cell in pd.read_csv("out.csv")["note"]]
    assert marked == [True, True, True, False, False]


def test_limits_are_stated(command, monkeypatch):
    monkeypatch.setattr(_reading, "MAX_LINE_LENGTH", 1000)
    monkeypatch.setattr(_reading, "batch_bytes", lambda wanted: 1000)
    for module in (_source, _delimited):
        monkeypatch.setattr(module, "MAX_COLUMNS", 50)
    for text, message in [
        ("a,b\n" + "1,2\n" * 900 + "7" * 5000 + ",1\n", "a line of over 1,000 characters"),
        (("1.5," * 60 + "2\n") * 3, "has 61 columns, and the limit is 50"),
        ("a,b\n" + "1,2\n" * 300 + "1," * 60 + "2\n", "a row has 61 cells"),
    ]:
        Path("in.csv.gz").write_bytes(gzip.compress(text.encode()))
        assert message in command("cluster in.csv.gz -k 1 -o out.csv", status=1).stderr


@pytest.mark.skipif(sys.platform != "linux" or IS_EMULATED, reason="needs a real limit on memory")
def test_five_thousand_columns_fit_in_a_gigabyte(rng, monkeypatch):
    import resource

    skip_under_a_sanitizer()
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    np.savetxt("in.csv", rng.normal(size=(20, 5000)), "%.2f", ",")
    done = subprocess.run(
        [
            sys.executable,
            *["-m", "coterie", "cluster", "in.csv", "-k", "2", "--jobs", "2", "-o", "out.csv"],
        ],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9)),
    )
    assert done.returncode == 0, done.stderr
