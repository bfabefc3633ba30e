"""`coterie dedupe`: its flags, and what it writes and reports."""

from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from coterie import _tables as tables
from coterie._common import Indices, progress_bar
from coterie._io import AddedColumn, Output, Source, check_output, write_table
from coterie.cli import _options as options
from coterie.cli._help import CommandWithHeadings, heading
from coterie.cli._remote import Scheduler
from coterie.cli._running import Job, plan, run_jobs, shows_progress
from coterie.report._facts import Report

_METRICS = (
    "cosine",
    "euclidean",
    "manhattan",
    "chebyshev",
    "hamming",
    "jaccard",
    "packed_hamming",
    "packed_jaccard",
)


@click.command(cls=CommandWithHeadings)
@click.argument("files", nargs=-1, required=True, type=options.SOURCE, metavar="FILE...")
@heading("Results")
@options.writing(required=True)
@click.option("--drop", is_flag=True, help="Write only the rows that are kept, and add no column.")
@heading("The job")
@click.option(
    "--radius",
    type=click.FloatRange(0),
    required=True,
    metavar="R",
    help="The largest distance between duplicates. For embeddings it is 1 minus the cosine "
    "similarity, such as 0.05. For columns of numbers it is in standard deviations.",
)
@click.option(
    "--metric",
    type=click.Choice(_METRICS),
    help="[default: cosine for embeddings and LIBSVM text, else euclidean]",
)
@click.option(
    "--recall",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="SHARE",
    help="The share of near pairs to find. [default: 1, or 0.99 for over 200,000 wide rows]",
)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    metavar="S",
    help="For a recall below 1. [default: 0]",
)
@click.option("--scheduler", metavar="ADDRESS", help="Search on a running Dask cluster.")
@heading("Columns and cells")
@options.documents
@click.option("--columns", multiple=True, metavar="A,B", help="Compare just these. Repeatable.")
@click.option("--exclude", multiple=True, metavar="A,B", help="Leave these out. Repeatable.")
@click.option(
    "--scale",
    type=click.Choice(tables.SCALES),
    help="With none, the radius is in the columns' own units. [default: standard for columns of "
    "numbers; none for .npy files, lists, LIBSVM text, and metrics such as cosine]",
)
@options.reading
def dedupe(files: tuple[Path, ...], **given: Any) -> None:
    """Find the rows of each FILE that nearly repeat an earlier row.

    \b
    coterie dedupe documents.parquet --radius 0.05 -o marked.parquet
    coterie dedupe reviews.csv --text review --radius 0.05 -o marked.csv
    coterie dedupe documents.parquet --radius 0.05 --drop -o clean.parquet

    Rows are taken in order, and one is kept unless a kept row lies within the radius. The output
    has a column `duplicate_of`: the number, from 0, of the row that is kept in each row's place. A
    kept row has its own number.

    A column of embeddings is compared alone, and so are the documents of --text, except that any
    other --columns must then be equal. In any other table, the numbers must lie within the radius
    and the text must be equal; an identifier that never repeats is left out. A row with a missing
    number or an empty document is kept.
    """
    if given["drop"] and given["label_column"]:
        raise click.UsageError("--drop adds no column; leave out --label-column")
    jobs = plan(files, {"-o": (given["output"], None)})
    run_jobs(jobs, partial(_dedupe_file, given=given), given)


def _dedupe_file(job: Job, source: Source, given: dict[str, Any]) -> Report:
    output, name = Output(job.targets["-o"], given["keep_formulas"]), given["label_column"]
    names = [] if given["drop"] else [name or "duplicate_of"]
    check_output(output, source, names, are_numbers=True)
    search = tables.DuplicateSearch(*(given[field] for field in tables.DuplicateSearch._fields))
    with progress_bar(shows_progress(), "embedding" if search.text else "reading") as progress:
        compared = tables.read_compared(source, search, progress)
    remote = Scheduler(given["scheduler"]).find_duplicates if given["scheduler"] else None
    with progress_bar(shows_progress() and not remote, "searching") as progress:
        kept_as = tables.duplicates_in(compared, progress, remote)
    is_kept = kept_as == np.arange(len(kept_as))
    report = _facts(compared, kept_as)
    added = [AddedColumn(own, kept_as) for own in names]
    write_table(source.only(is_kept) if given["drop"] else source, added, output)
    return report | {"output": str(output.path)}


def _facts(compared: Any, kept_as: Indices) -> Report:
    dataset, search = compared.dataset, compared.search
    n = len(kept_as)
    n_duplicates = int((kept_as != np.arange(n)).sum())
    return {
        "rows": n,
        "columns": compared.names,
        **({"embedder": search.embedder} if search.embedder else {}),
        "equal": compared.equal_columns,
        "left_out": [{"column": name, "why": why} for name, why in compared.left_out],
        "not_compared": n - dataset.X.shape[0],
        "scale": search.scale,
        "radius": {"radius": search.radius, "metric": search.metric},
        "recall": search.recall,
        "duplicates": {"count": n_duplicates, "share": n_duplicates / n, "kept": n - n_duplicates},
        "examples": tables.farthest_pairs(compared, kept_as),
    }
