"""Runs the tests in scikit-learn's installed wheel on our classes: `make dropin`.

A case counts if it fits one of ours. Those that fail on a private name are counted apart, and a
parameter that we refuse by name is a failure. Further arguments go to pytest.
"""

import re
import sys
from collections import defaultdict

import pytest
import sklearn.tree
from namesakes import namesakes
from sklearn.neighbors._base import KNeighborsMixin

import coterie
from coterie._base._estimator import Estimator
from coterie.neighbors._search import NearestQueries

LEAST_SHARE = 0.93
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
REFUSED = re.compile(r"is not supported.* use scikit-learn's|is not supported.* or scikit-learn's")


class Swap:
    """A pytest plugin."""

    def __init__(self):
        self.has_fitted, self.outcomes = False, defaultdict(lambda: defaultdict(list))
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
        if fault is None:
            outcome = "passed"
        elif fault.errisinstance(pytest.skip.Exception | pytest.xfail.Exception):
            return
        else:
            text = str(fault.value)
            outcome = (
                "private"
                if PRIVATE.search(text)
                else "refused"
                if REFUSED.search(text)
                else "failed"
            )
        reason = " ".join(fault.exconly().split())[:200] if fault else ""
        self.outcomes[item.module.__name__][outcome].append((item.originalname, reason))

    def report(self):
        """Prints the failures and a table, and returns the share that passed."""
        for module, found in self.outcomes.items():
            reasons = defaultdict(list)
            for name, reason in found["failed"] + found["refused"]:
                reasons[name].append(reason)
            for name, own in reasons.items():
                print(f"{module.rpartition('.')[2]}::{name} x{len(own)}: {own[0]}")
        kinds = ("passed", "failed", "refused", "private")
        rows = {
            module: [len(found[kind]) for kind in kinds] for module, found in self.outcomes.items()
        }
        rows["all"] = [sum(column) for column in zip(*rows.values(), strict=True)]
        for title, counts in {"": kinds, **rows}.items():
            print(f"{title:50}", *(f"{count:>8}" for count in counts))
        passed, failed, refused, _ = rows["all"]
        return passed / (passed + failed + refused)


if __name__ == "__main__":
    swap = Swap()
    modules = [
        f"sklearn.{home}.tests.test_{name}" for home, names in MODULES.items() for name in names
    ]
    quiet = ["-c", "/dev/null", "-p", "no:cacheprovider", "-qq", "--tb=no", "-rE", "-W", "ignore"]
    status = pytest.main([*quiet, "--pyargs", *modules, *sys.argv[1:]], plugins=[swap])
    share = swap.report()
    print(f"{share:.1%} of the cases of public behaviour pass, with refusals as failures")
    sys.exit(
        status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) or share < LEAST_SHARE
    )
