"""The classes that a file may name. These names are part of the format."""

import functools
from typing import Any

import numpy as np
import scipy.sparse

from coterie._base import public_estimators
from coterie._common import C45Tree, DensityClusters
from coterie._tables import OnnxEmbedder, Schema, TfidfEmbedder
from coterie.cluster._group_fits import GroupFits
from coterie.core._prototypes import Divergence
from coterie.core._tree import Tree
from coterie.kernels._algebra import Kernel
from coterie.kernels._basic import _Basic

RECORDS: dict[str, Any] = {
    "C45Tree": C45Tree,
    "DensityClusters": DensityClusters,
    "Divergence": Divergence,
    "GroupFits": GroupFits,
    "OnnxEmbedder": OnnxEmbedder,
    "Schema": Schema,
    "TfidfEmbedder": TfidfEmbedder,
    "Tree": Tree,
}
RECORD_NAMES = {kind: name for name, kind in RECORDS.items()}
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
    """Return the estimators and kernels, by name."""
    kernels = [*Kernel.__subclasses__(), *_Basic.__subclasses__()]
    own = [kind for kind in kernels if kind.__module__.startswith("coterie.")]
    named = {kind.__name__: kind for kind in [*public_estimators(), *own]}
    return {name: kind for name, kind in named.items() if not name.startswith("_")}


def saved_name(model: object) -> str | None:
    """Return the saved class name, or None for a foreign class or subclass: files hold no code."""
    kind = type(model)
    return kind.__name__ if classes().get(kind.__name__) is kind else None
