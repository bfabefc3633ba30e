"""Whether a few odd rows change how the time of a job grows.

    python bench/odd_rows.py [PREFIX...]

For each job of sweep.py, and for the methods that scikit-learn lacks, it prints the time on clean
rows, and then the time with each kind of odd row as a multiple of that.
"""

import sys
import warnings
from functools import partial

import numpy as np
from sweep import JOBS, ODD_ROWS, Job, best_time, fit

import coterie

N_ROWS, K = 30_000, 8
# These take quadratic time on any rows.
FEWER_ROWS = {
    "average": 5000,
    "divisive": 3000,
    "kmedoids": 5000,
    "silhouette": 10_000,
    **dict.fromkeys(["svc", "svr", "nusvc", "nusvr", "oneclasssvm", "optics", "meanshift"], 5000),
}
OWN_JOBS: dict[str, Job] = {
    "kmeans-cosine": fit("cluster", "KMeans", metric="cosine", max_iter=10, random_state=0),
    "kmedians": fit("cluster", "KMedians", max_iter=10, random_state=0),
    "kmedoids": fit("cluster", "KMedoids", random_state=0),
    "isodata": fit("cluster", "ISODATA", random_state=0),
    "grid": fit("cluster", "GridClustering"),
    "divisive": fit("cluster", "DivisiveClustering"),
    "c45": fit("tree", "C45Classifier"),
    "mars": fit("tree", "MARS"),
}


def report(name: str, job: Job, d: int) -> str:
    rng, n = np.random.default_rng(0), FEWER_ROWS.get(name, N_ROWS) // (1 if d < 10 else 3)
    y = rng.integers(K, size=n)
    X = rng.normal(size=(n, d)) + 4 / np.sqrt(d) * rng.normal(size=(K, d))[y]
    job(coterie, X[:100], y[:100], K)  # The first call imports.
    clean = best_time(partial(job, coterie, X, y, K))[0]
    cells = []
    for change in ODD_ROWS.values():
        try:
            cells.append(f"{best_time(partial(job, coterie, change(X), y, K))[0] / clean:14.1f}")
        except ValueError:
            cells.append(f"{'refused':>14}")
    return f"{name:16}{d:4}{clean * 1e3:9.1f} ms{''.join(cells)}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"{'':16}{'d':>4}{'clean':>12}", *(f"{name:>14}" for name in ODD_ROWS), sep="")
    for name, job in ({name: job for name, (job, _) in JOBS.items()} | OWN_JOBS).items():
        for d in (3, 64) if name.startswith(tuple(sys.argv[1:]) or "") else ():
            print(report(name, job, d), flush=True)
