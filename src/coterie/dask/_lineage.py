"""What the graph of a Dask collection says about the order of its rows.

Only the shape of the graph and the results of its tasks are read, never the names of tasks.
"""

import uuid
from collections import defaultdict
from typing import Any, TypeAlias

from dask.core import get_dependencies
from dask.delayed import Delayed, delayed
from dask.highlevelgraph import HighLevelGraph

from coterie.dask._partitions import computed

Tasks: TypeAlias = frozenset[Any]


def share_a_step(first: Any, second: Any) -> bool:
    """Return whether two collections share a task, other than one that only reads a source."""
    graph = dict(first.__dask_graph__())
    return any(get_dependencies(graph, key) for key in second.__dask_graph__() if key in graph)


def shuffles_in(*collections: Any) -> list[set[Tasks]]:
    """Return, for each collection, the tasks that hand out rows in their order of arrival.

    Such a shuffle moves rows outside the graph, over the network or through files. The graph shows
    a barrier, which waits for many tasks and returns no rows, and then one task for each new block.
    Blocks that are joined and cut again look the same, so the supposed barriers are computed.
    """
    found = [_joins_before_splits(collection) for collection in collections]
    joins = {tasks: own[tasks] for own in found for tasks in own}
    if not joins:
        return [set() for _ in found]
    signals = computed([[*map(delayed(_is_signal), own)] for own in joins.values()])
    shuffles = {tasks for tasks, own in zip(joins, signals, strict=True) if any(own)}
    return [shuffles.intersection(own) for own in found]


def _joins_before_splits(collection: Any) -> dict[Tasks, list[Delayed]]:
    """Return, for each set of tasks with the same inputs, those inputs that join several tasks."""
    graph, layer = dict(collection.__dask_graph__()), uuid.uuid4().hex
    whole = HighLevelGraph.from_collections(layer, graph)
    inputs = {key: frozenset(get_dependencies(graph, key)) for key in graph}
    siblings = defaultdict(list)
    for key, own in inputs.items():
        siblings[own].append(key)
    return {
        frozenset(tasks): joins
        for own, tasks in siblings.items()
        if len(tasks) >= min(2, collection.npartitions)
        and (joins := [Delayed(key, whole, layer=layer) for key in own if len(inputs[key]) > 1])
    }


def _is_signal(result: Any) -> bool:
    return result is None or type(result) is int
