"""Reading and writing tables."""

import bz2
import datetime
import gzip
import lzma
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from sklearn.cluster import KMeans
from sklearn.preprocessing import scale

import coterie
from helpers import blobs

CLEAN = "code,height,weight\nA,1.5,007\nB,1.75,8\nC,9,1200\nD,9.5,1300\n"
LABELED = "code,height,weight,cluster\nA,1.5,007,1\nB,1.75,8,1\nC,9,1200,0\nD,9.5,1300,0\n"


@pytest.fixture
def run(tmp_path, command):
    def run(content, *flags, source="in.csv", output="out.csv", k=2):
        if content is not None:
            (tmp_path / source).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        return command(f"cluster {source} -k {k} --seed 0 -o {output}", *flags, status=None)

    return run


def test_rows_keep_their_cells_and_order(run, tmp_path):
    printed = run(CLEAN).stdout
    assert (tmp_path / "out.csv").read_text() == LABELED
    for line in [
        "columns:   height, weight",
        "left out:  code (identifier: text that hardly repeats)",
        "scale:     auto",
        "Lower height: 1.6 on average, against 5.4 overall",
        "inertia:",
        "time:",
    ]:
        assert line in printed


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("\ufeff" + CLEAN, []),
        (CLEAN.replace("\n", "\r\n"), []),
        (CLEAN.replace("\n", "\r\n", 2), []),
        (CLEAN.replace(",", "\t"), []),
        ("Survey,,\n,,\n" + CLEAN + ",,\n\n", []),
        ("Survey, 2024\n\n" + CLEAN, []),
        ('"Big" survey\n' + CLEAN.replace("A,", '"A",'), ["--encoding", "UTF-8"]),
        (CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1), []),
        ("a,b,c\n" + CLEAN, ["--skip-rows", "1"]),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
    ],
)
def test_files_as_people_save_them(run, tmp_path, content, flags):
    assert run(content, *flags).exit_code == 0
    assert (tmp_path / "out.csv").read_text() == LABELED


def test_the_encoding_in_which_excel_saves(run):
    content = CLEAN.replace("A", "\u20ac").encode("cp1252")
    assert run(content, "--encoding", "cp1252").exit_code == 0
    assert Path("out.csv").read_text("utf-8") == LABELED.replace("A", "\u20ac")
    assert "is unknown" in run(content, "--encoding", "excel").stderr


def test_decimal_commas(run):
    german = CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200")
    assert (
        "'height' holds '1,5', which is not a finite number, in row 1; set --decimal"
        in run(german, "--decimal", ".").stderr
    )
    found = run(german, "--decimal", ",", "--thousands", ".").stdout
    assert found.split("time:")[0] == run(CLEAN).stdout.split("time:")[0]


def test_parquet_gives_scikit_learns_labels_on_scaled_columns(run):
    X = blobs(5000, 2, 4) * [1, 1000]
    days = [datetime.date(2020, 1, 1)] * len(X)
    pq.write_table(pa.table({'it\'s "a"': X[:, 0], "b": X[:, 1], "day": days}), "in[1].parquet")
    printed = run(None, "--n-init", "1", source="in[1].parquet", output="out.parquet", k=4).stdout
    assert "day (date)" in printed
    written = pq.read_table("out.parquet").to_pydict()
    assert list(written) == ['it\'s "a"', "b", "day", "cluster"]
    assert_array_equal(written["b"], X[:, 1])
    assert_array_equal(written["cluster"], KMeans(4, random_state=0).fit_predict(scale(X)))


def test_npy_is_not_scaled_by_default(run):
    X = (blobs(300, 2, 4) * [1, 1000]).astype(np.float32)
    np.save("in.npy", X)
    expected = np.column_stack([X, KMeans(4, random_state=0).fit_predict(X)])
    assert (
        "scale:     none"
        in run(None, "--n-init", "1", source="in.npy", output="out.npy", k=4).stdout
    )
    assert_array_equal(np.load("out.npy"), expected)
    run(None, "--n-init", "1", source="in.npy", k=4)
    assert_array_equal(np.loadtxt("out.csv", np.float32, delimiter=",", skiprows=1), expected)


def test_a_file_of_numbers_alone_loses_no_row(run):
    result = run("1.5,2\n3,4\n5,6\n")
    assert "rows:      3" in result.stdout
    assert "not as a header" in result.stderr


