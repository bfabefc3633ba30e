"""`TableModel` on a column of documents. No test downloads anything."""

import importlib.util
import json
import pickle
import shutil

import numpy as np
import pytest

import coterie
from coterie import KMeans, Leiden, LogisticRegression, TableModel
from coterie._tables import OnnxEmbedder
from documents import THEMES, VECTORS, WORDS, reviews, write_model

TEXTS, TRUTH = reviews()
NEW = {"review": ["cracked glass on the screen", None, "late parcel, bad courier"]}


class Counter:
    """An embedder that counts the themes' words, and records what it is asked."""

    def __init__(self):
        self.seen = []

    def encode(self, texts):
        self.seen += texts
        return [[text.count(word) + 0.01 for word in WORDS[3:]] for text in texts]


def topics(embedder, table=None, estimator=None, **options):
    estimator = estimator or Leiden(20, metric="cosine", resolution=0.7, random_state=0)
    model = TableModel(estimator, text="review", embedder=embedder, **options)
    return model.fit(table or {"review": TEXTS, "stars": np.arange(len(TEXTS)) % 5})


def first_words(model, labels):
    return [model.cluster_names_.get(label, "").partition(",")[0] for label in labels]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def hub(monkeypatch, folder, tmp_path):
    """Stand in for the hub, and return the list of requests that would need the network."""
    client, requests = pytest.importorskip("huggingface_hub"), []
    snapshot = shutil.copytree(folder, tmp_path / "0123abc")

    def snapshot_download(name, revision, allow_patterns, local_files_only=False):
        if local_files_only or name == "no/network":
            raise FileNotFoundError(name)
        requests.append((name, revision))
        return snapshot

    monkeypatch.setattr(client, "snapshot_download", snapshot_download)
    return requests


@pytest.mark.parametrize("kind", ["tfidf", "object", "folder"])
def test_topics_are_found_named_and_kept(kind, request, tmp_path):
    embedder = request.getfixturevalue(kind) if kind == "folder" else kind
    model = topics(Counter() if kind == "object" else embedder)
    assert first_words(model, model.labels_) == TRUTH
    assert model.left_out_ == {"stars": "not the text"}
    if kind == "object":
        with pytest.raises(TypeError, match="pickle the model"):
            coterie.save(model, tmp_path / "model.npz")
        loaded = pickle.loads(pickle.dumps(model))
    else:
        coterie.save(model, tmp_path / "model.npz")
        loaded = coterie.load(tmp_path / "model.npz")
    assert first_words(loaded, loaded.predict(NEW)) == ["screen", "", "delivery"]


def test_equal_texts_are_embedded_once_and_empty_ones_get_no_cluster():
    texts = [*TEXTS, *[f" {TEXTS[0]}\n"] * 20, "", None, " \n", "battery " * 100_000]
    model = topics(counter := Counter(), {"review": texts})
    assert first_words(model, model.labels_) == [*TRUTH, *["battery"] * 20, "", "", "", "battery"]
    assert len(counter.seen) == 1 + len(set(TEXTS)) + 1  # The first call finds the width.
    assert max(map(len, counter.seen)) <= 100_000


def test_a_column_of_embeddings_is_clustered_in_place_of_the_texts():
    vectors = Counter().encode(TEXTS)
    table = {"review": TEXTS, "stars": range(90), "place": [[1.0, 2.0]] * 90, "vector": vectors}
    model = topics(None, table)
    assert first_words(model, model.predict({"vector": vectors})) == TRUTH
    assert topics("tfidf", table).columns_[0] == "review[0]"
    with pytest.raises(ValueError, match="vector, again all hold embeddings"):
        topics(None, table | {"again": vectors})
    assert topics(None, table | {"again": vectors}, columns=["again"]).columns_[0] == "again[0]"


@pytest.mark.parametrize("write", [json.dumps, lambda vector: str(np.array(vector))])
def test_embeddings_that_are_written_as_text_are_read_as_lists(write):
    written = [*map(write, Counter().encode(TEXTS)), None]
    model = topics(None, table := {"review": [*TEXTS, "late"], "vector": written})
    assert first_words(model, model.predict(table)) == [*TRUTH, ""]
    with pytest.raises(ValueError, match="an item that is not a number"):
        model.predict({"vector": [written[0], written[1].replace("0.01", "...", 1)]})


