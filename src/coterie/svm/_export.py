"""A fitted machine as C source, or as LIBSVM's model file. Only numbers are written, no labels."""

import re
import textwrap
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coterie._common import Doubles, Labels
from coterie.core._data import require_memory
from coterie.core._kernels import Factor, factors_of, sole_factor
from coterie.core._svm import is_linear
from coterie.svm._model import Model

_C_KEYWORDS = frozenset(
    re.findall(
        r"\w+",
        """auto break case char const continue default do double else enum extern float for goto if
    inline int long main register restrict return short signed sizeof static struct switch typedef
    union unsigned void volatile while""",
    )
)
_LIBSVM_KERNELS = {
    "linear": "linear",
    "poly": "polynomial",
    "rbf": "rbf",
    "sigmoid": "sigmoid",
    "precomputed": "precomputed",
}

# These are errors in a decision value, on the scale where the margin is 1.
_NEGLIGIBLE_ERROR, _HARMFUL_ERROR = 1e-10, 1e-3

_SUMS = {
    "dot": "dot += x[j] * v[j];",
    "squares": "squares += (x[j] - v[j]) * (x[j] - v[j]);",
    "lengths": "lengths += x[j] > v[j] ? x[j] - v[j] : v[j] - x[j];",
}
# exp(-t) for t >= 0, as 2^-n times Taylor's series on what is left.
_DECAY = """\
double e = 0;
if (t < 700) {
    int n = (int)(t * 1.4426950408889634 + 0.5);
    double r = n * 0.6931471805599453 - t, half = 0.5;
    e = 1;
    for (int i = 13; i > 0; i--) e = 1 + e * r / i;
    for (; n; n >>= 1, half *= half)
        if (n & 1) e *= half;
}"""
_FUNCTION = """\
/* A support vector classifier. x holds {d} features. Returns the class's position among the sorted
   classes, and writes {n_pairs} decision value(s) unless `decisions` is null. */
int {name}(const double *x, double *decisions) {{
{tables}
    double sums[{n_pairs}] = {{0}};
    int votes[{k}] = {{0}}, best = 0;
{body}
    for (int a = 0, pair = 0; a < {k}; a++)
        for (int b = a + 1; b < {k}; b++, pair++) {{
            double decision = sums[pair] + intercepts[pair];
            votes[decision > 0 ? a : b]++;
            if (decisions) decisions[pair] = {sign}decision;
        }}
    for (int c = 1; c < {k}; c++)
        if (votes[c] > votes[best]) best = c;
    return classes[best];
}}
"""
_SINGLE_FUNCTION = """\
/* A support vector machine. x holds {d} features. Returns its decision value. */
double {name}(const double *x) {{
{tables}
    double sums[1] = {{0}};
{body}
    return sums[0] + intercepts[0];
}}
"""
_LINEAR_BODY = """\
for (long pair = 0; pair < {n_pairs}; pair++)
    for (long j = 0; j < {d}; j++) sums[pair] += weights[pair * {d} + j] * (x[j] - origin[j]);"""
_KERNEL_BODY = """\
for (long c = 0; c < {k}; c++)
    for (long s = starts[c]; s < starts[c + 1]; s++) {{
        const double *v = vectors + s * {d};
        double kernel = 0, term;
{kernel}
        for (long row = 0; row < {k} - 1; row++) {{
            long a = row < c ? row : c, b = row < c ? c : row + 1;
            sums[a * (2 * {k} - a - 3) / 2 + b - 1] += coefficients[row * {n} + s] * kernel;
        }}
    }}"""


def _indented(text: str, levels: int = 1) -> str:
    return textwrap.indent(text, "    " * levels)


def _table(c_type: str, name: str, values: ArrayLike) -> str:
    numbers = [*map(repr, np.ravel(values).tolist())] or ["0"]
    lines = (", ".join(numbers[at : at + 4]) + "," for at in range(0, len(numbers), 4))
    return f"static const {c_type} {name}[] = {{\n" + _indented("\n".join(lines)) + "\n};"


def _factor_source(factor: Factor, d: int) -> str:
    gamma = repr(float(factor.gamma_for(d)))
    inner = f"{gamma} * dot + {float(factor.coef0)!r}"
    total = {"rbf": "squares", "laplacian": "lengths"}.get(factor.kind, "dot")
    if factor.kind == "linear":
        rest = "term *= dot;"
    elif factor.kind == "poly":
        rest = f"for (long i = 0; i < {int(factor.degree)}; i++) term *= {inner};"
    elif factor.kind == "sigmoid":
        rest = f"double u = {inner}, t = u < 0 ? -2 * u : 2 * u;\n{_DECAY}\n"
        rest += "term *= (u < 0 ? e - 1 : 1 - e) / (1 + e);"
    else:
        rest = f"double t = {gamma} * {total};\n{_DECAY}\nterm *= e;"
    loop = f"double {total} = 0;\nfor (long j = 0; j < {d}; j++) {_SUMS[total]}\n"
    return "{\n" + _indented(loop + rest) + "\n}"


