"""Linear classifiers and their solvers."""

from coterie.core._linear._design import Design, as_class_numbers, check_positive
from coterie.core._linear._models import linear_svm, logistic_regression
from coterie.core._linear._perceptron import epochs, perceptron

__all__ = [
    "Design",
    "as_class_numbers",
    "check_positive",
    "epochs",
    "linear_svm",
    "logistic_regression",
    "perceptron",
]