def test_the_default_model_gives_way_to_tfidf_for_a_script_that_it_cannot_read(hub):
    assert topics(None)._schema.embedder.name.endswith("all-MiniLM-L6-v2")
    with pytest.warns(UserWarning, match="many texts are not in English"):
        topics(None, {"review": [*TEXTS[:70], *(f"Das ist ein {own[4:]}" for own in TEXTS[70:])]})
    hub.clear()
    to_greek = {ord("a") + at: 0x3B1 + at + (at > 16) for at in range(24)}
    with pytest.warns(UserWarning, match="so tfidf is used"):
        model = topics(None, {"review": [text[4:].translate(to_greek) for text in TEXTS]})
    assert first_words(model, model.labels_) == [own.translate(to_greek) for own in TRUTH]
    assert not hub


def test_every_level_and_every_group_has_names():
    texts, _ = reviews((150, 100, 80))
    model = topics("tfidf", {"review": texts}, Leiden(5, n_clusters=3, n_levels=2, random_state=0))
    for labels, names in zip(model.estimators_[0].levels_.T, model.level_names_, strict=True):
        assert [*names] == np.unique(labels).tolist()
        assert len(set(names.values())) == len(names)
    assert len(model.level_names_[1]) > 3
    assert np.bincount(labels).min() >= 5

    shops = ["a", "b"] * 45
    table = {"review": TEXTS, "shop": shops}
    model = topics(Counter(), table, KMeans(3, random_state=0), by="shop")
    assert first_words(model, zip(shops, model.labels_, strict=True)) == TRUTH


def test_a_few_distinct_texts_are_not_merged_into_one_topic():
    texts, truth = reviews((5, 5, 5))
    model = topics(Counter(), {"review": texts * 2}, Leiden(random_state=0))
    assert first_words(model, model.labels_) == truth * 2
    assert model.estimators_[0].n_neighbors == 4
    assert topics(Counter(), {"review": texts}, Leiden(14)).estimators_[0].n_neighbors == 14


def test_names_follow_their_clusters_when_those_are_renumbered():
    old = topics("tfidf")
    texts, truth = reviews((20, 30, 40), seed=1)
    table = {"review": texts}
    new = coterie.align_clusters(topics("tfidf", table), old, table)
    assert first_words(new, new.labels_) == first_words(old, new.labels_) == truth


def test_a_classifier_reads_texts_beside_other_columns():
    table = {"review": TEXTS, "stars": np.arange(90) % 5 + 0.5}
    model = TableModel(LogisticRegression(), text="review", embedder="tfidf", include=["stars"])
    found = model.fit(table, TRUTH).predict(NEW | {"stars": [1, 2, 3]})
    assert found[[0, 2]].tolist() == ["screen", "delivery"]
    assert model.columns_[-1] == "stars"


def test_a_saved_model_holds_no_words_but_those_of_its_names(tmp_path):
    private = " Ask Zebedee at zebedee@example.com about order AB123456."
    model = topics("tfidf", {"review": [text + private for text in TEXTS]})
    coterie.save(model, tmp_path / "model.npz")
    content = (tmp_path / "model.npz").read_bytes().replace(b"\0", b"").decode("latin-1").lower()
    held = {word for word in [*WORDS[3:], "zebedee", "ab123456"] if word in content}
    assert held == set(", ".join(model.cluster_names_.values()).split(", "))
    assert len(held) == 3 * len(THEMES)


def test_a_saved_model_holds_no_embedding_of_a_single_text(tmp_path):
    vectors = Counter().encode(TEXTS) + np.random.default_rng(0).normal(0, 0.1, (90, 21))
    table = {"review": TEXTS, "vector": vectors.tolist()}
    coterie.save(topics(None, table), tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as arrays:
        rows = np.vstack([own for own in arrays.values() if own.shape[1:] == (21,)])
    assert len(rows) <= 2 + len(TEXTS) / 10  # Two are the columns' centers and scales.
    assert coterie.pairwise_distances(rows, vectors).min() > 0.3
    loaded = coterie.load(tmp_path / "model.npz")
    assert first_words(loaded, loaded.predict(table)) == TRUTH


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        (None, lambda tokens: tokens.mean(axis=0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda own: own[0]),
        ({"pooling_mode_max_tokens": True, "include_prompt": True}, lambda own: own.max(axis=0)),
        ({"pooling_mode": "lasttoken"}, lambda tokens: tokens[-1]),
    ],
)
def test_a_model_has_its_own_pooling(pooling, pool, tmp_path):
    embedder = OnnxEmbedder.open(str(write_model(tmp_path, pooling=pooling)))
    texts = ["late parcel", "the bright screen", "cable hours"]
    tokens = [[1, *map(WORDS.index, text.split())] for text in texts]
    expected = [pool(VECTORS[own]) for own in tokens]
    np.testing.assert_allclose(embedder.encode(texts, 1), expected, atol=1e-6)
    np.testing.assert_array_equal(embedder.encode(texts, 1), embedder.encode(texts[::-1], 2)[::-1])


