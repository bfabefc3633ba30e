"""Kernel machines, in the form that scikit-learn hands to LIBSVM."""

from typing import Any

import numpy as np
import scipy.sparse

from coterie._base import as_configured
from coterie._sklearn._namesakes import NotAlike
from coterie._sklearn._state import State, public_state, restore, their_state
from coterie.core._kernels import PARAMETERS, sole_factor
from coterie.svm._machine import KernelMachine

_KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")
_OURS_ALONE = ("margin_", "primal_objective_", "dual_objective_", "n_support_", "probA_", "probB_")


def kernel_params(ours: KernelMachine) -> dict[str, Any]:
    """Return scikit-learn's parameters for the kernel that was fitted, which may be an object."""
    factor = None if ours._calls_python() else sole_factor(ours._terms())
    if factor is None or factor.kind not in _KERNELS or factor.degree % 1:
        raise NotAlike(f"the kernel {getattr(ours._kernel, '__name__', ours._kernel)!r}")
    if isinstance(ours._kernel, str):
        return {"kernel": ours._kernel}
    gamma = float(factor.gamma_for(ours.n_features_in_))
    return {
        "kernel": factor.kind,
        "gamma": gamma,
        "degree": int(factor.degree),
        "coef0": factor.coef0,
    }


def _compressed(values: Any, columns: Any, starts: Any, shape: tuple[int, int]) -> Any:
    arrays = values.astype(np.float64), columns.astype(np.int32), starts.astype(np.int32)
    return as_configured(scipy.sparse.csr_array(arrays, shape))


@their_state.register
def _(ours: KernelMachine, theirs: Any) -> State:
    model, params = ours._model(), kernel_params(ours) | ours._kernel_params
    if len(model.voters) < len(getattr(ours, "classes_", ())):
        raise NotAlike("a class without weight")
    vectors, coefficients = model.vectors, model.coefficients
    if model.is_sparse:
        # LIBSVM reads the stored values as a full table, so zeros are stored too.
        rows, count = coefficients.shape
        vectors = _compressed(vectors.data, vectors.indices, vectors.indptr, vectors.shape)
        coefficients = _compressed(
            coefficients.ravel(),
            np.tile(np.arange(count), rows),
            count * np.arange(rows + 1),
            (rows, count),
        )
    sigmoids, is_classifier = (
        model.sigmoids or (np.empty(0), np.empty(0)),
        hasattr(ours, "classes_"),
    )
    n_iter = np.atleast_1d(ours.n_iter_).astype(np.int32)
    return public_state(ours, *_OURS_ALONE) | {
        "support_vectors_": vectors.astype(np.float64, copy=False),
        "dual_coef_": ours._sign() * coefficients,
        "n_iter_": n_iter if is_classifier else ours.n_iter_,
        "_dual_coef_": coefficients,
        "_intercept_": ours._sign() * ours.intercept_,
        "_n_support": ours.n_support_ if is_classifier else ours.n_support_.repeat(2),
        "_gamma": params.get("gamma", 0.0),
        "_probA": sigmoids[0],
        "_probB": sigmoids[1],
        "_effective_probability": model.sigmoids is not None,
        "_num_iter": n_iter,
        "_sparse": model.is_sparse,
    }


@restore.register
def _(ours: KernelMachine, theirs: Any) -> Any:
    if theirs.kernel not in _KERNELS:
        raise NotAlike("a callable kernel")
    if theirs.n_support_.sum() != len(theirs.support_):
        raise NotAlike("counts of support vectors that do not add up")
    ours.__dict__.update(public_state(theirs))
    values = {"gamma": theirs._gamma, "degree": theirs.degree, "coef0": theirs.coef0}
    ours._kernel, ours._origin = theirs.kernel, None
    ours._kernel_params = {name: values[name] for name in PARAMETERS[theirs.kernel]}
    ours.dual_coef_, ours._intercepts = ours._sign() * theirs._dual_coef_, theirs._intercept_
    own: State = {"n_support_": theirs._n_support, "_voters": np.arange(len(theirs._n_support))}
    if len(theirs._probA):
        own |= {"probA_": theirs._probA, "probB_": theirs._probB}
    ours.__dict__.update(own)
    return ours
