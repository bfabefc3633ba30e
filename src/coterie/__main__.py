"""Starts the command line, whose dependencies are an extra."""

import os
import resource
import signal
import sys


def main() -> None:
    # Arrow's own allocator reserves a gigabyte at a time, and that counts against a limit.
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS))
    if any(limit != resource.RLIM_INFINITY for limit in limits):
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # An exception, unlike the default, removes the scratch folders on its way out.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        from coterie.cli import main as run
    except ModuleNotFoundError as error:
        sys.exit(f"The command line needs {error.name}: install coterie with its [cli] extra.")
    run(prog_name="coterie")


if __name__ == "__main__":
    main()
