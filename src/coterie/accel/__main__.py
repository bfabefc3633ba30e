"""python -m coterie.accel [--report] [script.py | -m module | -c code | -] args."""

import argparse
import atexit
import os
import sys

from coterie import accel
from coterie.accel._launcher import launch


def _print_report(process: int) -> None:
    if os.getpid() == process:  # A forked child inherits this handler.
        print(accel.report(), file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m coterie.accel",
        usage="%(prog)s [--report] [script.py | -m module | -c code | -] [args ...]",
        description="Run a program as python does, with scikit-learn's calls on coterie.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--report", action="store_true", help="list the calls at the end, on stderr"
    )
    # As in python, these options end at the first other word, and the program gets the rest.
    words = sys.argv[1:]
    n_options = next((i for i, word in enumerate(words) if _starts_program(word)), len(words))
    if parser.parse_args(words[:n_options]).report:
        atexit.register(_print_report, os.getpid())  # It runs after the program's own handlers.
    way, *arguments = words[n_options:] or [""]
    if way[:2] in ("-m", "-c") and way[2:]:
        way, arguments = way[:2], [way[2:], *arguments]
    if way in ("-m", "-c"):
        if not arguments:
            parser.error(f"{way} needs an argument")
    elif way not in ("", "-") and not os.path.exists(way):
        parser.error(f"cannot open {way!r}: there is no such file")
    launch(way, arguments, accel.install)


def _starts_program(word: str) -> bool:
    return word == "-" or word.startswith(("-m", "-c")) or not word.startswith("-")


if __name__ == "__main__":
    main()
