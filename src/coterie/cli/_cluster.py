"""`coterie cluster`: k-means on a table."""

import textwrap
import time
import warnings
from pathlib import Path
from typing import Any

import click
import duckdb
import numpy as np

import coterie
from coterie._types import Floats
from coterie.cli._features import Features, NumberFormat, read_features
from coterie.cli._reading import read_table
from coterie.cli._writing import check_output, write_labelled

LABEL_COLUMN = "cluster"


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-k",
    "n_clusters",
    type=click.IntRange(1),
    required=True,
    metavar="N",
    help="Number of clusters.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="A .csv, .tsv or .parquet file; for .npy input also .npy.",
)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    metavar="S",
    help="Repeats a run. By default one is drawn, and printed.",
)
@click.option(
    "--scale",
    type=click.Choice(["standard", "none"]),
    help="standard gives columns mean 0 and variance 1. [default: none for .npy, else standard]",
)
@click.option(
    "--exclude",
    multiple=True,
    metavar="COLUMN",
    help="Leave a column out, such as an id. Repeatable.",
)
@click.option(
    "--decimal", type=click.Choice([".", ","]), default=".", help="The decimal mark in a text file."
)
@click.option(
    "--thousands", default="", metavar="MARK", help="The thousands separator in a text file."
)
@click.option(
    "--skip-rows",
    type=click.IntRange(0),
    metavar="N",
    help="Lines above the header, if they are not found unaided.",
)
@click.option(
    "--encoding",
    default="utf-8",
    show_default=True,
    help="Of a text file: utf-8, utf-16 or latin-1.",
)
@click.option(
    "--keep-formulas",
    is_flag=True,
    help="Do not put ' before text that a spreadsheet would run as a formula.",
)
def cluster(**options: Any) -> None:
    """Cluster the rows of FILE (CSV, TSV, Parquet or .npy) by k-means on its numeric columns.

    The output has the same rows, in order, with a `cluster` column added.
    """
    try:
        _run(**options)
    except (ValueError, MemoryError, OSError, duckdb.Error) as error:
        raise click.ClickException(str(error).split("\n\n")[0]) from None


def _run(
    file: Path,
    n_clusters: int,
    output: Path,
    seed: int | None,
    scale: str | None,
    exclude: tuple[str, ...],
    decimal: str,
    thousands: str,
    skip_rows: int | None,
    encoding: str,
    keep_formulas: bool,
) -> None:
    started = time.perf_counter()
    table = read_table(file, skip_rows, encoding)
    check_output(output, file, table, LABEL_COLUMN)
    features = read_features(table, exclude, NumberFormat(decimal, thousands))
    if n_clusters > len(features.X):
        raise ValueError(
            f"-k {n_clusters} is more than the {len(features.X)} rows of {file}; lower it"
        )
    scale = scale or ("standard" if table.array is None else "none")
    if seed is None:
        seed = int(np.random.default_rng().integers(2**31))
    X = _standardized(features.X) if scale == "standard" else features.X
    model = coterie.KMeans(n_clusters, random_state=seed)
    fit_started = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X)
    fit_seconds = time.perf_counter() - fit_started
    notices = write_labelled(table, LABEL_COLUMN, model.labels_, output, keep_formulas)
    for notice in [*table.notices, *(str(warning.message) for warning in caught), *notices]:
        click.echo(f"Note: {notice}", err=True)
    _report(features, model, scale)
    _line("time", f"{fit_seconds:.3f} s to cluster, {time.perf_counter() - started:.2f} s in all")
    _line("output", str(output))


def _standardized(X: Floats) -> Floats:
    # Measured from the first row, a constant column is exactly zero and stays so.
    moved = np.subtract(X, X[0], dtype=np.float64)
    moved /= np.maximum(
        np.maximum(moved.max(axis=0), -moved.min(axis=0)), np.finfo(np.float64).tiny
    )
    moved -= moved.mean(axis=0)
    deviations = np.sqrt(np.einsum("ij,ij->j", moved, moved) / len(X))
    moved /= np.where(deviations > 0, deviations, 1)
    return moved


def _line(title: str, text: str) -> None:
    click.echo(
        textwrap.fill(
            text,
            100,
            initial_indent=f"{title + ':':10}",
            subsequent_indent=" " * 10,
            break_long_words=False,
            break_on_hyphens=False,
        )
    )


def _report(features: Features, model: "coterie.KMeans", scale: str) -> None:
    _line("rows", f"{len(features.X):,}")
    _line("columns", ", ".join(features.names))
    if features.left_out:
        _line("left out", ", ".join(f"{name} ({why})" for name, why in features.left_out))
    _line("scale", scale)
    _line("seed", str(model.random_state))
    _line("sizes", " ".join(map(str, np.bincount(model.labels_, minlength=model.n_clusters))))
    _line("inertia", f"{model.inertia_:.10g} after {model.n_iter_} iterations")
