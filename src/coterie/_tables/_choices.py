"""The values of `TableModel`'s options. The command line lists them without importing the rest."""

SCALES = ("auto", "standard", "range", "robust", "quantile", "none")
IMPUTATIONS = ("auto", "mean", "median", "method", "none")
