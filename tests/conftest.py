import os

# Idle BLAS threads spin on the cores that the other test workers need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import hypothesis
import numpy as np
import pytest

from coterie._native import extension

hypothesis.settings.register_profile(
    "quick",
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    # The `isa` and `dtype` fixtures are meant to hold across examples.
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.register_profile(
    "thorough", hypothesis.settings.get_profile("quick"), max_examples=500, derandomize=False
)
hypothesis.settings.register_profile(
    "emulated", hypothesis.settings.get_profile("quick"), max_examples=3
)
hypothesis.settings.register_profile(
    "brief", hypothesis.settings.get_profile("quick"), max_examples=5
)
hypothesis.settings.load_profile("emulated" if "COTERIE_TEST_EMULATED" in os.environ else "quick")


@pytest.fixture(params=extension.usable_isas())
def isa(request):
    """Runs the test on every instruction set that this machine has."""
    before = extension.current_isa()
    extension.use_isa(request.param)
    yield request.param
    extension.use_isa(before)


@pytest.fixture(params=[np.float32, np.float64], ids=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
