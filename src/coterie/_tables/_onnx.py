"""Sentence models in the ONNX format, from a folder or from the Hugging Face hub.

A model is used as the sentence-transformers library would use it: with its own pooling, maximum
length and default prompt. No code of the model's author is run.
"""

import contextlib
import functools
import importlib.metadata
import importlib.util
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from coterie._base import Shapes, require
from coterie._common import Floats, Message, Option, TableError

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
# This export lacks the settings of sentence-transformers/all-MiniLM-L6-v2, which give its length.
_DEFAULT_MODEL_TOKENS = 256
_MOST_TOKENS_UNLESS_STATED = 512
_GRAPHS = ("onnx/model.onnx", "model.onnx")
_DOWNLOADED = ["*config*.json", "modules.json", "tokenizer.json", *(f"{own}*" for own in _GRAPHS)]
_PACKAGES = ("huggingface_hub", "onnxruntime", "tokenizers")
# A text that is longer than the model's maximum is read in at most this many windows.
_MOST_WINDOWS = 4
# A larger batch is no quicker, and delays Ctrl-C.
_TOKENS_PER_BATCH = 512
_UNKNOWN_TOKENS = ("[UNK]", "<unk>")
_PROBE = "A saved model recognizes its embedder by the embedding of this sentence."
_LEAST_PROBE_SIMILARITY = 0.999
_OR_TFIDF = Message(", or use ", Option("embedder", "tfidf"), ", which needs no download")

# Each takes an array of windows x tokens x features. A factor does not matter, because the result
# is normalized.
_POOLINGS: dict[str, Callable[[Floats], Floats]] = {
    "cls": lambda tokens: tokens[:, 0],
    "max": lambda tokens: tokens.max(axis=1),
    "mean": lambda tokens: tokens.mean(axis=1),
    "mean_sqrt_len": lambda tokens: tokens.sum(axis=1) / np.sqrt(tokens.shape[1]),
    "weightedmean": lambda tokens: np.average(tokens, 1, np.arange(tokens.shape[1]) + 1),
    "lasttoken": lambda tokens: tokens[:, -1],
}


@dataclass(eq=False)
class OnnxEmbedder:
    """What a saved model records of a sentence model. The files are opened on first use."""

    name: str  # The name on the hub, or the absolute path of a folder.
    revision: str | None  # The commit on the hub. A folder has none.
    probe: Floats  # The embedding of a fixed sentence.

    @classmethod
    def open(cls, name: str) -> "OnnxEmbedder":
        """Find a model by its folder or its name on the hub, and download it if necessary."""
        _require_packages()
        if (folder := Path(name).expanduser()).is_dir():
            name, revision = str(folder := folder.resolve()), None
        elif folder.is_absolute() or name.startswith("."):  # No name on the hub looks like this.
            raise TableError(
                Option("embedder", name), " is not a folder; name the folder that holds the model"
            )
        else:
            folder = _download(name, None)
            revision = folder.name
        return cls(name, revision, _load(folder, name).encode([_PROBE], 1)[0])

    @property
    def title(self) -> str:
        """The name to show. A page for others should not have the path of a folder."""
        return self.name if self.revision else Path(self.name).name

    @property
    def width(self) -> int:
        return len(self.probe)

    def encode(self, texts: Sequence[str], n_threads: int) -> Floats:
        model = self._model()
        self.require_same(model.encode([_PROBE], 1)[0], self.name)
        return model.encode(texts, n_threads)

    def unknown_parts(self, texts: Sequence[str]) -> list[str]:
        """Return what the model cannot read in each text, such as emoji, which all look alike."""
        tokenizer = self._model().tokenizer
        unknown = set(map(tokenizer.token_to_id, _UNKNOWN_TOKENS))

        def parts(text: str) -> Iterator[str]:
            first = tokenizer.encode(text)
            for window in [first, *first.overflowing]:
                spans = zip(window.ids, window.offsets, strict=True)
                yield from (text[start:end] for token, (start, end) in spans if token in unknown)

        return ["".join(parts(text)) for text in texts]

    def _model(self) -> "_SentenceModel":
        _require_packages()
        folder = _download(self.name, self.revision) if self.revision else Path(self.name)
        if not folder.is_dir():
            raise TableError(
                f"the model's embedder was in the folder {folder}, which does not exist; put it "
                "there, or give its new folder as ",
                Option("embedder"),
            )
        return _load(folder, self.name)

    def require_same(self, probe: Floats, name: str) -> None:
        """Refuse a model whose embeddings are not those of training."""
        least = _LEAST_PROBE_SIMILARITY * np.linalg.norm(probe) * np.linalg.norm(self.probe)
        if probe.shape != self.probe.shape or not probe @ self.probe >= least:
            raise ValueError(
                f"{name} does not give the embeddings that the model was fitted to; use the "
                "embedder of training, or fit the model again"
            )

    def check(self) -> None:
        is_named = isinstance(self.name, str) and isinstance(self.revision, str | None)
        require(is_named, "the embedder's name is not text")
        Shapes(self, {}).array("probe", "floats", "*")


