"""The recipes in docs/hosts.md, against the real packages. `make hosts` installs those."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.manifold import TSNE, trustworthiness
from sklearn.metrics import adjusted_rand_score

import coterie
from recipes import run_recipe

# The hosts' own warnings are not ours to mend.
pytestmark = [pytest.mark.hosts, pytest.mark.filterwarnings("ignore")]


def test_scanpy():
    recipe = run_recipe("scanpy")
    sc, ours = recipe["sc"], recipe["cells"]
    theirs = ours.copy()
    sc.pp.neighbors(theirs, use_rep="X_pca")
    sc.tl.leiden(theirs, flavor="igraph", n_iterations=2)
    expected = theirs.obsp["connectivities"].toarray()
    assert_allclose(recipe["model"].graph_.toarray(), expected, atol=1e-3)
    assert_allclose(ours.obsp["connectivities"].toarray(), expected, atol=1e-3)
    assert adjusted_rand_score(ours.obs["leiden"], theirs.obs["leiden"]) > 0.8
    sc.tl.rank_genes_groups(ours, "leiden")
    assert len(ours.uns["rank_genes_groups"]["names"].dtype) == ours.obs["leiden"].nunique()


@pytest.mark.parametrize("is_guided", [False, True])
@pytest.mark.parametrize(
    "clusterer",
    [
        coterie.HDBSCAN(10),
        coterie.Leiden(n_clusters=3, random_state=0),
        coterie.AutoClustering(random_state=0),
    ],
)
def test_bertopic(clusterer, is_guided, tmp_path):
    recipe = run_recipe("BERTopic")
    texts, embeddings, themes = (recipe[name] for name in ("texts", "embeddings", "themes"))
    classes = np.where(np.arange(len(themes)) % 5, -1, themes) if is_guided else None
    model = recipe["BERTopic"](umap_model=recipe["reducer"], hdbscan_model=clusterer)
    assert_array_equal(model.fit_transform(texts, embeddings, y=classes)[0], themes)
    model.save(str(tmp_path / "model"))
    assert_array_equal(
        model.load(str(tmp_path / "model")).transform(texts, embeddings + 0.01)[0], themes
    )


def test_umap_learn_and_t_sne_on_our_graph():
    recipe = run_recipe("umap-learn and t-SNE")
    X, umap, start = recipe["X"], recipe["umap"], recipe["start"]
    maps = [
        umap.UMAP(precomputed_knn=recipe["lists"]).fit_transform(X),
        TSNE(metric="precomputed", init=1e-5 * start).fit_transform(recipe["graph"]),
    ]
    assert min(trustworthiness(X, points) for points in maps) > 0.98


@pytest.mark.parametrize("is_guided", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"metric": "cosine", "local_connectivity": 1.5}, {"set_op_mix_ratio": 0.5}]
)
def test_our_graph_and_map_are_like_umap_learn_s(options, is_guided):
    import umap

    X, y = load_digits(return_X_y=True)
    # The noise breaks ties between neighbors.
    X = (X + np.random.default_rng(0).normal(0, 0.1, X.shape))[:600]
    y = np.where(np.arange(600) % 3, y[:600], -1) if is_guided else None
    ours, theirs = (lib.UMAP(random_state=0, **options).fit(X, y) for lib in (coterie, umap))
    assert_allclose(ours.graph_.toarray(), theirs.graph_.toarray(), atol=2e-3)
    assert trustworthiness(X, ours.embedding_) > trustworthiness(X, theirs.embedding_) - 0.005
