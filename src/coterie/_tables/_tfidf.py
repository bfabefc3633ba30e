"""The embedder "tfidf": latent semantic analysis (Deerwester et al. 1990) of tf-idf rows.

The rows are projected on their leading singular vectors, which a randomized SVD finds (Halko et al.
2011). Texts then become similar through words that often occur together.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from coterie._base import Shapes, require
from coterie._common import Floats, Indices, Option, TableError
from coterie.core._data import serial_blas
from coterie.metrics._words import count_terms, function_words_of, terms_of

# The vocabulary and the width set the size of a saved model.
_MOST_TERMS, _MOST_FEATURES, _FEWEST_FEATURES, _TEXTS_PER_FEATURE = 30_000, 128, 16, 8
_POWER_ITERATIONS, _EXTRA_FEATURES = 3, 10
# Words that begin alike share a feature, so that "deliver" and "delivery" do, in any language.
_STEM_LENGTH = 6


@dataclass(eq=False)
class TfidfEmbedder:
    """A vector for each word that several texts have. A word is kept as its checksum alone."""

    checksums: Indices  # Sorted.
    vectors: Floats  # Each is multiplied by its word's inverse document frequency.

    name = title = "tfidf"

    @classmethod
    def learn(cls, texts: Sequence[str]) -> "TfidfEmbedder":
        """Learn from distinct texts."""
        counts, checksums = _count_stems(texts, function_words_of(texts))
        n_texts = np.bincount(counts.indices, minlength=len(checksums))
        if not len(n_texts):
            raise TableError("no text has a word; name a column of documents with ", Option("text"))
        # Among a few texts, most words occur only once.
        least = 2 if (n_texts > 1).sum() >= _FEWEST_FEATURES else 1
        kept = np.argsort(-n_texts, kind="stable")[: min(_MOST_TERMS, (n_texts >= least).sum())]
        kept = kept[np.unique(checksums[kept], return_index=True)[1]]
        rarity = (1 + np.log((1 + len(texts)) / (1 + n_texts[kept]))).astype(np.float32)
        rows = counts[:, kept] * rarity
        lengths = np.sqrt((rows * rows).sum(axis=1))
        rows = (rows / np.maximum(lengths, 1)[:, None]).tocsr()
        width = int(np.clip(len(texts) // _TEXTS_PER_FEATURE, _FEWEST_FEATURES, _MOST_FEATURES))
        return cls(checksums[kept], _singular_vectors(rows, width) * rarity[:, None])

    @property
    def width(self) -> int:
        return int(self.vectors.shape[1])

    def encode(self, texts: Sequence[str], n_threads: int) -> Floats:
        """Return a row for each text. A text that has no known word gets zeros."""
        counts, checksums = _count_stems(texts, ())
        at = self.checksums.searchsorted(checksums).clip(max=len(self.checksums) - 1)
        known = np.flatnonzero(self.checksums[at] == checksums)
        ones = np.ones(len(known), np.float32)
        shape = len(checksums), len(self.checksums)
        rows = counts @ scipy.sparse.csr_array((ones, (known, at[known])), shape)
        rows.sort_indices()  # The order of a row's sum must not depend on the other texts.
        return np.asarray(rows @ self.vectors)

    def check(self) -> None:
        state = Shapes(self, {})
        require(len(state.array("checksums", "longs", "t")), "the embedder has no words")
        state.array("vectors", "floats", "t*")


def _count_stems(texts: Sequence[str], skipped: Any) -> tuple[Any, Indices]:
    """Return 1 + log(count) for each text and stem, and the checksums of the stems."""
    stems = ((term[:_STEM_LENGTH] for term in terms_of(text, skipped, 1)) for text in texts)
    counts, terms = count_terms(stems)
    counts.data = 1 + np.log(counts.data)
    return counts, np.array([zlib.crc32(term.encode()) for term in terms], np.int64)


def _singular_vectors(rows: Any, count: int) -> Floats:
    """Return up to `count` leading right singular vectors, as columns."""
    shape = rows.shape[1], min(count + _EXTRA_FEATURES, *rows.shape)
    basis = np.random.default_rng(0).standard_normal(shape, np.float32)
    with serial_blas():
        for _ in range(_POWER_ITERATIONS + 1):
            basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
        projected = rows @ basis
        rotation = np.linalg.eigh(projected.T @ projected)[1][:, ::-1]
        return np.asarray(basis @ rotation[:, :count], np.float32)
