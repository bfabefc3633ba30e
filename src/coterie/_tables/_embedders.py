"""What turns texts into rows of numbers: a sentence model, tf-idf, or the user's own object."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from coterie._common import Floats
from coterie._tables._onnx import DEFAULT_MODEL, OnnxEmbedder
from coterie._tables._tfidf import TfidfEmbedder


@dataclass(eq=False)
class ObjectEmbedder:
    """Any object with `encode`, such as a `SentenceTransformer`. It can be pickled, not saved."""

    model: Any
    width: int = 0  # It is 0 until the first text has shown it.

    @property
    def name(self) -> str:
        return type(self.model).__name__

    title = name

    def encode(self, texts: Sequence[str], n_threads: int) -> Floats:
        rows = np.asarray(self.model.encode(list(texts)), np.float32)
        if rows.ndim != 2 or rows.shape != (len(texts), self.width or rows.shape[1] or 1):
            raise ValueError(
                f"{self.name}.encode gave an array of shape {rows.shape} for {len(texts)} text(s); "
                "it must give a row for each text, and always the same number of columns"
            )
        return rows

    def check(self) -> None:
        """A file cannot hold one, so there is nothing to check."""


Embedder: TypeAlias = OnnxEmbedder | TfidfEmbedder | ObjectEmbedder


def make_embedder(given: Any, sample: Callable[[], list[str]]) -> Embedder:
    """Return what the parameter `embedder` asks for. `sample` gives texts to learn from."""
    if given is None:
        return OnnxEmbedder.open(DEFAULT_MODEL)
    if isinstance(given, Embedder):
        return given
    if not isinstance(given, str | os.PathLike):
        return ObjectEmbedder(given, ObjectEmbedder(given).encode(sample()[:1], 1).shape[1])
    if given == TfidfEmbedder.name:
        return TfidfEmbedder.learn(sample())
    return OnnxEmbedder.open(os.fspath(given))
