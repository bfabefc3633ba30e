import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from helpers import blobs


def test_the_comparison_runs_on_a_users_file(tmp_path):
    np.savetxt(tmp_path / "rows.csv", blobs(300, 3, 4), delimiter=",", header="a,b,c", comments="")
    tool = Path(__file__).parent.parent / "bench" / "compare"
    command = [sys.executable, tool, "silhouette", "--file", "rows.csv", "--output", "found"]
    printed = subprocess.run(
        [*command, "--scaling"], cwd=tmp_path, check=True, capture_output=True, text=True
    )
    (result,) = json.loads((tmp_path / "found/results.json").read_text())["results"]
    assert [(name, run["holds"]) for name, run in result["runs"].items()] == [
        ("sklearn.metrics", True),
        ("coterie", True),
    ]
    assert "| Your rows | 1 |" in printed.stdout
    assert "| Silhouette, 300 x 3 |" in printed.stdout
    assert result["scaling"].keys() - {"avx2"} == {"full", "one thread", "serial"}
    assert (tmp_path / "found/chart.png").stat().st_size


def test_the_quality_suites_run_on_a_users_folder(tmp_path):
    labels = 1 + np.arange(90) % 3
    arrays = {"blobs.X": blobs(90, 2, 1) + 20 * labels[:, None], "blobs.labels": labels[None]}
    np.savez(tmp_path / "shapes.npz", **arrays)
    tool = Path(__file__).parent.parent / "bench" / "quality"
    printed = subprocess.run(
        [sys.executable, tool, tmp_path], cwd=tmp_path, check=True, capture_output=True, text=True
    )
    assert "| Shapes, k unknown | 1 | ARI | 1.000 |" in printed.stdout
    assert "| Shapes, k given | none |" in printed.stdout
