"""A column of documents: its distinct texts, and their embeddings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coterie._common import Floats, Indices, Progress
from coterie._io import Source, trimmed
from coterie._tables._embedders import Embedder
from coterie.core._data import scratch_array

# What follows in a longer text is not read.
_MOST_CHARACTERS = 100_000
_MOST_SAMPLED_TEXTS, _MOST_SAMPLED_CHARACTERS = 100_000, 30_000_000
_TEXTS_PER_CALL = 512
# For the progress bar: a sentence model's time stops growing at about this length.
_MOST_TIMED_BYTES = 4000


class Documents:
    """Each distinct text is held and embedded once."""

    def __init__(self, source: Source, index: int, na: tuple[str, ...]) -> None:
        def cleaned(piece: Any) -> Any:
            text = pc.utf8_slice_codeunits(trimmed(piece, na), 0, _MOST_CHARACTERS)
            text = pc.utf8_trim_whitespace(text.cast(pa.large_string()))
            return pc.if_else(pc.equal(text, ""), None, text)

        chunks = pa.chunked_array(map(cleaned, source.pieces(index))).dictionary_encode().chunks
        self.distinct, self.scratch = chunks[-1].dictionary, source.scratch
        # Each row's index into `distinct`, or -1 if it is empty.
        self.codes = np.concatenate([own.indices.fill_null(-1).to_numpy() for own in chunks])
        self._embeddings: dict[Embedder, Floats] = {}

    def texts(self, rows: Indices) -> list[str]:
        codes = self.codes[rows]
        return list(self.distinct.take(pa.array(codes, mask=codes < 0)).fill_null("").to_pylist())

    def has_letters(self) -> bool:
        return bool(pc.match_substring_regex(self.distinct, r"\pL").true_count)

    def sample(self) -> list[str]:
        """Return distinct texts: all of them, or a fixed draw if they are many or long."""
        order = np.random.default_rng(0).permutation(len(self.distinct))[:_MOST_SAMPLED_TEXTS]
        lengths = pc.utf8_length(self.distinct).to_numpy()[order]
        chosen = order[lengths.cumsum() <= _MOST_SAMPLED_CHARACTERS]
        return list(self.distinct.take(np.sort(chosen)).to_pylist())

    def embeddings(self, embedder: Embedder, n_threads: int, progress: Progress) -> Floats:
        """Return a unit row for each distinct text, and a last row of NaN for the code -1.

        A text to which the embedder gives no direction has NaN too.
        """
        if embedder in self._embeddings:
            return self._embeddings[embedder]
        rows = scratch_array((len(self.distinct) + 1, embedder.width), np.float32, self.scratch)
        rows[-1] = np.nan
        # Texts of similar length make full batches.
        lengths = pc.binary_length(self.distinct).to_numpy()
        order = np.argsort(lengths, kind="stable")
        work = np.minimum(lengths[order], _MOST_TIMED_BYTES).cumsum()
        for first in range(0, len(order), _TEXTS_PER_CALL):
            own = order[first : first + _TEXTS_PER_CALL]
            found = embedder.encode(self.distinct.take(own).to_pylist(), n_threads)
            rows[own] = _unit_rows(found, embedder.name)
            if progress:
                progress(work[first + len(own) - 1] / work[-1])
        return self._embeddings.setdefault(embedder, rows)


def _unit_rows(rows: Floats, name: str) -> Floats:
    if not np.isfinite(rows).all():
        raise ValueError(f"{name} gave NaN or infinity for a text; use another embedder")
    lengths = np.sqrt(np.square(rows, dtype=np.float64).sum(axis=1, keepdims=True))
    return np.asarray(rows / np.where(lengths > 0, lengths, np.nan))


def documents_of(source: Source, index: int, na: Sequence[str] = ()) -> Documents:
    """Return a column's documents, which the source keeps. `na` adds marks for a missing cell."""
    marks = tuple(sorted({*source.form.na, *source.na, *na}))
    if (index, marks) not in source.documents:
        source.documents[index, marks] = Documents(source, index, marks)
    return source.documents[index, marks]


def read_texts(source: Source, name: str, rows: Indices) -> list[str]:
    """Return the documents of these rows of the source. An empty one is ""."""
    return documents_of(source, source.index_of(name)).texts(rows)
