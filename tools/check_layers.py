"""Check that each folder of csrc/ includes only the headers that its layer allows.

A file may include headers from its own folder and from any lower layer. A header from another
folder of the same layer must be listed in ALLOWED, with the reason.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

FAMILIES = {
    "biclusters", "density", "duplicates", "graph", "hierarchy", "kernels", "kmeans", "linear",
    "manifold", "medoids", "metric_learning", "mixture", "prototypes", "svm", "tree", "validity",
}  # fmt: skip

# The layers are listed from the top down, as in docs/architecture.md.
LAYERS = [
    {"api"},
    {"batch"},
    FAMILIES,
    {"neighbors"},
    {"cells"},
    {"screen"},
    {"distances", "linalg"},
    {"simd", "containers"},
    {"runtime"},
]
DEPTH = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer}

# Each key is a folder and a header that it includes from outside the layers below it.
ALLOWED = {
    ("api", "coterie.h"): "api/ implements the public header.",
    ("density", "hierarchy/frontier.h"): "OPTICS visits rows as Prim's method does.",
    ("density", "kmeans/kmeans.h"): "DBSCAN on wide rows chooses its pivots by k-means.",
    ("hierarchy", "prototypes/bregman.h"): "Bregman linkage uses the same divergences.",
    ("medoids", "prototypes/prototypes.h"): "k-medoids ranks centers and sorts rows by cluster.",
    ("svm", "kernels/kernels.h"): "The SVM solver computes blocks of kernel values.",
    ("validity", "hierarchy/frontier.h"): "DBCV builds spanning trees by Prim's method.",
    ("validity", "kmeans/search.h"): "Each row's distance to its center is the k-means error.",
}

INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"')


def find_problems(root: Path) -> Iterator[str]:
    """Yield a message for each forbidden include, unknown folder and unused entry of ALLOWED."""
    unused = set(ALLOWED)
    for path in sorted(root.rglob("*.[ch]")):
        folder = path.relative_to(root).parts[0]
        if folder not in DEPTH:
            yield f"{path}: {folder} has no layer; add it to LAYERS or FAMILIES"
            continue
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if not (match := INCLUDE.match(line)):
                continue
            header = match[1]
            target = str(PurePosixPath(header).parent)
            if (folder, header) in ALLOWED:
                unused.discard((folder, header))
            elif target != folder and DEPTH.get(target, -1) <= DEPTH[folder]:
                yield (
                    f"{path}:{number}: {header} is not in a layer below {folder}/; move the shared"
                    " code down or, between two families, add the use to ALLOWED"
                )
    for folder, header in sorted(unused):
        yield f"{folder}/ no longer includes {header}; remove the entry from ALLOWED"


if __name__ == "__main__":
    if problems := list(find_problems(Path(__file__).parent.parent / "csrc")):
        sys.exit("\n".join([*problems, f"The rules are in {__file__}."]))
