"""The pages, from the command line and from Python: what they say, and what they must not."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster

import coterie
from coterie import KMeans, TableModel, write_report

ROWS = np.arange(240)
TRUTH = np.minimum(ROWS % 4, 2)
_NOISE = np.random.default_rng(0).normal(size=(240, 2))
TABLE = pd.DataFrame(
    {
        "size": (1000 * (30 * (TRUTH == 1) + _NOISE[:, 0])).round(1),
        "share": (30 * (TRUTH == 2) + _NOISE[:, 1]).round(3),
        "kind": np.array(["u", "v", "w"])[TRUTH],
        "shop": np.array(["east", "west", "north"])[ROWS % 3],
    }
)
CHURN = np.where((TRUTH == 1) & (ROWS < 180), "Yes", "No")


def text_of(path="page.html"):
    body = Path(path).read_text("utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def page_of(table, k=3, **options):
    model = TableModel(KMeans(k, random_state=0), columns=["size", "share"]).fit(table)
    write_report(model, table, "page.html", **options)
    return text_of()


def test_a_page_quotes_only_what_was_clustered_or_asked_for(command):
    people = TABLE.assign(email=[f"p{row}@example.com" for row in ROWS], salary=777_000.5)
    Path("in.csv").write_text("Made by boss@example.com\n" + people.to_csv(index=False))
    line = "cluster in.csv -k 3 --exclude salary --report page.html"
    command(line)
    assert not re.search(r"@example|777,?00", text_of())
    command(f"{line} --quote email")
    assert text_of().count("@example.com") == 9


def test_python_and_the_command_line_say_the_same(command):
    table = TABLE.assign(churn=CHURN)
    table.to_csv("in.csv", index=False)
    command("cluster in.csv -k 3 --exclude churn --save-model m.npz --report page.html")
    write_report(coterie.load("m.npz"), table, "own.html", title="Clusters of in.csv")
    text = text_of().partition("Technical details")[0]
    assert text_of("own.html").startswith(text)
    assert "Churn is “Yes” for 75%, against 19% overall." in text
    assert "All 3 clusters are stable" in text
    assert "was set in advance" in text


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("handled", ["Ada Lovelace", "Alan Turing", "Grace Hopper"]),
        ("AccountManager", ["ada", "alan", "alan"]),
        ("to", ["ada@example.com", "alan", "grace"]),
        ("said", ["I left because of my divorce", "fine", "good"]),
        ("ref", ["AC-100234", "AC-100235", "AC-100236"]),
        ("ref", [731001, 731002, 731003]),
        ("customer_id", [731, 732, 733]),
    ],
)
def test_names_and_sentences_are_not_profiled(name, values):
    status = np.array(["Charged Off", "Fully Paid", "Fully Paid"])[TRUTH]
    text = page_of(TABLE.assign(**{name: np.array(values)[TRUTH]}, loan_status=status))
    assert not re.search(rf"\b{values[0]}\b|731,00", text)
    assert "also stands for loan_status" in text


def test_no_figure_gives_away_a_row():
    table = TABLE[["size", "share"]].assign(
        pay=np.where(ROWS < 3, 9000, 10 + ROWS % 2 * 2), debt=77_000 * (ROWS == 9)
    )
    table.loc[:2, ["size", "share"]] = -1e5, -100
    table["illness"] = np.where(ROWS < 9, "gout", np.where(ROWS % 5, "none", "flu"))
    text = page_of(table, 4)
    assert "Cluster 3" in text
    # The overall figure is that of the other rows, so the three cannot be found by subtraction.
    assert re.search(r" pay 11\.00? ", text)
    assert not re.search(r"9,000|gout| debt \d", text)
    assert "flu" in text


def test_columns_that_say_the_same_thing_appear_once(rng):
    table = TABLE.copy()
    for name in "backup", "support", "movies":
        table[name] = np.where(TRUTH == 0, "no internet", rng.choice(["yes", "no"], 240))
    write_report(TableModel(KMeans(3, random_state=0)).fit(table), table, "page.html")
    profiles = text_of().partition("side by side")[2]
    assert "also stands for backup, support, movies" in profiles
    assert "no internet" not in profiles


def test_arbitrary_clusters_are_called_unstable(rng):
    X = rng.normal(size=(240, 10))
    write_report(KMeans(8, random_state=0).fit(X), X, "page.html")
    assert "These clusters are unstable" in text_of()


def test_other_rows_are_predicted_or_refused():
    model = TableModel(KMeans(3, random_state=0), exclude=["kind"]).fit(TABLE)
    for table in TABLE[:100], TABLE.sample(frac=1, random_state=0):
        write_report(model, table, "page.html")
        assert text_of().count("for 100%") == 3
    model = TableModel(sklearn.cluster.AgglomerativeClustering(3)).fit(TABLE)
    write_report(model, TABLE, "page.html")
    for table in TABLE[:100], TABLE.sample(frac=1, random_state=0):
        with pytest.raises(ValueError, match="pass the table of its fit"):
            write_report(model, table, "page.html")


def test_a_model_with_a_radius_keeps_its_columns_in_a_wider_table():
    model = coterie.DBSCAN(eps=5).fit(TABLE[["share"]])
    write_report(model, TABLE, "page.html")
    assert "columns share left out size (not in the model)" in text_of()
    assert "found 2 clusters" in text_of()


def test_the_page_of_a_classifier(report):
    table = TABLE.assign(churn=CHURN)
    table.to_csv("in.csv", index=False)
    found = report("train in.csv --target churn --method logistic --seed 0 --report page.html")
    model = TableModel(coterie.LogisticRegression()).fit(TABLE, CHURN)
    write_report(model, table, "own.html", target="churn")
    (right, wrong), (missed, caught) = found["confusion"]
    for text in text_of(), text_of("own.html"):
        assert f"{found['accuracy']['mean']:.1%} Accuracy" in text
        assert f"{found['roc_auc']:.3f} ROC AUC" in text
        assert f"No {right} {wrong} Yes {missed} {caught}" in text
        assert f"Importance {next(iter(found['importances']))}" in text
    with pytest.raises(ValueError, match="as target"):
        write_report(model, table, "own.html")


def test_the_roc_curves_enclose_the_reported_area():
    from coterie import _tables as tables
    from coterie._io import frame_source

    model = TableModel(coterie.LogisticRegression())
    dataset = tables.read_dataset(model, frame_source(TABLE), target=CHURN)
    found = tables.cross_validate([model], dataset, 5, 0, permutes=True)
    assert [curve.mean() for curve in found.roc_curves.values()] == pytest.approx(
        [found.roc_auc] * 2, abs=0.005
    )


def reviews():
    subjects = [
        "battery charger cable power hours",
        "parcel courier late delivery box",
        "茶 咖啡 牛奶 果汁 啤酒",
    ]
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(subjects[row % 3].split(), 6)) for row in ROWS]
    return pd.DataFrame(
        {
            "review": texts,
            "stars": 1 + ROWS % 3 * 2,
            "email": [f"p{row}@example.com" for row in ROWS],
        }
    )


def test_the_page_of_topics(command):
    table = reviews()
    table.loc[0, "review"] = ""
    table.to_csv("in.csv", index=False)
    line = "cluster in.csv --text review --embedder tfidf -k 3 --report page.html"
    command(f"{line} --save-model m.npz")
    model = coterie.load("m.npz")
    write_report(model, table, "own.html", quote="email")
    for path in "page.html", "own.html":
        text = text_of(path)
        assert "found 3 topics among 239 texts in “review”" in text
        assert "It left out 1 row with no usable text." in text
        assert "It links each row to those most like it" in text
        assert "impute" not in text
        assert "Lower stars: 1.0 on average, against 3.0 overall." in text
        assert all(name in text for names in model.level_names_ for name in names.values())
        assert Path(path).read_text("utf-8").count('href="#topic-') == 3
        assert ("@example.com" in text) == (path == "own.html")
        rows = re.findall(r"(\S+ \S+) Row (\d+)", text)
        assert len(rows) >= 9
        assert all(table["review"][int(row) - 1].endswith(words) for words, row in rows)


def test_the_page_of_topics_shows_the_values_that_differ_most(rng):
    table = reviews()[["review"]].assign(**{f"x{at}": rng.normal(size=240) for at in range(7)})
    table["shop"] = np.where(ROWS % 3, rng.choice(["east", "north", "south"], 240), "west")
    model = TableModel(KMeans(3, random_state=0), text="review", embedder="tfidf").fit(table)
    write_report(model, table, "page.html")
    figures = text_of().partition("the other columns")[2]
    assert "Topic shop west x" in figures
    assert "There is room only for" in figures


HOSTILE = (
    "<img src=x onerror=\"document.title='run'\"></table><script>document.title='run'</script>"
)
_PROBE = """<script>
onload = () => {
    const seen = [...document.querySelectorAll("iframe")].map(({contentWindow: view}) => {
        const page = view.document;
        page.querySelectorAll("details").forEach(section => section.open = true);
        return {
            title: page.title,
            text: page.body.innerText,
            scripts: page.scripts.length,
            pictures: [...page.images].map(image => image.naturalWidth),
            fetched: view.performance.getEntriesByType("resource").length,
            overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        };
    });
    document.body.textContent = encodeURIComponent(JSON.stringify(seen));
};
</script>"""
# Each command, the start of its page's title, and the number of its pictures.
_PAGES = [
    ("cluster in.csv -k 3 --method prototypes", "Clusters of", 1),
    ("cluster in.csv -k 3 --by shop", "Clusters of", 3),
    ("cluster in.csv --text review --embedder tfidf -k 3", "Topics of", 1),
    ("train in.csv --target kind --method tree", "Predicting kind in", 1),
    ("compare in.csv --target kind --method tree", "Methods on", 0),
]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_pages_in_a_browser_on_a_desktop_and_a_phone(command, monkeypatch):
    monkeypatch.delenv("LD_PRELOAD", raising=False)  # Chromium hangs under a sanitizer.
    table = TABLE.replace({"u": HOSTILE, "east": HOSTILE})
    table = table.rename(columns={"size": "<b>$\\size$</b>"})
    table["review"] = reviews()["review"] + f" {HOSTILE} <b>$\\size$</b> {'w' * 99}"
    table.assign(weight=[f"{row % 7} kg" for row in ROWS]).to_csv("in.csv", index=False)
    frames, expected = "", []
    for index, (line, title, n_pictures) in enumerate(_PAGES):
        result = command(f"{line} --seed 0 --report {index}.html")
        notices = re.findall("Note: (.*)", re.sub(r"'\d kg'", "\u2026", result.stderr))
        assert notices or "--text" in line
        for width in 1200, 360:
            frames += f'<iframe src="{index}.html" width="{width}"></iframe>'
            expected.append((f"{title} in.csv", n_pictures, notices))
    Path("probe.html").write_text(frames + _PROBE)
    browser = (
        "chromium --headless --no-sandbox --allow-file-access-from-files "
        "--disable-background-networking --user-data-dir=profile --dump-dom probe.html"
    )
    dump = subprocess.run(
        browser.split(), capture_output=True, text=True, timeout=120, check=True
    ).stdout
    pages = json.loads(unquote(re.search(r"%5B%7B.*%7D%5D", dump)[0]))
    for seen, (title, n_pictures, notices) in zip(pages, expected, strict=True):
        assert (seen["title"], seen["scripts"], seen["fetched"]) == (title, 0, 0)
        assert seen["overflow"] == 0
        assert [width > 500 for width in seen["pictures"]] == [True] * n_pictures
        for text in [HOSTILE[:60], "<b>$\\size$</b>", *notices]:
            assert text in seen["text"]
