"""What this installation runs on, and where its header is."""

import platform
from importlib.metadata import version
from pathlib import Path

from coterie.core._data import instruction_sets, thread_count

__version__ = version("coterie")


def get_include() -> str:
    """Return the folder of `coterie.h`, for building C or Cython code that calls coterie's kernels.

    Examples
    --------
    >>> (Path(get_include()) / "coterie.h").is_file()
    True
    """
    return str(Path(__file__).parent / "include")


def show_config() -> None:
    """Print the version, the instruction set in use and the default number of threads.

    Examples
    --------
    >>> show_config()  # doctest: +ELLIPSIS
    coterie ...
    instruction set: ...
    threads: ...
    """
    machine = platform.machine()
    isa, usable = instruction_sets()
    if isa == "baseline":
        isa += " (SSE2)" if machine in ("x86_64", "AMD64") else " (NEON)"
    print(f"coterie {__version__} on Python {platform.python_version()}, {machine}")
    print(f"instruction set: {isa}; usable here: {', '.join(usable)}")
    print(f"threads: {thread_count(None)}")
