"""From files and mixed columns to features, and from labels back to files.

`_model` and `_scaling` need only NumPy, so that a saved model opens without PyArrow.
"""
