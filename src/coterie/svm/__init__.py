"""Support vector machines."""

from coterie._base import borrowing
from coterie.svm._linear import LinearSVC
from coterie.svm._single import SVR, NuSVR, OneClassSVM
from coterie.svm._svc import SVC, NuSVC

__all__ = ["SVC", "SVR", "LinearSVC", "NuSVC", "NuSVR", "OneClassSVM"]
__getattr__ = borrowing(__name__)
