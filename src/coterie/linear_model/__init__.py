"""Linear classifiers."""

from coterie.linear_model._logistic import LogisticRegression
from coterie.linear_model._perceptron import Perceptron

__all__ = ["LogisticRegression", "Perceptron"]
