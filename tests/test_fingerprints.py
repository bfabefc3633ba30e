"""The recipe for molecules, against RDKit on compounds of the NCI that it ships."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import coterie


@pytest.mark.parametrize("radius", [0.35, 0.6])
def test_butina_clusters_of_molecules(radius):
    pytest.importorskip("rdkit")
    from rdkit import Chem, DataStructs, RDConfig
    from rdkit.Chem import rdFingerprintGenerator
    from rdkit.ML.Cluster import Butina

    lines = (Path(RDConfig.RDDataDir) / "NCI" / "first_5K.smi").read_text().splitlines()[:1200]
    molecules = [each for line in lines if (each := Chem.MolFromSmiles(line.split()[0]))]
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    theirs = [morgan.GetFingerprint(each) for each in molecules]
    table = 1 - np.array([DataStructs.BulkTanimotoSimilarity(each, theirs) for each in theirs])
    X = np.array([np.packbits(morgan.GetFingerprintAsNumPy(each)) for each in molecules])
    assert_allclose(coterie.pairwise_distances(X, metric="packed_jaccard"), table, atol=1e-15)

    n = len(X)
    clusters = Butina.ClusterData(table[np.tril_indices(n, -1)], n, radius, isDistData=True)
    found = coterie.find_duplicates(X, radius, metric="packed_jaccard", priority="neighbors")
    assert_array_equal(np.unique(found), sorted(cluster[0] for cluster in clusters))
    # A molecule that is near several centroids goes to the nearest, where RDKit takes the first.
    for centroid, *members in clusters:
        assert (table[members, found[members]] <= table[members, centroid]).all()
