"""Each form of the package installs into a new environment, away from the checkout, and works."""

import json
import os
import sys
from pathlib import Path

import pytest

from helpers import run_command

pytestmark = pytest.mark.source
ROOT = Path(__file__).parents[2]
ONE_ISA = "-Csetup-args=-Disa=" + os.environ.get("COTERIE_TEST_ISA", "all")
MAIN_JOB = """
import coterie, pathlib, sys
assert pathlib.Path(coterie.__file__).is_relative_to(sys.prefix)
assert pathlib.Path(coterie.get_include(), "coterie.h").is_file()
print(coterie.KMeans(2, random_state=0).fit([[0, 0], [0, 2], [9, 0], [9, 2]]).inertia_)
"""


@pytest.fixture
def install(tmp_path):
    def install_and_run(requirement):
        # The pip that comes with Python 3.11 cannot parse a git+file URL that has no host.
        run_command(sys.executable, "-m", "venv", "--upgrade-deps", tmp_path / "venv")
        programs = tmp_path / "venv/bin"
        run_command(programs / "pip", "install", "--no-compile", ONE_ISA, requirement, cwd=tmp_path)
        assert run_command(programs / "python", "-c", MAIN_JOB, cwd=tmp_path) == "4.0"
        return programs

    return install_and_run


def test_the_wheel_with_no_extras(install, wheel):
    install(wheel)


def test_the_sdist(install, tmp_path):
    run_command(sys.executable, "-m", "build", "--sdist", "--outdir", tmp_path, ROOT)
    (sdist,) = tmp_path.glob("*.tar.gz")
    install(sdist)


def test_a_git_url_with_all_extras(install, tmp_path):
    commit = run_command("git", "rev-parse", "HEAD", cwd=ROOT)
    programs = install(f"coterie[all] @ git+{ROOT.as_uri()}@{commit}")
    run_command(programs / "python", "-c", "import coterie.dask, coterie.plot", cwd=tmp_path)
    (tmp_path / "in.csv").write_text("x,y\n0,0\n0,2\n9,0\n9,2\n")
    line = "cluster in.csv -k 2 --scale none --seed 0 --json -o out.csv"
    assert json.loads(run_command(programs / "coterie", *line.split(), cwd=tmp_path))
    labels = [row.split(",")[-1] for row in (tmp_path / "out.csv").read_text().split()[1:]]
    assert labels[0] == labels[1] != labels[2] == labels[3]
