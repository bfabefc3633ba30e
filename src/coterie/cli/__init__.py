"""The command line. Its commands and flags are public; its Python names are not."""

import click

from coterie.cli._cluster import cluster
from coterie.cli._compare import compare
from coterie.cli._dedupe import dedupe
from coterie.cli._predict import predict
from coterie.cli._train import train


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="coterie")
def main() -> None:
    """Exact clustering and classification of tables.

    \b
    coterie cluster customers.csv --report segments.html -o labeled.csv
    coterie train customers.csv --target churn --save-model model.npz
    coterie predict model.npz new.csv -o new-labeled.csv
    coterie compare customers.csv --report methods.html
    coterie dedupe documents.parquet --radius 0.05 --drop -o clean.parquet
    """


for command in (cluster, train, predict, compare, dedupe):
    main.add_command(command)
