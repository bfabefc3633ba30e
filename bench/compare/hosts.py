"""Times the recipes of docs/hosts.md beside each host's default, on 8,000 WordNet sentences.

    make hosts && build/hosts/venv/bin/python bench/compare/hosts.py

The figures are CPU seconds on one thread. Each job first runs on fewer rows, so that compiling is
not timed.
"""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import scanpy as sc
import umap
from bertopic import BERTopic
from quality import lost_neighbors
from sentences import few_embeddings
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics import adjusted_mutual_info_score
from threadpoolctl import threadpool_limits

import coterie

Job = Callable[[Any, list[str]], dict[str, Any]]
# umap-learn compiles its approximate search only for more than 4,096 rows.
_WARMING_ROWS = 4200


def scanpy_default(X: Any, _: list[str]) -> dict[str, Any]:
    cells = sc.AnnData(X)
    sc.pp.neighbors(cells, use_rep="X")
    sc.tl.leiden(cells, flavor="igraph", n_iterations=2)
    sc.tl.umap(cells)
    return {"labels": cells.obs["leiden"].to_numpy(), "points": cells.obsm["X_umap"]}


def scanpy_recipe(X: Any, _: list[str]) -> dict[str, Any]:
    cells = sc.AnnData(X)
    search = coterie.KNeighborsTransformer(n_neighbors=15, recall=0.95)
    sc.pp.neighbors(cells, use_rep="X", transformer=search)
    labels = coterie.Leiden(affinity="precomputed").fit_predict(cells.obsp["connectivities"])
    return {
        "labels": labels,
        "points": coterie.UMAP(min_dist=0.5).fit_transform(X),
    }


def bertopic_default(X: Any, texts: list[str]) -> dict[str, Any]:
    return {"labels": BERTopic().fit_transform(texts, X)[0]}


def bertopic_recipe(X: Any, texts: list[str]) -> dict[str, Any]:
    reducer = coterie.UMAP(n_components=5, min_dist=0.0, metric="cosine")
    model = BERTopic(umap_model=reducer, hdbscan_model=coterie.HDBSCAN(10))
    return {"labels": model.fit_transform(texts, X)[0]}


def _graph(X: Any, k: int) -> Any:
    return coterie.kneighbors_graph(X, k, mode="distance", include_self=True, recall=0.95)


def umap_default(X: Any, _: list[str]) -> dict[str, Any]:
    return {"points": umap.UMAP().fit_transform(X)}


def umap_recipe(X: Any, _: list[str]) -> dict[str, Any]:
    graph = _graph(X, 15)
    lists = graph.indices.reshape(-1, 15), graph.data.reshape(-1, 15)
    return {"points": umap.UMAP(precomputed_knn=lists).fit_transform(X)}


def our_umap(X: Any, _: list[str]) -> dict[str, Any]:
    return {"points": coterie.UMAP().fit_transform(X)}


def t_sne_default(X: Any, _: list[str]) -> dict[str, Any]:
    return {"points": TSNE().fit_transform(X)}


def t_sne_recipe(X: Any, _: list[str]) -> dict[str, Any]:
    start = PCA(2).fit_transform(X)
    model = TSNE(metric="precomputed", init=1e-4 * start / start[:, 0].std())
    return {"points": model.fit_transform(_graph(X, 92))}


def compare(default: Job, *recipes: Job, every: int = 1, warm: bool = True) -> None:
    texts, X, topics = (part[::every] for part in few_embeddings(8000))
    labels = None
    for job in (default, *recipes):
        if warm:
            job(X[:_WARMING_ROWS], texts[:_WARMING_ROWS])
        started = time.process_time()
        found = job(X, texts)
        facts = [f"{job.__name__}: {time.process_time() - started:.2f} CPU s"]
        if "points" in found:
            facts.append(f"neighbors kept {1 - lost_neighbors(found['points'], X):.2f}")
        if "labels" in found:
            labels = found["labels"] if labels is None else labels
            facts.append(f"{len(np.unique(found['labels']))} labels")
            for name, other in (("WordNet", topics), ("the default", labels)):
                facts.append(
                    f"AMI with {name} {adjusted_mutual_info_score(other, found['labels']):.2f}"
                )
        print(", ".join(facts), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    numba.set_num_threads(1)
    threadpool_limits(1)
    compare(scanpy_default, scanpy_recipe)
    compare(umap_default, umap_recipe, our_umap)
    compare(bertopic_default, bertopic_recipe)
    compare(t_sne_default, t_sne_recipe, every=4, warm=False)
