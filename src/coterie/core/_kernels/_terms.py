"""The parsed form of a `kernel` parameter: a sum of weighted products of basic kernels."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias

from coterie._common import KernelLike, KernelParams

PARAMETERS = {
    "linear": (),
    "poly": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
    "laplacian": ("gamma",),
    "cosine": (),
    "precomputed": (),
    "spectrum": ("length", "normalize"),
    "subsequence": ("length", "decay", "normalize"),
}


class Factor(NamedTuple):
    """A basic kernel. `gamma=None` stands for 1 / n_features."""

    kind: str
    gamma: float | None = None
    degree: float = 3
    coef0: float = 1.0
    length: int = 3
    decay: float = 0.5
    normalize: bool = True

    @property
    def on_strings(self) -> bool:
        return self.kind in ("spectrum", "subsequence")

    def gamma_for(self, n_features: int) -> float:
        return 1 / n_features if self.gamma is None else self.gamma


Terms: TypeAlias = list[tuple[float, list[Factor]]]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def basic_kernel(name: str, params: KernelParams) -> Factor:
    kind = "poly" if name == "polynomial" else name
    if kind not in PARAMETERS:
        raise ValueError(
            f"Unknown kernel {name!r}; use one of {', '.join(PARAMETERS)}, or an object from "
            "coterie.kernels"
        )
    if unknown := sorted(set(params or ()) - set(PARAMETERS[kind])):
        raise TypeError(
            f"The {kind} kernel has no parameter {unknown[0]!r}; it takes {list(PARAMETERS[kind])}"
        )
    f = Factor(kind, **(params or {}))
    for parameter, valid, wanted in (
        (
            "gamma",
            f.gamma is None or (_is_number(f.gamma) and f.gamma >= 0),
            "None or a number of at least 0",
        ),
        ("degree", _is_number(f.degree) and f.degree >= 0, "a number of at least 0"),
        ("coef0", _is_number(f.coef0), "a finite number"),
        (
            "length",
            isinstance(f.length, Integral) and f.length >= 1,
            "a whole number of at least 1",
        ),
        ("decay", _is_number(f.decay) and 0 < f.decay <= 1, "above 0 and at most 1"),
        ("normalize", f.normalize in (True, False), "True or False"),
    ):
        if not valid:
            raise ValueError(
                f"The {kind} kernel's {parameter} must be {wanted}, not {getattr(f, parameter)!r}"
            )
    return f


def terms_of(kernel: KernelLike, params: KernelParams = None) -> Terms:
    if isinstance(kernel, str):
        return [(1.0, [basic_kernel(kernel, params)])]
    if isinstance(kernel, type):
        raise TypeError(f"kernel is a class; give an object of it, as in {kernel.__name__}()")
    if not hasattr(kernel, "_terms") or params:
        raise TypeError(
            f"kernel is {kernel!r}; give a name and its parameters, or only an object from "
            "coterie.kernels"
        )
    terms: Terms = kernel._terms()
    if len({factor.on_strings for factor in factors_of(terms)}) > 1:
        raise ValueError(
            "A kernel takes either strings or numbers; combine kernels of one sort only"
        )
    return terms


def factors_of(terms: Terms) -> Iterable[Factor]:
    return (factor for _, factors in terms for factor in factors)


def takes_strings(terms: Terms) -> bool:
    return terms[0][1][0].on_strings


def sole_factor(terms: Terms) -> Factor | None:
    """Return the basic kernel if the terms consist of it alone, and otherwise None."""
    (weight, factors), *others = terms
    return factors[0] if weight == 1 and len(factors) == 1 and not others else None