def _require_packages() -> None:
    is_installed = all(map(importlib.util.find_spec, _PACKAGES))
    if not (is_installed and importlib.metadata.version("tokenizers").startswith("0.")):
        raise TableError(
            "a sentence model needs ONNX Runtime, huggingface_hub and tokenizers below 1.0; "
            "install coterie with its [text] extra",
            _OR_TFIDF,
        )


def _download(name: str, revision: str | None) -> Path:
    """Return the model's folder in the hub's cache. A model that is there needs no network."""
    from huggingface_hub import snapshot_download

    fetch = functools.partial(
        snapshot_download, name, revision=revision, allow_patterns=_DOWNLOADED
    )
    with contextlib.suppress(OSError, ValueError):
        folder = Path(fetch(local_files_only=True))
        if _graph_in(folder) and (folder / "config.json").is_file():
            return folder
    try:
        return Path(fetch())
    except Exception as error:  # The hub's client and its HTTP library have no common error class.
        raise TableError(
            f"{name!r} is not a folder, and could not be downloaded from the Hugging Face hub "
            f"({type(error).__name__}); check the name and the network, or give ",
            Option("embedder"),
            " a folder with a copy of the model",
            "" if revision else _OR_TFIDF,
        ) from error


def _graph_in(folder: Path) -> Path | None:
    """Return the model's ONNX file, if the folder has one and a tokenizer."""
    graphs = (folder / own for own in _GRAPHS if (folder / own).is_file())
    return next(graphs, None) if (folder / "tokenizer.json").is_file() else None


def _load(folder: Path, name: str) -> "_SentenceModel":
    if (graph := _graph_in(folder)) is None:
        raise TableError(
            f"{name} needs both tokenizer.json and {_GRAPHS[0]}; give ",
            Option("embedder"),
            " a model that has been exported to ONNX",
        )
    try:
        return _cached_model(folder, graph, name, graph.stat().st_mtime_ns)
    except TableError:
        raise
    except Exception as error:  # Neither library has an error class below Exception.
        raise ValueError(f"cannot load {name} ({error}); copy or export the model again") from error


@functools.lru_cache(maxsize=1)
def _cached_model(folder: Path, graph: Path, name: str, modified: int) -> "_SentenceModel":
    return _SentenceModel(folder, graph, name)


def _settings(path: Path, default: Any) -> Any:
    return json.loads(path.read_text("utf-8")) if path.is_file() else default


