"""What `cluster_summary` returns: as text, in a notebook, and as a data frame."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coterie._common import Doubles, Indices, html_table

_DISTANCES = ("within", "diameter", "between", "separation")


class Trait(NamedTuple):
    """A feature's mean in a cluster and overall. `effect` is their gap in standard deviations."""

    feature: str
    mean: float
    overall: float
    effect: float


class ClusterSummary(NamedTuple):
    """One entry for each cluster, in the order of `labels`. See `cluster_summary`."""

    labels: NDArray[Any]
    sizes: Indices
    within: Doubles
    diameters: Doubles
    between: Doubles
    separation: Doubles
    nearest: NDArray[Any]
    silhouettes: Doubles
    traits: list[list[Trait]]
    means: Doubles
    feature_names: list[str]
    n_noise: int
    n_measured: int
    typical_rows: list[Indices]
    effects: Doubles

    def to_frame(self) -> Any:
        """Return a pandas data frame with a row for each cluster: its figures, then its means."""
        import pandas

        figures = {
            "size": self.sizes,
            **dict(zip(_DISTANCES, self._distances(), strict=True)),
            "nearest": self.nearest,
            "silhouette": self.silhouettes,
            "traits": [", ".join(map(_describe, traits)) for traits in self.traits],
            "typical_rows": [rows.tolist() for rows in self.typical_rows],
        }
        names = [f"mean {name}" if name in figures else name for name in self.feature_names]
        parts = pandas.DataFrame(figures), pandas.DataFrame(self.means, columns=names)
        return pandas.concat(parts, axis=1).set_index(pandas.Index(self.labels, name="cluster"))

    def __repr__(self) -> str:
        table = self._cells()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join([*map(str.rjust, cells[:-1], widths), cells[-1]]).rstrip() for cells in table
        ]
        return "\n".join([*lines, *self._notes()])

    def _repr_html_(self) -> str:
        return self._html(brief=False)

    def _html(self, *, brief: bool) -> str:
        """Return the table as HTML. A `brief` one has shares, not distances, and no row numbers."""
        table = self._cells()
        if brief:
            shares = [
                "share",
                *(f"{share:.1%}" for share in self.sizes / (self.sizes.sum() + self.n_noise)),
            ]
            table = [[*row[:2], share, *row[-3:]] for row, share in zip(table, shares, strict=True)]
        else:
            typical = ["typical rows", *(", ".join(map(str, rows)) for rows in self.typical_rows)]
            table = [[*row, own] for row, own in zip(table, typical, strict=True)]
        return html_table(table) + "".join(f"<p>{note}</p>" for note in self._notes())

    def _distances(self) -> tuple[Doubles, ...]:
        return self.within, self.diameters, self.between, self.separation

    def _cells(self) -> list[list[str]]:
        note = "set apart by (overall mean)" if any(self.traits) else ""
        table = [["cluster", "size", *_DISTANCES, "nearest", "silhouette", note]]
        for c, label in enumerate(self.labels):
            compared = [str(self.nearest[c]), f"{self.silhouettes[c]:.2f}"]
            table.append(
                [
                    str(label),
                    f"{self.sizes[c]:,}",
                    *(short_number(each[c]) for each in self._distances()),
                    *(compared if len(self.labels) > 1 else ["-", "-"]),
                    ", ".join(map(_describe, self.traits[c])),
                ]
            )
        return table

    def _notes(self) -> list[str]:
        notes = []
        if self.n_noise:
            notes.append(f"Noise: {self.n_noise:,} of {self.n_noise + self.sizes.sum():,} rows.")
        if self.n_measured < self.sizes.sum():
            notes.append(f"Distances are those within a sample of {self.n_measured:,} rows.")
        return notes


def short_number(value: float, digits: int = 3) -> str:
    if not np.isfinite(value):
        return "-"
    return f"{value:.0f}" if 10**digits - 1 <= abs(value) < 1e12 else f"{value:.{digits}g}"


def _describe(trait: Trait) -> str:
    # Enough digits to show the difference, however far from 0 the feature lies.
    digits = int(np.clip(np.log10(abs(trait.mean / (trait.mean - trait.overall)) + 1) + 3, 3, 17))
    name = " ".join(trait.feature.split())
    return f"{name} {short_number(trait.mean, digits)} ({short_number(trait.overall, digits)})"
