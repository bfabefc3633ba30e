"""What turns texts into rows of numbers: a sentence model, tf-idf, or the user's own object."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from coterie._common import Floats, Message, Option
from coterie._tables._onnx import DEFAULT_MODEL, OnnxEmbedder
from coterie._tables._tfidf import TfidfEmbedder
from coterie.metrics._words import language_shares, share_in_other_scripts

_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MOST_SHARE_NOT_ENGLISH = 0.1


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


def default_embedder(texts: Sequence[str], notify: Callable[..., None]) -> str:
    """Return the default model, or "tfidf" for texts in a script that the model cannot read."""
    in_other_scripts, shares = share_in_other_scripts(texts), language_shares(texts)
    advice = Message(
        "for a larger model of many languages, give ", Option("embedder", _MULTILINGUAL)
    )
    if in_other_scripts > 0.5:
        cause = "most texts are in a script that the default model cannot read, so tfidf is used; "
        notify(cause, advice)
        return TfidfEmbedder.name
    in_other_languages = sum(shares.values()) - shares.get("English", 0)
    if max(in_other_scripts, in_other_languages) > _MOST_SHARE_NOT_ENGLISH:
        notify("many texts are not in English, which the default model knows best; ", advice)
    return DEFAULT_MODEL


def make_embedder(given: Any, texts: Sequence[str]) -> Embedder:
    """Return what the parameter `embedder` asks for. `texts` are a sample to learn from."""
    if isinstance(given, Embedder):
        return given
    if not isinstance(given, str | os.PathLike):
        return ObjectEmbedder(given, ObjectEmbedder(given).encode(texts[:1], 1).shape[1])
    if given == TfidfEmbedder.name:
        return TfidfEmbedder.learn(texts)
    return OnnxEmbedder.open(os.fspath(given))
