"""Exact clustering and classification with scikit-learn's interface.

Names load on first use, so that `coterie.core` can be imported without scikit-learn.
"""

import importlib as _importlib

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    # Two of these need an extra. In `__all__` they would break `from coterie import *` without it.
    if name in ("accel", "dask", "plot"):
        return _importlib.import_module(f"{__name__}.{name}")
    return _load(name)
