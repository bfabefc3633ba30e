"""What `cluster_summary` returns: as text, in a notebook, and as a data frame."""

from html import escape
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coterie._common import Doubles, Indices, text_table
from coterie.metrics._features import Feature, widest_spread
from coterie.metrics._sentences import headline, sentence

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
    features: list[Feature]
    names: list[str] | None = None
    words: list[list[str]] | None = None

    @property
    def descriptions(self) -> list[list[str]]:
        """For each cluster, its traits as sentences. There is always at least one sentence."""
        if len(self.labels) == 1 and not self.n_noise:
            plain = "It holds all the rows."
        elif not self.features or any(own.kind == "coordinate" for own in self.features):
            plain = "Its rows are close to each other, but no named column sets it apart."
        else:
            plain = "No single column sets it apart: its averages are close to those of all rows."
        return [[sentence(*own) for own in traits] or [plain] for traits in self._worded_traits()]

    def _headlines(self) -> list[str]:
        """Name each cluster after its two strongest traits."""
        return [
            " \u00b7 ".join(headline(*own) for own in traits[:2])
            for traits in self._worded_traits()
        ]

    def _worded_traits(self) -> list[list[tuple[Feature, float]]]:
        indices = {name: index for index, name in enumerate(self.feature_names)}
        spread = widest_spread(self.features, self.effects)
        return [
            [
                (self.features[index], self.means.item(c, index))
                for index in [indices[trait.feature] for trait in traits] or spread
                if np.isfinite(self.means.item(c, index))
            ]
            for c, traits in enumerate(self.traits)
        ]

    def to_frame(self) -> Any:
        """Return a pandas data frame with a row for each cluster: its figures, then its means."""
        import pandas

        figures = {
            **({} if self.names is None else {"name": self.names}),
            "size": self.sizes,
            **dict(zip(_DISTANCES, self._distances(), strict=True)),
            "nearest": self.nearest,
            "silhouette": self.silhouettes,
            "traits": [" ".join(sentences) for sentences in self.descriptions],
            "typical_rows": [rows.tolist() for rows in self.typical_rows],
        }
        names = [f"mean {name}" if name in figures else name for name in self.feature_names]
        parts = pandas.DataFrame(figures), pandas.DataFrame(self.means, columns=names)
        return pandas.concat(parts, axis=1).set_index(pandas.Index(self.labels, name="cluster"))

    def __repr__(self) -> str:
        if self.names is not None:
            return "\n".join([text_table(self._cells(), left=[-1]), *self._notes()])
        described = [["cluster", "what sets it apart"]]
        for label, (first, *others) in zip(self.labels, self.descriptions, strict=True):
            described += [[str(label), first], *(["", other] for other in others)]
        parts = [text_table(self._cells()), *self._notes()]
        return "\n".join(parts + ["", text_table(described, left=[1])] * bool(len(self.labels)))

    def _repr_html_(self) -> str:
        header, *rows = self._cells()
        header += ["what sets it apart", "typical rows"]
        for row, sentences, typical in zip(rows, self.descriptions, self.typical_rows, strict=True):
            row += [" ".join(sentences), ", ".join(map(str, typical))]
        lines = [
            "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
            for tag, row in [("th", header), *(("td", row) for row in rows)]
        ]
        table = "\n".join(f"<tr>{line}</tr>" for line in lines)
        return f"<table>{table}</table>" + "".join(f"<p>{note}</p>" for note in self._notes())

    def _distances(self) -> tuple[Doubles, ...]:
        return self.within, self.diameters, self.between, self.separation

    def _cells(self) -> list[list[str]]:
        table = [["cluster", "size", *_DISTANCES, "nearest", "silhouette"]]
        for c, label in enumerate(self.labels):
            compared = [str(self.nearest[c]), f"{self.silhouettes[c]:.2f}"]
            table.append(
                [
                    str(label),
                    f"{self.sizes[c]:,}",
                    *(short_number(each[c]) for each in self._distances()),
                    *(compared if len(self.labels) > 1 else ["-", "-"]),
                ]
            )
        if self.names is not None:
            return [[*row, name] for row, name in zip(table, ["name", *self.names], strict=True)]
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
