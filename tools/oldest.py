"""Prints pip constraints that pin each declared dependency to its lower bound."""

import re
import tomllib
from pathlib import Path

settings = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())
project = settings["project"]
groups = [
    settings["build-system"]["requires"],
    project["dependencies"],
    *project["optional-dependencies"].values(),
]
for group in groups:
    for requirement in group:
        if bound := re.fullmatch(r"([\w-]+)(?:\[.*\])?>=([\d.]+)(?:,.*)?", requirement):
            print(f"{bound[1]}=={bound[2]}")
# Later releases of these test packages do not work with the oldest scikit-learn and Dask.
print("pandas<3", "polars<1.40", sep="\n")
