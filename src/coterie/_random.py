"""The one meaning of `random_state`."""

from __future__ import annotations

import numpy as np

from coterie._types import Seed


def as_generator(random_state: Seed) -> np.random.RandomState | np.random.Generator:
    """As in scikit-learn, an int seeds a `RandomState` and None is NumPy's global one."""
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
    """64 bits for the generator in C."""
    return int.from_bytes(as_generator(random_state).bytes(8), "little")
