"""The classes that a file may name. These names are part of the format."""

import functools
from typing import Any

import numpy as np
import scipy.sparse

from coterie._tables._model import TableModel
from coterie._types import C45Tree, DensityClusters
from coterie.core._bregman import Divergence
from coterie.core._fitted_tree import Tree

RECORDS: dict[str, Any] = {
    "C45Tree": C45Tree,
    "DensityClusters": DensityClusters,
    "Divergence": Divergence,
    "TableModel": TableModel,
    "Tree": Tree,
}
SPARSE = {"csr_array": scipy.sparse.csr_array, "csr_matrix": scipy.sparse.csr_matrix}
BIT_GENERATORS = {
    kind.__name__: kind
    for kind in (
        np.random.MT19937,
        np.random.PCG64,
        np.random.PCG64DXSM,
        np.random.Philox,
        np.random.SFC64,
    )
}


@functools.cache
def classes() -> dict[str, Any]:
    """The estimators and kernels, by name."""
    from coterie._saving._checks import CHECKS
    from coterie.kernels import _algebra, _basic

    kernels = [*_algebra.Kernel.__subclasses__(), *_basic._Basic.__subclasses__()]
    own = [kind for kind in kernels if kind.__module__.startswith("coterie.")]
    return {kind.__name__: kind for kind in [*CHECKS, *own] if kind.__name__[0] != "_"}


def saved_name(model: object) -> str | None:
    """None for any other class, a user's subclass too: a file could not bring its code back."""
    kind = type(model)
    return kind.__name__ if classes().get(kind.__name__) is kind else None
