"""Decision trees and regression splines."""

from coterie._base import borrowing
from coterie.tree._c45 import C45Classifier
from coterie.tree._cart import DecisionTreeClassifier, DecisionTreeRegressor
from coterie.tree._drawing import plot_tree
from coterie.tree._export import export_graphviz, export_text
from coterie.tree._mars import MARS, MARSClassifier

__all__ = [
    "MARS",
    "C45Classifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "MARSClassifier",
    "export_graphviz",
    "export_text",
    "plot_tree",
]
__getattr__ = borrowing(__name__)
