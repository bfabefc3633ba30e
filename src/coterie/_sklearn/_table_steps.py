"""The steps of a `Pipeline` that prepare a table as a fitted `TableModel` does."""

import copy
import importlib.util
import itertools
import re
import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from coterie._common import Floats, Table
from coterie._tables import Schema, TableModel
from coterie._tables._schema import split_item

Steps = list[tuple[str, Any]]

_FLAGS = {"false": False, "true": True}
# A level from pandas.cut, whose cells are not text, as pandas or Arrow spells it.
_INTERVAL = re.compile(r"[(\[].+, .+[)\]]|\{'left': .+")


def table_steps(model: TableModel, X: Table | None) -> Steps:
    """Return scikit-learn's own steps if they can do the work, on `X` too. Else return ours."""
    schema = model._schema
    if schema.by:
        raise ValueError(
            "A Pipeline cannot hold a model for each group; fit a TableModel to each group's rows, "
            "or keep the model with coterie.save"
        )
    if hasattr(model, "classes_") and _is_plain(schema):
        steps = [("columns", _column_transformer(model)), ("names", _naming_step(schema))]
        if X is None or _prepares_alike(steps[0][1], model, X):
            return steps
    reader = FunctionTransformer(partial(table_features, copy.deepcopy(model)))
    return [("columns", reader), ("names", _naming_step(schema))]


def table_features(model: TableModel, X: Table) -> Floats:
    """Return what the model's estimator sees of these rows. Pickles refer to this by name."""
    n_rows, parts = model._inputs(X)
    if n_lost := n_rows - sum(len(rows) for rows, _, _ in parts):
        raise ValueError(
            f"{n_lost:,} row(s) of X can have no label, which a Pipeline cannot say; drop totals "
            "and rows without usable cells"
        )
    return np.concatenate([features for _, _, features in parts])


def _is_plain(schema: Schema) -> bool:
    """Return whether nothing shows a need for ranks, dates, marks, lists or intervals."""
    return not (
        schema.knots is not None
        or schema.decoded
        or schema.day_first
        or schema.ticks
        or schema.na
        or any(split_item(name)[1] is not None for name in schema.columns)
        or any(_INTERVAL.fullmatch(schema.level_names(at)[0]) for at in schema.categorical())
    )


def _prepares_alike(columns: Any, model: TableModel, X: Table) -> bool:
    with warnings.catch_warnings(action="ignore"):
        wanted = table_features(model, X)
    try:
        return np.allclose(columns.transform(X), wanted, atol=1e-6, equal_nan=True)
    except (KeyError, TypeError, ValueError):
        return False


def _naming_step(schema: Schema) -> Any:
    """Return a step that changes no value, and calls a level's feature such as `town=Rome`."""
    step = FunctionTransformer()
    # scikit-learn calls this with the step and its input's names. It pickles without coterie.
    return step.set_params(feature_names_out=partial(dict.get, {step: schema.feature_names()}))


def _column_transformer(model: TableModel) -> Any:
    """Fit the steps to one made-up row, and then give them what the model has learned."""
    schema, has_names = model._schema, hasattr(model, "feature_names_in_")
    # Neighboring columns of numbers share a branch, and the features keep their order.
    runs = itertools.groupby(
        range(len(schema.columns)), lambda at: -1 if schema.levels[at] is None else at
    )
    branches = [
        _Numbers(schema, list(run)) if at < 0 else _Category(schema, at) for at, run in runs
    ]
    keys: list[Any] = schema.columns if has_names else [int(name[1:]) for name in schema.columns]
    columns = ColumnTransformer(
        [
            (f"branch{number}", make_pipeline(*own.steps()), [keys[at] for at in own.indices])
            for number, own in enumerate(branches)
        ],
        verbose_feature_names_out=False,
    ).set_output(transform="default")
    cells = {keys[at]: [own.sample] for own in branches for at in own.indices}
    if has_names:
        library = "pandas" if importlib.util.find_spec("pandas") else "polars"
        columns.fit(importlib.import_module(library).DataFrame(cells))
    else:
        columns.fit(np.array([cells.get(at, [0]) for at in range(model.n_features_in_)], object).T)
    for own, (_, fitted, _) in zip(branches, columns.transformers_, strict=False):
        own.teach(fitted)
    return columns


