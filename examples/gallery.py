"""Draws the pictures of docs/reports.md: python examples/gallery.py docs/gallery"""

import io
import sys
from collections.abc import Iterator
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from PIL import Image
from sklearn.datasets import load_digits, load_iris, load_wine, make_blobs, make_moons

import coterie
from coterie import plot


def pictures() -> Iterator[tuple[str, Axes]]:
    rng = np.random.default_rng(0)
    iris = load_iris()
    blobs, _ = make_blobs(400, centers=[[0, 0], [7, 1], [1, 7], [7, 7]], random_state=0)
    moons, sides = make_moons(400, noise=0.07, random_state=0)
    noisy = np.vstack([moons, rng.uniform([-1.5, -1], [2.5, 1.5], (30, 2))])
    many, _ = make_blobs(1_000_000, centers=8, cluster_std=0.8, random_state=4)

    yield "noise", plot.clusters(noisy, coterie.DBSCAN(0.12).fit_predict(noisy))
    yield "k-distances", plot.k_distances(noisy, min_samples=5, eps=0.12)
    mixture = coterie.GaussianMixture(3, random_state=0).fit(iris.data)
    yield "mixture", plot.clusters(iris.data, model=mixture)
    yield "umap", plot.clusters(*load_digits(return_X_y=True))
    yield "million", plot.clusters(many, model=coterie.KMeans(8, random_state=0).fit(many))

    towns = make_blobs(3000, centers=40, cluster_std=0.02, center_box=(0, 0.3), random_state=0)[0]
    places = towns * [0.5, 1] + [0.75, 0]
    territories = coterie.KMeans(16, metric="haversine", min_size=150, random_state=0).fit(places)
    yield "map", plot.clusters(places, territories.labels_, model=territories)
    wine = load_wine()
    yield (
        "profiles",
        plot.profiles(wine.data, wine.target, feature_names=wine.feature_names, max_features=8),
    )

    wines = load_wine(as_frame=True).data
    kinds = coterie.TableModel(coterie.AutoClustering(random_state=0)).fit_predict(wines)
    yield "tutorial-map", plot.clusters((wines - wines.mean()) / wines.std(), kinds)
    yield "tutorial-profiles", plot.profiles(wines, kinds, max_features=6)

    choice = coterie.choose_k(blobs, range(1, 9), "gap", rule="max", random_state=0)
    yield "gap", plot.scores(choice)
    yield "silhouettes", plot.silhouettes(blobs, choice.model.labels_)
    yield "dendrogram", plot.dendrogram(coterie.AgglomerativeClustering(4).fit(blobs))
    yield "condensed-tree", plot.condensed_tree(coterie.HDBSCAN(12).fit(blobs))
    ordered = coterie.OPTICS(min_samples=15, min_cluster_size=60).fit(blobs)
    yield "reachability", plot.reachability(ordered)
    runs = coterie.ConsensusClustering(4, clusterers=coterie.KMeans(5), random_state=0)
    yield "consensus", plot.consensus(runs.fit(blobs))

    table = rng.uniform(0, 100, (90, 30))
    table[::3, ::3] = rng.uniform(20, 35, (30, 1)) + rng.uniform(0, 40, 10)
    found = coterie.ChengChurch(1, delta=1, random_state=0).fit(table)
    yield "bicluster", plot.biclusters(table, found)

    yield "boundary", plot.decision_boundary(coterie.SVC(C=10).fit(moons, sides), moons, sides)
    tree = coterie.DecisionTreeClassifier(max_leaf_nodes=4, random_state=0)
    tree.fit(iris.data, iris.target_names[iris.target])
    yield "tree", plot.tree(tree, feature_names=iris.feature_names)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    plt.rcParams.update({"figure.figsize": (4.6, 3.2), "font.size": 9})
    for name, ax in pictures():
        drawn = io.BytesIO()
        ax.figure.savefig(drawn, dpi=90)
        plt.close(ax.figure)
        # A palette makes the files a third of the size.
        small = Image.open(drawn).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
        small.save(folder / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "gallery"))
