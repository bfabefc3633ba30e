"""Files that earlier releases wrote give the answers that they gave then.

`format1` holds a model of each class of release 0.1.0, and `format1/0.2.0` those that 0.2.0 added.
`format2` holds every class of 0.3.0. Their `commands` hold models from the command line, and
`format2/others` what is not a single estimator of arrays. No such file is ever written again.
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
FORMAT_2 = Path(__file__).parent / "format2"
NEW_ROWS = FORMAT_1 / "commands" / "new.csv"
MODELS = [
    path
    for folder in (FORMAT_1, FORMAT_1 / "0.2.0", FORMAT_2)
    for path in sorted(folder.glob("*.npz"))
    if path.stem != "answers"
]
command_models = pytest.mark.parametrize(
    "path",
    [path for folder in (FORMAT_1, FORMAT_2) for path in sorted(folder.glob("commands/*.npz"))],
    ids=lambda path: path.stem,
)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_model_gives_the_answers_that_it_gave(path, tmp_path):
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


def test_released_groups_and_aligned_clusters_keep_their_numbers():
    groups = coterie.load(FORMAT_2 / "others" / "groups.npz")
    assert [*groups.models] == ["ant", "bee", "cat"]
    assert_array_equal(groups.predict(zoo.X, zoo.NAMES), groups.labels)
    assert_array_equal(
        coterie.load(FORMAT_2 / "others" / "aligned.npz").predict(zoo.X), zoo.CLASSES
    )


def test_a_released_model_of_documents_opens_without_its_sentence_model(tmp_path):
    coterie.save(coterie.load(FORMAT_2 / "others" / "documents.npz"), tmp_path / "again.npz")
    model = coterie.load(tmp_path / "again.npz")
    assert model.estimators_[0].cluster_centers_.shape == (2, 384)
    assert sorted("cat" in name for name in model.cluster_names_.values()) == [False, True]


def frozen_labels(path):
    release = path.stem.partition("-")[0]
    return pd.read_csv(path.with_name(f"answers-{release}.csv"), dtype=str)[path.stem]


@command_models
def test_predict_gives_the_labels_that_it_gave(path, tmp_path):
    words = ["predict", path, NEW_ROWS, "-o", tmp_path / "out.csv"]
    assert CliRunner().invoke(main, [*map(str, words)]).exit_code == 0
    assert pd.read_csv(tmp_path / "out.csv", dtype=str).iloc[:, -1].equals(frozen_labels(path))


@pytest.mark.filterwarnings("ignore::UserWarning")
@command_models
def test_a_command_line_model_loads_as_a_table_model(path, tmp_path):
    coterie.save(coterie.load(path), again := tmp_path / "again.npz")
    model, expected = coterie.load(again), frozen_labels(path)
    rows = pd.read_csv(NEW_ROWS)
    assert isinstance(model, coterie.TableModel)
    if "train" not in path.stem:
        assert_array_equal(model.predict(rows), expected.fillna("-1").astype(int))
        return
    rows, expected = rows[expected.notna()], expected.dropna()
    assert_array_equal(model.predict(rows).astype(str), expected)
    if "svm" in path.stem:  # It was fitted without probabilities.
        return
    chances = model.predict_proba(rows)
    is_predicted = expected.to_numpy(str)[:, None] == model.classes_.astype(str)
    assert_array_equal(chances[is_predicted], chances.max(axis=1))
