"""Write the 178 wines that scikit-learn ships as a CSV file: 13 measurements, and the grape.

The data is M. Forina and others', from the UCI Machine Learning Repository.
"""

import csv
import sys

from sklearn.datasets import load_wine

wines = load_wine()
with open(sys.argv[1], "w", newline="") as file:
    writer = csv.writer(file)
    writer.writerow([*wines.feature_names, "grape"])
    for measurements, grape in zip(wines.data, wines.target, strict=True):
        writer.writerow([*(f"{value:g}" for value in measurements), "ABC"[grape]])
