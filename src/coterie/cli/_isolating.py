"""Running a method in its own process, to measure its memory and to enforce a time limit."""

import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import psutil

from coterie.report._facts import Report

# A trial yields its findings in parts. Its memory is measured until the part that has "seconds".
Trial = Callable[[], Iterator[Report]]
_SECONDS_BETWEEN_WEIGHINGS = 0.002


def run_isolated(trial: Trial, time_limit: float) -> Report:
    """Return what the trial found in time, with its `status`, `peak_bytes` and `notices`."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(trial, sender), daemon=True)
    found: Report = {}
    process.start()
    try:
        sender.close()
        _watch(psutil.Process(process.pid), receiver, time_limit, found)
    except (EOFError, ConnectionError):
        process.join()
        found["status"] = f"failed: its process ended with the code {process.exitcode}"
    finally:
        process.kill()
        process.join()
        receiver.close()
    return found


def _watch(process: psutil.Process, receiver: Any, time_limit: float, found: Report) -> None:
    at_start = peak = receiver.recv()  # Starting Python and receiving the rows do not count.
    deadline = time.monotonic() + time_limit
    while "status" not in found:
        if is_fitting := "seconds" not in found:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            found["peak_bytes"] = peak - at_start
        left = deadline - time.monotonic()
        if left > 0 and receiver.poll(min(left, _SECONDS_BETWEEN_WEIGHINGS if is_fitting else 1)):
            found |= receiver.recv()
        elif left <= 0:
            found["status"] = f"out of time after {time_limit:g} s" + ", in scoring" * (
                not is_fitting
            )


def _end_with_parent() -> None:
    """Exit when the parent process ends, since a parent that is killed cannot end this one."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _serve(trial: Trial, sender: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C, and ends this one.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    sender.send(psutil.Process().memory_info().rss)
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        try:
            for part in trial():
                sender.send(part)
            status = "ok"
        except Exception as error:
            status = "failed: " + (str(error).partition("\n")[0] or type(error).__name__)
    sender.send({"status": status, "notices": [str(each.message) for each in caught]})
