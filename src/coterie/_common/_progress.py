"""The progress bar behind `verbose`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from coterie._common._routes import watch_routes
from coterie._common._types import Progress


@contextmanager
def progress_bar(verbose: int, title: str) -> Iterator[Progress]:
    """Yield a function that moves a bar on standard error, or None when not verbose.

    From `verbose=2`, it also prints each route that an engine takes.
    """
    if not verbose:
        yield None
        return
    from tqdm import tqdm

    def print_route(engine: str, route: str) -> None:
        tqdm.write(f"{title}: {engine} route: {route}", file=sys.stderr)

    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with (
        tqdm(total=1.0, desc=title, bar_format=layout) as bar,
        watch_routes(print_route) if verbose >= 2 else nullcontext(),
    ):

        def advance(fraction: float) -> None:
            bar.update(max(0.0, min(fraction, 1 - 1e-9) - bar.n))

        yield advance
        bar.n = bar.total


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """Return a callback for one stage, which covers `start` to `end` of the whole job."""
    if progress is None:
        return None
    progress(start)
    return lambda fraction: progress(start + fraction * (end - start))
