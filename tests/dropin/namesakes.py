"""The classes that share a name with one of scikit-learn's."""

import importlib

import coterie

HOMES = ["cluster", "ensemble", "linear_model", "mixture", "neighbors", "svm", "tree"]


def namesakes():
    """For each: scikit-learn's module, its class, and ours."""
    for home in HOMES:
        theirs, ours = importlib.import_module(f"sklearn.{home}"), getattr(coterie, home)
        for name in ours.__all__:
            if isinstance(getattr(theirs, name, None), type):
                yield theirs, getattr(theirs, name), getattr(ours, name)