def test_a_long_text_is_read_in_windows_of_the_maximum_length(tmp_path):
    folder = write_model(tmp_path, pooling={"pooling_mode": "lasttoken"}, max_length=3)
    words = WORDS[3:17]  # They fill seven windows, of which every second one is read.
    found = OnnxEmbedder.open(str(folder)).encode([" ".join(words)], 1)[0]
    np.testing.assert_allclose(found, VECTORS[3:17][1::4].mean(axis=0), atol=1e-6)


def test_a_loaded_model_asks_for_its_revision_only_when_it_is_used(hub, tmp_path):
    coterie.save(topics("someone/model"), tmp_path / "model.npz")
    hub.clear()
    loaded = coterie.load(tmp_path / "model.npz")
    assert loaded.cluster_names_
    assert not hub
    loaded.predict(NEW)
    assert set(hub) == {("someone/model", "0123abc")}


def test_an_embedder_that_has_changed_or_gone_is_refused(tmp_path):
    model = topics(folder := write_model(tmp_path / "model"))
    shutil.rmtree(folder)
    with pytest.raises(ValueError, match="which does not exist; put it there"):
        model.predict(NEW)
    write_model(folder, VECTORS[::-1].copy())
    with pytest.raises(ValueError, match="does not give the embeddings that the model was fitted"):
        model.predict(NEW)


def test_an_embedder_that_cannot_be_had_names_the_remedy(hub, folder, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match=r"check the name and the network.*embedder='tfidf'"):
        topics("no/network")
    with pytest.raises(ValueError, match="exported to ONNX"):
        topics(tmp_path)
    (copy := shutil.copytree(folder, tmp_path / "copy")).joinpath("modules.json").write_text(
        '[{"type": "sentence_transformers.models.Dense", "path": "2_Dense"}]'
    )
    with pytest.raises(ValueError, match="Dense layer that is not in its ONNX file"):
        topics(copy)
    (copy / "onnx/model.onnx").write_text("cut short")
    with pytest.raises(ValueError, match="copy or export the model again"):
        topics(copy)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ValueError, match=r"\[text\] extra, or use embedder='tfidf'"):
        topics(None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": "stars"}, "names a column with no words"),
        ({"text": "reveiw"}, "there is no column 'reveiw'"),
        ({"text": "review", "by": "review"}, "names a column that is the groups"),
        ({"text": "review", "include": ["stars"]}, "cannot be clustered together with texts"),
        ({"text": "review", "columns": ["stars"]}, "does not name the texts"),
        ({}, "needs a column of documents"),
    ],
)
def test_options_that_do_not_suit_the_table_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        TableModel(KMeans(2), embedder="tfidf", **options).fit(
            {"review": TEXTS, "stars": range(90)}
        )


@pytest.mark.parametrize("rows", [[1.0, 2.0], [[np.nan, 1.0]]])
def test_an_object_that_gives_no_usable_rows_is_refused(rows):
    broken = type("Broken", (), {"encode": lambda self, texts: rows * len(texts)})
    with pytest.raises(ValueError, match="Broken"):
        topics(broken())


def test_a_table_that_is_mostly_free_text_points_to_the_option():
    with pytest.warns(UserWarning, match="free text in 'review'.*give text='review'"):
        TableModel(KMeans(2)).fit({"review": TEXTS, "stars": np.arange(90) % 5})
    with pytest.raises(ValueError, match=r"only content is the free text.*give text='review'"):
        TableModel(KMeans(2)).fit({"review": TEXTS, "id": range(90)})


def test_new_texts_need_no_table():
    model, texts = topics("tfidf"), NEW["review"]
    found = [model.predict(own) for own in (NEW, texts, tuple(texts), np.array(texts, object))]
    assert (np.array(found) == found[0]).all()


def test_a_missing_folder_is_not_sought_on_the_hub(hub, tmp_path):
    for name in tmp_path / "absent", "./absent":
        with pytest.raises(ValueError, match="is not a folder; name the folder"):
            topics(name)
    assert not hub
