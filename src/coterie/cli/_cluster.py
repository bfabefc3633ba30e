"""`coterie cluster`: its flags, and which of them go together."""

import inspect
from functools import partial
from pathlib import Path
from typing import Any

import click

from coterie import _tables as tables
from coterie.cli import _methods as methods
from coterie.cli import _options as options
from coterie.cli._clustering import EARTH_RADIUS_KM, cluster_file
from coterie.cli._help import CommandWithHeadings, heading
from coterie.cli._loading import load_labeler
from coterie.cli._options import COUNT, parameter
from coterie.cli._preparing import build_estimator, given_parameters, settle_count, table_model
from coterie.cli._remote import Scheduler, distributed_methods
from coterie.cli._running import check_picture, plan, run_jobs

_KM_PER_UNIT = {"km": 1, "m": 0.001}
# These belong to one run, or were set for the old table's columns.
_NOT_INHERITED = ("init", "random_state", "n_jobs", "verbose", "categorical_features")


@click.command(cls=CommandWithHeadings)
@click.argument("files", nargs=-1, required=True, type=options.SOURCE, metavar="FILE...")
@heading("Results")
@options.writing(required=False)
@click.option(
    "--save-model", type=options.TARGET, help="For `coterie predict`. For several files, a folder."
)
@click.option(
    "--plot", type=options.TARGET, help="A .png, .svg or .pdf picture. For several files, a folder."
)
@click.option(
    "--report",
    type=options.TARGET,
    help="An .html page that explains the clusters. For several files, a folder.",
)
@click.option(
    "--quote",
    multiple=True,
    metavar="A,B",
    help="Columns that --report may quote, beside those that were clustered. Repeatable.",
)
@heading("The job")
@click.option(
    "--method",
    cls=methods.MethodOption,
    classifying=False,
    described="leiden with --text, kmeans with -k, and else auto, which chooses the method and k",
)
@options.counting
@click.option(
    "--by",
    multiple=True,
    metavar="COLUMN",
    help="Cluster each group of rows by itself. Repeatable.",
)
@click.option(
    "--like",
    type=options.MODEL,
    metavar="OLD.npz",
    help="Start from this saved model's preparation and centers, and keep its cluster numbers.",
)
@click.option("--weights", metavar="COLUMN", help="How much each row counts in the fit.")
@click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Fit on a running Dask cluster: kmeans, hierarchical, mixture, dbscan, or any with --by.",
)
@heading("Parameters of the methods")
@parameter(
    "--metric",
    str,
    "Such as manhattan, cosine, haversine (in degrees), or gower, which takes text.",
)
@click.option(
    "--eps",
    metavar="RADIUS",
    help="dbscan: the radius of a neighborhood, after scaling. Under --metric haversine, a length "
    "such as 100m or 2km; there a bare number is in radians. [default: 0.5]",
)
@parameter(
    "--min-samples", COUNT, "dbscan, hdbscan, optics, grid: the rows in a dense neighborhood."
)
@parameter("--min-cluster-size", COUNT, "hdbscan, optics, isodata, leiden.")
@parameter("--bandwidth", float, "meanshift: the radius of each mean, after scaling.")
@parameter("--n-neighbors", COUNT, "leiden, spectral: each row's neighbors in the graph.")
@parameter("--resolution", float, "leiden: higher gives more clusters. [default: 1]")
@parameter("--n-levels", COUNT, "leiden: also add finer clusters, as cluster_2 and so on.")
@parameter(
    "--recall",
    float,
    "leiden, spectral, dbscan, hdbscan, hierarchical: the share of true neighbors to find.",
)
@parameter("--n-intervals", COUNT, "grid: cells along each column.")
@parameter(
    "--linkage", str, "agglomerative, consensus: ward, average, complete, single and others."
)
@parameter(
    "--distance-threshold", float, "agglomerative, divisive: cut the tree here, in place of -k."
)
@parameter("--covariance-type", str, "mixture: full, tied, diag or spherical.")
@parameter("--divergence", str, "bregman: sqeuclidean, mahalanobis, kl or itakura-saito.")
@parameter("--delta", float, "biclusters: the largest mean squared residue.")
@parameter("--min-size", COUNT, "kmeans: the fewest rows in a cluster.")
@parameter("--max-size", COUNT, "kmeans: the most rows in a cluster.")
@parameter(
    "--gamma",
    float,
    "prototypes: the cost of an unequal category. spectral: the kernel's inverse width.",
)
@parameter("--refine", bool, "kmeans: search on for a lower inertia.")
@parameter("--n-init", COUNT, "Starts to try.")
@parameter("--max-iter", COUNT, "The most iterations.")
@options.fitting
@options.reading
def cluster(files: tuple[Path, ...], **given: Any) -> None:
    """Cluster the rows of each FILE, or of - for standard input.

    \b
    coterie cluster customers.csv --report segments.html -o labeled.csv
    coterie cluster customers.csv -k 5 --exclude churn --save-model model.npz
    coterie cluster reviews.csv --text review --report topics.html -o labeled.csv
    coterie cluster next-month.csv --like model.npz -o labeled.csv
    coterie cluster stops.csv --method dbscan --metric haversine --eps 100m -o out.csv

    FILE is .xlsx, .npy, Parquet or a folder of its parts, or text: CSV and its like, ARFF or
    LIBSVM, also as .gz or .zst.

    The output has the same rows, in order, with a `cluster` column added: -1 for noise, and empty
    for a row with no usable cell. Numbers and categories are used; identifiers, dates and free text
    are left out. With --text, the clusters are topics, and `cluster_name` is added too. The exit
    status is 1 if any file or group could not be clustered.
    """
    given["flags"]["eps"], given["eps_has_unit"] = _radius(given["eps"])
    if given["like"]:
        _take_over(given)
    given["method"] = given["method"] or _default_method(given)
    # A second run should choose the same method, and give the same topics under the same names.
    if given["seed"] is None and (given["method"] == "auto" or given["text"] is not None):
        given["seed"] = 0
    estimator = build_estimator(methods.known_methods(classifying=False), given)
    counting = settle_count(estimator, given)
    _check_combination(estimator, given)
    jobs = plan(
        files,
        {
            "-o": (given["output"], None),
            "--save-model": (given["save_model"], ".npz"),
            "--plot": (given["plot"], ".png"),
            "--report": (given["report"], ".html"),
        },
    )
    if given["plot"]:
        check_picture(jobs[0].targets["--plot"], "--plot", (".png", ".svg", ".pdf"))
    if given["report"]:
        check_picture(jobs[0].targets["--report"], "--report", (".html", ".htm"))
    remote = Scheduler(given["scheduler"]) if given["scheduler"] else None
    fitting = tables.Plan(given_parameters(given), counting, remote, bool(given["save_model"]))
    template = table_model(estimator, given)
    run_jobs(jobs, partial(cluster_file, template=template, plan=fitting, given=given), given)


