"""The command line. Its commands and flags are public; its Python names are not."""

import click

from coterie.cli._cluster import cluster


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="coterie")
def main() -> None:
    """Exact clustering of tables."""


main.add_command(cluster)