class _SentenceModel:
    """A tokenizer, a transformer and a pooling."""

    def __init__(self, folder: Path, graph: Path, name: str) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        # Each batch runs on one thread, so that the result does not depend on the thread count.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        outputs = [output.name for output in self.session.get_outputs()]
        is_pooled = "sentence_embedding" in outputs
        self.name, self.output = name, "sentence_embedding" if is_pooled else outputs[0]
        self.poolings = [] if is_pooled else _poolings(folder, name)

        own = _settings(folder / "sentence_bert_config.json", {})
        prompts = _settings(folder / "config_sentence_transformers.json", {})
        self.lowers = bool(own.get("do_lower_case"))
        self.prompt = (prompts.get("prompts") or {}).get(prompts.get("default_prompt_name"), "")
        stated = _DEFAULT_MODEL_TOKENS if name == DEFAULT_MODEL else own.get("max_seq_length")
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(stated or _most_tokens(folder))

    def encode(self, texts: Sequence[str], n_threads: int) -> Floats:
        """Return each text's embedding. For a long text, that is the mean over its windows."""
        windows = [(row, ids) for row, text in enumerate(texts) for ids in self._windows(text)]
        # Windows of equal length need no padding, which would cost time and change the rounding.
        by_length = defaultdict(list)
        for row, ids in windows:
            by_length[len(ids)].append((row, ids))
        batches = []
        for length, own in sorted(by_length.items()):
            size = max(1, _TOKENS_PER_BATCH // length)
            batches += [own[first : first + size] for first in range(0, len(own), size)]
        with ThreadPoolExecutor(n_threads) as pool:
            found = np.concatenate([*pool.map(self._run, batches)])
        rows, lengths = np.array([(row, len(ids)) for batch in batches for row, ids in batch]).T
        shares = lengths / np.bincount(rows, lengths)[rows]
        embeddings = np.zeros((len(texts), found.shape[1]), np.float32)
        np.add.at(embeddings, rows, found * shares[:, None])
        return embeddings

    def _windows(self, text: str) -> list[list[int]]:
        """Return the tokens of the first and the last window, and of some between them."""
        first = self.tokenizer.encode(self.prompt + (text.lower() if self.lowers else text))
        windows = [first, *first.overflowing]
        chosen = np.linspace(0, len(windows) - 1, min(len(windows), _MOST_WINDOWS)).round()
        return [windows[int(at)].ids or [0] for at in chosen]

    def _run(self, batch: list[tuple[int, list[int]]]) -> Floats:
        ids = np.array([own for _, own in batch], np.int64)
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.zeros_like(ids) + np.arange(ids.shape[1]),
        }
        try:
            feed = {each.name: known[each.name] for each in self.session.get_inputs()}
            found = self.session.run([self.output], feed)[0].astype(np.float32, copy=False)
        except Exception as error:
            raise ValueError(
                f"{self.name} cannot embed a text ({error}); use a sentence model that was "
                "exported for feature extraction"
            ) from error
        if found.ndim == 2:
            return found
        return np.hstack([pooling(found) for pooling in self.poolings])


def _most_tokens(folder: Path) -> int:
    """Return the maximum length. A tokenizer with no limit of its own states an enormous one."""
    stated = _settings(folder / "tokenizer_config.json", {}).get("model_max_length")
    positions = _settings(folder / "config.json", {}).get("max_position_embeddings")
    if not stated or stated > 1e6:
        stated = _MOST_TOKENS_UNLESS_STATED
    return int(min(stated, positions or stated))


def _poolings(folder: Path, name: str) -> list[Callable[[Floats], Floats]]:
    """Return the poolings that the model's settings turn on. The default is the mean."""
    modules = _settings(folder / "modules.json", [])
    paths = {module["type"].rpartition(".")[2]: module["path"] for module in modules}
    if others := paths.keys() - {"Transformer", "Pooling", "Normalize"}:
        raise TableError(
            f"{name} has a {min(others)} layer that is not in its ONNX file; export the whole "
            "model, with the output sentence_embedding, or choose another ",
            Option("embedder"),
        )
    settings = _settings(folder / paths.get("Pooling", "1_Pooling") / "config.json", {})
    # Older settings have a flag for each mode, such as pooling_mode_cls_token.
    flagged = (key.removeprefix("pooling_mode_") for key, on in settings.items() if on is True)
    modes = {key.removesuffix("_tokens").removesuffix("_token") for key in flagged}
    named = settings.get("pooling_mode") or []
    named = [named] if isinstance(named, str) else named
    chosen = [own.removesuffix("_tokens") for own in named] or [
        *filter(modes.__contains__, _POOLINGS)
    ]
    return [_POOLINGS[mode] for mode in chosen or ["mean"]]
