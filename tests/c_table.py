"""The C table through ctypes. Every layout and constant is read from the installed header."""

import ctypes
import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import coterie
from coterie.c_api import capsule

HEADER = Path(coterie.get_include()) / "coterie.h"
_SCALARS = {
    "double": ctypes.c_double,
    **{f"{name}_t": getattr(ctypes, f"c_{name}") for name in ("int64", "uint32", "uint64")},
}


def _code(header: Path) -> str:
    return " ".join(re.sub(r"//.*", "", header.read_text()).split())


def constants_in(header: Path) -> dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"COTERIE_(\w+) = (\d+)", _code(header))}


def structures_in(header: Path) -> dict[str, list[str]]:
    """The declarations of each one's fields."""
    found = re.findall(r"typedef struct coterie_(\w+) \{(.*?); \}", _code(header))
    return {name: [field.strip() for field in body.split(";")] for name, body in found}


def _type_of(declaration: str) -> Any:
    if "*" in declaration:
        return ctypes.c_void_p
    return _SCALARS.get(declaration.split()[0], ctypes.c_int32)


def _fields_of(declaration: str) -> list[tuple[str, Any]]:
    if function := re.fullmatch(r"(.*)\(\*(\w+)\)\((.*)\)", declaration):
        result = ctypes.c_char_p if "char" in function[1] else ctypes.c_int32
        return [(function[2], ctypes.CFUNCTYPE(result, *map(_type_of, function[3].split(","))))]
    return [(name, _type_of(declaration)) for name in re.findall(r"(\w+)(?:,|$)", declaration)]


C = SimpleNamespace(**constants_in(HEADER))
for _name, _declarations in structures_in(HEADER).items():
    _fields = [field for declaration in _declarations for field in _fields_of(declaration)]
    setattr(C, _name, type(_name, (ctypes.Structure,), {"_fields_": _fields}))

ADDRESS = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)(capsule, b"coterie.c_api.capsule")
TABLE = C.api.from_address(ADDRESS)


def matrix(X: np.ndarray, **changes: Any) -> Any:
    dtype = {2: C.FLOAT16, 4: C.FLOAT32, 8: C.FLOAT64}[X.itemsize]
    fields = {"values": X.ctypes.data, "n_rows": len(X), "n_cols": X.shape[1], "dtype": dtype}
    view = C.matrix(**fields | changes)
    view.owner = X
    return view


def mixture(weights: Any, means: Any, factors: Any, kind: int) -> Any:
    arrays = [np.ascontiguousarray(each, np.float64) for each in (weights, means, factors)]
    view = C.mixture(len(weights), *(each.ctypes.data for each in arrays), kind)
    view.owner = arrays
    return view


def sized(structure: Any, **fields: Any) -> Any:
    return structure(**{"size": ctypes.sizeof(structure)} | fields)


def _passed(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return argument.ctypes.data
    return ctypes.addressof(argument) if isinstance(argument, ctypes.Structure) else argument


def call(entry: str, *arguments: Any) -> int:
    """The entry's status. Arrays and structures go by address, and ctypes releases the GIL."""
    return getattr(TABLE, entry)(*map(_passed, arguments))
