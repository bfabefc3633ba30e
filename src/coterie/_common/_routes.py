"""Forcing the route that an engine takes, and learning which route it took.

An engine, such as k-means or the neighbor search, has several routes to the same answer. The
settings here belong to the current thread or task, and each call into C carries its own copy.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class RouteWatch(NamedTuple):
    """The route that is forced on each engine, and the functions to tell of each route taken."""

    forced: dict[str, str]
    listeners: tuple[Callable[[str, str], None], ...]

    def forced_for_c(self) -> bytes:
        """Return each engine's name and then its route, as consecutive C strings."""
        return "".join(f"{engine}\0{route}\0" for engine, route in self.forced.items()).encode()


current_watch: ContextVar[RouteWatch | None] = ContextVar("current_watch", default=None)


@contextmanager
def watch_routes(
    on_new_route: Callable[[str, str], None] | None = None, /, **forced: str | int | None
) -> Iterator[dict[str, list[str]]]:
    """Force a route on each engine named, and yield the routes that all engines then take.

    Each engine's routes are listed once, in order of first use. None lets an engine choose. An
    engine ignores a forced route that cannot solve the problem, so a test must check the result:

        with watch_routes(kmeans="elkan") as taken:
            KMeans().fit(X)
        assert taken["kmeans"] == ["elkan"]
    """
    taken: dict[str, list[str]] = {}

    def record(engine: str, route: str) -> None:
        routes = taken.setdefault(engine, [])
        if route not in routes:
            routes.append(route)
            if on_new_route is not None:
                on_new_route(engine, route)

    outer = current_watch.get() or RouteWatch({}, ())
    merged = {**outer.forced, **forced}
    settings = {engine: str(route) for engine, route in merged.items() if route is not None}
    token = current_watch.set(RouteWatch(settings, (*outer.listeners, record)))
    try:
        yield taken
    finally:
        current_watch.reset(token)


def forced_route(engine: str) -> str | None:
    """Return the route that is forced on an engine whose plan is made in Python, if any."""
    watch = current_watch.get()
    return None if watch is None else watch.forced.get(engine)


def note_route(engine: str, route: str) -> None:
    """Tell whoever watches that an engine has taken this route."""
    watch = current_watch.get()
    for listener in () if watch is None else watch.listeners:
        listener(engine, route)
