"""The choice between the exact and the approximate join."""

from collections.abc import Iterator
from typing import NamedTuple

from coterie._common import Progress, Seed, native_seed, part_of
from coterie.core._join._by_cells import join_by_cells, pays_to_approximate, plan_cells
from coterie.core._join._exact import join_exactly, share_within
from coterie.core._join._lists import NearPairs, Scope, capacity_for, in_batches
from coterie.core._neighbors import check_radius, check_recall


class Join(NamedTuple):
    """The settings of a join. Its methods return rows by their numbers in the whole table."""

    radius: float
    n_threads: int
    recall: float = 1.0
    seed: int = 0

    def may_approximate(self, scope: Scope) -> bool:
        return pays_to_approximate(
            scope.pairs, scope.n_pairs, scope.n_rows, self.radius, self.recall
        )

    def all_at_once(
        self, scope: Scope, progress: Progress = None, capacity: int | None = None
    ) -> NearPairs | None:
        """Return the pairs within the radius, or None if there are too many for one list."""
        radius, n_threads, recall, seed = self
        capacity = capacity_for(scope) if capacity is None else capacity
        # A sample spares a search that would only overflow.
        may_overflow = scope.n_pairs > 2 * capacity
        if may_overflow and share_within(scope, radius, n_threads) * scope.n_pairs > 1.5 * capacity:
            return None
        if self.may_approximate(scope):
            plan = plan_cells(scope, radius, recall, seed, n_threads, part_of(progress, 0, 0.25))
            progress = part_of(progress, 0.25, 1)
            if plan is not None:
                return join_by_cells(scope, plan, radius, n_threads, capacity, progress)
        return join_exactly(scope, radius, n_threads, capacity, progress)

    def in_batches(self, scope: Scope, progress: Progress = None) -> Iterator[NearPairs]:
        """Yield the pairs of two sets within the radius. Each row's pairs are in one batch."""
        return in_batches(self.all_at_once, scope, progress)


def join_with(radius: float, recall: float, random_state: Seed, n_threads: int) -> Join:
    """Check the settings. An exact join draws no random number."""
    check_recall(recall)
    check_radius(radius)
    seed = native_seed(random_state) if recall < 1 else 0
    return Join(float(radius), n_threads, recall, seed)