class _Numbers:
    """Columns of numbers: fill in their missing cells, and scale them."""

    sample: Any = 0.0

    def __init__(self, schema: Schema, indices: list[int]) -> None:
        self.schema, self.indices = schema, indices

    def steps(self) -> list[Any]:
        imputers = [] if self.schema.fill is None else [SimpleImputer(strategy="median")]
        return [*imputers, StandardScaler()]

    def teach(self, fitted: Any) -> None:
        schema, scaler = self.schema, fitted[-1]
        if schema.fill is not None:
            fitted[0].statistics_ = schema.fill[self.indices]
        scaler.mean_, scaler.scale_ = schema.center[0, self.indices], schema.scale[0, self.indices]
        scaler.var_ = scaler.scale_**2


class _Category:
    """A categorical column: map each spelling of a level to its code, and the codes to features.

    A new value gets the code after the last level, which has a feature if rare levels were pooled.
    Numeric codes are read as floats, because a frame may hold them in any type.
    """

    def __init__(self, schema: Schema, index: int) -> None:
        self.indices, self.width = [index], len(schema.level_names(index))
        self.levels: list[str] = np.asarray(schema.levels[index]).tolist()
        fill = np.nan if schema.fill is None else schema.fill[index]
        self.missing_code = -1 if np.isnan(fill) else int(fill)
        self.numbers = _numbers_of(self.levels)
        self.sample = (self.numbers or self.levels)[0]

    def steps(self) -> list[Any]:
        coder = OrdinalEncoder(
            categories=[sorted(self.numbers) or self.levels],
            handle_unknown="use_encoded_value",
            unknown_value=len(self.levels),
        )
        one_hot = OneHotEncoder(
            categories=[list(range(self.width))], handle_unknown="ignore", sparse_output=False
        )
        if self.numbers:
            return [SimpleImputer(), coder, one_hot]
        if all(level.lower() in _FLAGS for level in self.levels):
            # This yields an array. From a frame, the encoder would read booleans as floats.
            return [ColumnTransformer([("cells", "passthrough", [0])]), coder, one_hot]
        return [coder, one_hot]

    def teach(self, fitted: Any) -> None:
        codes: dict[Any, int]
        if self.numbers:
            hole = min(self.numbers) - 0.5
            fitted[0].statistics_ = np.array([hole])
            codes = {hole: self.missing_code} | dict(sorted(zip(self.numbers, itertools.count())))
        else:
            codes = self._spellings()
        # The map that merges infrequent categories can merge any, and skl2onnx follows it.
        coder = fitted[-2]
        coder.categories_ = [np.array([*codes], float if self.numbers else object)]
        coder._infrequent_enabled, coder._infrequent_indices = True, [None]
        coder._default_to_infrequent_mappings = [np.array([*codes.values()])]
        with warnings.catch_warnings(action="ignore"):  # These cells have no column name.
            found = coder.transform(coder.categories_[0][:, None])[:, 0]
        if found.tolist() != [*codes.values()]:
            raise ValueError("This scikit-learn encodes categories in a new way; upgrade coterie")

    def _spellings(self) -> dict[Any, int]:
        codes: dict[Any, int] = {}
        for form in ("{}", " {}", "{} ", " {} "):
            codes |= {form.format(level): code for code, level in enumerate(self.levels)}
        for code, level in enumerate(self.levels):
            others: list[Any] = _numbers_of([level])  # A column may mix numbers with text.
            if (word := level.lower()) in _FLAGS:
                others = [_FLAGS[word], word, word.title(), word.upper()]
            codes |= {other: code for other in others if other not in codes}
        blanks: list[Any] = ["", " ", None, np.nan]
        if importlib.util.find_spec("pandas"):
            blanks.insert(2, importlib.import_module("pandas").NA)
        return codes | dict.fromkeys(blanks, self.missing_code)


def _numbers_of(levels: list[str]) -> list[float]:
    """Return the levels as floats, or nothing unless each is a number of its own."""
    try:
        numbers = [float(level) for level in levels]
    except ValueError:
        return []
    is_exact = all(abs(number) < 2**52 for number in numbers)
    return numbers if is_exact and len(set(numbers)) == len(levels) else []
