"""Chooses a number of clusters by the silhouette. It knows nothing of coterie."""

from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import silhouette_score

X, _ = make_blobs(20_000, 12, centers=7, cluster_std=2, random_state=0)
scores = {
    k: silhouette_score(X, KMeans(k, n_init=10, random_state=0).fit_predict(X))
    for k in range(4, 10)
}
best = max(scores, key=scores.get)
print(f"k = {best}, silhouette {scores[best]:.4f}")
