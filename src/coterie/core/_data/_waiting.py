"""Ctrl-C during one long call to NumPy, which releases the GIL but never looks for signals."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

Result = TypeVar("Result")
_POLL_SECONDS = 0.05


def interruptibly(job: Callable[[], Result], *, is_long: bool) -> Result:
    """Run `job` on its own thread and wait. After Ctrl-C it finishes there and is discarded."""
    if not is_long:
        return job()
    pool = ThreadPoolExecutor(1)
    future = pool.submit(job)
    pool.shutdown(wait=False)
    while not future.done():
        wait([future], _POLL_SECONDS)
    return future.result()
