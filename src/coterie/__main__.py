"""Starts the command line, whose dependencies are an extra."""

import sys


def main() -> None:
    try:
        from coterie.cli import main as run
    except ModuleNotFoundError as error:
        sys.exit(f"The command line needs {error.name}: install coterie with its [cli] extra.")
    run(prog_name="coterie")


if __name__ == "__main__":
    main()
