"""Write the handwritten digits that scikit-learn ships as a CSV file: one 8 x 8 image a row.

The data is E. Alpaydin and C. Kaynak's, from the UCI Machine Learning Repository.
"""

import csv
import sys

from sklearn.datasets import load_digits

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]

digits = load_digits()
with open(sys.argv[1], "w", newline="") as file:
    writer = csv.writer(file)
    # As a word, the true digit is carried along and takes no part in the clustering.
    writer.writerow(["digit", *(f"p{pixel}" for pixel in range(64))])
    for digit, pixels in zip(digits.target, digits.data.astype(int), strict=True):
        writer.writerow([NAMES[digit], *pixels])
