"""Runs the tests in scikit-learn's installed wheel on our classes: `make dropin`.

A case counts if it fits one of ours, and does not fail on a private name. The cases that fail
must be exactly those in expected_failures.toml. Further arguments go to pytest.
"""

import re
import sys
import tomllib
from collections import Counter
from pathlib import Path

import pytest
import sklearn.tree
from namesakes import namesakes
from sklearn.neighbors._base import KNeighborsMixin

import coterie
from coterie._base._estimator import Estimator
from coterie.neighbors._search import NearestQueries

MODULES = {
    "cluster": [
        "k_means",
        "bisect_k_means",
        "dbscan",
        "hdbscan",
        "hierarchical",
        "mean_shift",
        "optics",
        "spectral",
    ],
    "ensemble": ["forest"],
    "linear_model": ["logistic", "perceptron"],
    "mixture": ["bayesian_mixture", "gaussian_mixture", "mixture"],
    "neighbors": ["neighbors", "graph", "lof", "neighbors_pipeline"],
    "svm": ["svm", "sparse", "bounds"],
    "tree": ["tree", "monotonic_tree", "export", "split"],
}
PRIVATE = re.compile(
    r"object has no attribute '_|Cannot convert .* to sklearn\.|expected sklearn\."
)


class Swap:
    """A pytest plugin."""

    def __init__(self):
        self.has_fitted = False
        self.errors = {}  # The error of each case that counts, or None if it passed.
        self.ours_for = {}
        for module, theirs, ours in list(namesakes()):
            setattr(module, ours.__name__, ours)
            self.ours_for[theirs] = ours
        # By this class the tests tell a search by count from one by radius.
        self.ours_for[KNeighborsMixin] = (KNeighborsMixin, NearestQueries)
        for name in ("export_graphviz", "export_text"):
            setattr(sklearn.tree, name, getattr(coterie, name))
        validate = Estimator._validate_params

        def note_fit(estimator):
            self.has_fitted = True
            validate(estimator)

        Estimator._validate_params = note_fit

    def pytest_runtest_setup(self, item):
        self.has_fitted = False
        # Some of the modules import a class from its private home.
        for name, value in list(vars(item.module).items()):
            if isinstance(value, type) and value in self.ours_for:
                setattr(item.module, name, self.ours_for[value])

    def pytest_runtest_makereport(self, item, call):
        fault = call.excinfo
        if call.when != "call" or not self.has_fitted or item.get_closest_marker("xfail"):
            return
        skipped = pytest.skip.Exception | pytest.xfail.Exception
        if fault and (fault.errisinstance(skipped) or PRIVATE.search(str(fault.value))):
            return
        case = f"{item.module.__name__.rpartition('.')[2]}::{item.name}"
        self.errors[case] = " ".join(fault.exconly().split())[:200] if fault else None


def surprises(errors):
    """Print the count of failures by cause, and return a line for each outcome not expected."""
    listed = tomllib.loads(Path(__file__).with_name("expected_failures.toml").read_text())
    causes = {case: entry["cause"] for entry in listed["failures"] for case in entry["cases"]}
    counts, lines = Counter(), []
    for case, error in errors.items():
        # A name without parameters stands for all the cases of that test.
        cause = causes.get(case) or causes.get(case.partition("[")[0])
        if error and cause:
            counts[cause] += 1
        elif error or cause:
            lines.append(f"{case} fails: {error}" if error else f"{case} passes, but is listed")
    for cause, count in counts.most_common():
        print(f"{count:5} {cause}")
    print(f"{[*errors.values()].count(None):,} of {len(errors):,} cases pass")
    return lines


if __name__ == "__main__":
    swap = Swap()
    modules = [
        f"sklearn.{home}.tests.test_{name}" for home, names in MODULES.items() for name in names
    ]
    quiet = ["-c", "/dev/null", "-p", "no:cacheprovider", "-qq", "--tb=no", "-rE", "-W", "ignore"]
    status = pytest.main([*quiet, "--pyargs", *modules, *sys.argv[1:]], plugins=[swap])
    has_run = status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
    sys.exit("\n".join(surprises(swap.errors)) or not has_run)
