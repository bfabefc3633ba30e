"""Encoding an estimator as JSON values and named arrays."""

import dataclasses
import math
import os
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

import numpy as np
import scipy.sparse

from coterie._base import as_fitted, is_renumbered
from coterie._saving._archive import Arrays
from coterie._saving._kinds import BIT_GENERATORS, RECORD_NAMES, classes, saved_name
from coterie.core._data import widened
from coterie.core._metric import Metric


def is_state(name: str, kind: Any) -> bool:
    """Return whether an attribute is one that `fit` sets and a file keeps."""
    own = name.isidentifier() and "_" in (name[0], name[-1]) and not name.startswith("__")
    # scikit-learn's requests for metadata belong to a Pipeline, not to the fit.
    left_out = ("_metadata_request", *getattr(kind, "_derived", ()))
    return own and name not in left_out and not hasattr(kind, name)


class Encoder:
    """An encoder to JSON. Other types become objects with a "type"; `where` is for errors."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}

    def encode(self, value: Any, where: str) -> Any:
        if isinstance(value, np.generic):
            return {"type": "scalar", "array": self._array(np.array(value), where)}
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, float):
            return value if math.isfinite(value) else {"type": "float", "text": repr(value)}
        if isinstance(value, list):
            return [self.encode(item, where) for item in value]
        if isinstance(value, date):
            return {
                "type": "datetime" if isinstance(value, datetime) else "date",
                "text": value.isoformat(),
            }
        if saved_name(value) and is_renumbered(value):
            numbers = self.encode(value._numbering.numbers, where)
            return {
                "type": "renumbered",
                "model": self.encode(as_fitted(value), where),
                "numbers": numbers,
            }
        if name := saved_name(value):
            return self._estimator(value, name, where)
        if isinstance(value, Metric):
            params: Any = getattr(value.function, "params", {})
            return {
                "type": "Metric",
                "fields": self._fields(value._replace(function=params), where),
            }
        if name := RECORD_NAMES.get(type(value)):
            return {"type": name, "fields": self._fields(value, where)}
        if isinstance(value, tuple | range):
            return {"type": "tuple", "items": self.encode(list(value), where)}
        if isinstance(value, Mapping):
            items = [self.encode([key, item], f"{where}[{key!r}]") for key, item in value.items()]
            return {"type": "dict", "items": items}
        if scipy.sparse.issparse(value):
            return self._sparse(value, where)
        if isinstance(value, np.random.RandomState):
            return self._generator("RandomState", value.get_state(legacy=False), where)
        if isinstance(value, np.random.Generator):
            return self._generator("Generator", value.bit_generator.state, where)
        if hasattr(value, "__array__") and not isinstance(value, type):
            return self._array(np.asarray(value), where)
        what = getattr(value, "__qualname__", type(value).__name__)
        kind = "Python callable" if callable(value) else "object"
        raise TypeError(
            f"{where} holds the {kind} {what!r}, and a saved model holds only data; "
            "use one of coterie's own options there, or pickle the model"
        )

    def _array(self, array: Any, where: str) -> dict[str, Any]:
        if array.dtype.kind not in "biufmMSU":
            cells = self.encode(array.ravel().tolist(), where)
            return {"type": "objects", "shape": list(array.shape), "items": cells}
        name = f"array{len(self.arrays)}"
        self.arrays[name] = array
        return {"type": "array", "name": name}

    def _named(self, values: Mapping[str, Any], where: str) -> dict[str, Any]:
        return {name: self.encode(value, f"{where}.{name}") for name, value in values.items()}

    def _fields(self, record: Any, where: str) -> dict[str, Any]:
        return self._named(
            vars(record) if dataclasses.is_dataclass(record) else record._asdict(), where
        )

    def _sparse(self, matrix: Any, where: str) -> dict[str, Any]:
        csr = matrix.tocsr()
        parts = {"data": csr.data, "indices": csr.indices, "indptr": csr.indptr}
        kind = "csr_array" if isinstance(csr, scipy.sparse.sparray) else "csr_matrix"
        return {"type": kind, "shape": [*map(int, csr.shape)], "fields": self._named(parts, where)}

    def _generator(self, kind: str, state: Mapping[str, Any], where: str) -> dict[str, Any]:
        if state["bit_generator"] not in BIT_GENERATORS:
            raise TypeError(f"{where} draws from {state['bit_generator']}; use one of NumPy's own")
        return {"type": kind, "state": self.encode(state, where)}

    def _estimator(self, model: Any, name: str, where: str) -> dict[str, Any]:
        params = self._named(model.get_params(deep=False), where)
        state = {key: value for key, value in vars(model).items() if is_state(key, classes()[name])}
        # A file holds training rows as floats, even if the model keeps them in a compact dtype.
        state |= {
            key: widened(state[key]) for key in getattr(model, "_kept_rows", ()) if key in state
        }
        encoded = self._named(state, where)
        try:
            model._check_saved()
        except (AttributeError, TypeError, ValueError) as fault:
            raise ValueError(
                f"{where} has been changed since its fit and would not load ({fault}); fit it again"
            ) from fault
        return {"type": "estimator", "class": name, "params": params, "state": encoded}
