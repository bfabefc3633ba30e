"""Runs scikit-learn's own classes and functions on coterie, in code that nobody edits.

    python -m coterie.accel script.py args
    %load_ext coterie.accel
    pytest -p coterie.accel

Importing this patches nothing. docs/accel.md has the rules.
"""

import sys
import warnings
from typing import Any

from coterie.accel._tally import Report, tally

__all__ = ["install", "report", "uninstall"]


def install() -> None:
    """Patch scikit-learn's methods and functions, and a few of SciPy's, until `uninstall`.

    Objects stay instances of scikit-learn's classes, whatever was imported first. A call that
    coterie cannot reproduce runs scikit-learn's own code.

    Examples
    --------
    >>> from sklearn.cluster import DBSCAN
    >>> install()
    >>> DBSCAN(1, min_samples=2).fit([[0], [1], [5]]).labels_
    array([ 0,  0, -1])
    >>> report()["DBSCAN.fit"].on_coterie > 0
    True
    >>> uninstall()
    """
    try:
        from coterie.accel._patching import apply_patches
    except ImportError as error:
        if not (error.name or "").startswith(("sklearn.", "joblib.")):
            raise
        warnings.warn(
            f"coterie.accel patches nothing under this scikit-learn ({error}); upgrade coterie",
            stacklevel=2,
        )
    else:
        apply_patches()


def uninstall() -> None:
    """Put scikit-learn's own code back. Models that were fitted meanwhile keep working."""
    if patching := sys.modules.get("coterie.accel._patching"):
        patching.remove_patches()


def report() -> Report:
    """Return, for each call since `install`, its count `on_coterie` and why it `fell_back`.

    It is a dict by the call's name, such as "KMeans.fit", and prints as a table.
    """
    return tally.report()


def load_ipython_extension(_: Any) -> None:
    install()


def unload_ipython_extension(_: Any) -> None:
    uninstall()


def pytest_configure(config: Any) -> None:
    from coterie.accel._pytest import Summary

    install()
    config.add_cleanup(uninstall)
    config.pluginmanager.register(Summary(config))
