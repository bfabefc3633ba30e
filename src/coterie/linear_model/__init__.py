"""Linear classifiers."""

from coterie._base import borrowing
from coterie.linear_model._logistic import LogisticRegression
from coterie.linear_model._perceptron import Perceptron

__all__ = ["LogisticRegression", "Perceptron"]
__getattr__ = borrowing(__name__)