def c_source(model: Model, name: str, sign: int | None) -> str:
    """Return the model as C source. `sign` is that of a classifier's decisions, or else None."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or name in _C_KEYWORDS:
        raise ValueError(f"name={name!r} cannot name a C function; use letters, digits and _")
    for factor in factors_of(model.terms):
        if factor.on_strings or factor.kind == "precomputed" or factor.degree % 1:
            raise ValueError(
                "to_c writes built-in kernels on numbers only, with a whole degree; refit with one "
                "of those"
            )
    n, d = model.vectors.shape
    sizes = {"n": n, "d": d, "k": len(model.voters), "n_pairs": len(model.intercepts)}
    tables = [_table("int", "classes", model.voters)] if sign else []
    tables.append(_table("double", "intercepts", model.intercepts))
    if is_linear(model.terms):
        require_memory(200 * len(model.intercepts) * d, "The C source", "use fewer features")
        origin = np.zeros(d) if model.origin is None else model.origin
        tables += [_table("double", "weights", model.weights()), _table("double", "origin", origin)]
        body = _LINEAR_BODY.format(**sizes)
    else:
        require_memory(200 * n * d, "The C source", "use fewer features or support vectors")
        vectors = model.vectors.toarray() if model.is_sparse else model.vectors
        tables += [
            _table("long", "starts", model.starts),
            _table("double", "vectors", vectors),
            _table("double", "coefficients", model.coefficients),
        ]
        lines = []
        for weight, factors in model.terms:
            lines += [
                f"term = {float(weight)!r};",
                *(_factor_source(f, d) for f in factors),
                "kernel += term;",
            ]
        body = _KERNEL_BODY.format(kernel=_indented("\n".join(lines), 2), **sizes)
    return (_FUNCTION if sign else _SINGLE_FUNCTION).format(
        name=name,
        tables=_indented("\n".join(tables)),
        body=_indented(body),
        sign="-" * (sign == -1),
        **sizes,
    )


def _whole_labels(classes: NDArray[Any]) -> NDArray[Any]:
    fits = classes.dtype.kind in "biuf" and (abs(classes.astype(float)) < 2**31).all()
    return classes.astype(np.int64) if fits else np.arange(len(classes))


def _libsvm_error(model: Model, row: Doubles) -> float:
    """Estimate the largest rounding error in LIBSVM's linear decision on a row."""
    terms = np.abs(model.coefficients) * (np.abs(model.vectors) * np.abs(row)).sum(axis=1)
    return float(np.finfo(np.float64).eps * np.sqrt((terms**2).sum()))


def libsvm_text(model: Model, svm_type: str, classes: NDArray[Any] | None, support: Labels) -> str:
    from scipy.sparse import csr_array

    factor = sole_factor(model.terms)
    if factor is None or factor.kind not in _LIBSVM_KERNELS or factor.degree % 1:
        raise ValueError(
            f"LIBSVM has only the kernels {', '.join(_LIBSVM_KERNELS)}, with a whole degree; use "
            "one of those, or to_c()"
        )
    intercepts = model.intercepts
    if model.origin is not None:
        intercepts = intercepts - (model.weights() * model.origin).sum(axis=1)
        # A pair's coefficients add up to 0, so shifting all vectors changes no decision. Without
        # the shift, LIBSVM would add huge products that should cancel, and lose precision.
        if _libsvm_error(model, model.origin) > _NEGLIGIBLE_ERROR:
            moved = model._replace(vectors=model.vectors - model.origin)
            if _libsvm_error(moved, model.origin) > _HARMFUL_ERROR:
                warnings.warn(
                    "The rows lie so far from 0 that LIBSVM's decisions will be inexact; subtract "
                    "their mean and refit, or use to_c()",
                    stacklevel=3,
                )
            model = moved
    header: dict[str, Any] = {"svm_type": svm_type, "kernel_type": _LIBSVM_KERNELS[factor.kind]}
    if factor.kind == "poly":
        header["degree"] = int(factor.degree)
    if factor.kind in ("poly", "rbf", "sigmoid"):
        header["gamma"] = float(factor.gamma_for(model.vectors.shape[1]))
    if factor.kind in ("poly", "sigmoid"):
        header["coef0"] = float(factor.coef0)
    header |= {
        "nr_class": len(model.voters),
        "total_sv": len(support),
        "rho": -intercepts,
    }
    if classes is not None:
        header["label"] = _whole_labels(classes)[model.voters]
        if model.sigmoids:
            header["probA"], header["probB"] = model.sigmoids
        header["nr_sv"] = np.diff(model.starts)
    lines = [" ".join([key, *map(str, np.ravel(value).tolist())]) for key, value in header.items()]
    if factor.kind == "precomputed":
        features = [[f"0:{row + 1}"] for row in support.tolist()]
    else:
        rows = csr_array(model.vectors)
        cells = [
            f"{column + 1}:{value!r}"
            for column, value in zip(rows.indices.tolist(), rows.data.tolist(), strict=True)
        ]
        features = [cells[span] for span in map(slice, rows.indptr[:-1], rows.indptr[1:])]
    vectors = (
        " ".join([*map(repr, own), *rest])
        for own, rest in zip(model.coefficients.T.tolist(), features, strict=True)
    )
    return "\n".join([*lines, "SV", *vectors, ""])
