# ruff: noqa: RUF001
"""The names that `cluster_summary` gives to clusters of texts."""

import numpy as np
import pytest

from coterie import cluster_summary
from coterie.metrics import _topics


def summary_of(*topics, labels=None):
    numbers = np.repeat(labels or range(len(topics)), [*map(len, topics)])
    texts = [text for topic in topics for text in topic]
    return cluster_summary(numbers[:, None], numbers, texts=texts)


def test_a_name_has_what_sets_a_topic_apart_and_no_word_twice():
    summary = summary_of(
        [
            "The phone's battery life is short",
            "Battery life: poor, and the charger of the phone is slow.",
            "This phone needs two chargers. BATTERY LIFE!",
            "Both chargers broke the phone<br />and so did a third charger",
        ],
        ["The phone was not delivered", "My phone is not delivered yet", None],
        ["The phone is fine", "fine phone"],
        labels=[3, 5, -1],
    )
    assert summary.names == ["battery life, charger", "not delivered"]
    assert summary.words[0] == ["battery life", "charger"]
    assert str(summary).splitlines()[1].endswith("battery life, charger")


@pytest.mark.parametrize(
    ("texts", "name"),
    [
        (["Die Lieferung war mit der Post da", "Die Lieferung ist in der Stadt"], "lieferung"),
        (["L'écran est dans la boîte", "Et l’écran de la télé"], "écran"),
        (["Это доставка для вас", "И это доставка"], "доставка"),
        (["酒店的地理位置很好", "我喜欢地理位置"], "地理位置"),
        (["バッテリーがすぐ切れる", "このバッテリーは重い"], "バッテリー"),
        (["बैटरी खराब", "नई बैटरी"], "बैटरी"),
    ],
)
def test_names_in_other_languages(texts, name):
    assert summary_of(texts, ["screen", "a screen"]).names == [name, "screen"]


def test_a_name_holds_no_address_code_or_word_of_a_single_text():
    private = "ann@example.com @ann https://example.com/ann 555-0100 AB123456"
    summary = summary_of([f"Refund {private}. Zebedee", f"Refund {private}"], ["screen"])
    assert summary.words == [["refund"], ["screen"]]


def test_names_are_unique_and_stay_text_in_a_spreadsheet():
    topics = [
        ["=cmd|'/c'!a1"],
        ["TRUE"],
        ["null"],
        ["sept2"],
        ["-1", "555-0100"],
        [""],
        ["ok"],
        ["OK"],
    ]
    assert summary_of(*topics).names == [
        *["cmd, a1", "(true)", "(null)", "(sept2)"],
        *["(miscellaneous)", "(miscellaneous) (2)", "ok", "ok (2)"],
    ]


def test_a_short_answer_without_words_is_quoted():
    summary = summary_of(["N/A"] * 20 + ["good coffee"] * 2, ["👍", "👍", "+", "+"], ["No", "no"])
    assert summary.names == ["“n/a”", "“👍”, “+”", "“no”"]


def test_a_sample_of_many_texts_misses_no_small_topic(monkeypatch):
    monkeypatch.setattr(_topics, "_MOST_TEXTS", 10)
    assert summary_of(["battery"] * 2000, ["screen"]).names == ["battery", "screen"]


@pytest.mark.parametrize("texts", ["ab", ["a"], [1, 2], np.array([["a"], ["b"]])])
def test_texts_that_are_not_one_for_each_row_are_refused(texts):
    with pytest.raises(ValueError, match="a string for each of the 2 rows"):
        cluster_summary([[0], [1]], [0, 1], texts=texts)
