"""Small documents with known topics, and a tiny sentence model that needs no download."""

import json

import numpy as np
import pytest

THEMES = {
    "battery": "charger cable hours drains voltage socket",
    "delivery": "parcel courier late tracking doorstep warehouse",
    "screen": "pixels bright cracked glass colors contrast",
}
WORDS = ["[UNK]", "[CLS]", "the", *THEMES, *" ".join(THEMES.values()).split()]
# A word's vector lies near that of its theme.
_rng = np.random.default_rng(0)
VECTORS = _rng.normal(scale=0.3, size=(len(WORDS), 16)).astype(np.float32)
for _at, (_theme, _others) in enumerate(THEMES.items()):
    VECTORS[[WORDS.index(word) for word in [_theme, *_others.split()]], _at] += 2


def reviews(sizes=(40, 30, 20), seed=0):
    """Return texts, and the theme of each, which is one of its words."""
    rng, themes = np.random.default_rng(seed), np.repeat([*THEMES], sizes).tolist()
    texts = [
        f"The {theme}: {', '.join(rng.choice(THEMES[theme].split(), 4, replace=False))}."
        for theme in themes
    ]
    return texts, themes


def write_model(folder, vectors=VECTORS, pooling=None, max_length=None):
    """Write a model in the layout of sentence-transformers, which only looks up each token."""
    onnx, tokenizers = map(pytest.importorskip, ["onnx", "tokenizers"])
    pytest.importorskip("onnxruntime")
    (folder / "onnx").mkdir(parents=True)
    helper, types = onnx.helper, onnx.TensorProto
    graph = helper.make_graph(
        [helper.make_node("Gather", ["vectors", "input_ids"], ["last_hidden_state"])],
        "lookup",
        [
            helper.make_tensor_value_info(name, types.INT64, ["texts", "tokens"])
            for name in ("input_ids", "attention_mask")
        ],
        [helper.make_tensor_value_info("last_hidden_state", types.FLOAT, ["texts", "tokens", 16])],
        [onnx.numpy_helper.from_array(vectors, "vectors")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "onnx/model.onnx")

    numbers = {word: number for number, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(numbers, "[UNK]"))
    tokenizer.normalizer = tokenizers.normalizers.Lowercase()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "[CLS] $A", special_tokens=[("[CLS]", 1)]
    )
    tokenizer.enable_padding(length=20)  # Real models come with a padding, which must not count.
    tokenizer.save(str(folder / "tokenizer.json"))
    if pooling:
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    if max_length:
        (folder / "sentence_bert_config.json").write_text(f'{{"max_seq_length": {max_length}}}')
    return folder
