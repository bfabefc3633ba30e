"""Generators and seeds from a `random_state` parameter."""

from __future__ import annotations

import numpy as np

from coterie._common._types import Doubles, Indices, Seed


def as_generator(random_state: Seed) -> np.random.RandomState | np.random.Generator:
    """Return a generator.

    As in scikit-learn, an int seeds a `RandomState` and None is NumPy's global one.
    """
    if random_state is None:
        return np.random.mtrand._rand
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return random_state
    if isinstance(random_state, int | np.integer):
        return np.random.RandomState(random_state)
    raise ValueError(
        f"{random_state!r} cannot be used to seed a generator; "
        "give random_state an int, a RandomState, a Generator or None"
    )


def native_seed(random_state: Seed) -> int:
    """Return a 64-bit seed for the generator in C."""
    return int.from_bytes(as_generator(random_state).bytes(8), "little")


def random_rows(n_rows: int, count: int, weights: Doubles | None, rng: Seed) -> Indices:
    """Draw distinct rows by weight. Rows repeat only if too few have a positive weight."""
    chances = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
    n_distinct = min(count, int(np.count_nonzero(chances)))
    return np.resize(as_generator(rng).choice(n_rows, n_distinct, replace=False, p=chances), count)
