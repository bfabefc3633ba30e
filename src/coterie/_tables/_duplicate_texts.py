"""What `coterie dedupe` compares of texts, beyond the embeddings of a sentence model."""

import hashlib
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from coterie._common import Floats, Indices
from coterie._tables._documents import Documents
from coterie._tables._onnx import OnnxEmbedder

# A token is a word, a number, a symbol, or a character of Chinese or Japanese.
_TOKEN = re.compile(r"[^\W\u2e80-\u9fff]+|\S")


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())


class ProjectedTfidf:
    """Tf-idf rows of all tokens, projected on random signs, which preserves their angles.

    The tf-idf embedder for topics drops numbers and rare words, which are what tells texts apart.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        self.n_texts = len(texts)
        self.n_having = Counter(token for text in texts for token in set(_tokens(text)))

    def encode(self, texts: Sequence[str]) -> Floats:
        # Sorting makes each sum independent of the other texts, and so equal for equal tokens.
        return np.array([self._row(sorted(_tokens(text))) for text in texts])

    def _row(self, tokens: list[str]) -> Floats:
        counts = Counter(tokens)
        hashes = b"".join(hashlib.blake2b(token.encode()).digest() for token in counts)
        signs = 2.0 * np.unpackbits(np.frombuffer(hashes, np.uint8)).reshape(len(counts), -1) - 1
        weights = [
            (1 + math.log(count)) * (1 + math.log((1 + self.n_texts) / (1 + self.n_having[token])))
            for token, count in counts.items()
        ]
        return np.asarray(np.einsum("i,ij->j", weights, signs))


def unknown_part_codes(documents: Documents, embedder: OnnxEmbedder) -> Indices:
    """Return a number for each row, which is equal where the parts unknown to the model are."""
    numbers: dict[str, int] = {}
    parts = embedder.unknown_parts(documents.distinct.to_pylist())
    return np.array([numbers.setdefault(own, len(numbers)) for own in parts])[documents.codes]
