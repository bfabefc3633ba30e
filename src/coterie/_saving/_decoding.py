"""Rebuilding an estimator from JSON values and named arrays, neither of which is trusted."""

import re
from datetime import date, datetime
from typing import Any

import numpy as np

from coterie._base import Shapes, cluster_count, is_fitted, renumbered, require
from coterie._saving._archive import Arrays
from coterie._saving._encoding import is_state
from coterie._saving._kinds import BIT_GENERATORS, RECORDS, SPARSE, classes
from coterie.core._data import available_memory, check_compressed
from coterie.core._metric import Metric, slow_metric


class Decoder:
    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        match kind := value["type"]:
            case "array":
                # Each array is used once, so that a small file cannot describe a huge model.
                return self.arrays.pop(value["name"])
            case "scalar":
                return self.decode(value["array"]).reshape(())[()]
            case "float":
                return float(value["text"])
            case "tuple":
                return tuple(self.decode(value["items"]))
            case "dict":
                return dict(self.decode(value["items"]))
            case "objects":
                return np.fromiter(self.decode(value["items"]), object).reshape(value["shape"])
            case "RandomState" | "Generator":
                return _generator(kind, self.decode(value["state"]))
            case "datetime" if re.search(r"\.\d{9}", value["text"]):
                import pandas  # Python's own type would cut off the nanoseconds.

                return pandas.Timestamp(value["text"])
            case "date" | "datetime":
                return (date if kind == "date" else datetime).fromisoformat(value["text"])
            case "renumbered":
                return _renumbered(self.decode(value["model"]), self.decode(value["numbers"]))
            case "estimator":
                return self._estimator(value)
        fields = self._named(value["fields"])
        if kind in SPARSE:
            parts = fields["data"], fields["indices"], fields["indptr"]
            matrix = SPARSE[kind](parts, shape=tuple(value["shape"]))
            check_compressed(matrix, "a sparse matrix")
            return matrix
        if kind == "Metric":
            params = fields.pop("function")
            in_python = fields["kind"] == "callback"
            return Metric(
                **fields, function=slow_metric(str(fields["name"]), params) if in_python else None
            )
        return self._record(kind, fields)

    def _record(self, kind: str, fields: dict[str, Any]) -> Any:
        return RECORDS[kind](**fields)

    def _named(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(value) for name, value in values.items()}

    def _estimator(self, value: dict[str, Any]) -> Any:
        kind = classes()[value["class"]]
        model, state = kind(**self._named(value["params"])), self._named(value["state"])
        for name in state:
            if not is_state(name, kind):
                raise ValueError(f"{kind.__name__} has no attribute {name!r}")
        vars(model).update(state)
        if is_fitted(model):
            self._upgrade(model)
        model._check_saved()
        if is_fitted(model):
            model._rebuild()
        return model

    def _upgrade(self, model: Any) -> None:
        """Update a fitted estimator's attributes. The decoders of older formats override this."""


def _renumbered(model: Any, numbers: Any) -> Any:
    Shapes(None, {}).check("numbers", numbers, "longs", "*")
    require(is_fitted(model) and len(numbers) >= cluster_count(model), "a cluster has no number")
    require(
        len(np.unique(numbers[numbers >= 0])) == len(numbers), "numbers repeat, or are negative"
    )
    # Renumbering enlarges the arrays to cover unused cluster numbers, so check that they will fit.
    size = max(
        getattr(value, "nbytes", 0)
        for name, value in vars(model).items()
        if name not in ("labels_", "levels_")
    )
    growth = (int(numbers.max(initial=0)) + 1) / max(len(numbers), 1)
    require(max(size, 8) * growth < available_memory() / 8, "a cluster's number is too large")
    return renumbered(model, numbers)


def _generator(kind: str, state: dict[str, Any]) -> Any:
    # NumPy does not check these indices into a generator's buffer.
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("a random generator's position is outside its state")
    bits: Any = BIT_GENERATORS[state["bit_generator"]](0)
    if kind == "Generator":
        bits.state = state
        return np.random.Generator(bits)
    legacy = np.random.RandomState(bits)
    legacy.set_state(state)
    return legacy