@pytest.mark.parametrize(
    ("content", "n_rows", "columns", "notice"),
    [
        ("2.5,3.5,a\n4,3.5,a\n1,2,b\n", 3, ["x0", "x1"], "not as a header"),
        ("5.5,,3\n" + "4,3.5,1\n1,2,7\n" * 5, 11, ["x0", "x1", "x2"], "not as a header"),
        ("5.5,3,a\n4,3.5,b\n1,2,c\n", 2, ["5.5", "3"], "if it is data"),
        ("land,2019,2020\na,4,3.5\nb,1,2\n", 2, ["2019", "2020"], None),
        (",0,1\n0,4,3.5\n1,1,2\n", 2, ["0", "1"], None),
        ('a, b, c\n4, 3.5, "x, y"\n1, 2, "x, z"\n', 2, ["a", "b"], None),
    ],
)
def test_a_row_of_data_never_becomes_the_header_in_silence(
    report, content, n_rows, columns, notice
):
    Path("in.csv").write_text(content)
    found = report("cluster in.csv -k 2 -o out.csv")
    assert (found["rows"], found["columns"]) == (n_rows, columns)
    assert [notice in each for each in found["notices"]] == [True] * bool(notice)


def test_one_column_with_decimal_commas(run):
    assert "a: 1.8 on average" in run("a\n1,5\n2\n9,5\n", "--decimal", ",").stdout
    assert "columns:   a, b" in run("a,b\n1,5\n2,4\n9,5\n", "--decimal", ",").stdout


def test_dotted_dates_are_left_out_and_so_is_a_total(run):
    result = run("day,x\n01.03.2024,\u22121\n02.03.2024,5\n03.03.2024,7\nTotal,11\n")
    assert "left out:  day (date)" in result.stdout
    assert "row 4 is the total of other rows" in result.stderr
    assert Path("out.csv").read_text("utf-8").endswith("Total,11,\n")


def test_formulas_stay_text(run, tmp_path):
    content = "=name,x\n=1+1,-1.5e-3\n-2+3,+2\n@a,9\n"
    assert "4 cell(s)" in run(content).stderr
    cells = [line.rpartition(",")[0] for line in (tmp_path / "out.csv").read_text().splitlines()]
    assert cells == ["'=name,x", "'=1+1,-1.5e-3", "'-2+3,+2", "'@a,9"]
    run(content, "--keep-formulas")
    assert "'" not in (tmp_path / "out.csv").read_text()


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (
            CLEAN.replace("1.75", "-"),
            {},
            "'-', which is not a finite number, in row 2; give --na -",
        ),
        (CLEAN.replace("1.75", "2024_01"), {}, "holds '2024_01'"),
        (CLEAN.replace("1.75", "inf"), {}, "holds 'inf'"),
        ("a;b\n950;2\n1.200;3\n", {}, "'1.200' in row 2, which can be read in two ways"),
        (CLEAN.replace("1200", "1,200"), {}, "row 3 of in.csv has the cell '200' beyond"),
        ("lat,lon\n,2\n3,NA\n9,NA\n", {}, "every row has a missing cell, most of all in 'lon'"),
        *(
            (CLEAN.replace("1200", f"1200{gap * count},7"), {}, "row 3 of in.csv has the cell '7'")
            for gap in (",", ", ", ',""')
            for count in (7, 8, 40)
        ),
        (CLEAN.replace("1200", "1200,,7"), {}, "row 3 of in.csv has the cell '7' beyond"),
        (
            CLEAN.replace("B,", '"Big" Joe,'),
            {},
            "row 2 of in.csv has a cell that starts with a quote",
        ),
        (
            'x,name\n1,a\n2,"b\n8,c\n9,d\n',
            {},
            "row 2 of in.csv has a cell that starts with a quote",
        ),
        ("a,b\n1,5,2\n1,75,3\n9,5,4\n", {}, "2 name(s) above rows of 3 cells"),
        ("a,b\nlow,1\n1,2\n2,3\n3,4\n", {}, "--skip-rows if that row is the header"),
        ("name\nAda\nBob\n", {}, "no numeric column"),
        ("", {}, "no rows"),
        ("a,b\n", {}, "no rows"),
        (b"a,b\n\xe9,1\n", {}, "--encoding"),
        (LABELED, {}, "'cluster' already"),
        (CLEAN, {"k": 5}, "more than the 4 usable rows"),
        (CLEAN, {"output": "in.csv"}, "is an input"),
        (CLEAN, {"output": "out.xlsx"}, "in that format"),
        (CLEAN, {"source": "in.npy"}, "not a .npy file"),
        (CLEAN, {"source": "in.parquet"}, "magic bytes"),
    ],
)
def test_mistakes_get_a_message_and_no_output(run, tmp_path, content, options, message):
    result = run(content, **options)
    assert result.exit_code in (1, 2)
    assert message in result.stderr
    assert len(list(tmp_path.iterdir())) == 1


def test_empty_cells_far_beyond_the_header_do_no_harm(run, tmp_path):
    assert run(CLEAN).exit_code == 0
    expected = (tmp_path / "out.csv").read_text()
    assert run(CLEAN.replace("1200", "1200" + "," * 40)).exit_code == 0
    assert (tmp_path / "out.csv").read_text() == expected


