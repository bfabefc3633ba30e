"""The flags that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from coterie._io import WHITESPACE
from coterie._tables import IMPUTATIONS, SCALES
from coterie.cli._help import heading

SOURCE = click.Path(allow_dash=True, path_type=Path)
TARGET = click.Path(allow_dash=True, path_type=Path)
MODEL = click.Path(exists=True, dir_okay=False, path_type=Path)
COUNT = click.IntRange(1)
_CRITERIA = [
    "separation",
    "silhouette",
    "gap",
    "calinski_harabasz",
    "davies_bouldin",
    "dbcv",
    "bic",
]


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def parameter(flag: str, kind: Any, text: str) -> Callable[[Any], Any]:
    """Return a flag that sets the estimator's parameter of the same name."""

    def collect(context: click.Context, _: click.Parameter, value: Any) -> None:
        context.params.setdefault("flags", {})[flag.lstrip("-").replace("-", "_")] = value

    switch: dict[str, Any] = {"is_flag": True, "default": None} if kind is bool else {"type": kind}
    return click.option(flag, expose_value=False, callback=collect, help=text, **switch)


documents = _together(
    click.option(
        "--text",
        metavar="COLUMN",
        help="A column of documents. They are embedded, unless the table has a column of "
        "embeddings, which is then used.",
    ),
    click.option(
        "--embedder",
        metavar="MODEL",
        help="For --text: an ONNX sentence model, by its folder or its name on the Hugging Face "
        "hub, or tfidf, which needs no download. [default: all-MiniLM-L6-v2]",
    ),
)

fitting = _together(
    click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="NAME=VALUE",
        help="Any other parameter of the estimator. Repeatable.",
    ),
    click.option(
        "--seed",
        type=click.IntRange(0, 2**32 - 1),
        metavar="S",
        help="Repeats a run. By default one is drawn and printed; the automatic clustering has 0.",
    ),
    heading("Columns and cells"),
    documents,
    click.option(
        "--columns",
        multiple=True,
        metavar="A,B",
        help="Use just these, even identifiers or dates. Repeatable.",
    ),
    click.option(
        "--include",
        multiple=True,
        metavar="A,B",
        help="Use these too, and keep their rare levels. Repeatable.",
    ),
    click.option(
        "--exclude", multiple=True, metavar="A,B", help="Leave these columns out. Repeatable."
    ),
    click.option(
        "--numeric-only",
        is_flag=True,
        help="Leave out the categories, and take every column of numbers as it is.",
    ),
    click.option("--keep-totals", is_flag=True, help="Treat a row of totals as data."),
    click.option(
        "--scale",
        type=click.Choice(SCALES),
        help="auto is standard, but it compresses long tails, does not inflate rare flags, and "
        "keeps columns with one unit in proportion. The others are: to mean 0 and variance 1; to "
        "between 0 and 1; by the median and the interquartile range; to ranks. [default: auto, "
        "which is none for .npy files, lists, LIBSVM text, trees, and metrics such as cosine]",
    ),
    click.option(
        "--impute",
        type=click.Choice(IMPUTATIONS),
        help="For missing cells. auto labels a row by the cells that it has, method leaves them to "
        "a method that takes them, and none gives such rows no label. [default: auto]",
    ),
)


def _delimiter(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    if text in ("tab", r"\t"):
        return "\t"
    if (
        text is None
        or text == WHITESPACE
        or (len(text) == 1 and text.isascii() and text not in '"\r\n')
    ):
        return text
    raise click.BadParameter(f"give one ASCII character, tab or {WHITESPACE}, not {text!r}")


reading = _together(
    heading("Reading a file"),
    click.option(
        "--delimiter",
        callback=_delimiter,
        metavar="MARK",
        help="What separates the cells of a text file: a character, tab, or whitespace for runs of "
        "spaces and tabs. [default: found from the first rows]",
    ),
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark in a text file. [default: found from the numbers]",
    ),
    click.option(
        "--thousands", default="", metavar="MARK", help="The thousands separator in a text file."
    ),
    click.option(
        "--na",
        multiple=True,
        metavar="TEXT",
        help="A cell that means a missing value, such as -999. Repeatable.",
    ),
    click.option(
        "--skip-rows",
        type=click.IntRange(0),
        metavar="N",
        help="Lines above the header, if they are not detected.",
    ),
    click.option(
        "--header-rows",
        type=click.IntRange(0),
        metavar="N",
        help="Rows of the header: 0 for none, 2 for names above units. [default: found]",
    ),
    click.option(
        "--encoding",
        help="Of a text file: any that Python knows, such as cp1252. [default: that of a "
        "byte-order mark, or else utf-8]",
    ),
    click.option(
        "--sheet", metavar="NAME", help="Of an .xlsx file, by name or number. [default: the first]"
    ),
    heading("Running"),
    click.option("--jobs", type=COUNT, metavar="N", help="Threads. [default: all cores]"),
    click.option(
        "--json", "as_json", is_flag=True, help="Report as one line of JSON for each file."
    ),
)


def writing(*, required: bool) -> Callable[[Any], Any]:
    return _together(
        click.option(
            "-o",
            "--output",
            type=TARGET,
            required=required,
            help="A .csv, .tsv or .parquet file, .npy for .npy input, or - for standard output. "
            "For several files, a folder.",
        ),
        click.option("--label-column", metavar="NAME", help="Another name for the new column."),
        click.option(
            "--keep-formulas",
            is_flag=True,
            help="Do not put ' before text that a spreadsheet would run as a formula.",
        ),
    )


def _count_or_auto(_: click.Context, __: click.Parameter, text: str | None) -> int | str | None:
    if text is None or text == "auto":
        return text
    if not text.isdecimal() or not int(text):
        raise click.BadParameter(f"give a whole number from 1, or auto, not {text!r}")
    return int(text)


counting = _together(
    click.option(
        "-k",
        callback=_count_or_auto,
        metavar="N|auto",
        help="The number of clusters, for the methods that take one.",
    ),
    click.option(
        "--max-k",
        type=click.IntRange(2),
        help="The most clusters that are tried. [default: as many as the rows call for, up to 100]",
    ),
    click.option(
        "--criterion",
        type=click.Choice(_CRITERIA),
        metavar="NAME",
        help=f"For -k auto: {', '.join(_CRITERIA)}. [default: bic for a mixture, else separation]",
    ),
)

folds = click.option(
    "--folds", type=click.IntRange(2), default=5, show_default=True, help="Of the cross-validation."
)
