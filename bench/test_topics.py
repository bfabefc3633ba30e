"""Naming topics and embedding by tf-idf, beside the usual way to do each with scikit-learn."""

import numpy as np
import pytest
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from coterie._tables import TfidfEmbedder
from coterie.metrics._topics import name_topics

N_TEXTS, N_WORDS, N_TOPICS, VOCABULARY = 20_000, 40, 50, 20_000


@pytest.fixture(scope="module")
def documents():
    """Return texts whose words follow Zipf's law from a start of their topic's own, and topics."""
    rng = np.random.default_rng(0)
    words = np.array(["".join(own) for own in rng.choice([*"abcdefghij"], (VOCABULARY, 6))])
    topics = rng.integers(N_TOPICS, size=N_TEXTS)
    drawn = rng.zipf(1.2, (N_TEXTS, N_WORDS)) + 100 * topics[:, None]
    return [" ".join(own) for own in words[drawn % VOCABULARY]], topics


def name_by_scikit_learn(texts, topics):
    vectorizer = CountVectorizer(stop_words="english", ngram_range=(1, 3))
    counts = np.eye(N_TOPICS)[topics].T @ vectorizer.fit_transform(texts)
    return vectorizer.get_feature_names_out()[np.argsort(-counts / counts.sum(0) ** 0.5)[:, :3]]


NAMING = {
    "coterie": lambda texts, topics: name_topics(texts, topics[:, None]),
    "scikit-learn": name_by_scikit_learn,
}
EMBEDDING = {
    "coterie": lambda texts: TfidfEmbedder.learn(texts).encode(texts, 1),
    "scikit-learn": lambda texts: TruncatedSVD(128).fit_transform(
        TfidfVectorizer(min_df=2, sublinear_tf=True).fit_transform(texts)
    ),
}


@pytest.mark.parametrize("way", NAMING)
def test_naming(benchmark, documents, way):
    benchmark.pedantic(NAMING[way], documents, rounds=1)


@pytest.mark.parametrize("way", EMBEDDING)
def test_tfidf(benchmark, documents, way):
    benchmark.pedantic(EMBEDDING[way], documents[:1], rounds=1)