def test_a_separator_must_group_digits(run):
    result = run('a,b\n"1,200",1\n"1,5",2\n', "--thousands", ",")
    assert "holds '1,5'" in result.stderr


def test_missing_cells_keep_their_place_and_blank_rows_go(run, report):
    content = CLEAN.replace("B,1.75", "X,n/a,3\n,,\nY,-999,\nZ,?,4\nB,1.75")
    assert "no label:  3 row(s)" in run(content, "--na", "-999", "--impute", "none").stdout
    assert Path("out.csv").read_text() == LABELED.replace("B,", "X,n/a,3,\nY,-999,,\nZ,?,4,\nB,")
    found = report("cluster in.csv -k 2 -o out.csv --na ? --na -999 --impute median --save-model m")
    assert (found["missing"], found["unlabelled"]) == ({"height": 3, "weight": 1}, 0)
    assert_array_equal(coterie.load("m")._schema.fill, [5.375, 7.5])


def test_parquet_keeps_a_row_of_nulls(run):
    table = pa.table({"a": [1.5, None, 2, 9, 9.5], "b": [5, None, None, 3, 3]})
    pq.write_table(table, "in.parquet")
    run(None, source="in.parquet")
    assert Path("out.csv").read_text().split() == [
        "a,b,cluster",
        "1.5,5,1",
        ",,",
        "2.0,,1",
        "9.0,3,0",
        "9.5,3,0",
    ]


def test_npy_with_a_missing_cell(run):
    np.save("in.npy", np.asfortranarray([[0, 1], [np.nan, np.nan], [9, 1]], ">f8"))
    run(None, source="in.npy", output="out.npy")
    assert_array_equal(np.load("out.npy")[:, 2], [1, np.nan, 0])


def test_standard_input_and_output(command):
    result = command("cluster - -k 2 --seed 0 -o -", input=CLEAN)
    assert result.stdout == LABELED
    assert "standard input" in result.stderr


def test_a_bad_file_stops_no_other(command):
    for name, content in {
        "a.csv": CLEAN,
        "bad.csv": "x\n",
        "b.tsv": CLEAN.replace(",", "\t"),
    }.items():
        Path(name).write_text(content)
    result = command(
        "cluster a.csv bad.csv gone.csv b.tsv -k 2 --seed 0 -o out --save-model models", status=1
    )
    assert "bad.csv has no rows" in result.stderr
    assert "gone.csv does not exist" in result.stderr
    assert sorted(path.name for path in Path().glob("*/*")) == ["a.csv", "a.npz", "b.npz", "b.tsv"]
    assert Path("out/a.csv").read_text() == LABELED
    assert "is an input" in command("cluster a.csv b.tsv -k 2 -o .", status=2).stderr
    assert "already" in command("cluster a.csv out/a.csv -k 2 -o new", status=2).stderr


def test_names_and_cells_stay_text(command):
    name = "x'); DROP TABLE cells; --"
    Path("in.csv").write_text(
        f"{name},v\n" + "".join(f"{key},{v}\n" for key in (name, "o'b") for v in (1.5, 9))
    )
    command("cluster in.csv -k 2 -o out.parquet --save-model m --by", name, "--na", "')")
    command("predict m in.csv -o again.parquet")
    first, again = (pq.read_table(path) for path in ("out.parquet", "again.parquet"))
    assert first.column_names == [name, "v", "cluster"]
    assert first.equals(again)


@pytest.mark.parametrize(
    ("name", "values", "is_left_out"),
    [
        ("customerId", np.arange(40) // 2, True),
        ("", np.arange(40) * 77, True),
        ("visitor", np.arange(40) + 1001, True),
        ("visitor", np.arange(40) * 7 % 41, True),
        ("acid", np.arange(40) % 9, False),
        ("income", np.arange(40) ** 2 * 97 % 9973, False),
    ],
)
def test_identifiers_are_left_out_unless_asked_for(report, name, values, is_left_out):
    Path("in.csv").write_text(
        f"{name},x\n" + "".join(f"{value},{value % 3}.5\n" for value in values)
    )
    found = report("cluster in.csv -k 2 -o out.csv")
    assert [each["why"][:10] for each in found["left_out"]] == ["identifier"] * is_left_out
    assert len(report("cluster in.csv -k 2 -o out.csv --columns x --columns", name)["columns"]) == 2


@pytest.mark.parametrize("packer", [gzip, bz2, lzma])
@pytest.mark.parametrize("flags", [[], ["--encoding", "latin-1"]])
def test_a_file_that_we_cannot_unpack_is_called_compressed(run, packer, flags):
    result = run(packer.compress(CLEAN.encode()), *flags, source="in.csv.z")
    assert result.exit_code == 1
    assert "in.csv.z is compressed; unpack it" in result.stderr
