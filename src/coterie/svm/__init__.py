"""Support vector machines."""

from coterie.svm._linear import LinearSVC

__all__ = ["LinearSVC"]
