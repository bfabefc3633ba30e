"""What each named metric supports. Other code asks here, and keeps no list of names."""

from typing import NamedTuple


class Traits(NamedTuple):
    """What a metric supports. The defaults describe a callable, or a name that SciPy computes."""

    kind: str = "callback"  # Its kernel: a `metric_kind` of csrc/distances/pairs.h.
    parameters: tuple[str, ...] = ()  # The parameters that the kernel supports.
    # It adds up differences, so the features need comparable units and the origin means nothing.
    needs_scaling: bool = False
    learns: bool = False  # It takes variances or ranges from the training rows.
    takes_sparse: bool = False  # Provided that it has no weights.
    takes_holes: bool = False  # It compares two rows only where both have values.
    takes_categories: bool = False
    on_sphere: bool = False  # Rows are latitudes and longitudes, in radians.
    on_booleans: bool = False  # It asks only whether each value is nonzero.
    is_packed: bool = False  # Rows are bytes, and each bit is a feature.

    @property
    def takes_compact(self) -> bool:
        """Whether only its kernel reads the rows, so that they need no float copy."""
        is_native = self.kind not in ("callback", "precomputed")
        return is_native and not (self.learns or self.on_sphere)


NAMED_METRICS = {
    "euclidean": Traits("euclidean", ("w", "squared"), needs_scaling=True, takes_sparse=True),
    "sqeuclidean": Traits("sqeuclidean", ("w",), needs_scaling=True, takes_sparse=True),
    "manhattan": Traits("manhattan", ("w",), needs_scaling=True, takes_sparse=True),
    "chebyshev": Traits("chebyshev", needs_scaling=True),
    "minkowski": Traits("minkowski", ("p", "w"), needs_scaling=True, takes_sparse=True),
    "cosine": Traits("cosine", takes_sparse=True),
    "correlation": Traits("cosine"),
    "seuclidean": Traits("euclidean", ("V",), learns=True),
    "mahalanobis": Traits("euclidean", ("V", "VI"), learns=True),
    "canberra": Traits("canberra"),
    "braycurtis": Traits("braycurtis"),
    "hamming": Traits("hamming"),
    **{
        name: Traits(name, on_booleans=True)
        for name in ("jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
    },
    "packed_hamming": Traits("hamming", is_packed=True),
    "packed_jaccard": Traits("jaccard", is_packed=True),
    "haversine": Traits("arc", on_sphere=True),
    "gower": Traits(
        "gower",
        ("w", "categorical", "ranges"),
        learns=True,
        takes_holes=True,
        takes_categories=True,
    ),
    "nan_euclidean": Traits(needs_scaling=True, takes_holes=True),
    "precomputed": Traits("precomputed"),
}
_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
    "matching": "hamming",
}


def main_name(name: str) -> str:
    return _ALIASES.get(name, name)


def traits_of(metric: object) -> Traits:
    """Return the traits of anything that a user may pass as `metric`."""
    return NAMED_METRICS.get(main_name(metric), Traits()) if isinstance(metric, str) else Traits()
