"""python -m coterie.accel [--report] script.py args, or -m module args."""

import argparse
import runpy
import sys
from pathlib import Path

from coterie import accel


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m coterie.accel",
        description="Run a program with scikit-learn's calls on coterie.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--report", action="store_true", help="list the calls at the end, on stderr"
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="a script, and its arguments")
    given = parser.parse_args()
    if not given.program:
        parser.error("name a script, or a module after -m")
    sys.argv[:] = given.program
    if not given.is_module and not Path(sys.argv[0]).exists():
        parser.error(f"cannot open {sys.argv[0]!r}: there is no such file")
    accel.install()
    try:
        if given.is_module:
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            if not sys.flags.safe_path:
                sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
            runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        if given.report:
            print(accel.report(), file=sys.stderr)


if __name__ == "__main__":
    main()
