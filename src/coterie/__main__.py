"""The entry point of the command line, whose dependencies are an extra."""

import atexit
import gc
import io
import os
import signal
import sys


def _has_memory_limit() -> bool:
    if sys.platform == "win32":
        return False
    import resource

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS))
    return any(limit != resource.RLIM_INFINITY for limit in limits)


def main() -> None:
    # A console's or a pipe's encoding may lack the letters of a column's name.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Arrow's allocator reserves a gigabyte at a time, and that counts against a limit.
    if _has_memory_limit():
        os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "32MiB")
    # Raising an exception, unlike the default action, removes the scratch folders on the way out.
    closing = getattr(signal, "SIGBREAK" if sys.platform == "win32" else "SIGHUP")
    for number in (signal.SIGTERM, closing):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    # The imports make several hundred thousand lasting objects. Full collections would go over them
    # again and again, and once more on the way out, for about half a second in all.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    try:
        from coterie.cli import main as run
    except ModuleNotFoundError as error:
        sys.exit(f"The command line needs {error.name}: install coterie with its [cli] extra.")
    run(prog_name="coterie")


if __name__ == "__main__":
    main()
