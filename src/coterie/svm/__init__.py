"""Support vector machines."""

from coterie.svm._linear import LinearSVC
from coterie.svm._svc import SVC

__all__ = ["SVC", "LinearSVC"]