def _default_method(given: dict[str, Any]) -> str:
    return "leiden" if given["text"] is not None else "kmeans" if given["k"] else "auto"


def _take_over(given: dict[str, Any]) -> None:
    """Load the model of --like, and repeat its job wherever no flag says otherwise."""
    like = given["like"] = load_labeler(given["like"], given["jobs"])
    if hasattr(like, "classes_"):
        raise click.UsageError("--like takes a model of clusters, not a classifier")
    is_table = isinstance(like, tables.TableModel)
    old = like.estimators_[0] if is_table else like
    if is_table and given["text"] is None and not given["columns"]:
        given["text"] = like._schema.text
    if given["seed"] is None and isinstance(seed := getattr(old, "random_state", None), int):
        given["seed"] = seed
    if given["method"] is None and given["k"] is None:
        given["method"], given["k"] = old._method, getattr(old, tables.count_name(old) or "", None)
        if is_table:
            given["by"] = given["by"] or tuple(like._schema.by)
            weights = (name for name, why in like.left_out_.items() if why == "weights")
            given["weights"] = given["weights"] or next(weights, None)
        if hasattr(old, "reason_") and not given["by"]:  # It keeps the k that it chose.
            given["k"] = old.n_clusters_
    if (given["method"] or _default_method(given)) == old._method:
        # The parameters that were suited to the old texts are suited to the new ones again.
        params = (
            (like.estimator if is_table and like._schema.text else old).get_params(False).items()
        )
        given["inherited"] = {
            name: value
            for name, value in params
            if name not in (*_NOT_INHERITED, tables.count_name(old)) and not name.endswith("_init")
        }
        if given["k"]:
            given["inherited"].pop("distance_threshold", None)
        given["eps_has_unit"] |= not given["eps"] and tables.metric_traits(old).on_sphere


def _radius(text: str | None) -> tuple[float | None, bool]:
    """Return the value of --eps, with a length in radians, and whether it was a length."""
    if text is None:
        return None, False
    unit = next((unit for unit in _KM_PER_UNIT if text.lower().endswith(unit)), "")
    try:
        number = float(text.lower().removesuffix(unit))
    except ValueError:
        raise click.UsageError(
            f"--eps takes a number, or a length such as 100m or 2km, not {text!r}"
        ) from None
    return (number * _KM_PER_UNIT[unit] / EARTH_RADIUS_KM, True) if unit else (number, False)


def _check_combination(template: Any, given: dict[str, Any]) -> None:
    method, by, is_auto = given["method"], given["by"], given["k"] == "auto"
    for clash, message in [
        (
            given["save_model"] and not hasattr(template, "predict"),
            f"--method {method} cannot label new rows; leave out --save-model",
        ),
        (
            tables.finds_biclusters(template) and (by or is_auto),
            "--method biclusters takes neither --by nor -k auto",
        ),
        (
            given["criterion"] == "bic" and not hasattr(template, "bic"),
            "--criterion bic is for --method mixture",
        ),
        (
            given["criterion"] not in (None, "separation", "silhouette")
            and tables.takes_categories(template),
            "only --criterion silhouette or separation can measure by --metric gower",
        ),
        (
            given["weights"] and "sample_weight" not in inspect.signature(template.fit).parameters,
            f"--method {method} takes no weights; leave out --weights",
        ),
        (
            is_auto and (given["flags"]["min_size"] or given["flags"]["max_size"]),
            "--min-size and --max-size need a number for -k",
        ),
        (given["weights"] and given["scheduler"], "--scheduler takes no --weights; leave one out"),
        (
            not any(given[name] for name in ("output", "report", "plot", "save_model")),
            "name a file for the result with -o, --report, --plot or --save-model",
        ),
        (given["quote"] and not given["report"], "--quote is for --report"),
        (
            given["like"] and tables.finds_biclusters(template),
            "biclusters overlap, so they take no --like",
        ),
        (
            given["eps_has_unit"] and not tables.metric_traits(template).on_sphere,
            "--eps takes a length only under --metric haversine; give it a bare number",
        ),
        (given["plot"] and by, "--plot draws one clustering, and --by makes many; leave one out"),
        (given["scheduler"] and by and is_auto, "--scheduler with --by needs a number for -k"),
    ]:
        if clash:
            raise click.UsageError(message)
    if given["scheduler"] and not by and method not in (distributed := distributed_methods()):
        raise click.UsageError(
            f"--scheduler runs {', '.join(distributed)}, or any method with --by; not {method}"
        )
