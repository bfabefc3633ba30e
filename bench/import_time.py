"""Prints the time that importing `coterie.core` adds to NumPy's import. Run it on a wheel."""

import statistics
import subprocess
import sys

PROGRAM = """
import time, numpy
started = time.perf_counter()
import coterie.core
print(time.perf_counter() - started)
"""

times = [float(subprocess.check_output([sys.executable, "-c", PROGRAM])) for _ in range(15)]
print(f"median {1e3 * statistics.median(times):.1f} ms, least {1e3 * min(times):.1f} ms")
