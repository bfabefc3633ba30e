import duckdb
import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from sklearn.cluster import KMeans
from sklearn.preprocessing import scale

from coterie.cli import main
from helpers import blobs

CLEAN = "code,height,weight\nA,1.5,007\nB,1.75,8\nC,9,1200\nD,9.5,1300\n"
LABELLED = "code,height,weight,cluster\nA,1.5,007,1\nB,1.75,8,1\nC,9,1200,0\nD,9.5,1300,0\n"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(tmp_path):
    def run(content, *flags, source="in.csv", output="out.csv", k=2):
        if content is not None:
            (tmp_path / source).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        arguments = ["cluster", source, "-k", str(k), "--seed", "0", "-o", output, *flags]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return run


def test_rows_keep_their_cells_and_order(run, tmp_path):
    printed = run(CLEAN).stdout
    assert (tmp_path / "out.csv").read_text() == LABELLED
    for line in [
        "columns:  height, weight",
        "left out: code (text)",
        "scale:    standard",
        "sizes:    2 2",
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
        ("a,b,c\n" + CLEAN, ["--skip-rows", "1"]),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
    ],
)
def test_files_as_people_save_them(run, tmp_path, content, flags):
    assert run(content, *flags).exit_code == 0
    assert (tmp_path / "out.csv").read_text() == LABELLED


def test_decimal_commas(run):
    german = CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200")
    assert (
        "'height' holds '1,5', which is not a finite number in row 1; set --decimal"
        in run(german).stderr
    )
    found = run(german, "--decimal", ",", "--thousands", ".").stdout
    assert found.split("time:")[0] == run(CLEAN).stdout.split("time:")[0]


def test_parquet_gives_scikit_learns_labels_on_scaled_columns(run):
    X = blobs(5000, 2, 4) * [1, 1000]
    duckdb.register("source", {"a": X[:, 0], "b": X[:, 1]})
    duckdb.sql(
        """SELECT a AS "it's ""a""\", b, DATE '2020-01-01' AS day FROM source"""
    ).write_parquet("in[1].parquet")
    assert "day (date)" in run(None, source="in[1].parquet", output="out.parquet", k=4).stdout
    written = duckdb.read_parquet("out.parquet").fetchnumpy()
    assert list(written) == ['it\'s "a"', "b", "day", "cluster"]
    assert_array_equal(written["b"], X[:, 1])
    assert_array_equal(written["cluster"], KMeans(4, random_state=0).fit_predict(scale(X)))


def test_npy_is_not_scaled_by_default(run):
    X = (blobs(300, 2, 4) * [1, 1000]).astype(np.float32)
    np.save("in.npy", X)
    expected = np.column_stack([X, KMeans(4, random_state=0).fit_predict(X)])
    assert "scale:    none" in run(None, source="in.npy", output="out.npy", k=4).stdout
    assert_array_equal(np.load("out.npy"), expected)
    run(None, source="in.npy", k=4)
    assert_array_equal(np.loadtxt("out.csv", np.float32, delimiter=",", skiprows=1), expected)


def test_a_file_of_numbers_alone_loses_no_row(run):
    result = run("1.5,2\n3,4\n5,6\n")
    assert "rows:     3" in result.stdout
    assert "not as a header" in result.stderr


def test_dotted_dates_are_text_and_a_total_is_pointed_out(run):
    result = run("day,x\n01.03.2024,\u22121\n02.03.2024,5\n03.03.2024,7\nTotal,11\n")
    assert "left out: day (text)" in result.stdout
    assert "if it is a total" in result.stderr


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
        (CLEAN.replace("1.75", "n/a"), {}, "column 'height' holds 'n/a'"),
        (CLEAN.replace("1.75", ""), {}, "column 'height' is empty in row 2"),
        (CLEAN.replace("1200", "1,200"), {}, "row 3 of in.csv has the cell '200' beyond"),
        ("a,b\n1,2\n3,NA\n9,NA\n", {}, "column 'b' holds 'NA'"),
        ("name\nAda\nBob\n", {}, "no numeric column"),
        ("", {}, "no rows"),
        ("a,b\n", {}, "no rows"),
        (b"a,b\n\xe9,1\n", {}, "--encoding"),
        (LABELLED, {}, "'cluster' already"),
        (CLEAN, {"k": 5}, "more than the 4 rows"),
        (CLEAN, {"output": "in.csv"}, "is the input"),
        (CLEAN, {"output": "out.xlsx"}, "cannot tell the format"),
        (CLEAN, {"source": "in.npy"}, "not a .npy file"),
        (CLEAN, {"source": "in.parquet"}, "magic bytes"),
    ],
)
def test_mistakes_get_a_message_and_no_output(run, tmp_path, content, options, message):
    result = run(content, **options)
    assert result.exit_code == 1
    assert message in result.stderr
    assert len(list(tmp_path.iterdir())) == 1
