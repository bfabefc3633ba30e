"""The commands on a column of documents. No test downloads anything."""

import csv
import shutil
from pathlib import Path

import pytest

from documents import THEMES, reviews, write_model

TEXTS, TRUTH = reviews()
TOPICS = "cluster reviews.csv --text review --embedder tfidf"


def write(name, **columns):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def read(name):
    with Path(name).open(newline="", encoding="utf-8") as file:
        return {own[0]: list(own[1:]) for own in zip(*csv.reader(file), strict=True)}


def first_words(name):
    return [own.partition(",")[0] for own in read(name)["cluster_name"]]


@pytest.fixture(autouse=True)
def table(in_scratch_folder):
    write("reviews.csv", review=[*TEXTS, ""], stars=[row % 5 for row in range(91)])


def test_topics_are_named_in_the_output_and_by_predict(report):
    facts = report(f"{TOPICS} -o out.csv --save-model model.npz")
    assert (facts["method"], facts["columns"], facts["embedder"]) == ("leiden", ["review"], "tfidf")
    assert facts["missing"] == {"review": 1}
    written = read("out.csv")
    assert [*written] == ["review", "stars", "cluster", "cluster_name"]
    assert written["review"] == [*TEXTS, ""]
    names = facts["summary"]["names"]
    assert written["cluster_name"] == [own and names[int(own)] for own in written["cluster"]]
    for name, theme in zip(written["cluster_name"][:-1], TRUTH, strict=True):
        assert set(name.split(", ")) <= {theme, *THEMES[theme].split()}
    report("predict model.npz reviews.csv -o again.csv")
    again = read("again.csv")
    assert again["cluster_name"] == [own and names[int(own)] for own in again["cluster"]]


@pytest.mark.parametrize("flags", ["-k 2", "-k 7", "-k 4 --method kmeans"])
def test_k_gives_exactly_that_many_names(flags, command):
    command(f"{TOPICS} {flags} -o out.csv")
    assert len(set(read("out.csv")["cluster_name"][:-1])) == int(flags.split()[1])


def test_finer_levels_are_added_on_request(command):
    write("reviews.csv", review=reviews((150, 100, 80))[0])
    command(f"{TOPICS} -k 3 --n-levels 2 --label-column topic -o out.csv --save-model model.npz")
    command("predict model.npz reviews.csv --n-levels 2 --label-column topic -o again.csv")
    for written in map(read, ["out.csv", "again.csv"]):
        assert [*written] == ["review", "topic", "topic_name", "topic_2", "topic_2_name"]
        rows = set(zip(*[*written.values()][1:], strict=True))
        assert len(rows) == len(set(written["topic_2_name"])) > 3
    refusal = command("predict model.npz reviews.csv --n-levels 3 -o again.csv", status=2)
    assert "this model has 2 level(s)" in refusal.output


def test_each_group_has_its_own_names(command):
    write("reviews.csv", review=TEXTS, shop=["a", "b"] * 45)
    command(f"{TOPICS} -k 3 --by shop -o out.csv --save-model model.npz")
    command("predict model.npz reviews.csv -o again.csv")
    assert first_words("out.csv") == first_words("again.csv") == TRUTH


def test_predict_takes_another_column_and_a_moved_embedder(command, tmp_path):
    write_model(tmp_path / "small")
    command("cluster reviews.csv --text review --embedder small -k 3 --save-model model.npz")
    shutil.move("small", "moved")
    write("new.csv", comment=["cracked glass", "late parcel"])
    line = "predict model.npz new.csv --text comment -o out.csv"
    assert "give its new folder as --embedder" in command(line, status=1).output
    command(f"{line} --embedder moved")
    assert first_words("out.csv") == ["screen", "delivery"]
    assert "leave out --embedder" in command(f"{line} --embedder tfidf", status=1).output


def test_like_takes_over_the_texts_and_the_numbers_of_the_topics(report):
    report(f"{TOPICS} -k 3 --save-model model.npz")
    texts, truth = reviews((20, 30, 40), seed=1)
    write("next.csv", review=texts)
    assert report("cluster next.csv --like model.npz -o out.csv")["kept"] == 1
    assert first_words("out.csv") == truth
    assert read("out.csv")["cluster"][0] == "0"


def test_compare_recommends_a_command_with_the_same_texts(report):
    facts = report("compare reviews.csv --text review --embedder tfidf --method leiden")
    assert facts["recommended"]["clusters"] == report(f"{TOPICS} -o out.csv")["clusters"]
    assert "--text review --embedder tfidf" in facts["recommended"]["command"]


def test_a_taken_name_is_refused_before_the_work(command):
    write("reviews.csv", review=TEXTS, cluster_name=TRUTH)
    assert "'cluster_name' already" in command(f"{TOPICS} -o out.csv", status=1).output


def test_dedupe_by_tfidf_heeds_numbers_and_rare_words(report):
    texts = [TEXTS[0], "Order 1234 is late", TEXTS[0].upper(), "Order 5678 is late", "", "", "Ann"]
    write("reviews.csv", review=[*texts, "Bob", "Ann"], shop=[1, 1, 2, 1, 1, 1, 1, 1, 1])
    line = "dedupe reviews.csv --text review --embedder tfidf --radius 0.05 -o out.csv"
    assert report(line)["embedder"] == "tfidf"
    assert "".join(read("out.csv")["duplicate_of"]) == "010345676"
    assert report(f"{line} --columns shop")["equal"] == ["shop"]
    assert "".join(read("out.csv")["duplicate_of"]) == "012345676"


def test_dedupe_keeps_texts_that_differ_in_what_the_model_cannot_read(report, tmp_path):
    write_model(tmp_path / "small")
    write("reviews.csv", review=["late parcel", "parcel late", "👍", "👎", "👍", "cracked glass"])
    report("dedupe reviews.csv --text review --embedder small --radius 0.01 -o out.csv")
    assert "".join(read("out.csv")["duplicate_of"]) == "002325"


def test_a_file_of_one_column_keeps_its_empty_texts(command):
    Path("reviews.csv").write_text('review\ngood tea\n""\n\nbad tea\n')
    command(f"{TOPICS} -o out.csv")
    assert read("out.csv")["cluster_name"] == ["tea", "", "tea"]
    Path("reviews.csv").write_text("review\ngood tea\nbad tea, sadly\nmore tea\n")
    assert "give --delimiter tab" in command(f"{TOPICS} -o out.csv", status=1).output
    command(f"{TOPICS} --delimiter tab -o out.csv")
    assert read("out.csv")["review"][1] == "bad tea, sadly"
