import json

import pytest
from click.testing import CliRunner

from coterie.cli import main


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command():
    """Runs a line of words, followed by any that hold spaces."""

    def command(line, *words, status=0, **options):
        result = CliRunner().invoke(
            main, [*line.split(), *words], catch_exceptions=False, **options
        )
        assert status is None or result.exit_code == status, result.output
        return result

    return command


@pytest.fixture
def report(command):
    return lambda line, *words, **options: json.loads(
        command(line, *words, "--json", **options).stdout
    )
