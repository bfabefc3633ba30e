"""Drops outliers, and clusters the rest by density. It knows nothing of coterie."""

from sklearn.cluster import HDBSCAN
from sklearn.datasets import make_blobs
from sklearn.neighbors import LocalOutlierFactor

X, _ = make_blobs(50_000, 4, centers=12, random_state=0)
usual = X[LocalOutlierFactor().fit_predict(X) == 1]
labels = HDBSCAN(min_cluster_size=50, copy=True).fit_predict(usual)
print(f"{len(X) - len(usual)} outliers, {labels.max() + 1} clusters")
