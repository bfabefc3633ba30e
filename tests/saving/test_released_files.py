"""Files that earlier releases wrote give the answers that they gave then.

`format1` holds a model of each class of release 0.1.0, and `format1/0.2.0` those that 0.2.0 added.
`format1/commands` holds models from the command lines of both. No such file is ever written again.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import coterie
import zoo
from coterie.cli import main

FORMAT_1 = Path(__file__).parent / "format1"
COMMANDS = FORMAT_1 / "commands"
MODELS = [
    path
    for folder in (FORMAT_1, FORMAT_1 / "0.2.0")
    for path in sorted(folder.glob("*.npz"))
    if path.stem != "answers"
]
COMMAND_MODELS = sorted(path.stem for path in COMMANDS.glob("*.npz"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_model_of_format_1_gives_the_answers_that_it_gave(path, tmp_path):
    coterie.save(coterie.load(path), again := tmp_path / "again.npz")
    with np.load(path.with_stem("answers")) as file:
        count = sum(key.rpartition("-")[0] == path.stem for key in file)
        expected = [file[f"{path.stem}-{index}"] for index in range(count)]
    for model in map(coterie.load, (path, again)):
        answers = zoo.answers(model, zoo.cases()[path.stem][1])
        answers = answers or [getattr(model, "labels_", None)]
        # Methods that came later have their answers at the end.
        for found, wanted in zip(answers[:count], expected, strict=True):
            if wanted.dtype.kind == "f":
                assert_allclose(found[:8], wanted, 1e-5, 1e-7)
            else:
                assert_array_equal(found[:8], wanted)


def frozen_labels(name):
    return pd.read_csv(COMMANDS / f"answers-{name.partition('-')[0]}.csv", dtype=str)[name]


@pytest.mark.parametrize("name", COMMAND_MODELS)
def test_predict_gives_the_labels_that_it_gave(name, tmp_path):
    words = ["predict", COMMANDS / f"{name}.npz", COMMANDS / "new.csv", "-o", tmp_path / "out.csv"]
    assert CliRunner().invoke(main, [*map(str, words)]).exit_code == 0
    assert pd.read_csv(tmp_path / "out.csv", dtype=str).iloc[:, -1].equals(frozen_labels(name))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", COMMAND_MODELS)
def test_a_command_line_model_loads_as_a_table_model(name, tmp_path):
    coterie.save(coterie.load(COMMANDS / f"{name}.npz"), again := tmp_path / "again.npz")
    model, expected = coterie.load(again), frozen_labels(name)
    rows = pd.read_csv(COMMANDS / "new.csv")
    assert isinstance(model, coterie.TableModel)
    if "train" not in name:
        assert_array_equal(model.predict(rows), expected.fillna("-1").astype(int))
        return
    rows, expected = rows[expected.notna()], expected.dropna()
    assert_array_equal(model.predict(rows).astype(str), expected)
    chances = model.predict_proba(rows)
    is_predicted = expected.to_numpy(str)[:, None] == model.classes_.astype(str)
    assert_array_equal(chances[is_predicted], chances.max(axis=1))
