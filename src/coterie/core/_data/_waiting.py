"""Ctrl-C during one long call to NumPy, which releases the GIL but never looks for signals."""

import threading
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")
_POLL_SECONDS = 0.05


def interruptibly(job: Callable[[], Result], *, is_long: bool) -> Result:
    """Run `job` on its own thread and wait. After Ctrl-C it finishes there and is discarded."""
    if not is_long:
        return job()
    from concurrent.futures import ThreadPoolExecutor  # It would slow the import of `core`.

    pool = ThreadPoolExecutor(1)
    future = pool.submit(job)
    pool.shutdown(wait=False)
    # Ctrl-C during `future.result(timeout)` can come out as a RuntimeError about its lock.
    running = threading.Lock()
    running.acquire()
    future.add_done_callback(lambda _: running.release())
    while not running.acquire(timeout=_POLL_SECONDS):
        pass
    return future.result()
