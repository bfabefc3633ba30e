"""Clusters and maps the handwritten digits, as a notebook would. It knows nothing of coterie."""

from scipy.cluster.hierarchy import cophenet, fcluster, linkage
from scipy.cluster.vq import kmeans2
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE, trustworthiness
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.mixture import GaussianMixture

X, y = load_digits(return_X_y=True)
X = PCA(30, random_state=0).fit_transform(X)
fits = [KMeans(k, n_init=10, random_state=0).fit_predict(X) for k in range(5, 16)]
merges = linkage(X, "ward")
found = {
    "k-means": max(fits, key=lambda labels: silhouette_score(X, labels)),
    "kmeans2": kmeans2(X, 10, iter=50, minit="++", rng=0)[1],
    "mixture": GaussianMixture(10, n_init=3, random_state=0).fit_predict(X),
    "Ward": fcluster(merges, 10, "maxclust"),
}
for name, labels in found.items():
    print(f"{name} {adjusted_rand_score(y, labels):.3f}", end="  ")
points = TSNE(random_state=0).fit_transform(X)
print(f"cophenetic {cophenet(merges, pdist(X))[0]:.3f}  t-SNE {trustworthiness(X, points):.3f}")
