import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def wheel() -> Path:
    (path,) = (ROOT / "build/dist").glob("*.whl")
    return path


@pytest.fixture
def example(tmp_path):
    """Copies an example out of the checkout, which a build would litter."""
    return lambda name: shutil.copytree(ROOT / "examples" / name, tmp_path / name)
