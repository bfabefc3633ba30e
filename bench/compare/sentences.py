"""Real text: the sentences with which WordNet shows its words in use, as embeddings and as tf-idf.

WordNet is Princeton University's; Debian's wordnet-base installs it, and WNSEARCHDIR names any
other copy. The model comes from the Hugging Face hub. Embedding takes two minutes, once.
A million phrases come from the GNU Collaborative International Dictionary of English (dict-gcide).
"""

import gzip
import os
import re
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from inputs import Rng

_MODEL = "Xenova/all-MiniLM-L6-v2"
_KEPT = Path("build/compare/sentences.npy")
_SENTENCES_PER_RUN = 64
_DICTIONARY = Path("/usr/share/dictd/gcide.dict.dz")
_VOCABULARY, _PHRASE_WORDS, _PHRASE_FEATURES = 40_000, 4, 256


@cache
def _sentences() -> tuple[list[str], Any]:
    """Each quoted sentence, and its topic: the number of the file that its word was filed in."""
    folder = Path(os.environ.get("WNSEARCHDIR", "/usr/share/wordnet"))
    if not folder.exists():
        raise FileNotFoundError(f"{folder} is missing; install wordnet-base, or set WNSEARCHDIR")
    topics: dict[str, int] = {}
    for part in ("noun", "verb", "adj", "adv"):
        entries = re.findall(
            r"^\d+ (\d+) (.*)", (folder / f"data.{part}").read_text(), re.MULTILINE
        )
        for topic, entry in entries:
            topics |= dict.fromkeys(re.findall(r'"([^"]+)"', entry), int(topic))
    texts = sorted(topics, key=len)  # So that those of one run need little padding.
    return texts, np.array([topics[text] for text in texts])


def _embed(texts: list[str]) -> Any:
    import onnxruntime
    import tokenizers
    from huggingface_hub import hf_hub_download

    network = onnxruntime.InferenceSession(hf_hub_download(_MODEL, "onnx/model.onnx"))
    splitter = tokenizers.Tokenizer.from_file(hf_hub_download(_MODEL, "tokenizer.json"))
    splitter.enable_padding()
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    sums = []
    for first in range(0, len(texts), _SENTENCES_PER_RUN):
        encoded = splitter.encode_batch(texts[first : first + _SENTENCES_PER_RUN])
        given = {
            name: np.array([getattr(each, field) for each in encoded])
            for name, field in fields.items()
        }
        is_token = given["attention_mask"][:, :, None] == 1
        sums.append(network.run(None, given)[0].sum(axis=1, where=is_token))
    rows = np.concatenate(sums)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _sample(rng: Rng, X: Any, n: int) -> tuple[Any, Any]:
    chosen = rng.choice(X.shape[0], n, replace=False)
    return X[chosen], _sentences()[1][chosen]


def embeddings(rng: Rng, n: int) -> tuple[Any, Any]:
    """Unit rows of 384 float32, and their topics."""
    if not _KEPT.exists() or len(np.load(_KEPT, mmap_mode="r")) != len(_sentences()[0]):
        _KEPT.parent.mkdir(parents=True, exist_ok=True)
        np.save(_KEPT, _embed(_sentences()[0]))
    return _sample(rng, np.load(_KEPT), n)


def few_embeddings(n: int) -> tuple[list[str], Any, Any]:
    """A fixed sample of sentences, their embeddings and their topics. It embeds only these."""
    all_texts, topics = _sentences()
    chosen = np.linspace(0, len(all_texts) - 1, n).astype(int)
    texts, kept = [all_texts[at] for at in chosen], _KEPT.with_stem(f"sentences-{n}")
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        np.save(kept, _embed(texts))
    return texts, np.load(kept), topics[chosen]


def tf_idf(rng: Rng, n: int) -> tuple[Any, Any]:
    """Sparse unit rows, and their topics."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    return _sample(rng, TfidfVectorizer().fit_transform(_sentences()[0]), n)


def _phrase_rows() -> Any:
    """Cut the dictionary into runs of four common words, and sum the words' centered embeddings."""
    if not _DICTIONARY.exists():
        raise FileNotFoundError(f"{_DICTIONARY} is missing; install dict-gcide")
    text = gzip.decompress(_DICTIONARY.read_bytes()).decode("latin-1").lower()
    words = re.findall(r"[a-z]{2,}", text + " ".join(_sentences()[0]).lower())
    counts = dict(Counter(words).most_common(_VOCABULARY))
    numbers = {word: number for number, word in enumerate(sorted(counts, key=len))}
    vectors = _embed([*numbers])
    vectors -= vectors.mean(axis=0)
    vectors = vectors @ np.linalg.svd(vectors, full_matrices=False)[2][:_PHRASE_FEATURES].T
    vectors *= np.log([len(words) / counts[word] for word in numbers], dtype=np.float32)[:, None]
    known = np.array([numbers[word] for word in words if word in numbers])
    ends = np.arange(0, len(known), _PHRASE_WORDS)
    runs = scipy.sparse.csr_array((np.ones(ends[-1], np.float32), known[: ends[-1]], ends))
    return (runs @ vectors[: runs.shape[1]]).astype(np.float16)


def phrases(rng: Rng, n: int) -> Any:
    """Unit rows of 256 float32, with the repeats that real text has."""
    kept = _KEPT.with_stem("phrases")
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        np.save(kept, _phrase_rows())
    rows = np.load(kept)
    X = rows[rng.choice(len(rows), n, replace=False)].astype(np.float32)
    return X / np.linalg.norm(X, axis=1, keepdims=True)
