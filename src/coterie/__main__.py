"""Starts the command line, whose dependencies are an extra."""

import os
import resource
import sys


def main() -> None:
    # DuckDB's allocator otherwise keeps what it has freed mapped, and that counts against a limit.
    if resource.getrlimit(resource.RLIMIT_DATA)[0] != resource.RLIM_INFINITY:
        os.environ.setdefault("DUCKDB_JE_MALLOC_CONF", "retain:false")
    try:
        from coterie.cli import main as run
    except ModuleNotFoundError as error:
        sys.exit(f"The command line needs {error.name}: install coterie with its [cli] extra.")
    run(prog_name="coterie")


if __name__ == "__main__":
    main()
