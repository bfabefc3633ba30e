"""Kernel support vector machines."""

from coterie.core._svm._pairs import class_votes, fit_machines, pair_decisions, smo
from coterie.core._svm._single import fit_one_class, fit_regression, single_machine
from coterie.core._svm._solver import CAPPED, IMPRECISE, Machines, Solver, is_linear, row_costs

__all__ = [
    "CAPPED",
    "IMPRECISE",
    "Machines",
    "Solver",
    "class_votes",
    "fit_machines",
    "fit_one_class",
    "fit_regression",
    "is_linear",
    "pair_decisions",
    "row_costs",
    "single_machine",
    "smo",
]
